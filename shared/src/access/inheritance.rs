//! The credentials of a CloudflareAccessApplication: its own, or those of the tunnel behind its targets.

use super::target_references;
use crate::api::{CloudflareAccessApplication, CloudflareTunnel};
use crate::credentials::Credentials;
use crate::finding::OrReport;
use crate::model::login::is_generated;
use crate::routing::{Binding, Plane};
use crate::{Finding, Key, Kind, Reference, Rule, Snapshot};

/// The credentials to use, with every grant on the way checked.
pub fn application_credentials(
    application: &CloudflareAccessApplication,
    snapshot: &Snapshot,
) -> Result<Credentials, Vec<Finding>> {
    let key = Key::of(&application.metadata);
    let owner = (Kind::AccessApplication, &key);
    if let Some(own) = &application.spec.cloudflare_ref {
        let credentials = Credentials::of_ref(owner, own);
        return credentials.authorize(snapshot).map(|()| credentials);
    }

    // A target that has no credentials to give must not keep the others from their login.
    let (mut faults, mut barren) = (Vec::new(), Vec::new());
    let mut first: Option<(Credentials, &CloudflareTunnel)> = None;
    for (_, reference) in target_references(application) {
        let Some(tunnel) = inherited_tunnel(&reference, snapshot).or_report(&mut barren) else { continue };
        let credentials = match is_generated(application) {
            true => Credentials::of_tunnel(tunnel),
            false => Credentials::inherited(owner, &reference.field, tunnel),
        };
        credentials.authorize(snapshot).or_report(&mut faults);
        let (_, first_tunnel) = first.get_or_insert((credentials, tunnel));
        if let Some((a, b)) =
            first_tunnel.account_id().zip(tunnel.account_id()).filter(|(a, b)| !a.eq_ignore_ascii_case(b))
        {
            let problem = format!("its tunnel is in account {b}, but that of an earlier target is in {a}");
            faults.push(
                Finding::new(
                    Rule::MixedAccounts,
                    &reference.field,
                    problem,
                    "set spec.cloudflareRef, or split the targets",
                )
                .dependent(),
            );
        }
    }
    first.map(|(credentials, _)| credentials).filter(|_| faults.is_empty()).ok_or_else(|| [faults, barren].concat())
}

/// The tunnel whose credentials come with a target.
pub(crate) fn inherited_tunnel<'a>(
    target: &Reference,
    snapshot: &'a Snapshot,
) -> Result<&'a CloudflareTunnel, Finding> {
    target.authorize(snapshot)?;
    let found = if target.to == Kind::Gateway {
        let gateway = snapshot.gateway(&target.target).ok_or_else(|| target.not_found())?;
        let plane = Plane::of(gateway, snapshot).ok().filter(|_| snapshot.manages(gateway));
        plane.and_then(Plane::tunnel).ok_or("has no tunnel of flaregate's that it may use")
    } else {
        let route = snapshot.route_of(target.to, &target.target).ok_or_else(|| target.not_found())?;
        // Part of a route may be served whatever is wrong with the rest, so only its admission counts.
        let tunnel =
            Binding::of(route, snapshot).attachments.iter().find_map(|it| it.admitting_tunnel().and(it.tunnel()));
        tunnel.ok_or("is not accepted by a Gateway with a tunnel")
    };
    found.map_err(|why| {
        let problem = format!("{} {} {why}, so no credentials can be inherited from it", target.to, target.target);
        Finding::new(Rule::NothingToInherit, &target.field, problem, "repair the target, or set spec.cloudflareRef")
    })
}
