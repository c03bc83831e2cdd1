//! Which records a listing holds, and in what order. Unknown parameters are ignored.

use std::cmp::Ordering;

use super::{
    Record,
    store::{Records, Stored},
};
use crate::cloudflare::{
    ApiError,
    request::{Context, bad_param},
};

type Test = Box<dyn Fn(&Record) -> bool>;

pub(super) fn select<'a>(records: &'a Records, call: &Context) -> Result<Vec<&'a Stored>, ApiError> {
    let (mut tests, mut tag_tests) = (Vec::new(), Vec::new());
    for (index, (key, value)) in call.query.iter().enumerate() {
        if call.query[..index].iter().any(|(earlier, _)| earlier == key) {
            continue;
        }
        match key.split_once('.').unwrap_or((key, "exact")) {
            ("tag", operator) => tag_tests.extend(tag_test(operator, value.to_lowercase())),
            (field, operator) => tests.extend(field_test(field, operator, value.to_lowercase())),
        }
    }
    if let Some(proxied) = call.parsed_param::<bool>("proxied")? {
        tests.push(Box::new(move |record| record.proxied == proxied));
    }
    if !tag_tests.is_empty() {
        tests.push(combine(tag_tests, call, "tag_match")?);
    }
    let wanted = combine(tests, call, "match")?;
    let mut found: Vec<_> = records.iter().filter(|stored| wanted(&stored.record)).collect();

    let order: fn(&Record, &Record) -> Ordering = match call.param("order").unwrap_or("type") {
        "type" => |a, b| a.kind.cmp(&b.kind),
        "name" => |a, b| a.name.cmp(&b.name),
        "content" => |a, b| a.content.cmp(&b.content),
        "ttl" => |a, b| a.ttl.cmp(&b.ttl),
        "proxied" => |a, b| a.proxied.cmp(&b.proxied),
        _ => return Err(bad_param("order")),
    };
    found.sort_by(|a, b| order(&a.record, &b.record));
    match call.param("direction").unwrap_or("asc") {
        "asc" => {}
        "desc" => found.reverse(),
        _ => return Err(bad_param("direction")),
    }
    Ok(found)
}

fn combine(tests: Vec<Test>, call: &Context, param: &str) -> Result<Test, ApiError> {
    match call.param(param).unwrap_or("all") {
        "all" => Ok(Box::new(move |record| tests.iter().all(|test| test(record)))),
        "any" => Ok(Box::new(move |record| tests.is_empty() || tests.iter().any(|test| test(record)))),
        _ => Err(bad_param(param)),
    }
}

fn field_test(field: &str, operator: &str, wanted: String) -> Option<Test> {
    let text: fn(&Record) -> Option<&String> = match (field, operator) {
        ("comment", "present") => return Some(Box::new(|record| record.comment.is_some())),
        ("comment", "absent") => return Some(Box::new(|record| record.comment.is_none())),
        ("comment", _) => |record| record.comment.as_ref(),
        ("name", _) => |record| Some(&record.name),
        ("content", _) => |record| Some(&record.content),
        ("type", "exact") => |record| Some(&record.kind),
        _ => return None,
    };
    let compare = comparison(operator)?;
    Some(Box::new(move |record| text(record).is_some_and(|text| compare(&text.to_lowercase(), &wanted))))
}

/// A tag is `name:value`. `present` and `absent` take a name; the others compare the value under a name.
fn tag_test(operator: &str, wanted: String) -> Option<Test> {
    let compare = match operator {
        "present" | "absent" => |_: &str, _: &str| true,
        _ => comparison(operator)?,
    };
    let negated = operator == "absent";
    Some(Box::new(move |record| {
        let (wanted_name, wanted_value) = wanted.split_once(':').unwrap_or((&wanted, ""));
        let found = record.tags.iter().map(|tag| tag.to_lowercase()).any(|tag| {
            let (name, value) = tag.split_once(':').unwrap_or((&tag, ""));
            name == wanted_name && compare(value, wanted_value)
        });
        found != negated
    }))
}

fn comparison(operator: &str) -> Option<fn(&str, &str) -> bool> {
    match operator {
        "exact" => Some(|text, wanted| text == wanted),
        "contains" => Some(|text, wanted| text.contains(wanted)),
        "startswith" => Some(|text, wanted| text.starts_with(wanted)),
        "endswith" => Some(|text, wanted| text.ends_with(wanted)),
        _ => None,
    }
}
