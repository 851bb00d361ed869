//! Removes the members of an object whose key occurs again later, as consumers do.

use super::tape::{TapeToken, TapeTokenKind};

/// Removes each member whose key is a [`TapeTokenKind::ShadowedKey`], in one pass.
#[cold]
pub(super) fn remove_shadowed_members(tokens: &mut Vec<TapeToken>) {
    // The new index of each container that encloses `source_index`. Its `end` is still the old one.
    let mut open_indexes: Vec<usize> = Vec::new();
    let (mut source_index, mut target_index) = (0, 0);
    while let Some(&token) = tokens.get(source_index) {
        if token.kind == TapeTokenKind::ShadowedKey {
            source_index = tokens[source_index + 1].get_next_index(source_index + 1);
            if let Some(&object_index) = open_indexes.last() {
                tokens[object_index].start -= 1;
            }
        } else {
            if token.is_container() {
                open_indexes.push(target_index);
            }
            tokens[target_index] = token;
            source_index += 1;
            target_index += 1;
        }
        while let Some(index) =
            open_indexes.pop_if(|index| tokens[*index].end as usize == source_index)
        {
            tokens[index].end = target_index as u32;
        }
    }
    tokens.truncate(target_index);
}
