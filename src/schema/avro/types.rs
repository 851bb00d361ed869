//! The types of a schema, with every name resolved.

use crate::schema::heap_size::{HeapSize, impl_heap_size};

/// A parsed schema. Named types are stored separately and referenced by index, so they can be
/// shared and recursive, while each [`AvroType`] is a tree no deeper than its source JSON.
#[derive(Debug)]
pub(super) struct AvroTypeGraph {
    pub(super) root: AvroType,
    pub(super) named_types: Vec<NamedType>,
    /// Whether the payload is one `bytes` value without a length, as Confluent's serializers write
    /// it.
    pub(super) is_raw_bytes: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum AvroType {
    Primitive(Primitive, Option<LogicalType>),
    Array(Box<AvroType>),
    Map(Box<AvroType>),
    Union(Vec<AvroType>),
    /// An index into [`AvroTypeGraph::named_types`].
    Named(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Primitive {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
}

/// A known logical type, on a base type that supports it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LogicalType {
    Decimal { scale: i32 },
    BigDecimal,
    Uuid,
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    LocalTimestamp(TimeUnit),
    Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

#[derive(Debug)]
pub(super) struct NamedType {
    /// The full name, which no other type in the graph has.
    pub(super) name: String,
    pub(super) definition: NamedTypeDefinition,
    /// As written: one without a dot is in this type's namespace.
    pub(super) aliases: Vec<String>,
    /// An enum with a default symbol reads any symbol that it lacks as that one.
    pub(super) has_default: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum NamedTypeDefinition {
    Record(Vec<RecordField>),
    Enum(Vec<String>),
    Fixed(u32, Option<LogicalType>),
}

#[derive(Debug)]
pub(super) struct RecordField {
    pub(super) name: String,
    pub(super) ty: AvroType,
    pub(super) aliases: Vec<String>,
    /// The normalized text of the default value, used only for comparison.
    pub(super) default: Option<String>,
    /// The field's tags, for a registry's rules.
    pub(super) tags: Vec<String>,
}

/// Java allows a type to be defined twice if the encoding is the same, so only `name` and `ty` are
/// compared.
impl PartialEq for RecordField {
    fn eq(&self, other: &RecordField) -> bool {
        self.name == other.name && self.ty == other.ty
    }
}

impl AvroTypeGraph {
    /// Returns the name of `ty` in messages, which is also the first segment of a field path.
    pub(super) fn get_type_name(&self, ty: &AvroType) -> &str {
        match ty {
            AvroType::Primitive(primitive, _) => primitive.name(),
            AvroType::Array(_) => "array",
            AvroType::Map(_) => "map",
            AvroType::Union(_) => "union",
            AvroType::Named(id) => self.named_types[*id].short_name(),
        }
    }

    /// Compares the types reachable from the two roots, visiting each named type once.
    pub(super) fn has_same_types(&self, other: &AvroTypeGraph) -> bool {
        let mut visited = vec![false; self.named_types.len()];
        let mut pending = vec![(&self.root, &other.root)];
        while let Some(pair) = pending.pop() {
            match pair {
                (AvroType::Array(a), AvroType::Array(b)) | (AvroType::Map(a), AvroType::Map(b)) => {
                    pending.push((a, b));
                }
                (AvroType::Union(a), AvroType::Union(b)) if a.len() == b.len() => {
                    pending.extend(a.iter().zip(b));
                }
                (&AvroType::Named(id), &AvroType::Named(other_id)) => {
                    let (left, right) = (&self.named_types[id], &other.named_types[other_id]);
                    if left.name != right.name {
                        return false;
                    }
                    if std::mem::replace(&mut visited[id], true) {
                        continue;
                    }
                    match (&left.definition, &right.definition) {
                        (NamedTypeDefinition::Record(a), NamedTypeDefinition::Record(b)) => {
                            let is_same_field = |(a, b): (&RecordField, &RecordField)| {
                                a.name == b.name && a.default == b.default
                            };
                            if a.len() != b.len() || !a.iter().zip(b).all(is_same_field) {
                                return false;
                            }
                            pending.extend(a.iter().zip(b).map(|(a, b)| (&a.ty, &b.ty)));
                        }
                        (a, b) if a == b => {}
                        _ => return false,
                    }
                }
                (a @ AvroType::Primitive(..), b) if a == b => {}
                _ => return false,
            }
        }
        true
    }
}

/// Splits a name into its namespace, if it has one, and its short name.
pub(super) fn split_full_name(name: &str) -> (Option<&str>, &str) {
    name.rsplit_once('.')
        .map_or((None, name), |(namespace, short_name)| {
            (Some(namespace), short_name)
        })
}

impl NamedType {
    pub(super) fn short_name(&self) -> &str {
        split_full_name(&self.name).1
    }

    /// The fields of a record. Other types have none.
    pub(super) fn fields(&self) -> &[RecordField] {
        match &self.definition {
            NamedTypeDefinition::Record(fields) => fields,
            _ => &[],
        }
    }
}

impl AvroType {
    pub(super) const NULL: AvroType = AvroType::Primitive(Primitive::Null, None);
}

impl Primitive {
    pub(super) fn from_name(name: &str) -> Option<Primitive> {
        use Primitive::*;
        [Null, Boolean, Int, Long, Float, Double, Bytes, String]
            .into_iter()
            .find(|primitive| primitive.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Primitive::Null => "null",
            Primitive::Boolean => "boolean",
            Primitive::Int => "int",
            Primitive::Long => "long",
            Primitive::Float => "float",
            Primitive::Double => "double",
            Primitive::Bytes => "bytes",
            Primitive::String => "string",
        }
    }
}

impl_heap_size! {
    AvroTypeGraph { root, named_types }
    NamedType { name, definition, aliases }
    RecordField { name, ty, aliases, default, tags }
}

impl HeapSize for AvroType {
    fn estimate_heap_bytes(&self) -> usize {
        match self {
            AvroType::Array(inner) | AvroType::Map(inner) => inner.estimate_heap_bytes(),
            AvroType::Union(branches) => branches.estimate_heap_bytes(),
            AvroType::Primitive(..) | AvroType::Named(_) => 0,
        }
    }
}

impl HeapSize for NamedTypeDefinition {
    fn estimate_heap_bytes(&self) -> usize {
        match self {
            NamedTypeDefinition::Record(fields) => fields.estimate_heap_bytes(),
            NamedTypeDefinition::Enum(symbols) => symbols.estimate_heap_bytes(),
            NamedTypeDefinition::Fixed(..) => 0,
        }
    }
}
