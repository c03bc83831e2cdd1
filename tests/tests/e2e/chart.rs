//! The Helm chart, rendered by Helm and judged by a real API server.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flaregate_shared::runtime::install_crypto_provider;
use flaregate_tests::sandbox::{
    Cluster, Manifest, NAMESPACE, Output, RELEASE, Sandbox, Tools, eventually, fixture, repository,
};
use rustls::RootCertStore;
use rustls::client::{WebPkiServerVerifier, danger::ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime, pem::PemObject};
use serde_json::{Value, json};

const CONFIGURATIONS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
const CERT_MANAGER_KINDS: [&str; 2] = ["Issuer", "Certificate"];

pub async fn template(values: Value) -> Output {
    let mut helm = std::process::Command::new(Tools::find().await.unwrap().helm);
    helm.args(["template", RELEASE, "--namespace", NAMESPACE, "--values=-"]).arg(repository("charts/flaregate"));
    Output::of(helm, &values.to_string()).await.unwrap()
}

/// The chart with the webhook registered, and neither binary running.
async fn installed(values: Value) -> Sandbox {
    Sandbox::builder().values(values).without_operator().with_webhook_down().start().await
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn user(component: &str) -> String {
    format!("system:serviceaccount:{NAMESPACE}:flaregate-{component}")
}

/// A schemaless CRD, for a kind that only has to exist.
fn any_shape_crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

async fn install_crds(cluster: &Cluster, crds: Vec<Value>) {
    cluster.apply(&crds).await.ok();
    cluster.until_discovered().await.unwrap();
}

async fn may(cluster: &Cluster, component: &str, verb: &str, resource: &str, namespace: &str) -> bool {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
    let review = json!({"spec": {"user": user(component), "resourceAttributes": attributes}});
    let request = http::Request::post("/apis/authorization.k8s.io/v1/subjectaccessreviews")
        .header("content-type", "application/json")
        .body(review.to_string().into_bytes());
    let answer: Value = cluster.client().request(request.unwrap()).await.unwrap();
    answer["status"]["allowed"].as_bool().unwrap()
}

#[tokio::test]
async fn a5_rendering_twice_gives_the_same_bytes() {
    let (first, second) = tokio::join!(template(json!({})), template(json!({})));
    assert_eq!(of_kind(&first.documents(), "CustomResourceDefinition").len(), flaregate_shared::api::crds().len());
    assert_eq!(first.stdout, second.ok().stdout);
}

#[tokio::test]
async fn a5_an_upgrade_leaves_the_injected_ca_bundle_alone() {
    let cluster = Cluster::with_crds().await.unwrap();
    install_crds(&cluster, CERT_MANAGER_KINDS.map(|kind| any_shape_crd("cert-manager.io", kind)).into()).await;
    cluster.helm_release("install", &[]).await.ok();
    let bundle = json!("aW5qZWN0ZWQ=");
    for kind in CONFIGURATIONS {
        let mut configuration = cluster.get(kind, "flaregate-webhook").await;
        let source = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].as_str().unwrap();
        let (namespace, name) = source.split_once('/').unwrap();
        cluster.kubectl(&["get", "certificate", name, "--namespace", namespace]).await.ok();
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"]["caBundle"] = bundle.clone();
        }
        cluster.patch(kind, "flaregate-webhook", json!({"webhooks": configuration["webhooks"]})).await;
    }

    cluster.helm_release("upgrade", &[json!({"webhook": {"timeoutSeconds": 7}})]).await.ok();
    let rendered = template(json!({"installCRDs": false, "webhook": {"timeoutSeconds": 8}})).await;
    cluster.apply(&rendered.ok().stdout).await.ok();

    for kind in CONFIGURATIONS {
        for webhook in cluster.get(kind, "flaregate-webhook").await["webhooks"].as_array().unwrap() {
            assert_eq!((&webhook["timeoutSeconds"], &webhook["clientConfig"]["caBundle"]), (&json!(8), &bundle));
        }
    }
}

#[tokio::test]
async fn a6_an_uninstall_removes_the_webhooks_and_keeps_crds_and_objects() {
    let sandbox = installed(json!({})).await;
    let as_operator = format!("--as={}", user("operator"));
    // With the webhook down, only the operator's name gets objects in. The group lends it the right to create them.
    let create = ["create", "-f", "-", &as_operator, "--as-group=system:masters"];
    sandbox.kubectl_with(&create, [fixture::tunnel(), fixture::dns()]).await.ok();

    sandbox.helm(&["uninstall", RELEASE, "--namespace", NAMESPACE]).await.ok();

    for kind in CONFIGURATIONS {
        assert_eq!(sandbox.list(kind).await, [] as [Value; 0]);
    }
    for (kind, name) in [("CloudflareTunnel", "t"), ("CloudflareDNS", "d")] {
        assert!(sandbox.get(kind, name).await["metadata"]["deletionTimestamp"].is_null());
    }
}

#[tokio::test]
async fn an_install_creates_the_crds_and_an_upgrade_updates_them() {
    let cluster = Cluster::empty().await;
    let older = cluster.folder().join("older");
    let mut copy = cluster.command("cp".as_ref());
    copy.arg("-R").arg(repository("charts/flaregate")).arg(&older);
    Output::of(copy, "").await.unwrap().ok();
    let definition = older.join("definitions/cfgate.io_cloudflarednses.yaml");
    let crd = Manifest::parse(&std::fs::read_to_string(&definition).unwrap());
    std::fs::write(definition, crd.set("/spec/names/shortNames", json!(["older"])).0.to_string()).unwrap();
    let short_names = async || {
        cluster.get("CustomResourceDefinition", "cloudflarednses.cfgate.io").await["spec"]["names"]["shortNames"].take()
    };

    let (chart, values) = (older.to_str().unwrap(), "--set=webhook.enabled=false,checkPrerequisites=false");
    let install = ["install", RELEASE, chart, "-n", NAMESPACE, "--create-namespace", values];
    cluster.helm(&install).await.ok();
    assert_eq!(short_names().await, json!(["older"]));

    cluster.helm_release("upgrade", &[json!({"webhook": {"enabled": false}, "checkPrerequisites": false})]).await.ok();
    assert_eq!(short_names().await, json!(["cfdns", "dns"]));
}

#[tokio::test]
async fn a_webhook_that_is_down_blocks_neither_the_operator_nor_a_deletion_nor_gateway_api() {
    let sandbox = installed(json!({})).await;
    let down = ["failed calling webhook"];
    let as_operator = format!("--as={}", user("operator"));
    sandbox.apply(fixture::tunnel()).await.refused_with(&down);
    sandbox.apply([fixture::class(), fixture::gateway(), fixture::route()]).await.ok();

    let held = fixture::tunnel().merge(json!({"metadata": {"finalizers": ["cfgate.io/tunnel-cleanup"]}}));
    sandbox.kubectl_with(&["create", "-f", "-", &as_operator, "--as-group=system:masters"], held).await.ok();
    sandbox.kubectl(&["annotate", "cft", "t", "by=user"]).await.refused_with(&down);
    sandbox.kubectl(&["annotate", "cft", "t", "by=operator", &as_operator]).await.ok();
    sandbox.patch_status("CloudflareTunnel", "t", json!({"tunnelName": "t"})).await;

    sandbox.delete("CloudflareTunnel", "t").await;
    let new_spec = r#"--patch={"spec": {"fallbackTarget": "http_status:503"}}"#;
    sandbox.kubectl(&["patch", "cft", "t", "--type=merge", new_spec]).await.refused_with(&down);
    sandbox.kubectl(&["annotate", "cft", "t", "cfgate.io/deletion-policy=orphan"]).await.ok();
    sandbox.patch("CloudflareTunnel", "t", json!({"metadata": {"finalizers": null}})).await;
    sandbox.wait_until_gone("CloudflareTunnel", "t").await;
}

#[tokio::test]
async fn an_upgrade_switches_the_failure_policy_and_the_policies_without_a_rollout() {
    let sandbox = installed(json!({})).await;
    let deployment = format!("{NAMESPACE}/flaregate-webhook");
    let before = sandbox.get("Deployment", &deployment).await;
    let mounted = || {
        let file = sandbox.webhook().flag("--policy-file").unwrap();
        Manifest::parse(&std::fs::read_to_string(file).unwrap()).0
    };
    assert_eq!(mounted(), json!({"policies": []}));

    let policies = json!([{
        "name": "quoted",
        "kinds": ["HTTPRoute"],
        "expression": "hostnames.all(h,\n  h != \"{{ x }}\") # : '",
        "message": "no",
        "action": "refuse",
    }]);
    sandbox.upgrade(json!({"webhook": {"gatewayApiFailurePolicy": "Fail", "policies": policies}})).await.ok();

    assert_eq!(mounted(), json!({"policies": policies}));
    assert_eq!(sandbox.get("Deployment", &deployment).await["spec"], before["spec"]);
    eventually("routes to need the webhook", async || {
        let output = sandbox.dry_run(fixture::route()).await;
        anyhow::ensure!(output.stderr.contains("failed calling webhook"), "{output}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn each_service_account_has_only_its_own_rights() {
    let sandbox = installed(json!({"controller": {"installationNamespace": "default"}})).await;
    let cases = [
        ("webhook", "watch", "referencegrants.gateway.networking.k8s.io", "", true),
        ("webhook", "get", "secrets", NAMESPACE, false),
        ("webhook", "list", "secrets", "default", false),
        ("webhook", "patch", "cloudflaretunnels.cfgate.io", "default", false),
        ("operator", "watch", "secrets", "", true),
        ("operator", "patch", "ingresses.networking.k8s.io", "default", false),
        ("operator", "create", "configmaps", "default", true),
        ("operator", "create", "configmaps", NAMESPACE, false),
        // The authorities of BackendTLSPolicies are in ConfigMaps of any namespace.
        ("operator", "watch", "configmaps", "", true),
        ("operator", "patch", "configmaps", "default", false),
        ("webhook", "list", "configmaps", "default", false),
        ("webhook", "list", "endpointslices.discovery.k8s.io", "default", false),
        ("operator", "create", "leases.coordination.k8s.io", NAMESPACE, true),
        ("operator", "create", "leases.coordination.k8s.io", "default", false),
        ("operator", "patch", "httproutes.gateway.networking.k8s.io", "default", false),
        ("operator", "delete", "cloudflaretunnels.cfgate.io", "default", false),
    ];
    for (component, verb, resource, namespace, expected) in cases {
        let allowed = may(&sandbox, component, verb, resource, namespace).await;
        assert_eq!(allowed, expected, "{component} {verb} {resource} in {namespace:?}");
    }

    let mut whoami = sandbox.command(&sandbox.tools().kubectl);
    whoami.args(["auth", "whoami"]).env("KUBECONFIG", sandbox.webhook().kubeconfig());
    assert!(Output::of(whoami, "").await.unwrap().ok().stdout.contains(&user("webhook")));
}

#[tokio::test]
async fn every_option_renders_valid_objects_whose_pods_meet_the_restricted_standard() {
    let cluster = Cluster::with_crds().await.unwrap();
    install_crds(&cluster, vec![any_shape_crd("monitoring.coreos.com", "ServiceMonitor")]).await;
    let peers = json!([{"ipBlock": {"cidr": "10.0.0.0/8"}}]);
    let values = json!({
        "installCRDs": false,
        "fullnameOverride": "a-name-that-is-far-too-long-to-take-any-suffix-and-stay-a-label",
        "namespaceOverride": "edge",
        "image": {"repository": "registry.example.com/flaregate", "tag": "1", "digest": format!("sha256:{}", "a".repeat(64))},
        "imagePullSecrets": [{"name": "registry"}],
        "serviceAccount": {"name": "mine", "annotations": {"a": "b"}},
        "controller": {"allowExternalNameServices": true, "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy"}]},
        "webhook": {
            "namespaceSelector": {"matchLabels": {"a": "b"}},
            "tls": {"existingSecret": "tls", "caBundle": cluster.authority().pem()},
        },
        "metrics": {"service": {"annotations": {"a": "b"}}, "serviceMonitor": {"enabled": true, "labels": {"a": "b"}}},
        "networkPolicy": {"enabled": true, "webhookFrom": peers, "metricsFrom": peers, "operatorEgress": [{"to": peers}]},
        "podDisruptionBudget": {"maxUnavailable": "50%"},
        "priorityClassName": "system-cluster-critical",
        "podAnnotations": {"a": "b"},
        "podLabels": {"a": "b", "app.kubernetes.io/component": "ignored"},
        "nodeSelector": {"a": "b"},
        "tolerations": [{"operator": "Exists"}],
    });
    let objects = template(values).await.documents();
    cluster.apply(fixture::namespace("edge").label("pod-security.kubernetes.io/enforce", "restricted")).await.ok();
    assert_eq!(cluster.apply(&objects).await.ok().warnings, [] as [String; 0]);

    for kind in ["Deployment", "PodDisruptionBudget", "NetworkPolicy"] {
        assert_eq!(of_kind(&objects, kind).len(), 2, "{kind}");
    }
    for deployment in of_kind(&objects, "Deployment") {
        let (spec, pod) = (&deployment["spec"], &deployment["spec"]["template"]["spec"]);
        assert_eq!(spec["replicas"], 2);
        assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], spec["selector"]);
        assert!(pod["containers"][0]["image"].as_str().unwrap().starts_with("registry.example.com/flaregate@sha256:"));
        let pod = Manifest(json!({"apiVersion": "v1", "kind": "Pod", "spec": pod})).name("pod").namespace("edge");
        cluster.dry_run(&pod).await.ok();
        cluster.dry_run(pod.spec("{securityContext: null}")).await.refused_with(&["PodSecurity"]);
    }
}

#[tokio::test]
async fn bad_values_are_refused_by_name() {
    let policy = json!({"name": "p", "kinds": ["Pod"], "expression": "true", "message": "m", "action": "warn"});
    let cases = [
        (json!({"replicas": 3}), "replicas"),
        (json!({"webhook": {"missingGrant": "allow"}}), "missingGrant"),
        (json!({"proxy": {"replicas": 26}}), "replicas"),
        (json!({"controller": {"accessChanges": "never"}}), "accessChanges"),
        (json!({"controller": {"resyncInterval": "5 minutes"}}), "resyncInterval"),
        (json!({"webhook": {"policies": [policy]}}), "kinds"),
        (json!({"webhook": {"tls": {"existingSecret": "tls"}}}), "webhook.tls.caBundle"),
        (json!({"webhook": {"tls": {"existingSecret": "tls", "caBundle": "LS0tLS1CRUdJTg=="}}}), "caBundle"),
        (json!({"webhook": {"serviceAccount": {"name": "flaregate-operator"}}}), "must differ"),
        (json!({"terminationGracePeriodSeconds": 5}), "webhook.shutdownDelaySeconds"),
    ];
    for (values, expected) in cases {
        template(values).await.refused_with(&[expected]);
    }
}

#[tokio::test]
async fn a_generated_certificate_fits_the_chart_and_a_renewal_keeps_its_ca() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let generate = async || {
        let mut script = std::process::Command::new(repository("certs/generate.sh"));
        script.arg(folder.path());
        Output::of(script, "").await.unwrap()
    };
    generate().await.ok();
    let (ca, first) = (read("ca.crt"), read("tls.crt"));
    generate().await.ok();
    assert_ne!(read("tls.crt"), first);

    let objects = template(json!({"webhook": {"tls": {"existingSecret": "tls", "caBundle": ca}}})).await.documents();
    assert!(of_kind(&objects, "Certificate").is_empty());
    let client = &of_kind(&objects, CONFIGURATIONS[0])[0]["webhooks"][0]["clientConfig"];
    let [bundle, name, namespace] = [&client["caBundle"], &client["service"]["name"], &client["service"]["namespace"]]
        .map(|value| value.as_str().unwrap());
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(&BASE64_STANDARD.decode(bundle).unwrap()).unwrap()).unwrap();
    install_crypto_provider();
    let provider = Arc::clone(CryptoProvider::get_default().unwrap());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
    let renewed = CertificateDer::from_pem_slice(read("tls.crt").as_bytes()).unwrap();
    let host = format!("{name}.{namespace}.svc").try_into().unwrap();
    verifier.verify_server_cert(&renewed, &[], &host, &[], UnixTime::now()).unwrap();

    std::fs::remove_file(folder.path().join("ca.key")).unwrap();
    generate().await.refused_with(&["ca.key"]);
}

#[tokio::test]
async fn the_examples_and_the_fixtures_fit_the_schemas() {
    let cluster = Cluster::with_crds().await.unwrap();
    for folder in ["examples", "examples/access"] {
        cluster.kubectl(&["apply", "-f", repository(folder).to_str().unwrap()]).await.ok();
    }
    let grant = fixture::grant(("HTTPRoute", "shop"), ("Service", "default"));
    cluster.apply((fixture::standard(), [fixture::access_policy(), fixture::access_application(), grant])).await.ok();

    for (kind, example, fixture, field) in [
        ("Secret", "edge/cloudflare", "cloudflare", "/data"),
        ("CloudflareTunnel", "edge/main", "t", "/spec/cloudflare"),
    ] {
        let (example, fixture) = (cluster.get(kind, example).await, cluster.get(kind, fixture).await);
        assert_eq!(
            example.pointer(field).unwrap(),
            fixture.pointer(field).unwrap(),
            "the demo needs these credentials"
        );
    }
}

#[tokio::test]
async fn the_webhook_works_as_the_chart_runs_it_and_follows_an_upgrade_of_its_policies() {
    let sandbox = Sandbox::builder().without_operator().start().await;
    sandbox.apply(fixture::standard()).await.ok();
    sandbox.apply(fixture::dns().spec("{tunnelRef: null}")).await.refused_with(&["denied the request", "tunnelRef"]);

    let policy = json!({"name": "none", "kinds": ["CloudflareTunnel"], "expression": "false", "message": "no more"});
    sandbox.upgrade(json!({"webhook": {"policies": [policy]}})).await.ok();
    let is_refused = async || {
        let output = sandbox.dry_run(fixture::tunnel_named("another")).await;
        anyhow::ensure!(!output.success && output.stderr.contains("no more"), "{output}");
        Ok(())
    };
    eventually("the policy to apply", is_refused).await;

    sandbox.webhook().kill().await;
    sandbox.dry_run(fixture::tunnel_named("another")).await.refused_with(&["failed calling webhook"]);
    sandbox.webhook().start().await;
    is_refused().await.unwrap();
}
