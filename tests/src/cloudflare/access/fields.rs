//! The types of Access's plain settings: checked on the way in, filled or thinned on the way out.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::{Map, Value};

use super::invalid;
use crate::cloudflare::{ApiError, Quirks};

const NAME_LIMIT: usize = 350;

pub(super) type Fields = Map<String, Value>;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text,
    /// With its default.
    Flag(bool),
    Texts,
    Duration,
    Checked(fn(&Value) -> bool),
}

/// The fields of `body` that `schema` knows, with the defaults of flags and lists. Others are ignored.
pub(super) fn take(body: &Value, schema: &[(&str, Kind)]) -> Result<Fields, ApiError> {
    let mut fields = Fields::new();
    for &(key, kind) in schema {
        let value = match (&body[key], kind) {
            (Value::Null, Kind::Flag(default)) => default.into(),
            (Value::Null, Kind::Texts) => Value::Array(Vec::new()),
            (Value::Null, _) => continue,
            (value, _) => value.clone(),
        };
        let valid = match kind {
            Kind::Text => value.is_string(),
            Kind::Flag(_) => value.is_boolean(),
            Kind::Texts => is_texts(&value),
            Kind::Duration => value.as_str().and_then(duration).is_some(),
            Kind::Checked(check) => check(&value),
        };
        if !valid {
            return Err(invalid(format!("{key} cannot be {value}")));
        }
        fields.insert(key.to_owned(), value);
    }
    Ok(fields)
}

pub(super) fn is_texts(value: &Value) -> bool {
    value.as_array().is_some_and(|items| items.iter().all(Value::is_string))
}

pub(super) fn name(name: String) -> Result<String, ApiError> {
    let fits = (1..=NAME_LIMIT).contains(&name.chars().count());
    if fits { Ok(name) } else { Err(invalid(format!("a name has 1 to {NAME_LIMIT} characters"))) }
}

/// A duration in Go's form, such as `2h45m`. There are no days.
pub(super) fn duration(text: &str) -> Option<Duration> {
    static TERM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([0-9]+(?:\.[0-9]+)?)(ns|us|µs|ms|s|m|h)").expect("a valid regex"));
    let (mut rest, mut seconds) = (text, 0.0);
    loop {
        let (term, [amount, unit]) = TERM.captures(rest)?.extract();
        let unit = match unit {
            "h" => 3_600.0,
            "m" => 60.0,
            "s" => 1.0,
            "ms" => 1e-3,
            "ns" => 1e-9,
            _ => 1e-6,
        };
        seconds += amount.parse::<f64>().ok()? * unit;
        rest = &rest[term.len()..];
        if rest.is_empty() {
            // Go counts nanoseconds in 63 bits.
            return Duration::try_from_secs_f64(seconds).ok().filter(|total| i64::try_from(total.as_nanos()).is_ok());
        }
    }
}

/// An object's own fields joined with its settings, as the API returns them.
pub(super) fn render(own: Value, settings: &Fields, quirks: Quirks) -> Value {
    let mut rendered = own;
    settings.iter().for_each(|(key, value)| rendered[key] = value.clone());
    thin(&mut rendered, quirks.sparse_access_responses);
    rendered
}

fn thin(value: &mut Value, sparse: bool) {
    if let Value::Object(fields) = value {
        let is_blank = |value: &Value| *value == false || value.as_array().is_some_and(Vec::is_empty);
        fields.retain(|_, value| !(value.is_null() || sparse && is_blank(value)));
        fields.values_mut().for_each(|value| thin(value, sparse));
    }
}
