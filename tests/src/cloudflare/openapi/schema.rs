//! The part of OpenAPI 3.0's schemas that Cloudflare's description uses. Unlike there, an unknown field is a fault.
//!
//! `allOf` and `anyOf` are multiplied out on loading, so that each alternative knows all of its fields.

use std::{
    collections::{BTreeMap, HashMap},
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::cloudflare::ids::is_uuid;

/// Keywords that say nothing of what is valid. Cloudflare's `discriminator` names schemas that do not exist.
const ANNOTATIONS: [&str; 7] =
    ["default", "deprecated", "description", "discriminator", "example", "readOnly", "title"];

/// A value must have one of these shapes.
#[derive(Clone)]
pub struct Schema(Arc<[Shape]>);

struct Shape {
    limits: Limits,
    fields: BTreeMap<String, Schema>,
    /// For the fields that are not named. Without it they are refused, unless none is named.
    other_fields: Option<Schema>,
    items: Option<Schema>,
}

/// A keyword that is not here fails the loading, so a newer description is never half checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Limits {
    #[serde(rename = "type")]
    kind: Option<Type>,
    #[serde(default)]
    nullable: bool,
    #[serde(rename = "enum")]
    choices: Option<Vec<Value>>,
    #[serde(default)]
    required: Vec<String>,
    format: Option<String>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    #[serde(alias = "minItems")]
    min_length: Option<usize>,
    #[serde(alias = "maxItems")]
    max_length: Option<usize>,
    #[serde(default)]
    unique_items: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Type {
    Array,
    Boolean,
    Integer,
    Number,
    Object,
    String,
}

/// What is wrong, and where. It never holds a string of the value, which may be a secret.
#[derive(Debug)]
pub struct Mismatch {
    pub pointer: String,
    pub problem: String,
}

fn mismatch(problem: impl Into<String>) -> Result<(), Mismatch> {
    Err(Mismatch { pointer: String::new(), problem: problem.into() })
}

impl Mismatch {
    fn under(self, step: impl std::fmt::Display) -> Self {
        Self { pointer: format!("/{step}{}", self.pointer), ..self }
    }
}

pub struct Compiler<'a> {
    document: &'a Value,
    by_reference: HashMap<String, Schema>,
}

impl<'a> Compiler<'a> {
    pub fn new(document: &'a Value) -> Self {
        Self { document, by_reference: HashMap::new() }
    }

    /// What `value` refers to, or else itself.
    pub fn follow<'v>(&self, value: &'v Value) -> &'v Value
    where
        'a: 'v,
    {
        match value["$ref"].as_str() {
            Some(reference) => self.follow(self.document.pointer(&reference[1..]).expect("references resolve")),
            None => value,
        }
    }

    pub fn compile(&mut self, schema: &Value) -> Schema {
        let reference = schema["$ref"].as_str();
        if let Some(known) = reference.and_then(|reference| self.by_reference.get(reference)) {
            return known.clone();
        }
        let compiled = Schema(self.alternatives(schema).into_iter().map(|keywords| self.shape(keywords)).collect());
        self.by_reference.extend(reference.map(|reference| (reference.to_owned(), compiled.clone())));
        compiled
    }

    fn alternatives(&self, schema: &Value) -> Vec<Map<String, Value>> {
        let mut own = self.follow(schema).as_object().cloned().unwrap_or_default();
        own.retain(|keyword, _| !keyword.starts_with("x-") && !ANNOTATIONS.contains(&keyword.as_str()));
        let mut parts = |keyword: &str| match own.remove(keyword) {
            Some(Value::Array(parts)) => parts.iter().map(|part| self.alternatives(part)).collect(),
            _ => Vec::new(),
        };
        let (mut factors, any_of): (Vec<Vec<_>>, Vec<Vec<_>>) = (parts("allOf"), parts("anyOf"));
        factors.extend((!any_of.is_empty()).then(|| any_of.concat()));
        factors.into_iter().fold(vec![own], |product, factor| {
            product.iter().flat_map(|left| factor.iter().map(|right| both(left.clone(), right))).collect()
        })
    }

    fn shape(&mut self, mut keywords: Map<String, Value>) -> Shape {
        let fields = keywords.remove("properties").unwrap_or_default();
        let fields = fields.as_object().into_iter().flatten();
        Shape {
            fields: fields.map(|(name, schema)| (name.clone(), self.compile(schema))).collect(),
            other_fields: keywords.remove("additionalProperties").filter(|it| *it != false).map(|it| self.compile(&it)),
            items: keywords.remove("items").map(|items| self.compile(&items)),
            limits: serde_json::from_value(keywords.into())
                .expect("the description has only keywords that are checked"),
        }
    }
}

fn both(mut left: Map<String, Value>, right: &Map<String, Value>) -> Map<String, Value> {
    for (keyword, value) in right {
        match (keyword.as_str(), left.get_mut(keyword), value) {
            ("required", Some(Value::Array(names)), Value::Array(more)) => names.extend(more.clone()),
            ("properties", Some(Value::Object(fields)), Value::Object(more)) => {
                for (name, schema) in more {
                    let merged =
                        fields.get(name).map_or_else(|| schema.clone(), |first| json!({"allOf": [first, schema]}));
                    fields.insert(name.clone(), merged);
                }
            }
            _ => _ = left.insert(keyword.clone(), value.clone()),
        }
    }
    left
}

impl Schema {
    pub fn check(&self, value: &Value) -> Result<(), Mismatch> {
        if let [only] = &*self.0 {
            return only.check(value);
        }
        // The alternatives for another `type` are passed over, which is quicker and leaves the telling mismatch.
        let tag = value.get("type");
        let mut nearest: Option<Mismatch> = None;
        for shape in self.0.iter().filter(|shape| tag.is_none_or(|tag| shape.takes_tag(tag))) {
            let Err(found) = shape.check(value) else { return Ok(()) };
            if nearest.as_ref().is_none_or(|it| it.pointer.matches('/').count() < found.pointer.matches('/').count()) {
                nearest = Some(found);
            }
        }
        nearest.map_or_else(|| mismatch("is none of the known types").map_err(|it| it.under("type")), Err)
    }

    /// Checks a parameter, which is text that may stand for a number or a flag.
    pub(crate) fn check_text(&self, text: &str) -> Result<(), Mismatch> {
        let is_text = self.0.iter().any(|shape| shape.limits.kind.is_none_or(|kind| kind == Type::String));
        self.check(&serde_json::from_str(text).ok().filter(|_| !is_text).unwrap_or_else(|| Value::from(text)))
    }
}

impl Shape {
    fn takes_tag(&self, tag: &Value) -> bool {
        let takes = |shape: &Shape| shape.limits.choices.as_ref().is_none_or(|choices| choices.contains(tag));
        self.fields.get("type").is_none_or(|schema| schema.0.iter().any(takes))
    }

    fn check(&self, value: &Value) -> Result<(), Mismatch> {
        let limits = &self.limits;
        match &limits.choices {
            _ if value.is_null() && limits.nullable => return Ok(()),
            Some(choices) if choices.contains(value) => return Ok(()),
            Some(choices) => return mismatch(format!("is not one of {}", json!(choices))),
            None => {}
        }
        match (value, limits.kind) {
            (Value::Object(fields), None | Some(Type::Object)) => self.check_fields(fields),
            (Value::Array(items), None | Some(Type::Array)) => self.check_items(items),
            (Value::String(text), None | Some(Type::String)) => limits.check_string(text),
            (Value::Number(number), Some(Type::Integer)) if number.is_f64() => mismatch("is not a whole number"),
            (Value::Number(number), None | Some(Type::Number | Type::Integer)) => {
                let (least, most) = (limits.minimum.unwrap_or(f64::MIN), limits.maximum.unwrap_or(f64::MAX));
                let fits = number.as_f64().is_some_and(|number| (least..=most).contains(&number));
                if fits { Ok(()) } else { mismatch(format!("is {number}, which is out of range")) }
            }
            (Value::Bool(_), Some(Type::Boolean)) | (_, None) => Ok(()),
            (Value::Null, Some(_)) => mismatch("is null"),
            (_, Some(kind)) => mismatch(format!("is no {kind:?}").to_lowercase()),
        }
    }

    fn check_fields(&self, fields: &Map<String, Value>) -> Result<(), Mismatch> {
        for (name, value) in fields {
            match self.fields.get(name).or(self.other_fields.as_ref()) {
                Some(schema) => schema.check(value),
                None if self.fields.is_empty() => Ok(()),
                None => mismatch("is an unknown field"),
            }
            .map_err(|found| found.under(name))?;
        }
        let missing = self.limits.required.iter().find(|name| !fields.contains_key(*name));
        missing.map_or(Ok(()), |name| mismatch("is missing").map_err(|found| found.under(name)))
    }

    fn check_items(&self, items: &[Value]) -> Result<(), Mismatch> {
        self.limits.check_length(|| items.len())?;
        for (index, item) in items.iter().enumerate() {
            if self.limits.unique_items && items[..index].contains(item) {
                return mismatch("is a repeat").map_err(|found| found.under(index));
            }
            self.items.as_ref().map_or(Ok(()), |schema| schema.check(item)).map_err(|found| found.under(index))?;
        }
        Ok(())
    }
}

impl Limits {
    fn check_length(&self, length: impl Fn() -> usize) -> Result<(), Mismatch> {
        let is_out = self.min_length.is_some_and(|least| length() < least)
            || self.max_length.is_some_and(|most| length() > most);
        if is_out { mismatch(format!("has the length {}, which is out of range", length())) } else { Ok(()) }
    }

    fn check_string(&self, text: &str) -> Result<(), Mismatch> {
        self.check_length(|| text.chars().count())?;
        let Some(format) = &self.format else { return Ok(()) };
        let fits = match format.as_str() {
            "date-time" | "url-encoded-date-time" => text.parse::<jiff::Timestamp>().is_ok(),
            "email" => text.split_once('@').is_some_and(|(user, domain)| !user.is_empty() && !domain.is_empty()),
            "hostname" => !text.is_empty() && !text.contains(char::is_whitespace),
            "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
            "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
            "uuid" => is_uuid(text),
            _ => true,
        };
        if fits { Ok(()) } else { mismatch(format!("is no {format}")) }
    }
}
