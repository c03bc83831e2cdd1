//! Whether the connectors have applied the document. One that rejects it keeps the old one, and tells only Cloudflare.

use std::time::Duration;

use tokio::time::Instant;

use crate::cloudflare::{RemoteConnector, TunnelApi};
use crate::control::Pass;
use crate::control::conditions::Verdict;

const APPLIED: &str = "ConfigurationApplied";
/// How long connectors get to apply a document before they are asked about.
const GRACE: Duration = Duration::from_secs(15);
const RECHECK: Duration = Duration::from_secs(60);

/// What a check is about: the document's version, the Deployment's generation, and how many of its pods are ready.
pub type Situation = (i64, Option<i64>, i32);

#[derive(Clone, Default)]
pub struct Uptake {
    /// The last situation in which every connector had the document.
    confirmed: Option<Situation>,
    /// The one to check next, and when. Later writes do not put that off.
    awaited: Option<(Situation, Instant)>,
    /// None until the first check.
    pub verdict: Option<Verdict>,
}

impl Uptake {
    /// Costs one call some time after each change, and one a minute while connectors are behind.
    pub async fn follow(&mut self, pass: &Pass, tunnel: &TunnelApi, now: Situation) {
        if now.2 == 0 {
            // Other conditions say that no pod is ready, and none is left that could be behind.
            return *self = Self { verdict: Some(judge(pass, &[], now.0)), ..Self::default() };
        }
        if let Some((situation, _)) = self.awaited.take_if(|(_, due)| *due <= Instant::now()) {
            // A call that did not work leaves the last verdict as it is.
            let listed = tunnel.api.connectors(&tunnel.account, &tunnel.id).await;
            let listed = listed.inspect_err(|error| tracing::warn!(%error, "the connectors could not be listed"));
            let verdict = listed.ok().map(|connectors| judge(pass, &connectors, situation.0));
            match &verdict {
                Some(Verdict { holds: true, .. }) => self.confirmed = Some(situation),
                _ => self.awaited = Some((now, Instant::now() + RECHECK)),
            }
            self.verdict = verdict.or(self.verdict.take());
        }
        if self.confirmed != Some(now) || self.awaited.is_some() {
            let (_, due) = self.awaited.get_or_insert((now, Instant::now() + GRACE));
            pass.look_again(*due - Instant::now());
        }
    }
}

fn judge(pass: &Pass, connectors: &[RemoteConnector], version: i64) -> Verdict {
    let behind = connectors.iter().filter(|connector| connector.config_version < Some(version)).count();
    pass.context.metrics.stale_connectors(pass.kind, &pass.key, Some(behind));
    if behind == 0 {
        return Verdict::holds(APPLIED, APPLIED);
    }
    let message = format!(
        "{behind} of {} connectors have not applied the tunnel's configuration, and still serve an older one. Fix: \
         look in their logs for \"Failed to update ingress\", and correct what it names",
        connectors.len()
    );
    Verdict::fails(APPLIED, "ConnectorsBehind", message)
}
