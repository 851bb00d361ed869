//! The error type, size limits and dedicated thread that the compilers of all formats share.

use std::{io, thread};

use parking_lot::{Mutex, MutexGuard};

use super::{AvroSchemaError, JsonSchemaError, JsonSyntaxError, ProtobufSchemaError};

/// The maximum size of one schema's text, including references. Public schemas reach 1.1 MB.
pub const MAX_SCHEMA_BYTES: usize = 8 << 20;

/// Bounds the total size of a schema's full names. The compilers store a full name or URI for
/// every element, so a long name with many nested elements would use memory quadratic in the size
/// of the text.
const MAX_TOTAL_NAME_BYTES: usize = 16 << 20;

/// Compiling takes up to about 200 times the size of the text.
const MAX_CONCURRENT_SCHEMA_BYTES: usize = 64 << 10;

/// Why a schema cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaCompileError {
    #[error("the schema has {bytes} bytes, but the limit is {MAX_SCHEMA_BYTES}")]
    TooLarge { bytes: usize },
    #[error(
        "the full names of the schema's parts add up to more than {MAX_TOTAL_NAME_BYTES} bytes"
    )]
    NamesTooLarge,
    #[error("cannot start the compiler thread: {0}")]
    ThreadSpawn(io::ErrorKind),
    #[error("the compiler panicked on this schema; please report this as a bug")]
    Panicked,
    #[error(transparent)]
    Avro(#[from] AvroSchemaError),
    #[error(transparent)]
    Protobuf(#[from] ProtobufSchemaError),
    #[error(transparent)]
    Json(#[from] JsonSchemaError),
    #[error(transparent)]
    JsonSyntax(#[from] JsonSyntaxError),
    #[error("in reference {name}: {cause}")]
    InReference {
        name: String,
        cause: Box<SchemaCompileError>,
    },
}

impl SchemaCompileError {
    pub(super) fn in_reference(self, name: &str) -> SchemaCompileError {
        SchemaCompileError::InReference {
            name: name.into(),
            cause: Box::new(self),
        }
    }
}

/// Runs `compile` on a dedicated thread with a large stack. The libraries' compilers recurse with
/// large frames, so the permitted nesting depth needs more stack than the caller may have.
pub(super) fn run_on_compiler_thread<T: Send>(
    compile: impl FnOnce() -> Result<T, SchemaCompileError> + Send,
) -> Result<T, SchemaCompileError> {
    const STACK_BYTES: usize = 64 << 20;
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, compile)
            .map_err(|error| SchemaCompileError::ThreadSpawn(error.kind()))?
            .join()
            .map_err(|_| SchemaCompileError::Panicked)?
    })
}

/// Makes large schemas compile one at a time, so that their working memory does not add up.
pub(super) fn lock_compiler_if_large(size_bytes: usize) -> Option<MutexGuard<'static, ()>> {
    static LARGE_SCHEMA_LOCK: Mutex<()> = Mutex::new(());
    (size_bytes > MAX_CONCURRENT_SCHEMA_BYTES).then(|| LARGE_SCHEMA_LOCK.lock())
}

pub(super) fn check_total_name_size(size_bytes: usize) -> Result<(), SchemaCompileError> {
    if size_bytes > MAX_TOTAL_NAME_BYTES {
        return Err(SchemaCompileError::NamesTooLarge);
    }
    Ok(())
}

pub(super) fn check_schema_size(size_bytes: usize) -> Result<(), SchemaCompileError> {
    if size_bytes > MAX_SCHEMA_BYTES {
        return Err(SchemaCompileError::TooLarge { bytes: size_bytes });
    }
    Ok(())
}

/// Returns the line and column, both 1-based, of the character that follows `prefix`.
pub(super) fn find_line_and_column_after(prefix: &str) -> (usize, usize) {
    let column = prefix.chars().rev().take_while(|&c| c != '\n').count();
    (1 + prefix.matches('\n').count(), 1 + column)
}
