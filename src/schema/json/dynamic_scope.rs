//! Resolves `$dynamicRef` and `$recursiveRef` at compile time.
//!
//! Their target depends on the resources that the evaluation has entered. A subschema is therefore
//! compiled once for each distinct set of dynamic anchors that can be in scope there.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::parse::{SchemaLocation, SchemaResourceTable};
use crate::schema::json_text::Json;

/// The outermost resource that defines each dynamic anchor.
type Scope<'a> = BTreeMap<&'a str, usize>;

/// Interns scopes. Index 0 is the empty scope.
pub(super) struct DynamicScopes<'a> {
    scopes: Vec<Rc<Scope<'a>>>,
    indexes: HashMap<Rc<Scope<'a>>, usize>,
    /// The result of entering each resource from each scope.
    transitions: HashMap<(usize, usize), usize>,
    /// The number of anchors in all scopes that were built.
    pub(super) entry_count: usize,
}

impl<'a> DynamicScopes<'a> {
    pub(super) fn new() -> Self {
        DynamicScopes {
            scopes: vec![Rc::default()],
            indexes: HashMap::new(),
            transitions: HashMap::new(),
            entry_count: 0,
        }
    }

    /// Returns the scope that results from entering a resource in scope `scope_index`.
    pub(super) fn enter_resource(
        &mut self,
        scope_index: usize,
        index: &SchemaResourceTable<'a>,
        resource_index: usize,
    ) -> usize {
        let names = &index.resources[resource_index].dynamic_anchors;
        if names.is_empty() {
            return scope_index;
        }
        *self
            .transitions
            .entry((scope_index, resource_index))
            .or_insert_with(|| {
                let mut scope = Scope::clone(&self.scopes[scope_index]);
                for name in names {
                    scope.entry(name).or_insert(resource_index);
                }
                self.entry_count += scope.len();
                *self
                    .indexes
                    .entry(Rc::new(scope))
                    .or_insert_with_key(|scope| {
                        self.scopes.push(scope.clone());
                        self.scopes.len() - 1
                    })
            })
    }

    /// Returns the subschema that overrides `static_target`, which a dynamic reference found under
    /// the anchor `name`. The name of `$recursiveAnchor` is empty.
    pub(super) fn find_override(
        &self,
        scope_index: usize,
        index: &SchemaResourceTable<'a>,
        static_target: SchemaLocation,
        name: &str,
    ) -> Option<SchemaLocation<'a>> {
        let is_dynamic = match name {
            "" => matches!(
                static_target.json.get("$recursiveAnchor"),
                Some(Json::Bool(true))
            ),
            _ => {
                static_target
                    .json
                    .get("$dynamicAnchor")
                    .and_then(Json::as_str)
                    == Some(name)
            }
        };
        let resource_index = *self.scopes[scope_index].get(name).filter(|_| is_dynamic)?;
        let resource = &index.resources[resource_index];
        let json = if name.is_empty() {
            resource.root
        } else {
            resource.anchors.get(name)?
        };
        Some(SchemaLocation {
            json,
            resource_index,
        })
    }
}
