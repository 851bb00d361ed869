//! The dispatch function through which a compiled rule makes every call.
//!
//! The `cel` crate's own budget counts only loop iterations. Here each call is charged, before it
//! runs, for the data that it reads and builds.

use std::sync::{Arc, LazyLock};

use bigdecimal::ToPrimitive;
use cel::common::ast::operators::NEGATE;
use cel::common::types::{CelBool, CelDouble, CelInt, CelNull, CelString, Kind};
use cel::common::value::CowVal;
use cel::{Context, Env, ExecutionError, FunctionContext, RuntimeOptions, extensions};

use super::decimal::CelDecimal;
use super::meter::{self, CostLimitExceeded};
use super::operators::{self, CallResult, build_overload_error};
use super::pattern::CelPattern;
use super::string_formats;
use super::value::{
    self, DualValue, SharedMap, as_text, charge_clone, charge_copy, charge_value_tree,
};

/// The dispatch function. Its first argument is the callee's name, with a leading dot for a method.
/// A rule cannot contain a name that starts with `@`.
pub(super) const CALL: &str = "@call";
/// Charges for and returns a value that the interpreter is about to clone or iterate over.
pub(super) const CHARGE_CLONE: &str = "@charge_clone";
/// Charges for and returns a map key or a list index.
pub(super) const RESOLVE_KEY: &str = "@key";
pub(super) const HAS: &str = "@has";
pub(super) const MATCHES: &str = "@matches";
/// Maps every non-boolean result to null, so that the `cel` crate does not convert it.
pub(super) const BOOL_OR_NULL: &str = "@bool_or_null";

type Function =
    Box<dyn for<'b, 'v> Fn(&mut FunctionContext<'b, 'v>) -> CallResult<'b, 'v> + Send + Sync>;

static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    // An optional would hide the size of what it holds.
    let mut env = Env::default().with_optional_support(false).with_stdlib();
    for extension in [extensions::strings, extensions::math, extensions::encoders] {
        extension(&mut env).expect("the crate's extensions agree with each other");
    }
    env.set_options(RuntimeOptions::default().with_max_iterations(meter::MAX_UNITS as u64));
    Arc::new(env)
});

pub(super) static ROOT_CONTEXT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut root = Context::with_env(LIBRARY.clone());
    let function: Function = Box::new(dispatch_call);
    (root.add_function(CALL, function)).expect("the library has no function of this name");
    root.set_interrupt(&meter::should_interrupt_iteration);
    root
});

pub(super) fn function_exists(name: &str) -> bool {
    let is_in_library = |name, is_method| {
        let declaration = LIBRARY.function(name);
        declaration.is_some_and(|declaration| {
            declaration
                .overloads()
                .any(|overload| overload.is_member_function() == is_method)
        })
    };
    match name.strip_prefix('.') {
        Some(method) => {
            string_formats::find_format_predicate(method).is_some() || is_in_library(method, true)
        }
        None => {
            matches!(name, NEGATE | "decimal")
                || operators::BINARY_OPERATORS.contains(&name)
                || is_in_library(name, false)
        }
    }
}

pub(super) fn is_type_name(name: &str) -> bool {
    LIBRARY.types().find_type(name).is_some()
}

fn dispatch_call<'b, 'v>(context: &mut FunctionContext<'b, 'v>) -> CallResult<'b, 'v> {
    let mut args = std::mem::take(&mut context.args);
    let name = args.remove(0);
    let name = as_text(name.as_ref()).unwrap_or_default();
    let bool_result = |value: bool| Ok(CowVal::owned(CelBool::from(value)));
    match (name, args.as_slice()) {
        (_, [left, right]) if operators::BINARY_OPERATORS.contains(&name) => {
            operators::apply_binary_operator(name, left.as_ref(), right.as_ref())
        }
        (NEGATE, [value]) => operators::negate_value(value.as_ref()),
        (CHARGE_CLONE, [value]) => {
            charge_clone(value.as_ref())?;
            // `map` and `filter` reserve capacity for every item before they read one.
            meter::charge_bytes(value::get_size(value.as_ref()))?;
            Ok(args.remove(0))
        }
        (RESOLVE_KEY, [key]) => {
            charge_clone(key.as_ref())?;
            Ok(resolve_argument(name, args.remove(0)))
        }
        (HAS, [container, field]) => {
            match (
                container.downcast_ref::<SharedMap>(),
                container.as_container(),
            ) {
                (Some(map), _) => bool_result(
                    map.find_entry(field.as_ref())
                        .is_some_and(|entry| entry.is_present),
                ),
                (None, Some(literal)) if container.get_type().kind() == Kind::Map => {
                    bool_result(literal.contains(field.as_ref())?)
                }
                _ => Err(build_overload_error("has", [container.as_ref()])),
            }
        }
        (BOOL_OR_NULL, [value]) => match value::as_boolean(value.as_ref()) {
            Some(result) => bool_result(result),
            None => Ok(CowVal::owned(CelNull)),
        },
        _ => call_function(
            name,
            args.into_iter()
                .map(|arg| resolve_argument(name, arg))
                .collect(),
        ),
    }
}

/// Resolves a [`DualValue`] argument to its logical value: an enum is its name, except in `int()`.
fn resolve_argument<'b, 'v>(function: &str, value: CowVal<'b, 'v>) -> CowVal<'b, 'v> {
    match value.downcast_ref::<DualValue>() {
        Some(dual) if function == "int" && as_text(dual.logical.as_ref()).is_some() => {
            CowVal::owned(dual.number)
        }
        Some(dual) => CowVal::Owned(dual.logical.clone_as_boxed()),
        None => value,
    }
}

fn call_function<'b, 'v>(name: &str, args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    charge_call(name, &args)?;
    let (bare_name, is_method) = name
        .strip_prefix('.')
        .map_or((name, false), |method| (method, true));
    if let Some(value) = call_custom_function(bare_name, &args)? {
        return Ok(CowVal::Owned(value));
    }
    let declaration = LIBRARY.function(bare_name);
    match declaration.and_then(|declaration| declaration.find_overload(is_method, &args)) {
        Some(overload) => overload(args),
        None => Err(build_overload_error(
            bare_name,
            args.iter().map(AsRef::as_ref),
        )),
    }
}

/// Returns `None` if the `cel` crate's library should handle the call.
fn call_custom_function(
    name: &str,
    args: &[CowVal],
) -> Result<Option<value::Value>, ExecutionError> {
    let conversion_error = || ExecutionError::function_error(name, "the value does not convert");
    let Some(first_arg) = args.first().map(AsRef::as_ref) else {
        return Ok(None);
    };
    let decimal = first_arg
        .downcast_ref::<CelDecimal>()
        .map(|decimal| decimal.0.as_ref());
    Ok(Some(
        match (name, &args[1..], as_text(first_arg), decimal) {
            (MATCHES, [pattern], Some(text), _) => {
                let pattern = pattern
                    .downcast_ref::<CelPattern>()
                    .ok_or_else(conversion_error)?;
                Box::new(CelBool::from(pattern.is_match(text)?))
            }
            ("decimal", [], text, _) => {
                let converted =
                    text.map_or_else(|| CelDecimal::from_value(first_arg), CelDecimal::parse);
                Box::new(converted.ok_or_else(conversion_error)?)
            }
            ("string", [], _, Some(number)) => Box::new(CelString::from(number.to_plain_string())),
            ("double", [], _, Some(number)) => {
                let nearest: f64 = number.to_string().parse().map_err(|_| conversion_error())?;
                Box::new(CelDouble::from(nearest))
            }
            ("int", [], _, Some(number)) => {
                Box::new(CelInt::from(number.to_i64().ok_or_else(conversion_error)?))
            }
            (_, [], Some(text), _)
                if let Some(predicate) = string_formats::find_format_predicate(name) =>
            {
                meter::charge_cost_units(text.len() / 4)?;
                Box::new(CelBool::from(predicate(text)))
            }
            _ => return Ok(None),
        },
    ))
}

/// Most functions are linear in their arguments. The exceptions are listed.
fn charge_call(name: &str, args: &[CowVal]) -> Result<(), CostLimitExceeded> {
    // A double prints as up to 400 digits.
    let weight = if name == ".format" { 16 } else { 1 };
    for arg in args {
        match name {
            "size" | ".size" | "type" | "dyn" => charge_copy(arg.as_ref())?,
            _ => charge_value_tree(arg.as_ref(), weight, |_| false)?,
        }
    }
    let [first, second, third] = [0, 1, 2].map(|index| {
        let arg = args.get(index).and_then(|arg| as_text(arg.as_ref()));
        arg.unwrap_or_default()
    });
    let count_occurrences = || first.matches(second).count();
    let count_items = || {
        args.first()
            .map_or(0, |list| value::get_size(list.as_ref()))
    };
    match name {
        ".indexOf" | ".lastIndexOf" => {
            meter::charge_bytes(first.len().saturating_mul(4 + second.len()))
        }
        ".replace" => meter::charge_bytes(count_occurrences().saturating_mul(8 + third.len())),
        ".split" => meter::charge_cost_units(count_occurrences().saturating_mul(3)),
        ".join" => meter::charge_bytes(count_items().saturating_mul(second.len())),
        "duration" => meter::charge_cost_units(first.len()),
        _ => Ok(()),
    }
}
