//! The account and zone that a run may write to, the names that it uses there, and their removal.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flaregate_operator::base::{Fence, Metrics};
use flaregate_operator::cloudflare::{
    AccessObject, Api, Batch, Call, Cloudflare, Deletion, DnsRecord, Error, HttpTransport, RemoteApplication,
    RemotePolicy, RemoteTag, RemoteToken, RemoteTunnel,
};
use flaregate_shared::Hostname;
use http::Method;
use serde_json::Value;

pub struct Scratch {
    pub cloudflare: Arc<Cloudflare>,
    pub api: Api,
    pub account: String,
    pub zone: Hostname,
    pub zone_id: String,
    /// Random, and part of every name. Nothing without it is ever changed.
    pub mark: String,
}

fn variable(name: &str) -> Result<String> {
    let value = std::env::var(name).ok().map(|value| value.trim().to_owned());
    value
        .filter(|value| !value.is_empty())
        .with_context(|| format!("set {name}; docs/contributing/testing.md says to what"))
}

impl Scratch {
    pub async fn from_environment() -> Result<Self> {
        let url = variable("CLOUDFLARE_API_URL")?.parse().context("CLOUDFLARE_API_URL is no URL")?;
        let token = variable("CLOUDFLARE_API_TOKEN")?;
        let account = variable("CLOUDFLARE_ACCOUNT_ID")?;
        let Ok(zone) = variable("CLOUDFLARE_SCRATCH_ZONE")?.parse::<Hostname>() else {
            bail!("CLOUDFLARE_SCRATCH_ZONE is no DNS name");
        };
        let transport = Arc::new(HttpTransport::new()?);
        let cloudflare = Cloudflare::new(transport, url, Duration::from_secs(30), Fence::open(), Metrics::default());
        let api = cloudflare.api(token.into(), "environment");
        let own = api.zones_named(&zone).await?.into_iter().find(|found| found.is_in(&account));
        let zone_id = own.with_context(|| format!("the token sees no zone {zone} in that account"))?.id;
        let mark = format!("flaregate-{}", hex::encode(rand::random::<[u8; 6]>()));
        Ok(Self { cloudflare, api, account, zone, zone_id, mark })
    }

    pub fn name(&self, purpose: &str) -> String {
        format!("{}-{purpose}", self.mark)
    }

    pub fn host(&self, purpose: &str) -> String {
        format!("{}.{}", self.name(purpose), self.zone)
    }

    /// The records whose names hold `part`.
    pub async fn records(&self, part: &str) -> Result<Vec<DnsRecord>> {
        let mut records = self.api.dns_records(&self.zone_id).await?;
        records.retain(|record| record.name.to_lowercase().contains(part));
        Ok(records)
    }

    pub async fn write(&self, batch: Batch<'_>) -> Result<Vec<DnsRecord>, Error> {
        self.api.write_dns_records(&self.zone_id, &batch).await
    }

    /// A call to the routes of the kind that `destination` needs, or to one of them.
    pub fn route_call(&self, method: Method, destination: &str, id: Option<&str>) -> Call {
        let kind: &[&str] =
            if destination.contains('/') { &["teamnet", "routes"] } else { &["zerotrust", "routes", "hostname"] };
        Call::new(method, "routes", &[&["accounts", &self.account], kind, id.as_slice()].concat())
    }

    pub async fn delete_routes(&self, tunnel_id: &str) -> Result<()> {
        for route in self.api.private_routes(&self.account, tunnel_id).await? {
            self.api.call::<Value>(self.route_call(Method::DELETE, &route.destination, Some(&route.id))).await?;
        }
        Ok(())
    }

    /// Deletes whatever bears the mark. It goes by lists, since a creation whose answer was lost left us no id.
    pub async fn sweep(&self) -> Result<()> {
        let outcomes = [
            self.sweep_records().await,
            self.sweep_tunnels().await,
            self.sweep_access(|application: &RemoteApplication| application.fields.text("name")).await,
            self.sweep_access(|policy: &RemotePolicy| policy.fields.text("name")).await,
            self.sweep_access(|token: &RemoteToken| &token.name).await,
            self.sweep_access(|tag: &RemoteTag| &tag.name).await,
        ];
        let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        ensure!(errors.is_empty(), errors.join("; "));
        Ok(())
    }

    async fn sweep_records(&self) -> Result<()> {
        let records = self.records(&self.mark).await?;
        let deletes: Vec<_> = records.iter().map(|record| Deletion { id: &record.id }).collect();
        if !deletes.is_empty() {
            self.write(Batch { deletes, ..Batch::default() }).await?;
        }
        Ok(())
    }

    async fn sweep_tunnels(&self) -> Result<()> {
        let call = Call::get("tunnels", &["accounts", &self.account, "cfd_tunnel"]).query("is_deleted", false);
        let tunnels: Vec<RemoteTunnel> = self.api.list(call, 1000).await?;
        for tunnel in tunnels.iter().filter(|tunnel| tunnel.name.contains(&self.mark)) {
            self.delete_routes(&tunnel.id).await?;
            self.api.delete_tunnel(&self.account, &tunnel.id).await?;
        }
        Ok(())
    }

    async fn sweep_access<T: AccessObject>(&self, name: impl Fn(&T) -> &str) -> Result<()> {
        let all: Vec<T> = self.api.list_access(&self.account).await?;
        for object in all.iter().filter(|object| name(object).contains(&self.mark)) {
            self.api.delete_access::<T>(&self.account, object.id()).await?;
        }
        Ok(())
    }
}

/// Passes if Cloudflare said no to `what`, with one of `codes` if any are given.
pub fn refused<T>(what: &str, outcome: Result<T, Error>, codes: &[i64]) -> Result<()> {
    let Err(error) = outcome else { bail!("{what} was accepted") };
    let has_code = codes.is_empty() || codes.iter().any(|code| error.has_code(*code));
    ensure!(
        error.status().is_some() && !error.is_denied() && has_code,
        "{what} should be refused {codes:?}: {error:?}"
    );
    Ok(())
}
