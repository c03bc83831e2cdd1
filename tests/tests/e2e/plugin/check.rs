//! What needs no cluster: `check`, completion and the Krew manifest.

use std::path::Path;
use std::process::Command;

use flaregate_tests::cloudflare::Cloudflare;
use flaregate_tests::sandbox::{Output, Yaml, binary, fixture, repository};
use serde_json::Value;

use super::parsed;

/// Runs in `folder`, with no kubeconfig.
async fn offline(program: &Path, folder: &Path, args: &[&str], input: &str) -> Output {
    let server = Cloudflare::new().serve().unwrap();
    let mut command = Command::new(program);
    command.env_clear().env("HOME", folder).current_dir(folder);
    command.args(["--cloudflare-api-url", &server.url()]).args(args);
    Output::of(command, input).await.unwrap()
}

#[tokio::test]
async fn check_judges_files_and_annotates_a_pull_request() {
    let (plugin, folder) = (binary("kubectl-flaregate").unwrap(), tempfile::tempdir().unwrap());
    let check =
        async |args: &[&str], input: &str| offline(&plugin, folder.path(), &[&["check"], args].concat(), input).await;
    let route = "apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata:\n  name: web\n  annotations:\n    \
        cfgate.io/ttl: '5'\nspec:\n  parentRefs: [{name: gw, namespace: default}]\n  hostnames: [app.example.com]\n  \
        rules: [{backendRefs: [{name: web, port: 80}]}]\n";
    std::fs::write(folder.path().join("route.yaml"), route).unwrap();
    std::fs::write(
        folder.path().join("platform.yaml"),
        [fixture::platform(), vec![fixture::service()]].concat().yaml(),
    )
    .unwrap();

    assert!(check(&["-"], &fixture::standard().yaml()).await.ok().stdout.ends_with("0 errors, 0 warnings\n"));
    let text = check(&["route.yaml", "--with", "platform.yaml"], "").await;
    assert!(text.code == Some(1) && text.stdout.starts_with("route.yaml:6: error: HTTPRoute default/web: "), "{text}");
    let github = check(&["./route.yaml", "--with", "platform.yaml", "-o", "github"], "").await;
    assert!(
        github.code == Some(1) && github.stdout.starts_with("::error file=route.yaml,line=6,title=flaregate::"),
        "{github}"
    );
    let json = parsed(&check(&["route.yaml", "--with", "platform.yaml", "-o", "json", "-n", "shop"], "").await);
    assert_eq!(json["findings"][0]["namespace"], "shop");

    let unplaced = check(&["route.yaml", "-o", "github"], "").await;
    assert!(unplaced.ok().stdout.starts_with("::notice file=route.yaml,"), "{unplaced}");
    assert_eq!(check(&["route.yaml", "--strict"], "").await.code, Some(1));
    let confined = check(&["-", "--hostname-ownership-enforce"], &fixture::standard().yaml()).await;
    assert!(confined.code == Some(1) && confined.stdout.contains("owns no hostnames"), "{confined}");
    for (args, words) in [(&["absent"][..], "absent"), (&["route.yaml", "--context", "platform.yaml"], "--with")] {
        let output = check(args, "").await;
        assert!(output.code == Some(2) && output.stderr.contains(words), "{output}");
    }
    let unusable = check(&["route.yaml", "--with", "-"], &fixture::tunnel().set("/spec", 7).yaml()).await;
    assert!(unusable.code == Some(2) && unusable.stderr.starts_with("error: --with "), "{unusable}");
    let output = offline(&plugin, folder.path(), &["status"], "").await;
    assert!(output.code == Some(2) && output.stderr.contains("no cluster to look at"), "{output}");
}

#[tokio::test]
async fn shells_and_kubectl_complete_its_words() {
    let (plugin, folder) = (binary("kubectl-flaregate").unwrap(), tempfile::tempdir().unwrap());
    let folder = folder.path();
    let version = offline(&plugin, folder, &["--version"], "").await;
    assert_eq!(version.ok().stdout, format!("kubectl-flaregate {}\n", env!("CARGO_PKG_VERSION")));

    let script = offline(&plugin, folder, &["completion", "bash"], "").await.ok().stdout.clone();
    let ask = "COMP_WORDS=(kubectl-flaregate check --wi) COMP_CWORD=2\n\
        $(complete -p kubectl-flaregate | sed 's/.*-F //; s/ .*//') kubectl-flaregate --wi check; echo ${COMPREPLY[@]}";
    assert_eq!(Output::of(Command::new("bash"), &format!("{script}\n{ask}\n")).await.unwrap().ok().stdout, "--with\n");

    let link = folder.join("kubectl_complete-flaregate");
    std::os::unix::fs::symlink(&plugin, &link).unwrap();
    let offered = offline(&link, folder, &["ex"], "").await;
    assert!(offered.ok().stdout.starts_with("explain\t") && offered.stdout.ends_with("\n:4\n"), "{offered}");
}

#[test]
fn the_krew_manifest_pairs_each_platform_with_its_archive_and_checksum() {
    let manifest: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(repository("cli/krew.yaml")).unwrap()).unwrap();
    let platforms = manifest["spec"]["platforms"].as_array().unwrap().iter().map(|platform| {
        let name = ["os", "arch"].map(|key| platform["selector"]["matchLabels"][key].as_str().unwrap()).join("_");
        assert!(platform["uri"].as_str().unwrap().ends_with(&format!("/flaregate_${{VERSION}}_{name}.tar.gz")));
        assert_eq!(
            [&platform["sha256"], &platform["bin"]],
            [format!("${{SHA256_{name}}}").as_str(), "kubectl-flaregate"]
        );
        name
    });
    assert_eq!(Vec::from_iter(platforms), ["linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"]);
}
