//! The files in `cases/`, put to the API server and to `check`, which must say the same.
//!
//! A case is a merge patch: of its kind's template, which is then created, or with `update` of an object of the world.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use anyhow::ensure;
use flaregate_shared::rules::DELETION_RULES;
use flaregate_shared::{Kind, Rule};
use flaregate_tests::sandbox::{Manifest, Output, Sandbox, Yaml, binary, eventually, repository};
use http_body_util::BodyExt;
use kube::api::DynamicObject;
use kube::{Resource, client};
use serde::Deserialize;
use serde_json::{Value, json};

const TOPICS: &[&str] = &[
    "tunnel",
    "dns",
    "policy",
    "application",
    "gateway",
    "route",
    "ingress-class",
    "ingress",
    "class-config",
    "gateway-config",
    "external-backend",
    "listener-set",
    "grpc-route",
    "tcp-route",
    "backend-tls",
];
/// Confines the namespace `confined` alone.
const OWNERSHIP: [&str; 2] = ["--hostname-ownership-enforce", "--hostname-ownership-namespace-selector=tier=tenant"];
/// Low enough for one route to exceed.
const RULE_LIMIT: &str = "--max-ingress-rules=20";
const PRIVATE_NETWORKS: &str = "--allow-private-namespace=default";
/// The UID that the files give the CloudflareDNS `d`. The API server assigns another.
const UID_OF_D: &str = "dddddddd-dddd-dddd-dddd-dddddddddddd";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Topic {
    kind: String,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    update: Option<String>,
    expect: Verdict,
    patch: Option<Value>,
    /// The pointer of a list, and how many numbered items to fill it with.
    fill: Option<(String, usize)>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Admitted,
    Warned,
    Refused,
}

/// What the API server made of a case.
struct Answer {
    refusal: Option<String>,
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Report {
    findings: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
struct Finding {
    severity: String,
    rule: String,
    field: String,
    problem: String,
    fix: String,
}

#[tokio::test]
async fn every_rule_has_a_case_on_which_the_api_server_and_check_agree() {
    let builder = Sandbox::builder().without_operator().webhook_flag(RULE_LIMIT).webhook_flag(PRIVATE_NETWORKS);
    let sandbox = builder.webhook_flag(OWNERSHIP[0]).webhook_flag(OWNERSHIP[1]).start().await;
    let (world, templates) = (read::<Value>("world"), read::<Value>("templates"));
    build(&sandbox, &world).await;

    let (mut rules_seen, mut failures, mut transcripts) = (BTreeSet::new(), Vec::new(), Vec::new());
    for &name in TOPICS {
        let topic = read::<Topic>(name).remove(0);
        let mut transcript = String::new();
        for case in &topic.cases {
            let base = match &case.update {
                Some(name) => world.iter().find(|it| it["kind"] == *topic.kind && it["metadata"]["name"] == **name),
                None => templates.iter().find(|it| it["kind"] == *topic.kind),
            };
            let patch = case.patch.clone().unwrap_or(json!({}));
            let mut manifest = Manifest(base.unwrap().clone()).merge(patch.clone());
            if let Some((pointer, count)) = &case.fill {
                manifest = manifest.set(pointer, Vec::from_iter((0..*count).map(|number| format!("n{number}"))));
            }
            let update = case.update.is_some().then_some(&patch);
            let (answer, findings) = tokio::join!(submit(&sandbox, &manifest, update), check(&manifest));

            if answer.verdict() != case.expect {
                failures.push(format!("{name}: {}: {:?}, not {:?}", case.name, answer.verdict(), case.expect));
            }
            if !answer.agrees_with(&findings) {
                failures.push(format!("{name}: {}: check disagrees with {findings:#?}\n{}", case.name, answer.text()));
            }
            // The API server's own wording changes with its version.
            let text = if answer.is_from_schema() { schema_text(&findings) } else { answer.text() };
            writeln!(transcript, "# {}\n{text}", case.name).unwrap();
            rules_seen.extend(findings.into_iter().map(|finding| finding.rule));
        }
        transcripts.push((name, transcript));
    }

    for (name, transcript) in transcripts {
        insta::with_settings!({prepend_module_to_snapshot => false}, { insta::assert_snapshot!(name, transcript) });
    }
    // `check` sees no deletions. Those rules have their cases in `deletion`.
    let of_manifests = Rule::ALL.iter().filter(|rule| !DELETION_RULES.contains(rule));
    let unseen = of_manifests.map(|rule| rule.id()).filter(|id| !rules_seen.contains(*id));
    failures.extend(unseen.map(|id| format!("no case breaks the rule {id}")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn file(name: &str) -> PathBuf {
    repository("tests").join(format!("tests/e2e/admission/cases/{name}.yaml"))
}

fn read<T: serde::de::DeserializeOwned>(name: &str) -> Vec<T> {
    serde_saphyr::from_multiple(&std::fs::read_to_string(file(name)).unwrap()).unwrap()
}

async fn build(sandbox: &Sandbox, world: &[Value]) {
    sandbox.apply(world).await.ok();
    for object in world.iter().filter(|object| object.get("status").is_some()) {
        let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        sandbox.patch_status(kind, name, object["status"].clone()).await;
    }
    // Of two routes created in one second, the name would decide which is older.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    // A webhook is ready only when it has listed everything, so this one has seen the whole world.
    sandbox.webhook().kill().await;
    sandbox.webhook().start().await;
    let probe = Manifest(read::<Value>("templates").remove(0));
    eventually("the API server to reach the new webhook", async || {
        let answer = submit(sandbox, &probe, None).await;
        ensure!(answer.verdict() == Verdict::Admitted, answer.text());
        Ok(())
    })
    .await;
}

/// A dry run, as kubectl would send it. Starting kubectl for each case would take several times as long.
async fn submit(sandbox: &Sandbox, Manifest(manifest): &Manifest, update: Option<&Value>) -> Answer {
    let kind = Kind::WATCHED.into_iter().find(|kind| manifest["kind"] == kind.name()).unwrap();
    let collection = DynamicObject::url_path(&kind.resource(), manifest["metadata"]["namespace"].as_str());
    let (name, query) = (manifest["metadata"]["name"].as_str().unwrap(), "dryRun=All&fieldValidation=Strict");
    let (request, media_type, body) = match update {
        Some(patch) => (http::Request::patch(format!("{collection}/{name}?{query}")), "merge-patch+json", patch),
        None => (http::Request::post(format!("{collection}?{query}")), "json", manifest),
    };
    let request = request.header("content-type", format!("application/{media_type}"));
    let d = sandbox.get("CloudflareDNS", "d").await;
    let uid = d["metadata"]["uid"].as_str().unwrap();
    let request = request.body(client::Body::from(body.to_string().replace(UID_OF_D, uid).into_bytes())).unwrap();
    let (head, body) = sandbox.client().send(request).await.unwrap().into_parts();

    let body: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
    let warning = |header: &http::HeaderValue| serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok();
    Answer {
        refusal: (!head.status.is_success()).then(|| body["message"].as_str().unwrap().replace(uid, UID_OF_D)),
        warnings: head.headers.get_all("warning").iter().map(|header| warning(header).unwrap()).collect(),
    }
}

async fn check(manifest: &Manifest) -> Vec<Finding> {
    let mut command = Command::new(binary("flaregate-webhook").unwrap());
    command.args(["check", "-", "--output=json", RULE_LIMIT, PRIVATE_NETWORKS]).args(OWNERSHIP);
    command.arg("--context").arg(file("world")).arg("--previous").arg(file("world"));
    let output = Output::of(command, &manifest.yaml()).await.unwrap();
    assert_eq!(output.stderr, "");
    let findings = serde_json::from_str::<Report>(&output.stdout).unwrap().findings;
    assert_eq!(output.success, findings.iter().all(|finding| finding.severity == "warn"), "{output}");
    findings
}

fn schema_text(findings: &[Finding]) -> String {
    let of_schema =
        findings.iter().filter(|finding| ["schema", Rule::PlaneSetting.id()].contains(&finding.rule.as_str()));
    of_schema.map(|finding| format!("Schema: {}: {} ({})\n", finding.field, finding.problem, finding.fix)).collect()
}

impl Answer {
    fn verdict(&self) -> Verdict {
        match (&self.refusal, self.warnings.is_empty()) {
            (Some(_), _) => Verdict::Refused,
            (None, false) => Verdict::Warned,
            (None, true) => Verdict::Admitted,
        }
    }

    fn is_from_schema(&self) -> bool {
        self.refusal.as_ref().is_some_and(|message| !message.contains("admission webhook"))
    }

    fn text(&self) -> String {
        let warnings = self.warnings.iter().map(|warning| format!("Warning: {warning}\n"));
        warnings.chain(self.refusal.iter().map(|message| format!("Error: {message}\n"))).collect()
    }

    /// Whether the answer has exactly these findings. A refusal by the schema must name the same fields.
    fn agrees_with(&self, findings: &[Finding]) -> bool {
        let refusal = self.refusal.as_deref().unwrap_or_default();
        if self.is_from_schema() {
            // The CRDs' CEL rules are the exception: `check` has them as a rule, with the same message.
            let mut of_cel = findings.iter().filter(|finding| finding.rule == Rule::PlaneSetting.id()).peekable();
            if of_cel.peek().is_some() {
                return of_cel.all(|finding| refusal.contains(&finding.problem));
            }
            let fields = findings.iter().filter(|finding| finding.rule == "schema").map(|finding| &finding.field);
            // Of metadata that it cannot decode, the API server names no more than the map.
            let fields: Vec<_> =
                fields.filter_map(|field| field.trim_start_matches("metadata").split('[').next()).collect();
            return !fields.is_empty() && fields.iter().all(|field| refusal.contains(field));
        }
        let refusals = refusal.lines().filter_map(|line| Some(("refuse", line.strip_prefix("- ")?)));
        let lines: Vec<_> = refusals.chain(self.warnings.iter().map(|line| ("warn", line.as_str()))).collect();
        let is_said = |Finding { severity, rule, field, problem, fix }: &Finding| {
            let text = format!("{field}: {problem}. Fix: {fix} [{rule}]");
            lines.iter().any(|(said_as, line)| said_as == severity && line.starts_with(&text))
        };
        lines.len() == findings.len() && findings.iter().all(is_said)
    }
}
