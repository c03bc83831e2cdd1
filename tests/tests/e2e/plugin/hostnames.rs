//! `status` and `explain` for an administrator.

use flaregate_tests::sandbox::{Manifest, Sandbox, fixture};
use serde_json::json;

use super::{idle_route, parsed, platform, route, run, says, transcript};

fn grpc_route() -> Manifest {
    route("rpc").set("/kind", "GRPCRoute")
}

#[tokio::test]
async fn every_kind_of_route_is_followed_to_its_endpoints() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    says(&sandbox, "status", 0, &["No hostnames found in namespace default."]).await;
    platform(&sandbox).await;
    let login = |route: Manifest| route.annotation("cfgate.io/access-policies", "staff");
    let explicit = "{source: {explicit: [{hostname: old.example.com}]}}";
    let objects = vec![
        fixture::access_policy(),
        fixture::route(),
        fixture::ingress_class(),
        login(fixture::ingress_for("wiki", "wiki.example.com")).annotation("cfgate.io/public-paths", "/hooks"),
        fixture::tcp_gateway(),
        fixture::tcp_route("shell", "ssh.example.com").annotation("cfgate.io/origin-protocol", "ssh"),
        fixture::route_for("preview", "*.example.com"),
        fixture::dns().spec(explicit),
        fixture::class().name("theirs").spec("{controllerName: example.com/other}"),
        fixture::gateway().name("theirs").spec("{gatewayClassName: theirs}"),
        route("foreign").set("/spec/parentRefs/0/name", "theirs"),
    ];
    sandbox.apply(objects).await.ok();
    says(&sandbox, "status --strict", 0, &["wiki.example.com", "old.example.com"]).await;
    says(&sandbox, "explain wiki.example.com", 0, &["audTag"]).await;
    sandbox.operator().stop().await;

    sandbox.cloudflare.clear_calls();
    says(&sandbox, "status -n kube-system", 0, &["Add -A to see 4 hostnames"]).await;
    assert_eq!(sandbox.cloudflare.count_calls(""), 0);
    let commands = [
        "status",
        "status -A",
        "explain https://App.Example.com/cart?x=1",
        "explain wiki.example.com",
        "explain ssh://ssh.example.com",
        "explain pr-7.example.com",
        "explain app.example.com -o json",
    ];
    insta::assert_snapshot!("healthy", transcript(&sandbox, &commands).await);
    assert_eq!(sandbox.cloudflare.count_writes(""), 0);

    sandbox.apply(route("late")).await.ok();
    says(&sandbox, "status", 1, &["route pending", "not reported on this version of HTTPRoute default/late"]).await;
    says(&sandbox, "explain late.example.com", 0, &["*.example.com -> http", "! Route      the operator has not"])
        .await;
}

#[tokio::test]
async fn each_fault_is_named_with_its_fix() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    sandbox.zone.add_record("A", "taken.example.com", "203.0.113.7");
    platform(&sandbox).await;
    let listener = "{listeners: [{name: staff, protocol: HTTP, port: 80, hostname: '*.example.com'}]}";
    let unready = fixture::endpoints().name("sick").label("kubernetes.io/service-name", "sick");
    let objects = vec![
        fixture::route().set("/spec/rules/0/matches", json!([{"path": {"value": "/api"}}])),
        fixture::namespace("shop"),
        fixture::gateway().name("inner").spec(listener),
        route("refused").namespace("shop").set("/spec/parentRefs/0/name", "inner"),
        route("lost").set("/spec/parentRefs/0/name", "gx"),
        route("taken"),
        route("broken").set("/spec/rules/0/backendRefs/0/name", "absent"),
        route("closed").annotation("cfgate.io/access-policies", "nobody"),
        unready.set("/endpoints/0/conditions", json!({"ready": false})),
        fixture::route_for("abroad", "www.example.org"),
    ];
    sandbox.apply([objects, idle_route("idle"), idle_route("sick")].concat()).await.ok();
    sandbox.wait_for("CloudflareDNS", "d", |dns| dns["status"]["syncedRecords"] == 5).await;
    sandbox.wait_for_condition("HTTPRoute", "closed", "AccessProtected", "False").await;
    says(&sandbox, "status", 1, &["record in the way", "CloudflareAccessPolicy default/nobody"]).await;
    says(&sandbox, "plan", 1, &["0 to change"]).await;

    let explained = ["refused", "lost", "taken", "broken", "closed", "idle", "sick", "app", "unknown"];
    let explained = explained.map(|name| format!("explain {name}.example.com"));
    let commands = Vec::from_iter(["status -A"].into_iter().chain(explained.iter().map(String::as_str)));
    insta::assert_snapshot!("faults", transcript(&sandbox, &commands).await);

    let status = parsed(&run(&sandbox, "status -n shop -o json").await);
    let (row, problem) = (&status["hostnames"][0], &status["hostnames"][0]["problem"]);
    assert_eq!(row["routes"], json!([{"kind": "HTTPRoute", "namespace": "shop", "name": "refused"}]));
    assert_eq!([&status["state"], &row["state"], &problem["stage"]], ["failed", "failed", "route"]);
    assert_eq!(parsed(&run(&sandbox, "explain idle.example.com -o json").await)["stopsAt"], "endpoints");

    // Only Cloudflare knows of a change that was made there.
    sandbox.operator().stop().await;
    let tunnel = sandbox.account.tunnel_named("t").unwrap();
    sandbox.account.set_tunnel_document(&tunnel.id, json!({"ingress": [{"service": "http_status:418"}]}));
    says(&sandbox, "explain app.example.com/api", 1, &["http_status:418", "stops at Route"]).await;

    sandbox.operator().start().await;
    sandbox.set_ready_replicas("t-cloudflared", 0).await;
    says(&sandbox, "status", 1, &[" more: CloudflareTunnel default/t has no connector that is ready"]).await;
    says(&sandbox, "explain app.example.com/api", 1, &["describe pods", "stops at Tunnel"]).await;
}

#[tokio::test]
async fn the_planes_of_the_other_api_are_covered() {
    let sandbox = Sandbox::builder().without_webhook().start().await;
    let (shared, own) = (sandbox.account.add_tunnel("shared"), sandbox.account.add_tunnel("own"));
    let team = |object: Manifest| object.namespace("team");
    let objects = vec![
        fixture::shared_gateway(),
        fixture::service(),
        fixture::endpoints(),
        fixture::route(),
        grpc_route(),
        fixture::namespace("team"),
        team(route("own")).set("/spec/parentRefs/0/namespace", "team"),
    ];
    let all = [fixture::plane_class(&shared.id), objects, fixture::dedicated_gateway("team", &own.token())];
    sandbox.apply(all.concat()).await.ok();
    says(&sandbox, "status", 1, &["tunnel not ready", "has no ready pod"]).await;
    for deployment in ["flaregate-system/flaregate-proxy-main", "team/cf-proxy-gw"] {
        sandbox.roll_out(deployment).await;
    }
    for gateway in ["gw", "team/gw"] {
        sandbox.wait_for_condition("Gateway", gateway, "Programmed", "True").await;
    }
    says(&sandbox, "status", 0, &["GRPCRoute/rpc"]).await;
    says(&sandbox, "status -n team", 1, &["no backend"]).await;
    let commands = ["status -A", "explain app.example.com", "explain rpc.example.com/a.B/C", "explain own.example.com"];
    insta::assert_snapshot!("planes", transcript(&sandbox, &commands).await);

    sandbox.account.connect(&shared.id);
    let connectors = ["GatewayClassConfig main: 1 connector is", "Gateway team/gw: no connector"];
    says(&sandbox, "doctor", 1, &connectors).await;
}

#[tokio::test]
async fn the_settings_are_the_deployments_and_kubectls_flags_choose_the_cluster() {
    let values = json!({"controller": {"clusterDomain": "corp.test", "maxIngressRules": 2}});
    let sandbox = Sandbox::builder().without_webhook().values(values).start().await;
    platform(&sandbox).await;
    let ingresses = ["a", "b"].map(|name| fixture::ingress_for(name, &format!("{name}.example.com")));
    sandbox.apply([vec![fixture::ingress_class()], ingresses.into()].concat()).await.ok();
    says(&sandbox, "explain a.example.com --strict", 0, &["web.default.svc.corp.test", "gets through"]).await;
    says(&sandbox, "status", 1, &["route left out", "limit of 2 ingress rules"]).await;

    let kubeconfig = sandbox.kubeconfig().to_str().unwrap();
    let mut command = sandbox.plugin_command(&["status", "--kubeconfig", kubeconfig, "--context", "sandbox"]);
    command.env("KUBECONFIG", sandbox.folder().join("absent"));
    // The stand-in is no proxy, so this works only if loopback is spared, as it is by kubectl.
    command.env("HTTPS_PROXY", format!("http://{}", sandbox.cloudflare_address()));
    let output = flaregate_tests::sandbox::Output::of(command, "").await.unwrap();
    assert!(output.stdout.contains("a.example.com") && !output.stdout.contains('\x1b'), "{output}");
    assert_eq!(output.stderr, "");
    says(&sandbox, "status --context other", 2, &["no cluster to look at", "other"]).await;
    says(&sandbox, "status -n a/b", 2, &["a namespace has"]).await;
    says(&sandbox, "status -o github", 2, &["only for check"]).await;
    says(&sandbox, "explain a..b", 2, &["no DNS name"]).await;

    sandbox.delete("Deployment", "flaregate-system/flaregate-operator").await;
    says(&sandbox, "status", 0, &["no Deployment of it was found; its defaults are used"]).await;
    says(&sandbox, "status --strict", 1, &[]).await;
}

#[tokio::test]
async fn a_login_that_is_missing_fails_explain_but_is_not_said_to_stop_the_request() {
    let sandbox = Sandbox::start().await;
    platform(&sandbox).await;
    sandbox.apply([fixture::route(), fixture::access_application()]).await.ok();
    says(&sandbox, "status", 1, &["public meanwhile"]).await;
    let explained = run(&sandbox, "explain app.example.com -o json").await;
    assert_ne!(parsed(&explained)["stopsAt"], "access", "{explained}");
}
