//! A tunnel's `status.accessDependencies`: what its document forwards, or may, on the strength of which application.

use std::collections::BTreeMap;

use flaregate_shared::api::AccessDependency;

pub const MOST_APPLICATIONS: usize = 256;
const MOST_HOSTS: usize = 64;
const MOST_POLICIES: usize = 64;

/// One receipt for each application and tunnel, in order, with all the hosts and policies of those given.
pub fn merged(receipts: impl IntoIterator<Item = AccessDependency>, pending: bool) -> Vec<AccessDependency> {
    let mut by_identity = BTreeMap::<AccessDependency, AccessDependency>::new();
    for receipt in receipts {
        let AccessDependency { hostnames, policies, .. } = &receipt;
        let identity = AccessDependency {
            hostnames: Vec::new(),
            policies: Vec::new(),
            pending: pending.then_some(true),
            team_name: None,
            ..receipt.clone()
        };
        let first = AccessDependency { team_name: receipt.team_name.clone(), ..identity.clone() };
        let whole = by_identity.entry(identity).or_insert(first);
        // It vouches for a check on every rule, the old ones included.
        whole.team_name.take_if(|team| Some(&*team) != receipt.team_name.as_ref());
        whole.hostnames.extend_from_slice(hostnames);
        whole.policies.extend_from_slice(policies);
    }
    let tidy = by_identity.into_values().map(|mut receipt| {
        receipt.hostnames.sort();
        receipt.hostnames.dedup();
        receipt.policies.sort();
        receipt.policies.dedup();
        receipt
    });
    tidy.collect()
}

/// What must be saved before a write, since until it is read back the document may be the old one or the new.
pub fn during_write(stored: &[AccessDependency], wanted: &[AccessDependency]) -> Vec<AccessDependency> {
    merged(stored.iter().chain(wanted).cloned(), true)
}

/// Whether a stored receipt already holds back every change that `wanted` would.
pub fn covers(stored: &[AccessDependency], wanted: &AccessDependency) -> bool {
    stored.iter().any(|receipt| {
        (&receipt.uid, &receipt.name, &receipt.tunnel_id) == (&wanted.uid, &wanted.name, &wanted.tunnel_id)
            && wanted.hostnames.iter().all(|host| receipt.hostnames.contains(host))
            && wanted.policies.iter().all(|policy| receipt.policies.contains(policy))
    })
}

/// The team whose JWT the published rules for the hosts of `wanted` check, if they are of the same application.
pub fn checked_team<'a>(stored: &'a [AccessDependency], wanted: &AccessDependency) -> Option<&'a str> {
    let hosts = AccessDependency { policies: Vec::new(), ..wanted.clone() };
    stored.chunks(1).find(|receipt| covers(receipt, &hosts))?.first()?.team_name.as_deref()
}

/// The bound of the status that these receipts are over, in words.
pub fn excess(receipts: &[AccessDependency]) -> Option<String> {
    let over = |count: usize, most: usize, what: &str| {
        (count > most).then(|| format!("{count} {what}, over the limit of {most}"))
    };
    over(receipts.len(), MOST_APPLICATIONS, "required Access applications").or_else(|| {
        receipts.iter().find_map(|receipt| {
            over(receipt.hostnames.len(), MOST_HOSTS, "hosts behind one Access application")
                .or_else(|| over(receipt.policies.len(), MOST_POLICIES, "policies behind one Access application"))
        })
    })
}

#[cfg(test)]
mod tests {
    use flaregate_shared::api::AccessPolicyDependency;
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    fn receipts() -> impl Strategy<Value = Vec<AccessDependency>> {
        let receipt = ("[ab]", "[12]", "[h-k]", "[p-r]").prop_map(|(name, tunnel_id, host, policy)| AccessDependency {
            name,
            tunnel_id,
            hostnames: vec![host],
            policies: vec![AccessPolicyDependency { name: policy, ..Default::default() }],
            ..Default::default()
        });
        prop::collection::vec(receipt, 0..6)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_write_is_covered_whether_it_lands_or_not(stored in receipts(), wanted in receipts()) {
            let during = during_write(&stored, &wanted);
            prop_assert!(stored.iter().chain(&wanted).all(|receipt| covers(&during, receipt)));
            prop_assert!(during.iter().all(|receipt| receipt.pending == Some(true)));
            prop_assert_eq!(&during_write(&during, &wanted), &during);
            prop_assert_eq!(&during_write(&wanted, &stored), &during);
        }
    }

    #[test]
    fn each_bound_of_the_status_is_an_excess() {
        let hosts = |count| vec![AccessDependency { hostnames: vec![String::new(); count], ..Default::default() }];
        assert_eq!(excess(&hosts(64)), None);
        assert!(excess(&hosts(65)).is_some());
        assert_eq!(excess(&vec![AccessDependency::default(); 256]), None);
        assert!(excess(&vec![AccessDependency::default(); 257]).is_some());
    }
}
