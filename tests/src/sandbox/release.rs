//! The Helm release, and the little that a kubelet and kube-proxy would do for it.

use anyhow::{Context, Result, bail, ensure};
use kube::api::PostParams;
use serde_json::{Value, json};

use super::wait::poll;
use super::{Cluster, KeyAndCertificate, NAMESPACE, Output, RELEASE, Yaml, fixture, repository};

/// The folder that stands for the containers' `/`.
pub(super) const ROOT: &str = "root";

impl Cluster {
    /// Runs `helm install` or `helm upgrade` on the chart. Later values win.
    pub async fn helm_release(&self, verb: &str, values: &[Value]) -> Output {
        let chart = repository("charts/flaregate");
        let mut args = vec![verb, RELEASE, chart.to_str().unwrap_or_default(), "--namespace", NAMESPACE];
        // Fetching the whole cluster's schema would take longer than the rest of the install.
        args.extend(["--create-namespace", "--disable-openapi-validation", "--values=-"]);
        let mut merged = json!({});
        values.iter().for_each(|layer| json_patch::merge(&mut merged, layer));
        self.run(&self.tools().helm, &args, &merged.yaml()).await
    }

    /// The release's Deployment of a component.
    pub(super) async fn deployment_of(&self, component: &str) -> Result<Value> {
        let found = self.list("Deployment").await.into_iter().find(|deployment| {
            let labels = &deployment["metadata"]["labels"];
            labels["app.kubernetes.io/instance"] == RELEASE && labels["app.kubernetes.io/component"] == component
        });
        found.with_context(|| format!("the release has no {component}"))
    }

    /// Writes the ConfigMaps that a Deployment mounts under [`ROOT`], and `tls` in place of its Secret.
    pub(super) async fn mount_volumes(&self, deployment: &Value, tls: Option<&KeyAndCertificate>) -> Result<()> {
        let pod = &deployment["spec"]["template"]["spec"];
        for mount in items(&pod["containers"][0]["volumeMounts"]) {
            let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).context("no volume")?;
            let files = match (volume["configMap"]["name"].as_str(), tls) {
                (Some(name), _) => self.get("ConfigMap", &beside(deployment, name)).await["data"].take(),
                (None, Some(tls)) => json!({"tls.crt": tls.certificate, "tls.key": tls.key}),
                (None, None) => continue,
            };
            for (name, content) in files.as_object().into_iter().flatten() {
                self.scope.write(format!("{ROOT}{}/{name}", text(&mount["mountPath"])), text(content))?;
            }
        }
        Ok(())
    }

    /// Points the webhook's Service at loopback, so that the webhook configurations work exactly as the chart has them.
    pub(super) async fn route_to_loopback(&self, deployment: &Value) {
        let spec = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
        self.patch("Service", &beside(deployment, text(&deployment["metadata"]["name"])), json!({"spec": spec})).await;
    }

    /// Waits until the API server really calls the webhook, which it starts to do a moment after the install.
    pub(super) async fn wait_for_admission(&self, is_up: bool) -> Result<()> {
        let probe = serde_json::from_value(fixture::tunnel_named("sandbox-probe").0)?;
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        poll("the API server to call the webhook", async || {
            match self.api("CloudflareTunnel", "default").create(&dry_run, &probe).await {
                Ok(created) => ensure!(created.metadata.finalizers.is_some(), "no finalizer was added"),
                // A test's own policy may refuse the probe.
                Err(refusal) if refusal.to_string().contains("denied the request") => {}
                Err(error) if !is_up && error.to_string().contains("failed calling webhook") => {}
                Err(error) => bail!(error),
            }
            Ok(())
        })
        .await
    }
}

/// The name under which the API server knows the webhook of this Deployment.
pub(super) fn service_host(deployment: &Value) -> String {
    format!("{}.{}.svc", text(&deployment["metadata"]["name"]), text(&deployment["metadata"]["namespace"]))
}

fn beside(object: &Value, name: &str) -> String {
    format!("{}/{name}", text(&object["metadata"]["namespace"]))
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
