//! Rules for CloudflareAccessPolicy.

use super::{Rule, account};
use crate::access::{Selector, is_email, selectors, token_lifetime};
use crate::api::{AccessRule, CloudflareAccessPolicy, CloudflareAccessPolicySpec, Decision, given};
use crate::credentials::Credentials;
use crate::finding::{OrReport, quoted};
use crate::model::annotations::SHARED;
use crate::model::duration;
use crate::{Finding, Key, Kind, Snapshot};

pub(super) fn check(policy: &CloudflareAccessPolicy, snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let credentials =
        Credentials::of_ref((Kind::AccessPolicy, &Key::of(&policy.metadata)), &policy.spec.cloudflare_ref);
    account::check(&credentials, snapshot, findings);
    findings.extend(account::check_unchanged(&credentials, established_account(policy)));
    findings.extend(SHARED.opted_in(&policy.metadata).err());
    check_rules(&policy.spec, findings);
    check_tokens(&policy.spec, findings);
    check_approvals(&policy.spec, findings);
    findings.extend(given(&policy.spec.session_duration).and_then(|time| check_session(time, "spec.sessionDuration")));
}

pub(super) fn check_session(written: &str, field: &str) -> Option<Finding> {
    (!written.is_empty() && duration::parse(written).is_err()).then(|| {
        let problem = format!("{} is out of range", quoted(written));
        Finding::new(Rule::SessionDuration, field, problem, "give a time such as 24h")
    })
}

pub(super) fn established_account(policy: &CloudflareAccessPolicy) -> Option<&str> {
    given(&policy.status.as_ref()?.account_id)
}

fn check_rules(spec: &CloudflareAccessPolicySpec, findings: &mut Vec<Finding>) {
    for (list, rules) in [("include", &spec.include), ("exclude", &spec.exclude), ("require", &spec.require)] {
        for (index, rule) in rules.iter().enumerate() {
            let field = format!("spec.{list}[{index}]");
            let selectors = selectors(rule, &field, &spec.service_tokens, findings);
            let mut report =
                |rule: Rule, problem: &str, fix: &str| findings.push(Finding::new(rule, &field, problem, fix));
            let admits = list == "include" && spec.decision == Decision::Allow;

            if spec.decision == Decision::Bypass && selectors.iter().any(Selector::is_identity) {
                let problem = "it asks who has logged in, and under decision: bypass nobody logs in";
                report(
                    Rule::BypassWithIdentity,
                    problem,
                    "use decision: allow, or select by ip, country or service token",
                );
            }
            if admits && selectors.contains(&Selector::Everyone) {
                let problem =
                    "with decision: allow, everyone admits anybody who can log in, and blocks Access-required routes";
                report(Rule::AllowEveryone, problem, "include an emailDomain or a group instead");
            }
            if admits && selectors.iter().any(Selector::is_service_token) {
                let problem = "with decision: allow, a request with a service token is still sent to log in";
                report(Rule::NeverMatches, problem, "put the token in a policy with decision: non_identity");
            }
            if list == "require" && selectors.len() > 1 {
                let problem = "under require, a request must match every one of these values at once";
                report(Rule::NeverMatches, problem, "move the rule to include, or use a list or a group");
            }
        }
    }
    let selects_machines = |rule: &AccessRule| {
        let by_token = rule.service_token.is_some() || rule.any_valid_service_token.is_some();
        by_token || rule.ip.is_some() || rule.ip_list.is_some() || rule.country.is_some()
    };
    // Under `require`, such a rule narrows an `everyone`.
    let has_everyone = spec.include.iter().any(|rule| rule.everyone == Some(true));
    let is_narrowed = has_everyone && spec.require.iter().any(selects_machines);
    if spec.decision == Decision::NonIdentity && !is_narrowed {
        if !spec.include.iter().any(selects_machines) {
            let problem =
                "under decision: non_identity nobody logs in, and no rule selects by token, address or country";
            let fix = "add a serviceToken, anyValidServiceToken, ip, ipList or country rule";
            findings.push(Finding::new(Rule::ServiceAuthWithoutToken, "spec.include", problem, fix));
        } else if has_everyone {
            let problem = "with decision: non_identity, everyone admits every request, with no login or token";
            findings.push(Finding::new(Rule::AllowEveryone, "spec.include", problem, "remove the everyone rule"));
        }
    }
}

fn check_tokens(spec: &CloudflareAccessPolicySpec, findings: &mut Vec<Finding>) {
    for (index, token) in spec.service_tokens.iter().enumerate() {
        let field = format!("spec.serviceTokens[{index}]");
        token_lifetime(token, &field).or_report(findings);
        let mut refuse = |name: &str, problem: String, fix: &str| {
            findings.push(Finding::new(Rule::ServiceToken, format!("{field}.{name}"), problem, fix));
        };
        let earlier = || spec.service_tokens.iter().take(index);
        let secret = &token.secret_ref.name;
        if earlier().any(|other| other.name == token.name) {
            refuse("name", format!("{} is declared twice", quoted(&token.name)), "give each token its own name");
        }
        if earlier().any(|other| other.secret_ref.name == *secret) {
            refuse(
                "secretRef.name",
                format!("two tokens would overwrite the Secret {}", quoted(secret)),
                "give each token its own Secret",
            );
        }
        if !crate::model::labels::is_object_name(secret) {
            refuse(
                "secretRef.name",
                format!("no Secret can be named {}", quoted(secret)),
                "use lower-case letters, digits and hyphens",
            );
        }
    }
}

fn check_approvals(spec: &CloudflareAccessPolicySpec, findings: &mut Vec<Finding>) {
    for (index, group) in spec.approval_groups.iter().enumerate() {
        let enough = i32::try_from(group.emails.len()).is_ok_and(|approvers| approvers >= group.approvals_needed);
        if !enough && given(&group.email_list_uuid).is_none() {
            let problem = format!("it lists {} approvers and needs {}", group.emails.len(), group.approvals_needed);
            let field = format!("spec.approvalGroups[{index}]");
            findings.push(
                Finding::new(Rule::ApprovalGroup, field, problem, "add emails, or set emailListUuid").about("count"),
            );
        }
        for (position, email) in group.emails.iter().enumerate().filter(|(_, email)| !is_email(email.trim())) {
            let field = format!("spec.approvalGroups[{index}].emails[{position}]");
            let problem = format!("{} is no email address", quoted(email));
            findings.push(Finding::new(Rule::ApprovalGroup, field, problem, "write one whole address"));
        }
    }
    if spec.approval_required && spec.approval_groups.is_empty() {
        let problem = "it is true, and there is no approval group to ask";
        findings.push(
            Finding::new(Rule::ApprovalGroup, "spec.approvalRequired", problem, "add spec.approvalGroups")
                .into_warning(),
        );
    }
}
