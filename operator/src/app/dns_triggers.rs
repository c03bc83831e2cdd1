//! Which objects need a pass after a change to a CloudflareDNS: the routes that report on their records, the logins
//! that wait for one, and the other parties to a move.

use std::collections::{BTreeMap, BTreeSet};

use flaregate_shared::api::{CloudflareDns, DnsRecordStatus, RecordState};
use flaregate_shared::dns::{Adoption, reported_fault, tunnel_reference};
use flaregate_shared::model::annotations::PAUSED;
use flaregate_shared::routing::tunnels_left;
use flaregate_shared::watch::Change;
use flaregate_shared::{Hostname, Key, Kind, Object, Snapshot};

use super::triggers::Woken;
use crate::access::application::HOSTNAME_UNCONFIRMED;
use crate::dns::TARGET_UNRESOLVED;
use crate::gateway::PUBLISHED;

pub fn affected_by(change: &Change, snapshot: &Snapshot) -> Woken {
    let mut woken = Woken::new();
    if change.kind != Kind::Dns {
        return woken;
    }
    let [old, new] =
        [&change.old, &change.new].map(|it| if let Some(Object::Dns(dns)) = it { Some(&**dns) } else { None });
    let is_edited = change.old.as_ref().zip(change.new.as_ref()).is_none_or(|(old, new)| !new.has_intent_of(old));
    // A lost grant to the tunnel shows as a lost target.
    let health = |dns: &CloudflareDns| {
        let mut conditions = dns.status.iter().flat_map(|status| &status.conditions);
        (reported_fault(dns), conditions.any(|condition| condition.reason == TARGET_UNRESOLVED))
    };
    let is_news = old.map(read_by_routes) != new.map(read_by_routes) || old.map(health) != new.map(health);
    for dns in old.into_iter().chain(new).filter(|_| is_news) {
        let routes: Vec<_> = match tunnel_reference(dns) {
            Some(tunnel) => snapshot.routes_through(&tunnel.target).collect(),
            None if dns.spec.discovery().is_some() => snapshot.all_routes().collect(),
            None => {
                let listed = dns.spec.explicit().iter().filter_map(|entry| entry.hostname.parse::<Hostname>().ok());
                listed.flat_map(|hostname| snapshot.routes_for(&hostname, false)).collect()
            }
        };
        woken.extend(routes.into_iter().map(|route| (route.kind, route.key.clone())));
    }
    if is_news || old.map(Adoption::of) != new.map(Adoption::of) {
        let logins = snapshot.all(Kind::AccessApplication).filter(|(key, _)| awaits_record(key, snapshot));
        woken.extend(logins.map(|(key, _)| (Kind::AccessApplication, key.clone())));
    }

    let (before, after) = (by_hostname(old), by_hostname(new));
    let changed = BTreeSet::from_iter(before.keys().chain(after.keys()).filter(|it| before.get(*it) != after.get(*it)));
    let entries = |hostname: &str| before.get(hostname).into_iter().chain(after.get(hostname)).flatten();
    for hostname in changed.iter().filter_map(|hostname| hostname.parse::<Hostname>().ok()) {
        let is_amiss = !after.contains_key(hostname.as_str())
            || entries(hostname.as_str()).any(|entry| entry.status == RecordState::Failed);
        let is_wildcard = hostname.as_str().starts_with('*');
        let routes = if is_wildcard { snapshot.all_routes().collect() } else { snapshot.routes_for(&hostname, false) };
        for route in routes {
            let is_moving = !tunnels_left(route, snapshot).is_empty();
            if is_moving || is_amiss || route.status_mentions(PUBLISHED) {
                woken.insert((route.kind, route.key.clone()));
            }
            let login = route.required_application().filter(|key| awaits_record(key, snapshot));
            woken.extend(login.map(|key| (Kind::AccessApplication, key.clone())));
            woken.extend(snapshot.gateways_of(route).filter(|_| is_moving).map(|it| (Kind::Gateway, it.key.clone())));
        }
    }

    // One that was refused a hostname waits for its holder to offer or drop it, and one that offers for the answer.
    let is_released = |hostname: &str| {
        entries(hostname).any(|entry| entry.record_id.is_some())
            && after.get(hostname).is_none_or(|now| now.iter().any(|entry| entry.successor.is_some()))
    };
    let is_waiting = |entry: &DnsRecordStatus| {
        let is_concerned = changed.contains(&&*entry.hostname);
        match entry.successor {
            Some(_) => is_concerned || is_edited,
            None => is_concerned && entry.record_id.is_none() && is_released(&entry.hostname),
        }
    };
    let others = snapshot.all_dns().filter(|(key, _)| **key != change.key);
    for (key, other) in others.filter(|_| is_edited || !changed.is_empty()) {
        let own_id = other.status.as_ref().and_then(|status| status.owner_id.as_ref());
        let mut offers =
            changed.iter().flat_map(|hostname| after.get(**hostname)).flatten().flat_map(|it| &it.successor);
        if other.records().iter().any(is_waiting) || offers.any(|id| Some(id) == own_id) {
            woken.insert((Kind::Dns, key.clone()));
        }
    }
    woken
}

fn awaits_record(application: &Key, snapshot: &Snapshot) -> bool {
    let status = snapshot.application(application).and_then(|it| it.status.as_ref());
    status.is_some_and(|status| status.conditions.iter().any(|condition| condition.reason == HOSTNAME_UNCONFIRMED))
}

/// Of what users edit. Other annotations, which release tools change often, are not worth a pass over every route.
fn read_by_routes(dns: &CloudflareDns) -> impl PartialEq {
    let metadata = &dns.metadata;
    (&metadata.uid, &dns.spec, metadata.deletion_timestamp.is_some(), PAUSED.holds_back(metadata))
}

fn by_hostname(dns: Option<&CloudflareDns>) -> BTreeMap<&str, Vec<&DnsRecordStatus>> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    dns.into_iter().flat_map(CloudflareDns::records).for_each(|it| entries.entry(&*it.hostname).or_default().push(it));
    entries
}
