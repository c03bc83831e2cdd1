//! What members of staff notice of changes to their login: nothing.

use std::cell::Cell;
use std::time::Duration;

use flaregate_tests::cloudflare::Fault;
use serde_json::json;

use super::*;

const ROUTES: usize = 20;
const HOSTS_EACH: usize = 10;

fn hostnames(route: usize) -> Vec<String> {
    (0..HOSTS_EACH).map(|index| format!("h{route}-{index}.example.com")).collect()
}

#[tokio::test]
async fn two_hundred_hosts_lose_no_request_to_a_policy_edit_a_rotation_or_an_outage_of_the_api() {
    let robots = fixture::access_policy().name("robots").spec(
        "{decision: non_identity, include: [{serviceToken: {name: ci}}], \
          serviceTokens: [{name: ci, duration: 10h, secretRef: {name: ci}}]}",
    );
    let routes = (0..ROUTES).map(|index| {
        let route = fixture::route().name(&format!("r{index}")).set("/spec/hostnames", hostnames(index));
        route.annotation("cfgate.io/access-policies", "staff, robots")
    });
    let objects = [fixture::access_policy(), robots].into_iter().chain(routes).collect();
    let RunningTunnel { sandbox, edge, visitor, connector: _running } =
        &RunningTunnel::with(fixture::tunnel(), objects).await;
    let mut members = Vec::new();
    for index in 0..ROUTES {
        sandbox.wait_for_reason("HTTPRoute", &format!("r{index}"), "AccessProtected", "Protected").await;
        for host in hostnames(index) {
            let jwt = edge.jwt(&sandbox.account.app_covering(&host, "/").unwrap().aud).await;
            let (member, url) = (visitor.with_jwt(&jwt), format!("https://{host}/"));
            answers(&member, &url, 200).await;
            members.push((member, url));
        }
    }

    let rounds = Cell::new(0);
    let steady_requests = async {
        loop {
            for (member, url) in &members {
                assert_eq!(member.status(url).await.unwrap(), 200, "{url}");
            }
            assert_eq!(visitor.status(&members[0].1).await.unwrap(), 403);
            rounds.set(rounds.get() + 1);
        }
    };
    let whole_round = async || {
        let start = rounds.get();
        while rounds.get() < start + 2 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let changes = async {
        sandbox.cloudflare.clear_calls();
        sandbox.patch("CloudflareAccessPolicy", "staff", json!({"spec": {"sessionDuration": "1h"}})).await;
        let is_current = |policy: &serde_json::Value| policy["status"]["observedGeneration"] == 2;
        sandbox.wait_for("CloudflareAccessPolicy", "staff", is_current).await;
        whole_round().await;

        let old = sandbox.get("Secret", "ci").await["data"].take();
        sandbox.delete("Secret", "ci").await;
        sandbox.wait_for("Secret", "ci", |secret| secret["data"].is_object() && secret["data"] != old).await;
        whole_round().await;

        let outage = sandbox.cloudflare.when_calling("access").always(Fault::Status(502));
        sandbox.operator().restart().await;
        sandbox.wait_for_reason("HTTPRoute", "r0", "AccessProtected", "ProtectedAsLastVerified").await;
        whole_round().await;
        outage.clear();

        let outage = sandbox.cloudflare.when_calling("").always(Fault::Status(502));
        sandbox.operator().restart().await;
        eventually("the operator to meet the outage", async || {
            ensure!(outage.hits() > 3);
            Ok(())
        })
        .await;
        whole_round().await;
        outage.clear();
        sandbox.wait_for_reason("HTTPRoute", "r0", "AccessProtected", "Protected").await;
        whole_round().await;
    };
    tokio::select! {
        () = steady_requests => {}
        () = changes => {}
    }
    let writes = ["access/policies", "rotate", "configurations"].map(|path| sandbox.cloudflare.count_writes(path));
    assert!(writes[0] > 0 && writes[1] > 0 && writes[2] == 0, "{writes:?}");
    println!("{} requests, none lost", rounds.get() * members.len());
}
