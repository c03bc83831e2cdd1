//! `kubectl flaregate`, through kubectl and the built binary.

mod check;
mod doctor;
mod hostnames;
mod plan;
mod tenants;

use anyhow::ensure;
use flaregate_tests::sandbox::{Manifest, Output, Sandbox, eventually, fixture};
use regex::Regex;
use serde_json::{Value, json};

/// Without what differs from run to run.
fn steady(text: &str) -> String {
    let ids = Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{28,}|-[0-9a-f]{8,12}\\b").unwrap();
    let times = Regex::new(r"\d{4}-\d\d-\d\d(T[\d:]+Z)?").unwrap();
    times.replace_all(&ids.replace_all(text, "ID"), "TIME").into_owned()
}

/// Each command, what it printed, and its exit status.
async fn transcript(sandbox: &Sandbox, commands: &[&str]) -> String {
    let mut text = String::new();
    for command in commands {
        let Output { stdout, stderr, code, .. } = run(sandbox, command).await;
        text += &format!("$ kubectl flaregate {command}\n{stdout}{stderr}[exit {}]\n\n", code.unwrap());
    }
    steady(&text)
}

async fn run(sandbox: &Sandbox, command: &str) -> Output {
    sandbox.plugin(&Vec::from_iter(command.split(' '))).await
}

/// Waits until the command exits with `code` and has said each of `parts`, and returns its standard output.
async fn says(sandbox: &Sandbox, command: &str, code: i32, parts: &[&str]) -> String {
    eventually(&format!("{command} to exit with {code} and say {parts:?}"), async || {
        let output = run(sandbox, command).await;
        let has = |part: &&str| output.stdout.contains(part) || output.stderr.contains(part);
        ensure!(output.code == Some(code) && parts.iter().all(has), "{:?} from {output}", output.code);
        Ok(output.stdout)
    })
    .await
}

fn parsed(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap()
}

fn route(name: &str) -> Manifest {
    fixture::route_for(name, &format!("{name}.example.com"))
}

/// The route to a Service of its own name, which has no endpoints.
fn idle_route(name: &str) -> Vec<Manifest> {
    vec![fixture::service().name(name), route(name).set("/spec/rules/0/backendRefs/0/name", json!(name))]
}

/// The platform, with its connectors ready, and the Service `web` with an endpoint.
async fn platform(sandbox: &Sandbox) {
    sandbox.apply([fixture::platform(), vec![fixture::service(), fixture::endpoints()]].concat()).await.ok();
    sandbox.roll_out("t-cloudflared").await;
    sandbox.wait_until_ready("CloudflareTunnel", "t").await;
}

/// Lets `user` read these resources of any group, in one namespace or in all.
async fn let_read(sandbox: &Sandbox, user: &str, namespace: Option<&str>, resources: &str) {
    let (api, resources) = ("rbac.authorization.k8s.io", Vec::from_iter(resources.split(' ')));
    let object = |kind: &str, name: &str| {
        Manifest(json!({"apiVersion": format!("{api}/v1"), "kind": kind, "metadata": {"name": name}}))
    };
    let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list"]}]);
    let binding = match namespace {
        Some(namespace) => object("RoleBinding", user).namespace(namespace),
        None => object("ClusterRoleBinding", user),
    };
    let binding = binding.merge(json!({
        "roleRef": {"apiGroup": api, "kind": "ClusterRole", "name": user},
        "subjects": [{"apiGroup": api, "kind": "User", "name": user}],
    }));
    sandbox.apply(vec![object("ClusterRole", user).merge(json!({"rules": rules})), binding]).await.ok();
}
