//! Bulk validation: runs a program over many payloads, applying each operation to all of them
//! before the next.
//!
//! Within a payload, each field's offset depends on the previous field, which stalls the processor.
//! Different payloads have no data dependencies, and an operation is dispatched once for all of
//! them.
//!
//! This path never rejects. A payload that is invalid or has an uncommon encoding is dropped from
//! the set, and is then validated individually. Each operation consumes at least one byte of a
//! payload or drops it, so the time is linear in the total size.

use std::hint::cold_path;

use multiversion::multiversion;

use super::program::{AvroOp, AvroProgram};
use super::reader;
use super::swar::{self, OPTIONAL_OP_COUNT, ValueSkipper, WindowView};
use crate::schema::Leniency;

/// The `offset` of a dropped span. It is past the end of every payload.
const DROPPED_OFFSET: u32 = u32::MAX;
/// [`PayloadSpan::item_counts`] has one byte for each open array or map.
const MAX_OPEN_COLLECTIONS: usize = size_of::<u32>();

/// The range of one payload in a buffer, and the current read offset.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
pub struct PayloadSpan {
    offset: u32,
    end: u32,
    start: u32,
    /// The remaining item count of each open array or map, with the innermost in the lowest byte.
    item_counts: u32,
}

impl PayloadSpan {
    /// Returns the range of `payload` in `bytes`, or `None` if it is not within the first 4 GiB.
    #[inline(always)]
    pub fn new(bytes: &[u8], payload: &[u8]) -> Option<Self> {
        let start = payload.as_ptr().addr().checked_sub(bytes.as_ptr().addr())?;
        let end = start + payload.len();
        (end <= bytes.len().min(DROPPED_OFFSET as usize - 1)).then_some(Self {
            offset: start as u32,
            end: end as u32,
            start: start as u32,
            item_counts: 0,
        })
    }

    pub(in crate::schema) fn get_payload<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start as usize..self.end as usize]
    }

    pub(in crate::schema) fn is_fully_read(&self) -> bool {
        self.offset == self.end
    }

    #[inline(always)]
    fn peek(&self, bytes: &[u8]) -> Option<u8> {
        let next_byte = bytes.get(self.offset as usize).copied();
        next_byte.filter(|_| self.offset < self.end)
    }

    /// Returns an empty slice if the span was dropped.
    #[inline(always)]
    fn get_remaining<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        (bytes.get(self.offset as usize..self.end as usize)).unwrap_or_default()
    }
}

/// Recursion and zero-width values have limits that only `validate` enforces.
pub(super) fn supports_program(program: &AvroProgram) -> bool {
    let mut open_collections = 0;
    program.ops.iter().all(|op| {
        match op {
            AvroOp::OpenCollection { .. } => open_collections += 1,
            AvroOp::NextItem { .. } => open_collections -= 1,
            AvroOp::ZeroWidth(_)
            | AvroOp::ZeroWidthArray(_)
            | AvroOp::Call { .. }
            | AvroOp::AcceptAny => {
                return false;
            }
            _ => {}
        }
        open_collections <= MAX_OPEN_COLLECTIONS
    })
}

/// Reorders `spans`. Those that are then [fully read](PayloadSpan::is_fully_read) are valid.
pub(super) fn validate_spans(
    program: &AvroProgram,
    bytes: &[u8],
    spans: &mut [PayloadSpan],
    leniency: Leniency,
) {
    let validator = BulkValidator {
        program,
        bytes,
        leniency,
    };
    run_ops_on_spans(&validator, 0, program.ops.len(), spans);
}

#[derive(Clone, Copy)]
struct BulkValidator<'a> {
    program: &'a AvroProgram,
    bytes: &'a [u8],
    leniency: Leniency,
}

/// Runs the operations from `op_index` until `end`, or until the end of their branch or item.
///
/// It is compiled twice and dispatched on CPU features: AVX2 halves the work on a string.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn run_ops_on_spans(
    validator: &BulkValidator<'_>,
    mut op_index: usize,
    end: usize,
    mut spans: &mut [PayloadSpan],
) {
    while op_index < end && !spans.is_empty() {
        let op = &validator.program.ops[op_index];
        let mut step = BulkStep {
            validator,
            op_index: &mut op_index,
            spans,
        };
        let none_dropped = match (swar::dispatch_op_measurement(op, &mut step), op) {
            (Some(none_dropped), _) => none_dropped,
            (
                None,
                &AvroOp::Union {
                    table_offset,
                    branch_count,
                },
            ) => {
                op_index = validator.run_union(table_offset as usize, branch_count, spans);
                false
            }
            (None, &AvroOp::OpenCollection { end }) => {
                validator.run_collection(op_index + 1, end as usize, spans);
                op_index = end as usize;
                false
            }
            (None, AvroOp::Jump { .. } | AvroOp::NextItem { .. } | AvroOp::End) => return,
            (None, _) => step.skip_value(1, |_| None),
        };
        if !none_dropped && spans.iter().any(|span| span.offset == DROPPED_OFFSET) {
            spans = partition_spans(spans, |span| span.offset != DROPPED_OFFSET).0;
        }
    }
}

impl BulkValidator<'_> {
    /// Runs each branch over the payloads that select it. Returns the operation index after the
    /// union.
    #[inline(never)]
    fn run_union(
        &self,
        table_offset: usize,
        branch_count: u32,
        mut spans: &mut [PayloadSpan],
    ) -> usize {
        let branch_starts = &self.program.branch_targets[table_offset..];
        let end = branch_starts[branch_count as usize] as usize;
        while let Some(first_byte) = spans.first().map(|span| span.peek(self.bytes)) {
            let same_branch_spans;
            (same_branch_spans, spans) =
                partition_spans(spans, |span| span.peek(self.bytes) == first_byte);
            match first_byte.and_then(|byte| swar::decode_choice_index(byte, branch_count)) {
                Some(branch) => {
                    same_branch_spans
                        .iter_mut()
                        .for_each(|span| span.offset += 1);
                    run_ops_on_spans(self, branch_starts[branch] as usize, end, same_branch_spans);
                }
                None => same_branch_spans
                    .iter_mut()
                    .for_each(|span| span.offset = DROPPED_OFFSET),
            }
        }
        end
    }

    /// Validates arrays or maps that have one block with a one-byte count, as short ones do.
    #[inline(never)]
    fn run_collection(&self, item_start: usize, end: usize, spans: &mut [PayloadSpan]) {
        let (mut open_spans, _) = partition_spans(spans, |span| {
            let count = span.peek(self.bytes).and_then(swar::decode_one_byte_varint);
            span.offset = count.map_or(DROPPED_OFFSET, |_| span.offset + 1);
            span.item_counts = span.item_counts << 8 | count.unwrap_or(0) as u32;
            span.item_counts as u8 > 0
        });
        while !open_spans.is_empty() {
            run_ops_on_spans(self, item_start, end, open_spans);
            (open_spans, _) = partition_spans(open_spans, |span| {
                span.item_counts -= 1;
                // An empty block follows the last item.
                let is_last_item = u8::from(span.item_counts as u8 == 0);
                match span.peek(self.bytes) {
                    Some(next_byte) if next_byte * is_last_item == 0 => {
                        span.offset += u32::from(is_last_item)
                    }
                    _ => {
                        (span.offset, span.item_counts) = (DROPPED_OFFSET, span.item_counts & !0xff)
                    }
                }
                span.item_counts as u8 > 0
            });
        }
        spans.iter_mut().for_each(|span| span.item_counts >>= 8);
    }

    /// Reads one value with the exact rules and returns its end offset. The value's operations are
    /// the `op_count` starting at `op_index`.
    #[inline(never)]
    fn validate_value_exact(
        &self,
        op_index: usize,
        op_count: usize,
        span: &PayloadSpan,
    ) -> Option<u32> {
        let mut rest = span.get_remaining(self.bytes);
        let op = match self.program.ops[op_index..op_index + op_count] {
            [
                _,
                AvroOp::Union {
                    table_offset,
                    branch_count,
                },
                scalar,
            ] => {
                let index;
                (index, rest) = reader::read_choice_index(rest, branch_count).ok()?;
                let start = self.program.branch_targets[table_offset as usize + index] as usize;
                (start < op_index + OPTIONAL_OP_COUNT).then_some(scalar)
            }
            _ => Some(self.program.ops[op_index]),
        };
        if let Some(op) = op {
            rest = reader::validate_value(op, rest, self.leniency).ok()?;
        }
        Some(span.end - rest.len() as u32)
    }
}

/// Applies one operation to every span.
struct BulkStep<'c, 'a> {
    validator: &'c BulkValidator<'a>,
    op_index: &'c mut usize,
    spans: &'c mut [PayloadSpan],
}

impl<'a> ValueSkipper<WindowView<'a>> for BulkStep<'_, 'a> {
    /// The window may extend into the next payload, but a value must end within its own span.
    #[inline(always)]
    fn skip_value(
        &mut self,
        op_count: usize,
        measure_value: impl Fn(WindowView<'a>) -> Option<usize>,
    ) -> bool {
        let (bytes, mut none_dropped) = (self.validator.bytes, true);
        for span in self.spans.iter_mut() {
            let offset = span.offset as usize;
            if let Some(view) = WindowView::at_arbitrary_offset(bytes, span.offset)
                && let Some(len) = measure_value(view)
                && offset + len <= span.end as usize
            {
                span.offset = (offset + len) as u32;
            } else {
                cold_path();
                let end_offset =
                    self.validator
                        .validate_value_exact(*self.op_index, op_count, span);
                span.offset = end_offset.unwrap_or(DROPPED_OFFSET);
                none_dropped &= end_offset.is_some();
            }
        }
        *self.op_index += op_count;
        none_dropped
    }
}

/// Partitions `spans` into those that satisfy `predicate` and the others, without branching on the
/// result.
#[inline(always)]
fn partition_spans(
    spans: &mut [PayloadSpan],
    predicate: impl Fn(&mut PayloadSpan) -> bool,
) -> (&mut [PayloadSpan], &mut [PayloadSpan]) {
    let mut match_count = 0;
    for index in 0..spans.len() {
        let mut span = spans[index];
        let is_match = predicate(&mut span);
        spans[index] = spans[match_count];
        spans[match_count] = span;
        match_count += usize::from(is_match);
    }
    spans.split_at_mut(match_count)
}
