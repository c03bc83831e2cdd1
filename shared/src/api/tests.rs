//! Renders `docs/reference/api.md` from the CRDs.

use serde_json::Value;

use super::crds;
use crate::testing::assert_generated;

/// Kubernetes' own types, which its documentation describes.
const UPSTREAM: [&str; 15] = [
    "affinity",
    "conditions",
    "configMap",
    "dnsConfig",
    "emptyDir",
    "extraEnv",
    "extraVolumeMounts",
    "hostAliases",
    "imagePullSecrets",
    "podSecurityContext",
    "resources",
    "secret",
    "securityContext",
    "tolerations",
    "topologySpreadConstraints",
];

fn type_of(schema: &Value) -> String {
    match (schema["type"].as_str(), &schema["enum"]) {
        (_, Value::Array(values)) => values.iter().map(code).collect::<Vec<_>>().join(", "),
        (Some("array"), _) => format!("list of {}", type_of(&schema["items"])),
        (Some("object"), _) if schema["additionalProperties"].is_object() => "map".to_owned(),
        (other, _) => other.unwrap_or("any").to_owned(),
    }
}

fn code(value: &Value) -> String {
    let text = value.as_str().filter(|text| !text.is_empty()).map_or_else(|| value.to_string(), str::to_owned);
    format!("`{}`", text.replace('|', "\\|"))
}

fn limits(schema: &Value, is_required: bool) -> String {
    let ranges = [
        ("minimum", "maximum", ""),
        ("minLength", "maxLength", " characters"),
        ("minItems", "maxItems", " items"),
        ("minProperties", "maxProperties", " entries"),
    ];
    let ranges =
        ranges.into_iter().filter_map(|(least, most, unit)| match (schema[least].as_f64(), schema[most].as_f64()) {
            (Some(least), Some(most)) => Some(format!("{least} to {most}{unit}")),
            (Some(least), None) => Some(format!("at least {least}{unit}")),
            (None, Some(most)) => Some(format!("up to {most}{unit}")),
            (None, None) => None,
        });
    let default = schema.get("default").map(|value| format!("default {}", code(value)));
    let parts = is_required.then(|| "required".to_owned()).into_iter().chain(default).chain(ranges);
    parts.chain(schema.get("pattern").map(code)).collect::<Vec<_>>().join("; ")
}

fn rows(path: &str, schema: &Value, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name));
        let description = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        *page += &format!("| `{path}{name}` | {} | {} | {description} |\n", type_of(field), limits(field, is_required));
        match name.as_str() {
            "exclude" | "require" => {}
            _ if UPSTREAM.contains(&name.as_str()) => {}
            _ => {
                rows(&format!("{path}{name}."), field, page);
                rows(&format!("{path}{name}[]."), &field["items"], page);
            }
        }
    }
}

#[test]
fn generated_api_reference_is_current() {
    let mut page = String::from(
        "# API reference\n\n<!-- Generated from the Rust types by `make crds`. -->\n\n\
         `kubectl explain` shows the same text. [Rules](rules.md) lists what is checked beyond these limits.\n",
    );
    for crd in crds() {
        let (names, version) = (&crd.spec.names, &crd.spec.versions[0]);
        let schema = &serde_json::json!(version.schema)["openAPIV3Schema"];
        page += &format!("\n## {}\n\n{}\n\n", names.kind, schema["description"].as_str().unwrap());
        let short_names = names.short_names.clone().unwrap_or_default().join("`, `");
        page += &format!(
            "`{}/{}`, {}; short names `{short_names}`.\n",
            crd.spec.group,
            version.name,
            crd.spec.scope.to_lowercase()
        );
        for section in ["spec", "status"].into_iter().filter(|section| schema["properties"][section].is_object()) {
            page += &format!("\n| `{section}` | Type | Limits | Meaning |\n|---|---|---|---|\n");
            rows("", &schema["properties"][section], &mut page);
        }
    }
    assert_generated("docs/reference/api.md", &page);
}
