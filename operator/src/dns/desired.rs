//! What a CloudflareDNS wants at Cloudflare, and what it permits on the way there.

use std::collections::BTreeMap;
use std::time::Duration;

use flaregate_shared::api::{CloudflareDns, DnsPolicy, given};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::dns::{self, Adoption, Content, Publication, Wanted, Zone, moves};
use flaregate_shared::finding::quoted;
use flaregate_shared::model::annotations::ADOPT_FROM;
use flaregate_shared::{Key, Kind, Rule, Snapshot};

use super::ownership::Owner;
use crate::base::Failure;

pub const TARGET_UNRESOLVED: &str = "TargetResolutionFailed";
pub const INVALID_SPEC: &str = "InvalidSpec";
/// The tunnel's id wakes the object when it comes, so this is only a safety net.
const TUNNEL_POLL: Duration = Duration::from_secs(30);
/// Stands in for the UID of an object that is not stored yet.
const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Debug)]
pub struct Desired {
    pub owner: Owner,
    pub zones: Vec<Zone>,
    pub wanted: Wanted,
    /// What records point at unless their entry says otherwise.
    pub target: Option<Content>,
    pub permits: Permits,
    /// By hostname: who is to get a record that is no longer wanted here.
    pub successors: BTreeMap<String, Successor>,
}

#[derive(Debug)]
pub struct Successor {
    pub id: String,
    pub key: Key,
}

#[derive(Clone, Debug, Default)]
pub struct Permits {
    pub txt_records: bool,
    pub updates: bool,
    pub deletions: bool,
    pub adoption_of_unmarked: Adoption,
    /// The id of an owner whose records are taken over.
    pub adoption_from: Option<String>,
    /// By hostname: the id of the owner that has offered its record to this one.
    pub offers: BTreeMap<String, String>,
}

impl Permits {
    pub fn inherits(&self, hostname: &str, owner_id: &String) -> bool {
        [self.adoption_from.as_ref(), self.offers.get(hostname)].contains(&Some(owner_id))
    }
}

impl Desired {
    pub fn of(object: &CloudflareDns, snapshot: &Snapshot, installation: &str) -> Result<Self, Failure> {
        let publication = Publication::new(object, tunnel_domain(object, snapshot)?).map_err(|faults| {
            let is_target = faults.iter().any(|fault| matches!(fault.rule, Rule::DnsTarget | Rule::RecordValue));
            Failure::from(faults).with_reason(if is_target { TARGET_UNRESOLVED } else { INVALID_SPEC })
        })?;
        let adoption_from = dns::adopts_from(object, snapshot).ok().flatten();
        let owner = owner(object, installation, adoption_from.as_deref())?;
        if owner.prefix != publication.prefix {
            let message = format!(
                "spec.ownership.txtRecord.prefix: it is immutable, and the ownership records were written with {}. Fix: set it back",
                quoted(&owner.prefix)
            );
            return Err(Failure::new(message).with_reason(INVALID_SPEC));
        }
        let spec = &object.spec;
        let permits = Permits {
            txt_records: spec.creates_txt_records(),
            updates: spec.policy != DnsPolicy::CreateOnly,
            deletions: spec.policy == DnsPolicy::Sync
                && spec.cleanup_policy.unwrap_or_default().delete_on_route_removal,
            adoption_of_unmarked: Adoption::of(object),
            adoption_from,
            offers: moves::offers(&owner.id, snapshot),
        };
        let (wanted, target) = (publication.wanted(snapshot), publication.target().cloned());
        let successors = successors(object, &wanted, permits.deletions, snapshot, installation);
        Ok(Self { owner, zones: publication.zones, wanted, target, permits, successors })
    }

    /// What an object that is being deleted wants. Faults in the rest of its spec do not stand in the way.
    /// Records that it was yet to adopt are not its own, and stay.
    pub fn nothing(object: &CloudflareDns, snapshot: &Snapshot, installation: &str) -> Result<Self, Failure> {
        Ok(Self {
            owner: owner(object, installation, dns::adopts_from(object, snapshot).ok().flatten().as_deref())?,
            zones: dns::zones(&object.spec, &mut Vec::new()),
            wanted: Wanted::default(),
            target: None,
            permits: Permits { deletions: true, ..Permits::default() },
            successors: successors(object, &Wanted::default(), true, snapshot, installation),
        })
    }
}

/// Whether the object's records go when it does.
pub fn deletes_on_removal(object: &CloudflareDns) -> bool {
    object.spec.policy == DnsPolicy::Sync && object.spec.cleanup_policy.unwrap_or_default().delete_on_resource_removal
}

/// The tunnel's credentials, then the object's own. Publication uses only the first.
pub fn credentials(object: &CloudflareDns, snapshot: &Snapshot) -> Vec<Credentials> {
    let inherited = dns::tunnel_reference(object).and_then(|reference| {
        let heir = (Kind::Dns, &Key::of(&object.metadata));
        Some(Credentials::inherited(heir, &reference.field, snapshot.tunnel(&reference.target)?))
    });
    inherited.into_iter().chain(Credentials::of_dns(object)).collect()
}

/// For cleanup: those of [`credentials`], and the ones that were last used, which outlast the tunnel.
pub fn cleanup_credentials(object: &CloudflareDns, snapshot: &Snapshot) -> Vec<Credentials> {
    let mut candidates = credentials(object, snapshot);
    let remembered = object.status.as_ref().and_then(|status| {
        let owner = (Kind::Dns, &Key::of(&object.metadata));
        Credentials::remembered(owner, &status.credential_secret_ref, &status.credential_secret_keys)
    });
    let is_new = |it: &Credentials| candidates.iter().all(|own| own.to_remember() != it.to_remember());
    candidates.extend(remembered.filter(is_new));
    candidates
}

pub fn fallback_credentials(object: &CloudflareDns, snapshot: &Snapshot) -> Vec<Credentials> {
    let tunnel = dns::tunnel_reference(object).and_then(|reference| snapshot.tunnel(&reference.target));
    Credentials::dns_fallbacks(object, tunnel.map(|tunnel| &**tunnel))
}

fn successors(
    object: &CloudflareDns,
    wanted: &Wanted,
    deletes: bool,
    snapshot: &Snapshot,
    installation: &str,
) -> BTreeMap<String, Successor> {
    let found = moves::successors(object, |hostname| wanted.records.contains_key(hostname), deletes, snapshot);
    let successor = |it: &CloudflareDns| Successor { id: owner_id(it, installation), key: Key::of(&it.metadata) };
    found.into_iter().map(|(hostname, other)| (hostname.to_string(), successor(other))).collect()
}

fn owner_id(object: &CloudflareDns, installation: &str) -> String {
    format!("{installation}/{}", given(&object.metadata.uid).unwrap_or(NO_UID))
}

/// None if the object names no tunnel. It fails, as a wait, until the tunnel has an id.
fn tunnel_domain<'a>(object: &CloudflareDns, snapshot: &'a Snapshot) -> Result<Option<&'a str>, Failure> {
    let Some(reference) = dns::tunnel_reference(object) else { return Ok(None) };
    let allowed = reference.authorize(snapshot);
    let found = allowed.and_then(|()| snapshot.tunnel(&reference.target).ok_or_else(|| reference.not_found()));
    let waiting =
        || Failure::waiting(format!("waiting for CloudflareTunnel {} to get an id", reference.target), TUNNEL_POLL);
    let domain = found.map_err(Failure::from).and_then(|tunnel| tunnel.tunnel_domain().ok_or_else(waiting));
    domain.map(Some).map_err(|failure| failure.with_reason(TARGET_UNRESOLVED))
}

fn owner(object: &CloudflareDns, installation: &str, adoption_from: Option<&str>) -> Result<Owner, Failure> {
    let id = owner_id(object, installation);
    let status = object.status.as_ref();
    // A status restored from a backup may describe the records of an object that lives on in another cluster.
    let stored = status.and_then(|status| given(&status.owner_id));
    if let Some(former) = stored.filter(|stored| *stored != id && Some(*stored) != adoption_from) {
        let message = format!(
            "status.ownerId: the status is that of another owner, as this object's id is {id}. Fix: if that owner is \
             gone for good, set {}: {}",
            ADOPT_FROM.key,
            quoted(former)
        );
        return Err(Failure::new(message).with_reason("OwnershipFailed"));
    }
    let prefix = status.and_then(|status| given(&status.ownership_prefix)).unwrap_or(object.spec.txt_prefix());
    let prefix = dns::txt_prefix(prefix).map_err(|fault| Failure::from(fault).with_reason(INVALID_SPEC))?;
    Ok(Owner { id, key: Key::of(&object.metadata), prefix })
}
