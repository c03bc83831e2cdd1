//! From a policy's spec and what Cloudflare holds to the writes that are needed.

use std::collections::BTreeMap;
use std::sync::Arc;

use flaregate_shared::api::{CloudflareAccessPolicySpec, CloudflareAccessPolicyStatus, given};
use flaregate_shared::model::annotations::ADOPT_FROM;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::desired::{body, differs, view};
use super::token_plan::{Stored, TokenPlan, Tokens, only};
use super::{POLICY_SYNCED, TOKENS_READY};
use crate::access::owner::{Owner, Ownership};
use crate::base::Failure;
use crate::cloudflare::{Fields, RemotePolicy, RemoteToken};
use crate::control::{Action, Change, Summary};

/// What Cloudflare's API description gives a policy that names no session duration.
const DOCUMENTED_SESSION: &str = "24h";

pub struct Observed {
    /// All of the account's.
    pub policies: Vec<Arc<RemotePolicy>>,
    /// All of the account's, or none if this policy has never had any.
    pub tokens: Vec<Arc<RemoteToken>>,
    /// By the declared token's name.
    pub secrets: BTreeMap<String, Stored>,
    /// The session duration that Cloudflare has been seen to give a policy without one.
    pub default_session: Option<String>,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub tokens: Vec<TokenPlan>,
    /// None if the object is being deleted. It lacks the ids of tokens that are yet to be created.
    pub body: Option<Value>,
    /// None if it is to be created.
    pub existing: Option<Arc<RemotePolicy>>,
    pub update: bool,
    /// Routes whose rules check the JWT serve on while it is applied.
    pub spares_checked: bool,
    /// These go last, once the policy no longer names them.
    pub surplus_policies: Vec<Arc<RemotePolicy>>,
    pub surplus_tokens: Vec<Arc<RemoteToken>>,
}

pub fn plan(
    spec: &CloudflareAccessPolicySpec,
    status: &CloudflareAccessPolicyStatus,
    owner: &Owner,
    observed: &Observed,
) -> Result<Plan, Failure> {
    let tokens = Tokens { owner, remote: &observed.tokens, recorded: &status.service_token_ids, now: observed.now };
    let token_plans = spec
        .service_tokens
        .iter()
        .map(|declared| tokens.plan(declared, observed.secrets.get(&declared.name).unwrap_or(&Stored::default())));
    let token_plans: Vec<TokenPlan> =
        token_plans.collect::<Result<_, _>>().map_err(|failure| failure.with_reason(TOKENS_READY.false_reason))?;
    let ids =
        token_plans.iter().filter_map(|plan| Some((plan.declared.name.clone(), plan.existing.as_ref()?.id.clone())));
    let body = body(spec, &owner.marked(&spec.name), &ids.collect());

    let existing = find(spec, given(&status.policy_id), owner, &observed.policies)
        .map_err(|failure| failure.with_reason(POLICY_SYNCED.false_reason))?;
    let twins = observed.policies.iter().filter(|policy| ownership(owner, policy) == Ownership::Ours);
    let twins: Vec<_> = twins.filter(|policy| Some(*policy) != existing).cloned().collect();
    // Applications move from the object's own first policy to the inherited one only once the object is Ready.
    let is_in_use = (owner.predecessor.is_some() || status.adopted_from.is_some())
        && twins.iter().any(|twin| twin.fields.get("app_count").as_u64() > Some(0));
    Ok(Plan {
        update: existing.is_some_and(|policy| differs(&policy.fields, &body, observed.default_session.as_deref())),
        surplus_policies: if is_in_use { Vec::new() } else { twins },
        surplus_tokens: if is_in_use { Vec::new() } else { tokens.surplus(&token_plans) },
        existing: existing.cloned(),
        body: Some(body),
        tokens: token_plans,
        spares_checked: false,
    })
}

/// The plan for an object that is being deleted. What has lost its marker is left, unless adoption is allowed.
pub fn removal(status: &CloudflareAccessPolicyStatus, owner: &Owner, observed: &Observed) -> Plan {
    let tokens = Tokens { owner, remote: &observed.tokens, recorded: &status.service_token_ids, now: observed.now };
    let is_ours = |policy: &&Arc<RemotePolicy>| match ownership(owner, policy) {
        Ownership::Ours => true,
        Ownership::Unmarked => owner.may_adopt && given(&status.policy_id) == Some(&policy.id),
        Ownership::Inherited | Ownership::Foreign => false,
    };
    Plan {
        surplus_policies: observed.policies.iter().filter(is_ours).cloned().collect(),
        surplus_tokens: tokens.surplus(&[]),
        ..Plan::default()
    }
}

fn ownership(owner: &Owner, policy: &RemotePolicy) -> Ownership {
    owner.of_name(policy.fields.text("name"))
}

fn find<'a>(
    spec: &CloudflareAccessPolicySpec,
    recorded: Option<&str>,
    owner: &Owner,
    policies: &'a [Arc<RemotePolicy>],
) -> Result<Option<&'a Arc<RemotePolicy>>, Failure> {
    let by_id = policies.iter().find(|policy| Some(policy.id.as_str()) == recorded);
    let marked = |wanted: Ownership| policies.iter().find(|policy| ownership(owner, policy) == wanted);
    // Before it was told of its predecessor, the object may have made a policy of its own.
    let found = match marked(Ownership::Inherited).or(by_id).or_else(|| marked(Ownership::Ours)) {
        None if owner.may_adopt => {
            only("policy", &spec.name, policies.iter().filter(|policy| policy.fields.text("name") == spec.name))?
        }
        found => found,
    };
    match (found, &owner.predecessor) {
        (Some(policy), _) => owner.may_take("policy", policy.fields.text("name"), &policy.id)?,
        (None, Some(id)) => {
            return Err(Failure::new(format!(
                "no Access policy has the marker of {id}. Fix: correct {}, or remove it to have a new policy created",
                ADOPT_FROM.key
            )));
        }
        (None, None) => {}
    }
    Ok(found)
}

impl Plan {
    pub fn needs_withdrawal(&self) -> bool {
        self.changes().iter().any(|change| change.needs_withdrawal)
    }

    /// The writes, in the order in which they are made.
    pub fn changes(&self) -> Vec<Change> {
        let token_change = |action, token: &RemoteToken, after: Option<&Value>| {
            Change {
                needs_withdrawal: action != Action::Renew,
                ..Change::new(action, "token", &token.name, Some(&token.id))
            }
            .between(Some(json!({"name": token.name, "duration": token.duration})), after.cloned())
        };
        // Removing what may be Cloudflare's own default admits nobody new, and may change nothing at all.
        let is_real_change =
            |(policy, body): (&RemotePolicy, &Value)| differs(&policy.fields, body, Some(DOCUMENTED_SESSION));
        let policy_change = |action, existing: Option<&RemotePolicy>, body: Option<&Value>| {
            let after = body.map(Fields::of);
            let named = after.as_ref().or(existing.map(|policy| &policy.fields));
            let name = named.map_or("", |fields| fields.text("name"));
            // Cloudflare deletes no policy that an application links, so no route can rely on one that goes.
            let needs_withdrawal = action == Action::Update && existing.zip(body).is_some_and(is_real_change);
            Change {
                needs_withdrawal,
                ..Change::new(action, "policy", name, existing.map(|policy| policy.id.as_str()))
            }
            .between(existing.map(|policy| view(&policy.fields)), after.as_ref().map(view))
        };

        let mut changes = Vec::new();
        for plan in &self.tokens {
            let creation = Change::new(Action::Create, "token", Fields::of(&plan.body).text("name"), None);
            changes.extend(match &plan.existing {
                Some(token) => plan.renew.then(|| token_change(Action::Renew, token, Some(&plan.body))),
                None => Some(creation.between(None, Some(plan.body.clone()))),
            });
        }
        for plan in self.tokens.iter().filter(|plan| plan.rotate) {
            changes.extend(plan.existing.iter().map(|token| token_change(Action::Rotate, token, Some(&plan.body))));
        }
        changes.extend(match (&self.existing, &self.body) {
            (None, Some(body)) => Some(policy_change(Action::Create, None, Some(body))),
            (Some(policy), body) if self.update => Some(policy_change(Action::Update, Some(policy), body.as_ref())),
            _ => None,
        });
        changes.extend(self.surplus_policies.iter().map(|policy| policy_change(Action::Delete, Some(policy), None)));
        changes.extend(self.surplus_tokens.iter().map(|token| token_change(Action::Delete, token, None)));
        changes
    }
}

impl From<Plan> for Summary {
    fn from(plan: Plan) -> Self {
        let changes = plan
            .changes()
            .into_iter()
            .map(|it| Change { needs_withdrawal: it.needs_withdrawal && !plan.spares_checked, ..it });
        Self::new(changes, plan.tokens.into_iter().filter_map(|token| Some(token.fault?.message)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::owner::tests::owner;

    /// The actions for the policy `staff`, given policies as `(id, name)`.
    fn actions(remote: &[(&str, &str)], recorded: Option<&str>, may_adopt: bool) -> Option<Vec<(Action, String)>> {
        let spec = json!({"cloudflareRef": {"name": "s"}, "name": "staff", "include": [{"everyone": true}]});
        let policies = remote.iter().map(|(id, name)| {
            let policy = json!({"id": id, "name": name, "decision": "allow", "include": [{"everyone": {}}]});
            Arc::new(serde_json::from_value(policy).unwrap())
        });
        let observed = Observed {
            policies: policies.collect(),
            tokens: vec![],
            secrets: BTreeMap::new(),
            default_session: None,
            now: Timestamp::MIN,
        };
        let status = CloudflareAccessPolicyStatus { policy_id: recorded.map(Into::into), ..Default::default() };
        let plan = plan(&serde_json::from_value(spec).unwrap(), &status, &Owner { may_adopt, ..owner() }, &observed);
        Some(plan.ok()?.changes().into_iter().map(|change| (change.action, change.id.unwrap_or_default())).collect())
    }

    #[test]
    fn a_policy_is_found_by_its_marker_and_a_twin_is_deleted() {
        let name = owner().marked("staff");
        assert_eq!(actions(&[("1", &name)], None, false), Some(vec![]));
        assert_eq!(actions(&[("1", &name), ("2", &name)], Some("2"), false), Some(vec![(Action::Delete, "1".into())]));
    }

    #[test]
    fn an_unmarked_policy_is_taken_only_with_consent_and_never_by_a_guess() {
        let renamed = Some(vec![(Action::Update, "1".into())]);
        assert_eq!(actions(&[("1", "staff")], None, false), Some(vec![(Action::Create, String::new())]));
        assert_eq!(actions(&[("1", "staff")], Some("1"), false), None);
        assert_eq!(actions(&[("1", "staff")], None, true), renamed);
        assert_eq!(actions(&[("1", "staff"), ("2", "staff")], Some("1"), true), renamed);
        assert_eq!(actions(&[("1", "staff"), ("2", "staff")], None, true), None);
        assert_eq!(actions(&[("1", "staff [cfgate:another]")], Some("1"), true), None);
    }
}
