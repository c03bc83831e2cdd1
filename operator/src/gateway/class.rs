//! The status of a GatewayClass that names our controller.

use std::time::Duration;

use flaregate_shared::finding::quoted;
use flaregate_shared::model::gateway::GatewayClass;
use flaregate_shared::routing::plane::class_config;
use flaregate_shared::{ApiGroup, Kind, Snapshot};
use jiff::Timestamp;
use serde_json::json;

use super::facts::Facts;
use super::{ACCEPTED, StatusUpdate, changed, merged_conditions};
use crate::base::Failure;
use crate::control::Pass;
use crate::control::conditions::Verdict;

const IN_USE_FINALIZER: &str = "gateway-exists-finalizer.gateway.networking.k8s.io";
const UNINSTALL_POLL: Duration = Duration::from_secs(10);
const SUPPORTED_RELEASES: [&str; 5] = ["v1.2", "v1.3", "v1.4", "v1.5", "v1.6"];

/// In alphabetical order, as Gateway API requires. `HTTPRoute` stands for its core features, which include header
/// matches, filters and weights, so it is not among them.
const SUPPORTED_FEATURES: [&str; 4] =
    ["Gateway", "HTTPRouteNamedRouteRule", "HTTPRouteParentRefPort", "ReferenceGrant"];

/// What a class with the proxy behind every Gateway supports, in the same order. `make conformance` tests these.
const PROXIED_FEATURES: &[&str] = &[
    "BackendTLSPolicy",
    "BackendTLSPolicySANValidation",
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayBackendClientCertificate",
    "GatewayHTTPListenerIsolation",
    "GatewayPort8080",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteCORS",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestMirror",
    "HTTPRouteRequestMultipleMirrors",
    "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteRetry",
    "HTTPRouteSchemeRedirect",
    "ListenerSet",
    "ReferenceGrant",
];

pub(super) fn report(class: &GatewayClass, facts: &Facts, snapshot: &Snapshot, now: Timestamp) -> StatusUpdate {
    let takes_parameters = snapshot.settings().api_of(class) == Some(ApiGroup::TunnelGateway);
    let accepted = match class_config(class, snapshot).err().filter(|_| takes_parameters) {
        Some(fault) => Verdict::fails(ACCEPTED, "InvalidParameters", fault.to_string()),
        None => Verdict::holds(ACCEPTED, ACCEPTED).saying("flaregate serves Gateways of this class"),
    };
    let verdicts = [accepted].into_iter().chain(facts.bundle_version.as_deref().map(version_verdict)).collect();
    let conditions = merged_conditions(&class.status, verdicts, class.metadata.generation, now);
    let features = if takes_parameters { PROXIED_FEATURES } else { &SUPPORTED_FEATURES };
    let features = (!facts.lacks_features).then(|| Vec::from_iter(features.iter().map(|name| json!({"name": name}))));
    StatusUpdate {
        status: changed(&class.status, json!({"conditions": conditions, "supportedFeatures": features})),
        ..StatusUpdate::default()
    }
}

/// Other releases are served too, as far as their objects can be read.
fn version_verdict(found: &str) -> Verdict {
    const NAME: &str = "SupportedVersion";
    if SUPPORTED_RELEASES.iter().any(|release| found.strip_prefix(release).is_some_and(|rest| rest.starts_with('.'))) {
        return Verdict::holds(NAME, NAME);
    }
    let known = SUPPORTED_RELEASES.join(", ");
    Verdict::fails(
        NAME,
        "UnsupportedVersion",
        format!("the CRDs are of Gateway API {}, and flaregate knows {known}", quoted(found)),
    )
}

/// Deleting a class that takes parameters would stop its shared plane, so it stays until its Gateways are gone.
pub(super) async fn hold_while_in_use(pass: &Pass, class: &GatewayClass) -> Result<(), Failure> {
    let (context, metadata) = (&pass.context, &class.metadata);
    let in_use = context.cache.read().gateways().any(|(_, gateway)| gateway.class == pass.key);
    let takes_parameters = context.cache.read().settings().api_of(class) == Some(ApiGroup::TunnelGateway);
    if !takes_parameters {
        return Ok(());
    }
    let is_deleted = metadata.deletion_timestamp.is_some();
    // The snapshot keeps the Gateways that go with their CRD, so nothing would wake the class.
    if in_use && is_deleted && context.cluster.uninstalled_since(Kind::Gateway).await?.is_none() {
        pass.look_again(UNINSTALL_POLL);
        return Ok(());
    }
    Ok(context.cluster.set_finalizer(pass.kind, metadata, Some(IN_USE_FINALIZER), in_use && !is_deleted).await?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    /// A report names extended features only. These are what the core tests of each profile stand for.
    const CORE_FEATURES: [(&str, [&str; 3]); 2] = [
        ("GATEWAY-GRPC", ["Gateway", "GRPCRoute", "ReferenceGrant"]),
        ("GATEWAY-HTTP", ["Gateway", "HTTPRoute", "ReferenceGrant"]),
    ];

    #[test]
    fn a_class_claims_exactly_the_features_that_passed_the_conformance_suite() {
        let report: Value = serde_saphyr::from_str(include_str!("../../../tests/conformance/report.yaml")).unwrap();
        let mut passed = BTreeSet::new();
        for (name, core) in CORE_FEATURES {
            let profile = report["profiles"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
            for level in ["core", "extended"] {
                let statistics = &profile[level]["statistics"];
                assert!(statistics["Failed"] == 0 && statistics["Passed"].as_u64() > Some(0), "{name}: {statistics}");
            }
            let extended = profile["extended"]["supportedFeatures"].as_array().unwrap();
            passed.extend(extended.iter().map(|feature| feature.as_str().unwrap()).chain(core));
        }
        // This feature is in no profile, so the report shows only its test.
        if report["succeededProvisionalTests"].as_array().unwrap().contains(&json!("GRPCRouteNamedRule")) {
            passed.insert("GRPCRouteNamedRouteRule");
        }
        assert_eq!(PROXIED_FEATURES, Vec::from_iter(passed));
    }
}
