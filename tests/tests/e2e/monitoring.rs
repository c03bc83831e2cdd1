//! The alert rules, the dashboard and their page, against the metrics that the binaries really export.

use std::collections::BTreeSet;

use anyhow::ensure;
use flaregate_tests::sandbox::{NAMESPACE, Sandbox, eventually, fixture, repository};
use regex::Regex;
use serde_json::{Value, json};

use crate::chart::template;

const ALERTS: &str = "charts/flaregate/monitoring/alerts.yaml";
const DASHBOARD: &str = "charts/flaregate/monitoring/dashboard.json";
const PAGE: &str = "docs/reference/observability.md";
const METRIC: &str = r"\b((?:flaregate|cfgate)_[a-z_]+)";

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// The first group of each match.
fn captured(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The labels that a query selects or groups by, without the one that Prometheus adds.
fn labels_in(query: &str) -> BTreeSet<String> {
    let grouped = captured(r"\bby \(([^)]*)\)", query);
    let grouped = grouped.iter().flat_map(|list| list.split(", ")).map(str::to_owned);
    grouped.chain(captured(r#"(\w+)=~?""#, query)).filter(|label| label != "namespace").collect()
}

fn queries(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) if fields.contains_key("expr") => vec![value["expr"].as_str().unwrap().to_owned()],
        Value::Object(fields) => fields.values().flat_map(queries).collect(),
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        _ => Vec::new(),
    }
}

async fn rendered(kind: &str, values: Value) -> Option<Value> {
    template(values)
        .await
        .documents()
        .into_iter()
        .find(|object| object["kind"] == kind && !object["metadata"]["name"].as_str().unwrap().contains("webhook"))
}

#[tokio::test]
async fn every_metric_and_label_that_is_named_is_exported_and_every_exported_metric_is_documented() {
    let sandbox = Sandbox::start().await;
    sandbox.apply(fixture::standard()).await.ok();
    let files: [Value; 2] =
        [serde_saphyr::from_str(&read(ALERTS)).unwrap(), serde_json::from_str(&read(DASHBOARD)).unwrap()];
    let queries = files.each_ref().map(queries);
    assert!(queries.iter().all(|found| !found.is_empty()));

    let exported = eventually("a series for each query", async || {
        let exported = sandbox.operator().metrics().await + &sandbox.webhook().metrics().await;
        for query in queries.iter().flatten() {
            for metric in captured(METRIC, query) {
                let series = captured(&format!(r"(?m)^({metric}[{{ ].*)$"), &exported).pop_first();
                let labels = series.map(|series| labels_in(&series));
                ensure!(
                    labels.as_ref().is_some_and(|it| it.is_superset(&labels_in(query))),
                    "{query} finds {labels:?}"
                );
            }
        }
        Ok(exported)
    });
    // The planes' tests bring about the series of the other controller's names.
    assert_documented(&exported.await, "flaregate|cfgate");
}

/// The page must list exactly the exported metrics that start with one of `prefixes`.
pub fn assert_documented(exported: &str, prefixes: &str) {
    let documented = captured(&format!(r"(?m)^\| `((?:{prefixes})_[a-z_]+)"), &read(PAGE));
    let documented: BTreeSet<_> = documented.iter().map(|name| name.trim_end_matches("_total").to_owned()).collect();
    assert_eq!(documented, captured(&format!(r"(?m)^# TYPE ((?:{prefixes})_\w+)"), exported));
    let known = ["cfgate", "cftunnel", "flaregate"].map(str::to_owned).into();
    assert!(captured(r"(?m)^# TYPE ([a-z]+)", exported).is_subset(&known));
}

#[test]
fn every_alert_is_tested_and_documented() {
    let alerts = captured(r"alert: (\w+)", &read(ALERTS));
    let tests = read("tests/alerts/operator.yaml") + &read("tests/alerts/webhook.yaml");
    assert_eq!(captured(r"- alertname: (\w+)", &tests), alerts);
    assert_eq!(captured(r"`(Flaregate\w+)`", &read(PAGE)), alerts);
}

#[tokio::test]
async fn the_chart_scopes_the_alerts_to_its_namespace_and_its_components() {
    assert_eq!(rendered("PrometheusRule", json!({})).await, None);
    let mut values = json!({"namespaceOverride": "123", "metrics": {"prometheusRule": {"enabled": true}}});
    let rule = rendered("PrometheusRule", values.clone()).await.unwrap();
    let expected: Value = serde_saphyr::from_str(&read(ALERTS).replace(NAMESPACE, "123")).unwrap();
    assert_eq!(rule["spec"], expected);

    values["webhook"] = json!({"enabled": false});
    let rule = rendered("PrometheusRule", values).await.unwrap();
    assert_eq!(rule["spec"]["groups"], json!([expected["groups"][0]]));
}

#[tokio::test]
async fn the_chart_offers_the_dashboard_to_grafanas_sidecar() {
    assert_eq!(rendered("ConfigMap", json!({})).await, None);
    let values = json!({"metrics": {"dashboard": {"enabled": true, "namespace": "monitoring"}}});
    let map = rendered("ConfigMap", values).await.unwrap();
    assert_eq!([&map["metadata"]["namespace"], &map["metadata"]["labels"]["grafana_dashboard"]], ["monitoring", "1"]);
    assert_eq!(map["data"]["flaregate.json"].as_str().unwrap().trim(), read(DASHBOARD).trim());
}
