//! Applies [`swar`] to one payload. The loop stops at a value that `swar` cannot measure, and
//! leaves it to [`validate`](super::validate). It makes no calls, which keeps its state in
//! registers.

use std::hint::cold_path;

use super::program::{AvroOp, AvroProgram};
use super::swar::{self, ByteView, ClampedView, ValueSkipper, WINDOW_BYTES, WindowView};

/// The current position in a program and in a payload.
#[derive(Clone, Copy, Default)]
pub(super) struct ExecutionPosition {
    /// The index of the next operation.
    pub(super) op_index: usize,
    /// The offset of the next unread byte.
    pub(super) offset: usize,
}

/// Advances as far as the fast path can. `remaining_items` is the item count of the innermost open
/// block, and is decremented.
#[inline]
pub(super) fn advance_fast_path(
    program: &AvroProgram,
    body: &[u8],
    mut position: ExecutionPosition,
    remaining_items: &mut u64,
) -> ExecutionPosition {
    if body.len() - position.offset >= WINDOW_BYTES {
        position = advance_with_view::<WindowView>(program, body, position, remaining_items);
        if body.len() - position.offset >= WINDOW_BYTES {
            return position;
        }
    }
    if body.len() < ClampedView::MIN_BODY_BYTES {
        return advance_padded_payload(program, body, position);
    }
    advance_with_view::<ClampedView>(program, body, position, remaining_items)
}

/// Handles a payload that is too short for a 16-byte load, such as most keys.
#[inline(never)]
fn advance_padded_payload(
    program: &AvroProgram,
    body: &[u8],
    position: ExecutionPosition,
) -> ExecutionPosition {
    let mut padded = [0; ClampedView::MIN_BODY_BYTES];
    padded[..body.len()].copy_from_slice(body);
    // No item count is decremented, so a result that extends into the padding can be discarded.
    let advanced = advance_with_view::<ClampedView>(program, &padded, position, &mut 0);
    if advanced.offset <= body.len() {
        advanced
    } else {
        position
    }
}

/// Skips valid values while both `swar` and the view `V` apply.
#[inline(never)]
fn advance_with_view<'a, V: ByteView<'a>>(
    program: &AvroProgram,
    body: &'a [u8],
    mut position: ExecutionPosition,
    remaining_items: &mut u64,
) -> ExecutionPosition {
    let ops = program.ops.as_slice();
    while let Some(op) = ops.get(position.op_index)
        && let Some(view) = V::at_offset(body, position.offset)
    {
        let mut step = FastPathStep {
            view,
            position: &mut position,
            body_len: body.len(),
        };
        match (swar::dispatch_op_measurement(op, &mut step), op) {
            (Some(true), _) => {}
            (
                None,
                &AvroOp::Union {
                    table_offset,
                    branch_count,
                },
            ) => {
                let Some(index) = swar::decode_choice_index(view.load_byte(0), branch_count) else {
                    break;
                };
                position.op_index = program.branch_targets[table_offset as usize + index] as usize;
                position.offset += 1;
            }
            (None, &AvroOp::Jump { target }) => position.op_index = target as usize,
            (None, &AvroOp::NextItem { item_start }) if *remaining_items > 1 => {
                *remaining_items -= 1;
                position.op_index = item_start as usize;
            }
            _ => break,
        }
    }
    position
}

struct FastPathStep<'p, V> {
    view: V,
    position: &'p mut ExecutionPosition,
    body_len: usize,
}

impl<V: Copy> ValueSkipper<V> for FastPathStep<'_, V> {
    #[inline(always)]
    fn skip_value(&mut self, op_count: usize, measure_value: impl Fn(V) -> Option<usize>) -> bool {
        match measure_value(self.view) {
            Some(value_bytes) if self.position.offset + value_bytes <= self.body_len => {
                self.position.offset += value_bytes;
                self.position.op_index += op_count;
                true
            }
            _ => {
                cold_path();
                false
            }
        }
    }
}
