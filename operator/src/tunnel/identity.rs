//! Which tunnel at Cloudflare an object stands for, and whether it may hold it.
//!
//! A tunnel carries no marker, so a crash between creating one and claiming it would leave it looking like a
//! stranger's. We therefore choose its secret ourselves and first note the secret's digest in the status: a tunnel
//! whose token holds that secret is provably ours.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_shared::api::{PendingTunnel, given};
use flaregate_shared::finding::quoted;
use flaregate_shared::model::annotations::ADOPT_EXISTING;
use flaregate_shared::model::gateway::TUNNEL_DOMAIN_SUFFIX;
use secrecy::{ExposeSecret, SecretString};

use super::TunnelPass;
use crate::cloudflare::{self, Api, ConnectorToken, RemoteTunnel};
use crate::cluster::claims::{Claim, Holder};
use crate::control::{Failure, Session};
use crate::sha256_hex;

/// Every attempt whose answer was lost leaves a digest, since any of them may still land.
const MOST_DIGESTS: usize = 16;

/// A living tunnel that the object points at, by id or by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub tunnel: RemoteTunnel,
    pub holder: Holder,
    /// It has a secret that this object noted before creating a tunnel.
    pub is_own_creation: bool,
    /// Another CloudflareTunnel whose status has this id.
    pub referenced_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Create,
    Keep(RemoteTunnel),
    /// Ours by its secret, but not yet claimed.
    Recover(RemoteTunnel),
    Adopt(RemoteTunnel),
    /// The object may neither use nor delete the tunnel.
    Refuse(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub tunnel: RemoteTunnel,
    /// The object that holds the tunnel. With none, only consent is missing.
    pub holder: Option<String>,
}

pub fn plan(candidate: Option<Candidate>, may_adopt: bool) -> Plan {
    let Some(Candidate { tunnel, holder, is_own_creation, referenced_by }) = candidate else { return Plan::Create };
    match (holder, referenced_by) {
        (Holder::Us, _) => Plan::Keep(tunnel),
        (Holder::Other(holder), _) | (Holder::Nobody, Some(holder)) => {
            Plan::Refuse(Refusal { tunnel, holder: Some(holder) })
        }
        (Holder::Nobody, None) if is_own_creation => Plan::Recover(tunnel),
        (Holder::Nobody, None) if may_adopt => Plan::Adopt(tunnel),
        (Holder::Nobody, None) => Plan::Refuse(Refusal { tunnel, holder: None }),
    }
}

/// Looks for the object's tunnel and plans what to do about it. This writes nothing.
pub async fn preview(pass: &TunnelPass<'_>, session: &Session) -> Result<Plan, Failure> {
    let candidate = observe(pass, &session.api, &session.account_id).await?;
    Ok(plan(candidate, ADOPT_EXISTING.opted_in(&pass.object.metadata) == Ok(true)))
}

async fn observe(pass: &TunnelPass<'_>, api: &Api, account: &str) -> Result<Option<Candidate>, Failure> {
    if let Some(id) = recorded_id(pass, account)
        && let Some(tunnel) = api.tunnel(account, id).await?
    {
        return inspect(pass, api, account, tunnel).await.map(Some);
    }
    let name = &pass.object.spec.tunnel.name;
    // The spec may have been edited since a creation was begun under another name.
    if let Some(pending) = &pass.status.pending_creation
        && pending.account_id == account
        && pending.name != *name
        && let Some(tunnel) = api.tunnel_named(account, &pending.name).await?
    {
        let candidate = inspect(pass, api, account, tunnel).await?;
        if candidate.holder == Holder::Us || candidate.is_own_creation {
            return Ok(Some(candidate));
        }
    }
    match api.tunnel_named(account, name).await? {
        Some(tunnel) => inspect(pass, api, account, tunnel).await.map(Some),
        None => Ok(None),
    }
}

async fn inspect(pass: &TunnelPass<'_>, api: &Api, account: &str, tunnel: RemoteTunnel) -> Result<Candidate, Failure> {
    let holder = claim(pass, account, &tunnel.id).holder(&pass.context.cluster).await?;
    let digests = pass.status.pending_creation.as_ref().map_or(&[][..], |pending| &pending.secret_digests);
    let is_own_creation = holder == Holder::Nobody
        && !digests.is_empty()
        && secret_digest(&api.connector_token(account, &tunnel.id).await?)
            .is_some_and(|digest| digests.contains(&digest));
    let snapshot = pass.context.cache.read();
    let other = snapshot.tunnels().find(|(key, other)| **key != pass.key && other.tunnel_id() == Some(&tunnel.id));
    Ok(Candidate { tunnel, holder, is_own_creation, referenced_by: other.map(|(key, _)| key.to_string()) })
}

/// Finds or creates the tunnel, claims it, records it in the status, and returns its id.
pub(super) async fn ensure(pass: &mut TunnelPass<'_>, session: &Session) -> Result<String, Failure> {
    let account = session.account_id.as_str();
    // Nothing could confirm their withdrawal once the object stands for another tunnel.
    if let Some(held) =
        pass.status.access_dependencies.iter().find(|held| !held.account_id.eq_ignore_ascii_case(account))
    {
        return Err(Failure::new(format!(
            "tunnel {} in account {} still forwards Access-required routes. Fix: restore that account, detach those \
             routes, and then change it",
            held.tunnel_id, held.account_id
        )));
    }
    let (tunnel, event) = match preview(pass, session).await? {
        Plan::Keep(tunnel) => (tunnel, None),
        Plan::Recover(tunnel) => (tunnel, Some(("TunnelCreated", "created"))),
        Plan::Create => (create(pass, session).await?, Some(("TunnelCreated", "created"))),
        Plan::Adopt(tunnel) => {
            // Noted before the claim, so that cleanup finds the claim even if the id never reaches the status.
            note_intent(pass, account, &tunnel.name, None).await?;
            (tunnel, Some(("TunnelAdopted", "adopted")))
        }
        Plan::Refuse(refusal) => return Err(refusal.explain(pass, account)),
    };
    let note = event.map(|(reason, verb)| (reason, format!("{verb} tunnel {} ({})", tunnel.name, tunnel.id)));
    let id = settle(pass, account, tunnel).await?;
    if let Some((reason, note)) = note {
        pass.inform(reason, &note).await;
    }
    Ok(id)
}

/// Claims a tunnel and then makes it the one in the status.
pub(super) async fn settle(pass: &mut TunnelPass<'_>, account: &str, tunnel: RemoteTunnel) -> Result<String, Failure> {
    claim(pass, account, &tunnel.id).acquire(&pass.context.cluster).await?;
    if let Some(deleted) = recorded_id(pass, account).filter(|id| *id != tunnel.id) {
        claim(pass, account, deleted).release(&pass.context.cluster).await?;
        pass.warn("TunnelReplaced", &format!("tunnel {deleted} was deleted at Cloudflare; {} replaces it", tunnel.id))
            .await;
    }
    if let Some(left) = given(&pass.status.tunnel_id).filter(|_| recorded_id(pass, account).is_none()) {
        pass.warn("TunnelReplaced", &format!("the account has changed; tunnel {left} and its claim stay behind")).await;
    }
    let status = &mut pass.status;
    status.tunnel_domain = Some(domain(&tunnel.id));
    (status.tunnel_id, status.tunnel_name) = (Some(tunnel.id.clone()), Some(tunnel.name));
    (status.account_id, status.pending_creation) = (Some(account.to_owned()), None);
    pass.checkpoint().await?;
    Ok(tunnel.id)
}

/// The name that a tunnel's CNAME records point at.
pub fn domain(id: &str) -> String {
    format!("{id}{TUNNEL_DOMAIN_SUFFIX}")
}

impl Refusal {
    pub fn explain(&self, pass: &TunnelPass<'_>, account: &str) -> Failure {
        let RemoteTunnel { id, name, .. } = &self.tunnel;
        match &self.holder {
            Some(holder) => claim(pass, account, id).conflict(&format!("CloudflareTunnel {holder}")),
            None => Failure::new(format!(
                "tunnel {} ({id}) exists at Cloudflare, and nothing shows that it is this object's. Fix: choose another \
                 name, or set {}: \"true\" to take it over, which replaces its whole configuration",
                quoted(name),
                ADOPT_EXISTING.key
            )),
        }
    }
}

async fn create(pass: &mut TunnelPass<'_>, session: &Session) -> Result<RemoteTunnel, Failure> {
    let name = pass.object.spec.tunnel.name.clone();
    let secret = SecretString::from(STANDARD.encode(rand::random::<[u8; 32]>()));
    let earlier = pass.status.pending_creation.clone();
    note_intent(pass, &session.account_id, &name, Some(sha256_hex(secret.expose_secret()))).await?;
    let created = session.api.create_tunnel(&session.account_id, &name, &secret).await;
    if created.as_ref().is_err_and(|error| !matches!(error, cloudflare::Error::Unanswered { .. })) {
        // Nothing was made, so nothing of this attempt is left to recover or to clean up.
        pass.status.pending_creation = earlier;
    }
    Ok(created?)
}

async fn note_intent(
    pass: &mut TunnelPass<'_>,
    account: &str,
    name: &str,
    digest: Option<String>,
) -> Result<(), Failure> {
    let earlier = pass.status.pending_creation.take().into_iter().flat_map(|pending| pending.secret_digests);
    let secret_digests = digest.into_iter().chain(earlier).take(MOST_DIGESTS).collect();
    pass.status.pending_creation =
        Some(PendingTunnel { account_id: account.to_owned(), name: name.to_owned(), secret_digests });
    pass.checkpoint().await
}

pub(super) fn claim(pass: &TunnelPass<'_>, account: &str, id: &str) -> Claim {
    Claim::tunnel(&pass.context.installation_namespace(), &pass.object.metadata, account, id)
}

/// The id in the status, unless it belongs to an account that the spec has left.
pub(super) fn recorded_id<'a>(pass: &'a TunnelPass<'_>, account: &str) -> Option<&'a str> {
    given(&pass.status.tunnel_id).filter(|_| given(&pass.status.account_id).is_none_or(|recorded| recorded == account))
}

fn secret_digest(token: &SecretString) -> Option<String> {
    Some(sha256_hex(ConnectorToken::parse(token)?.secret.expose_secret()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(holder: Holder, is_own_creation: bool, referenced_by: Option<&str>, may_adopt: bool) -> Plan {
        let tunnel = serde_json::from_value(serde_json::json!({"id": "1", "name": "t"})).unwrap();
        plan(
            Some(Candidate { tunnel, holder, is_own_creation, referenced_by: referenced_by.map(Into::into) }),
            may_adopt,
        )
    }

    #[test]
    fn an_unclaimed_tunnel_is_taken_only_with_proof_or_consent() {
        assert!(matches!(planned(Holder::Nobody, false, None, false), Plan::Refuse(Refusal { holder: None, .. })));
        assert!(matches!(planned(Holder::Nobody, true, None, false), Plan::Recover(_)));
        assert!(matches!(planned(Holder::Nobody, false, None, true), Plan::Adopt(_)));
    }

    #[test]
    fn consent_never_overrides_another_object() {
        assert!(matches!(
            planned(Holder::Other("a/b".into()), true, None, true),
            Plan::Refuse(Refusal { holder: Some(_), .. })
        ));
        assert!(matches!(
            planned(Holder::Nobody, false, Some("a/b"), true),
            Plan::Refuse(Refusal { holder: Some(_), .. })
        ));
        assert!(matches!(planned(Holder::Us, false, Some("a/b"), false), Plan::Keep(_)));
    }
}
