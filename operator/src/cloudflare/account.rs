//! Whether a token works, and which account a name means.

use std::time::Duration;

use flaregate_shared::credentials::Account;
use flaregate_shared::finding::quoted;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::{Api, Call, Error, Identified};
use crate::base::Memo;

/// Hundreds of objects may share a token, and each would otherwise verify it on every pass.
const TRUST_FOR: Duration = Duration::from_secs(30 * 60);
const ACCOUNT_TOKEN_PREFIX: &str = "cfat_";
const USER_TOKEN_PREFIX: &str = "cfut_";

/// What has been found out about one token.
#[derive(Default)]
pub(super) struct Knowledge {
    verified: Memo<Option<String>, ()>,
    account_ids: Memo<String, String>,
    pub default_policy_session: Mutex<Option<String>>,
}

impl Knowledge {
    /// After a denial the token is verified anew, so that a revoked one is reported as such.
    pub fn doubt(&self) {
        self.verified.clear();
    }
}

#[derive(Deserialize)]
struct Verification {
    status: String,
}

#[derive(Deserialize)]
struct RemoteAccount {
    id: String,
    name: String,
}

impl Identified for RemoteAccount {
    fn id(&self) -> &str {
        &self.id
    }
}

impl Api {
    pub async fn account_id(&self, account: &Account) -> Result<String, Error> {
        let name = match account {
            Account::Id(id) => return Ok(id.clone()),
            Account::Name(name) => name,
        };
        let look_up = async {
            let listed: Vec<RemoteAccount> =
                self.list(Call::get("accounts", &["accounts"]).query("name", name), 50).await?;
            // The filter matches parts of names, and names may repeat.
            let mut named = listed.into_iter().filter(|account| account.name == *name);
            match (named.next(), named.next()) {
                (Some(only), None) => Ok(only.id),
                (Some(_), Some(_)) => {
                    Err(Error::NotSent(format!("several accounts are named {}; set accountId", quoted(name))))
                }
                (None, _) => Err(Error::NotSent(format!(
                    "the token sees no account named {}; set accountId, or give it Account Settings Read",
                    quoted(name)
                ))),
            }
        };
        self.credential.knowledge.account_ids.get_or_fetch(name.clone(), TRUST_FOR, look_up).await
    }

    /// The account of a token that sees just one.
    pub async fn only_account(&self) -> Result<String, Error> {
        let look_up = async {
            let listed: Vec<RemoteAccount> = self.list(Call::get("accounts", &["accounts"]), 50).await?;
            match <[RemoteAccount; 1]>::try_from(listed) {
                Ok([only]) => Ok(only.id),
                Err(listed) => Err(Error::NotSent(format!("the token sees {} accounts; set accountId", listed.len()))),
            }
        };
        // No account has an empty name.
        self.credential.knowledge.account_ids.get_or_fetch(String::new(), TRUST_FOR, look_up).await
    }

    /// Checks that the token is active. An account-owned token can be verified only in its account, so without one a
    /// token that may be account-owned passes, and the first real call decides.
    pub async fn verify(&self, account_id: Option<&str>) -> Result<(), Error> {
        let verify = async {
            let token = self.token.expose_secret();
            let as_user = async || self.call(Call::get("tokens", &["user", "tokens", "verify"])).await.map(Some);
            let as_account = async || match account_id {
                Some(id) => self.call(Call::get("tokens", &["accounts", id, "tokens", "verify"])).await.map(Some),
                None => Ok(None),
            };
            let verification: Option<Verification> = if token.starts_with(ACCOUNT_TOKEN_PREFIX) {
                as_account().await?
            } else {
                match as_user().await {
                    Err(error) if error.is_denied() && !token.starts_with(USER_TOKEN_PREFIX) => as_account().await?,
                    answer => answer?,
                }
            };
            match verification.filter(|verification| verification.status != "active") {
                Some(Verification { status }) => {
                    Err(Error::NotSent(format!("Cloudflare reports the token as {}", quoted(&status))))
                }
                None => Ok(()),
            }
        };
        self.credential.knowledge.verified.get_or_fetch(account_id.map(str::to_owned), TRUST_FOR, verify).await
    }
}
