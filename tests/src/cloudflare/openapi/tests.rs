//! Each kind of violation is found, and fails its test. The description here is the tests' own.

use std::io::{Read, Write};

use serde_json::json;

use super::{schema::Compiler, *};
use crate::cloudflare::{Account, Plan};

#[test]
fn a_value_must_fit_one_alternative_and_have_no_field_beyond_it() {
    let document = json!({"named": {"type": "object", "required": ["name"], "properties": {
        "name": {"type": "string", "maxLength": 3},
        "note": {"type": "string", "nullable": true},
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": true},
    }}});
    let schema = Compiler::new(&document).compile(&json!({"allOf": [{"$ref": "#/named"}], "anyOf": [
        {"properties": {"type": {"enum": ["A"]}, "content": {"type": "string", "format": "ipv4"}}},
        {"properties": {"type": {"enum": ["MX"]}, "priority": {"type": "integer", "minimum": 0}}},
    ]}));
    for (value, expected) in [
        (json!({"name": "äöü", "type": "A", "content": "192.0.2.1", "note": null, "tags": ["a", "b"]}), ""),
        (json!({"name": "a", "type": "MX", "priority": 0}), ""),
        (json!({"name": "a", "type": "A", "priority": 0}), "/priority is an unknown field"),
        (json!({"name": "a", "type": "TXT"}), "/type is none of the known types"),
        (json!({"type": "A"}), "/name is missing"),
        (json!({"name": null}), "/name is null"),
        (json!({"name": "four"}), "/name has the length 4, which is out of range"),
        (json!({"name": "a", "type": "A", "content": "::1"}), "/content is no ipv4"),
        (json!({"name": "a", "type": "MX", "priority": -1}), "/priority is -1, which is out of range"),
        (json!({"name": "a", "type": "MX", "priority": 1.5}), "/priority is not a whole number"),
        (json!({"name": "a", "tags": ["a", 1]}), "/tags/1 is no string"),
        (json!({"name": "a", "tags": ["a", "a"]}), "/tags/1 is a repeat"),
    ] {
        let found = schema.check(&value).err().map(|found| format!("{} {}", found.pointer, found.problem));
        assert_eq!(found.unwrap_or_default(), expected, "{value}");
    }
}

#[test]
#[should_panic(expected = "unknown field `pattern`")]
fn a_keyword_that_is_not_checked_fails_the_loading() {
    Compiler::new(&Value::Null).compile(&json!({"type": "string", "pattern": "^a"}));
}

/// A Cloudflare with one described operation: a list of zones, whose names have at most 11 characters.
fn described() -> (Cloudflare, Account) {
    let zone = json!({"properties": {"name": {"type": "string", "maxLength": 11}}, "additionalProperties": true});
    let answer = json!({"properties": {"result": {"type": "array", "items": zone}}, "additionalProperties": true});
    let document = json!({"paths": {"/zones": {"get": {
        "parameters": [{"in": "query", "name": "per_page", "schema": {"type": "integer", "maximum": 10}}],
        "responses": {"200": {"content": {"application/json": {"schema": answer}}}},
    }}}});
    let cloudflare = Cloudflare::new();
    cloudflare.world().validator.description = Some(Arc::new(Description::new(&document)));
    (cloudflare.clone(), cloudflare.add_account("Acme"))
}

#[test]
fn requests_and_answers_are_both_judged() {
    let (cloudflare, account) = described();
    let authorization = format!("Bearer {}", account.token());
    let violations = |target: &str| {
        let request = Request::get(format!("{BASE_PATH}{target}")).header("authorization", &authorization);
        cloudflare.handle(request.body(Bytes::new()).unwrap());
        cloudflare.take_violations().concat()
    };
    account.add_zone("example.com", Plan::Free);
    assert_eq!(violations("/zones?per_page=10") + &violations("/nowhere"), "");
    assert!(violations("/zones?per_page=11").ends_with("parameter per_page is 11, which is out of range"));
    assert_eq!(violations("/zones?perpage=5"), "request GET /zones: the query parameter perpage is unknown");
    assert_eq!(violations("/accounts"), "request GET /accounts: no such operation is described");

    account.add_zone("long.example.org", Plan::Free);
    assert!(violations("/zones").starts_with("answer 200 to GET /zones: body/result/0/name has the length 16"));
}

#[test]
#[should_panic(expected = "perpage is unknown")]
fn a_violation_fails_the_test_that_serves_the_port() {
    let server = described().0.serve().unwrap();
    let mut stream = std::net::TcpStream::connect(server.address()).unwrap();
    write!(stream, "GET {BASE_PATH}/zones?perpage=5 HTTP/1.1\r\nhost: api\r\nconnection: close\r\n\r\n").unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
}
