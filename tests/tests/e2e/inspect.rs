//! `flaregate-operator plan` and `explain`.

use anyhow::ensure;
use flaregate_tests::sandbox::{Manifest, NAMESPACE, Output, Sandbox, Yaml, binary, eventually, fixture};
use regex::Regex;
use serde_json::{Value, json};

use crate::tunnel::{WEB, serves};

/// Runs a subcommand under the operator's ServiceAccount, and checks that it wrote nothing to Cloudflare.
pub async fn run(sandbox: &Sandbox, args: &[&str], input: &str) -> Output {
    let mut command = sandbox.command(&binary("flaregate-operator").unwrap());
    command.args(args).args(["--cloudflare-api-url", &sandbox.cloudflare_url(), "--installation-namespace", NAMESPACE]);
    command.env("KUBECONFIG", sandbox.operator().kubeconfig());
    let writes = sandbox.cloudflare.count_writes("");
    let output = Output::of(command, input).await.unwrap();
    assert!(sandbox.operator().is_running() || sandbox.cloudflare.count_writes("") == writes);
    output
}

fn without_ids(text: &str) -> String {
    let ids = Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{28,}|op=[A-Za-z0-9_-]{10}").unwrap();
    ids.replace_all(text, "ID").into_owned()
}

async fn versions(sandbox: &Sandbox) -> Vec<Value> {
    let mut versions = Vec::new();
    for kind in ["CloudflareTunnel", "CloudflareDNS", "HTTPRoute", "ConfigMap", "Secret", "Deployment", "Event"] {
        let own =
            sandbox.list(kind).await.into_iter().filter(|object| object["metadata"]["namespace"] != "kube-system");
        versions.extend(own.map(|object| object["metadata"]["resourceVersion"].clone()));
    }
    versions
}

#[tokio::test]
async fn plan_prints_what_the_operator_then_does_and_writes_nothing() {
    let sandbox = Sandbox::builder().without_webhook().without_operator().start().await;
    let everything = [fixture::standard(), vec![fixture::access_policy(), fixture::access_application()]].concat();
    let before = versions(&sandbox).await;
    let from_nothing = run(&sandbox, &["plan", "-f", "-"], &everything.clone().yaml().replace('\n', "\r\n")).await;
    insta::assert_snapshot!("from_nothing", without_ids(&from_nothing.ok().stdout));
    assert_eq!(versions(&sandbox).await, before);

    sandbox.apply(everything).await.ok();
    sandbox.operator().start().await;
    let is_settled = async || {
        let plan = run(&sandbox, &["plan"], "").await;
        ensure!(plan.success && plan.stdout == "0 to create, 0 to change, 0 to delete.\n", "{plan}");
        Ok(())
    };
    eventually("an empty plan", is_settled).await;
    sandbox.operator().stop().await;

    sandbox.zone.add_record("A", "taken.example.com", "203.0.113.7");
    let edits = vec![fixture::route_for("web", "new.example.com"), fixture::route_for("late", "taken.example.com")];
    let before = versions(&sandbox).await;
    let planned = run(&sandbox, &["plan", "-f", "-"], &edits.clone().yaml()).await;
    insta::assert_snapshot!("edits", without_ids(&planned.ok().stdout));
    assert_eq!(versions(&sandbox).await, before);

    // The same plan comes of applying the files, and it is what the operator sends.
    sandbox.apply(edits).await.ok();
    assert_eq!(without_ids(&run(&sandbox, &["plan"], "").await.stdout), without_ids(&planned.stdout));
    let report: Value = serde_json::from_str(&run(&sandbox, &["plan", "-o", "json"], "").await.ok().stdout).unwrap();
    sandbox.operator().start().await;
    serves(&sandbox, "new.example.com/", WEB).await;
    let document = sandbox.account.tunnel_named("t").unwrap().document().unwrap()["ingress"].clone();
    assert_eq!(report["objects"][0]["changes"][0]["after"]["ingress"], document);
    for change in report["objects"][1]["changes"].as_array().unwrap() {
        let (kind, name) = change["name"].as_str().unwrap().split_once(' ').unwrap();
        eventually("the planned record", async || {
            let content = json!(sandbox.zone.record(kind, name).map(|record| record.content));
            ensure!(content == change["after"]["content"], "{name} has {content}");
            Ok(())
        })
        .await;
    }

    let refused = fixture::dns().spec("{ownership: {txtRecord: {prefix: other}}}");
    run(&sandbox, &["plan", "-f", "-"], &refused.yaml()).await.refused_with(&[
        "<stdin>:",
        "would be refused",
        "immutable",
    ]);
    let unplannable = run(
        &sandbox,
        &["plan", "-f", "-"],
        &fixture::tunnel().spec("{cloudflare: {secretRef: {name: absent}}}").yaml(),
    )
    .await;
    assert!(
        !unplannable.success && unplannable.stdout.contains("? cannot plan: spec.cloudflare.secretRef"),
        "{unplannable}"
    );
}

#[tokio::test]
async fn explain_follows_a_request_or_says_where_it_stops() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    sandbox.zone.add_record("A", "taken.example.com", "203.0.113.7");
    sandbox.account.add_app("theirs", "open.example.com/admin");
    let route = |name: &str| fixture::route_for(name, &format!("{name}.example.com"));
    let required = |route: Manifest| route.annotation("cfgate.io/access-required", "default/app");
    let routes = vec![
        required(fixture::route()),
        required(route("unprotected")),
        route("open")
            .set("/spec/rules/0/matches", json!([{"path": {"value": "/a%20b"}}, {"path": {"value": "/admin"}}])),
        route("broken").set("/spec/rules/0/backendRefs/0/name", "absent"),
        route("method").set("/spec/rules/0/matches", json!([{"method": "GET"}])),
        route("taken"),
    ];
    let access = vec![fixture::service(), fixture::access_policy(), fixture::access_application()];
    sandbox.apply([fixture::platform(), access, routes].concat()).await.ok();
    serves(&sandbox, "app.example.com/", WEB).await;
    sandbox.wait_for("CloudflareDNS", "d", |dns| dns["status"]["syncedRecords"] == 4).await;
    let down = run(&sandbox, &["explain", "open.example.com/admin"], "").await;
    assert!(!down.success && down.stdout.contains("has no connector that is ready"), "{down}");
    sandbox.roll_out("t-cloudflared").await;
    sandbox.wait_until_ready("CloudflareTunnel", "t").await;
    sandbox.operator().stop().await;

    let mut transcript = String::new();
    for url in [
        "https://App.Example.com./x?y=1",
        "open.example.com/a%20b/c",
        "open.example.com/admin/users",
        "open.example.com/elsewhere",
        "unprotected.example.com",
        "broken.example.com",
        "method.example.com",
        "taken.example.com",
        "unknown.example.com",
        "www.example.org",
    ] {
        let output = run(&sandbox, &["explain", url], "").await;
        assert_eq!(output.success, !output.stdout.contains("STOPS HERE"), "{output}");
        transcript += &format!("$ explain {url}\n{}\n", without_ids(&output.stdout));
    }
    insta::assert_snapshot!("explain", transcript);
}

#[tokio::test]
async fn explain_follows_an_ssh_url_to_its_tcp_route() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    let route = fixture::tcp_route("shell", "ssh.example.com").annotation("cfgate.io/origin-protocol", "ssh");
    sandbox.apply([fixture::platform(), vec![fixture::service(), fixture::tcp_gateway(), route]].concat()).await.ok();
    serves(&sandbox, "ssh.example.com/", &WEB.replace("http", "ssh")).await;
    sandbox.wait_for("CloudflareDNS", "d", |dns| dns["status"]["syncedRecords"] == 1).await;
    let output = run(&sandbox, &["explain", "ssh://me@ssh.example.com"], "").await;
    assert!(["TCPRoute default/shell", "Service default/web"].iter().all(|it| output.stdout.contains(it)), "{output}");
}
