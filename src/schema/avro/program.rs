//! The compiled form of a schema: a flat list of operations, each of which validates the next part
//! of a payload.

use super::zero_width::ZeroWidthSize;
use crate::schema::heap_size::impl_heap_size;

/// The root type's operations, then a routine for each record that is called.
///
/// Indexes and counts are `u32` to keep operations small. The schema size limit keeps them far
/// below `u32::MAX`.
#[derive(Debug, Default)]
pub(super) struct AvroProgram {
    pub(super) ops: Vec<AvroOp>,
    /// For each union, the operation index of each branch, and then the index after the union.
    pub(super) branch_targets: Vec<u32>,
    /// For each operation of an exact program, the index of its field in the enclosing record.
    pub(super) field_indexes: Vec<u32>,
    /// The deepest nesting of records, arrays and maps within the root or any one routine.
    pub(super) max_routine_depth: usize,
}

impl AvroProgram {
    /// Returns an upper bound on the nesting depth of any payload that needs at most `frame_count`
    /// frames.
    pub(super) fn compute_max_depth(&self, frame_count: usize) -> usize {
        let has_calls = self.ops.iter().any(|op| matches!(op, AvroOp::Call { .. }));
        self.max_routine_depth
            .saturating_mul(if has_calls { frame_count + 1 } else { 1 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AvroOp {
    Boolean,
    Int,
    Long,
    /// Bytes with any content: floats, doubles and fixed types. At most `i32::MAX`.
    Skip {
        bytes: u32,
    },
    Bytes,
    String,
    MapKey,
    Enum {
        symbol_count: u32,
        type_id: u32,
    },
    Decimal,
    BigDecimal,
    Uuid,
    TimeMillis,
    TimeMicros,
    /// A record whose encoding is zero bytes long.
    ZeroWidth(ZeroWidthSize),

    /// Reads a branch index and jumps to `branch_targets[table_offset + index]`.
    Union {
        table_offset: u32,
        branch_count: u32,
    },
    Jump {
        target: u32,
    },

    // Fused operations for a union of null and one scalar, where `null_index` is the encoded index
    // of null. Whether a field is null is unpredictable, so these do not branch on it. Each
    // precedes the `Union` and the scalar's operation, and either replaces both or falls through to
    // them.
    OptionalBoolean {
        null_index: u8,
    },
    OptionalInt {
        null_index: u8,
    },
    OptionalLong {
        null_index: u8,
    },
    OptionalSkip {
        null_index: u8,
        bytes: u32,
    },
    OptionalString {
        null_index: u8,
    },
    OptionalEnum {
        null_index: u8,
        symbol_count: u32,
    },
    OptionalBytes {
        null_index: u8,
        min_length: u8,
    },

    /// Opens an array or a map. The operations for one item follow, then `NextItem`, then the one
    /// at `end`.
    OpenCollection {
        end: u32,
    },
    /// Ends an item, and jumps to `item_start` if there is another.
    NextItem {
        item_start: u32,
    },
    /// A whole array whose items are `item_bytes` bytes with any content.
    SkipArray {
        item_bytes: u32,
    },
    /// A whole array of zero-width items.
    ZeroWidthArray(ZeroWidthSize),

    /// Calls the routine at `target`, which validates the record `type_id`.
    Call {
        target: u32,
        type_id: u32,
    },
    Return,
    /// The payload must end here.
    End,
    /// Accepts any payload.
    AcceptAny,
}

impl_heap_size! {
    AvroProgram { ops, branch_targets, field_indexes }
    AvroOp {}
}
