//! Which BackendTLSPolicy governs a Service's port, and whether it can be applied.

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Reason, Rejection};
use crate::finding::quoted;
use crate::model::backend_tls::{BackendTlsPolicy, CA_KEY};
use crate::model::object::by_seniority;
use crate::proxy::{Roots, Tls};
use crate::{Finding, Key, Rule, Snapshot};

/// The oldest policy for the port by name, or else the oldest for the whole Service.
pub(crate) fn policy_for<'a>(service: &Key, port: &str, snapshot: &'a Snapshot) -> Option<&'a BackendTlsPolicy> {
    oldest(service, Some(port), snapshot).or_else(|| oldest(service, None, snapshot))
}

fn oldest<'a>(service: &Key, section: Option<&str>, snapshot: &'a Snapshot) -> Option<&'a BackendTlsPolicy> {
    let policies = snapshot.tls_policies_in(&service.namespace);
    let targeting =
        policies.filter(|policy| policy.targets.iter().any(|(key, port)| key == service && port.as_deref() == section));
    targeting.min_by(|a, b| by_seniority(&a.metadata, &b.metadata))
}

/// The faults of a policy that show without reading its ConfigMaps.
pub fn policy_faults(policy: &BackendTlsPolicy, snapshot: &Snapshot) -> Vec<Rejection> {
    let mut faults = Vec::new();
    let mut report = |reason: Reason, field: &str, problem: String, fix: &str| {
        faults.push(reason.because(Finding::new(Rule::BackendTls, field, problem, fix)));
    };
    let mut rivals = policy.targets.iter().filter_map(|(service, port)| oldest(service, port.as_deref(), snapshot));
    if let Some(winner) = rivals.find(|it| it.key != policy.key && by_seniority(&it.metadata, &policy.metadata).is_lt())
    {
        let problem = format!("the older BackendTLSPolicy {} has the same target, and wins", winner.key);
        report(Reason::Conflicted, "spec.targetRefs", problem, "delete one of the two");
    }
    if let Some(name) = policy.well_known.as_deref().filter(|name| *name != "System") {
        let problem = format!("flaregate does not know the authorities {}", quoted(name));
        report(Reason::Invalid, "spec.validation.wellKnownCACertificates", problem, "use System, or caCertificateRefs");
    }
    for (index, authority) in policy.authorities.iter().enumerate() {
        if let Err(kind) = authority {
            let problem = format!("certificates are not read from the kind {}", quoted(kind));
            faults.push(Reason::InvalidKind.because(authority_fault(index, problem)));
        }
    }
    faults
}

/// The certificates in the policy's ConfigMaps, and the faults of those that hold none.
pub fn authorities<'a>(policy: &BackendTlsPolicy, snapshot: &'a Snapshot) -> (Vec<&'a str>, Vec<Rejection>) {
    let (mut bundles, mut faults) = (Vec::new(), Vec::new());
    for (index, key) in policy.authorities.iter().enumerate() {
        let Ok(key) = key else { continue };
        let why = match snapshot.ca_bundle(key).map(|bundle| bundle.pem.as_deref()) {
            Some(Some(pem)) if holds_certificate(pem) => {
                bundles.push(pem);
                continue;
            }
            Some(_) => format!("has no PEM certificate at the key {CA_KEY}"),
            None => "does not exist".to_owned(),
        };
        faults.push(Reason::InvalidCaCertificateRef.because(authority_fault(index, format!("ConfigMap {key} {why}"))));
    }
    (bundles, faults)
}

fn holds_certificate(pem: &str) -> bool {
    let (usable, _) =
        RootCertStore::empty().add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    usable > 0
}

fn authority_fault(index: usize, problem: String) -> Finding {
    let fix = format!("name a ConfigMap in this namespace with the authority's certificate at {CA_KEY}");
    Finding::new(Rule::BackendTls, format!("spec.validation.caCertificateRefs[{index}]"), problem, fix)
}

/// None if the policy trusts no authority. Its backend then gets no requests, and above all none in clear.
pub(crate) fn tls_of(policy: &BackendTlsPolicy, snapshot: &Snapshot) -> Option<Tls> {
    let (bundles, _) = authorities(policy, snapshot);
    let roots = match policy.well_known.as_deref() {
        Some("System") => Roots::System,
        None if !bundles.is_empty() => Roots::Pem(bundles.join("\n")),
        _ => return None,
    };
    Some(Tls {
        server_name: Some(policy.hostname.clone()),
        roots,
        subject_alt_names: policy.subject_alt_names.clone(),
        client_certificate: None,
    })
}
