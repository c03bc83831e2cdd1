//! Choosing what a sandbox runs, and starting it.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::release::service_host;
use super::{
    ACCOUNT_ID, ACCOUNT_NAME, API_TOKEN, Cluster, Component, NAMESPACE, OrPanic, Port, Sandbox, ZONE, fixture,
};
use crate::cloudflare::{Account, Cloudflare, Plan, Token, Zone};

#[derive(Debug, Default)]
#[must_use]
pub struct Builder {
    values: Vec<Value>,
    has_quickstart: bool,
    operator: Launch,
    webhook: Launch,
}

#[derive(Debug, Default)]
struct Launch {
    flags: Vec<String>,
    is_stopped: bool,
}

impl Builder {
    /// Chart values. Those of later calls win.
    pub fn values(mut self, values: Value) -> Self {
        self.values.push(values);
        self
    }

    /// The chart's quickstart for example.com, with its Secret and a login for that domain.
    pub fn quickstart(mut self) -> Self {
        self.has_quickstart = true;
        self.values(fixture::quickstart())
    }

    /// `--name=value` or `--name`, in place of the chart's flag of that name.
    pub fn operator_flag(mut self, flag: &str) -> Self {
        self.operator.flags.push(flag.to_owned());
        self
    }

    /// `--name=value` or `--name`, in place of the chart's flag of that name.
    pub fn webhook_flag(mut self, flag: &str) -> Self {
        self.webhook.flags.push(flag.to_owned());
        self
    }

    /// Leaves the operator stopped, until the test calls `operator().start()`.
    pub fn without_operator(mut self) -> Self {
        self.operator.is_stopped = true;
        self
    }

    /// Installs no webhook, so that only the CRDs' schemas judge objects.
    pub fn without_webhook(self) -> Self {
        self.values(json!({"webhook": {"enabled": false}}))
    }

    /// Registers the webhook but leaves it stopped, until the test calls `webhook().start()`.
    pub fn with_webhook_down(mut self) -> Self {
        self.webhook.is_stopped = true;
        self
    }

    pub async fn start(self) -> Sandbox {
        self.try_start().await.or_panic()
    }

    pub async fn try_start(self) -> Result<Sandbox> {
        let cluster = Arc::new(Cluster::with_crds().await?);
        self.install(Arc::clone(&cluster)).await.map_err(|error| cluster.scope.explain(error))
    }

    async fn install(mut self, cluster: Arc<Cluster>) -> Result<Sandbox> {
        let (cloudflare, account, zone) = example_cloudflare();
        let cloudflare_server = cloudflare.serve()?;

        let webhook_port = Port::reserve()?;
        let tls = json!({"existingSecret": "flaregate-webhook-tls", "caBundle": cluster.authority().pem()});
        let service = json!({"port": webhook_port.address().port()});
        self.values.insert(0, json!({"log": {"format": "text"}, "webhook": {"service": service, "tls": tls}}));
        cluster.helm_release("install", &self.values).await.into_result()?;
        if self.has_quickstart {
            cluster.apply(fixture::secret().namespace(NAMESPACE)).await.into_result()?;
        }

        let operator = Component::new(&cluster, &cluster.deployment_of("operator").await?).await?;
        operator.set_flag(&format!("--cloudflare-api-url={}", cloudflare_server.url()));
        let webhook = match cluster.deployment_of("webhook").await {
            Ok(deployment) => Some(prepare_webhook(&cluster, &deployment, &webhook_port).await?),
            Err(_) => None,
        };
        let admission = async {
            let Some(webhook) = &webhook else { return Ok(()) };
            self.webhook.run(webhook).await?;
            cluster.wait_for_admission(webhook.is_running()).await
        };
        tokio::try_join!(self.operator.run(&operator), admission)?;
        let values = Mutex::new(self.values);
        Ok(Sandbox { operator, webhook, webhook_port, cluster, values, cloudflare_server, cloudflare, account, zone })
    }
}

/// A Cloudflare with the account, the zone and the token that the examples and the fixtures name.
pub fn example_cloudflare() -> (Cloudflare, Account, Zone) {
    let cloudflare = Cloudflare::new();
    let account = cloudflare.add_account_with_id(ACCOUNT_NAME, ACCOUNT_ID);
    let zone = account.add_zone(ZONE, Plan::Pro);
    account.add_token(Token::user().secret(API_TOKEN));
    (cloudflare, account, zone)
}

impl Launch {
    async fn run(&self, component: &Component) -> Result<()> {
        self.flags.iter().for_each(|flag| component.set_flag(flag));
        if self.is_stopped { Ok(()) } else { component.try_start().await }
    }
}

async fn prepare_webhook(cluster: &Arc<Cluster>, deployment: &Value, port: &Port) -> Result<Component> {
    cluster.mount_volumes(deployment, Some(&cluster.authority().issue(&service_host(deployment))?)).await?;
    cluster.route_to_loopback(deployment).await;
    let webhook = Component::new(cluster, deployment).await?;
    webhook.set_flag(&format!("--bind-address={}", port.address()));
    Ok(webhook)
}
