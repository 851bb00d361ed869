//! CEL's operators. The `cel` crate dispatches on the left operand only, so it could neither detect
//! that `0 < amount` involves a decimal, nor meter the comparison of two collections.

use std::cmp::Ordering;

use bigdecimal::{ToPrimitive, Zero};
use cel::ExecutionError;
use cel::common::ast::operators::*;
use cel::common::types::{CelBool, CelDouble, CelList, Kind};
use cel::common::value::{CowVal, Val};

use super::decimal::CelDecimal;

use super::meter::{self, CostLimitExceeded};
use super::value::{
    DualValue, SharedMap, as_double, as_integer, charge_clone, charge_copy, get_size, iter_members,
};

pub(super) type CallResult<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// In the meter's units. Division has a precision of 100 digits.
const DECIMAL_COST: usize = 8;
const DECIMAL_DIVISION_COST: usize = 200;

pub(super) const BINARY_OPERATORS: [&str; 12] = [
    EQUALS,
    NOT_EQUALS,
    IN,
    LESS,
    LESS_EQUALS,
    GREATER,
    GREATER_EQUALS,
    ADD,
    SUBSTRACT,
    MULTIPLY,
    DIVIDE,
    MODULO,
];

pub(super) fn apply_binary_operator<'b, 'v>(
    operator: &str,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> CallResult<'b, 'v> {
    let test_order = |predicate: fn(Ordering) -> bool| {
        compare_values(operator, left, right).map(|ordering| ordering.is_some_and(predicate))
    };
    let result = match operator {
        EQUALS => are_equal(left, right)?,
        NOT_EQUALS => !are_equal(left, right)?,
        IN => contains_value(right, left)?,
        LESS => test_order(Ordering::is_lt)?,
        LESS_EQUALS => test_order(Ordering::is_le)?,
        GREATER => test_order(Ordering::is_gt)?,
        GREATER_EQUALS => test_order(Ordering::is_ge)?,
        _ => return apply_arithmetic(operator, left, right),
    };
    Ok(CowVal::owned(CelBool::from(result)))
}

pub(super) fn negate_value<'b, 'v>(value: &(dyn Val + 'v)) -> CallResult<'b, 'v> {
    if let Some(CelDecimal(number)) = value.downcast_ref() {
        return Ok(CowVal::owned(CelDecimal((-number.as_ref()).into())));
    }
    let negator = value
        .as_negator()
        .ok_or_else(|| build_overload_error(NEGATE, [value]))?;
    negator.negate().map(CowVal::Owned)
}

/// Resolves each [`DualValue`] operand according to the type of the other operand, and charges for
/// both.
fn resolve_operands<'b, 'v>(
    left: &'b (dyn Val + 'v),
    right: &'b (dyn Val + 'v),
) -> Result<[&'b (dyn Val + 'v); 2], CostLimitExceeded> {
    let resolve = |value: &'b (dyn Val + 'v), other| -> &'b (dyn Val + 'v) {
        match value.downcast_ref::<DualValue>() {
            Some(dual) if is_number(other) => &dual.number,
            Some(dual) => dual.logical.as_ref(),
            None => value,
        }
    };
    let (left, right) = (resolve(left, right), resolve(right, left));
    charge_copy(left)?;
    charge_copy(right)?;
    if CelDecimal::is_decimal(left) || CelDecimal::is_decimal(right) {
        meter::charge_cost_units(DECIMAL_COST)?;
    }
    Ok([left, right])
}

fn is_number(value: &dyn Val) -> bool {
    matches!(get_kind(value), Kind::Int | Kind::UInt | Kind::Double)
        || CelDecimal::is_decimal(value)
}

fn get_kind(value: &dyn Val) -> Kind {
    value.get_type().kind()
}

/// Both operands as decimals, if either is one and the other is a finite number.
fn to_decimals(left: &dyn Val, right: &dyn Val) -> Option<(CelDecimal, CelDecimal)> {
    if !CelDecimal::is_decimal(left) && !CelDecimal::is_decimal(right) {
        return None;
    }
    Some((
        CelDecimal::from_value(left)?,
        CelDecimal::from_value(right)?,
    ))
}

/// Both operands as doubles, if either is one and the other is a number.
fn to_doubles(left: &dyn Val, right: &dyn Val) -> Option<(f64, f64)> {
    let to_double = |value: &dyn Val| {
        (as_double(value).or_else(|| Some(as_integer(value)? as f64)))
            .or_else(|| value.downcast_ref::<CelDecimal>()?.0.to_f64())
    };
    as_double(left).or(as_double(right))?;
    Some((to_double(left)?, to_double(right)?))
}

fn are_equal<'v>(left: &(dyn Val + 'v), right: &(dyn Val + 'v)) -> Result<bool, CostLimitExceeded> {
    let [left, right] = resolve_operands(left, right)?;
    match (get_kind(left), get_kind(right)) {
        (Kind::List, Kind::List) | (Kind::Map, Kind::Map) if get_size(left) != get_size(right) => {
            Ok(false)
        }
        (Kind::List, Kind::List) => {
            for (left_value, right_value) in iter_members(left).zip(iter_members(right)) {
                if !are_equal(left_value, right_value)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (Kind::Map, Kind::Map) => {
            for key in iter_members(left) {
                charge_copy(key)?;
                match [left, right].map(|map| map.as_indexer()?.get(key).ok()) {
                    [Some(left_value), Some(right_value)]
                        if are_equal(left_value.as_ref(), right_value.as_ref())? => {}
                    _ => return Ok(false),
                }
            }
            Ok(true)
        }
        _ => Ok(to_decimals(left, right).map_or_else(|| left.equals(right), |(a, b)| a.0 == b.0)),
    }
}

fn contains_value<'v>(
    collection: &(dyn Val + 'v),
    element: &(dyn Val + 'v),
) -> Result<bool, ExecutionError> {
    if let Some(map) = collection.downcast_ref::<SharedMap>() {
        let [key, _] = resolve_operands(element, collection)?;
        return Ok(map.find_entry(key).is_some());
    }
    if collection.as_iterable().is_none() {
        return Err(build_overload_error("in", [element, collection]));
    }
    for member in iter_members(collection) {
        if are_equal(element, member)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns `None` if either operand is NaN.
fn compare_values<'v>(
    operator: &str,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> Result<Option<Ordering>, ExecutionError> {
    let [left, right] = resolve_operands(left, right)?;
    if let Some((a, b)) = to_decimals(left, right) {
        return Ok(Some(a.0.cmp(&b.0)));
    }
    if let Some((a, b)) = to_doubles(left, right).filter(|(a, b)| !a.is_finite() || !b.is_finite())
    {
        return Ok(a.partial_cmp(&b));
    }
    // The crate's error would hold a copy of a collection.
    let comparer = left.as_comparer().filter(|_| right.as_comparer().is_some());
    let ordering = comparer.and_then(|comparer| comparer.compare(right).ok());
    ordering
        .map(Some)
        .ok_or_else(|| build_overload_error(operator, [left, right]))
}

fn apply_arithmetic<'b, 'v>(
    operator: &str,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> CallResult<'b, 'v> {
    let [left, right] = resolve_operands(left, right)?;
    if let Some((a, b)) = to_decimals(left, right) {
        return apply_decimal_arithmetic(operator, &a, &b).map(CowVal::owned);
    }
    // JSON writes 10.0 as 10, so a rule cannot know whether an operand is an integer or a double.
    let widened = to_doubles(left, right).map(|(a, b)| (CelDouble::from(a), CelDouble::from(b)));
    let (left, right): (&(dyn Val + 'v), &(dyn Val + 'v)) = match &widened {
        Some((a, b)) => (a, b),
        None => (left, right),
    };
    let result = match operator {
        ADD if get_kind(left) == Kind::List && get_kind(right) == Kind::List => {
            let mut items = Vec::new();
            for item in iter_members(left).chain(iter_members(right)) {
                charge_clone(item)?;
                items.push(item.clone_as_boxed());
            }
            return Ok(CowVal::owned(CelList::from(items)));
        }
        _ if left.as_comparer().and(right.as_comparer()).is_none() => None,
        ADD => left.as_adder().map(|operand| operand.add(right)),
        SUBSTRACT => left.as_subtractor().map(|operand| operand.sub(right)),
        MULTIPLY => left.as_multiplier().map(|operand| operand.mul(right)),
        DIVIDE => left.as_divider().map(|operand| operand.div(right)),
        _ => left.as_modder().map(|operand| operand.modulo(right)),
    };
    match result {
        None | Some(Err(ExecutionError::UnsupportedBinaryOperator(..))) => {
            Err(build_overload_error(operator, [left, right]))
        }
        Some(result) => Ok(CowVal::Owned(result?.into_owned())),
    }
}

fn apply_decimal_arithmetic(
    operator: &str,
    left: &CelDecimal,
    right: &CelDecimal,
) -> Result<CelDecimal, ExecutionError> {
    let (a, b) = (left.0.as_ref(), right.0.as_ref());
    let result = match operator {
        ADD => a + b,
        SUBSTRACT => a - b,
        MULTIPLY => a * b,
        _ if b.is_zero() => return Err(ExecutionError::DivisionByZero(cel::Value::Null)),
        DIVIDE => meter::charge_cost_units(DECIMAL_DIVISION_COST).map(|()| a / b)?,
        _ => a % b,
    };
    CelDecimal::new(result).ok_or(ExecutionError::Overflow(
        "",
        cel::Value::Null,
        cel::Value::Null,
    ))
}

/// Names the types of the arguments, and never their values.
pub(super) fn build_overload_error<'b, 'v: 'b>(
    function: &str,
    args: impl IntoIterator<Item = &'b (dyn Val + 'v)>,
) -> ExecutionError {
    let types = args.into_iter().map(|arg| arg.get_type().name().to_owned());
    ExecutionError::no_such_overload(function, types.collect())
}
