//! Which tunnel at Cloudflare an object stands for, and whether it may hold it.
//!
//! A tunnel carries no marker, so a crash between creating one and claiming it would leave it looking like a
//! stranger's. We therefore choose its secret ourselves and first note the secret's digest in the status: a tunnel
//! whose token holds that secret is provably ours.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_shared::Key;
use flaregate_shared::api::{PendingTunnel, TunnelIdentity, given};
use flaregate_shared::finding::quoted;
use flaregate_shared::model::annotations::{ADOPT_EXISTING, ADOPT_FROM};
use flaregate_shared::model::gateway::tunnel_domain;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::TunnelPass;
use crate::base::{Failure, sha256_hex};
use crate::cloudflare::{self, Api, ConnectorToken, RemoteTunnel};
use crate::cluster::claims::{Claim, Claimant};
use crate::control::{Action, Change, Session, Summary};
use crate::document::holder::Holder;

/// Every attempt whose answer was lost leaves a digest, since any of them may still land.
const MOST_DIGESTS: usize = 16;

/// A living tunnel that the object points at, by id or by name.
struct Candidate {
    tunnel: RemoteTunnel,
    claim: Claim,
    claimant: Claimant,
    /// It has a secret that this object noted before creating a tunnel.
    is_own_creation: bool,
    /// Another CloudflareTunnel whose status has this id.
    referenced_by: Option<String>,
}

pub enum Plan {
    Create,
    Keep(RemoteTunnel),
    /// Ours by its secret, but not yet claimed.
    Recover(RemoteTunnel),
    /// With the object that takes it.
    Adopt(RemoteTunnel, Key),
    /// The object may neither use nor delete the tunnel.
    Refuse(RemoteTunnel, Failure),
    /// There is none, and none can be created.
    Missing(Failure),
}

/// `adopter` is the object, if it consents to adoption.
fn decide(
    Candidate { tunnel, claim, claimant, is_own_creation, referenced_by }: Candidate,
    adopter: Option<Key>,
) -> Plan {
    let subject = format!("tunnel {} ({})", quoted(&tunnel.name), tunnel.id);
    let failure = match (claimant, referenced_by, adopter) {
        (Claimant::Us, ..) => return Plan::Keep(tunnel),
        (Claimant::Other(other), ..) | (_, Some(other), _) => claim.conflict(&format!("CloudflareTunnel {other}")),
        _ if is_own_creation => return Plan::Recover(tunnel),
        _ if tunnel.is_local() => Failure::new(locally_managed(&subject).1),
        (.., Some(adopter)) => return Plan::Adopt(tunnel, adopter),
        (.., None) => Failure::new(format!(
            "{subject} exists at Cloudflare, and nothing shows that it is this object's. Fix: choose another name, or \
             set {}: \"true\" to take it over, which replaces its whole configuration. If another cluster has it, set \
             {} to the status.ownerId of the CloudflareTunnel there instead",
            ADOPT_EXISTING.key, ADOPT_FROM.key
        )),
    };
    Plan::Refuse(tunnel, failure)
}

/// The reason and the message for a tunnel whose `config_src` is `local`.
pub fn locally_managed(subject: &str) -> (&'static str, String) {
    let fix = "migrate it to remote management in the Cloudflare dashboard, or use another tunnel";
    (
        "LocallyManaged",
        format!("{subject} is configured by a local file, so its connectors may get no routes. Fix: {fix}"),
    )
}

impl Plan {
    /// The tunnel that the object will have, which is empty for a new one. None if it gets none.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Create => Some(""),
            Self::Keep(tunnel) | Self::Recover(tunnel) | Self::Adopt(tunnel, _) => Some(&tunnel.id),
            Self::Refuse(..) | Self::Missing(_) => None,
        }
    }

    pub fn summary(self, name: &str) -> Summary {
        match self {
            Self::Keep(_) | Self::Recover(_) => Summary::default(),
            Self::Create => Summary::new([Change::new(Action::Create, "tunnel", name, None)], []),
            Self::Adopt(RemoteTunnel { id, name, .. }, adopter) => {
                let after = json!({"adoptedBy": adopter.to_string()});
                Summary::new([Change::new(Action::Update, "tunnel", &name, Some(&id)).between(None, Some(after))], [])
            }
            Self::Refuse(_, failure) | Self::Missing(failure) => Summary::new([], [failure.message]),
        }
    }
}

pub async fn plan(pass: &TunnelPass, Session { api, account_id, .. }: &Session) -> Result<Plan, Failure> {
    // Nothing could confirm their withdrawal once the object stands for another tunnel.
    if let Some(held) =
        pass.status.access_dependencies.iter().find(|it| !it.account_id.eq_ignore_ascii_case(account_id))
    {
        return Err(Failure::new(format!(
            "tunnel {} in account {} still forwards Access-required routes. Fix: restore that account, detach those \
             routes, and then change it",
            held.tunnel_id, held.account_id
        )));
    }
    let consents = ADOPT_EXISTING.opted_in(&pass.object.metadata) == Ok(true) || predecessor(pass).is_some();
    let adopter = consents.then(|| pass.key.clone());
    let found = observe(pass, api, account_id).await?;
    Ok(found.map_or_else(|| when_absent(&pass.object.spec.tunnel, account_id), |found| decide(found, adopter)))
}

/// Only a name can be created: a new tunnel would have another id than the one that is asked for.
fn when_absent(wanted: &TunnelIdentity, account: &str) -> Plan {
    Plan::Missing(Failure::new(match given(&wanted.id) {
        Some(id) => format!(
            "spec.tunnel.id: account {account} has no tunnel {id}. Fix: copy the id from the Cloudflare dashboard, or \
             give a name in its place to have a tunnel created"
        ),
        None if wanted.name.is_empty() => "spec.tunnel: it has neither name nor id. Fix: set one".to_owned(),
        None => return Plan::Create,
    }))
}

/// The tunnel that goes with the object, if that still exists.
pub async fn own_tunnel(pass: &TunnelPass, session: &Session) -> Result<Option<RemoteTunnel>, Failure> {
    let is_recorded = |tunnel: &RemoteTunnel| recorded_id(pass, &session.account_id) == Some(&tunnel.id);
    match plan(pass, session).await? {
        Plan::Keep(tunnel) | Plan::Recover(tunnel) => Ok(Some(tunnel)),
        Plan::Adopt(tunnel, _) if is_recorded(&tunnel) => Ok(Some(tunnel)),
        Plan::Refuse(tunnel, failure) if is_recorded(&tunnel) => Err(failure),
        // What merely has the same name was never ours.
        Plan::Create | Plan::Adopt(..) | Plan::Refuse(..) | Plan::Missing(_) => Ok(None),
    }
}

async fn observe(pass: &TunnelPass, api: &Api, account: &str) -> Result<Option<Candidate>, Failure> {
    if let Some(id) = recorded_id(pass, account)
        && let Some(tunnel) = api.tunnel(account, id).await?
    {
        return inspect(pass, api, account, tunnel).await.map(Some);
    }
    let TunnelIdentity { name, id } = &pass.object.spec.tunnel;
    let id = given(id);
    // The spec may have been edited since a creation was begun under another name.
    if let Some(pending) = &pass.status.pending_creation
        && pending.account_id == account
        && (pending.name != *name || id.is_some())
        && let Some(tunnel) = api.tunnel_named(account, &pending.name).await?
    {
        let candidate = inspect(pass, api, account, tunnel).await?;
        if candidate.claimant == Claimant::Us || candidate.is_own_creation {
            return Ok(Some(candidate));
        }
    }
    let found = match id {
        Some(id) => api.tunnel(account, id).await?,
        None if name.is_empty() => None,
        None => api.tunnel_named(account, name).await?,
    };
    match found {
        Some(tunnel) => inspect(pass, api, account, tunnel).await.map(Some),
        None => Ok(None),
    }
}

async fn inspect(pass: &TunnelPass, api: &Api, account: &str, tunnel: RemoteTunnel) -> Result<Candidate, Failure> {
    let claim = claim(pass, account, &tunnel.id);
    let claimant = claim.claimant(&pass.context.cluster).await?;
    let digests = pass.status.pending_creation.as_ref().map_or(&[][..], |pending| &pending.secret_digests);
    let is_own_creation = claimant == Claimant::Nobody
        && !digests.is_empty()
        && ConnectorToken::parse(&api.connector_token(account, &tunnel.id).await?)
            .is_some_and(|token| digests.contains(&sha256_hex(token.secret.expose_secret())));
    let snapshot = pass.context.cache.read();
    let other = snapshot.tunnels().find(|(key, other)| **key != pass.key && other.tunnel_id() == Some(&tunnel.id));
    Ok(Candidate { tunnel, claim, claimant, is_own_creation, referenced_by: other.map(|(key, _)| key.to_string()) })
}

/// Creates or takes the tunnel, claims it, records it in the status, and returns its id.
pub async fn apply(pass: &mut TunnelPass, session: &Session, plan: Plan) -> Result<String, Failure> {
    let account = session.account_id.as_str();
    let (tunnel, event) = match plan {
        Plan::Keep(tunnel) => (tunnel, None),
        Plan::Recover(tunnel) => (tunnel, Some(("TunnelCreated", "created"))),
        Plan::Create => (create(pass, session).await?, Some(("TunnelCreated", "created"))),
        Plan::Adopt(tunnel, _) => {
            // Noted before the claim, so that cleanup finds the claim even if the id never reaches the status.
            note_intent(pass, account, &tunnel.name, None).await?;
            (tunnel, Some(("TunnelAdopted", "adopted")))
        }
        Plan::Refuse(_, failure) | Plan::Missing(failure) => return Err(failure),
    };
    settle(pass, account, &tunnel.id, &tunnel.name).await?;
    if let Some((reason, verb)) = event {
        pass.inform(reason, &format!("{verb} tunnel {} ({})", tunnel.name, tunnel.id)).await;
    }
    if tunnel.is_local() {
        let (reason, note) = locally_managed("the tunnel");
        pass.warn(reason, &note).await;
    }
    Ok(tunnel.id)
}

/// Claims a tunnel and then makes it the one in the status.
pub async fn settle(pass: &mut TunnelPass, account: &str, id: &str, name: &str) -> Result<(), Failure> {
    claim(pass, account, id).acquire(&pass.context.cluster).await?;
    if let Some(deleted) = recorded_id(pass, account).filter(|recorded| *recorded != id) {
        claim(pass, account, deleted).release(&pass.context.cluster).await?;
        pass.warn("TunnelReplaced", &format!("tunnel {deleted} was deleted at Cloudflare; {id} replaces it")).await;
    }
    if let Some(left) = given(&pass.status.tunnel_id).filter(|_| recorded_id(pass, account).is_none()) {
        pass.warn("TunnelReplaced", &format!("the account has changed; tunnel {left} and its claim stay behind")).await;
    }
    let status = &mut pass.status;
    status.tunnel_domain = Some(tunnel_domain(id));
    (status.tunnel_id, status.tunnel_name) = (Some(id.to_owned()), Some(name.to_owned()));
    (status.account_id, status.pending_creation) = (Some(account.to_owned()), None);
    pass.checkpoint().await
}

async fn create(pass: &mut TunnelPass, session: &Session) -> Result<RemoteTunnel, Failure> {
    let name = pass.object.spec.tunnel.name.clone();
    let secret = new_secret();
    let earlier = pass.status.pending_creation.clone();
    note_intent(pass, &session.account_id, &name, Some(sha256_hex(secret.expose_secret()))).await?;
    let created = session.api.create_tunnel(&session.account_id, &name, &secret).await;
    if created.as_ref().is_err_and(|error| !matches!(error, cloudflare::Error::Unanswered { .. })) {
        // Nothing was made, so nothing of this attempt is left to recover or to clean up.
        pass.status.pending_creation = earlier;
    }
    Ok(created?)
}

pub fn new_secret() -> SecretString {
    STANDARD.encode(rand::random::<[u8; 32]>()).into()
}

async fn note_intent(pass: &mut TunnelPass, account: &str, name: &str, digest: Option<String>) -> Result<(), Failure> {
    let earlier = pass.status.pending_creation.take().into_iter().flat_map(|pending| pending.secret_digests);
    let secret_digests = digest.into_iter().chain(earlier).take(MOST_DIGESTS).collect();
    pass.status.pending_creation =
        Some(PendingTunnel { account_id: account.to_owned(), name: name.to_owned(), secret_digests });
    pass.checkpoint().await
}

pub fn claim(pass: &TunnelPass, account: &str, id: &str) -> Claim {
    Claim::tunnel(&pass.context.installation_namespace(), &pass.object.metadata, account, id)
        .succeeding(predecessor(pass).as_deref())
}

fn predecessor(pass: &TunnelPass) -> Option<String> {
    Holder::of(pass, &pass.object).ok()?.predecessor().map(str::to_owned)
}

/// The id in the status, unless it belongs to an account that the spec has left.
pub fn recorded_id<'a>(pass: &'a TunnelPass, account: &str) -> Option<&'a str> {
    given(&pass.status.tunnel_id).filter(|_| given(&pass.status.account_id).is_none_or(|recorded| recorded == account))
}

/// The id in the status, if its claim is ours. That takes no call to Cloudflare.
pub async fn claimed_id(pass: &TunnelPass, account: &str) -> Result<Option<String>, Failure> {
    let Some(id) = recorded_id(pass, account) else { return Ok(None) };
    Ok((claim(pass, account, id).claimant(&pass.context.cluster).await? == Claimant::Us).then(|| id.to_owned()))
}

/// [`claimed_id`], without a look at the claim while the passes before this one have been keeping the document.
pub async fn trusted_id(pass: &TunnelPass, account: &str) -> Result<Option<String>, Failure> {
    match recorded_id(pass, account).filter(|id| pass.memory.documents.knows(pass, id)) {
        Some(id) => Ok(Some(id.to_owned())),
        None => claimed_id(pass, account).await,
    }
}

/// Whether the tunnel has moved to another cluster, or is yet to come from one, by a fresh read of its document.
pub async fn is_anothers(pass: &TunnelPass, api: &Api, account: &str, id: &str) -> Result<bool, Failure> {
    let document = api.tunnel_document(account, id).await?;
    Ok(Holder::of(pass, &pass.object)?.is_stranger_to(&document))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(source: &str, claimant: Claimant, is_own_creation: bool, other: Option<&str>, may_adopt: bool) -> Plan {
        let tunnel = serde_json::from_value(json!({"id": "1", "name": "t", "config_src": source})).unwrap();
        let claim = Claim::tunnel("ns", &Default::default(), "account", "1");
        let candidate = Candidate { tunnel, claim, claimant, is_own_creation, referenced_by: other.map(Into::into) };
        decide(candidate, may_adopt.then(Key::default))
    }

    fn is_refused_for(plan: Plan, cause: &str) -> bool {
        matches!(plan, Plan::Refuse(_, failure) if failure.message.contains(cause))
    }

    #[test]
    fn an_unclaimed_tunnel_is_taken_only_with_proof_or_consent() {
        assert!(is_refused_for(planned("cloudflare", Claimant::Nobody, false, None, false), "adopt-existing"));
        assert!(matches!(planned("cloudflare", Claimant::Nobody, true, None, false), Plan::Recover(_)));
        assert!(matches!(planned("cloudflare", Claimant::Nobody, false, None, true), Plan::Adopt(..)));
    }

    #[test]
    fn consent_never_overrides_another_object_or_a_local_file() {
        let other = Claimant::Other("a/b".into());
        assert!(is_refused_for(planned("cloudflare", other, true, None, true), "CloudflareTunnel a/b"));
        assert!(is_refused_for(
            planned("cloudflare", Claimant::Nobody, false, Some("a/b"), true),
            "CloudflareTunnel a/b"
        ));
        assert!(is_refused_for(planned("local", Claimant::Nobody, false, None, true), "local file"));
        assert!(matches!(planned("cloudflare", Claimant::Us, false, Some("a/b"), false), Plan::Keep(_)));
    }
}
