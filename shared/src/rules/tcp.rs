//! Rules for TCPRoutes, and for SSH in the browser.

use super::Rule;
use crate::access::{policy_references, target_references};
use crate::api::{CloudflareAccessApplication, Decision};
use crate::finding::OrReport;
use crate::model::annotations::{ACCESS_POLICIES, BROWSER_SSH};
use crate::model::route::Route;
use crate::model::tcp::{TcpProtocol, http_annotations};
use crate::routing::tcp::without_login;
use crate::{Finding, Kind, Snapshot};

pub(super) fn check(route: &Route, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    findings.extend(without_login(route));
    let ignored = http_annotations(&route.metadata);
    findings.extend(ignored.map(|it| Finding::new(Rule::NoEffect, it.field(), "it concerns HTTP only", "remove it")));
    if BROWSER_SSH.boolean(&route.metadata).or_report(findings) != Some(Some(true)) {
        return;
    }
    let field = BROWSER_SSH.field();
    if route.options.origin.as_ref().is_ok_and(|origin| origin.tcp != Some(TcpProtocol::Ssh)) {
        let (problem, fix) = ("the route does not carry SSH", "set cfgate.io/origin-protocol: ssh");
        findings.push(Finding::new(Rule::BrowserSsh, &field, problem, fix));
    }
    if let Some(application) = route.login.as_ref().and_then(|login| login.application(route.kind, &route.key)) {
        check_browser_ssh(&application, &field, snapshot, findings);
    } else {
        let problem = format!("it is read only beside {}", ACCESS_POLICIES.key);
        let fix = "add that, or set application.type: ssh on a CloudflareAccessApplication";
        findings.push(Finding::new(Rule::BrowserSsh, field, problem, fix));
    }
}

/// For an application of the type `ssh`. `field` is what asks for that.
pub(super) fn check_browser_ssh(
    application: &CloudflareAccessApplication,
    field: &str,
    snapshot: &Snapshot,
    findings: &mut Vec<Finding>,
) {
    let fault = |problem: String, fix: &str| Finding::new(Rule::BrowserSsh, field, problem, fix);
    for (_, target) in target_references(application).iter().filter(|(_, target)| target.to != Kind::TcpRoute) {
        let problem = format!("a terminal cannot be shown for {} {}", target.to, target.target);
        findings.push(fault(problem, "target only TCPRoutes, or use self_hosted"));
    }
    for (policy, _) in policy_references(application).iter().filter(|(it, _)| it.authorize(snapshot).is_ok()) {
        let decision = snapshot.policy(&policy.target).map(|found| found.spec.decision);
        if decision.is_some_and(|decision| !matches!(decision, Decision::Allow | Decision::Deny)) {
            let problem =
                format!("SSH in the browser takes only allow and deny policies, and {} is neither", policy.target);
            findings.push(fault(problem, "give machines a second TCPRoute with that policy").dependent());
        }
    }
}
