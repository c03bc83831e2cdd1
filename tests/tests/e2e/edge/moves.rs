//! What visitors notice of a hostname's move to another tunnel: nothing.

use std::cell::Cell;

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_move_between_tunnels_that_route_by_themselves_loses_no_request() {
    let to_new_gateway = fixture::route().set("/spec/parentRefs/0/name", "gw2");
    moves_without_loss(Mode::Quic, to_new_gateway, ("HTTPRoute", "web")).await;
}

#[tokio::test]
async fn nor_does_one_between_tunnels_with_the_proxy() {
    let to_new_tunnel = fixture::gateway().annotation("cfgate.io/tunnel-ref", "t2");
    moves_without_loss(Mode::Proxied, to_new_tunnel, ("Gateway", "gw")).await;
}

/// `edit` moves app.example.com to `t2`, which has no pod yet. The status of `kind` and `name` says how that goes.
async fn moves_without_loss(mode: Mode, edit: Manifest, (kind, name): (&str, &str)) {
    let RunningTunnel { sandbox, edge, visitor, connector: old } = &RunningTunnel::start(mode).await;
    let tunnel = mode.tunnel().name("t2").set("/spec/tunnel/name", "t2");
    let gateway = fixture::gateway().name("gw2").annotation("cfgate.io/tunnel-ref", "t2");
    sandbox.apply([tunnel, gateway, fixture::dns().name("d2").spec("tunnelRef: {name: t2}")]).await.ok();
    sandbox.wait_until_ready("CloudflareDNS", "d2").await;
    let record = || sandbox.zone.record("CNAME", "app.example.com").unwrap();
    let before = record();

    let requests = Cell::new(0);
    let steady_requests = async {
        loop {
            assert_eq!(visitor.status(APP).await.unwrap(), 200, "request {}", requests.get());
            requests.set(requests.get() + 1);
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    let shows = async |text: &str, expected: bool| {
        sandbox.wait_for(kind, name, |object| json!(object["status"]).to_string().contains(text) == expected).await;
    };
    let the_move = async {
        sandbox.apply(edit).await.ok();
        shows("WaitingForDNS", true).await;
        sandbox.wait_for_reason("CloudflareDNS", "d2", "Ready", "Moving").await;
        sandbox.operator().restart().await;
        assert_eq!(record(), before);

        let new = edge.run_pod(sandbox, "t2-cloudflared").await;
        sandbox.roll_out("t2-cloudflared").await;
        shows("RecordsMoved", false).await;
        sandbox.wait_for("CloudflareTunnel", "t", |tunnel| tunnel["status"]["connectedRouteCount"] == 0).await;
        old.stop().await;
        answers(visitor, APP, 200).await;
        drop(new);
    };
    tokio::select! {
        () = steady_requests => {}
        () = the_move => {}
    }
    assert_eq!((record().id, record().content), (before.id, sandbox.account.tunnel_named("t2").unwrap().domain()));
    println!("{} requests, none lost", requests.get());
}
