//! The form in which what we would send is compared with what Cloudflare returns, which respells much of it.

use flaregate_shared::Hostname;
use flaregate_shared::model::duration;
use serde_json::{Map, Value};

use crate::cloudflare::Fields;

/// The named fields, with lists sorted and without what is the same as absent: null, false, zero and empty.
pub fn comparable(fields: &Fields, names: &[&str]) -> Map<String, Value> {
    names.iter().filter_map(|name| Some(((*name).to_owned(), plain(fields.get(name))?))).collect()
}

fn plain(value: &Value) -> Option<Value> {
    match value {
        Value::Array(items) => Some(sorted(items.iter().filter_map(plain))).filter(|_| !items.is_empty()),
        Value::Object(fields) => {
            let kept: Map<_, _> = fields.iter().filter_map(|(name, it)| Some((name.clone(), plain(it)?))).collect();
            (!kept.is_empty()).then_some(kept.into())
        }
        _ if value.is_null() || *value == false || *value == "" || *value == 0 => None,
        _ => Some(value.clone()),
    }
}

/// A list as the set that it stands for.
pub fn sorted(items: impl Iterator<Item = Value>) -> Value {
    let mut items: Vec<Value> = items.collect();
    items.iter_mut().for_each(Value::sort_all_objects);
    items.sort_by_cached_key(Value::to_string);
    items.dedup();
    items.into()
}

/// One spelling for each length of time.
pub fn same_duration(text: &str) -> String {
    duration::parse(text)
        .ok()
        .and_then(|time| jiff::SignedDuration::try_from(time).ok())
        .map_or_else(|| text.to_owned(), |time| format!("{time:#}").replace(' ', ""))
}

/// An application's `host/path` as Access tells one from another.
pub fn same_domain(domain: &str) -> String {
    let (host, path) = domain.split_at(domain.find('/').unwrap_or(domain.len()));
    format!("{}{}", host.to_ascii_lowercase(), path.trim_end_matches('/'))
}

/// The host, or pattern for hosts, of a public destination.
pub fn host_of(destination: &Fields) -> Option<String> {
    let uri = destination.text("uri");
    let host = uri.strip_prefix("https://").or(uri.strip_prefix("http://")).unwrap_or(uri).split(['/', ':']).next()?;
    let host = host.parse().map_or_else(|_| host.to_lowercase(), |name: Hostname| name.to_string());
    (destination.text("type") == "public" && host.contains('.') && host.is_ascii()).then_some(host)
}

/// An asterisk stays within its label.
pub fn host_matches(pattern: &str, host: &str) -> bool {
    let label_matches = |(pattern, label): (&str, &str)| match pattern.split_once('*').zip(pattern.rsplit_once('*')) {
        Some(((start, _), (_, end))) => label.starts_with(start) && label.ends_with(end),
        None => pattern == label,
    };
    pattern.split('.').count() == host.split('.').count() && pattern.split('.').zip(host.split('.')).all(label_matches)
}
