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
    let args = ["platform.yaml", "-", "--previous", old.path().to_str().unwrap()];
    let unchanged = fs::read_to_string(&old).unwrap();
    assert_eq!(check(&args, &unchanged).status, 0);

    let changed = unchanged.replace("  zones:", "  ownership: {txtRecord: {prefix: _new}}\n  zones:");
    assert!(check(&args, &changed).stdout.contains("[txt-prefix-changed]"));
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
