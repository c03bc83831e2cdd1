//! What the chart gives the cluster's users and its monitoring.

use flaregate_tests::sandbox::{NAMESPACE, Sandbox, fixture};
use serde_json::{Value, json};

use crate::chart::template;

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_built_in_role_gains_only_what_is_safe_for_it() {
    let objects = template(json!({"installCRDs": false})).await.documents();
    let gained = |role: &str, verb: &str| {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}");
        let roles = objects.iter().filter(|object| object["metadata"]["labels"][&label] == "true");
        let rules = roles.flat_map(|role| role["rules"].as_array().unwrap());
        let granting = rules.filter(|rule| texts(&rule["verbs"]).contains(&verb));
        let mut resources: Vec<&str> = granting.flat_map(|rule| texts(&rule["resources"])).collect();
        resources.sort_unstable();
        resources
    };
    let mut all = Vec::from_iter(flaregate_shared::api::crds().into_iter().map(|crd| crd.spec.names.plural));
    all.sort_unstable();
    assert_eq!(gained("view", "list"), all);
    assert_eq!(gained("view", "patch"), [] as [&str; 0]);
    assert_eq!(
        gained("edit", "patch"),
        ["cloudflareaccessapplications", "cloudflareaccesspolicies", "externalbackends"]
    );
    assert_eq!(gained("admin", "patch"), ["cloudflarednses", "cloudflaretunnels", "gatewayconfigs"]);

    let without = template(json!({"installCRDs": false, "rbac": {"aggregate": false}})).await;
    assert!(!without.ok().stdout.contains("aggregate-to"));
}

#[tokio::test]
async fn one_name_lists_our_kinds_and_the_pod_monitor_finds_every_connector() {
    let settings = json!({"priorityClassName": "edge", "extraEnv": [{"name": "NO_PROXY", "value": ".svc"}]});
    let sandbox = Sandbox::builder().values(json!({"proxy": {"podSettings": settings}})).start().await;
    let planes = fixture::plane_class(&sandbox.account.add_tunnel("shared").id);
    sandbox.apply([fixture::standard(), planes, vec![fixture::access_policy()]].concat()).await.ok();
    let listed = sandbox.kubectl(&["get", "flaregate", "--output=name"]).await;
    assert_eq!(listed.ok().stdout.lines().count(), 4, "{listed}");

    let values = json!({"installCRDs": false, "metrics": {"podMonitor": {"enabled": true}}});
    let objects = template(values).await.documents();
    let monitor = &objects.iter().find(|object| object["kind"] == "PodMonitor").unwrap()["spec"];
    let selects = |pod: &Value| {
        let mut terms = monitor["selector"]["matchExpressions"].as_array().unwrap().iter();
        terms.all(|term| {
            term["values"].as_array().unwrap().contains(&pod["metadata"]["labels"][term["key"].as_str().unwrap()])
        })
    };
    let template = async |name: &str| sandbox.wait_for("Deployment", name, |_| true).await["spec"]["template"].take();
    let plane = template(&format!("{NAMESPACE}/flaregate-proxy-main")).await;
    assert!(selects(&plane) && selects(&template("t-cloudflared").await));
    assert!(!selects(&template(&format!("{NAMESPACE}/flaregate-operator")).await));
    for (index, list) in ["containers", "initContainers"].into_iter().enumerate() {
        assert_eq!(monitor["podMetricsEndpoints"][index]["port"], plane["spec"][list][0]["ports"][0]["name"]);
    }
    assert_eq!(plane["spec"]["priorityClassName"], "edge");
    assert!(plane["spec"]["containers"][0]["env"].as_array().unwrap().contains(&settings["extraEnv"][0]));
}
