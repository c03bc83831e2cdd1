//! Rules about credentials and accounts, which all our kinds share.

use super::{Previous, Rule};
use crate::access::{inherited_tunnel, target_references};
use crate::api::{CloudflareRef, given};
use crate::credentials::{Account, Credentials};
use crate::finding::{OrReport, quoted};
use crate::{Finding, Object, Snapshot};

/// Checks credentials that must name an account.
pub(super) fn check(credentials: &Credentials, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    credentials.require_account().or_report(findings);
    check_optional(credentials, snapshot, findings);
}

pub(super) fn check_optional(credentials: &Credentials, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    credentials.authorize(snapshot).or_report(findings);
    if let Some(Account::Id(id)) = &credentials.account {
        findings.extend(unusual_id(id, format!("{}.accountId", credentials.block())));
    }
}

fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn unusual_id(id: &str, field: String) -> Option<Finding> {
    (!is_id(id)).then(|| {
        let problem = format!("{} is not 32 hexadecimal digits, as Cloudflare's ids are", quoted(id));
        Finding::new(Rule::UnusualId, field, problem, "copy the id from the Cloudflare dashboard")
    })
}

/// An Access object stays in the account that it was created in, or its remote objects would be left behind.
pub(super) fn check_unchanged(credentials: &Credentials, established: Option<&str>) -> Option<Finding> {
    let (Some(Account::Id(id)), Some(established)) = (&credentials.account, established) else { return None };
    changed(format!("{}.accountId", credentials.block()), id, established)
}

fn changed(field: String, id: &str, established: &str) -> Option<Finding> {
    (!id.eq_ignore_ascii_case(established)).then(|| {
        let problem = format!("{} is not the account {established} that this object was created in", quoted(id));
        let fix = "restore the account; to move, create a second object there and delete this one";
        Finding::new(Rule::AccountChanged, field, problem, fix)
    })
}

/// The moves that the object alone does not show: of an inherited account, or of one in a file with no status.
pub(super) fn check_moved(object: &Object, previous: Previous<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let (id, target) = wanted_account(object, snapshot)?;
    let before = wanted_account(previous.object, previous.snapshot).map(|(id, _)| id);
    if before.is_some_and(|before| before.eq_ignore_ascii_case(id)) {
        return None;
    }
    let established = established(previous.object).or(before.filter(|before| previous.is_file && is_id(before)))?;
    let Some(field) = target else { return changed("spec.cloudflareRef.accountId".to_owned(), id, established) };
    let finding = changed(field, id, established)?;
    Some(Finding { problem: format!("its tunnel's account {}", finding.problem), ..finding }.dependent())
}

/// The id of the account that an Access object was created in.
fn established(object: &Object) -> Option<&str> {
    match object {
        Object::AccessPolicy(policy) => super::policy::established_account(policy),
        Object::AccessApplication(application) => super::application::established_account(application),
        _ => None,
    }
}

fn own_reference(object: &Object) -> Option<&CloudflareRef> {
    match object {
        Object::AccessPolicy(policy) => Some(&policy.spec.cloudflare_ref),
        Object::AccessApplication(application) => application.spec.cloudflare_ref.as_ref(),
        _ => None,
    }
}

/// The id of the account that an Access object asks for, with the field of the target that it inherits it from.
fn wanted_account<'a>(object: &'a Object, snapshot: &'a Snapshot) -> Option<(&'a str, Option<String>)> {
    if let Some(reference) = own_reference(object) {
        return Some((given(&reference.account_id)?.trim(), None));
    }
    let Object::AccessApplication(application) = object else { return None };
    target_references(application).into_iter().find_map(|(_, target)| {
        Some((inherited_tunnel(&target, snapshot).ok()?.account_id()?.trim(), Some(target.field)))
    })
}

/// Only Cloudflare knows whether a new name is the same account renamed, so this is a warning.
pub(super) fn check_renamed(new: &Object, old: &Object) -> Option<Finding> {
    let (established, new, old) = (established(old)?, own_reference(new)?, own_reference(old)?);
    let name = given(&new.account_name)?;
    (given(&new.account_id).is_none() && new.account_name != old.account_name).then(|| {
        let problem = format!("unless {} names the account {established}, the operator will refuse it", quoted(name));
        let fix = "keep the account; to move, create a second object there and delete this one";
        Finding::new(Rule::AccountChanged, "spec.cloudflareRef.accountName", problem, fix).into_warning()
    })
}
