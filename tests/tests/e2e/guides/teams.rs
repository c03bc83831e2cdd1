//! The guides about sharing a cluster.

use flaregate_tests::sandbox::{Manifest, Yaml};
use serde_json::Value;

use super::*;

pub async fn a_team_publishes_only_under_its_subdomain(page: &mut Page) {
    let site = Site::with(Sandbox::builder().values(page.values())).await;
    let sandbox = &site.sandbox;
    page.run(sandbox, "apply -f shop.yaml").await.ok();
    sandbox.kubectl(&["label", "namespace", "shop", "cfgate.io/allow-tcp=true"]).await.ok();
    site.add_service("shop", "web").await;
    passes(page, sandbox, "create ingress web").await;
    answers(&site.visitor, "https://shop.example.com/", 200).await;
    let complaint = ["namespace shop does not own www.example.com"];
    page.run(sandbox, "create ingress other").await.refused_with(&complaint);

    let parent = json!({"name": "cloudflare", "namespace": "flaregate-system"});
    let tcp = fixture::tcp_route("db", "www.example.com").set("/spec/parentRefs/0", parent);
    sandbox.dry_run(tcp.clone().namespace("shop")).await.refused_with(&complaint);
    // A namespace without the label is not confined.
    sandbox.dry_run(tcp).await.ok();
}

pub async fn a_rule_of_ones_own_is_enforced(page: &mut Page) {
    let sandbox = &Sandbox::builder().quickstart().without_operator().start().await;
    Page::guide("publish-an-app").run(sandbox, "apply -f hello.yaml").await.ok();
    let without_login = "hello:80' --dry-run=server";
    page.run(sandbox, without_login).await.ok();
    sandbox.upgrade(page.values()).await.ok();
    let refusal = eventually("the rule to be in force", async || {
        Some(page.run(sandbox, without_login).await).filter(|output| !output.success).context("it is admitted")
    });
    assert_eq!(refusal.await.stderr, page.output(without_login));
    page.run(sandbox, "--annotation").await.ok();
    sandbox.dry_run(fixture::ingress_for("other", "other.example.com")).await.ok();
}

pub async fn a_release_tool_may_apply_in_any_order_and_sees_no_drift(page: &mut Page) {
    let Site { sandbox, edge, visitor, .. } = &Site::start().await;
    let objects = page.manifests("apps/search.yaml");
    sandbox.wait_until_ready("CloudflareDNS", TUNNEL).await;
    page.run(sandbox, "> platform.yaml").await.ok();
    page.run(sandbox, "flaregate check").await.ok();
    assert!(passes(page, sandbox, "flaregate plan").await.contains("search.example.com"));
    let without_grant = sandbox.write_file("without-grant.yaml", objects[..3].yaml());
    let paths = [without_grant, sandbox.folder().join("platform.yaml")].map(|path| path.display().to_string());
    let checked = sandbox.plugin(&["check", &paths[0], "--with", &paths[1]]).await;
    assert!(!checked.success && checked.stdout.contains("[missing-grant]"), "{checked}");

    sandbox.dry_run(&objects[0]).await.refused_with(&["[missing-grant]"]);
    let from_flux = |object: Manifest| object.label("kustomize.toolkit.fluxcd.io/name", "apps");
    let objects = Vec::from_iter(objects.into_iter().map(from_flux));
    let apply = ["apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-"];
    sandbox.kubectl_with(&apply, &objects).await.warned_with(&["[missing-grant]"]);
    edge.echo(sandbox, "search/search").await;
    answers(visitor, "https://search.example.com/", 200).await;
    assert!(passes(page, sandbox, "flaregate status").await.contains("search.example.com"));

    let version = async || sandbox.get("HTTPRoute", "search").await["metadata"]["generation"].take();
    sandbox.kubectl_with(&apply, &objects).await.ok();
    assert_eq!(version().await, 1);
    health_checks_name_what_exists(page, sandbox).await;
}

/// Flux and Argo CD are not run, so this is all that can be said of their settings.
async fn health_checks_name_what_exists(page: &Page, sandbox: &Sandbox) {
    let parsed = |part| serde_saphyr::from_str::<Value>(&page.yaml(part)).unwrap();
    let flux = parsed("healthCheckExprs")["spec"]["healthCheckExprs"][0].take();
    let object = sandbox.wait_until_ready(flux["kind"].as_str().unwrap(), TUNNEL).await;
    assert_eq!(object["apiVersion"], flux["apiVersion"]);
    let argo = parsed("resource.customizations")["data"]["resource.customizations"].take();
    let by_kind: Value = serde_saphyr::from_str(argo.as_str().unwrap()).unwrap();
    assert!(by_kind["cfgate.io/*"]["health.lua"].as_str().unwrap().contains(r#"condition.type == "Ready""#));
}
