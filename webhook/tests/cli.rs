//! `flaregate-webhook check`, as a pull request's job runs it.
#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

use std::fs;
use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

const FAULTY: &str = include_str!("manifests/faulty.yaml");

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Runs in the folder of the test manifests.
fn check(args: &[&str], input: &str) -> Run {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_flaregate-webhook"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/manifests"));
    let output = command.arg("check").args(args).stdin(stdin).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn route(metadata: &str, spec: &str) -> String {
    format!("apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {metadata}\nspec: {spec}\n")
}

fn dns(spec: &str) -> String {
    format!(
        "apiVersion: cfgate.io/v1alpha1\nkind: CloudflareDNS\nmetadata: {{name: d}}\nspec:\n  tunnelRef: {{name: t}}\n{spec}"
    )
}

#[test]
fn a_clean_set_passes_and_foreign_kinds_are_skipped() {
    let run = check(&["platform.yaml"], "");
    assert_eq!((run.status, run.stdout.as_str()), (0, "2 objects checked: 0 errors, 0 warnings\n"));
}

#[test]
fn every_fault_of_a_folder_is_listed_with_its_file_and_line() {
    let run = check(&["."], "");
    assert_eq!(run.status, 1);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn json_gives_each_part_of_a_finding_and_a_grant_that_cures_it() {
    let report: Value = serde_json::from_str(&check(&["platform.yaml", "-", "-o", "json"], FAULTY).stdout).unwrap();
    let finding = report["findings"].as_array().unwrap().last().unwrap();
    let parts = ["file", "line", "kind", "namespace", "name", "severity", "rule", "field"].map(|part| &finding[part]);
    let field = "spec.rules[0].backendRefs[0]";
    assert_eq!(json!(parts), json!(["<stdin>", 30, "HTTPRoute", "default", "web", "refuse", "missing-grant", field]));

    let cured = check(&[".", "-"], finding["grant"].as_str().unwrap());
    assert!(!cured.stdout.contains("missing-grant"), "{}", cured.stdout);
}

#[test]
fn no_label_excuses_a_missing_grant() {
    let labels = "  labels: {app.kubernetes.io/managed-by: Helm, cfgate.io/missing-grant: warn}\n  annotations:";
    let run = check(&["platform.yaml", "-"], &FAULTY.replace("  annotations:", labels));
    assert!(run.stdout.lines().any(|line| line.contains(" error: ") && line.contains("[missing-grant]")));
}

#[test]
fn warnings_alone_do_not_fail() {
    let run = check(&["-"], &dns("  zones: [{name: example.com}]\n  source: {gatewayRoutes: {}}"));
    assert_eq!(run.status, 0);
    assert!(run.stdout.ends_with("0 errors, 1 warning\n"), "{}", run.stdout);
}

#[test]
fn a_route_is_judged_only_with_its_gateway_and_the_report_says_so() {
    let route = route("{name: web}", "{parentRefs: [{name: gw}], rules: [{matches: [{method: GET}]}]}");
    let alone = check(&["-"], &route);
    assert_eq!(alone.status, 0);
    assert!(alone.stdout.starts_with("<stdin>:1: note: HTTPRoute default/web: not judged"), "{}", alone.stdout);

    assert_eq!(check(&["-", "--context", "platform.yaml"], &route).status, 1);
}

#[test]
fn context_may_have_unknown_fields_but_must_be_readable() {
    assert_eq!(check(&["platform.yaml", "--context", "faulty.yaml"], "").status, 0);
    let run = check(&["platform.yaml", "--context", "-"], "a: [");
    assert!(run.status == 2 && run.stderr.contains("--context <stdin>:1"), "{}", run.stderr);
}

#[test]
fn the_namespace_flag_places_objects_that_name_none() {
    assert!(check(&["faulty.yaml", "-n", "shop"], "").stdout.contains("CloudflareDNS shop/d"));
}

#[test]
fn previous_manifests_make_an_update_of_it() {
    let old = tempfile::NamedTempFile::new().unwrap();
    fs::write(&old, FAULTY.replace("      proxyed: true\n", "")).unwrap();
    let args = ["platform.yaml", "-", "--previous", "platform.yaml", "--previous", old.path().to_str().unwrap()];
    let unchanged = fs::read_to_string(&old).unwrap();
    assert_eq!(check(&args, &unchanged).status, 0);

    let changed = unchanged.replace("  zones:", "  ownership: {txtRecord: {prefix: _new}}\n  zones:");
    assert!(check(&args, &changed).stdout.contains("[txt-prefix-changed]"));
}

/// Checks `new` as the successor of `old`, on the platform.
fn update(old: &str, new: &str) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, old).unwrap();
    check(&["-", "--context", "platform.yaml", "--previous", file.path().to_str().unwrap()], new)
}

fn ours(kind: &str, spec: &str) -> String {
    format!("---\napiVersion: cfgate.io/v1alpha1\nkind: {kind}\nmetadata: {{name: x}}\nspec: {{{spec}}}\n")
}

fn policy(account: &str, more: &str) -> String {
    let spec =
        format!("name: x, cloudflareRef: {{name: s, accountId: {account}}}, include: [{{everyone: true}}], {more}");
    ours("CloudflareAccessPolicy", &spec)
}

fn application(spec: &str) -> String {
    ours("CloudflareAccessApplication", &format!("policyRefs: [{{name: x}}], {spec}"))
}

fn web_route(backends: &str) -> String {
    let spec =
        format!("{{parentRefs: [{{name: gw}}], hostnames: [a.example.com], rules: [{{backendRefs: [{backends}]}}]}}");
    route("{name: web}", &spec)
}

#[test]
fn deleting_a_grant_is_refused_though_its_route_is_unchanged() {
    let route = web_route("{name: web, namespace: team, port: 80}");
    let report: Value = serde_json::from_str(&check(&["platform.yaml", "-", "-o", "json"], &route).stdout).unwrap();
    let granted = format!("{route}---\n{}", report["findings"][0]["grant"].as_str().unwrap());
    assert_eq!([update(&granted, &route).status, update(&route, &route).status], [1, 0]);
}

#[test]
fn an_old_fault_stays_old_when_its_counts_and_lists_change() {
    let zones = |zones| dns(&format!("  zones: [{zones}]\n  source: {{explicit: [{{hostname: a.example.org}}]}}"));
    let split = |count| web_route(&"{name: web, port: 80},".repeat(count));
    let approvals = |count| policy("a", &format!("approvalGroups: [{{approvalsNeeded: {count}}}]"));
    let redirect = |providers| {
        let settings = format!("autoRedirectToIdentity: true, allowedIdps: [{providers}]");
        application(&format!("targetRef: {{kind: Gateway, name: gw}}, application: {{{settings}}}"))
    };
    let hosts = |count| {
        let names: String = (0..count).map(|index| format!("h{index}.example.com,")).collect();
        let paths: String = (0..8).map(|index| format!("{{path: {{value: /{index}}}}},")).collect();
        route("{name: web}", &format!("{{hostnames: [{names}], rules: [{{name: r, matches: [{paths}]}}]}}"))
            + &application("targetRef: {kind: HTTPRoute, name: web, sectionName: r}")
    };
    for (old, new, rule) in [
        (zones("{name: example.com}"), zones("{name: example.com}, {name: example.net}"), "[hostname-outside-zones]"),
        (split(3), split(2), "[route-feature]"),
        (approvals(3), approvals(2), "[approval-group]"),
        (redirect("a, b, c"), redirect("a, b"), "[application-setting]"),
        (hosts(10), hosts(9), "[too-many-targets]"),
    ] {
        let run = update(&old, &new);
        assert!(run.status == 0 && run.stdout.contains(rule), "{rule}: {}", run.stdout);
    }
}

#[test]
fn a_previous_file_settles_the_account_unless_its_id_is_none() {
    let [first, second] = ["a", "b"].map(|digit| policy(&digit.repeat(32), ""));
    let moved = update(&first, &second);
    assert!(moved.status == 1 && moved.stdout.contains("[account-changed]"), "{}", moved.stdout);
    assert_eq!(update(&policy("typo", ""), &second).status, 0);
}

#[test]
fn a_policy_sees_the_hostnames_of_the_targets_that_resolve() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (kinds, expression) = (["CloudflareAccessApplication"], "hostnames == ['a.example.com']");
    let policies = json!({"policies": [{"name": "p", "kinds": kinds, "expression": expression, "message": "no"}]});
    fs::write(&file, policies.to_string()).unwrap();
    let targets = application("targetRefs: [{kind: HTTPRoute, name: web}, {kind: HTTPRoute, name: later}]");
    let run =
        check(&["platform.yaml", "-", "--policy-file", file.path().to_str().unwrap()], &(web_route("") + &targets));
    assert_eq!(run.status, 0, "{}", run.stdout);
}

#[test]
fn a_placeholder_gets_no_other_field_refused() {
    let external = "externalTarget: {type: '${TYPE}', value: 203.0.113.1}, cloudflare: {secretRef: {name: s}}";
    let ranked = "policyRefs: [{name: a, precedence: '${RANK}'}, {name: b, precedence: 1}]";
    for manifest in [
        ours("CloudflareDNS", &format!("{external}, zones: [{{name: example.com}}]")),
        ours("CloudflareAccessApplication", &format!("targetRef: {{kind: Gateway, name: gw}}, {ranked}")),
        web_route("{name: web, port: 80}, {name: web, port: 80, weight: '${CANARY}'}"),
    ] {
        let run = check(&["platform.yaml", "-"], &manifest);
        assert_eq!(run.status, 0, "{}", run.stdout);
    }
}

#[test]
fn placeholders_pass_and_hide_no_other_fault() {
    let spec = "  policy: ${POLICY}
  zones:
    - name: ${DOMAIN}
      id: ${ZONE_ID}
  defaults:
    ttl: ${TTL:=300}
    proxied: ${PROXIED}
  source:
    explicit:
      - hostname: app.${DOMAIN}
      - hostname: www.example.com
";
    let route = route(
        "{name: '${APP}', annotations: {cfgate.io/ttl: '${TTL}'}}",
        "{parentRefs: [{name: gw}], hostnames: ['${APP}.example.com'], rules: [{backendRefs: [{name: web, port: '${PORT}'}]}]}",
    );
    let run = check(&["platform.yaml", "-"], &format!("{}---\n{route}", dns(spec)));
    assert_eq!(run.stdout, "4 objects checked: 0 errors, 0 warnings\n");

    let run = check(&["platform.yaml", "-"], &dns(&format!("{spec}        ttl: 5\n")));
    assert!(run.stdout.contains("[ttl]") && run.stdout.ends_with("1 error, 0 warnings\n"), "{}", run.stdout);
}

#[test]
fn broken_yaml_is_a_finding_with_a_line() {
    let run = check(&["platform.yaml", "-"], "kind: A\nspec:\n  a: 1\n b: 2\n");
    assert_eq!(run.status, 1);
    assert!(run.stdout.starts_with("<stdin>:4: error: ") && run.stdout.contains("[syntax]"), "{}", run.stdout);
}

#[test]
fn policies_apply_and_a_broken_one_stops_the_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let with = |expression: &str| {
        let policy = json!({"name": "p", "kinds": ["CloudflareTunnel"], "expression": expression, "message": "no"});
        fs::write(&file, json!({"policies": [policy]}).to_string()).unwrap();
        check(&["platform.yaml", "--policy-file", file.path().to_str().unwrap()], "")
    };
    assert_eq!(with("object.spec.fallbackTarget == 'http_status:404' && request.operation == 'CREATE'").status, 0);
    assert!(with("false").stdout.starts_with("platform.yaml:8: error: CloudflareTunnel default/t: no [policy/p]"));
    let broken = with("1 +");
    assert_eq!(broken.status, 2);
    assert!(broken.stderr.contains("policy \"p\": expression: line 1"), "{}", broken.stderr);
}

#[test]
fn a_path_with_nothing_to_read_is_not_a_pass() {
    let empty = tempfile::tempdir().unwrap();
    let empty = empty.path().to_str().unwrap();
    for (path, named) in [("missing.yaml", "missing.yaml"), (empty, empty), ("-", "<stdin> is empty")] {
        let run = check(&[path], "");
        assert_eq!(run.status, 2);
        assert!(run.stderr.contains(named), "{}", run.stderr);
    }
}

#[test]
fn no_finding_rests_on_a_domain_that_is_still_to_be_filled_in() {
    let read =
        |name: &str| fs::read_to_string(format!("{}/../examples/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let plain = ["0-credentials", "1-tunnel", "access/0-policy", "ingress/0-class"].map(read).join("\n---\n");
    let application = "{apiVersion: cfgate.io/v1alpha1, kind: CloudflareAccessApplication, metadata: {name: a, namespace: edge}, \
        spec: {targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}, policyRefs: [{name: staff}]}}";
    let web = route("{name: web, namespace: edge}", "{parentRefs: [{name: public}], hostnames: ['web.example.com']}");
    let with_domain =
        [read("2-gateway"), read("3-dns"), read("4-shop"), read("access/1-dashboard"), read("ingress/1-blog"), web];
    let findings = |chosen: u32| {
        let files = with_domain.iter().zip(0..).map(|(file, bit)| match chosen >> bit & 1 {
            1 => file.replace("example.com", "${domain}"),
            _ => file.clone(),
        });
        let input = Vec::from_iter(files.chain([plain.clone(), application.to_owned()])).join("\n---\n");
        serde_json::from_str::<Value>(&check(&["-", "-o", "json"], &input).stdout).unwrap()["findings"].take()
    };
    for chosen in [0, 1, 2, 3, 4, 8, 16, 32, 33, 60, 62, 63] {
        assert_eq!(findings(chosen), json!([]), "{chosen:b}");
    }
    let astray = route(
        "{name: web, namespace: edge}",
        "{parentRefs: [{name: public, sectionName: typo}], hostnames: ['${host}']}",
    );
    assert!(check(&["-"], &[plain, read("2-gateway"), astray].join("\n---\n")).stdout.contains("typo"));
}
