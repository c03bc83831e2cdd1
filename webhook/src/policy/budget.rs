//! How much work a CEL expression may do.
//!
//! The interpreter counts nothing, so expressions are compiled with each operand passed through one of the functions
//! here. They charge for the value before it is used and fail once the budget is spent, which ends every loop.

use std::cell::Cell;
use std::time::{Duration, Instant};

use cel_interpreter::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel_interpreter::common::value::{CowVal, Val};
use cel_interpreter::{DeclarationError, Env, ExecutionError};

/// Charges for an operand that is read once.
pub(crate) const LINEAR: &str = "@linear";
/// Charges for an operand that may be read once for each of its elements.
pub(crate) const QUADRATIC: &str = "@quadratic";

/// Roughly the bytes that one expression may read or build.
const BUDGET: usize = 16 << 20;
/// The charge for any value, on top of its text.
const VALUE_COST: usize = 64;
/// For all the policies of one review. It backs up the budget where a cost is unknown, as that of compiling a regex.
const TIME_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
struct Allowance {
    remaining: usize,
    deadline: Instant,
}

thread_local! {
    // Overloads are plain function pointers, so they can be given no state.
    static ALLOWANCE: Cell<Option<Allowance>> = const { Cell::new(None) };
}

pub(crate) fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(LINEAR, LINEAR, vec![DYN_TYPE], |operands| charge(operands, weight))?;
    env.add_overload(QUADRATIC, QUADRATIC, vec![DYN_TYPE], |operands| {
        charge(operands, |value| weight(value).saturating_mul(length(value).max(1)))
    })
}

pub(crate) fn deadline() -> Instant {
    Instant::now() + TIME_LIMIT
}

/// Runs `evaluate` with a full budget. Gives `None` if that ran out, even where the expression swallowed the error.
pub(crate) fn within<T>(deadline: Instant, evaluate: impl FnOnce() -> T) -> Option<T> {
    ALLOWANCE.set(Some(Allowance { remaining: BUDGET, deadline }));
    let result = evaluate();
    ALLOWANCE.take().map(|_| result)
}

fn charge<'b, 'v>(
    mut operands: Vec<CowVal<'b, 'v>>,
    cost: fn(&dyn Val) -> usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let mut pay = || {
        let Allowance { remaining, deadline } = ALLOWANCE.take().filter(|left| Instant::now() < left.deadline)?;
        let operand = operands.pop()?;
        ALLOWANCE.set(Some(Allowance { remaining: remaining.checked_sub(cost(operand.as_ref()))?, deadline }));
        Some(operand)
    };
    pay().ok_or_else(|| ExecutionError::function_error(LINEAR, "the budget is spent"))
}

fn weight(value: &dyn Val) -> usize {
    let content = if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| length(key.inner()) + weight(item.as_ref())).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, weight)
    } else {
        length(value)
    };
    VALUE_COST + content
}

fn length(value: &dyn Val) -> usize {
    let text = value.downcast_ref::<CelString>().map(|text| text.inner().len());
    text.or_else(|| value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().len()))
        .or_else(|| value.downcast_ref::<CelList>().map(|list| list.inner().len()))
        .unwrap_or(0)
}
