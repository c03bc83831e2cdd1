//! The proxy's planes, through the built operator and the built proxy. No kubelet runs here, so [`ProxyPod`] plays its part.

mod dedicated;
mod delivery;
mod reporting;
mod shared;
mod sidecar;

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use axum::Router;
use axum::http::Uri;
use flaregate_shared::proxy::{AuthToken, Table};
use flaregate_tests::cloudflare::Tunnel;
use flaregate_tests::sandbox::fixture::{dedicated_gateway as dedicated, secret_with, shared_gateway};
use flaregate_tests::sandbox::{API_TOKEN, Builder, Manifest, NAMESPACE, Port, Sandbox, binary, eventually, fixture};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

const PLANES_API: &str = "cf.k8s.lex.la/v1alpha1";
const SHARED_PLANE: &str = "flaregate-system/flaregate-proxy-main";
const TO_PROXY: &str = "http://127.0.0.1:8080";

/// With no webhook, to show that the operator trusts nothing; with no resync, to show that changes wake it.
fn builder() -> Builder {
    let values = json!({"controller": {"allowedDestinations": ["127.0.0.1/32"], "resyncInterval": "0s"}});
    Sandbox::builder().without_webhook().values(values)
}

fn object(api_version: &str, kind: &str, name: &str, spec: &str) -> Manifest {
    let metadata = json!({"name": name, "namespace": "default"});
    Manifest(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})).spec(spec)
}

fn gateway_api(kind: &str, name: &str, spec: &str) -> Manifest {
    object("gateway.networking.k8s.io/v1", kind, name, spec)
}

/// The class `planes` on a new tunnel.
async fn install_class(sandbox: &Sandbox) -> Tunnel {
    let tunnel = sandbox.account.add_tunnel("class");
    sandbox.apply(fixture::plane_class(&tunnel.id)).await.ok();
    tunnel
}

/// Starts a server that answers with the path and query which it got, and gives the ExternalBackend `origin` for it.
async fn origin() -> Manifest {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, Router::new().fallback(async |uri: Uri| uri.to_string())).into_future());
    object(
        PLANES_API,
        "ExternalBackend",
        "origin",
        &format!("{{scheme: http, host: 127.0.0.1, port: {port}, path: /base}}"),
    )
}

fn route_to_origin(name: &str, hostname: &str) -> Manifest {
    fixture::route_for(name, hostname)
        .spec("{rules: [{backendRefs: [{group: cf.k8s.lex.la, kind: ExternalBackend, name: origin}]}]}")
}

/// Waits until the tunnel's document has exactly these services.
async fn has_services(sandbox: &Sandbox, tunnel_id: &str, expected: &[&str]) {
    eventually(&format!("the services {expected:?}"), async || {
        let tunnel = sandbox.account.tunnel(tunnel_id).context("there is no tunnel")?;
        let rules =
            tunnel.document().context("there is no document")?["ingress"].as_array().cloned().unwrap_or_default();
        ensure!(rules.iter().map(|rule| &rule["service"]).eq(expected), "the rules are {rules:?}");
        Ok(())
    })
    .await;
}

async fn has_metric(sandbox: &Sandbox, start: &str) {
    eventually(start, async || {
        let metrics = sandbox.operator().metrics().await;
        ensure!(metrics.lines().any(|line| line.starts_with(start)), "{metrics}");
        Ok(())
    })
    .await;
}

async fn secret_value(sandbox: &Sandbox, name: &str, key: &str) -> Vec<u8> {
    let secret = sandbox.wait_for("Secret", name, |secret| secret["data"][key].is_string()).await;
    serde_json::from_value::<Secret>(secret).unwrap().data.unwrap()[key].0.clone()
}

async fn stored_table(sandbox: &Sandbox, deployment: &str, token: &str) -> Table {
    let copy = secret_value(sandbox, &format!("{deployment}-table"), "table.json.gz").await;
    Table::decode(&copy, &AuthToken::new(token).unwrap()).unwrap()
}

async fn generated_token(sandbox: &Sandbox, deployment: &str) -> String {
    String::from_utf8(secret_value(sandbox, &format!("{deployment}-auth"), "auth-token").await).unwrap()
}

/// The proxy of one pod of a Deployment, started with the token and the stored table that its template names.
struct ProxyPod {
    traffic: Port,
    access: Port,
    admin: Port,
    process: Child,
}

impl ProxyPod {
    async fn start(sandbox: &Sandbox, deployment: &str, name: &str) -> Self {
        let has_proxy = |found: &Value| found["spec"]["template"]["spec"]["initContainers"].is_array();
        let deployment = sandbox.wait_for("Deployment", deployment, has_proxy).await;
        let (namespace, template) =
            (deployment["metadata"]["namespace"].as_str().unwrap(), &deployment["spec"]["template"]);
        let beside = |name: &Value| format!("{namespace}/{}", name.as_str().unwrap());
        let auth = &template["spec"]["initContainers"][0]["env"][0]["valueFrom"]["secretKeyRef"];
        let token = secret_value(sandbox, &beside(&auth["name"]), auth["key"].as_str().unwrap()).await;
        let table =
            secret_value(sandbox, &beside(&template["spec"]["volumes"][0]["secret"]["secretName"]), "table.json.gz")
                .await;

        let [traffic, access, admin] = [(); 3].map(|()| Port::reserve().unwrap());
        let mut command = Command::from(sandbox.command(&binary("flaregate-proxy").unwrap()));
        command.env("PROXY_AUTH_TOKEN", String::from_utf8(token).unwrap()).args(["--threads=1", "--log-level=error"]);
        command.arg("--stored-table").arg(sandbox.write_file(&format!("{name}.table"), table));
        for (flag, port) in [("bind", &traffic), ("access-bind", &access), ("admin-bind", &admin)] {
            command.arg(format!("--{flag}-address={}", port.address()));
        }
        let process = command.kill_on_drop(true).spawn().unwrap();

        let pod = Manifest(template.clone())
            .merge(json!({"apiVersion": "v1", "kind": "Pod"}))
            .name(name)
            .namespace(namespace);
        sandbox.apply(pod.set("/spec/initContainers/0/ports/0/containerPort", admin.address().port())).await.ok();
        let address = json!({"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]});
        sandbox.patch_status("Pod", &format!("{namespace}/{name}"), address).await;
        Self { traffic, access, admin, process }
    }

    /// Waits until a request for `address`, a host and a path, gets the origin's answer or else this status.
    async fn answers(&self, address: &str, expected: &str) {
        answers(self.traffic.address(), address, expected).await;
    }
}

async fn answers(port: SocketAddr, address: &str, expected: &str) {
    let (host, path) = address.split_at(address.find('/').unwrap());
    eventually(&format!("{address} to give {expected}"), async || {
        let answer = client().get(format!("http://{port}{path}")).header("host", host).send().await?;
        let got =
            if answer.status().is_success() { answer.text().await? } else { answer.status().as_u16().to_string() };
        ensure!(got == expected, "it gives {got}");
        Ok(())
    })
    .await;
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}
