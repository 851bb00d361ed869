//! JSON Schema, drafts 4 to 2020-12, as Confluent's Java client interprets it.
//!
//! `parse` indexes a document and `references` resolves each `$ref`. `compile` turns the subschemas
//! that the root reaches into a `program`, whose size `node_builder` and `graph` limit. `tape`
//! validates a payload's syntax and tokenizes it, `validate` evaluates the program on the tokens
//! under the limits in `meter`, and `explain` builds the message for a failure.
//!
//! A general-purpose JSON Schema library would not do here. Agreeing with Java takes its pattern
//! dialect, formats, exact numbers and reference resolution, and an evaluation must be
//! interruptible.

mod compile;
mod digest;
mod discriminators;
mod draft;
mod duplicate_keys;
mod dynamic_scope;
mod equality;
mod error;
mod evaluated_set;
mod explain;
mod formats;
mod graph;
mod keywords;
mod meter;
mod node_builder;
mod normalize;
mod number;
mod outline;
mod parse;
mod program;
mod reader;
mod references;
mod tape;
mod tape_view;
mod uri;
mod validate;
mod working_memory;

use std::borrow::Cow;
use std::cell::RefCell;

pub use error::JsonSchemaError;
pub(super) use normalize::normalize_json_payload;
pub(super) use outline::parse_outline;

use super::heap_size::impl_heap_size;
use super::rules::tags::DeclaredProperties;
use super::{SchemaCompileError, SchemaSource, ValidationError, ValidationOptions};
use program::JsonSchemaProgram;
use reader::{JsonParseError, JsonParseErrorKind};
use tape::{JsonTape, MAX_PAYLOAD_DEPTH};
use tape_view::TapeDocument;
use validate::SchemaEvaluator;

thread_local! {
    static TAPE: RefCell<JsonTape> = RefCell::default();
}

#[derive(Debug)]
pub(super) struct JsonSchemaValidator {
    program: JsonSchemaProgram,
    digest: [u8; 32],
    properties: DeclaredProperties,
}

impl JsonSchemaValidator {
    pub(super) fn compile(
        source: &SchemaSource,
    ) -> Result<JsonSchemaValidator, SchemaCompileError> {
        Ok(JsonSchemaValidator {
            program: compile::compile_program(source)?,
            digest: digest::compute_schema_digest(source)?,
            properties: DeclaredProperties::from_source(source),
        })
    }

    pub(super) fn validate(
        &self,
        body: &[u8],
        options: &ValidationOptions,
    ) -> Result<(), Box<ValidationError>> {
        let utf8_result = simdutf8::compat::from_utf8(body);
        if !working_memory::check_memory_allowance(body, utf8_result.is_ok()) {
            let message = "validation needs more working memory than it is allowed";
            return Err(ValidationError::new("$".into(), message.into(), true));
        }
        let (text, invalid_utf8_offset) = match utf8_result {
            Ok(text) => (Cow::Borrowed(text), None),
            Err(error) => (String::from_utf8_lossy(body), Some(error.valid_up_to())),
        };
        TAPE.with_borrow_mut(|tape| {
            let result = self.validate_text(tape, &text, invalid_utf8_offset, options);
            tape.release_large_buffers();
            result
        })
    }

    fn validate_text(
        &self,
        tape: &mut JsonTape,
        text: &str,
        invalid_utf8_offset: Option<usize>,
        options: &ValidationOptions,
    ) -> Result<(), Box<ValidationError>> {
        let program = &self.program;
        let max_depth = options.max_depth.min(MAX_PAYLOAD_DEPTH);
        let mut parse_result = tape.parse(text, max_depth, options.leniency);
        if let Some(offset) = invalid_utf8_offset.filter(|_| !options.leniency.invalid_utf8)
            && parse_result
                .as_ref()
                .map_or_else(|error| offset <= error.offset, |end| offset < *end)
        {
            // Parse only up to the invalid byte, so that `tape.open_containers` holds its path.
            let _ = tape.parse(&text[..offset], max_depth, options.leniency);
            let kind = JsonParseErrorKind::InvalidUtf8;
            parse_result = Err(JsonParseError { offset, kind });
        }
        if let Err(error) = parse_result {
            return Err(explain::explain_syntax_error(
                program, tape, text, error, max_depth,
            ));
        }
        if tape.has_shadowed_keys {
            duplicate_keys::remove_shadowed_members(&mut tape.tokens);
        }
        let document = TapeDocument::new(text, tape);
        let create_evaluator = || SchemaEvaluator::new(program, text.len(), options.leniency);
        let result =
            create_evaluator().evaluate_node(JsonSchemaProgram::ROOT, document.get_root(), None);
        result.map_err(|failure| {
            explain::explain_failure(program, create_evaluator(), &document, failure)
        })
    }

    pub(super) fn properties(&self) -> &DeclaredProperties {
        &self.properties
    }

    pub(super) fn record_names(&self) -> &[String] {
        self.program.title.as_slice()
    }

    pub(super) fn has_same_types(&self, other: &JsonSchemaValidator) -> bool {
        self.digest == other.digest
    }
}

impl_heap_size! {
    JsonSchemaValidator { program, properties }
}
