//! What the passes of both Access kinds have in common: the account, the owner, claims, and credentials for cleanup.

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::{CloudflareAccessApplication, CloudflareAccessPolicy, SecretKeys, SecretRef, given};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::{Finding, rules};

use super::Memory;
use super::inventory::{Account, Listed};
use super::owner::Owner;
use super::schedule::max_age;
use crate::base::Failure;
use crate::cluster::claims::{Claim, Claimant};
use crate::control::{Managed, ManagedPass, Next, Session, Summary};

/// The fields of a status that say where an object's remote objects are, and how to reach them.
#[derive(PartialEq)]
pub struct StoredAccount {
    pub owner_id: Option<String>,
    pub account_id: Option<String>,
    pub secret: Option<SecretRef>,
    pub keys: Option<SecretKeys>,
}

pub trait AccessKind: Managed<Memory = Memory> {
    fn stored_account(status: &Self::Status) -> StoredAccount;
    fn store_account(status: &mut Self::Status, account: StoredAccount);
}

macro_rules! access_kinds {
    ($($kind:ty),*) => {$(
        impl AccessKind for $kind {
            fn stored_account(status: &Self::Status) -> StoredAccount {
                let (secret, keys) = (status.credential_secret_ref.clone(), status.credential_secret_keys.clone());
                StoredAccount { owner_id: status.owner_id.clone(), account_id: status.account_id.clone(), secret, keys }
            }

            fn store_account(status: &mut Self::Status, account: StoredAccount) {
                (status.owner_id, status.account_id) = (account.owner_id, account.account_id);
                (status.credential_secret_ref, status.credential_secret_keys) = (account.secret, account.keys);
            }
        }
    )*};
}

access_kinds!(CloudflareAccessApplication, CloudflareAccessPolicy);

pub struct Scope {
    pub account: Account,
    pub owner: Owner,
    /// Those that the account was entered with, unless that was for cleanup.
    credentials: Option<Credentials>,
}

/// A plan, and the account that it is for.
pub struct Scoped<P>(pub Scope, pub P);

impl<P: Into<Summary>> From<Scoped<P>> for Summary {
    fn from(Scoped(_, plan): Scoped<P>) -> Self {
        plan.into()
    }
}

impl<K: AccessKind> ManagedPass<K> {
    pub(super) async fn enter(&self, credentials: Credentials) -> Result<Scope, Failure> {
        credentials.require_account()?;
        let scope = self.scope(&self.connect(&credentials).await?)?;
        let owner = Owner { predecessor: self.predecessor(), ..scope.owner };
        Ok(Scope { credentials: Some(credentials), owner, ..scope })
    }

    /// What `cfgate.io/adopt-from` names.
    pub(super) fn predecessor(&self) -> Option<String> {
        rules::predecessor(self.subject.as_ref()?, &self.context.cache.read()).ok()?
    }

    /// For cleanup: the first of these credentials that works, or before them the remembered ones. None if nothing was
    /// ever created.
    pub(super) async fn reenter(&self, current: Vec<Credentials>) -> Result<Option<Scope>, Failure> {
        let stored = K::stored_account(&self.status);
        let Some(account) = given(&stored.account_id) else { return Ok(None) };
        let remembered = Credentials::remembered((K::KIND, &self.key), &stored.secret, &stored.keys);
        let is_repeated =
            |it: &Credentials| current.iter().any(|own| (&own.secret, &own.token_key) == (&it.secret, &it.token_key));
        let candidates = remembered.filter(|it| !is_repeated(it)).into_iter().chain(current.clone());
        self.scope(&self.connect_any(candidates.collect(), Some(account)).await?).map(Some)
    }

    pub(super) fn keeps_serving(&self) -> bool {
        self.context.cache.read().settings().keeps_serving()
    }

    fn scope(&self, session: &Session) -> Result<Scope, Failure> {
        let (context, stored) = (&self.context, K::stored_account(&self.status));
        if let Some(first) = given(&stored.account_id).filter(|id| !id.eq_ignore_ascii_case(&session.account_id)) {
            return Err(Failure::new(format!(
                "the credentials are for account {}, and this object was created in {first}. Fix: restore the account; \
                 to move, create a second object there and delete this one",
                session.account_id
            )));
        }
        let owner = Owner::new(&context.installation_uid()?, self.object.meta());
        // A status that was restored from a backup is the predecessor's.
        if let Some(other) =
            given(&stored.owner_id).filter(|id| *id != owner.id && self.predecessor().as_deref() != Some(id))
        {
            return Err(Failure::new(format!(
                "status.ownerId is {other}, but in this installation the object is {}. Fix: restore the chart value \
                 controller.installationNamespace (--installation-namespace), or set cfgate.io/adopt-from: {other} to \
                 take over from it",
                owner.id
            )));
        }
        let account = self.memory.inventory.open(&session.api, &session.account_id, max_age(self));
        Ok(Scope { account, owner, credentials: None })
    }

    /// Saves what cleanup will need. Nothing may be created before this has succeeded.
    pub(super) async fn settle(&mut self, scope: &Scope) -> Result<(), Failure> {
        let Some((secret, keys)) = scope.credentials.as_ref().map(Credentials::to_remember) else { return Ok(()) };
        let stored = StoredAccount {
            owner_id: Some(scope.owner.id.clone()),
            account_id: Some(scope.account.id.clone()),
            secret,
            keys,
        };
        if K::stored_account(&self.status) == stored {
            return Ok(());
        }
        K::store_account(&mut self.status, stored);
        self.checkpoint().await
    }

    /// `kind` is `application`, `policy` or `token`.
    fn claim(&self, scope: &Scope, kind: &str, id: &str) -> Claim {
        let installation = self.context.installation_namespace();
        Claim::access(&installation, self.object.meta(), &scope.owner.id, (&scope.account.id, kind, id))
            .succeeding(scope.owner.predecessor.as_deref())
    }

    pub(super) async fn hold(&self, scope: &Scope, kind: &str, id: &str) -> Result<(), Failure> {
        self.claim(scope, kind, id).acquire(&self.context.cluster).await
    }

    pub(super) async fn release(&self, scope: &Scope, kind: &str, id: &str) -> Result<(), Failure> {
        self.claim(scope, kind, id).release(&self.context.cluster).await
    }

    /// Deletes an object that [`Scope::confirm`] has just vouched for.
    pub(super) async fn destroy<T: Listed>(&self, scope: &Scope, kind: &str, id: &str) -> Result<(), Failure> {
        let claim = self.claim(scope, kind, id);
        if let Claimant::Other(other) = claim.claimant(&self.context.cluster).await? {
            return Err(claim.conflict(&other));
        }
        // The claim goes first: the marker can restore it, while nothing would lead back to it once the object is gone.
        claim.release(&self.context.cluster).await?;
        Ok(scope.account.delete::<T>(id).await?)
    }

    /// When the next pass is due, after one that succeeded.
    pub(super) fn next(&self, scope: &Scope, deadline: Option<Duration>) -> Next {
        let schedule = &self.memory.schedule;
        let look = schedule.second_look(self, &scope.account).or_else(|| schedule.next_beat(self));
        look.into_iter().chain(deadline).min().map_or(Next::OnChange, Next::Within)
    }
}

impl Scope {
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
