//! Whether a hostname has the login that it is meant to have.

use std::sync::Arc;

use flaregate_operator::ACCESS_PROTECTED;
use flaregate_operator::control::conditions::find;
use flaregate_operator::inspect::{Outcome, State, coverage};
use flaregate_shared::access::{policy_references, public_paths, required_application, requirement_on};
use flaregate_shared::api::CloudflareAccessApplication;
use flaregate_shared::routing::Binding;
use flaregate_shared::{Finding, Key, Kind, Object, Reference};

use super::conditions::{mentions, text, unready, unreported};
use super::{Ask, Hop, Stage, Survey};

/// For one path, or for the hostname as a whole.
pub fn hop(survey: &Survey<'_>, ask: &Ask<'_>, path: Option<&str>) -> Hop {
    if let Some(Err(fault)) = &ask.route.options.access_required {
        return closed(fault.into());
    }
    match requirement_on(ask.route, &ask.hostname, survey.snapshot) {
        Some(reference) => required(survey, ask, &reference),
        None => unrequired(survey, ask, path),
    }
}

fn closed(why: Outcome) -> Hop {
    Hop::new(Stage::Access, "closed", Outcome { state: State::Failed, ..why }.about("the route answers 503"))
}

fn required(survey: &Survey<'_>, ask: &Ask<'_>, reference: &Reference) -> Hop {
    let (key, application) = (&reference.target, survey.snapshot.application(&reference.target));
    if let Some(fault) = unmet(survey, ask, reference) {
        return closed((&fault).into());
    }
    // The application's own fault is the cause of whatever the route reports.
    let cause = application.and_then(|it| unready(&Object::AccessApplication(it.clone())));
    let reported = find(&ask.conditions, ACCESS_PROTECTED);
    let concerns_it = |message: &str| ask.route.hostnames.len() < 2 || mentions(message, &ask.hostname);
    if let Some(denial) = reported.filter(|it| it.status == "False" && concerns_it(&it.message)) {
        return cause.map_or_else(|| Hop::new(Stage::Access, "closed", Outcome::failed(text(denial))), closed);
    }
    let Some(application) = application else {
        return match reported {
            Some(_) => Hop::new(
                Stage::Access,
                "required",
                Outcome::ok(format!("protected by CloudflareAccessApplication {key}")),
            ),
            None if survey.listing.sees(Kind::AccessApplication, key) => closed(unreported("the route's login")),
            None => Hop::new(
                Stage::Access,
                "required",
                Outcome::unknown(format!("you may not read CloudflareAccessApplication {key}")),
            ),
        };
    };
    let caveat =
        reported.filter(|it| it.status == "True" && !it.message.is_empty()).map(|it| Outcome::warning(&it.message));
    match cause {
        Some(cause) if !covers(application, ask, Some("/")) => closed(cause),
        cause => described(application, cause.or(caveat)),
    }
}

/// What the operator's rule holds against the application that the route requires.
fn unmet(survey: &Survey<'_>, ask: &Ask<'_>, reference: &Reference) -> Option<Finding> {
    let binding = Some(Binding::of(ask.route, survey.snapshot)).filter(|_| survey.listing.is_whole())?;
    let planes = binding.attachments.iter().flat_map(|attachment| &attachment.plane);
    let mut entries = planes.flat_map(|plane| binding.entries_on(*plane)).filter(|it| it.hostname == ask.hostname);
    required_application(reference, &entries.next()?, survey.snapshot).err()
}

/// An application may protect a hostname without its route asking for that.
fn unrequired(survey: &Survey<'_>, ask: &Ask<'_>, path: Option<&str>) -> Hop {
    let snapshot = survey.snapshot;
    let fault = |it: &Arc<CloudflareAccessApplication>| unready(&Object::AccessApplication(it.clone()));
    if let Some((_, application)) = snapshot.applications().find(|(_, it)| covers(it, ask, path)) {
        return described(application, fault(application));
    }
    match snapshot.applications_targeting(ask.route).find_map(fault) {
        Some(fault) => {
            Hop { is_open: true, ..Hop::new(Stage::Access, "missing", fault.about("the hostname is public meanwhile")) }
        }
        None => Hop::new(Stage::Access, "none", Outcome::ok("the route asks for no login")),
    }
}

/// Whether the application has reported one at Cloudflare over this path, or over any path of the hostname.
fn covers(application: &CloudflareAccessApplication, ask: &Ask<'_>, path: Option<&str>) -> bool {
    let held = application.status.iter().flat_map(|status| &status.applications);
    held.filter_map(|it| it.domain.as_deref()).any(|domain| match path {
        Some(path) => coverage::covers(domain, &ask.hostname, path),
        None => coverage::covers(domain.split('/').next().unwrap_or_default(), &ask.hostname, "/"),
    })
}

/// For an application that is in force, so that what is wrong with it is only a warning.
fn described(application: &CloudflareAccessApplication, caveat: Option<Outcome>) -> Hop {
    let policies = policy_references(application);
    let policies = Vec::from_iter(policies.iter().map(|(reference, _)| &*reference.target.name)).join(",");
    let open = public_paths(application).unwrap_or_default().join(", ");
    let open = if open.is_empty() { open } else { format!("; public paths: {open}") };
    let found = format!("CloudflareAccessApplication {}; policies: {policies}{open}", Key::of(&application.metadata));
    let outcome = caveat.map_or_else(|| Outcome::ok(found), |caveat| Outcome { state: State::Warning, ..caveat });
    Hop::new(Stage::Access, policies, outcome).headed("login needs a look")
}
