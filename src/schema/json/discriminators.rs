//! Finds the properties that tell the branches of an `anyOf` or a `oneOf` apart.

use super::program::{CompiledKeyword, Discriminator, NodeIndex, SchemaNode};

/// Each one costs a pass over the members of an object that matches the branch.
const MAX_DISCRIMINATORS: usize = 3;

/// The longest chain of `$ref` and `allOf` to follow.
const MAX_SEARCH_DEPTH: usize = 16;

/// Sets the discriminators of every branch.
pub(super) fn assign_discriminators(nodes: &mut [SchemaNode]) {
    let mut cache = vec![None; nodes.len()];
    for index in 0..nodes.len() {
        collect_discriminators(nodes, index, 0, &mut cache);
    }
    let get_discriminators = |index: NodeIndex| cache[index].as_deref().unwrap_or_default();
    for keyword in nodes.iter_mut().flat_map(|node| &mut node.keywords) {
        if let CompiledKeyword::AnyOf(branches) | CompiledKeyword::OneOf(branches) = keyword
            && branches
                .iter()
                .filter(|branch| !get_discriminators(branch.node).is_empty())
                .count()
                > 1
        {
            for branch in branches {
                branch.discriminators = get_discriminators(branch.node).to_vec();
            }
        }
    }
}

/// Prefers the properties with the fewest constants.
fn collect_discriminators(
    nodes: &[SchemaNode],
    index: NodeIndex,
    depth: usize,
    cache: &mut [Option<Vec<Discriminator>>],
) -> Vec<Discriminator> {
    if let Some(discriminators) = &cache[index] {
        return discriminators.clone();
    }
    // A cycle that returns here finds this entry.
    cache[index] = Some(Vec::new());
    let mut candidates = Vec::new();
    for keyword in &nodes[index].keywords {
        match keyword {
            CompiledKeyword::Members(members) => {
                candidates.extend(members.properties.iter().filter_map(|(name, property)| {
                    let node = property
                        .node
                        .filter(|&node| count_constants(nodes, node).is_some())?;
                    Some(Discriminator {
                        name: name.clone(),
                        node,
                    })
                }));
            }
            CompiledKeyword::Ref(_) | CompiledKeyword::AllOf(_) if depth < MAX_SEARCH_DEPTH => {
                for child in keyword.list_same_value_nodes() {
                    candidates.extend(collect_discriminators(nodes, child, depth + 1, cache));
                }
            }
            _ => {}
        }
    }
    candidates.sort_by_key(|candidate| (count_constants(nodes, candidate.node), candidate.node));
    candidates.truncate(MAX_DISCRIMINATORS);
    cache[index].insert(candidates).clone()
}

/// An `enum` or a `const` is always the first keyword of its node.
fn count_constants(nodes: &[SchemaNode], mut index: NodeIndex) -> Option<usize> {
    for _ in 0..MAX_SEARCH_DEPTH {
        match nodes[index].keywords.first()? {
            CompiledKeyword::Enum(keyword) => return Some(keyword.constants.len()),
            CompiledKeyword::Ref(target) => index = *target,
            _ => break,
        }
    }
    None
}
