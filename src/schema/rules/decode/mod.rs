//! Shared by the three decoders: the projection of fields, metered construction of values, and the
//! list of field values for per-field rules.

mod error;
pub(super) mod json;
pub(super) mod protobuf;
pub(in crate::schema) mod scalar;

use std::rc::Rc;

use cel::common::types::CelNull;

use super::meter::{self, CostLimitExceeded, VALUE_COST};
use super::tags::TagConfig;
pub(in crate::schema) use super::value::{CelMapEntry, Value};
use super::value::{FieldDefaults, SharedList, SharedMap, charge_copy};
pub(in crate::schema) use error::RuleDecodeError;

/// Decoding, comparing and dropping a value all recurse.
const MAX_DEPTH: usize = 256;

/// The parts of a value that some rule reads.
#[derive(Clone)]
pub(in crate::schema) enum FieldProjection<'a> {
    All,
    /// No path is empty.
    Paths(Vec<&'a [String]>),
}

impl<'a> FieldProjection<'a> {
    pub(super) fn from_paths(paths: impl Iterator<Item = &'a [String]>) -> Self {
        let paths = paths.map(|path| (!path.is_empty()).then_some(path));
        paths
            .collect::<Option<_>>()
            .map_or(FieldProjection::All, FieldProjection::Paths)
    }

    /// Returns the projection for the field or key `name`, or `None` if no rule reads it.
    pub(in crate::schema) fn select_field(&self, name: &str) -> Option<Self> {
        let FieldProjection::Paths(paths) = self else {
            return Some(FieldProjection::All);
        };
        let mut matching_paths = paths.iter().filter(|path| path[0] == name).peekable();
        matching_paths.peek()?;
        Some(FieldProjection::from_paths(
            matching_paths.map(|path| &path[1..]),
        ))
    }
}

/// A field's metadata, as a registry's rules see it.
#[derive(Clone, Default)]
pub(super) struct FieldInfo {
    name: String,
    full_name: String,
    /// The path used in error messages, without the name of the top-level type.
    pub(super) path: String,
    pub(super) tags: Vec<String>,
    pub(super) is_transformed: bool,
    /// Whether the schema declares the field. Per-field rules apply only to declared fields.
    is_declared: bool,
}

/// The location of a value within a record.
#[derive(Clone, Default)]
pub(in crate::schema) struct ValueLocation {
    depth: usize,
    /// Tracked only if some rule depends on tags.
    field: Option<Rc<FieldInfo>>,
}

/// One primitive value of a field.
pub(super) struct FieldValue {
    pub(super) field: Rc<FieldInfo>,
    type_name: &'static str,
    value: Value,
    /// The record that has the field.
    record: Value,
}

pub(in crate::schema) struct CelValueDecoder<'a> {
    tag_config: Option<&'a TagConfig>,
    collects_field_values: bool,
    max_depth: usize,
    field_values: Vec<FieldValue>,
    /// Indexes into `field_values` of those whose record is still being decoded.
    pending_indexes: Vec<usize>,
}

/// A record whose fields are being decoded.
pub(in crate::schema) struct CelRecordBuilder {
    entries: Vec<CelMapEntry>,
    pending_start: usize,
}

impl<'a> CelValueDecoder<'a> {
    pub(super) fn new(
        tag_config: Option<&'a TagConfig>,
        collects_field_values: bool,
        depth: usize,
    ) -> Self {
        CelValueDecoder {
            tag_config,
            collects_field_values,
            max_depth: depth.min(MAX_DEPTH),
            field_values: Vec::new(),
            pending_indexes: Vec::new(),
        }
    }

    pub(super) fn field_values(&self) -> &[FieldValue] {
        &self.field_values
    }

    /// Returns `depth + 1`, or an error if that exceeds `max_depth`.
    pub(in crate::schema) fn increment_depth(
        &self,
        depth: usize,
    ) -> Result<usize, RuleDecodeError> {
        (depth < self.max_depth)
            .then_some(depth + 1)
            .ok_or(RuleDecodeError::TooDeep)
    }

    /// Returns the location of a list's items if `segment` is `[]`, or of a map's values if it is
    /// `{}`.
    pub(in crate::schema) fn enter_collection(
        &self,
        location: &ValueLocation,
        segment: &str,
    ) -> Result<ValueLocation, RuleDecodeError> {
        let field = location.field.as_deref().map(|field| {
            let path = format!("{}{segment}", field.path);
            FieldInfo {
                path,
                ..field.clone()
            }
            .into_rc_with_cost()
        });
        Ok(ValueLocation {
            depth: self.increment_depth(location.depth)?,
            field: field.transpose()?,
        })
    }

    /// Returns the location of field `name` of the record at `location`. `describe` returns the
    /// field's full name and inline tags.
    pub(in crate::schema) fn enter_field(
        &self,
        location: &ValueLocation,
        name: &str,
        describe: impl FnOnce() -> (String, Vec<String>),
    ) -> Result<ValueLocation, RuleDecodeError> {
        let depth = self.increment_depth(location.depth)?;
        let Some(tag_config) = self.tag_config else {
            return Ok(ValueLocation { depth, field: None });
        };
        let (full_name, mut tags) = describe();
        tags.extend(tag_config.find_tags(&full_name)?.cloned());
        let field = FieldInfo {
            name: name.into(),
            path: format!(
                "{}.{name}",
                location.field.as_ref().map_or("", |field| &field.path)
            ),
            is_transformed: self.has_transformed_tag(&tags)?,
            is_declared: true,
            full_name,
            tags,
        };
        let field = Some(field.into_rc_with_cost()?);
        Ok(ValueLocation { depth, field })
    }

    fn has_transformed_tag(&self, tags: &[String]) -> Result<bool, CostLimitExceeded> {
        let transformed_tags = self
            .tag_config
            .map_or(&[][..], |config| &config.transformed_tags);
        meter::charge_cost_units(tags.len() * transformed_tags.len() / 8)?;
        Ok(tags.iter().any(|tag| transformed_tags.contains(tag)))
    }

    /// Registers `value` for per-field rules. `type_name` is one of Confluent's primitive types,
    /// such as `STRING`.
    pub(in crate::schema) fn register_primitive(
        &mut self,
        location: &ValueLocation,
        type_name: &'static str,
        value: Value,
    ) -> Result<Value, RuleDecodeError> {
        if let Some(field) = location
            .field
            .as_ref()
            .filter(|field| self.collects_field_values && field.is_declared)
        {
            charge_copy(value.as_ref())?;
            meter::charge_cost_units(VALUE_COST)?;
            self.pending_indexes.push(self.field_values.len());
            self.field_values.push(FieldValue {
                field: field.clone(),
                type_name,
                value: value.clone_as_boxed(),
                record: Box::new(CelNull),
            });
        }
        Ok(value)
    }

    pub(in crate::schema) fn open_record(&self) -> CelRecordBuilder {
        CelRecordBuilder {
            entries: Vec::new(),
            pending_start: self.pending_indexes.len(),
        }
    }

    pub(in crate::schema) fn close_record(
        &mut self,
        record: CelRecordBuilder,
        defaults: Option<FieldDefaults>,
    ) -> Result<Value, RuleDecodeError> {
        let value = scalar::box_with_cost(SharedMap::new(record.entries, defaults))?;
        for index in self.pending_indexes.drain(record.pending_start..) {
            self.field_values[index].record = value.clone_as_boxed();
        }
        Ok(value)
    }
}

impl CelRecordBuilder {
    pub(in crate::schema) fn add_field(
        &mut self,
        name: &str,
        location: &ValueLocation,
        value: Value,
        is_present: bool,
    ) -> Result<(), RuleDecodeError> {
        self.entries.push(CelMapEntry {
            key: scalar::build_string(name.as_bytes())?,
            value,
            is_present,
            is_transformed: location
                .field
                .as_ref()
                .is_some_and(|field| field.is_transformed),
        });
        Ok(())
    }
}

impl ValueLocation {
    /// A location at the same depth, to which no per-field rule applies.
    fn without_field(&self) -> ValueLocation {
        ValueLocation {
            depth: self.depth,
            field: None,
        }
    }

    pub(in crate::schema) fn depth(&self) -> usize {
        self.depth
    }
}

impl FieldInfo {
    fn into_rc_with_cost(self) -> Result<Rc<FieldInfo>, CostLimitExceeded> {
        meter::charge_cost_units(VALUE_COST)?;
        for text in [&self.full_name, &self.path].into_iter().chain(&self.tags) {
            meter::charge_bytes(text.len())?;
        }
        Ok(Rc::new(self))
    }
}

impl FieldValue {
    pub(super) fn build_variables(&self) -> Result<[(&'static str, Value); 6], RuleDecodeError> {
        let build_text = |text: &str| scalar::build_string(text.as_bytes());
        let tags: Result<_, _> = self.field.tags.iter().map(|tag| build_text(tag)).collect();
        charge_copy(self.value.as_ref())?;
        Ok([
            ("message", self.record.clone_as_boxed()),
            ("value", self.value.clone_as_boxed()),
            ("name", build_text(&self.field.name)?),
            ("fullName", build_text(&self.field.full_name)?),
            ("typeName", build_text(self.type_name)?),
            ("tags", build_cel_list(tags?)?),
        ])
    }
}

pub(in crate::schema) fn build_cel_list(items: Vec<Value>) -> Result<Value, RuleDecodeError> {
    scalar::box_with_cost(SharedList(items.into()))
}

pub(in crate::schema) fn build_cel_map(
    entries: Vec<CelMapEntry>,
) -> Result<Value, RuleDecodeError> {
    scalar::box_with_cost(SharedMap::new(entries, None))
}
