//! `plan`.

use flaregate_tests::cloudflare::Cloudflare;
use flaregate_tests::sandbox::{Sandbox, Yaml, fixture};
use serde_json::json;

use super::{parsed, platform, route, run, says};

#[tokio::test]
async fn plan_is_the_operators_own_and_writes_nothing() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    platform(&sandbox).await;
    says(&sandbox, "plan --strict", 0, &["0 to create, 0 to change, 0 to delete.\n"]).await;
    sandbox.operator().stop().await;
    sandbox.cloudflare.clear_calls();

    let blog = route("blog").merge(json!({"metadata": {"namespace": null}})).yaml();
    let planned = sandbox.plugin_with(&["plan", "-f", "-"], &blog).await;
    assert!(planned.ok().stdout.contains("+ blog.example.com -> http://web.default.svc.cluster.local:80"), "{planned}");
    assert!(planned.stdout.ends_with("2 to create, 1 to change, 0 to delete.\n"), "{planned}");
    let file = sandbox.write_file("blog.yaml", &blog);
    let file = file.to_str().unwrap();
    says(&sandbox, &format!("plan -f {file} --strict"), 1, &["2 to create"]).await;
    says(&sandbox, &format!("plan -f {file} -n kube-system"), 0, &["blog.example.com -> http_status:500"]).await;
    let report = parsed(&run(&sandbox, &format!("plan -f {file} -o json")).await);
    let own = parsed(&crate::inspect::run(&sandbox, &["plan", "-f", file, "-o", "json"], "").await);
    assert_eq!((&report["objects"][0], &report["state"]), (&own["objects"][0], &json!("warning")));

    sandbox.zone.add_record("A", "blog.example.com", "203.0.113.7");
    says(&sandbox, &format!("plan -f {file}"), 1, &["! blog.example.com"]).await;
    let refused = fixture::dns().spec("{ownership: {txtRecord: {prefix: other}}}");
    let refused = sandbox.plugin_with(&["plan", "-f", "-"], &refused.yaml()).await;
    assert!(refused.code == Some(2) && refused.stderr.contains("would be refused"), "{refused}");
    says(&sandbox, "plan -f absent.yaml", 2, &["absent.yaml"]).await;
    assert_eq!(sandbox.cloudflare.count_writes(""), 0);
    assert_eq!(sandbox.find("HTTPRoute", "blog").await, None);

    // The address that the user gives outranks the Deployment's.
    let other = Cloudflare::new();
    let server = other.serve().unwrap();
    let flag = format!("--cloudflare-api-url={}", server.url());
    sandbox.upgrade(json!({"controller": {"extraArgs": [flag]}})).await.ok();
    says(&sandbox, "plan", 0, &["0 to create"]).await;
    assert_eq!(other.count_calls(""), 0);
}
