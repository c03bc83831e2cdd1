//! What admission does to Ingresses beyond the rules: policies, deletion, and other classes.

use super::*;

#[tokio::test]
async fn policies_and_protection_apply_to_our_class_alone_and_an_outage_blocks_no_ingress() {
    let policy =
        json!({"name": "p", "kinds": ["Ingress"], "expression": "!('no.example.com' in hostnames)", "message": "m"});
    let values = json!({"webhook": {"gatewayApiFailurePolicy": "Fail", "policies": [policy]}});
    let sandbox = Sandbox::builder().without_operator().values(values).start().await;
    apply_standard_objects(&sandbox).await;
    sandbox.apply(fixture::ingress_class()).await.ok();

    let ours = fixture::ingress_for("ours", "no.example.com");
    assert!(wait_for_refusal(&sandbox, &ours).await.contains("[policy/p]"));
    let protected = |ingress: Manifest| ingress.annotation("cfgate.io/deletion-protection", "true");
    let foreign = protected(ours.name("foreign").spec("{ingressClassName: nginx}"));
    assert_eq!(sandbox.apply(&foreign).await.ok().warnings, Vec::<String>::new());
    sandbox.apply(protected(fixture::ingress())).await.ok();
    sandbox.kubectl(&["delete", "ingress", "web"]).await.refused_with(&["[deletion-protected]"]);
    sandbox.kubectl(&["delete", "ingress", "foreign"]).await.ok();

    sandbox.webhook().kill().await;
    sandbox.dry_run(fixture::route().name("late")).await.refused_with(&["failed calling webhook"]);
    sandbox.apply([foreign, fixture::ingress_class().name("another")]).await.ok();
}
