//! A tunnel's secret, its name, its deletion and its document.

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_operator::cloudflare::{Error, RemoteTunnel};
use flaregate_operator::tunnel::configuration::managed;
use flaregate_shared::model::origin::{CA_POOL_FILE, JwtCheck, OriginRequest};
use flaregate_shared::routing::{Document, IngressRule};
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
        },
    };
    document.ingress.insert(0, rule.clone());
    api.put_tunnel_document(account, &id, &document).await?;
    let bad = Document { ingress: vec![rule], ..document.clone() };
    refused("a document without a catch-all", api.put_tunnel_document(account, &id, &bad).await, &[1056])?;
    let stored = api.tunnel_document(account, &id).await?;
    ensure!(managed(&stored) == managed(&json!(document)), "{} came back as {stored}", json!(document));
    Ok(())
}
