//! Where Cloudflare's description is known to be wrong or to fall short. Everything else in it is enforced.

use serde_json::{Map, Value, json};

const TUNNEL: &str = "/accounts/{account_id}/cfd_tunnel/{tunnel_id}";
const CONNECTIONS: &str = "/accounts/{account_id}/cfd_tunnel/{tunnel_id}/connections";
const RECORDS: &str = "/zones/{zone_id}/dns_records";

pub fn apply(document: &mut Value) {
    let nullable = json!({"nullable": true});
    let schemas = json!({
        // The catch-all rule must not have a hostname.
        "tunnel_ingressRule": {"required": ["service"]},
        // A fork of cloudflared reads this key, and Cloudflare is reported to store keys that it does not know.
        "tunnel_originRequest": {"properties": {"h2cOrigin": {"type": "boolean"}}},
        // The text of each of these says what null means.
        "tunnel_conns_active_at": nullable,
        "tunnel_conns_inactive_at": nullable,
        "tunnel_deleted_at": nullable,
        // A record without a comment has null, and so has a tunnel without a document.
        "dns-records_comment": nullable,
        "tunnel_config": nullable,
        // These are reported from live answers: a batch's unused lists, a new tunnel's secrets, and a link's kind.
        "dns-records_dns-response-batch-object": {
            "properties": {"deletes": nullable, "patches": nullable, "posts": nullable, "puts": nullable},
        },
        "tunnel_cfd_tunnel": {"properties": {"token": {"type": "string"}, "credentials_file": {"type": "object"}}},
        "access_app_policy_response": {"properties": {"reusable": {"type": "boolean"}}},
    });
    json_patch::merge(&mut document["components"]["schemas"], &schemas);
    // Most types of record have no `data`.
    make_optional(&mut document["components"]["schemas"]["dns-records_dns-record-response"], "data");
    // An application may define a policy of its own, but the schema for that lacks the fields that every policy has.
    let common = document["components"]["schemas"]["access_base_policy_req"]["properties"].clone();
    json_patch::merge(&mut document["components"]["schemas"]["access_app_policy_request"]["properties"], &common);
    // An application with private destinations alone has no domain.
    make_optional(&mut document["components"]["schemas"]["access_app_response"], "domain");
    add_missing_fields(document);

    // An excerpt of the description may lack the update of a tunnel, which answers as a read does.
    let tunnel = &mut document["paths"][TUNNEL];
    if tunnel["patch"].is_null() {
        let fields = json!({"name": {"type": "string"}, "tunnel_secret": {"type": "string"}});
        tunnel["patch"] = tunnel["get"].clone();
        tunnel["patch"]["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": {"type": "object", "properties": fields}}}});
    }

    // An excerpt of the description may lack the list of connectors.
    let connections = &mut document["paths"][CONNECTIONS];
    if connections["get"].is_null() {
        connections["get"] = connections["delete"].clone();
        connections["get"]["responses"]["200"] = json!({"content": {"application/json": {"schema": {}}}});
    }

    // Likewise the count of a zone's records.
    let mut counting = document["paths"][RECORDS]["get"].clone();
    let usage = &mut document["paths"][format!("{RECORDS}/usage")];
    if usage["get"].is_null() {
        counting["responses"]["200"] = json!({"content": {"application/json": {"schema": {}}}});
        usage["get"] = counting;
    }
}

fn make_optional(schema: &mut Value, field: &str) {
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name != field);
    }
    for keyword in ["anyOf", "allOf"] {
        let parts = schema.get_mut(keyword).and_then(Value::as_array_mut).into_iter().flatten();
        parts.for_each(|part| make_optional(part, field));
    }
}

/// These objects are spelt out in many places, so they are known by their fields.
fn add_missing_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_missing_fields),
        Value::Object(keywords) => {
            keywords.values_mut().for_each(add_missing_fields);
            if let Some(Value::Object(fields)) = keywords.get_mut("properties")
                && let Some((name, kind)) = missing_field(fields)
            {
                fields.entry(name).or_insert(json!({"type": kind}));
            }
        }
        _ => {}
    }
}

fn missing_field(fields: &Map<String, Value>) -> Option<(&'static str, &'static str)> {
    let has = |name: &str| fields.contains_key(name);
    if has("duration") && (has("client_id") || has("client_secret_version")) {
        Some(("enabled", "boolean"))
    } else if has("type") && has("uri") {
        Some(("overrides", "array"))
    } else {
        (has("code") && has("message")).then_some(("error_chain", "array"))
    }
}
