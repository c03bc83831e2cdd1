//! The status of a GatewayClass that names our controller.

use flaregate_shared::model::gateway::GatewayClass;
use jiff::Timestamp;
use serde_json::json;

use super::{Report, changed, merged_conditions};
use crate::control::conditions::Verdict;

/// In alphabetical order, as Gateway API requires. `HTTPRoute` stands for its core features, which include header
/// matches, filters and weights, so it is not among them.
const SUPPORTED_FEATURES: [&str; 4] =
    ["Gateway", "HTTPRouteNamedRouteRule", "HTTPRouteParentRefPort", "ReferenceGrant"];

pub(super) fn report(class: &GatewayClass, now: Timestamp) -> Report {
    let accepted = Verdict::holds("Accepted", "Accepted").saying("flaregate serves Gateways of this class");
    let conditions = merged_conditions(&class.status, vec![accepted], class.metadata.generation, now);
    let features = SUPPORTED_FEATURES.map(|name| json!({"name": name}));
    Report {
        status: changed(&class.status, json!({"conditions": conditions, "supportedFeatures": features})),
        ..Report::default()
    }
}
