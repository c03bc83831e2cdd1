//! `doctor`.

use flaregate_tests::cloudflare::{Permission, ZoneStatus};
use flaregate_tests::sandbox::{API_TOKEN, Authority, KeyAndCertificate, Sandbox, fixture};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;

use super::{parsed, platform, run, says, transcript};

const OPERATOR: &str = "flaregate-system/flaregate-operator";
const WEBHOOK_NAME: &str = "flaregate-webhook.flaregate-system.svc";

async fn sound_installation() -> Sandbox {
    let sandbox = Sandbox::start().await;
    platform(&sandbox).await;
    let route = fixture::route().annotation("cfgate.io/access-policies", "staff");
    sandbox.apply(vec![fixture::access_policy(), route]).await.ok();
    sandbox.store_webhook_certificate().await;
    for deployment in [OPERATOR, "flaregate-system/flaregate-webhook"] {
        sandbox.roll_out(deployment).await;
    }
    sandbox.account.connect(&sandbox.account.tunnel_named("t").unwrap().id);
    sandbox.wait_for_reason("HTTPRoute", "web", "AccessProtected", "Protected").await;
    says(&sandbox, "doctor --strict", 0, &["2 of 3500 DNS records", "is Ready (4)"]).await;
    sandbox
}

async fn store(sandbox: &Sandbox, KeyAndCertificate { certificate, key }: KeyAndCertificate) {
    let pair = json!({"stringData": {"tls.crt": certificate, "tls.key": key}});
    sandbox.patch("Secret", "flaregate-system/flaregate-webhook-tls", pair).await;
}

#[tokio::test]
async fn faults_at_cloudflare_are_found_with_reads_alone() {
    let sandbox = sound_installation().await;
    // The version of Gateway API is that of the CRDs that the sandbox was given.
    let sound = transcript(&sandbox, &["doctor"]).await;
    let sound = regex::Regex::new(r"Gateway API v\S+").unwrap().replace(&sound, "Gateway API");
    insta::assert_snapshot!("sound", sound);
    let report = parsed(&run(&sandbox, "doctor -o json").await);
    assert_eq!([&report["state"], &report["checks"][0]["topic"], &report["checks"][0]["state"]], ["ok", "crds", "ok"]);

    sandbox.cloudflare.clear_calls();
    let (account, tunnel) = (&sandbox.account, sandbox.account.tunnel_named("t").unwrap());
    for (permission, words) in [
        (Permission::DnsRead, "may not read the records of example.com\n    Fix: give it Zone Read and DNS Edit"),
        (Permission::TunnelRead, "may not read tunnels\n    Fix: give it Cloudflare Tunnel Edit"),
        (Permission::AccessAppsRead, "may not read Access policies\n    Fix: give it Access: Apps and Policies Edit"),
        (Permission::OrganizationsRead, "! Secret default/cloudflare: the token may not read the team name"),
    ] {
        sandbox.cloudflare.edit_token(API_TOKEN, |token| token.permissions(Permission::ALL).without(permission));
        let output = says(&sandbox, "doctor --strict", 1, &[words]).await;
        assert!(!output.contains(API_TOKEN));
    }
    sandbox.cloudflare.edit_token(API_TOKEN, |token| token.permissions(Permission::ALL));

    sandbox.zone.set_status(ZoneStatus::Pending);
    sandbox.zone.set_record_quota(2);
    account.lose_connector(&tunnel.id, tunnel.connectors()[0]);
    let faults = ["✗ example.com is not active", "✗ zone example.com: 2 of 2 DNS records", "no connector is connected"];
    says(&sandbox, "doctor", 1, &faults).await;
    sandbox.cloudflare.revoke_token(API_TOKEN);
    says(&sandbox, "doctor", 1, &["✗ checking the token in Secret default/cloudflare", "put a working API token"])
        .await;
    assert_eq!(sandbox.cloudflare.count_writes(""), 0);

    // With cfgate.io left to another controller, the webhook is probed with a kind of the other API.
    sandbox.upgrade(json!({"disabledApiGroup": "cfgate.io"})).await.ok();
    says(&sandbox, "doctor", 0, &["flaregate's 3 CRDs are served", "✓ the API server reaches it"]).await;

    // Both may run outside the cluster.
    sandbox.upgrade(json!({"disabledApiGroup": ""})).await.ok();
    for deployment in [OPERATOR, "flaregate-system/flaregate-webhook"] {
        sandbox.delete("Deployment", deployment).await;
    }
    let outside = ["! the operator runs, but not in a Deployment", "? its certificate, as it does not run in"];
    says(&sandbox, "doctor", 1, &outside).await;
}

#[tokio::test]
async fn faults_in_the_cluster_are_found() {
    let sandbox = sound_installation().await;
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([WEBHOOK_NAME.to_owned()]).unwrap());
    params.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let expired = KeyAndCertificate { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() };
    for (pair, words) in [
        (expired, "the certificate expired at 2020-01-01"),
        (Authority::new().unwrap().issue(WEBHOOK_NAME).unwrap(), "does not vouch for the certificate"),
        (sandbox.authority().issue("other.svc").unwrap(), "is not for flaregate-webhook.flaregate-system.svc"),
    ] {
        store(&sandbox, pair).await;
        says(&sandbox, "doctor", 1, &[words, "1 failed"]).await;
    }
    sandbox.delete("Secret", "flaregate-system/flaregate-webhook-tls").await;
    says(&sandbox, "doctor", 1, &["which is to hold the certificate, does not exist"]).await;
    sandbox.store_webhook_certificate().await;

    // A write that is refused is beyond what a read can show, and comes from the object.
    let reads_dns = [Permission::ZoneRead, Permission::DnsRead];
    let others = Permission::ALL.into_iter().filter(|it| *it != Permission::DnsWrite);
    sandbox.cloudflare.edit_token(API_TOKEN, |token| token.permissions(others.chain(reads_dns)));
    sandbox.apply(super::route("new")).await.ok();
    says(&sandbox, "doctor", 1, &["✗ CloudflareDNS default/d: ", "403"]).await;

    sandbox.webhook().kill().await;
    sandbox.operator().stop().await;
    sandbox.set_ready_replicas(OPERATOR, 0).await;
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/proxy";
    let patch = json!([{"op": "remove", "path": field}]).to_string();
    sandbox.kubectl(&["patch", "crd", "cloudflaretunnels.cfgate.io", "--type=json", "--patch", &patch]).await.ok();
    sandbox.delete("CustomResourceDefinition", "gatewayconfigs.cf.k8s.lex.la").await;
    let faults = [
        "✗ the CRD of CloudflareTunnel lacks spec.proxy",
        "✗ the cluster does not serve GatewayConfig",
        "✗ Deployment flaregate-system/flaregate-operator has 0 of",
        "✗ no operator leads",
        "✗ the API server cannot call it",
    ];
    says(&sandbox, "doctor", 1, &faults).await;
    says(&sandbox, "status", 2, &["does not serve GatewayConfig. Run: kubectl flaregate doctor"]).await;
    assert_eq!(sandbox.list("CloudflareTunnel").await.len(), 1);

    let stale = json!({"spec": {"holderIdentity": "gone_1", "renewTime": "2020-01-01T00:00:00.000000Z"}});
    sandbox.patch("Lease", "flaregate-system/cfgate.io", stale).await;
    says(&sandbox, "doctor", 1, &["gone has stopped renewing Lease flaregate-system/cfgate.io"]).await;
}
