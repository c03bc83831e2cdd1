//! What the Access kinds ask for, as far as the cluster alone can tell.

mod inheritance;
mod policy;
mod requirement;
mod targets;
mod wildcard;

pub use inheritance::application_credentials;
pub(crate) use inheritance::inherited_tunnel;
pub(crate) use policy::is_email;
pub use policy::{Selector, selectors, token_lifetime};
pub use requirement::{required_application, requirement_on, requirement_reference};
pub use targets::{MOST_TARGETS, Resolution, Target, public_paths, resolve_targets, targets};
pub(crate) use wildcard::{exposure, may_be_too_deep};

use crate::api::CloudflareAccessApplication;
pub use crate::model::grant::target_references;
use crate::model::login::is_generated;
use crate::{Key, Kind, Reference};

/// The references to an application's policies, each with its precedence: as given, or its place in the list.
pub fn policy_references(application: &CloudflareAccessApplication) -> Vec<(Reference, i32)> {
    let key = Key::of(&application.metadata);
    let route = application.spec.target_ref.as_ref().filter(|_| is_generated(application));
    let from = route.map_or(Kind::AccessApplication, |route| route.kind.into());
    let entries = application.spec.policy_refs.iter().zip(1..).map(|(entry, place)| {
        let policy = key.resolve(Some(&entry.namespace), &entry.name);
        let field = format!("spec.policyRefs[{}]", place - 1);
        let reference = Reference::new(field, (from, &key), (Kind::AccessPolicy, &policy));
        (reference, entry.precedence.unwrap_or(place))
    });
    entries.collect()
}
