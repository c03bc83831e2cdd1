//! Administrators' policies: named CEL expressions that must hold for an object.

mod budget;
mod expression;
mod file;

use std::collections::BTreeSet;
use std::sync::Arc;

use cel_interpreter::{Context, Env};
use flaregate_shared::{Kind, Object, Severity, Snapshot, rules};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fault::Fault;
use expression::{Expression, isolated, to_cel};
pub(crate) use file::PolicyFile;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    policies: Option<Vec<WrittenPolicy>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPolicy {
    name: String,
    kinds: Vec<String>,
    expression: String,
    message: String,
    #[serde(default)]
    action: Severity,
}

struct Policy {
    name: String,
    kinds: Vec<Kind>,
    expression: Expression,
    message: String,
    severity: Severity,
}

#[derive(Default)]
pub struct Policies {
    env: Arc<Env>,
    policies: Vec<Policy>,
}

/// An object, with the hostnames that it comes to once annotations and listeners are applied.
pub(crate) struct ObjectVersion {
    pub manifest: Value,
    pub hostnames: Vec<String>,
}

impl ObjectVersion {
    pub(crate) fn new(manifest: Value, object: &Object, snapshot: &Snapshot) -> Self {
        Self { manifest, hostnames: rules::hostnames(object, snapshot).iter().map(ToString::to_string).collect() }
    }
}

/// What the policies are asked about.
pub(crate) struct PolicyInput {
    pub kind: Kind,
    pub object: ObjectVersion,
    pub old: Option<ObjectVersion>,
    pub request: Value,
    pub namespace: ObjectMeta,
}

impl Policies {
    /// The policies of a YAML file that compile, and what is wrong with the others.
    pub(crate) fn parse(yaml: &[u8]) -> (Self, Vec<String>) {
        let options = serde_saphyr::options! { with_snippet: false };
        let written =
            serde_saphyr::from_slice_with_options::<Option<Written>>(yaml, options).map_err(|it| it.to_string());
        let (written, env) = match (written, expression::environment().map_err(|it| it.to_string())) {
            (Ok(written), Ok(env)) => (written.and_then(|written| written.policies).unwrap_or_default(), env),
            (Err(error), _) | (_, Err(error)) => return (Self::default(), vec![error]),
        };
        let (mut policies, mut errors, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
        for policy in written {
            let name = policy.name.clone();
            let is_new = names.insert(name.clone());
            match if is_new { Policy::compile(policy, &env) } else { Err("the name is used twice".to_owned()) } {
                Ok(policy) => policies.push(policy),
                Err(error) => errors.push(format!("policy {name:?}: {error}")),
            }
        }
        (Self { env, policies }, errors)
    }

    pub(crate) fn cover(&self, kind: Kind) -> bool {
        self.of(kind).next().is_some()
    }

    fn of(&self, kind: Kind) -> impl Iterator<Item = &Policy> {
        self.policies.iter().filter(move |policy| policy.kinds.contains(&kind))
    }

    /// Blocks for a bounded time. A policy that cannot be evaluated counts as broken by the object.
    pub(crate) fn judge(&self, input: &PolicyInput) -> Vec<Fault> {
        let judge = || {
            let deadline = budget::deadline();
            let context = self.context(input, &input.object);
            // Edits that leave the object's meaning alone, such as removing a finalizer, must stay possible.
            let unchanged = input.old.as_ref().filter(|old| same_meaning(&old.manifest, &input.object.manifest));
            let judge_one = |policy: &Policy| {
                let outcome = policy.expression.evaluate(&context, deadline);
                let mut fault = policy.fault(outcome)?;
                let held = |old| policy.expression.evaluate(&self.context(input, old), deadline) == Ok(true);
                if unchanged.is_some_and(|old| !held(old)) {
                    fault.severity = Severity::Warn;
                }
                Some(fault)
            };
            self.of(input.kind).filter_map(judge_one).collect()
        };
        isolated(judge).unwrap_or_else(|error| self.unanswered(input.kind, &error))
    }

    /// The faults to report when none of the policies for `kind` could be evaluated.
    pub(crate) fn unanswered(&self, kind: Kind, reason: &str) -> Vec<Fault> {
        self.of(kind).filter_map(|policy| policy.fault(Err(reason.to_owned()))).collect()
    }

    fn context(&self, input: &PolicyInput, object: &ObjectVersion) -> Context<'static, 'static> {
        let mut context = Context::with_env(self.env.clone());
        let old = input.old.as_ref().map_or(&Value::Null, |old| &old.manifest);
        context.add_variable_from_value("object", to_cel(&object.manifest));
        context.add_variable_from_value("oldObject", to_cel(old));
        context.add_variable_from_value("request", to_cel(&input.request));
        context.add_variable_from_value("namespaceObject", to_cel(&json!({"metadata": input.namespace})));
        context.add_variable_from_value("hostnames", object.hostnames.clone());
        context
    }
}

impl Policy {
    fn compile(written: WrittenPolicy, env: &Arc<Env>) -> Result<Self, String> {
        let judged = || Kind::WATCHED.into_iter().filter(|kind| crate::is_judged(*kind));
        let choices = || judged().map(Kind::name).collect::<Vec<_>>().join(", ");
        if written.kinds.is_empty() {
            return Err(format!("kinds is empty; choose from {}", choices()));
        }
        let kinds = written.kinds.iter().map(|name| {
            let kind = judged().find(|kind| kind.name().eq_ignore_ascii_case(name));
            kind.ok_or_else(|| format!("kinds: {name:?} is not a kind that is reviewed; choose from {}", choices()))
        });
        Ok(Self {
            kinds: kinds.collect::<Result<_, _>>()?,
            expression: Expression::compile(&written.expression, env)
                .map_err(|error| format!("expression: {error}"))?,
            name: written.name,
            message: written.message.trim().to_owned(),
            severity: written.action,
        })
    }

    fn fault(&self, outcome: Result<bool, String>) -> Option<Fault> {
        let (problem, fix) = match outcome {
            Ok(true) => return None,
            Ok(false) => (self.message.clone(), ""),
            Err(error) => (format!("the policy cannot be evaluated ({error})"), "ask your administrator to repair it"),
        };
        Some(Fault {
            rule: format!("policy/{}", self.name),
            severity: self.severity,
            ..Fault::schema("", problem, fix)
        })
    }
}

/// Whether two versions agree in everything that flaregate acts on, but for the way out of a blocked deletion.
fn same_meaning(old: &Value, new: &Value) -> bool {
    fn annotations(manifest: &Value) -> impl Iterator<Item = (&String, &Value)> {
        let all = manifest.pointer("/metadata/annotations").and_then(Value::as_object).into_iter().flatten();
        all.filter(|(key, _)| key.starts_with("cfgate.io/") && *key != "cfgate.io/deletion-policy")
    }
    old.get("spec") == new.get("spec") && annotations(old).eq(annotations(new))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(expression: &str, object: Value, old: Option<Value>) -> Vec<(Severity, String)> {
        let file =
            json!({"policies": [{"name": "p", "kinds": ["Gateway"], "expression": expression, "message": "no"}]});
        let (policies, errors) = Policies::parse(file.to_string().as_bytes());
        assert_eq!(errors, [""; 0]);
        let version = |manifest| ObjectVersion { manifest, hostnames: Vec::new() };
        let (object, old) = (version(object), old.map(version));
        let input =
            PolicyInput { kind: Kind::Gateway, object, old, request: json!({}), namespace: ObjectMeta::default() };
        policies.judge(&input).into_iter().map(|fault| (fault.severity, fault.problem)).collect()
    }

    #[test]
    fn an_old_violation_blocks_only_edits_that_change_the_objects_meaning() {
        let verdict = |old, new| judge("has(object.metadata.labels)", new, Some(old))[0].0;
        let unlabelled = json!({"metadata": {"finalizers": ["f"]}, "spec": 1});
        let orphaned = json!({"metadata": {"annotations": {"cfgate.io/deletion-policy": "orphan"}}, "spec": 1});
        let renamed = json!({"metadata": {"annotations": {"cfgate.io/hostname": "a.example.com"}}, "spec": 1});

        assert_eq!(verdict(unlabelled.clone(), orphaned), Severity::Warn);
        assert_eq!(verdict(unlabelled.clone(), renamed), Severity::Refuse);
        assert_eq!(verdict(unlabelled.clone(), json!({"metadata": {}, "spec": 2})), Severity::Refuse);
        assert_eq!(verdict(json!({"metadata": {"labels": {}}, "spec": 1}), unlabelled), Severity::Refuse);
    }

    #[test]
    fn a_policy_that_fails_to_evaluate_refuses_and_says_why() {
        let problem = "the policy cannot be evaluated (No such key: spec)".to_owned();
        assert_eq!(judge("object.spec.n == 1", json!({}), None), [(Severity::Refuse, problem)]);
    }

    #[test]
    fn each_broken_policy_is_named() {
        let (policies, errors) = Policies::parse(
            b"policies:
            - {name: good, kinds: [HTTPRoute], expression: 'true', message: m}
            - {name: good, kinds: [Gateway], expression: 'true', message: m}
            - {name: kind, kinds: [Pod], expression: 'true', message: m}
            - {name: syntax, kinds: [Gateway], expression: '1 +', message: m}",
        );
        assert!(policies.cover(Kind::HttpRoute) && !policies.cover(Kind::Gateway));
        let starts = ["policy \"good\": the name", "policy \"kind\": kinds: \"Pod\"", "policy \"syntax\": expression:"];
        assert_eq!(errors.len(), starts.len());
        assert!(errors.iter().zip(starts).all(|(error, start)| error.starts_with(start)), "{errors:?}");
    }

    #[test]
    fn an_empty_file_has_no_policies() {
        for yaml in ["", "policies:\n", "policies: []\n"] {
            assert_eq!(Policies::parse(yaml.as_bytes()).1, [""; 0], "{yaml:?}");
        }
    }
}
