//! Whether the cluster has the CRDs, and ours in the form that this version needs.

use std::collections::BTreeSet;

use flaregate_operator::cluster::Verb;
use flaregate_operator::inspect::{Outcome, State};
use flaregate_shared::model::kind::GATEWAY_GROUP;
use flaregate_shared::watch::GATEWAY_API;
use flaregate_shared::{Key, Kind};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::cluster::Cluster;

const BUNDLE_VERSION: &str = "gateway.networking.k8s.io/bundle-version";
const FIELDS_SHOWN: usize = 3;
const INSTALL: &str = "upgrade the chart with installCRDs=true, or apply the crds/ folder of this release";

pub async fn check(cluster: &Cluster) -> Vec<Outcome> {
    let mut outcomes = vec![gateway_api(cluster).await];
    let settings = cluster.listing.snapshot.settings();
    let own = Vec::from_iter(settings.kinds().into_iter().filter(|kind| kind.is_custom()));
    let (wanted, mut faults) = (flaregate_shared::api::crds(), Vec::new());
    // Beside an operator of another version, the CRDs may be just what that one needs.
    let if_lacking = if super::operator::other_version(cluster).is_some() { State::Warning } else { State::Failed };
    for kind in &own {
        let wanted = wanted.iter().find(|crd| crd.spec.names.kind == kind.name());
        let fault = match cluster.listing.absent.contains(kind) {
            true => Some(Outcome::failed(format!("the cluster does not serve {kind}")).or_fix(INSTALL)),
            false => match definition(cluster, *kind).await {
                Ok(installed) => wanted.and_then(|wanted| compare(&installed, wanted, if_lacking)),
                Err(why) => Some(Outcome::unknown(format!(
                    "flaregate's kinds are served; their fields were not compared: {why}"
                ))),
            },
        };
        faults.extend(fault);
    }
    faults.dedup();
    let complete = format!("flaregate's {} CRDs are served as v1alpha1, with every field of this version", own.len());
    outcomes.extend(faults.is_empty().then(|| Outcome::ok(complete)));
    outcomes.extend(faults);
    outcomes
}

async fn definition(cluster: &Cluster, kind: Kind) -> Result<CustomResourceDefinition, String> {
    let key = Key::cluster(&kind.crd_name().unwrap_or_default());
    cluster.reader().typed(&key, Verb::Get).await.map_err(|error| error.cause.to_string())
}

async fn gateway_api(cluster: &Cluster) -> Outcome {
    let absent = |is_optional: bool| {
        let kinds =
            cluster.listing.absent.iter().filter(|it| it.group() == GATEWAY_GROUP && it.is_optional() == is_optional);
        Vec::from_iter(kinds.map(|kind| kind.name())).join(", ")
    };
    let (required, optional) = (absent(false), absent(true));
    if !required.is_empty() {
        let outcome = Outcome::failed(format!("Gateway API is not installed: the cluster does not serve {required}"));
        return outcome.or_fix(format!("kubectl apply --server-side -f {GATEWAY_API}"));
    }
    let version =
        definition(cluster, Kind::Gateway).await.ok().and_then(|crd| crd.annotations().get(BUNDLE_VERSION).cloned());
    let version = version.map(|version| format!(" {version}")).unwrap_or_default();
    let without = if optional.is_empty() { optional } else { format!(", without the optional {optional}") };
    Outcome::ok(format!("Gateway API{version} is installed{without}"))
}

/// The API server silently drops a field that the CRD does not have.
fn compare(installed: &CustomResourceDefinition, wanted: &CustomResourceDefinition, state: State) -> Option<Outcome> {
    let kind = &wanted.spec.names.kind;
    if installed.metadata.deletion_timestamp.is_some() {
        let outcome = Outcome::failed(format!("the CRD of {kind} is being deleted, and its objects with it"));
        return Some(outcome.or_fix("install it again once it is gone, and apply the objects anew"));
    }
    let version = wanted.spec.versions.first()?;
    let schema_of = |crd: &CustomResourceDefinition| {
        json!(crd.spec.versions.iter().find(|it| it.name == version.name).and_then(|it| it.schema.as_ref()))
    };
    let mut missing = BTreeSet::new();
    lacking(&schema_of(installed)["openAPIV3Schema"], &schema_of(wanted)["openAPIV3Schema"], "", &mut missing);
    let shown = Vec::from_iter(missing.iter().take(FIELDS_SHOWN).map(|path| path.trim_start_matches('.'))).join(", ");
    let more = Some(missing.len().saturating_sub(FIELDS_SHOWN)).filter(|more| *more > 0);
    let more = more.map(|more| format!(" and {more} more fields")).unwrap_or_default();
    (!missing.is_empty()).then(|| Outcome::new(state, format!("the CRD of {kind} lacks {shown}{more}")).or_fix(INSTALL))
}

fn lacking(installed: &Value, wanted: &Value, path: &str, missing: &mut BTreeSet<String>) {
    if let (Some(installed), Some(wanted)) = (installed.get("items"), wanted.get("items")) {
        lacking(installed, wanted, &format!("{path}[]"), missing);
    }
    for (name, wanted) in wanted.get("properties").and_then(Value::as_object).into_iter().flatten() {
        match installed.get("properties").and_then(|fields| fields.get(name)) {
            Some(installed) => lacking(installed, wanted, &format!("{path}.{name}"), missing),
            None if installed.get("x-kubernetes-preserve-unknown-fields") == Some(&json!(true)) => {}
            None => _ = missing.insert(format!("{path}.{name}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_may_have_more_fields_than_ours_and_no_fewer() {
        let ours =
            flaregate_shared::api::crds().into_iter().find(|crd| crd.spec.names.kind == "CloudflareDNS").unwrap();
        let mut older = json!(ours);
        let zone = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/zones/items/properties";
        older.pointer_mut(zone).unwrap().as_object_mut().unwrap().remove("id").unwrap();
        let older = serde_json::from_value(older).unwrap();
        let compare = |installed, wanted| compare(installed, wanted, State::Failed);
        assert_eq!(compare(&older, &ours).unwrap().found, "the CRD of CloudflareDNS lacks spec.zones[].id");
        assert_eq!((compare(&ours, &older), compare(&ours, &ours)), (None, None));
    }
}
