//! Rules for CloudflareAccessApplication.

use super::{Rule, account};
use crate::access::{
    Resolution, Target, application_credentials, exposure, may_be_too_deep, policy_references, resolve_targets,
    target_references, targets,
};
use crate::api::{ApplicationSettings, BROWSER_SSH, CloudflareAccessApplication, Decision, SELF_HOSTED, given};
use crate::credentials::{Account, Credentials};
use crate::finding::{OrReport, quoted};
use crate::model::route::Route;
use crate::routing::Binding;
use crate::{Finding, Key, Kind, Reference, Snapshot};

const LONGEST_DENY_MESSAGE: usize = 75;
const DEPTH_FIX: &str = "list exact hostnames on the route, and target the route with an application";

pub(super) fn check(application: &CloudflareAccessApplication, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let key = Key::of(&application.metadata);
    let Resolution { targets, faults, excluded } = resolve_targets(application, None, snapshot);
    let is_whole = faults.is_empty();
    findings.extend(faults.into_iter().chain(excluded));
    if is_whole {
        findings.extend(shared_domain(&key, application, &targets, snapshot));
        findings.extend(deeper_routes(application, &targets, snapshot));
    }
    let credentials = match &application.spec.cloudflare_ref {
        Some(own) => {
            let credentials = Credentials::of_ref((Kind::AccessApplication, &key), own);
            account::check(&credentials, snapshot, findings);
            findings.extend(account::check_unchanged(&credentials, established_account(application)));
            Some(credentials)
        }
        None => application_credentials(application, snapshot).or_report(findings),
    };
    check_precedence(application, findings);
    check_policies(application, credentials.and_then(|credentials| credentials.account), snapshot, findings);
    if let Some(settings) = &application.spec.application {
        check_settings(settings, findings);
        check_refused_settings(settings, findings);
        if settings.application_type == BROWSER_SSH {
            super::tcp::check_browser_ssh(application, "spec.application.type", snapshot, findings);
        }
        findings.extend(missing_service_policy(application, settings, snapshot));
    }
}

/// Its grant may be as late as its target, and a refusal would have that published with no login.
pub(super) fn precedes_its_target(application: &CloudflareAccessApplication, snapshot: &Snapshot) -> bool {
    target_references(application).iter().any(|(_, target)| snapshot.get(target.to, &target.target).is_none())
}

/// The applications whose targets resolve to the old version of a route and not to the new one.
pub(super) fn broken_by(new: &Route, old: &Route, snapshot: &Snapshot) -> Vec<Finding> {
    let broken = snapshot.applications_targeting(new).filter_map(|application| {
        let [before, after] = [old, new].map(|route| resolve_targets(application, Some(route), snapshot).faults);
        let is_new =
            |fault: &Finding| !before.iter().any(|known| (known.rule, &known.field) == (fault.rule, &fault.field));
        let Finding { problem: why, .. } = after.into_iter().find(is_new)?;
        let key = Key::of(&application.metadata);
        let problem = format!("CloudflareAccessApplication {key} could no longer follow this route: {why}");
        Some(Finding::new(Rule::TargetBroken, "spec", problem, "change that application along with the route"))
    });
    broken.collect()
}

pub(super) fn established_account(application: &CloudflareAccessApplication) -> Option<&str> {
    given(&application.status.as_ref()?.account_id)
}

fn check_precedence(application: &CloudflareAccessApplication, findings: &mut Vec<Finding>) {
    let entries = &application.spec.policy_refs;
    let any_given = entries.iter().any(|entry| entry.precedence.is_some());
    for (index, entry) in entries.iter().enumerate() {
        let twin = entries.iter().take(index).position(|earlier| earlier.precedence == entry.precedence);
        let (problem, fix) = match (entry.precedence, twin) {
            (None, _) if any_given => (
                format!("it is missing for {}, while other entries have one", quoted(&entry.name)),
                "give a precedence on every entry, or on none to use the list's order",
            ),
            (Some(value), Some(twin)) => {
                (format!("{value} is also the precedence of spec.policyRefs[{twin}]"), "give each entry its own value")
            }
            _ => continue,
        };
        findings.push(Finding::new(
            Rule::PolicyPrecedence,
            format!("spec.policyRefs[{index}].precedence"),
            problem,
            fix,
        ));
    }
}

fn check_policies(
    application: &CloudflareAccessApplication,
    account: Option<Account>,
    snapshot: &Snapshot,
    findings: &mut Vec<Finding>,
) {
    let references = policy_references(application);
    for (index, (reference, _)) in references.iter().enumerate() {
        let key = &reference.target;
        if let Some((twin, _)) = references.iter().take(index).find(|(earlier, _)| earlier.target == *key) {
            let problem = format!("the policy {key} is already listed at {}", twin.field);
            findings.push(Finding::new(Rule::DuplicatePolicy, &reference.field, problem, "keep one entry for it"));
        }
        let found =
            reference.authorize(snapshot).and_then(|()| snapshot.policy(key).ok_or_else(|| reference.not_found()));
        let Some(policy) = found.or_report(findings) else { continue };
        if let (Some(Account::Id(own)), Some(theirs)) = (&account, given(&policy.spec.cloudflare_ref.account_id))
            && !own.eq_ignore_ascii_case(theirs.trim())
        {
            let problem =
                format!("the policy {key} is in account {}, and this application in {}", quoted(theirs), quoted(own));
            findings.push(Finding::new(
                Rule::PolicyInOtherAccount,
                &reference.field,
                problem,
                "link a policy of the same account",
            ));
        }
    }
}

fn check_settings(settings: &ApplicationSettings, findings: &mut Vec<Finding>) {
    findings.extend(super::policy::check_session(&settings.session_duration, "spec.application.sessionDuration"));
    if settings.auto_redirect_to_identity == Some(true) && settings.allowed_idps.len() != 1 {
        let problem = format!("it is true, and allowedIdps has {} entries", settings.allowed_idps.len());
        let (field, fix) = ("spec.application.autoRedirectToIdentity", "list exactly one provider in allowedIdps");
        findings.push(Finding::new(Rule::ApplicationSetting, field, problem, fix).about("count"));
    }
    let mut report = |rule: Rule, name: &str, problem: String, fix: &str| {
        findings.push(Finding::new(rule, format!("spec.application.{name}"), problem, fix));
    };
    if ![SELF_HOSTED, BROWSER_SSH].contains(&settings.application_type.as_str()) {
        let problem = format!("{} is not a type that can guard a tunnel", quoted(&settings.application_type));
        report(Rule::ApplicationSetting, "type", problem, "use self_hosted");
    }
    if settings.options_preflight_bypass == Some(true) && settings.cors_headers.is_some() {
        let problem = "it is true together with corsHeaders".to_owned();
        report(
            Rule::ApplicationSetting,
            "optionsPreflightBypass",
            problem,
            "keep it for the origin to answer preflights, or corsHeaders for Access to",
        );
    }
    if let Some(header) = given(&settings.read_service_tokens_from_header)
        && axum::http::HeaderName::try_from(header).is_err()
    {
        let problem = format!("{} is no header name", quoted(header));
        report(Rule::ApplicationSetting, "readServiceTokensFromHeader", problem, "write a name such as Authorization");
    }
    if let Some(domain) = given(&settings.domain) {
        report(
            Rule::NoEffect,
            "domain",
            format!("{} is ignored: domains come from the targets", quoted(domain)),
            "remove it",
        );
    }
}

fn check_refused_settings(settings: &ApplicationSettings, findings: &mut Vec<Finding>) {
    let mut report = |name: &str, problem: &str, fix: &str| {
        findings.push(Finding::new(Rule::RefusedByAccess, format!("spec.application.{name}"), problem, fix));
    };
    if given(&settings.custom_deny_message).is_some_and(|message| message.chars().count() > LONGEST_DENY_MESSAGE) {
        let problem = format!("it is over the {LONGEST_DENY_MESSAGE} characters that Cloudflare takes");
        report("customDenyMessage", &problem, "shorten it, or link to a page with customDenyUrl");
    }
    let Some(cors) = &settings.cors_headers else { return };
    let all_origins = cors.allow_all_origins == Some(true);
    let has_origins = all_origins || !cors.allowed_origins.is_empty();
    let has_methods = cors.allow_all_methods == Some(true) || !cors.allowed_methods.is_empty();
    if has_origins && !has_methods {
        report("corsHeaders", "it allows origins but no method", "set allowedMethods or allowAllMethods");
    }
    if has_methods && !has_origins {
        report("corsHeaders", "it allows methods but no origin", "set allowedOrigins or allowAllOrigins");
    }
    if cors.allow_credentials == Some(true) && (all_origins || cors.allowed_origins.iter().any(|it| it.trim() == "*")) {
        let (problem, fix) = ("it is true while every origin is allowed", "name each origin in allowedOrigins");
        report("corsHeaders.allowCredentials", problem, fix);
    }
}

/// A policy that is missing, or not granted, may be the one.
fn missing_service_policy(
    application: &CloudflareAccessApplication,
    settings: &ApplicationSettings,
    snapshot: &Snapshot,
) -> Option<Finding> {
    let is_other = |(reference, _): &(Reference, i32)| {
        reference.authorize(snapshot).is_ok()
            && snapshot.policy(&reference.target).is_some_and(|policy| policy.spec.decision != Decision::NonIdentity)
    };
    (settings.service_auth401_redirect == Some(true) && policy_references(application).iter().all(is_other)).then(
        || {
            let problem = "it is true, and no policy of spec.policyRefs has decision: non_identity";
            let field = "spec.application.serviceAuth401Redirect";
            Finding::new(Rule::RefusedByAccess, field, problem, "link such a policy, or remove the setting").dependent()
        },
    )
}

/// The first route that serves names too deep for one of the application's wildcards.
fn deeper_routes(application: &CloudflareAccessApplication, own: &[Target], snapshot: &Snapshot) -> Option<Finding> {
    if !own.iter().any(|target| target.hostname.is_wildcard()) {
        return None;
    }
    target_references(application).into_iter().find_map(|(_, reference)| {
        let routes: Vec<_> = match reference.to {
            Kind::Gateway => snapshot.routes_on([&reference.target]).collect(),
            kind => snapshot.route_of(kind, &reference.target).into_iter().collect(),
        };
        routes.into_iter().filter(|route| may_be_too_deep(route, own)).find_map(|route| {
            let exposure = exposure(&Binding::of(route, snapshot), Some(application), snapshot)?;
            let problem = format!("{} {} {}", route.kind, route.key, exposure.problem());
            Some(Finding::new(Rule::WildcardDepth, &reference.field, problem, DEPTH_FIX))
        })
    })
}

/// The first name of a route that is too deep for the application that targets the route or its Gateway.
pub(super) fn too_deep_for_access(binding: &Binding<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let exposure = exposure(binding, None, snapshot)?;
    let problem = format!("the route {}", exposure.problem());
    Some(Finding::new(Rule::WildcardDepth, binding.route.hostnames_field(), problem, DEPTH_FIX))
}

fn shared_domain(
    key: &Key,
    application: &CloudflareAccessApplication,
    own: &[Target],
    snapshot: &Snapshot,
) -> Option<Finding> {
    // Other objects are judged by what they hold at Cloudflare, or else by naming the same target.
    let references = target_references(application);
    let field = &references.first()?.1.field;
    snapshot.applications().filter(|(other, _)| *other != key).find_map(|(other_key, other)| {
        let held = other.status.iter().flat_map(|status| &status.applications).filter_map(|held| held.domain.clone());
        let same_target = target_references(other)
            .iter()
            .any(|(_, a)| references.iter().any(|(_, b)| (a.to, &a.target) == (b.to, &b.target)));
        let wanted = same_target.then(|| targets(other, snapshot).unwrap_or_default()).into_iter().flatten();
        let domain = held
            .chain(wanted.map(|target| target.domain()))
            .find(|domain| own.iter().any(|target| target.domain() == *domain))?;
        let problem =
            format!("CloudflareAccessApplication {other_key} protects {domain} too, and only the first can hold it");
        Some(Finding::new(Rule::SharedDomain, field, problem, "link all the policies from one application"))
    })
}
