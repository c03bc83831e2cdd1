//! What users who may read less get.

use flaregate_tests::sandbox::{Manifest, Sandbox, fixture};

use super::{idle_route, let_read, parsed, platform, route, run, says, transcript};

const NAMESPACED: &str = "cloudflaretunnels cloudflarednses cloudflareaccesspolicies cloudflareaccessapplications \
    gatewayconfigs externalbackends gateways listenersets httproutes grpcroutes tcproutes backendtlspolicies \
    referencegrants ingresses services endpointslices deployments events";
const OF_THE_CLUSTER: &str = "gatewayclassconfigs gatewayclasses ingressclasses namespaces";

#[tokio::test]
async fn a_tenant_gets_all_that_is_in_sight_and_is_told_of_the_rest() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    for name in ["taken", "squatted"] {
        sandbox.zone.add_record("A", &format!("{name}.example.com"), "203.0.113.7");
    }
    platform(&sandbox).await;
    let ingress = |name: &str| fixture::ingress_for(name, &format!("{name}.example.com"));
    let own = vec![
        fixture::service(),
        fixture::endpoints(),
        route("shop"),
        route("taken"),
        route("refused").set("/spec/parentRefs/0/sectionName", "https"),
        route("lost").set("/spec/parentRefs/0/name", "gx"),
        route("broken").set("/spec/rules/0/backendRefs/0/name", "absent"),
        ingress("blog"),
        ingress("squatted"),
    ];
    let own = [own, idle_route("idle")].concat().into_iter().map(|object: Manifest| object.namespace("shop"));
    let others = [fixture::namespace("shop"), fixture::ingress_class(), fixture::route()];
    sandbox.apply(Vec::from_iter(others.into_iter().chain(own))).await.ok();
    let_read(&sandbox, "viewer", None, &format!("{NAMESPACED} {OF_THE_CLUSTER}")).await;
    let_read(&sandbox, "tenant", Some("shop"), NAMESPACED).await;
    sandbox.wait_for("CloudflareDNS", "d", |dns| dns["status"]["syncedRecords"] == 5).await;
    sandbox.wait_for_reason("HTTPRoute", "shop/taken", "HostnamesPublished", "DNSConflict").await;
    sandbox.wait_for_event("Ingress", "shop/squatted", "HostnameNotPublished").await;
    says(&sandbox, "plan", 1, &["0 to create, 0 to change"]).await;
    sandbox.operator().stop().await;
    sandbox.cloudflare.clear_calls();

    let commands = ["explain shop.example.com", "explain taken.example.com", "plan", "doctor"];
    let commands = commands.map(|command| format!("{command} --as viewer"));
    insta::assert_snapshot!("without_secrets", transcript(&sandbox, &commands.each_ref().map(String::as_str)).await);
    let everything = run(&sandbox, "status -A").await;
    assert_eq!(run(&sandbox, "status -A --as viewer").await.stdout, everything.stdout);

    let commands = ["status", "explain shop.example.com", "explain app.example.com", "plan", "doctor"];
    let commands = commands.map(|command| format!("{command} -n shop --as tenant"));
    insta::assert_snapshot!("own_namespace", transcript(&sandbox, &commands.each_ref().map(String::as_str)).await);
    let report = parsed(&run(&sandbox, "explain blog.example.com -n shop --as tenant -o json").await);
    assert!(report["state"] == "unknown" && report["stopsAt"].is_null(), "{report}");
    assert!(report["notLookedAt"].to_string().contains("outside shop"), "{report}");
    says(&sandbox, "status -A --as stranger", 0, &["No hostnames found.", "what you may not list: "]).await;
    assert_eq!(sandbox.cloudflare.count_calls(""), 0);
}
