//! The operations of an OpenAPI description, and whether a request or an answer keeps to one.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{Method, Request, header::CONTENT_TYPE};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::schema::{Compiler, Mismatch, Schema};

pub struct Description(Vec<Operation>);

pub struct Operation {
    method: Method,
    /// A parameter's segment is its name in braces.
    segments: Vec<String>,
    /// By where each goes, and its name.
    parameters: BTreeMap<(String, String), Parameter>,
    body: Option<Parameter>,
    /// By status, or by class as in `4XX`.
    answers: BTreeMap<String, Schema>,
}

struct Parameter {
    schema: Schema,
    is_required: bool,
}

impl Description {
    pub fn new(document: &Value) -> Self {
        let mut compiler = Compiler::new(document);
        let paths = document["paths"].as_object().expect("a description has paths");
        let listed = paths.iter().flat_map(|(path, methods)| entries(methods).map(move |operation| (path, operation)));
        let mut operations: Vec<_> =
            listed.map(|(path, (method, operation))| Operation::new(&mut compiler, method, path, operation)).collect();
        // A fixed segment goes before a parameter in its place.
        operations.sort_by_key(|operation| operation.segments.iter().filter(|it| it.starts_with('{')).count());
        Self(operations)
    }

    pub fn operation(&self, method: &Method, path: &str) -> Option<&Operation> {
        let segments: Vec<&str> = path.split('/').collect();
        self.0.iter().find(|operation| {
            operation.segments.len() == segments.len()
                && operation.method == method
                && operation.segments.iter().zip(&segments).all(|(own, given)| own == given || own.starts_with('{'))
        })
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn json_schema(holder: &Value) -> &Value {
    &holder["content"]["application/json"]["schema"]
}

impl Operation {
    fn new(compiler: &mut Compiler<'_>, method: &str, path: &str, operation: &Value) -> Self {
        let mut parameters = BTreeMap::new();
        for parameter in operation["parameters"].as_array().into_iter().flatten() {
            let parameter = compiler.follow(parameter).clone();
            let text = |key: &str| parameter[key].as_str().unwrap_or_default().to_owned();
            let (schema, is_required) = (compiler.compile(&parameter["schema"]), parameter["required"] == true);
            parameters.insert((text("in"), text("name")), Parameter { schema, is_required });
        }
        let body = operation.get("requestBody");
        Self {
            method: method.to_uppercase().parse().expect("a path holds only methods"),
            segments: path.split('/').map(str::to_owned).collect(),
            parameters,
            body: body
                .map(|it| Parameter { schema: compiler.compile(json_schema(it)), is_required: it["required"] == true }),
            answers: entries(&operation["responses"])
                .map(|(status, answer)| (status.clone(), compiler.compile(json_schema(answer))))
                .collect(),
        }
    }

    /// `path` is the request's, below the API's base.
    pub(crate) fn check_request(&self, path: &str, request: &Request<Bytes>) -> Result<(), String> {
        let in_path = self.segments.iter().zip(path.split('/')).filter_map(|(own, given)| {
            Some((
                "path",
                own.strip_prefix('{')?.strip_suffix('}')?.into(),
                percent_decode_str(given).decode_utf8_lossy(),
            ))
        });
        let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        for (place, name, text) in in_path.chain(query.map(|(name, text)| ("query", name, text))) {
            let parameter = self.parameters.get(&(place.to_owned(), name.to_string()));
            let parameter = parameter.ok_or_else(|| format!("the {place} parameter {name} is unknown"))?;
            parameter
                .schema
                .check_text(&text)
                .map_err(|found| format!("the {place} parameter {name} {}", found.problem))?;
        }
        for ((place, name), _) in self.parameters.iter().filter(|(_, parameter)| parameter.is_required) {
            if place == "query" && !query.into_iter().any(|(given, _)| given == *name) {
                return Err(format!("the query parameter {name} is missing"));
            }
        }
        match (&self.body, request.body().is_empty()) {
            (None, false) => Err("it has a body, and the operation takes none".to_owned()),
            (Some(body), true) if body.is_required => Err("it has no body".to_owned()),
            (Some(body), false) => {
                body.schema.check(&parse(request.body())?).map_err(in_body)?;
                let is_json = request.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/json");
                if is_json { Ok(()) } else { Err("its Content-Type is not application/json".to_owned()) }
            }
            (_, true) => Ok(()),
        }
    }

    pub(crate) fn check_answer(&self, status: u16, body: &Value) -> Result<(), String> {
        let schema = self.answers.get(&status.to_string()).or_else(|| self.answers.get(&format!("{}XX", status / 100)));
        schema.ok_or("the operation has no such status")?.check(body).map_err(in_body)
    }
}

pub fn parse(body: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(body).map_err(|_| "the body is not JSON".to_owned())
}

fn in_body(Mismatch { pointer, problem }: Mismatch) -> String {
    format!("body{pointer} {problem}")
}
