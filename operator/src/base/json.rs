//! Compares and tidies rendered objects.

use serde_json::{Value, json};

/// Server-side apply would take a null as a value, and ownership of the field with it.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Whether `live` has everything that `rendered` has. What the API server or other controllers added does not count.
pub fn contains(live: &Value, rendered: &Value) -> bool {
    match (live, rendered) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => {
            fields.iter().all(|(name, field)| contains(live.get(name).unwrap_or(&Value::Null), field))
        }
        (Value::Array(have), Value::Array(want)) if want.iter().all(Value::is_object) => {
            want.iter().all(|item| have.iter().any(|candidate| contains(candidate, item)))
        }
        // The API server leaves zero values out.
        (Value::Null, _) => *rendered == false || *rendered == "" || *rendered == 0 || *rendered == json!([]),
        _ => live == rendered,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn additions_are_no_drift_but_changes_are() {
        let rendered = json!({"containers": [{"name": "a", "args": ["x"], "tty": false}], "selector": null});
        assert!(contains(
            &json!({"containers": [{"name": "sidecar"}, {"name": "a", "args": ["x"], "cpu": 1}]}),
            &rendered
        ));
        assert!(!contains(&json!({"containers": [{"name": "a", "args": ["x", "y"]}]}), &rendered));
        assert!(!contains(&json!({"containers": [{"name": "a", "args": ["x"], "tty": true}]}), &rendered));
        assert!(!contains(&json!({}), &rendered));
    }
}
