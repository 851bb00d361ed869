//! Checks whether a reader schema can read a writer schema's data, by Avro's schema resolution
//! rules as Java applies them.
//!
//! Each pair of a reader type and a writer type is a constraint, which depends on other
//! constraints. All are assumed to hold, and failures then propagate to their dependents. So
//! recursive types need no special case, the algorithm is iterative, and each pair is visited once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ptr;

use super::types::{
    AvroType, AvroTypeGraph, LogicalType, NamedType, NamedTypeDefinition, Primitive,
    split_full_name,
};
use crate::schema::error::join_path_segments;

/// Why a reader's schema cannot read a writer's data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct Incompatibility {
    /// Uses the reader's names, in the syntax of [`crate::schema::ValidationError::path`].
    pub path: String,
    pub cause: String,
    /// The change that would remove the cause.
    pub fix: &'static str,
}

pub(super) fn check_can_read(
    reader: &AvroTypeGraph,
    writer: &AvroTypeGraph,
) -> Result<(), Incompatibility> {
    let mut solver = CompatibilitySolver {
        reader,
        writer,
        constraints: Vec::new(),
        constraint_ids: HashMap::new(),
        union_branches: HashMap::new(),
    };
    solver.intern_constraint(&reader.root, &writer.root);
    let mut failed_ids = VecDeque::new();
    let mut next_id = 0;
    while next_id < solver.constraints.len() {
        if let Err(cause) = solver.expand_constraint(next_id) {
            solver.constraints[next_id].failure = Some(ConstraintFailure::Direct(cause));
            failed_ids.push_back(next_id);
        }
        next_id += 1;
    }
    while let Some(id) = failed_ids.pop_front() {
        for (dependent_id, segment) in std::mem::take(&mut solver.constraints[id].dependents) {
            let constraint = &mut solver.constraints[dependent_id];
            if constraint.allowed_failures > 0 {
                constraint.allowed_failures -= 1;
            } else if constraint.failure.is_none() {
                constraint.failure = Some(ConstraintFailure::Dependency(id, segment));
                failed_ids.push_back(dependent_id);
            }
        }
    }
    solver.build_result()
}

struct CompatibilitySolver<'a> {
    reader: &'a AvroTypeGraph,
    writer: &'a AvroTypeGraph,
    /// The first is the pair of roots.
    constraints: Vec<CompatibilityConstraint<'a>>,
    constraint_ids: HashMap<(TypeKey, TypeKey), usize>,
    /// The branches of the reader's unions by short name, with the unnamed ones under "". A union
    /// of very many event types would otherwise take quadratic time.
    union_branches: HashMap<TypeKey, HashMap<&'a str, Vec<&'a AvroType>>>,
}

struct CompatibilityConstraint<'a> {
    reader: &'a AvroType,
    writer: &'a AvroType,
    /// The constraints that depend on this one.
    dependents: Vec<(usize, TypePathSegment<'a>)>,
    /// How many dependencies may fail before this constraint does: a union needs only one branch.
    allowed_failures: usize,
    failure: Option<ConstraintFailure<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TypeKey {
    Named(usize),
    Unnamed(*const AvroType),
}

#[derive(Clone, Copy)]
enum TypePathSegment<'a> {
    Field(&'a str),
    ArrayItem,
    MapEntry,
    UnionBranch,
}

#[derive(Clone, Copy)]
enum ConstraintFailure<'a> {
    Direct(IncompatibilityCause<'a>),
    Dependency(usize, TypePathSegment<'a>),
}

#[derive(Clone, Copy)]
enum IncompatibilityCause<'a> {
    TypeMismatch,
    NameMismatch,
    NoMatchingBranch,
    MissingDefault(&'a str),
    AmbiguousField(&'a str),
    MissingSymbol(&'a str),
    SizeMismatch {
        reader_size: u32,
        writer_size: u32,
    },
    ScaleMismatch {
        reader_scale: i32,
        writer_scale: i32,
    },
}

impl<'a> CompatibilitySolver<'a> {
    fn intern_constraint(&mut self, reader: &'a AvroType, writer: &'a AvroType) -> usize {
        let pair = (TypeKey::from_type(reader), TypeKey::from_type(writer));
        *self.constraint_ids.entry(pair).or_insert_with(|| {
            self.constraints.push(CompatibilityConstraint {
                reader,
                writer,
                dependents: Vec::new(),
                allowed_failures: 0,
                failure: None,
            });
            self.constraints.len() - 1
        })
    }

    fn add_dependency(
        &mut self,
        dependent_id: usize,
        segment: TypePathSegment<'a>,
        reader: &'a AvroType,
        writer: &'a AvroType,
    ) {
        let dependency_id = self.intern_constraint(reader, writer);
        self.constraints[dependency_id]
            .dependents
            .push((dependent_id, segment));
    }

    /// Adds the dependencies of constraint `id`, or returns the cause if it fails directly.
    fn expand_constraint(&mut self, id: usize) -> Result<(), IncompatibilityCause<'a>> {
        let CompatibilityConstraint { reader, writer, .. } = self.constraints[id];
        match (reader, writer) {
            (_, AvroType::Union(branches)) => {
                for branch in branches {
                    self.add_dependency(id, TypePathSegment::UnionBranch, reader, branch);
                }
            }
            (AvroType::Union(branches), _) => {
                let candidates = self.find_candidate_branches(reader, branches, writer);
                self.constraints[id].allowed_failures = candidates
                    .len()
                    .checked_sub(1)
                    .ok_or(IncompatibilityCause::NoMatchingBranch)?;
                for branch in candidates {
                    self.add_dependency(id, TypePathSegment::UnionBranch, branch, writer);
                }
            }
            _ => {
                self.check_type_kinds_match(reader, writer)?;
                match (reader, writer) {
                    (AvroType::Array(a), AvroType::Array(b)) => {
                        self.add_dependency(id, TypePathSegment::ArrayItem, a, b)
                    }
                    (AvroType::Map(a), AvroType::Map(b)) => {
                        self.add_dependency(id, TypePathSegment::MapEntry, a, b)
                    }
                    (AvroType::Primitive(_, a), AvroType::Primitive(_, b)) => {
                        check_same_scale(*a, *b)?
                    }
                    (AvroType::Named(a), AvroType::Named(b)) => {
                        self.compare_definitions(
                            id,
                            &self.reader.named_types[*a],
                            &self.writer.named_types[*b],
                        )?;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Compares two types without comparing their nested types.
    fn check_type_kinds_match(
        &self,
        reader: &AvroType,
        writer: &AvroType,
    ) -> Result<(), IncompatibilityCause<'a>> {
        match (reader, writer) {
            (AvroType::Primitive(a, _), AvroType::Primitive(b, _)) if is_promotable(*b, *a) => {
                Ok(())
            }
            (AvroType::Array(_), AvroType::Array(_)) | (AvroType::Map(_), AvroType::Map(_)) => {
                Ok(())
            }
            (AvroType::Named(a), AvroType::Named(b)) => {
                let is_match = matches_name_or_alias(
                    &self.reader.named_types[*a],
                    &self.writer.named_types[*b],
                );
                is_match
                    .then_some(())
                    .ok_or(IncompatibilityCause::NameMismatch)
            }
            _ => Err(IncompatibilityCause::TypeMismatch),
        }
    }

    /// Returns the branches of a reader's union that might read `writer`.
    fn find_candidate_branches(
        &mut self,
        union: &AvroType,
        branches: &'a [AvroType],
        writer: &AvroType,
    ) -> Vec<&'a AvroType> {
        let graph = self.reader;
        let by_name = self
            .union_branches
            .entry(TypeKey::from_type(union))
            .or_insert_with(|| {
                let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
                for branch in branches {
                    let names = match branch {
                        AvroType::Named(id) => {
                            let named = &graph.named_types[*id];
                            let names = named.aliases.iter().chain([&named.name]);
                            names.map(|name| split_full_name(name).1).collect()
                        }
                        _ => HashSet::from([""]),
                    };
                    for name in names {
                        by_name.entry(name).or_default().push(branch);
                    }
                }
                by_name
            });
        let name = match writer {
            AvroType::Named(_) => self.writer.get_type_name(writer),
            _ => "",
        };
        let mut candidates = by_name.get(name).cloned().unwrap_or_default();
        candidates.retain(|branch| self.check_type_kinds_match(branch, writer).is_ok());
        candidates
    }

    fn compare_definitions(
        &mut self,
        id: usize,
        reader: &'a NamedType,
        writer: &'a NamedType,
    ) -> Result<(), IncompatibilityCause<'a>> {
        match (&reader.definition, &writer.definition) {
            (
                NamedTypeDefinition::Record(reader_fields),
                NamedTypeDefinition::Record(writer_fields),
            ) => {
                let writer_fields: HashMap<_, _> = writer_fields
                    .iter()
                    .map(|field| (&field.name, field))
                    .collect();
                for field in reader_fields {
                    let names = field.aliases.iter().chain([&field.name]);
                    let mut sources = names.filter_map(|name| writer_fields.get(name).copied());
                    match sources.next() {
                        Some(source) if sources.any(|other| !ptr::eq(other, source)) => {
                            return Err(IncompatibilityCause::AmbiguousField(&field.name));
                        }
                        Some(source) => {
                            self.add_dependency(
                                id,
                                TypePathSegment::Field(&field.name),
                                &field.ty,
                                &source.ty,
                            );
                        }
                        None if field.default.is_some() => {}
                        None => return Err(IncompatibilityCause::MissingDefault(&field.name)),
                    }
                }
                Ok(())
            }
            (
                NamedTypeDefinition::Enum(reader_symbols),
                NamedTypeDefinition::Enum(writer_symbols),
            ) => {
                let reader_symbols: HashSet<_> = reader_symbols.iter().collect();
                match writer_symbols
                    .iter()
                    .find(|symbol| !reader_symbols.contains(symbol))
                {
                    Some(symbol) if !reader.has_default => {
                        Err(IncompatibilityCause::MissingSymbol(symbol))
                    }
                    _ => Ok(()),
                }
            }
            (
                &NamedTypeDefinition::Fixed(reader_size, a),
                &NamedTypeDefinition::Fixed(writer_size, b),
            ) => {
                if reader_size != writer_size {
                    return Err(IncompatibilityCause::SizeMismatch {
                        reader_size,
                        writer_size,
                    });
                }
                check_same_scale(a, b)
            }
            _ => Err(IncompatibilityCause::TypeMismatch),
        }
    }

    /// Follows the root's failure to its direct cause. Each constraint failed after the dependency
    /// that it points to, so the loop terminates.
    fn build_result(&self) -> Result<(), Incompatibility> {
        let mut constraint = &self.constraints[0];
        let mut segments = vec![self.reader.get_type_name(constraint.reader)];
        while let Some(failure) = constraint.failure {
            let (dependency_id, segment) = match failure {
                ConstraintFailure::Direct(cause) => {
                    if let IncompatibilityCause::MissingDefault(field)
                    | IncompatibilityCause::AmbiguousField(field) = cause
                    {
                        segments.extend([".", field]);
                    }
                    let (cause, fix) = self.explain_cause(constraint, cause);
                    let path = join_path_segments(&segments);
                    return Err(Incompatibility { path, cause, fix });
                }
                ConstraintFailure::Dependency(dependency_id, segment) => (dependency_id, segment),
            };
            constraint = &self.constraints[dependency_id];
            match segment {
                TypePathSegment::Field(name) => segments.extend([".", name]),
                TypePathSegment::ArrayItem => segments.push("[]"),
                TypePathSegment::MapEntry => segments.push("{}"),
                TypePathSegment::UnionBranch if segments.len() == 1 => {
                    segments[0] = self.reader.get_type_name(constraint.reader)
                }
                TypePathSegment::UnionBranch => {}
            }
        }
        Ok(())
    }

    fn explain_cause(
        &self,
        constraint: &CompatibilityConstraint,
        cause: IncompatibilityCause,
    ) -> (String, &'static str) {
        let reader_type = describe_type(self.reader, constraint.reader);
        let writer_type = describe_type(self.writer, constraint.writer);
        match cause {
            IncompatibilityCause::TypeMismatch => (
                format!("{writer_type} cannot be read as {reader_type}"),
                "keep the type, and put the new one in a new field with a default",
            ),
            IncompatibilityCause::NameMismatch => (
                format!("{writer_type} cannot be read as {reader_type}"),
                "keep the name, or list the writer's full name in the reader's \"aliases\"",
            ),
            IncompatibilityCause::NoMatchingBranch => (
                format!("no branch of the reader's union can read {writer_type}"),
                "keep every branch that the writer has in the reader's union",
            ),
            IncompatibilityCause::MissingDefault(_) => (
                "the writer lacks this field, and the reader has no default for it".into(),
                "give the field a \"default\" in the reader, or keep it in the writer",
            ),
            IncompatibilityCause::AmbiguousField(_) => (
                "its name and aliases match several of the writer's fields".into(),
                "remove the alias, or the field that it also matches",
            ),
            IncompatibilityCause::MissingSymbol(symbol) => (
                format!("the reader's {reader_type} lacks the symbol {symbol}, and has no default"),
                "keep the symbol in the reader, or give its enum a \"default\"",
            ),
            IncompatibilityCause::SizeMismatch {
                reader_size,
                writer_size,
            } => (
                format!(
                    "a fixed of size {writer_size} cannot be read as one of size {reader_size}"
                ),
                "keep the size, and put the new one in a new field with a default",
            ),
            IncompatibilityCause::ScaleMismatch {
                reader_scale,
                writer_scale,
            } => (
                format!(
                    "a decimal of scale {writer_scale} would be misread with scale {reader_scale}"
                ),
                "keep the scale, and put the new one in a new field with a default",
            ),
        }
    }
}

impl TypeKey {
    fn from_type(ty: &AvroType) -> TypeKey {
        match ty {
            AvroType::Named(id) => TypeKey::Named(*id),
            _ => TypeKey::Unnamed(ty),
        }
    }
}

fn is_promotable(writer_type: Primitive, reader_type: Primitive) -> bool {
    use Primitive::*;
    writer_type == reader_type
        || matches!(
            (writer_type, reader_type),
            (Int, Long | Float | Double)
                | (Long, Float | Double)
                | (Float, Double)
                | (String, Bytes)
                | (Bytes, String)
        )
}

/// Names match regardless of namespace, but an alias must match the full name.
fn matches_name_or_alias(reader: &NamedType, writer: &NamedType) -> bool {
    let (reader_namespace, reader_name) = split_full_name(&reader.name);
    let (writer_namespace, writer_name) = split_full_name(&writer.name);
    reader_name == writer_name
        || reader.aliases.iter().any(|alias| {
            let (alias_namespace, alias) = split_full_name(alias);
            alias == writer_name
                && alias_namespace.or(reader_namespace).unwrap_or("")
                    == writer_namespace.unwrap_or("")
        })
}

/// Java's compatibility checker allows the scale to change, and its reader then shifts the decimal
/// point.
fn check_same_scale(
    reader_type: Option<LogicalType>,
    writer_type: Option<LogicalType>,
) -> Result<(), IncompatibilityCause<'static>> {
    match (reader_type, writer_type) {
        (
            Some(LogicalType::Decimal {
                scale: reader_scale,
            }),
            Some(LogicalType::Decimal {
                scale: writer_scale,
            }),
        ) if reader_scale != writer_scale => Err(IncompatibilityCause::ScaleMismatch {
            reader_scale,
            writer_scale,
        }),
        _ => Ok(()),
    }
}

fn describe_type(graph: &AvroTypeGraph, ty: &AvroType) -> String {
    let AvroType::Named(id) = ty else {
        return graph.get_type_name(ty).into();
    };
    let named = &graph.named_types[*id];
    let kind = match named.definition {
        NamedTypeDefinition::Record(_) => "record",
        NamedTypeDefinition::Enum(_) => "enum",
        NamedTypeDefinition::Fixed(..) => "fixed",
    };
    format!("{kind} {}", named.name)
}
