//! Connectors come and go, and the stand-in's API reports what they really do.

use std::time::Duration;

use anyhow::Context;
use flaregate_tests::cloudflare::{Account, Tunnel, Zone};
use flaregate_tests::edge::{BareConnector, echo};
use flaregate_tests::sandbox::{consistently, example_cloudflare};
use http::{Method, Version};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const PROTOCOLS: [&str; 2] = ["quic", "http2"];

fn over(protocol: &str) -> [(&str, &str); 1] {
    [("TUNNEL_TRANSPORT_PROTOCOL", protocol)]
}

fn always(service: &str) -> Value {
    json!({"ingress": [{"service": service}]})
}

/// A tunnel at `name`.example.com that answers with one status.
fn publish(account: &Account, zone: &Zone, name: &str, status: u16) -> Tunnel {
    let tunnel = account.add_tunnel(name);
    account.set_tunnel_document(&tunnel.id, always(&format!("http_status:{status}")));
    let name = format!("{name}.example.com");
    zone.create_record(json!({"type": "CNAME", "name": name, "content": tunnel.domain(), "proxied": true}));
    tunnel
}

async fn connect(edge: &Edge, tunnel: &Tunnel, protocol: &str) -> Connector {
    let connector = edge.spawn_cloudflared(&tunnel.token(), &over(protocol)).await.unwrap();
    connector.registered().await.unwrap();
    connector
}

async fn replaces_a_pod_with_no_failed_request(mode: Mode) {
    let RunningTunnel { sandbox, edge, visitor, connector: old } = &RunningTunnel::start(mode).await;
    let mut call = visitor.converse(APP, Version::HTTP_11).await.unwrap();
    let _new = edge.run_pod(sandbox, CONNECTORS).await;
    let connectors = || sandbox.account.tunnel_named("t").unwrap().connectors().len();
    assert_eq!(connectors(), 2);

    old.terminate();
    consistently(Duration::from_secs(1), "requests to be served", async || {
        call.say("still here").await?;
        visitor.get(APP).await.map(drop)
    })
    .await;
    eventually("it to unregister", async || (connectors() == 1).then_some(()).context("it is listed")).await;
    assert!(old.is_running());
    call.finish().await.unwrap();
    assert!(old.wait_for_exit().await.success());
    visitor.get(APP).await.unwrap();
}

#[tokio::test]
async fn a_stopping_pod_finishes_its_requests_over_quic() {
    replaces_a_pod_with_no_failed_request(Mode::Quic).await;
}

#[tokio::test]
async fn a_stopping_pod_finishes_its_requests_through_the_proxy() {
    replaces_a_pod_with_no_failed_request(Mode::Proxied).await;
}

#[tokio::test]
async fn the_api_lists_the_version_that_each_connector_has_applied() {
    let (cloudflare, account, zone) = example_cloudflare();
    let (app, other) = (publish(&account, &zone, "app", 201), publish(&account, &zone, "other", 202));
    let edge = Edge::start(&account, &zone).await.unwrap();
    let connectors =
        tokio::join!(connect(&edge, &app, "quic"), connect(&edge, &app, "http2"), connect(&edge, &other, "quic"));
    let lists = async |expected: &[u64]| {
        eventually(&format!("the versions {expected:?}"), async || {
            let path = account.path(&format!("cfd_tunnel/{}/connections", app.id));
            let listed = cloudflare.dashboard(Method::GET, &path, Value::Null).unwrap();
            ensure!(listed.as_array().unwrap().iter().map(|it| &it["config_version"]).eq(expected), "{listed}");
            Ok(())
        })
        .await;
    };
    lists(&[1, 1]).await;
    assert_eq!(edge.visitor().status("https://other.example.com").await.unwrap(), 202);

    // The API takes this document, and only a connector can find that the file is missing.
    let rule = json!({"service": "https://origin.test", "originRequest": {"caPool": "/etc/missing.pem"}});
    account.set_tunnel_document(&app.id, json!({"ingress": [rule]}));
    for connector in [&connectors.0, &connectors.1] {
        eventually("the refusal", async || connector.log().contains("missing.pem").then_some(()).context("none")).await;
    }
    lists(&[1, 1]).await;
    assert_eq!(edge.visitor().status(APP).await.unwrap(), 201);

    account.set_tunnel_document(&app.id, always("http_status:203"));
    lists(&[3, 3]).await;
    assert_eq!(edge.visitor().status(APP).await.unwrap(), 203);

    assert!(connectors.0.stop().await.success());
    lists(&[3]).await;
    // One that vanishes stays listed.
    connectors.1.kill().await;
    answers(&edge.visitor(), APP, 530).await;
    lists(&[3]).await;
}

#[tokio::test]
async fn a_new_secret_keeps_out_new_connections_only() {
    let (_, account, zone) = example_cloudflare();
    let tunnel = publish(&account, &zone, "app", 201);
    let edge = Edge::start(&account, &zone).await.unwrap();
    let _earlier = connect(&edge, &tunnel, "http2").await;
    account.rotate_tunnel_secret(&tunnel.id);
    for protocol in PROTOCOLS {
        let late = edge.spawn_cloudflared(&tunnel.token(), &over(protocol)).await.unwrap();
        let is_refused = async || late.log().contains("Invalid tunnel secret").then_some(()).context(late.log());
        eventually("the refusal", is_refused).await;
    }
    assert_eq!(account.tunnel(&tunnel.id).unwrap().connectors().len(), 1);
    assert_eq!(edge.visitor().status(APP).await.unwrap(), 201);

    account.delete_tunnel(&tunnel.id);
    answers(&edge.visitor(), APP, 530).await;
}

#[tokio::test]
async fn a_bare_connector_judges_documents_and_gets_targets_as_they_were_sent() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, echo::router("origin".into())).into_future());
    for protocol in PROTOCOLS {
        let cloudflared = BareConnector::start(&over(protocol)).await;
        let visitor = cloudflared.edge.visitor();
        assert_eq!(visitor.status(APP).await.unwrap(), 503);

        cloudflared.edge.expose_as("origin.test", [80], origin);
        assert_eq!(cloudflared.offer(&always("http://origin.test").to_string()).await, Ok(()));
        let reason = cloudflared.offer(&always("http_status:99").to_string()).await.unwrap_err();
        assert!(reason.contains(if protocol == "quic" { "status code" } else { "log" }), "{reason}");
        for target in ["//a//b", "/a/../b/./c", "/a%2Fb/%2e%2E/c;d?e=%zz&f", "/a?"] {
            assert_eq!(visitor.get(&format!("{APP}{target}")).await.unwrap()["target"], target, "over {protocol}");
        }
    }
}

#[tokio::test]
async fn cloudflared_sees_no_network_but_loopback() {
    let cloudflared = BareConnector::start(&[]).await;
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", cloudflared.pid())).unwrap();
    assert_eq!(read("comm"), "cloudflared\n");
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
    assert_ne!(namespace(&cloudflared.pid().to_string()), namespace("self"));
    assert!(read("net/route").lines().skip(1).all(|route| route.starts_with("lo")), "{}", read("net/route"));
}

#[tokio::test]
async fn a_websocket_carries_a_tcp_origins_bytes() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    for protocol in PROTOCOLS {
        let cloudflared = BareConnector::start(&over(protocol)).await;
        cloudflared.edge.expose_as("origin.test", [22], listener.local_addr().unwrap());
        cloudflared.offer(&always("ssh://origin.test").to_string()).await.unwrap();
        let mut socket = cloudflared.edge.visitor().websocket(APP).await.unwrap();
        let (mut origin, _) = listener.accept().await.unwrap();

        // Binary frames of one byte. A client's has a mask, here of zeros.
        socket.write_all(&[0x82, 0x81, 0, 0, 0, 0, b'?']).await.unwrap();
        assert_eq!(origin.read_u8().await.unwrap(), b'?');
        origin.write_u8(b'!').await.unwrap();
        let mut frame = [0; 3];
        socket.read_exact(&mut frame).await.unwrap();
        assert_eq!(frame, [0x82, 1, b'!']);
    }
}

#[tokio::test]
async fn extra_arguments_of_either_command_are_put_where_cloudflared_takes_them() {
    let arguments = "[--max-active-flows, '100', --no-tls-verify, --loglevel=info, -p, http2, --grace-period, 10s]";
    let tunnel = fixture::tunnel().spec(&format!("{{cloudflared: {{extraArgs: {arguments}}}}}"));
    let site = RunningTunnel::with(tunnel, vec![fixture::route()]).await;
    assert_eq!(site.connector.protocol().await, "http2");
    answers(&site.visitor, APP, 200).await;
}
