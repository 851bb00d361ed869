//! Avro: accepts the schemas that Java accepts, and the payloads that Java decodes correctly.
//!
//! `parse` turns schema text into the graph in `types`. `compile` turns that into a flat `program`,
//! which `validate` runs over a payload without building values. `reader` defines each encoding
//! exactly, `swar` measures the common cases, and `explain` builds the error message. `fast_path`
//! applies `swar` to one payload, and `bulk` to many at once. `compatibility` compares two schemas,
//! and `decode` decodes a payload for rules.

mod ascii;
mod bulk;
mod compatibility;
mod compile;
mod decode;
mod error;
mod explain;
mod fast_path;
mod full_name;
mod outline;
mod parse;
mod program;
mod reader;
mod swar;
mod types;
mod validate;
mod zero_width;

pub use bulk::PayloadSpan;
pub use compatibility::Incompatibility;
pub use error::AvroSchemaError;
pub(super) use outline::parse_outline;

use super::{
    Leniency, MAX_DEPTH, RootType, SchemaCompileError, SchemaSource, ValidationError,
    ValidationOptions,
};
use crate::schema::heap_size::impl_heap_size;
use compile::CompileMode;
use fast_path::ExecutionPosition;
use program::{AvroOp, AvroProgram};
use reader::AvroErrorKind;
use types::{AvroType, AvroTypeGraph};
use validate::NestingFrame;

/// The frame stack size for the fast program, which needs one frame per open array, map or
/// recursive call. It is small because the stack is zeroed for every payload.
const FAST_FRAME_COUNT: usize = 8;

/// One schema, compiled twice.
///
/// The fast program does not track records and fields, so it can only accept. Any payload that it
/// does not accept is validated by the exact program, which tracks the depth and field path.
#[derive(Debug)]
pub(super) struct AvroValidator {
    graph: AvroTypeGraph,
    record_names: Vec<String>,
    fast_program: AvroProgram,
    /// No payload that `fast_program` accepts is nested deeper than this.
    fast_max_depth: usize,
    /// Whether `bulk` can run `fast_program`.
    is_bulk_compatible: bool,
    exact_program: AvroProgram,
    /// If `graph.is_raw_bytes`, the validator of the same value with its length.
    standard_validator: Option<Box<AvroValidator>>,
}

impl AvroValidator {
    pub(super) fn compile(source: &SchemaSource) -> Result<AvroValidator, SchemaCompileError> {
        let mut validator = AvroValidator::from_graph(parse::parse_type_graph(source)?);
        if validator.graph.is_raw_bytes {
            let graph = AvroTypeGraph {
                is_raw_bytes: false,
                ..parse::parse_type_graph(source)?
            };
            validator.standard_validator = Some(Box::new(AvroValidator::from_graph(graph)));
        }
        Ok(validator)
    }

    fn from_graph(graph: AvroTypeGraph) -> AvroValidator {
        let zero_width_table = zero_width::build_zero_width_table(&graph);
        let fast_program = compile::compile_program(&graph, &zero_width_table, CompileMode::Fast);
        let top_level_types = match &graph.root {
            AvroType::Union(branches) => branches.as_slice(),
            root => std::slice::from_ref(root),
        };
        let record_names = top_level_types.iter().filter_map(|branch| match branch {
            AvroType::Named(id) => Some(graph.named_types[*id].name.clone()),
            _ => None,
        });
        AvroValidator {
            record_names: record_names.collect(),
            fast_max_depth: fast_program.compute_max_depth(FAST_FRAME_COUNT),
            is_bulk_compatible: bulk::supports_program(&fast_program),
            fast_program,
            exact_program: compile::compile_program(&graph, &zero_width_table, CompileMode::Exact),
            standard_validator: None,
            graph,
        }
    }

    /// The root type of a payload in Avro's standard encoding, in which `bytes` has a length.
    #[inline]
    pub(super) fn get_standard_root(&self) -> RootType {
        RootType(self.graph.is_raw_bytes.into())
    }

    /// Returns the validator of the encoding that `root` denotes.
    #[inline]
    pub(super) fn select_validator_for_root(&self, root: RootType) -> &AvroValidator {
        match root == RootType::default() {
            true => self,
            false => self.standard_validator.as_deref().unwrap_or(self),
        }
    }

    #[inline]
    pub(super) fn validate(
        &self,
        body: &[u8],
        options: &ValidationOptions,
    ) -> Result<(), Box<ValidationError>> {
        if self.fast_max_depth <= options.max_depth.min(MAX_DEPTH) {
            // The fast path validates most small records completely, without frames.
            let position = fast_path::advance_fast_path(
                &self.fast_program,
                body,
                ExecutionPosition::default(),
                &mut 0,
            );
            if (matches!(self.fast_program.ops[position.op_index], AvroOp::End)
                && position.offset == body.len())
                || self.is_remainder_valid(body, position, options.leniency)
            {
                return Ok(());
            }
        }
        self.run_exact_program::<FAST_FRAME_COUNT>(body, options)
    }

    pub(super) fn supports_bulk_validation(&self, options: &ValidationOptions) -> bool {
        self.is_bulk_compatible && self.fast_max_depth <= options.max_depth.min(MAX_DEPTH)
    }

    /// Reads as many payloads to their end as `bulk` can. Returns `false` if bulk validation is not
    /// supported.
    pub(super) fn validate_bulk_if_supported(
        &self,
        bytes: &[u8],
        spans: &mut [PayloadSpan],
        options: &ValidationOptions,
    ) -> bool {
        let is_supported = self.supports_bulk_validation(options);
        if is_supported {
            bulk::validate_spans(&self.fast_program, bytes, spans, options.leniency);
        }
        is_supported
    }

    #[inline(never)]
    fn is_remainder_valid(
        &self,
        body: &[u8],
        start: ExecutionPosition,
        leniency: Leniency,
    ) -> bool {
        validate::run_program(
            &self.fast_program,
            body,
            start,
            leniency,
            &mut [NestingFrame::default(); FAST_FRAME_COUNT],
        )
        .is_ok()
    }

    /// Runs the exact program. Its frames are on the stack, so even a deep payload allocates
    /// nothing, and a larger array is zeroed only for a payload that needs more than `FRAME_COUNT`.
    #[inline(never)]
    fn run_exact_program<const FRAME_COUNT: usize>(
        &self,
        body: &[u8],
        options: &ValidationOptions,
    ) -> Result<(), Box<ValidationError>> {
        let max_depth = options.max_depth.min(MAX_DEPTH);
        let frames = &mut [NestingFrame::default(); FRAME_COUNT][..max_depth.min(FRAME_COUNT)];
        match validate::run_program(
            &self.exact_program,
            body,
            ExecutionPosition::default(),
            options.leniency,
            frames,
        ) {
            Ok(()) => Ok(()),
            Err(failure) if failure.kind == AvroErrorKind::TooDeep && FRAME_COUNT < max_depth => {
                match FRAME_COUNT {
                    FAST_FRAME_COUNT => self
                        .run_exact_program::<{ ValidationOptions::DEFAULT_MAX_DEPTH }>(
                            body, options,
                        ),
                    _ => self.run_exact_program::<MAX_DEPTH>(body, options),
                }
            }
            Err(failure) => Err(Box::new(explain::build_validation_error(
                &self.graph,
                &self.exact_program,
                &failure,
                frames,
            ))),
        }
    }

    pub(super) fn record_names(&self) -> &[String] {
        &self.record_names
    }

    pub(super) fn check_can_read(&self, writer: &AvroValidator) -> Result<(), Incompatibility> {
        compatibility::check_can_read(&self.graph, &writer.graph)
    }

    pub(super) fn has_same_types(&self, other: &AvroValidator) -> bool {
        self.graph.has_same_types(&other.graph)
    }
}

impl_heap_size! {
    AvroValidator { graph, record_names, fast_program, exact_program, standard_validator }
}
