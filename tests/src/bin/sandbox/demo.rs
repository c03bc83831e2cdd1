//! The main job, shown step by step. Every step is checked, so a demo that ends well has worked.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flaregate_tests::sandbox::{Manifest, NAMESPACE, Output, Sandbox, eventually, fixture, repository};
use serde_json::{Value, json};

use crate::visits::Traffic;

const HOST: &str = "shop.example.com";

pub fn heading(text: &str) {
    println!("\n=== {text}\n");
}

/// The cluster and, where cloudflared can run, its traffic.
pub struct Demo {
    pub traffic: Option<Traffic>,
    pub sandbox: Sandbox,
}

/// Starts a sandbox, publishes `examples/`, visits them, and shows what the webhook refuses.
pub async fn publish() -> Result<Demo> {
    std::env::set_current_dir(repository(""))?;
    heading("Starting etcd, kube-apiserver, a Cloudflare stand-in, the Helm chart, the webhook and the operator");
    let sandbox = Sandbox::builder().try_start().await?;
    show(&sandbox.helm(&["list", "--namespace", NAMESPACE]).await, "helm list")?;

    heading("Publishing a service");
    kubectl(&sandbox, "apply -f examples/").await?;
    sandbox.wait_for("Deployment", "edge/main-cloudflared", |_| true).await;
    let mut traffic = Traffic::start(&sandbox).await?;
    // There is no controller manager to report on the pods.
    sandbox.roll_out("edge/main-cloudflared").await;
    sandbox.wait_until_ready("CloudflareTunnel", "edge/main").await;
    sandbox.wait_for_condition("HTTPRoute", "shop/shop", "Accepted", "True").await;
    sandbox.wait_for_condition("Gateway", "edge/public", "Programmed", "True").await;
    eventually("the route to be published", async || {
        let tunnel = sandbox.account.tunnel_named("main").context("there is no tunnel")?;
        ensure!(tunnel.document().is_some_and(|document| document["ingress"][0]["hostname"] == HOST), "no rule");
        ensure!(sandbox.zone.record("CNAME", HOST).is_some_and(|record| record.content == tunnel.domain()), "no CNAME");
        Ok(())
    })
    .await;
    sandbox.wait_for("CloudflareDNS", "edge/main", |dns| dns["status"]["syncedRecords"] == 1).await;
    heading("What the cluster reports");
    kubectl(&sandbox, "get cloudflaretunnels,cloudflarednses,gateways,httproutes --all-namespaces").await?;
    if let Some(traffic) = &traffic {
        traffic.visit_shop().await;
    }

    heading("Putting a host behind Access");
    kubectl(&sandbox, "apply -f examples/access/").await?;
    sandbox.wait_for_reason("HTTPRoute", "shop/dashboard", "AccessProtected", "Protected").await;
    sandbox.wait_for("CloudflareDNS", "edge/main", |dns| dns["status"]["syncedRecords"] == 2).await;
    if let Some(traffic) = &mut traffic {
        traffic.follow(&sandbox).await?;
        traffic.visit_dashboard(&sandbox).await?;
    }

    refuse_mistakes(&sandbox).await?;

    heading("What Cloudflare holds now");
    print!("{}", cloudflare_state(&sandbox));
    Ok(Demo { traffic, sandbox })
}

async fn refuse_mistakes(sandbox: &Sandbox) -> Result<()> {
    let dns = example("3-dns.yaml")?;
    let policy_refs = "{policyRefs: [{name: staff, precedence: 1}, {name: contractors, precedence: 1}]}";
    let application =
        fixture::access_application().namespace("edge").spec("{targetRef: {kind: Gateway, name: public}}");
    let route = fixture::route_for("billing", "billing.example.com")
        .namespace("shop")
        .set("/spec/parentRefs/0", json!({"name": "public", "namespace": "edge"}))
        .set("/spec/rules/0/backendRefs/0", json!({"name": "billing", "namespace": "finance", "port": 80}));
    let mistakes = [
        ("changing the TXT prefix", dns.clone().spec("{ownership: {txtRecord: {prefix: _owner}}}")),
        ("both a tunnel and an external target", dns.spec("{externalTarget: {type: A, value: 203.0.113.10}}")),
        ("two Access policies with one precedence", application.spec(policy_refs)),
        ("a backend in another namespace, with no ReferenceGrant", route),
    ];
    for (mistake, manifest) in mistakes {
        heading(&format!("Refused at once: {mistake}"));
        let output = sandbox.apply(&manifest).await;
        ensure!(!output.success && output.stderr.contains("denied the request"), "expected a refusal from {output}");
        // For an update, kubectl prints its whole patch before the answer.
        let answer = output.stderr.find("admission webhook").map_or(&*output.stderr, |start| &output.stderr[start..]);
        println!("$ kubectl apply -f - <<EOF\n{}EOF\n{}", serde_saphyr::to_string(&manifest.0)?, answer.trim_end());
    }
    Ok(())
}

/// Deletes the examples' objects, and checks that their finalizers leave nothing at Cloudflare.
pub async fn clean_up(Demo { traffic, sandbox }: &mut Demo) -> Result<()> {
    heading("Cleaning up");
    kubectl(sandbox, "delete --timeout=2m -f examples/access/1-dashboard.yaml -f examples/access/0-policy.yaml")
        .await?;
    kubectl(sandbox, "delete --timeout=2m -f examples/3-dns.yaml").await?;
    kubectl(sandbox, "delete --wait=false -f examples/1-tunnel.yaml").await?;
    // The operator deletes the tunnel only when its connectors have stopped.
    eventually("the tunnel to be deleted", async || {
        stand_in_for_kubelet(sandbox, traffic).await?;
        ensure!(sandbox.find("CloudflareTunnel", "edge/main").await.is_none(), "it is still there");
        Ok(())
    })
    .await;
    ensure!(sandbox.account.apps().is_empty() && sandbox.account.policies().is_empty(), "Access objects are left");
    ensure!(sandbox.account.tunnels().is_empty() && sandbox.zone.records().is_empty(), cloudflare_state(sandbox));
    println!("The tunnel, its records and the Access application are gone from Cloudflare.");
    Ok(())
}

/// Prints Cloudflare's state whenever it changes, and stands in for the kubelet.
pub async fn follow(Demo { traffic, sandbox }: &mut Demo) -> Result<()> {
    let mut shown = cloudflare_state(sandbox);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if let Err(error) = stand_in_for_kubelet(sandbox, traffic).await {
            println!("A pod did not start: {error:#}");
        }
        let state = cloudflare_state(sandbox);
        if state != shown {
            heading("Cloudflare has changed");
            print!("{state}");
            shown = state;
        }
    }
}

async fn stand_in_for_kubelet(sandbox: &Sandbox, traffic: &mut Option<Traffic>) -> Result<()> {
    if let Some(traffic) = traffic {
        traffic.follow(sandbox).await?;
    }
    for deployment in sandbox.list("Deployment").await {
        if deployment["status"]["observedGeneration"] != deployment["metadata"]["generation"] {
            sandbox.roll_out(&key_of(&deployment)).await;
        }
    }
    Ok(())
}

fn cloudflare_state(sandbox: &Sandbox) -> String {
    let mut state = String::new();
    for tunnel in sandbox.account.tunnels() {
        let _ = writeln!(state, "Rules of tunnel {} ({})", tunnel.name, tunnel.id);
        for rule in tunnel.document().and_then(|document| document["ingress"].as_array()).into_iter().flatten() {
            let [host, path, service] = ["hostname", "path", "service"].map(|key| rule[key].as_str().unwrap_or("*"));
            let _ = writeln!(state, "  {host:<30} {path:<16} {service}");
        }
    }
    let _ = writeln!(state, "DNS records of {}", sandbox.zone.name);
    for record in sandbox.zone.records() {
        let proxied = if record.proxied { " (proxied)" } else { "" };
        let _ = writeln!(state, "  {:<30} {:<6} {}{proxied}", record.name, record.kind, record.text());
    }
    state
}

async fn kubectl(sandbox: &Sandbox, args: &str) -> Result<()> {
    show(&sandbox.kubectl(&args.split(' ').collect::<Vec<_>>()).await, &format!("kubectl {args}"))
}

fn show(output: &Output, command: &str) -> Result<()> {
    ensure!(output.success, "{output}");
    println!("$ {command}\n{}{}", output.stdout, output.stderr);
    Ok(())
}

fn example(file: &str) -> Result<Manifest> {
    Ok(Manifest::parse(&std::fs::read_to_string(repository("examples").join(file))?))
}

/// `namespace/name`.
pub fn key_of(object: &Value) -> String {
    ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default()).join("/")
}
