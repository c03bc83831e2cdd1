//! Compares documents.

use std::collections::HashSet;

use flaregate_shared::routing::Document;
use serde_json::{Value, json};

/// Whether `new` takes nothing away: every rule stays, and no denial comes in front of one.
pub fn keeps_every_rule(old: &Document, new: &Document) -> bool {
    let before: HashSet<_> = old.ingress.iter().collect();
    let (kept, added): (Vec<_>, Vec<_>) = new.ingress.iter().partition(|rule| before.contains(rule));
    kept.len() >= old.ingress.len() && added.iter().all(|rule| rule.forwards())
}

pub fn is_same(remote: &Value, document: &Document) -> bool {
    managed(remote) == managed(&json!(document))
}

/// The keys of a document that we manage. Cloudflare adds others, and respells absence and durations.
pub fn managed(config: &Value) -> Option<Value> {
    normalize("", &json!({"ingress": config.get("ingress"), "originRequest": config.get("originRequest")}))
}

/// All that a write replaces: [`managed`], and the `warp-routing` that we do not send, unless it is Cloudflare's default.
pub fn replaced(config: &Value) -> Option<Value> {
    let mut whole = managed(config).unwrap_or_else(|| json!({}));
    let private = config.get("warp-routing").filter(|settings| **settings != json!({"enabled": false}));
    json_patch::merge(&mut whole, &json!({"warp-routing": private}));
    normalize("", &whole)
}

fn normalize(name: &str, value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) if text.is_empty() => None,
        Value::String(text) if name.ends_with("Timeout") || name == "tcpKeepAlive" => {
            Some(flaregate_shared::model::origin::whole_seconds(text).map_or_else(|| value.clone(), Value::from))
        }
        Value::Array(items) => Some(items.iter().map(|item| normalize(name, item)).collect()),
        Value::Object(fields) => {
            let kept = fields.iter().filter_map(|(name, field)| Some((name.clone(), normalize(name, field)?)));
            Some(Value::Object(kept.collect())).filter(|object| *object != json!({}))
        }
        _ => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cloudflares_respelling_is_no_difference_but_an_edit_is() {
        let mut document = Document::overloaded();
        document.origin_request.connect_timeout = Some(60);
        let remote = |origin: Value| {
            let rule = json!({"hostname": "", "service": "http_status:503", "originRequest": {}});
            json!({"ingress": [rule], "originRequest": origin, "warp-routing": {"enabled": false}})
        };
        assert!(is_same(&remote(json!({"connectTimeout": "1m", "caPool": null})), &document));
        assert!(!is_same(&remote(json!({"connectTimeout": 60, "noTLSVerify": true})), &document));
        assert!(!is_same(&Value::Null, &document));
    }
}
