//! Builds and looks up full names, within a limit on their total size.

use std::cell::Cell;

use crate::schema::SchemaCompileError;
use crate::schema::compile::check_total_name_size;

/// A candidate of a lookup is not stored, so it is charged only this fraction of its size.
const LOOKUP_COST_DIVISOR: usize = 8;

/// The bytes of names that one compilation has built. A long name is repeated in each declaration
/// within it, so without a limit time and memory would be quadratic in the size of the text.
#[derive(Default)]
pub(super) struct NameByteBudget(Cell<usize>);

impl NameByteBudget {
    pub(super) fn charge_bytes(&self, byte_count: usize) -> Result<(), SchemaCompileError> {
        self.0.set(self.0.get().saturating_add(byte_count));
        check_total_name_size(self.0.get())
    }

    pub(super) fn join_name(&self, scope: &str, name: &str) -> Result<String, SchemaCompileError> {
        self.charge_bytes(scope.len() + name.len())?;
        Ok(format_full_name(scope, name))
    }

    /// Calls `find` with each full name that `name` can denote in `scope`, innermost first, and
    /// returns its first result.
    ///
    /// protoc stops at the first scope that has the first segment of `name`. Wire continues
    /// outwards, which gives the same result wherever protoc succeeds.
    pub(super) fn find_in_scope<T>(
        &self,
        mut scope: &str,
        name: &str,
        find: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, SchemaCompileError> {
        if let Some(full_name) = name.strip_prefix('.') {
            return Ok(find(full_name));
        }
        loop {
            self.charge_bytes(1 + (scope.len() + name.len()) / LOOKUP_COST_DIVISOR)?;
            let result = find(&format_full_name(scope, name));
            if result.is_some() || scope.is_empty() {
                return Ok(result);
            }
            scope = scope.rsplit_once('.').map_or("", |(parent, _)| parent);
        }
    }
}

pub(super) fn format_full_name(scope: &str, name: &str) -> String {
    match scope {
        "" => name.into(),
        _ => format!("{scope}.{name}"),
    }
}
