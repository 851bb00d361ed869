//! Finds the types whose values are encoded in zero bytes.
//!
//! Such values are free for a producer but use a consumer's memory: six bytes can declare a billion
//! of them, and thirty records that each contain two of the next need no bytes at all. Precomputing
//! their size lets the validator count them against the limit without visiting them.

use super::types::{AvroType, AvroTypeGraph, NamedTypeDefinition, Primitive};

/// The record count and nesting depth that a reader builds from a zero-width value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ZeroWidthSize {
    /// Saturates.
    pub(super) record_count: u32,
    pub(super) depth: u32,
}

/// The [`ZeroWidthSize`] of each of a graph's named types, by type id.
pub(super) struct ZeroWidthTable(Vec<Option<ZeroWidthSize>>);

impl ZeroWidthTable {
    /// Returns `None` if values of `ty` have non-zero width, or are infinitely recursive.
    pub(super) fn get(&self, ty: &AvroType) -> Option<ZeroWidthSize> {
        match ty {
            AvroType::Primitive(Primitive::Null, _) => Some(ZeroWidthSize::default()),
            AvroType::Named(id) => self.0[*id],
            _ => None,
        }
    }
}

/// Visits types in topological order, innermost first, because a chain of named types can be too
/// long for recursion.
pub(super) fn build_zero_width_table(graph: &AvroTypeGraph) -> ZeroWidthTable {
    let mut table = ZeroWidthTable(vec![None; graph.named_types.len()]);
    let mut dependents = vec![Vec::new(); graph.named_types.len()];
    let mut pending_counts = vec![0usize; graph.named_types.len()];
    for (id, named_type) in graph.named_types.iter().enumerate() {
        for field in named_type.fields() {
            if let AvroType::Named(field_type_id) = field.ty {
                dependents[field_type_id].push(id);
                pending_counts[id] += 1;
            }
        }
    }

    let mut ready_ids: Vec<_> = (0..graph.named_types.len())
        .filter(|&id| pending_counts[id] == 0)
        .collect();
    while let Some(id) = ready_ids.pop() {
        table.0[id] = match &graph.named_types[id].definition {
            NamedTypeDefinition::Fixed(0, _) => Some(ZeroWidthSize::default()),
            NamedTypeDefinition::Record(fields) => fields.iter().try_fold(
                ZeroWidthSize {
                    record_count: 1,
                    depth: 1,
                },
                |sum, field| {
                    let inner = table.get(&field.ty)?;
                    Some(ZeroWidthSize {
                        record_count: sum.record_count.saturating_add(inner.record_count),
                        depth: sum.depth.max(inner.depth + 1),
                    })
                },
            ),
            _ => None,
        };
        for &dependent_id in &dependents[id] {
            pending_counts[dependent_id] -= 1;
            if pending_counts[dependent_id] == 0 {
                ready_ids.push(dependent_id);
            }
        }
    }
    table
}
