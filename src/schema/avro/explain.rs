//! Builds the field path and error message for a failure of the exact program.
//!
//! Messages reach producers, logs and the status page, so they hold names from the schema and
//! never a value from the record.

use super::program::{AvroOp, AvroProgram};
use super::reader::AvroErrorKind;
use super::types::{AvroTypeGraph, NamedType};
use super::validate::{MAX_ZERO_WIDTH_VALUES, NestingFrame, ProgramFailure};
use crate::schema::ValidationError;
use crate::schema::error::join_path_segments;

/// `frames` is the whole frame stack that the interpreter was given, so its length is the depth
/// limit.
pub(super) fn build_validation_error(
    graph: &AvroTypeGraph,
    program: &AvroProgram,
    failure: &ProgramFailure,
    frames: &[NestingFrame],
) -> ValidationError {
    ValidationError {
        path: join_path_segments(&build_path_segments(
            graph,
            program,
            failure.op_index,
            &frames[..failure.depth],
        )),
        message: format_error_message(
            graph,
            program.ops[failure.op_index],
            failure.kind,
            frames.len(),
        ),
        exceeds_limit: matches!(
            failure.kind,
            AvroErrorKind::TooDeep | AvroErrorKind::TooManyZeroWidth
        ),
    }
}

/// Returns the segments of the field path, in order.
fn build_path_segments<'a>(
    graph: &'a AvroTypeGraph,
    program: &AvroProgram,
    op_index: usize,
    open_frames: &[NestingFrame],
) -> Vec<&'a str> {
    let mut segments = Vec::with_capacity(2 * open_frames.len() + 3);
    segments.push(graph.get_type_name(&graph.root));
    let get_field_segments = |record: Option<&'a NamedType>, op_index: usize| {
        let field = record.and_then(|record| {
            record
                .fields()
                .get(program.field_indexes[op_index] as usize)
        });
        field
            .into_iter()
            .flat_map(|field| [".", field.name.as_str()])
    };
    // The record just entered. The next operation index identifies the current field in it.
    let mut entered_record = None;
    for (level, frame) in open_frames.iter().enumerate() {
        segments.extend(get_field_segments(
            entered_record.take(),
            frame.open_op_index,
        ));
        if let AvroOp::Call { type_id, .. } = program.ops[frame.open_op_index] {
            let record = &graph.named_types[type_id as usize];
            entered_record = Some(record);
            if level == 0 {
                // In a top-level union, this identifies which event type is invalid.
                segments[0] = record.short_name();
            }
        } else if program.ops[frame.open_op_index + 1] == AvroOp::MapKey {
            segments.push("{}");
        } else {
            segments.push("[]");
        }
    }
    segments.extend(get_field_segments(entered_record, op_index));
    segments
}

fn format_error_message(
    graph: &AvroTypeGraph,
    op: AvroOp,
    kind: AvroErrorKind,
    depth_limit: usize,
) -> String {
    let description = describe_op(op);
    match kind {
        AvroErrorKind::Truncated => format!("the payload ends where {description} should be"),
        AvroErrorKind::InvalidBoolean => "a boolean must be 0 or 1".into(),
        AvroErrorKind::IntOverflow => format!("{description} does not fit in 32 bits"),
        AvroErrorKind::LongOverflow
            if matches!(
                op,
                AvroOp::Long
                    | AvroOp::TimeMicros
                    | AvroOp::OpenCollection { .. }
                    | AvroOp::NextItem { .. }
                    | AvroOp::ZeroWidthArray(_)
            ) =>
        {
            format!("{description} does not fit in 64 bits")
        }
        AvroErrorKind::LongOverflow => {
            format!("the length of {description} does not fit in 64 bits")
        }
        AvroErrorKind::NegativeLength => format!("{description} has a negative length"),
        AvroErrorKind::LengthPastEnd => format!("{description} runs past the end of the payload"),
        AvroErrorKind::InvalidUtf8 => format!("{description} is not valid UTF-8"),
        AvroErrorKind::IndexOutOfRange(index) => match op {
            AvroOp::Enum {
                symbol_count,
                type_id,
            } => {
                let name = graph.named_types[type_id as usize].short_name();
                format!(
                    "enum index {index}, but {name} has {}",
                    format_count(symbol_count, "symbol", "symbols")
                )
            }
            AvroOp::Union { branch_count, .. } => {
                format!(
                    "union index {index}, but the union has {}",
                    format_count(branch_count, "branch", "branches")
                )
            }
            _ => format!("index {index} is out of range"),
        },
        AvroErrorKind::CountPastEnd => "more items are declared than the payload can hold".into(),
        AvroErrorKind::BlockSizeMismatch => "a block's stated size does not match its items".into(),
        AvroErrorKind::EmptyDecimal => "a decimal needs at least one byte".into(),
        AvroErrorKind::InvalidBigDecimal => {
            "a big-decimal must hold an unscaled value and a scale".into()
        }
        AvroErrorKind::InvalidUuid => "a uuid must be 8-4-4-4-12 hex digits".into(),
        AvroErrorKind::TimeOutOfRange => {
            "a time of day must be from 00:00 to just before 24:00".into()
        }
        AvroErrorKind::TrailingBytes { bytes } => format!(
            "{} left after the value; it may have been written with another schema",
            format_count(bytes, "byte is", "bytes are")
        ),
        AvroErrorKind::TooDeep => format!("nested more than {depth_limit} levels deep"),
        AvroErrorKind::TooManyZeroWidth => {
            format!("more than {MAX_ZERO_WIDTH_VALUES} items and records that take no bytes")
        }
    }
}

/// Describes the value that `op` reads.
fn describe_op(op: AvroOp) -> &'static str {
    match op {
        AvroOp::Boolean => "a boolean",
        AvroOp::Int => "an int",
        AvroOp::Long => "a long",
        AvroOp::Skip { .. } => "a fixed-width value",
        AvroOp::Bytes => "a bytes value",
        AvroOp::String => "a string",
        AvroOp::MapKey => "a map key",
        AvroOp::Enum { .. } => "an enum index",
        AvroOp::Decimal | AvroOp::BigDecimal => "a decimal",
        AvroOp::Uuid => "a uuid",
        AvroOp::TimeMillis | AvroOp::TimeMicros => "a time of day",
        AvroOp::Union { .. } => "a union index",
        AvroOp::OpenCollection { .. } | AvroOp::NextItem { .. } | AvroOp::ZeroWidthArray(_) => {
            "an item count"
        }
        _ => "a value",
    }
}

fn format_count(count: u32, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}
