//! Measures the subschemas that apply to the root value of a payload.
//!
//! With a cycle among them, or exponentially many, nearly every payload would exceed the meter's
//! limits. Rejecting the schema reports the real cause. Further down, only the payloads that have
//! the property or item are affected, so the meter decides.

use super::error::{JsonSchemaError, MAX_CHAIN_LENGTH, MAX_WIDTH};
use super::program::{CompiledKeyword, JsonSchemaProgram, NodeIndex, SchemaNode};

#[derive(Clone, Copy)]
struct SubschemaSize {
    width: usize,
    chain_length: usize,
}

pub(super) fn check_subschema_sizes(nodes: &[SchemaNode]) -> Result<(), JsonSchemaError> {
    let mut sizes = vec![None; nodes.len()];
    compute_subschema_size(nodes, JsonSchemaProgram::ROOT, 0, &mut sizes).map(drop)
}

/// `ancestor_count` nodes lead to node `index` without entering a member or an item. A cycle is
/// detected as a chain longer than `MAX_CHAIN_LENGTH`.
fn compute_subschema_size(
    nodes: &[SchemaNode],
    index: NodeIndex,
    ancestor_count: usize,
    sizes: &mut [Option<SubschemaSize>],
) -> Result<SubschemaSize, JsonSchemaError> {
    if ancestor_count + sizes[index].map_or(1, |size| size.chain_length) > MAX_CHAIN_LENGTH {
        return Err(JsonSchemaError::ReferenceCycle);
    }
    if let Some(size) = sizes[index] {
        return Ok(size);
    }
    let mut size = SubschemaSize {
        width: 1,
        chain_length: 1,
    };
    for child_index in nodes[index]
        .keywords
        .iter()
        .flat_map(CompiledKeyword::list_same_value_nodes)
    {
        let child_size = compute_subschema_size(nodes, child_index, ancestor_count + 1, sizes)?;
        size.width += child_size.width;
        size.chain_length = size.chain_length.max(child_size.chain_length + 1);
        if size.width > MAX_WIDTH {
            return Err(JsonSchemaError::TooWide);
        }
    }
    sizes[index] = Some(size);
    Ok(size)
}
