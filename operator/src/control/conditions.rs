//! Status conditions, kept so that a pass which finds nothing new changes nothing.

use std::borrow::Cow;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub const READY: &str = "Ready";
pub const PROGRAMMED: &str = "Programmed";
const LONGEST_MESSAGE: usize = 4096;

/// A condition of one of our kinds, with its usual reasons.
#[derive(Clone, Copy, Debug)]
pub struct ConditionType {
    pub name: &'static str,
    pub true_reason: &'static str,
    pub false_reason: &'static str,
}

impl ConditionType {
    /// A condition whose reason, while it is true, repeats its name.
    pub const fn new(name: &'static str, false_reason: &'static str) -> Self {
        Self { name, true_reason: name, false_reason }
    }
}

/// What a pass found out about one condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub name: &'static str,
    pub holds: bool,
    pub reason: Cow<'static, str>,
    pub message: String,
}

impl Verdict {
    pub fn holds(name: &'static str, reason: &'static str) -> Self {
        Self { name, holds: true, reason: reason.into(), message: String::new() }
    }

    pub fn fails(name: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { name, holds: false, reason: reason.into(), message: message.into() }
    }

    pub fn saying(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }
}

/// Sets a condition. Its transition time stays for as long as its status does.
pub fn set(conditions: &mut Vec<Condition>, verdict: Verdict, generation: Option<i64>, now: Timestamp) {
    let Verdict { name, holds, reason, mut message } = verdict;
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    let mut next = Condition {
        type_: name.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.into_owned(),
        message,
        observed_generation: generation,
        last_transition_time: stored_time(now),
    };
    match conditions.iter_mut().find(|condition| condition.type_ == name) {
        Some(current) => {
            if current.status == next.status {
                next.last_transition_time = current.last_transition_time.clone();
            }
            *current = next;
        }
        None => conditions.push(next),
    }
}

/// [`set`] for a condition that is there only while it is false.
pub fn set_while_false(conditions: &mut Vec<Condition>, verdict: Verdict, generation: Option<i64>, now: Timestamp) {
    if verdict.holds {
        conditions.retain(|condition| condition.type_ != verdict.name);
    } else {
        set(conditions, verdict, generation, now);
    }
}

pub fn find<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == name)
}

/// Whether the condition is true, and was found so for this generation.
pub fn is_current(conditions: &[Condition], name: &str, generation: Option<i64>) -> bool {
    find(conditions, name)
        .is_some_and(|condition| condition.status == "True" && condition.observed_generation == generation)
}

/// A time as Kubernetes stores it, in whole seconds.
pub fn stored_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
