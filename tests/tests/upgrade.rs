//! From an earlier release's chart and image to the checkout's, with real pods. `make test-upgrade` runs this.

use std::time::Duration;

use anyhow::ensure;
use flaregate_tests::pods::{self, Installation};
use flaregate_tests::sandbox::{eventually, eventually_within, fixture};
use serde_json::json;

/// Each host with its answer. The mock edge has no login page, so a protected host answers 403.
const HOSTS: [(&str, u16); 3] = [("direct", 200), ("proxied", 200), ("private", 403)];

#[tokio::test]
async fn no_request_and_no_apply_is_lost() {
    let installation = Installation::empty().await;
    let chart = std::env::var("PREVIOUS_CHART").expect("run make test-upgrade");
    installation.install_chart(&chart, Some("previous"), json!({})).await.ok();
    let private = fixture::route_for("private", "private.example.com")
        .set("/spec/parentRefs/0/namespace", "direct")
        .annotation("cfgate.io/access-required", "direct/app");
    let application = fixture::access_application().set("/spec/targetRef/name", "private");
    let login = [fixture::access_policy(), application, private].map(|object| object.namespace("direct"));
    installation.apply([pods::site("direct"), pods::site("proxied"), login.into()].concat()).await.ok();
    installation.patch("CloudflareTunnel", "proxied/t", json!({"spec": {"proxy": {"enabled": true}}})).await;

    let visitor = installation.visitor();
    let visit = async || {
        for (host, expected) in HOSTS {
            let (status, body) = visitor.fetch(&format!("http://{host}.example.com")).await?;
            ensure!(status == expected, "{host} answers {status}: {body}");
        }
        Ok(())
    };
    // The pods of the release and of both tunnels, once none is starting or stopping.
    let settled_on = async |tag: &str| {
        eventually_within(Duration::from_secs(300), &format!("every pod to be of {tag}"), async || {
            let pods = installation.list("Pod").await;
            let image = format!("\"{}:{tag}\"", pods::REPOSITORY);
            let ours =
                Vec::from_iter(pods.iter().filter(|pod| pod["spec"].to_string().contains("localhost/flaregate:")));
            ensure!(ours.len() == 6 && ours.iter().all(|pod| pod["spec"].to_string().contains(&image)), "not yet");
            ensure!(pods.iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null()), "one is stopping");
            for namespace in ["direct", "proxied"] {
                installation.kubectl(&["rollout", "status", "deployment", "-n", namespace]).await.into_result()?;
            }
            Ok(())
        })
        .await
    };
    settled_on("previous").await;
    installation.wait_until_ready("CloudflareTunnel", "proxied/t").await;
    eventually("every host to answer", visit).await;

    let mut applies = 0;
    let upgrade = async {
        installation.install(json!({})).await.ok();
        settled_on("test").await;
        installation
            .patch(
                "HTTPRoute",
                "proxied/web",
                json!({"spec": {"hostnames": ["proxied.example.com", "new.example.com"]}}),
            )
            .await;
        eventually("the new operator to publish", async || visitor.get("http://new.example.com").await).await;
    };
    let under_applies = async { applies = installation.while_applying(upgrade).await };
    let rounds = pods::repeat_during(async || visit().await.unwrap(), under_applies).await;
    println!("None of {} requests and {applies} applies was lost.", rounds * HOSTS.len());
}
