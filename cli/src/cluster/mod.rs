//! The connection, the operator's settings, and as much of the cluster as the user may read.

mod installation;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flaregate_operator::app::{api_url, wire_to};
use flaregate_operator::cluster::{Cluster as Reader, Store, StoreError, Verb};
use flaregate_operator::control::Wiring;
use flaregate_operator::{base, cluster};
use flaregate_shared::watch::Listing;
use flaregate_shared::{Key, Kind};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use hyper_util::client::proxy::matcher::Matcher;
pub use installation::{Installation, Search, container_of};
use k8s_openapi::api::core::v1::Event;
use kube::api::{ApiResource, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::Value;
use url::Url;

use crate::terminal::Progress;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    /// The namespace to show, and that of manifests which name none [default: the context's]
    #[arg(short, long, global = true, value_name = "NAMESPACE", value_parser = namespace)]
    pub namespace: Option<String>,

    /// Show every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,

    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,

    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    user: Option<String>,

    /// A group to impersonate; may be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP", requires = "user")]
    groups: Vec<String>,

    /// Where the operator's Deployment is, if there are several or you may not search for it
    #[arg(long, global = true, value_name = "NAMESPACE", value_parser = namespace)]
    operator_namespace: Option<String>,

    /// Where API tokens are sent [default: Cloudflare's API]
    #[arg(long, global = true, value_name = "URL", value_parser = api_url)]
    cloudflare_api_url: Option<Url>,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_valid = flaregate_shared::model::labels::is_namespace_name(text);
    is_valid.then(|| text.to_owned()).ok_or("a namespace has lower-case letters, digits and hyphens")
}

pub struct Cluster {
    pub client: Client,
    /// That of `--namespace`, or else the context's.
    pub namespace: String,
    pub installation: Installation,
    pub listing: Listing,
}

impl Connection {
    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        (config.connect_timeout, config.read_timeout) = (Some(CONNECT_TIMEOUT), Some(READ_TIMEOUT));
        config.default_retry = false;
        // kube takes HTTPS_PROXY for every address, where kubectl spares loopback and what NO_PROXY lists.
        let is_loopback = matches!(config.cluster_url.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let is_spared = is_loopback || Matcher::from_env().intercept(&config.cluster_url).is_none();
        let mut of_environment = ["HTTPS_PROXY", "https_proxy"].into_iter().filter_map(|name| std::env::var(name).ok());
        config
            .proxy_url
            .take_if(|proxy| is_spared && of_environment.any(|url| url.parse().ok().as_ref() == Some(&*proxy)));
        config.auth_info.impersonate = self.user.clone().or(config.auth_info.impersonate);
        if !self.groups.is_empty() {
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        Ok(config)
    }

    /// The client, and the namespace to work in.
    pub async fn open(&self) -> Result<(Client, String)> {
        let config =
            self.config().await.context("no cluster to look at: check KUBECONFIG, --kubeconfig and --context")?;
        let own = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok((Client::try_from(config).context("the kubeconfig cannot be used")?, own))
    }

    pub async fn read(&self, (client, namespace): (Client, String), progress: &Progress) -> Result<Cluster> {
        progress.show("Reading the cluster");
        let search = Search::run(&client, self.operator_namespace.as_deref()).await?;
        let installation = Installation::new(search, self.cloudflare_api_url.as_ref())?;
        let listing = Listing::read(&client, installation.flags.settings(), &namespace).await?;
        Ok(Cluster { client, namespace, installation, listing })
    }
}

impl Cluster {
    /// The operator's own code on this cluster, or why Cloudflare is not to be asked.
    pub fn wiring(&self) -> Result<Wiring, String> {
        self.installation.cloudflare_objection.clone().map_or(Ok(()), Err)?;
        let wiring = wire_to(&self.installation.flags, self.client.clone(), self.listing.snapshot.clone());
        let wiring = wiring.map_err(|error| format!("{error:#}"))?;
        Ok(Wiring { store: Arc::new(Terse(wiring.store)), ..wiring })
    }

    /// For single objects. It cannot write.
    pub fn reader(&self) -> Reader {
        Reader::new(Arc::new(Terse(Arc::new(self.client.clone()))), base::Fence::closed())
    }

    /// What every report has to say about its own limits.
    pub fn not_looked_at(&self) -> Vec<String> {
        let undecodable = self.listing.undecodable.iter();
        let undecodable =
            undecodable.map(|(kind, key, error)| format!("{kind} {key}, which cannot be decoded: {error}"));
        self.installation.notes.iter().cloned().chain(restrictions(&self.listing)).chain(undecodable).collect()
    }

    /// Fails unless the kinds that flaregate cannot do without are served.
    pub fn require_crds(&self) -> Result<()> {
        let missing = self.listing.absent.iter().filter(|kind| !kind.is_optional());
        let missing = Vec::from_iter(missing.map(|kind| kind.name())).join(", ");
        anyhow::ensure!(missing.is_empty(), "the cluster does not serve {missing}. Run: kubectl flaregate doctor");
        Ok(())
    }

    /// The operator's warnings about Ingresses, the newest first. They stand in for the conditions that an Ingress
    /// lacks, and so are read only where its verdicts cannot be worked out.
    pub async fn ingress_warnings(&self) -> Vec<Event> {
        let ingresses = self.listing.snapshot.all(Kind::Ingress).filter(|_| !self.listing.is_whole());
        let filter = format!("involvedObject.kind=Ingress,type=Warning,reportingComponent={}", cluster::REPORTER);
        let mut events = Vec::new();
        for namespace in BTreeSet::from_iter(ingresses.map(|(key, _)| &key.namespace)) {
            let api = Api::<Event>::namespaced(self.client.clone(), namespace);
            events.extend(api.list(&ListParams::default().fields(&filter)).await.into_iter().flatten());
        }
        events.sort_by_key(|event| std::cmp::Reverse(event.event_time.as_ref().map(|time| time.0)));
        events
    }
}

/// A line for each set of namespaces to which some kinds were confined.
fn restrictions(listing: &Listing) -> Vec<String> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (kind, namespaces) in listing.restricted.iter().filter(|(kind, _)| **kind != Kind::ServiceImport) {
        kinds.entry(namespaces).or_default().push(kind.name());
    }
    let lines = kinds.into_iter().map(|(namespaces, kinds)| {
        let names = Vec::from_iter(namespaces.iter().map(|name| &**name)).join(", ");
        let place = if names.is_empty() { String::new() } else { format!(" outside {names}") };
        format!("what you may not list{place}: {}", kinds.join(", "))
    });
    lines.collect()
}

/// Shortens the API server's refusals, which repeat the user, the verb and the object.
struct Terse(Arc<dyn Store>);

impl Store for Terse {
    fn call<'a>(
        &'a self,
        resource: &'a ApiResource,
        key: &'a Key,
        verb: Verb,
    ) -> BoxFuture<'a, Result<Value, StoreError>> {
        let shorten = |error| match error {
            StoreError::Forbidden(_) => StoreError::Forbidden("you do not have the permission".to_owned()),
            other => other,
        };
        self.0.call(resource, key, verb).map_err(shorten).boxed()
    }
}
