//! From a reference to a Secret to a client whose token is known to work.

use flaregate_shared::Kind;
use flaregate_shared::credentials::{Account, Credentials};
use flaregate_shared::finding::quoted;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use secrecy::SecretString;

use super::secrets::{token_at, value};
use super::{ConditionType, Pass};
use crate::base::Failure;
use crate::cloudflare::{Api, Error, Priority, TunnelApi};

pub const CREDENTIALS_VALID: ConditionType = ConditionType::new("CredentialsValid", "CredentialsInvalid");

pub struct Session {
    pub api: Api,
    /// Empty if the credentials name no account, which only DNS allows.
    pub account_id: String,
    /// The Secret that the token came from.
    pub secret: ObjectMeta,
}

impl Session {
    pub fn tunnel(&self, id: &str) -> TunnelApi {
        TunnelApi { api: self.api.clone(), account: self.account_id.clone(), id: id.to_owned() }
    }
}

impl Pass {
    /// Checks the grants, reads the token, resolves the account and verifies the token.
    pub async fn connect(&self, credentials: &Credentials) -> Result<Session, Failure> {
        credentials.authorize(&self.context.cache.read())?;
        let key = &credentials.secret;
        let secret: Secret = self.read(key).await?.ok_or_else(|| self.missing_secret(credentials))?;
        let api = self.context.cloudflare.api(token_in(&secret, credentials)?, &key.to_string());
        // These answers are cached, so they cost little, and a withdrawal must not be held up by them.
        let checks = api.with_priority(Priority::Withdrawal);
        let account_id = async {
            let account_id = match &credentials.account {
                Some(account) => Some(match (checks.account_id(account).await, &credentials.resolved_account) {
                    (Err(Error::NotSent(_)), Some(resolved)) => resolved.clone(),
                    (found, _) => found?,
                }),
                None => None,
            };
            checks.verify(account_id.as_deref()).await.map(|()| account_id.unwrap_or_default())
        };
        let account_id = account_id
            .await
            .map_err(|error| Failure::from(error).during(format!("checking the token in Secret {key}")))?;
        Ok(Session { api, account_id, secret: secret.metadata })
    }

    fn missing_secret(&self, Credentials { secret, field, .. }: &Credentials) -> Failure {
        let snapshot = self.context.cache.read();
        let is_closed = snapshot.namespace(&secret.namespace).is_some_and(|it| it.deletion_timestamp.is_some());
        let problem = format!("{field}: Secret {secret} does not exist");
        let other = match self.kind {
            Kind::Tunnel | Kind::Dns if is_closed => "spec.fallbackCredentialsRef",
            Kind::AccessPolicy | Kind::AccessApplication if is_closed => "spec.cloudflareRef",
            _ => return Failure::new(format!("{problem}. Fix: create it, or correct the name")),
        };
        Failure::new(format!(
            "{problem}, and its namespace is being deleted. Fix: put the token into a Secret in another namespace, add \
             a ReferenceGrant there, and name that Secret in {other} of this {}",
            self.kind
        ))
    }

    /// For cleanup: the first of several credentials that works, in the account that the object was created in.
    pub async fn connect_any(
        &self,
        candidates: Vec<Credentials>,
        account_id: Option<&str>,
    ) -> Result<Session, Failure> {
        let mut failures = Vec::new();
        let age = self.subject.as_ref().and_then(|subject| self.context.since_deletion(subject.metadata()));
        for mut candidate in candidates {
            if let Some(age) = age {
                candidate = self.context.controllers.pruned.excuse(candidate, self.kind, age);
            }
            let account = account_id.map(|id| Account::Id(id.to_owned())).or(candidate.account.clone());
            match self.connect(&Credentials { account, ..candidate }).await {
                Ok(session) => return Ok(Session { api: session.api.with_priority(Priority::Withdrawal), ..session }),
                Err(failure) => failures.push(failure),
            }
        }
        let mut causes: Vec<&str> = failures.iter().map(|failure| failure.message.as_str()).collect();
        causes.dedup();
        Err(Failure {
            retry_after: failures.iter().filter_map(|failure| failure.retry_after).min(),
            is_transient: failures.iter().any(|failure| failure.is_transient),
            ..Failure::new(format!("no credentials are usable ({})", causes.join("; ")))
        })
    }
}

fn token_in(
    secret: &Secret,
    Credentials { secret: name, token_key, .. }: &Credentials,
) -> Result<SecretString, Failure> {
    token_at(secret, token_key).map(SecretString::from).ok_or_else(|| {
        let problem = match value(secret, token_key) {
            None => "is missing. Fix: add it, or name the right one in secretKeys.apiToken",
            Some(_) => "is empty, or holds spaces or other characters that no token has. Fix: store the token alone",
        };
        Failure::new(format!("key {} of Secret {name} {problem}", quoted(token_key)))
    })
}
