//! The `access/tags` endpoints. A tag's name is its id.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Access, conflict, invalid, not_found, paging};
use crate::cloudflare::{
    ApiError,
    reply::{Answer, Reply},
    request::Context,
};

const NAME_LIMIT: usize = 35;

#[derive(Deserialize)]
struct Input {
    name: String,
}

pub(super) fn route(access: &mut Access, call: &Context, path: &[&str]) -> Answer {
    match (call.method, path) {
        ("GET", []) => call.page(&paging(50), access.tags.keys().collect(), |name| render(access, name).to_string()),
        ("POST", []) => {
            let name = free_name(access, call.json(invalid)?)?;
            access.tags.insert(name.clone(), call.now);
            Reply::with_status(201, render(access, &name))
        }
        (_, [name]) if !access.tags.contains_key(*name) => Err(not_found()),
        ("GET", [name]) => Reply::ok(render(access, name)),
        ("PUT", [name]) => {
            let input: Input = call.json(invalid)?;
            let renamed = if input.name == *name { input.name } else { free_name(access, input)? };
            rename(access, name, &renamed);
            Reply::ok(render(access, &renamed))
        }
        ("DELETE", [name]) if app_count(access, name) > 0 => Err(conflict("an application has the tag")),
        ("DELETE", [name]) => {
            access.tags.remove(*name);
            Reply::with_status(202, json!({"name": name}))
        }
        _ => Err(ApiError::no_route()),
    }
}

fn free_name(access: &Access, Input { name }: Input) -> Result<String, ApiError> {
    // The docs say alphanumeric, but cfgate's owner tags have a colon.
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || " -:".contains(c));
    if !plain || !(1..=NAME_LIMIT).contains(&name.len()) {
        return Err(invalid(format!("tag {name:?} is not 1 to {NAME_LIMIT} letters, digits, spaces, - and :")));
    }
    if access.tags.contains_key(&name) {
        return Err(conflict("the tag exists"));
    }
    Ok(name)
}

fn rename(access: &mut Access, old: &str, new: &str) {
    let created_at = access.tags.remove(old).expect("the tag was looked up");
    access.tags.insert(new.to_owned(), created_at);
    for app in &mut access.apps {
        app.tags.iter_mut().filter(|tag| *tag == old).for_each(|tag| new.clone_into(tag));
        app.tags.sort();
    }
}

fn app_count(access: &Access, name: &str) -> usize {
    access.apps.iter().filter(|app| app.tags.iter().any(|tag| tag == name)).count()
}

fn render(access: &Access, name: &str) -> Value {
    let created_at = access.tags[name];
    json!({"name": name, "app_count": app_count(access, name), "created_at": created_at, "updated_at": created_at})
}
