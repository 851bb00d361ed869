//! The full names of named types, and how a short name is looked up.

use std::fmt;

/// A full name. An empty namespace is no namespace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FullName<'a> {
    pub(super) namespace: &'a str,
    pub(super) short_name: &'a str,
}

impl<'a> FullName<'a> {
    pub(super) fn new(declared_name: &'a str, namespace: &'a str) -> Self {
        let (namespace, short_name) = declared_name
            .rsplit_once('.')
            .unwrap_or((namespace, declared_name));
        FullName {
            namespace,
            short_name,
        }
    }

    /// Java looks up a short name in the enclosing namespace, then in the null namespace.
    pub(super) fn list_candidates(
        type_name: &'a str,
        namespace: &'a str,
    ) -> impl Iterator<Item = FullName<'a>> {
        let (first, second) = (
            FullName::new(type_name, namespace),
            FullName::new(type_name, ""),
        );
        std::iter::once(first).chain((second != first).then_some(second))
    }
}

impl fmt::Display for FullName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            "" => f.write_str(self.short_name),
            namespace => write!(f, "{namespace}.{}", self.short_name),
        }
    }
}
