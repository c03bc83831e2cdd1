//! The demo's traffic: the real cloudflared as the operator rendered it, and visitors through the mock edge.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use flaregate_tests::edge::{Connector, Edge, Visitor, check_namespaces};
use flaregate_tests::sandbox::{NAMESPACE, Sandbox, eventually};
use serde_json::Value;

use crate::demo::{heading, key_of};

/// One pod for each Deployment of connectors, and an echo origin behind each Service.
pub struct Traffic {
    pub edge: Edge,
    /// By Deployment, with the template that each was started from.
    pods: BTreeMap<String, (Value, Connector)>,
    origins: BTreeSet<String>,
}

impl Traffic {
    /// Where cloudflared cannot run, it says why and returns nothing.
    pub async fn start(sandbox: &Sandbox) -> Result<Option<Self>> {
        heading("Starting the real cloudflared as the operator rendered it, in a network namespace with no way out");
        if let Err(reason) = check_namespaces().await {
            println!("Left out, and so are the visitors' requests: {reason:#}");
            return Ok(None);
        }
        let edge = Edge::start(&sandbox.account, &sandbox.zone).await?;
        let mut traffic = Self { edge, pods: BTreeMap::new(), origins: BTreeSet::new() };
        traffic.follow(sandbox).await?;
        Ok(Some(traffic))
    }

    /// Brings the pods and the origins in line with the cluster. A pod that fails is tried again only once it changes.
    pub async fn follow(&mut self, sandbox: &Sandbox) -> Result<()> {
        for service in sandbox.list("Service").await {
            let is_users = service["spec"]["selector"].is_object() && service["metadata"]["namespace"] != NAMESPACE;
            if is_users && service["spec"]["ports"].is_array() && self.origins.insert(key_of(&service)) {
                self.edge.echo(sandbox, &key_of(&service)).await;
            }
        }
        let deployments = sandbox.list("Deployment").await;
        let wanted: BTreeMap<_, _> = deployments
            .iter()
            .filter(|it| it["spec"]["replicas"] != 0)
            .map(|it| (key_of(it), &it["spec"]["template"]))
            .filter(|(_, template)| template["spec"]["containers"][0]["name"] == "cloudflared")
            .collect();
        let outdated = self.pods.extract_if(.., |name, (template, _)| wanted.get(name) != Some(&&*template));
        for (_, (_, connector)) in outdated.collect::<Vec<_>>() {
            connector.stop().await;
        }
        for (name, template) in wanted {
            if self.pods.contains_key(&name) {
                continue;
            }
            let args = template["spec"]["containers"][0]["args"].as_array().into_iter().flatten();
            println!("$ cloudflared {}", args.filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
            let connector = self.edge.spawn_pod(sandbox, &name).await?;
            let (_, connector) = self.pods.entry(name.clone()).or_insert((template.clone(), connector));
            connector.registered().await?;
            println!("A pod of {name} has registered with the mock edge over {}.", connector.protocol().await);
        }
        Ok(())
    }

    pub async fn visit_shop(&self) {
        heading("A visitor's requests, through the DNS record, the edge and cloudflared");
        for (path, origin) in [("/", "shop/storefront"), ("/api/items?page=2", "shop/api")] {
            show(&self.edge.visitor(), &format!("https://shop.example.com{path}"), "", Some(origin)).await;
        }
    }

    pub async fn visit_dashboard(&self, sandbox: &Sandbox) -> Result<()> {
        const HOST: &str = "dashboard.example.com";
        let application = sandbox.account.app_covering(HOST, "/").context("no application protects the dashboard")?;
        let (url, stranger) = (format!("https://{HOST}/"), self.edge.visitor());
        show(&stranger, &url, " with no JWT", None).await;
        show(&stranger, &format!("{url}healthz"), ", a public path", Some("shop/dashboard")).await;
        let member = stranger.with_jwt(&self.edge.jwt(&application.aud).await);
        show(&member, &url, " with a JWT of the application", Some("shop/dashboard")).await;
        Ok(())
    }
}

/// Waits for the answer of `origin`, or for a 403 if there is none, and prints it.
async fn show(visitor: &Visitor, url: &str, manner: &str, origin: Option<&str>) {
    let (status, mut seen) = eventually(&format!("the answer to {url}"), async || {
        let (status, body) = visitor.fetch(url).await?;
        let seen: Value = serde_json::from_str(&body).unwrap_or_default();
        ensure!(origin.map_or(status == 403, |origin| status == 200 && seen["name"] == origin), "{status} {body}");
        Ok((status, seen))
    })
    .await;
    println!("GET {url}{manner}\n  {status}");
    if let Some(seen) = seen.as_object_mut() {
        seen.remove("headers");
        println!("  {}", serde_json::json!(seen));
    }
}
