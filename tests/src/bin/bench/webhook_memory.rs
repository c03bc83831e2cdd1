//! The resident memory of the built webhook, watching a real API server.

use anyhow::{Result, ensure};
use flaregate_tests::sandbox::{Sandbox, eventually};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use crate::admission::{MANY_ROUTES, platform, route};
use crate::scorecard::Scorecard;
use crate::usage::mebibytes;

/// A debug build only shows that the benchmark works.
const ROUTES: usize = if cfg!(debug_assertions) { 200 } else { MANY_ROUTES };
const CONCURRENT_WRITES: usize = 16;

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let sandbox = Sandbox::builder().without_operator().webhook_flag("--shutdown-delay=0s").try_start().await?;
    let webhook = sandbox.webhook();
    scorecard.at_most("idle", mebibytes(webhook.pid(), "VmRSS")?, "MiB", 24.0);
    scorecard.note("idle, without the pages of the binary", mebibytes(webhook.pid(), "RssAnon")?, "MiB");

    sandbox.apply(platform()).await.into_result()?;
    let writes = stream::iter(0..ROUTES).map(|index| create_route(&sandbox, index));
    writes.buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;
    eventually("the webhook to see the last route", async || {
        let output = sandbox.dry_run(route(ROUTES - 1).name("twin")).await;
        ensure!(!output.warnings.is_empty(), "{output}");
        Ok(())
    })
    .await;
    scorecard.at_most(
        &format!("peak while admitting {ROUTES} routes"),
        mebibytes(webhook.pid(), "VmHWM")?,
        "MiB",
        48.0,
    );

    webhook.restart().await;
    scorecard.at_most(
        &format!("peak while starting with {ROUTES} routes"),
        mebibytes(webhook.pid(), "VmHWM")?,
        "MiB",
        48.0,
    );
    Ok(())
}

/// With a status like the operator's, since the cache holds that too.
async fn create_route(sandbox: &Sandbox, index: usize) -> Result<()> {
    let (api, route) = (sandbox.api("HTTPRoute", "default"), route(index).0);
    let condition = |name: &str| {
        json!({
            "type": name, "status": "True", "reason": name, "message": "The route is served through the tunnel",
            "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    let status = json!({"status": {"parents": [{
        "parentRef": route["spec"]["parentRefs"][0],
        "controllerName": "cfgate.io/cloudflare-tunnel-controller",
        "conditions": [condition("Accepted"), condition("ResolvedRefs")],
    }]}});
    let created = api.create(&PostParams::default(), &serde_json::from_value(route)?).await?;
    api.patch_status(&created.metadata.name.unwrap_or_default(), &PatchParams::default(), &Patch::Merge(status))
        .await?;
    Ok(())
}
