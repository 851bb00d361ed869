//! Resolves Confluent's message indexes, or Glue's message index, to a record's root message.

use super::reader;
use super::types::ProtobufTypePool;
use crate::schema::heap_size::impl_heap_size;
use crate::schema::{RootType, ValidationError};

/// Every message but a map entry is a root, numbered in the order of declaration.
#[derive(Debug, Default)]
pub(super) struct RootMessageTable {
    top_level: MessageScope,
    /// The messages nested in each root, indexed by [`RootType`].
    nested: Vec<MessageScope>,
    /// Sorted by full name. A map entry occupies an index, but cannot be selected.
    sorted: Vec<Option<RootType>>,
}

/// The messages of one scope, in the two numberings that clients use.
#[derive(Debug, Default)]
struct MessageScope {
    /// Java's numbering: the messages that the registered schema declares explicitly.
    declared: Vec<Option<RootType>>,
    /// Python's numbering: all messages of the compiled descriptor.
    compiled: Vec<Option<RootType>>,
}

impl RootMessageTable {
    /// `top_level_ids` are the messages of the indexed file. Also returns the id of each root.
    pub(super) fn new(
        pool: &ProtobufTypePool,
        top_level_ids: &[usize],
    ) -> (RootMessageTable, Vec<usize>) {
        let mut roots = RootMessageTable::default();
        let mut all_messages = Vec::new();
        roots.top_level = roots.build_scope(pool, top_level_ids, &mut all_messages);
        let selectable = all_messages.iter().filter(|(_, root)| root.is_some());
        let root_ids = selectable.map(|(id, _)| *id).collect();
        all_messages.sort_by_key(|(id, _)| &pool.messages[*id].full_name);
        roots.sorted = all_messages.into_iter().map(|(_, root)| root).collect();
        (roots, root_ids)
    }

    fn build_scope(
        &mut self,
        pool: &ProtobufTypePool,
        message_ids: &[usize],
        all_messages: &mut Vec<(usize, Option<RootType>)>,
    ) -> MessageScope {
        let mut scope = MessageScope::default();
        for &id in message_ids {
            let (message, index) = (&pool.messages[id], self.nested.len());
            let root = (!message.is_map_entry).then_some(RootType(index as u32));
            all_messages.push((id, root));
            scope.compiled.push(root);
            if !message.is_implicit {
                scope.declared.push(root);
            }
            if root.is_some() {
                self.nested.push(MessageScope::default());
                self.nested[index] =
                    self.build_scope(pool, &message.nested_types.messages, all_messages);
            }
        }
        scope
    }

    /// Reads Confluent's message indexes from `bytes`. If the two numberings select different
    /// roots, `is_valid_body` decides: it returns whether a body is valid for a root.
    pub(super) fn read_message_indexes<'a>(
        &self,
        bytes: &'a [u8],
        is_valid_body: impl Fn(RootType, &[u8]) -> bool,
    ) -> Result<(RootType, &'a [u8]), Box<ValidationError>> {
        let mut remaining_bytes = bytes;
        let mut read_next = || match take_varint(&mut remaining_bytes) {
            // These are zigzag varints, so an odd one is negative.
            Some(zigzag) if zigzag % 2 == 0 => Ok(zigzag as usize / 2),
            _ => Err(build_index_error(
                "the message indexes are missing or malformed",
            )),
        };
        let index_count = read_next()?;
        let (mut java_root, mut python_root) = (None, None);
        let (mut java_scope, mut python_scope) = (Some(&self.top_level), Some(&self.top_level));
        // The schema's nesting depth bounds this loop, whatever `index_count` is.
        for _ in 0..index_count.max(1) {
            let index = if index_count == 0 { 0 } else { read_next()? };
            java_root = java_scope.and_then(|scope| *scope.declared.get(index)?);
            python_root = python_scope.and_then(|scope| *scope.compiled.get(index)?);
            java_scope = java_root.map(|root| &self.nested[root.0 as usize]);
            python_scope = python_root.map(|root| &self.nested[root.0 as usize]);
            if java_root.or(python_root).is_none() {
                break;
            }
        }
        match (java_root, python_root) {
            (Some(java_root), Some(python_root))
                if java_root != python_root
                    && !is_valid_body(java_root, remaining_bytes)
                    && is_valid_body(python_root, remaining_bytes) =>
            {
                Ok((python_root, remaining_bytes))
            }
            (Some(root), _) | (None, Some(root)) => Ok((root, remaining_bytes)),
            (None, None) => Err(build_index_error(
                "the message indexes select no message of the schema",
            )),
        }
    }

    pub(super) fn read_sorted_message_index<'a>(
        &self,
        mut bytes: &'a [u8],
    ) -> Result<(RootType, &'a [u8]), Box<ValidationError>> {
        let index = take_varint(&mut bytes)
            .ok_or_else(|| build_index_error("the message index is missing or malformed"))?;
        match self.sorted.get(index as usize) {
            Some(&Some(root)) => Ok((root, bytes)),
            _ => Err(build_index_error(
                "the message index selects no message of the schema",
            )),
        }
    }
}

fn take_varint(bytes: &mut &[u8]) -> Option<u32> {
    let (value, end) = reader::read_varint32(bytes, 0)?;
    *bytes = bytes.get(end..)?;
    Some(value)
}

/// No message is known yet, so the path cannot name one.
#[cold]
pub(super) fn build_index_error(message: &str) -> Box<ValidationError> {
    ValidationError::new("message".into(), message.into(), false)
}

impl_heap_size! {
    RootMessageTable { top_level, nested, sorted }
    MessageScope { declared, compiled }
    RootType {}
}
