//! What a review costs over one kept-alive TLS connection.
//!
//! The webhook's own server runs here, with two copies of its router on caches of different sizes, beside handlers
//! that allow everything. Requests to them take turns, so that the load of the machine falls on all alike.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use flaregate_shared::watch::Cache;
use flaregate_shared::{Kind, Object, Snapshot};
use flaregate_tests::sandbox::{Authority, Manifest, Port, fixture};
use flaregate_webhook::admission::{MissingGrant, Reviewer};
use flaregate_webhook::metrics::Metrics;
use flaregate_webhook::server::{BoundedBody, Certificate, Server};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use kube::api::DynamicObject;
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;

use crate::scorecard::Scorecard;

pub const MANY_ROUTES: usize = 10_000;
const FEW_ROUTES: usize = 100;
/// Enough that no tunnel comes near its limit of 1,000 rules.
const TUNNELS: usize = 20;
const ROUNDS: usize = if cfg!(debug_assertions) { 300 } else { 5000 };
const PATHS: [&str; 4] = ["/bare/allow", "/bare/allow-unread", "/few/validate", "/many/validate"];

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let authority = Authority::new()?;
    let (address, server) = start_server(&authority).await?;
    let mut connection = connect(address, &authority).await?;
    ensure_the_rules_run(&mut connection).await?;

    let created = route(MANY_ROUTES);
    let updated = route(0).annotation("cfgate.io/origin-connect-timeout", "10s");
    let listed = dns(0).name("new").spec("source: {explicit: [{hostname: www.example.com}]}");
    for (name, body) in [
        ("new HTTPRoute", review(created, None)),
        ("changed HTTPRoute", review(updated, Some(route(0)))),
        ("new CloudflareDNS", review(listed, None)),
    ] {
        let [allow, allow_unread, few, many] = medians(&mut connection, &body).await?;
        println!(" {name}, a review of {} bytes; medians of {ROUNDS} round trips", body.len());
        scorecard.note("always allow, decoding the review with kube's types", allow, "µs");
        scorecard.note("always allow, reading only the uid", allow_unread, "µs");
        scorecard.note(&format!("review, {FEW_ROUTES} routes cached"), few, "µs");
        scorecard.note(&format!("review, {MANY_ROUTES} routes cached"), many, "µs");
        scorecard.at_most("slower review / always allow", few.max(many) / allow, "times", 2.0);
        scorecard.note("slower review / always allow, reading only the uid", few.max(many) / allow_unread, "times");
        scorecard.at_most(&format!("{MANY_ROUTES} routes / {FEW_ROUTES} routes"), many / few, "times", 1.5);
    }
    server.abort();
    Ok(())
}

/// Everything but the routes: a class, a Service, and tunnels with a Gateway and a CloudflareDNS each.
pub fn platform() -> Vec<Manifest> {
    let per_tunnel = (0..TUNNELS).flat_map(|index| {
        let tunnel = format!("t{index}");
        let gateway = fixture::gateway().name(&format!("gw{index}")).annotation("cfgate.io/tunnel-ref", &tunnel);
        [fixture::tunnel_named(&tunnel), gateway, dns(index)]
    });
    [fixture::class(), fixture::service()].into_iter().chain(per_tunnel).collect()
}

fn dns(index: usize) -> Manifest {
    fixture::dns().name(&format!("d{index}")).set("/spec/tunnelRef/name", format!("t{index}"))
}

pub fn route(index: usize) -> Manifest {
    let parent = json!({
        "group": "gateway.networking.k8s.io", "kind": "Gateway", "name": format!("gw{}", index % TUNNELS),
    });
    let rule = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": [{"group": "", "kind": "Service", "name": "web", "port": 80, "weight": 1}],
    });
    fixture::route_for(&format!("app-{index}"), &format!("app-{index}.example.com"))
        .label("app.kubernetes.io/name", &format!("app-{index}"))
        .merge(json!({"spec": {"parentRefs": [parent], "rules": [rule]}}))
}

/// A review as an API server sends it after `kubectl apply`.
fn review(object: Manifest, old: Option<Manifest>) -> Bytes {
    fn field_set(value: &Value) -> Value {
        value.as_object().into_iter().flatten().map(|(name, field)| (format!("f:{name}"), field_set(field))).collect()
    }
    let stored = |manifest: Manifest| {
        let applied = manifest.0.to_string();
        let manifest = manifest.annotation("kubectl.kubernetes.io/last-applied-configuration", &applied);
        let (uid, time) = ("22222222-2222-2222-2222-222222222222", "2026-01-01T00:00:00Z");
        let managed = json!({
            "manager": "kubectl-client-side-apply", "operation": "Update", "apiVersion": manifest.0["apiVersion"],
            "time": time, "fieldsType": "FieldsV1", "fieldsV1": field_set(&manifest.0),
        });
        let metadata = json!({"uid": uid, "generation": 1, "creationTimestamp": time, "managedFields": [managed]});
        manifest.merge(json!({"metadata": metadata})).0
    };
    let resource = kind_of(&object).map(Kind::resource);
    let kind = resource.as_ref().map(|it| json!({"group": it.group, "version": it.version, "kind": it.kind}));
    let resource = resource.map(|it| json!({"group": it.group, "version": it.version, "resource": it.plural}));
    let (operation, options) = if old.is_some() { ("UPDATE", "UpdateOptions") } else { ("CREATE", "CreateOptions") };
    let request = json!({
        "uid": "11111111-1111-1111-1111-111111111111",
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "name": object.0["metadata"]["name"], "namespace": "default", "operation": operation, "dryRun": false,
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
        "options": {"kind": options, "apiVersion": "meta.k8s.io/v1", "fieldManager": "kubectl-client-side-apply"},
        "object": stored(object), "oldObject": old.map(stored),
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string().into()
}

fn kind_of(manifest: &Manifest) -> Option<Kind> {
    Kind::WATCHED.into_iter().find(|kind| manifest.0["kind"] == kind.name())
}

fn reviewer(routes: usize, metrics: &Metrics) -> Result<Router> {
    let mut snapshot = Snapshot::default();
    for manifest in platform().into_iter().chain((0..routes).map(route)) {
        snapshot.insert(Object::decode(kind_of(&manifest).context("an unknown kind")?, &manifest.0)?);
    }
    // Only a missing grant leads to a live read, and none is missing.
    let client = kube::Client::try_from(kube::Config::new(format!("http://{}", Port::reserve()?.address()).parse()?))?;
    let no_policies = tokio::sync::watch::Sender::default().subscribe();
    Ok(Reviewer::new(client, Cache::detached(snapshot), MissingGrant::Deny, no_policies, metrics.clone())?
        .into_router())
}

/// The least that a webhook written with kube does.
async fn allow(body: BoundedBody) -> Json<Option<AdmissionReview<DynamicObject>>> {
    let review = serde_json::from_slice::<AdmissionReview<DynamicObject>>(&body.bytes).ok();
    Json(review.and_then(|review| Some(AdmissionResponse::from(&review.request?).into_review())))
}

/// The least that any webhook can do.
async fn allow_unread(body: BoundedBody) -> Json<Value> {
    #[derive(Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(Deserialize)]
    struct Request {
        uid: String,
    }
    let uid = serde_json::from_slice::<Review>(&body.bytes).ok().map(|review| review.request.uid);
    let response = json!({"uid": uid, "allowed": true});
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

async fn start_server(authority: &Authority) -> Result<(SocketAddr, tokio::task::JoinHandle<()>)> {
    let metrics = Metrics::register(&mut Default::default());
    let (folder, pair) = (tempfile::tempdir()?, authority.issue("localhost")?);
    let (chain_file, key_file) = (folder.path().join("tls.crt"), folder.path().join("tls.key"));
    std::fs::write(&chain_file, pair.certificate)?;
    std::fs::write(&key_file, pair.key)?;
    let server = Server {
        listener: TcpListener::bind("127.0.0.1:0").await?,
        certificate: Arc::new(Certificate::load(&chain_file, &key_file, metrics.certificate_expiry.clone())?),
        router: Router::new()
            .nest("/bare", Router::new().route("/allow", post(allow)).route("/allow-unread", post(allow_unread)))
            .nest("/few", reviewer(FEW_ROUTES, &metrics)?)
            .nest("/many", reviewer(MANY_ROUTES, &metrics)?),
        shutdown_delay: Duration::ZERO,
    };
    Ok((server.listener.local_addr()?, tokio::spawn(server.run(Default::default()))))
}

type Connection = SendRequest<Full<Bytes>>;

async fn connect(address: SocketAddr, authority: &Authority) -> Result<Connection> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.pem().as_bytes())?)?;
    let provider = CryptoProvider::get_default().context("no crypto provider")?.clone();
    let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let connector = TlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()));
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let stream = connector.connect("localhost".try_into()?, stream).await?;
    let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(sender)
}

/// The time that a round trip took, and the response in it.
async fn ask(connection: &mut Connection, path: &str, body: &Bytes) -> Result<(Duration, Value)> {
    let request = http::Request::post(path).header("content-type", "application/json").body(Full::new(body.clone()))?;
    connection.ready().await?;
    let started = Instant::now();
    let answer = connection.send_request(request).await?.into_body().collect().await?.to_bytes();
    Ok((started.elapsed(), serde_json::from_slice::<Value>(&answer)?["response"].take()))
}

/// Guards against measuring the short way out that a foreign route takes.
async fn ensure_the_rules_run(connection: &mut Connection) -> Result<()> {
    for (path, index) in [("/few/validate", FEW_ROUTES - 1), ("/many/validate", MANY_ROUTES - 1)] {
        let (_, response) = ask(connection, path, &review(route(index).name("twin"), None)).await?;
        ensure!(response["warnings"].to_string().contains(&format!("default/app-{index}")), "{path}: {response}");
    }
    Ok(())
}

/// In microseconds, for each of [`PATHS`].
async fn medians(connection: &mut Connection, body: &Bytes) -> Result<[f64; 4]> {
    let mut samples = PATHS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (path, samples) in PATHS.iter().zip(&mut samples) {
            let (took, response) = ask(connection, path, body).await?;
            ensure!(response["allowed"] == true && response["warnings"].is_null(), "{path}: {response}");
            samples.push(took);
        }
    }
    Ok(samples.map(|mut samples| samples.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() * 1e6))
}
