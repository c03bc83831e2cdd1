//! Rules about credentials and accounts, which all our kinds share.

use super::Rule;
use crate::api::{CloudflareRef, given};
use crate::credentials::{Account, Credentials};
use crate::finding::{OrReport, quoted};
use crate::{Finding, Snapshot};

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

pub(super) fn unusual_id(id: &str, field: String) -> Option<Finding> {
    (id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| {
        let problem = format!("{} is not 32 hexadecimal digits, as Cloudflare's ids are", quoted(id));
        Finding::new(Rule::UnusualId, field, problem, "copy the id from the Cloudflare dashboard")
    })
}

/// An Access object stays in the account that it was created in, or its remote objects would be left behind.
pub(super) fn check_unchanged(credentials: &Credentials, established: Option<&str>) -> Option<Finding> {
    let (Some(Account::Id(id)), Some(established)) = (&credentials.account, established) else { return None };
    (!id.eq_ignore_ascii_case(established)).then(|| {
        Finding::new(
            Rule::AccountChanged,
            format!("{}.accountId", credentials.block()),
            format!("{} is not the account {established} that this object was created in", quoted(id)),
            "restore the account; to move, create a second object there and delete this one",
        )
    })
}

/// Only Cloudflare knows whether a new name is the same account renamed, so this is a warning.
pub(super) fn check_renamed(new: &CloudflareRef, old: &CloudflareRef, established: Option<&str>) -> Option<Finding> {
    let (established, name) = (established?, given(&new.account_name)?);
    (given(&new.account_id).is_none() && new.account_name != old.account_name).then(|| {
        let problem = format!("unless {} names the account {established}, the operator will refuse it", quoted(name));
        let fix = "keep the account; to move, create a second object there and delete this one";
        Finding::new(Rule::AccountChanged, "spec.cloudflareRef.accountName", problem, fix).into_warning()
    })
}
