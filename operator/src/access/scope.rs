//! What the passes of both Access kinds have in common: the account, the owner, claims, and credentials for cleanup.

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::Finding;
use flaregate_shared::api::{SecretKeys, SecretRef, given};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::model::annotations;

use super::inventory::{Account, Listed};
use super::owner::Owner;
use super::schedule::max_age;
use crate::cluster::claims::{Claim, Holder};
use crate::control::{Failure, Managed, Next, Pass, Session};

/// The fields of a status that say where an object's remote objects are, and how to reach them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Home {
    pub owner_id: Option<String>,
    pub account_id: Option<String>,
    pub secret: Option<SecretRef>,
    pub keys: Option<SecretKeys>,
}

pub trait AccessKind: Managed {
    fn home(status: &Self::Status) -> Home;
    fn set_home(status: &mut Self::Status, home: Home);
}

pub struct Scope<'a> {
    pub account: Account<'a>,
    pub owner: Owner,
}

impl<'a, K: AccessKind> Pass<'a, K> {
    pub(super) async fn enter(&self, credentials: &Credentials) -> Result<Scope<'a>, Failure> {
        credentials.require_account()?;
        self.scope(&self.connect(credentials).await?)
    }

    /// For cleanup: the remembered credentials or else the `current` ones. None if nothing was ever created.
    pub(super) async fn reenter(&self, current: Option<Credentials>) -> Result<Option<Scope<'a>>, Failure> {
        let home = K::home(&self.status);
        let Some(account) = given(&home.account_id) else { return Ok(None) };
        let remembered = home.secret.as_ref().map(|secret| {
            Credentials::of_secret((K::KIND, &self.key), "status.credentialSecretRef", secret, home.keys.as_ref())
        });
        let mut candidates: Vec<Credentials> = remembered.into_iter().chain(current).collect();
        candidates.dedup_by(|a, b| (&a.secret, &a.token_key) == (&b.secret, &b.token_key));
        self.scope(&self.connect_any(candidates, Some(account)).await?).map(Some)
    }

    /// Whether deleting the object leaves Cloudflare as it is, as a misspelt deletion policy does too.
    pub(super) fn is_orphaning(&self) -> bool {
        annotations::orphans(self.object.meta()) != Ok(false)
    }

    fn scope(&self, session: &Session) -> Result<Scope<'a>, Failure> {
        let (context, home) = (self.context, K::home(&self.status));
        if let Some(first) = given(&home.account_id).filter(|id| !id.eq_ignore_ascii_case(&session.account_id)) {
            return Err(Failure::new(format!(
                "the credentials are for account {}, and this object was created in {first}. Fix: restore the account; \
                 to move, create a second object there and delete this one",
                session.account_id
            )));
        }
        let owner = Owner::new(&context.installation_uid()?, self.object.meta());
        if let Some(stored) = given(&home.owner_id).filter(|stored| *stored != owner.id) {
            return Err(Failure::new(format!(
                "status.ownerId is {stored}, but in this installation the object is {}. Fix: restore \
                 --installation-namespace, or create the object anew without its status",
                owner.id
            )));
        }
        let account =
            context.access.inventory.open(&session.api, &session.account_id, max_age(context.intervals.resync));
        Ok(Scope { account, owner })
    }

    /// Saves what cleanup will need. Nothing may be created before this has succeeded.
    pub(super) async fn settle(&mut self, scope: &Scope<'_>, credentials: &Credentials) -> Result<(), Failure> {
        let secret = &credentials.secret;
        let home = Home {
            owner_id: Some(scope.owner.id.clone()),
            account_id: Some(scope.account.id.clone()),
            secret: Some(SecretRef { name: secret.name.to_string(), namespace: Some(secret.namespace.to_string()) }),
            keys: Some(SecretKeys { api_token: credentials.token_key.clone() }),
        };
        if K::home(&self.status) == home {
            return Ok(());
        }
        K::set_home(&mut self.status, home);
        self.checkpoint().await
    }

    /// `kind` is `application`, `policy` or `token`.
    fn claim(&self, scope: &Scope<'_>, kind: &str, id: &str) -> Claim {
        let installation = self.context.installation_namespace();
        Claim::access(&installation, self.object.meta(), &scope.owner.id, (&scope.account.id, kind, id))
    }

    pub(super) async fn hold(&self, scope: &Scope<'_>, kind: &str, id: &str) -> Result<(), Failure> {
        self.claim(scope, kind, id).acquire(&self.context.cluster).await
    }

    pub(super) async fn release(&self, scope: &Scope<'_>, kind: &str, id: &str) -> Result<(), Failure> {
        self.claim(scope, kind, id).release(&self.context.cluster).await
    }

    /// Deletes an object that [`Scope::confirm`] has just vouched for.
    pub(super) async fn destroy<T: Listed>(&self, scope: &Scope<'_>, kind: &str, id: &str) -> Result<(), Failure> {
        let claim = self.claim(scope, kind, id);
        if let Holder::Other(holder) = claim.holder(&self.context.cluster).await? {
            return Err(claim.conflict(&holder));
        }
        // The claim goes first: the marker can restore it, while nothing would lead back to it once the object is gone.
        claim.release(&self.context.cluster).await?;
        Ok(scope.account.delete::<T>(id).await?)
    }

    /// When the next pass is due, after one that succeeded.
    pub(super) fn next(&self, scope: &Scope<'_>, deadline: Option<Duration>) -> Next {
        let (schedule, resync) = (&self.context.access.schedule, self.context.intervals.resync);
        let object = (K::KIND, &self.key);
        let look = schedule.second_look(object, &scope.account, max_age(resync));
        let look = look.or_else(|| resync.map(|resync| schedule.next_beat(object, resync)));
        look.into_iter().chain(deadline).min().map_or(Next::OnChange, Next::Within)
    }
}

impl Scope<'_> {
    /// Reads an object again before it is overwritten or deleted, since the plan came from a shared list. `identity`
    /// gives what the plan relied on; if that has changed, the pass starts over.
    pub async fn confirm<T: Listed, I: PartialEq>(&self, seen: &T, identity: fn(&T) -> I) -> Result<Arc<T>, Failure> {
        let fresh = self.account.get::<T>(seen.id()).await?.filter(|fresh| identity(fresh) == identity(seen));
        fresh.ok_or_else(|| {
            Failure::waiting(format!("{} has just changed at Cloudflare", seen.id()), Duration::from_millis(250))
        })
    }
}

/// Fails with the findings that `concerns` picks, if there are any.
pub fn refuse(findings: &[Finding], concerns: impl Fn(&Finding) -> bool) -> Result<(), Failure> {
    let faults: Vec<Finding> = findings.iter().filter(|finding| concerns(finding)).cloned().collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.into()) }
}
