//! An application's `status.ancestors`: for each of its targets, whether that is protected as the spec says.

use flaregate_shared::Finding;
use flaregate_shared::access::{MOST_TARGETS, target_references};
use flaregate_shared::api::{Ancestor, ObservedApplication, TargetRef};

use super::{ApplicationPass, TARGETS_RESOLVED, target_failure};
use crate::base::Failure;
use crate::control::conditions::{self, Verdict};

const ACCEPTED: &str = "Accepted";
const CONTROLLER_NAME: &str = "cfgate.io/cloudflare-access-controller";

/// An entry for each application that is in order, and one for each target that a finding is about.
pub fn report(pass: &mut ApplicationPass, applications: &[ObservedApplication], unresolved: &[Finding]) {
    let mut sorted = Vec::from_iter(applications);
    sorted.sort_by_key(|entry| &entry.domain);
    let accepted = sorted.iter().filter_map(|it| Some((it.target_ref.clone()?, Verdict::holds(ACCEPTED, ACCEPTED))));
    let refused = targets(pass).into_iter().filter_map(|(target, field)| {
        let own = Vec::from_iter(unresolved.iter().filter(|fault| fault.field.starts_with(&field)).cloned());
        (!own.is_empty()).then(|| (target, refusal(&target_failure(own))))
    });
    replace(pass, refused.chain(accepted).collect());
}

/// For a failure that concerns every target.
pub fn report_failure(pass: &mut ApplicationPass, failure: &Failure) {
    replace(pass, targets(pass).into_iter().map(|(target, _)| (target, refusal(failure))).collect());
}

fn refusal(failure: &Failure) -> Verdict {
    Verdict::fails(ACCEPTED, failure.reason.unwrap_or(TARGETS_RESOLVED.false_reason), &failure.message)
}

/// Each with its namespace spelt out, and with its field.
fn targets(pass: &ApplicationPass) -> Vec<(TargetRef, String)> {
    let all = target_references(&pass.object).into_iter().map(|(written, reference)| {
        (TargetRef { namespace: Some(reference.target.namespace.to_string()), ..written.clone() }, reference.field)
    });
    all.collect()
}

fn replace(pass: &mut ApplicationPass, verdicts: Vec<(TargetRef, Verdict)>) {
    let (generation, now, status) = (pass.object.metadata.generation, pass.context.now(), &mut pass.status);
    let ancestors = verdicts.into_iter().take(MOST_TARGETS).map(|(ancestor_ref, verdict)| {
        let earlier = status.ancestors.iter().find(|earlier| earlier.ancestor_ref == ancestor_ref);
        let mut conditions = earlier.map(|earlier| earlier.conditions.clone()).unwrap_or_default();
        conditions::set(&mut conditions, verdict, generation, now);
        Ancestor { ancestor_ref, controller_name: CONTROLLER_NAME.to_owned(), conditions }
    });
    status.ancestors = ancestors.collect();
}
