//! The chart with real pods. `make test-cluster` builds and loads the images, and runs these.
#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod quickstart;
mod release;
mod traffic;

use anyhow::Result;
use flaregate_tests::pods::{self, Installation};
use flaregate_tests::sandbox::eventually;
use serde_json::Value;

/// Applies [`pods::site`], waits until its origin answers, and returns its URL.
async fn publish(installation: &Installation, name: &str) -> String {
    installation.apply(pods::site(name)).await.ok();
    installation.wait_until_ready("CloudflareTunnel", &format!("{name}/t")).await;
    let url = format!("http://{name}.example.com");
    wait_for_origin(installation, &url, "web").await;
    url
}

async fn wait_for_origin(installation: &Installation, url: &str, origin: &str) -> Value {
    eventually(&format!("{origin} to answer for {url}"), async || -> Result<Value> {
        let seen = installation.visitor().get(url).await?;
        anyhow::ensure!(seen["name"] == origin, "{seen}");
        Ok(seen)
    })
    .await
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
