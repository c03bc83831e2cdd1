//! Whether the ReferenceGrants of a snapshot allow a reference.

use super::Snapshot;
use crate::model::annotations::SHARED;
use crate::model::labels::{is_namespace_name, is_object_name};
use crate::{Finding, Kind, Reference, Rule, WantedGrant};

impl Reference {
    /// Passes if the reference is well formed, and stays in its namespace, names a shared policy or has a grant.
    pub fn authorize(&self, snapshot: &Snapshot) -> Result<(), Finding> {
        let Self { field, from, from_namespace, to, target } = self;
        let local = *from_namespace == *target.namespace;
        if !is_object_name(&target.name) || !(local || is_namespace_name(&target.namespace)) {
            return Err(Finding::new(
                Rule::ReferenceSyntax,
                field,
                format!("no {to} can be named \"{target}\""),
                "give name and namespace as kubectl shows them: lower-case letters, digits and hyphens",
            ));
        }
        let policy = snapshot.policy(target).filter(|_| *to == Kind::AccessPolicy);
        let is_shared = policy.is_some_and(|policy| SHARED.opted_in(&policy.metadata) == Ok(true));
        if local || is_shared || snapshot.grants_in(&target.namespace).any(|grant| grant.permits(self)) {
            return Ok(());
        }
        let problem = format!("no ReferenceGrant lets any {from} in namespace {from_namespace} use {to} {target}");
        let finding = Finding::new(Rule::MissingGrant, field, problem, "apply this grant");
        let api_version = snapshot.resource(Kind::ReferenceGrant).api_version;
        Err(Finding { grant: Some(Box::new(WantedGrant { reference: self.clone(), api_version })), ..finding })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, snapshot};
    use crate::{Key, Kind};

    #[test]
    fn only_a_policy_that_says_exactly_so_is_shared() {
        let is_allowed = |value: &str, to| {
            let policy = format!(
                "{{apiVersion: cfgate.io/v1alpha1, kind: CloudflareAccessPolicy, \
                 metadata: {{name: staff, namespace: edge, annotations: {{cfgate.io/shared: '{value}'}}}}, \
                 spec: {{name: staff, cloudflareRef: {{name: staff}}, include: [{{everyone: true}}]}}}}"
            );
            let reference =
                Reference::new("", (Kind::Ingress, &Key::new("team", "x")), (to, &Key::new("edge", "staff")));
            reference.authorize(&snapshot(&policy)).is_ok()
        };
        assert!(is_allowed("true", Kind::AccessPolicy));
        assert!(!is_allowed("true", Kind::Secret));
        assert!(["false", "", "yes"].iter().all(|value| !is_allowed(value, Kind::AccessPolicy)));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_suggested_grant_permits_its_reference_alone(namespace in "no|123|1e3|[a-z]{1,5}", name in "true|0x1f|[a-z]{1,5}") {
            let reference = |from, name: &str| {
                Reference::new("spec", (from, &Key::new("source", "x")), (Kind::Secret, &Key::new(&namespace, name)))
            };
            let wanted = reference(Kind::Tunnel, &name);
            prop_assert!(wanted.authorize(&snapshot("")).is_err());
            let grant = wanted.authorize(&Snapshot::default()).unwrap_err().grant.unwrap();
            for yaml in [grant.yaml(), grant.flow_yaml()] {
                let granted = snapshot(&yaml);
                prop_assert_eq!(wanted.authorize(&granted), Ok(()));
                prop_assert!(reference(Kind::Dns, &name).authorize(&granted).is_err());
                prop_assert!(reference(Kind::Tunnel, "another-one").authorize(&granted).is_err());
            }
        }
    }
}
