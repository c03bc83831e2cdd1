//! A tunnel's secret, its name, its deletion, its document and its private routes.

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_operator::cloudflare::{Call, Error, RemoteTunnel, StoredDocument};
use flaregate_operator::document::managed;
use flaregate_shared::model::origin::{CA_POOL_FILE, JwtCheck, OriginRequest};
use flaregate_shared::model::tuning::Tuning;
use flaregate_shared::routing::{Document, IngressRule};
use http::Method;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::scratch::{Scratch, refused};

fn new_secret() -> SecretString {
    STANDARD.encode(rand::random::<[u8; 32]>()).into()
}

async fn create(scratch: &Scratch, purpose: &str) -> Result<RemoteTunnel, Error> {
    scratch.api.create_tunnel(&scratch.account, &scratch.name(purpose), &new_secret()).await
}

pub async fn our_secret_comes_back_in_a_stable_token(scratch: &Scratch) -> Result<()> {
    let (Scratch { api, account, .. }, secret) = (scratch, new_secret());
    let tunnel = api.create_tunnel(account, &scratch.name("secret"), &secret).await?;
    let token = api.connector_token(account, &tunnel.id).await?;
    // The decoders' errors could quote the token.
    let decoded = STANDARD.decode(token.expose_secret()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let fields: Value = decoded.ok_or_else(|| anyhow!("the token is not JSON in base64"))?;
    ensure!(fields["s"] == secret.expose_secret(), "the token holds another secret than the one that was sent");
    let again = api.connector_token(account, &tunnel.id).await?;
    ensure!(again.expose_secret() == token.expose_secret(), "the token differs from one read to the next");

    api.set_tunnel_secret(account, &tunnel.id, &new_secret()).await?;
    let rotated = api.connector_token(account, &tunnel.id).await?;
    ensure!(rotated.expose_secret() != token.expose_secret(), "a new secret left the token as it was");
    Ok(())
}

pub async fn a_name_is_taken_until_its_tunnel_is_deleted(scratch: &Scratch) -> Result<()> {
    let Scratch { api, account, .. } = scratch;
    let tunnel = create(scratch, "name").await?;
    ensure!(api.tunnel_named(account, &tunnel.name).await?.as_ref() == Some(&tunnel), "it is not found by its name");
    refused("a second tunnel of one name", create(scratch, "name").await, &[1013])?;

    api.delete_tunnel(account, &tunnel.id).await?;
    ensure!(api.tunnel(account, &tunnel.id).await?.is_none(), "a deleted tunnel is found by its id");
    ensure!(api.tunnel_named(account, &tunnel.name).await?.is_none(), "a deleted tunnel is found by its name");
    api.delete_tunnel(account, &tunnel.id).await?;
    ensure!(create(scratch, "name").await?.id != tunnel.id, "the deleted tunnel came back");
    let unknown = api.tunnel(account, "00000000-0000-4000-8000-000000000000").await?;
    ensure!(unknown.is_none(), "an unknown id gave {unknown:?}");
    Ok(())
}

pub async fn a_document_reads_back_as_written_and_a_bad_one_is_refused(scratch: &Scratch) -> Result<()> {
    let Scratch { api, account, .. } = scratch;
    let id = create(scratch, "document").await?.id;
    let first = api.tunnel_document(account, &id).await?;
    ensure!(managed(&first).is_none(), "a new tunnel has the document {first}");

    let mut document = Document::overloaded();
    document.origin_request = OriginRequest { connect_timeout: Some(10), h2c_origin: Some(true), ..Default::default() };
    let rule = IngressRule {
        hostname: Some(scratch.host("document")),
        path: Some(r"^/a\.b(/|$)".into()),
        service: "https://web.default.svc.cluster.local:443".into(),
        origin_request: OriginRequest {
            connect_timeout: Some(90),
            no_tls_verify: Some(false),
            http2_origin: Some(true),
            h2c_origin: Some(false),
            http_host_header: Some("web.internal".into()),
            origin_server_name: Some("web.internal".into()),
            ca_pool: Some(CA_POOL_FILE),
            access: Some(JwtCheck::new("team", &"0".repeat(64))),
            tuning: Tuning {
                tls_timeout: Some(5),
                tcp_keep_alive: Some(60),
                keep_alive_timeout: Some(120),
                keep_alive_connections: Some(10),
                match_sni_to_host: Some(true),
                disable_chunked_encoding: Some(true),
                no_happy_eyeballs: Some(true),
            },
        },
    };
    document.ingress.insert(0, rule.clone());
    let earlier = api.put_tunnel_document(account, &id, &Document::overloaded()).await?;
    let version = api.put_tunnel_document(account, &id, &document).await?;
    ensure!(earlier.is_some() && version > earlier, "two writes gave the versions {earlier:?} and {version:?}");
    let bad = Document { ingress: vec![rule], ..document.clone() };
    refused("a document without a catch-all", api.put_tunnel_document(account, &id, &bad).await, &[1056])?;
    let StoredDocument { config: stored, version: read } = api.stored_document(account, &id).await?;
    ensure!(read == version, "version {version:?} was read as {read:?}");
    ensure!(managed(&stored) == managed(&json!(document)), "{} came back as {stored}", json!(document));
    Ok(())
}

pub async fn a_local_tunnel_says_so_and_a_new_one_has_no_connectors(scratch: &Scratch) -> Result<()> {
    let (Scratch { api, account, .. }, name) = (scratch, scratch.name("local"));
    let call = Call::new(Method::POST, "tunnels", &["accounts", account, "cfd_tunnel"]);
    let local: RemoteTunnel = api.call(call.json(&json!({"name": name, "config_src": "local"}))).await?;
    for (tunnel, is_local) in [(local, true), (create(scratch, "remote").await?, false)] {
        for found in [api.tunnel(account, &tunnel.id).await?, api.tunnel_named(account, &tunnel.name).await?] {
            ensure!(found.as_ref().map(RemoteTunnel::is_local) == Some(is_local), "{} reads as {found:?}", tunnel.name);
        }
        ensure!(api.connectors(account, &tunnel.id).await?.is_empty(), "{} has connectors", tunnel.name);
    }
    Ok(())
}

pub async fn a_private_route_is_listed_and_keeps_its_tunnel(scratch: &Scratch) -> Result<()> {
    let Scratch { api, account, .. } = scratch;
    let id = create(scratch, "routes").await?.id;
    // One address of the range for documentation, which no network uses.
    let network = format!("2001:db8::{:x}/128", rand::random_range(1..=u16::MAX));
    let hostname = format!("{}.internal", scratch.name("route"));
    for (field, destination) in [("network", &network), ("hostname", &hostname)] {
        let body = json!({field: destination, "tunnel_id": id, "comment": scratch.mark});
        api.call::<Value>(scratch.route_call(Method::POST, destination, None).json(&body)).await?;
    }
    let routes = api.private_routes(account, &id).await?;
    ensure!(routes.iter().map(|route| &route.destination).eq([&network, &hostname]), "the routes are {routes:?}");
    refused("deleting a tunnel with routes", api.delete_tunnel(account, &id).await, &[1023])?;

    scratch.delete_routes(&id).await?;
    ensure!(api.private_routes(account, &id).await?.is_empty(), "a deleted route is listed");
    Ok(api.delete_tunnel(account, &id).await?)
}
