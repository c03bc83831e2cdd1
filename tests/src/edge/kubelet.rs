//! Starts one pod of a connectors' Deployment with the arguments, environment and volumes of its template.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flaregate_shared::model::quantity::parse_milli;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::connector::{Container, Pod};
use super::{Connector, Edge};
use crate::sandbox::{Cluster, OrPanic, binary, items, text, until_ready};

impl Edge {
    /// Waits for a Deployment, starts one pod of it, and waits until that takes visitors. Call it again for another
    /// replica. The Deployment's status is left to [`Cluster::roll_out`].
    pub async fn run_pod(&self, cluster: &Cluster, deployment: &str) -> Connector {
        let connector = self.spawn_pod(cluster, deployment).await.or_panic();
        connector.registered().await.or_panic();
        connector
    }

    /// The same, up to the start of cloudflared, which may yet fail to [register](Connector::registered).
    pub async fn spawn_pod(&self, cluster: &Cluster, deployment: &str) -> Result<Connector> {
        let deployment = cluster.wait_for("Deployment", deployment, |_| true).await;
        let (metadata, template) = (&deployment["metadata"], &deployment["spec"]["template"]);
        // Short enough for the path of a Unix socket.
        let pod = Pod::create(self, &text(&metadata["name"]).chars().take(30).collect::<String>()).await?;
        let kubelet = Kubelet { cluster, namespace: text(&metadata["namespace"]), spec: &template["spec"], pod: &pod };

        let mut object = template.clone();
        json_patch::merge(&mut object, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod.name}}));
        let mut proxy = None;
        if let Some(sidecar) = template.pointer("/spec/initContainers/0") {
            let program = binary(text(&sidecar["command"][0]).trim_start_matches('/'))?;
            let process = pod.run("proxy", &program, kubelet.prepare(sidecar).await?)?;
            // The operator runs outside, and reaches the proxy through a port on its own loopback.
            let admin = pod.forward(serde_json::from_value(sidecar["ports"][0]["containerPort"].clone())?).await?;
            object["spec"]["initContainers"][0]["ports"][0]["containerPort"] = admin.port().into();
            proxy = Some((process, format!("http://{admin}{}", text(&sidecar["startupProbe"]["httpGet"]["path"]))));
        }
        let pods = cluster.api("Pod", kubelet.namespace);
        pods.create(&PostParams::default(), &serde_json::from_value(object)?).await?;
        let status = json!({"phase": "Running", "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]});
        cluster.patch_status("Pod", &format!("{}/{}", kubelet.namespace, pod.name), status).await;
        if let Some((process, probe)) = &proxy {
            let has_table = async || Ok(self.0.http.get(probe).send().await?.error_for_status().map(drop)?);
            until_ready("the proxy", process, has_table).await?;
        }

        let container = kubelet.prepare(&template["spec"]["containers"][0]).await?;
        let mut connector = Connector::spawn(pod, container)?;
        (connector.proxy, connector.object) = (proxy.map(|(process, _)| process), Some(pods));
        Ok(connector)
    }
}

struct Kubelet<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    spec: &'a Value,
    pod: &'a Pod,
}

impl Kubelet<'_> {
    async fn prepare(&self, container: &Value) -> Result<Container> {
        for mount in items(&container["volumeMounts"]) {
            self.mount(mount).await?;
        }
        let mut env = Vec::new();
        for variable in items(&container["env"]) {
            env.push((text(&variable["name"]).to_owned(), self.value_of(variable, container).await?));
        }
        Ok(Container { args: items(&container["args"]).map(|arg| text(arg).to_owned()).collect(), env })
    }

    async fn value_of(&self, variable: &Value, container: &Value) -> Result<String> {
        let Some(source) = variable.get("valueFrom") else { return Ok(text(&variable["value"]).to_owned()) };
        if let Some(reference) = source.get("secretKeyRef") {
            let secret = self.cluster.wait_for("Secret", &self.beside(&reference["name"]), |_| true).await;
            return Ok(String::from_utf8(entry(&secret, text(&reference["key"]))?)?);
        }
        let Some(reference) = source.get("resourceFieldRef") else { bail!("the sandbox cannot fill in {variable}") };
        let pointer = format!("/resources/{}", text(&reference["resource"]).replacen('.', "/", 1));
        let amount = container.pointer(&pointer).and_then(|amount| parse_milli(text(amount)));
        let divisor = parse_milli(text(&reference["divisor"])).filter(|divisor| *divisor > 0.0).unwrap_or(1000.0);
        Ok((amount.with_context(|| format!("the container has no {pointer}"))? / divisor).ceil().to_string())
    }

    /// The files are those of this moment, and are never refreshed.
    async fn mount(&self, mount: &Value) -> Result<()> {
        let volume = items(&self.spec["volumes"]).find(|volume| volume["name"] == mount["name"]);
        let source = volume.and_then(|volume| volume.get("secret")).context("the sandbox mounts only Secrets")?;
        let Some(secret) = self.cluster.find("Secret", &self.beside(&source["secretName"])).await else {
            ensure!(source["optional"] == true, "the Secret {} does not exist", source["secretName"]);
            return Ok(());
        };
        let files: Vec<(&str, &str)> = match source.get("items") {
            Some(chosen) => items(chosen).map(|item| (text(&item["key"]), text(&item["path"]))).collect(),
            None => secret["data"].as_object().into_iter().flatten().map(|(key, _)| (&**key, &**key)).collect(),
        };
        for (key, file) in files {
            self.pod.write(&format!("{}/{file}", text(&mount["mountPath"])), &entry(&secret, key)?)?;
        }
        Ok(())
    }

    fn beside(&self, name: &Value) -> String {
        format!("{}/{}", self.namespace, text(name))
    }
}

fn entry(secret: &Value, key: &str) -> Result<Vec<u8>> {
    let value = secret["data"][key].as_str().with_context(|| format!("{} has no {key}", secret["metadata"]["name"]))?;
    Ok(BASE64_STANDARD.decode(value)?)
}
