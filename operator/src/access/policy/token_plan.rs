//! What each of a policy's service tokens needs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::access::token_lifetime;
use flaregate_shared::api::ServiceToken;
use flaregate_shared::finding::quoted;
use flaregate_shared::model::duration;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::access::owner::{Owner, Ownership};
use crate::base::Failure;
use crate::cloudflare::RemoteToken;

/// The least time for which callers can go on with the secret that a predecessor gave them.
const HANDOVER_OVERLAP: Duration = Duration::from_hours(24);

/// What a token's Secret holds, short of the secret itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// None unless a secret is stored with it and no rotation has been begun since.
    pub client_id: Option<String>,
    /// Why the Secret cannot take a new secret.
    pub obstacle: Option<Failure>,
    /// The Secret has no owner yet: it was copied from the cluster that the token is taken from.
    pub is_copy: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TokenPlan {
    pub declared: ServiceToken,
    /// Name and duration, for a creation or an update.
    pub body: Value,
    /// None if it is to be created.
    pub existing: Option<Arc<RemoteToken>>,
    /// An update, which restarts the token's life and keeps its secret.
    pub renew: bool,
    /// The secret is lost or unwanted.
    pub rotate: bool,
    /// The Secret is a copy that holds this token, and becomes ours.
    pub takes_secret: bool,
    pub lifetime: Duration,
    pub overlap: Duration,
    /// Why the token is left as it is.
    pub fault: Option<Failure>,
}

/// A tenth of the lifetime ahead, but no more than a day, and then a margin for the pass itself.
pub fn renewal_time(expiry: Timestamp, lifetime: Duration) -> Timestamp {
    let window = (lifetime / 10).min(Duration::from_hours(24));
    expiry.checked_sub(window + (window / 6).min(Duration::from_mins(1))).unwrap_or(expiry)
}

pub struct Tokens<'a> {
    pub owner: &'a Owner,
    /// All of the account's.
    pub remote: &'a [Arc<RemoteToken>],
    /// The status's ids, by declared name.
    pub recorded: &'a BTreeMap<String, String>,
    pub now: Timestamp,
}

impl Tokens<'_> {
    pub fn plan(&self, declared: &ServiceToken, stored: &Stored) -> Result<TokenPlan, Failure> {
        let (lifetime, overlap) = token_lifetime(declared, "spec.serviceTokens")?;
        let name = self.owner.marked(&declared.name);
        let mut plan = TokenPlan {
            declared: declared.clone(),
            body: json!({"name": name, "duration": declared.duration}),
            existing: self.find(declared, stored)?,
            renew: false,
            rotate: false,
            takes_secret: false,
            lifetime,
            overlap: if self.owner.predecessor.is_some() { overlap.max(HANDOVER_OVERLAP) } else { overlap },
            fault: None,
        };
        let Some(token) = &plan.existing else { return stored.obstacle.clone().map_or(Ok(plan), Err) };
        if token.enabled == Some(false) {
            plan.fault = Some(Failure::new(format!(
                "service token {} is disabled at Cloudflare. Fix: enable it there, or remove it from spec.serviceTokens",
                quoted(&declared.name)
            )));
            return Ok(plan);
        }
        plan.renew = token.name != name
            || token.duration.as_deref().is_some_and(|remote| duration::parse(remote) != Ok(lifetime))
            || token.expires_at.is_some_and(|expiry| renewal_time(expiry, lifetime) <= self.now);
        if stored.client_id.as_ref() != Some(&token.client_id) {
            (plan.rotate, plan.fault) = (stored.obstacle.is_none(), stored.obstacle.clone());
        } else {
            plan.takes_secret = stored.is_copy;
        }
        Ok(plan)
    }

    fn find(&self, declared: &ServiceToken, stored: &Stored) -> Result<Option<Arc<RemoteToken>>, Failure> {
        let (owner, name) = (self.owner, self.owner.marked(&declared.name));
        let is_recorded = |token: &RemoteToken| self.recorded.get(&declared.name) == Some(&token.id);
        let is_stored = |token: &RemoteToken| stored.client_id.as_ref() == Some(&token.client_id);
        // A creation whose answer was lost can leave twins. The one that clients use is kept.
        let named = self.remote.iter().filter(|token| token.name == name);
        // During a takeover that is the inherited one, which is recorded before it is renamed.
        let is_used = |token: &RemoteToken| is_stored(token) && owner.predecessor.is_none();
        let former = owner.formerly_marked(&declared.name);
        let inherited = self.remote.iter().find(|token| Some(&token.name) == former.as_ref());
        let found = inherited.or(named.min_by_key(|token| (!is_used(token), !is_recorded(token), !is_stored(token))));
        let found = match found.or_else(|| self.remote.iter().find(|token| is_recorded(token))) {
            None if owner.may_adopt => {
                only("token", &declared.name, self.remote.iter().filter(|token| token.name == declared.name))?
            }
            found => found,
        };
        if let Some(token) = found {
            owner.may_take("token", &token.name, &token.id)?;
        }
        Ok(found.cloned())
    }

    /// The tokens of ours that no plan keeps.
    pub fn surplus(&self, plans: &[TokenPlan]) -> Vec<Arc<RemoteToken>> {
        let is_kept =
            |token: &RemoteToken| plans.iter().flat_map(|plan| &plan.existing).any(|kept| kept.id == token.id);
        let is_ours = |token: &RemoteToken| match self.owner.of_name(&token.name) {
            Ownership::Ours => true,
            Ownership::Unmarked => self.owner.may_adopt && self.recorded.values().any(|id| *id == token.id),
            Ownership::Inherited | Ownership::Foreign => false,
        };
        self.remote.iter().filter(|token| is_ours(token) && !is_kept(token)).cloned().collect()
    }
}

/// The one candidate for adoption. Names are not unique at Cloudflare, and a guess could take over a stranger's.
pub fn only<T>(kind: &str, name: &str, mut candidates: impl Iterator<Item = T>) -> Result<Option<T>, Failure> {
    match (candidates.next(), candidates.next()) {
        (first, None) => Ok(first),
        _ => Err(Failure::new(format!(
            "more than one Access {kind} is named {}, so none is adopted. Fix: rename the others at Cloudflare",
            quoted(name)
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::owner::tests::owner;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn token(id: &str, edit: impl FnOnce(&mut RemoteToken)) -> Arc<RemoteToken> {
        let mut token = RemoteToken {
            id: id.into(),
            name: owner().marked("ci"),
            client_id: format!("client-{id}"),
            duration: Some("100h".into()),
            expires_at: Some(NOW + Duration::from_hours(100)),
            enabled: Some(true),
        };
        edit(&mut token);
        Arc::new(token)
    }

    fn planned(remote: &[Arc<RemoteToken>], client_id: Option<&str>) -> (TokenPlan, Vec<Arc<RemoteToken>>) {
        let declared = json!({"name": "ci", "duration": "100h", "secretRef": {"name": "ci"}});
        let tokens = Tokens { owner: &owner(), remote, recorded: &BTreeMap::new(), now: NOW };
        let stored = Stored { client_id: client_id.map(Into::into), ..Stored::default() };
        let plan = tokens.plan(&serde_json::from_value(declared).unwrap(), &stored).unwrap();
        (plan.clone(), tokens.surplus(&[plan]))
    }

    #[test]
    fn a_token_is_rotated_unless_its_own_secret_is_stored() {
        for (stored, rotate) in [(Some("client-1"), false), (Some("client-2"), true), (None, true)] {
            let (plan, _) = planned(&[token("1", |_| ())], stored);
            assert_eq!((plan.rotate, plan.renew), (rotate, false), "{stored:?}");
        }
    }

    #[test]
    fn renewal_is_due_a_tenth_of_the_life_and_a_minute_early() {
        for (minutes_left, renew) in [(602, false), (601, true)] {
            let token = token("1", |token| token.expires_at = Some(NOW + Duration::from_mins(minutes_left)));
            assert_eq!(planned(&[token], Some("client-1")).0.renew, renew);
        }
        assert_eq!(renewal_time(NOW, Duration::from_hours(8760)), NOW - Duration::from_mins(24 * 60 + 1));
    }

    #[test]
    fn a_disabled_token_is_reported_and_left_alone() {
        let (plan, _) =
            planned(&[token("1", |token| (token.enabled, token.expires_at) = (Some(false), Some(NOW)))], None);
        assert!(plan.fault.is_some() && !plan.renew && !plan.rotate);
    }

    #[test]
    fn of_twins_the_one_in_use_stays_and_a_namesake_is_not_ours() {
        let remote = [token("1", |_| ()), token("2", |_| ()), token("3", |token| token.name = "ci".into())];
        let (plan, surplus) = planned(&remote, Some("client-2"));
        assert_eq!((plan.existing.as_ref(), surplus.as_slice()), (Some(&remote[1]), &remote[..1]));
        assert_eq!(planned(&remote[2..], None).0.existing, None);
    }
}
