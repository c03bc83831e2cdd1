//! The guides about coming from something else.

use std::net::Ipv4Addr;

use flaregate_tests::edge::echo;
use flaregate_tests::sandbox::Manifest;
use tokio::net::TcpListener;

use super::*;
use crate::takeover::cfgate::Cfgate;
use crate::tunnel::serves;

fn external_name(name: &str, target: &str) -> Manifest {
    fixture::service().name(name).spec(&format!("{{type: ExternalName, externalName: {target}, selector: null}}"))
}

fn route_to(service: &str) -> Manifest {
    fixture::route_for(service, &format!("{service}.example.com")).set("/spec/rules/0/backendRefs/0/name", service)
}

/// The `takeover` tests have the rest of this guide, with the chart's default values.
pub async fn cfgates_behaviour_is_kept(page: &mut Page) {
    let sandbox = &Sandbox::builder().values(page.values()).without_webhook().without_operator().start().await;
    Cfgate::install(sandbox).await;
    sandbox.apply([external_name("billing", "billing.example.net"), route_to("billing")]).await.ok();
    // A controller that stops in good order releases its Lease.
    sandbox.patch("Lease", "flaregate-system/cfgate.io", json!({"spec": {"holderIdentity": ""}})).await;
    let (tunnel, record) = (sandbox.account.tunnels().remove(0).id, sandbox.zone.record("CNAME", "app.example.com"));
    sandbox.operator().start().await;

    serves(sandbox, "billing.example.com/", "http://billing.example.net:80").await;
    sandbox.wait_for_reason("HTTPRoute", "web", "AccessProtected", "Protected").await;
    eventually("the plan to be empty", async || {
        let plan = page.run(sandbox, "kubectl flaregate plan").await.into_result()?;
        ensure!(plan.contains("0 to create, 0 to change, 0 to delete"), "{plan}");
        Ok(())
    })
    .await;
    assert_eq!(
        (sandbox.account.tunnels().remove(0).id, sandbox.zone.record("CNAME", "app.example.com")),
        (tunnel, record)
    );
    let flags = ["--access-changes", "--overload"].map(|flag| sandbox.operator().flag(flag).unwrap());
    assert_eq!(flags, ["withdraw", "close"]);
}

pub async fn allowed_backends_outside_the_cluster_are_served(page: &mut Page) {
    // The range in which the sandbox's servers are.
    page.fill_in("192.168.0.0/16", "10.244.0.0/16");
    let sandbox = &Sandbox::builder().values(page.values()).start().await;
    let (edge, tunnel) = (Edge::beside(sandbox).await, sandbox.account.add_tunnel("theirs"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = edge.expose_as("nas.example.net", [80], listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, echo::router("nas".to_owned())).into_future());
    let external = Manifest::parse("{apiVersion: cf.k8s.lex.la/v1alpha1, kind: ExternalBackend}")
        .name("direct")
        .spec(&format!("{{scheme: http, host: {address}, port: 80}}"));
    let by_address = json!({"group": "cf.k8s.lex.la", "kind": "ExternalBackend", "name": "direct"});
    let backends = [external_name("nas", "nas.example.net"), external_name("alias", "web.default.svc"), external];
    let routes = [route_to("nas"), route_to("direct").set("/spec/rules/0/backendRefs/0", by_address)];
    let objects = [fixture::plane_class(&tunnel.id), vec![fixture::shared_gateway()], backends.into(), routes.into()];
    sandbox.apply(objects.concat()).await.ok();

    let _connector = connect(sandbox, &edge, "flaregate-system/flaregate-proxy-main").await;
    page.run(sandbox, "--for=condition=Programmed").await.ok();
    for host in ["nas.example.com", "direct.example.com"] {
        sandbox.zone.create_record(json!({"type": "CNAME", "name": host, "content": tunnel.domain(), "proxied": true}));
        answers(&edge.visitor(), &format!("https://{host}/"), 200).await;
    }
    passes(page, sandbox, "flaregate status").await;
    sandbox.dry_run(route_to("alias")).await.refused_with(&["is a name inside the cluster"]);
}

pub async fn a_hostname_leaves_ingress_nginx(page: &mut Page) {
    const HOST: &str = "wiki.example.com";
    let site = Site::start().await;
    let (sandbox, zone) = (&site.sandbox, &site.sandbox.zone);
    site.add_service("default", "wiki").await;
    let old = zone.add_record("A", HOST, "203.0.113.10");
    let with_auth =
        page.manifests("wiki.yaml").remove(0).annotation("nginx.ingress.kubernetes.io/auth-url", "http://sso");
    sandbox.dry_run(with_auth).await.refused_with(&["[nginx-restriction]"]);

    page.run(sandbox, "apply -f wiki.yaml").await.ok();
    sandbox.wait_for_event("Ingress", "wiki-cloudflare", "HostnameNotPublished").await;
    assert_eq!(zone.records_named(HOST), std::slice::from_ref(&old));
    let address = eventually("the Ingress to have an address", async || {
        let table = page.run(sandbox, "get ingress").await.into_result()?;
        table.split_whitespace().find(|word| word.ends_with(".cfargotunnel.com")).map(str::to_owned).context("none")
    });
    let cname = json!({"type": "CNAME", "name": HOST, "content": address.await, "proxied": true});
    // As one batch would, which leaves the operator no moment to create a record of its own.
    sandbox.operator().pause();
    zone.delete_record(&old.id);
    let by_hand = zone.create_record(cname);
    sandbox.operator().resume();
    site.is_protected(HOST).await;

    page.run(sandbox, "adopt-hostnames").await.ok();
    sandbox.wait_for_event("CloudflareDNS", TUNNEL, "RecordAdopted").await;
    passes(page, sandbox, "flaregate explain").await;
    assert_eq!(zone.record("CNAME", HOST).unwrap().id, by_hand.id);
}

pub async fn a_hand_made_tunnel_is_left_or_adopted(page: &mut Page) {
    let site = Site::start().await;
    let Site { sandbox, edge, visitor, .. } = &site;
    let tunnel = sandbox.account.add_tunnel("by hand");
    page.fill_in("6f1d0c52-7a3e-4b8f-9d41-2c5e8a7b90c2", &tunnel.id);
    let mut rules = Vec::new();
    let mut records = Vec::new();
    for name in ["blog", "docs"] {
        site.add_service("default", name).await;
        let host = format!("{name}.example.com");
        rules.push(json!({"hostname": host, "service": format!("http://{name}.default:80")}));
        let record = json!({"type": "CNAME", "name": host, "content": tunnel.domain(), "proxied": true});
        records.push(sandbox.zone.create_record(record));
    }
    rules.push(json!({"service": "http_status:404"}));
    sandbox.account.set_tunnel_document(&tunnel.id, json!({"ingress": rules}));
    sandbox.account.connect(&tunnel.id);
    let now = |index: usize| sandbox.zone.record("CNAME", &records[index].name).unwrap();

    page.run(sandbox, "apply -f blog.yaml").await.ok();
    sandbox.wait_for_event("Ingress", "blog", "HostnameNotPublished").await;
    assert_eq!(now(0), records[0]);
    page.run(sandbox, "adopt-hostnames=blog").await.ok();
    answers(visitor, "https://blog.example.com/", 200).await;
    assert_eq!((now(0).id, now(1)), (records[0].id.clone(), records[1].clone()));
    sandbox.wait_for_event("CloudflareDNS", TUNNEL, "RecordAdopted").await;
    assert!(page.run(sandbox, "events --for").await.ok().stdout.contains(&tunnel.domain()));

    assert!(passes(page, sandbox, "flaregate plan").await.contains("http://docs.default.svc.cluster.local:80"));
    page.run(sandbox, "apply -f legacy.yaml").await.ok();
    let _connector = connect(sandbox, edge, "flaregate-system/legacy-cloudflared").await;
    answers(visitor, "https://docs.example.com/", 200).await;
    sandbox.wait_for_event("CloudflareDNS", "flaregate-system/legacy", "RecordAdopted").await;
    assert_eq!((now(1).id, now(1).content), (records[1].id.clone(), tunnel.domain()));
    let adopted = sandbox.account.tunnel_named("by hand").unwrap();
    assert_eq!(adopted.token(), tunnel.token());
    assert!(adopted.history().all(|document| document.to_string().contains("docs.example.com")));
}
