//! Interprets a [`AvroProgram`] over a payload. It alternates between one operation with the exact
//! rules and as many as [`fast_path`] can skip.

use super::fast_path::{self, ExecutionPosition};
use super::program::{AvroOp, AvroProgram};
use super::reader::{self, AvroErrorKind, CollectionBlock};
use crate::schema::Leniency;

/// The maximum number of zero-width array items and records in a payload, in addition to one per
/// payload byte.
pub(super) const MAX_ZERO_WIDTH_VALUES: u64 = 65_536;

/// An open array, map or call.
#[derive(Clone, Copy, Default)]
pub(super) struct NestingFrame {
    /// The index of the `OpenCollection` or `Call` operation.
    pub(super) open_op_index: usize,
    /// The current block, counting the items that are not yet finished.
    block: CollectionBlock,
}

/// Where and why a program failed.
pub(super) struct ProgramFailure {
    pub(super) kind: AvroErrorKind,
    /// The index of the operation that failed.
    pub(super) op_index: usize,
    /// How many frames were open.
    pub(super) depth: usize,
}

/// Validates `body` from `start`, with at most `frames.len()` arrays, maps and calls open at once.
/// None may be open at `start`.
///
/// Operations and frames are indexed only by values from the compiler, never from the payload.
pub(super) fn run_program(
    program: &AvroProgram,
    body: &[u8],
    start: ExecutionPosition,
    leniency: Leniency,
    frames: &mut [NestingFrame],
) -> Result<(), ProgramFailure> {
    let (mut op_index, mut rest) = (start.op_index, &body[start.offset..]);
    let mut depth = 0;
    let mut zero_width_count = 0;

    macro_rules! try_or_fail {
        ($result:expr) => {
            match $result {
                Ok(value) => value,
                Err(kind) => {
                    return Err(ProgramFailure {
                        kind,
                        op_index,
                        depth,
                    })
                }
            }
        };
    }

    loop {
        let mut next_op_index = op_index + 1;
        match program.ops[op_index] {
            AvroOp::ZeroWidth(size) => {
                try_or_fail!(check_depth(depth + size.depth as usize, frames));
                try_or_fail!(add_zero_width_values(
                    &mut zero_width_count,
                    size.record_count.into(),
                    body
                ));
            }

            AvroOp::Union {
                table_offset,
                branch_count,
            } => {
                let index;
                (index, rest) = try_or_fail!(reader::read_choice_index(rest, branch_count));
                next_op_index = program.branch_targets[table_offset as usize + index] as usize;
            }
            AvroOp::Jump { target } => next_op_index = target as usize,

            AvroOp::OpenCollection { end } => {
                try_or_fail!(check_depth(depth + 1, frames));
                let block;
                (block, rest) = try_or_fail!(open_block(rest));
                if block.item_count == 0 {
                    next_op_index = end as usize;
                } else {
                    frames[depth] = NestingFrame {
                        open_op_index: op_index,
                        block,
                    };
                    depth += 1;
                }
            }
            AvroOp::NextItem { item_start } => {
                // An error between blocks is attributed to the array or map, not to an item.
                depth -= 1;
                let block = &mut frames[depth].block;
                block.item_count -= 1;
                if block.item_count == 0 {
                    try_or_fail!(block.close(rest));
                    (*block, rest) = try_or_fail!(open_block(rest));
                }
                if block.item_count > 0 {
                    depth += 1;
                    next_op_index = item_start as usize;
                }
            }
            AvroOp::ZeroWidthArray(item_size) => {
                let item_count;
                (item_count, rest) = try_or_fail!(reader::skip_fixed_width_array(rest, 0));
                let item_depth = if item_count > 0 {
                    item_size.depth as usize
                } else {
                    0
                };
                try_or_fail!(check_depth(depth + 1 + item_depth, frames));
                try_or_fail!(add_zero_width_values(
                    &mut zero_width_count,
                    item_count.saturating_mul(item_size.record_count.max(1).into()),
                    body
                ));
            }

            AvroOp::Call { target, .. } => {
                try_or_fail!(check_depth(depth + 1, frames));
                frames[depth].open_op_index = op_index;
                depth += 1;
                next_op_index = target as usize;
            }
            AvroOp::Return => {
                depth -= 1;
                next_op_index = frames[depth].open_op_index + 1;
            }
            AvroOp::End => {
                if rest.is_empty() || leniency.trailing_bytes {
                    return Ok(());
                }
                let bytes = u32::try_from(rest.len()).unwrap_or(u32::MAX);
                return Err(ProgramFailure {
                    kind: AvroErrorKind::TrailingBytes { bytes },
                    op_index,
                    depth,
                });
            }
            AvroOp::AcceptAny => return Ok(()),
            op => rest = try_or_fail!(reader::validate_value(op, rest, leniency)),
        }

        let position = ExecutionPosition {
            op_index: next_op_index,
            offset: body.len() - rest.len(),
        };
        let remaining_items = match frames[..depth].last_mut() {
            Some(innermost) => &mut innermost.block.item_count,
            None => &mut 0,
        };
        let position = fast_path::advance_fast_path(program, body, position, remaining_items);
        (op_index, rest) = (position.op_index, &body[position.offset..]);
    }
}

/// Opens a block whose items are at least one byte each, so an impossible count is rejected
/// immediately.
#[inline(always)]
fn open_block(bytes: &[u8]) -> Result<(CollectionBlock, &[u8]), AvroErrorKind> {
    let (block, rest) = CollectionBlock::open(bytes)?;
    if block.item_count > rest.len() as u64 {
        return Err(AvroErrorKind::CountPastEnd);
    }
    Ok((block, rest))
}

fn check_depth(depth: usize, frames: &[NestingFrame]) -> Result<(), AvroErrorKind> {
    if depth > frames.len() {
        Err(AvroErrorKind::TooDeep)
    } else {
        Ok(())
    }
}

fn add_zero_width_values(
    total: &mut u64,
    value_count: u64,
    body: &[u8],
) -> Result<(), AvroErrorKind> {
    *total = total.saturating_add(value_count);
    if *total > MAX_ZERO_WIDTH_VALUES + body.len() as u64 {
        return Err(AvroErrorKind::TooManyZeroWidth);
    }
    Ok(())
}
