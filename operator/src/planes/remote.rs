//! The existing tunnel behind a shared or a dedicated plane. It is never created or deleted, and its document is one
//! rule that sends everything to the proxy, so routes cost no Cloudflare call.

use std::time::Duration;

use flaregate_shared::api::{ACCOUNT_ID_KEY, API_TOKEN_KEY, GatewayClassConfig, given};
use flaregate_shared::routing::Document;
use flaregate_shared::routing::plane::claimed;
use flaregate_shared::{Finding, Key};
use kube::api::ObjectMeta;
use secrecy::SecretString;
use serde_json::Value;

use super::Reader;
use super::secrets::{INVALID_PARAMETERS, SecretKey, Token, token_at};
use crate::cloudflare::{Api, OptionalResult};
use crate::cluster::claims::{Claim, Holder};
use crate::control::{Context, Failure};
use crate::tunnel::Remote;
use crate::tunnel::configuration::is_same;

pub const CREDENTIALS_FIELD: &str = "cloudflareCredentialsSecretRef";

pub struct Session<'a> {
    context: &'a Context,
    owner: &'a Key,
    pub api: Api,
    token: Token,
}

/// A plane's tunnel, and the document that it has now.
pub struct Preview {
    pub remote: Remote,
    /// Null if there is none.
    pub document: Value,
}

/// A tunnel, by its account and its id.
pub type Tunnel<'a> = (&'a str, &'a str);

pub fn class_credentials(config: &GatewayClassConfig, context: &Context) -> SecretKey {
    let reference = &config.spec.cloudflare_credentials_secret_ref;
    let own = context.planes.options.namespace(context.cache.read().settings());
    let secret = Key::new(given(&reference.namespace).unwrap_or(&own), &reference.name);
    SecretKey::new(secret, given(&reference.key).unwrap_or(API_TOKEN_KEY), CREDENTIALS_FIELD)
}

impl<'a> Session<'a> {
    pub async fn open(reader: Reader<'a>, credentials: &SecretKey) -> Result<Self, Failure> {
        let token = credentials.read(reader).await?;
        let api = reader.context.cloudflare.api(token.value.clone(), &credentials.secret.to_string());
        Ok(Self { context: reader.context, owner: reader.owner.1, api, token })
    }

    pub async fn account_of(&self, config: &GatewayClassConfig) -> Result<String, Failure> {
        match given(&config.spec.account_id).or_else(|| token_at(&self.token.secret, ACCOUNT_ID_KEY)) {
            Some(id) => Ok(id.to_ascii_lowercase()),
            None => Ok(self.api.only_account().await?),
        }
    }

    /// The tunnel's connector token, or none if Cloudflare does not show us such a tunnel. A new `version` asks anew.
    pub async fn connector_token(
        &self,
        (account, id): Tunnel<'_>,
        version: &str,
    ) -> Result<Option<SecretString>, Failure> {
        let fetch = async {
            match self.api.tunnel(account, id).await {
                Ok(Some(_)) => self.api.connector_token(account, id).await.optional(),
                other => other.map(|_| None),
            }
        };
        let key = (self.owner.clone(), format!("{account}/{id} {} {version}", self.api.fingerprint()));
        let known = &self.context.planes.connector_tokens;
        known.forget_where(|other| other.0 == key.0 && *other != key);
        known.get_or_fetch(key, self.trust(), fetch).await.map_err(|error| {
            let reason = error.is_denied().then_some(INVALID_PARAMETERS);
            Failure { reason, ..Failure::from(error).during(format!("reading tunnel {id}")) }
        })
    }

    /// The refusal, if a CloudflareTunnel has a claim on the tunnel. The claim is there before its status says so.
    pub async fn claim_on(&self, (account, id): Tunnel<'_>, field: &str) -> Result<Option<Finding>, Failure> {
        let claim = Claim::tunnel(&self.context.installation_namespace(), &ObjectMeta::default(), account, id);
        let refusal = || {
            let finding = claimed(id, field);
            Finding {
                fix: format!("{}; if it is gone for good, delete ConfigMap {}", finding.fix, claim.key),
                ..finding
            }
        };
        Ok((claim.holder(&self.context.cluster).await? != Holder::Nobody).then(refusal))
    }

    pub async fn preview(&self, (account, id): Tunnel<'_>) -> Result<Preview, Failure> {
        let document = self.api.tunnel_document(account, id).await?;
        Ok(Preview {
            remote: Remote { api: self.api.clone(), account: account.to_owned(), id: id.to_owned() },
            document,
        })
    }

    pub async fn point_at_proxy(&self, (account, id): Tunnel<'_>) -> Result<(), Failure> {
        let sync = async {
            let document = Document::proxied([]);
            if !is_same(&self.api.tunnel_document(account, id).await?, &document) {
                self.api.put_tunnel_document(account, id, &document).await?;
                tracing::info!(tunnel = id, "pointed the tunnel at the proxy");
            }
            Ok::<_, Failure>(())
        };
        self.context.planes.documents.get_or_fetch(id.to_owned(), self.trust(), sync).await
    }

    fn trust(&self) -> Duration {
        self.context.intervals.resync.unwrap_or(Duration::MAX)
    }
}
