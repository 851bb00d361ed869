//! Helpers shared by the Avro, JSON Schema and Protobuf tests.

use prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;
use prost_reflect::{DescriptorPool, Kind, MessageDescriptor};
use rand::RngExt;
use rand::rngs::StdRng;
use schemagate::schema::{
    Leniency, PayloadSpan, ReferencedSchema, RootType, Schema, SchemaCompileError, SchemaFormat,
    SchemaSource, ValidationOptions,
};

pub(crate) fn try_compile(
    format: SchemaFormat,
    text: &str,
    references: &[(&str, &str)],
) -> Result<Schema, SchemaCompileError> {
    let references = references.iter().map(|&(name, text)| ReferencedSchema {
        name: name.into(),
        text: text.into(),
    });
    Schema::compile(&SchemaSource {
        format,
        text: text.into(),
        references: references.collect(),
    })
}

/// Returns prost-reflect's descriptor of `root`, or `None` if that library cannot use the schema.
pub(crate) fn load_message_descriptor(
    schema: &Schema,
    root: RootType,
) -> Option<MessageDescriptor> {
    let encoded_files = schema.to_descriptor_set()?;
    // The library panics on editions, and on a map entry that protoc would not generate.
    let files = FileDescriptorSet::decode(&*encoded_files).ok()?.file;
    if files.iter().any(|file| file.syntax() == "editions") {
        return None;
    }
    let pool = DescriptorPool::decode(&*encoded_files).ok()?;
    let is_standard_entry = |entry: MessageDescriptor| {
        let fields: Vec<_> = entry.fields().collect();
        matches!(&fields[..], [key, value] if [key.number(), value.number()] == [1, 2]
            && !key.is_list()
            && !value.is_list()
            && !matches!(key.kind(),
                Kind::Float | Kind::Double | Kind::Bytes | Kind::Enum(_) | Kind::Message(_)))
    };
    let mut entries = pool.all_messages().filter(MessageDescriptor::is_map_entry);
    let message = pool.get_message_by_name(schema.get_root_message_name(root)?);
    message.filter(|_| entries.all(is_standard_entry))
}

/// Validates `body` and returns `ok` or the error message, prefixed with `limit:` if it exceeds a
/// limit.
pub(crate) fn describe_validation(
    schema: &Schema,
    body: impl AsRef<[u8]>,
    options: &ValidationOptions,
) -> String {
    match schema.validate(body.as_ref(), options) {
        Ok(()) => "ok".into(),
        Err(error) if error.exceeds_limit => format!("limit: {error}"),
        Err(error) => error.to_string(),
    }
}

pub(crate) fn build_options_with_leniency(
    configure: impl FnOnce(&mut Leniency),
) -> ValidationOptions {
    let mut options = ValidationOptions::default();
    configure(&mut options.leniency);
    options
}

pub(crate) fn build_options_with_max_depth(max_depth: usize) -> ValidationOptions {
    ValidationOptions {
        max_depth,
        ..ValidationOptions::default()
    }
}

pub(crate) fn run_on_2_mib_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.spawn(test).unwrap().join().unwrap();
}

/// Replaces, inserts or removes a byte, or duplicates or removes a range of bytes.
pub(crate) fn mutate_bytes(rng: &mut StdRng, bytes: &mut Vec<u8>, preferred_bytes: &[u8]) {
    let byte = if rng.random() {
        preferred_bytes[rng.random_range(0..preferred_bytes.len())]
    } else {
        rng.random()
    };
    let start = rng.random_range(0..=bytes.len());
    let end = rng.random_range(start..=bytes.len());
    match rng.random_range(0..6) {
        0 | 1 if start < bytes.len() => bytes[start] = byte,
        2 if start < bytes.len() => drop(bytes.remove(start)),
        3 => drop(bytes.splice(end..end, bytes[start..end].to_vec())),
        4 => drop(bytes.drain(start..end)),
        _ => bytes.insert(start, byte),
    }
}

/// Concatenates `payloads` into one buffer and validates them in bulk.
pub(crate) fn are_valid_in_bulk(
    schema: &Schema,
    payloads: &[Vec<u8>],
    options: &ValidationOptions,
) -> bool {
    let bytes = payloads.concat();
    let mut rest = &bytes[..];
    let build_span = |payload: &Vec<u8>| PayloadSpan::new(&bytes, rest.split_off(..payload.len())?);
    let mut spans: Vec<_> = payloads
        .iter()
        .map(build_span)
        .map(Option::unwrap)
        .collect();
    schema.are_all_valid(&bytes, &mut spans, options)
}
