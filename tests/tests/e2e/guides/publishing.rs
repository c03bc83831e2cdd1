//! The README, and the guides that publish an HTTP app.

use super::page::shell;
use super::*;

pub async fn the_readme_shows_what_really_happens(page: &mut Page) {
    let site = Site::start().await;
    let sandbox = &site.sandbox;
    site.add_service("default", "wiki").await;
    let (apply, ingress) = (page.command("apply -f wiki.yaml"), page.file("wiki.yaml"));
    sandbox.write_file("wiki.yaml", ingress.replace("access-policies", "acess-policies"));
    assert_eq!(shell(sandbox, sandbox.kubeconfig(), &apply).await.refused(), page.output(&apply));

    page.run(sandbox, &apply).await.ok();
    site.is_protected("wiki.example.com").await;
    site.links("wiki.example.com", &["login"]).await;

    let shop =
        fixture::ingress_for("shop", "shop.example.com").set("/spec/rules/0/http/paths/0/backend/service/name", "shop");
    sandbox.apply([fixture::service().name("shop"), shop]).await.ok();
    eventually("status to say what the README shows", async || {
        let status = page.run(sandbox, "flaregate status").await.stdout;
        ensure!(status == page.output("flaregate status"), "it says:\n{status}");
        Ok(())
    })
    .await;
}

pub async fn an_app_is_published_by_an_ingress_and_then_by_a_route(page: &mut Page) {
    let Site { sandbox, edge, visitor, .. } = &Site::start().await;
    assert_eq!(page.run(sandbox, "apply -f hello.yaml").await.ok().warnings, [""; 0]);
    edge.echo(sandbox, "hello").await;
    answers(visitor, HELLO, 200).await;
    assert!(passes(page, sandbox, "flaregate status").await.contains("hello.example.com"));

    let record = sandbox.zone.record("CNAME", "hello.example.com");
    let switch = async {
        page.run(sandbox, "apply -f hello-route.yaml").await.ok();
        page.run(sandbox, "delete ingress").await.ok();
        sandbox.wait_for_condition("HTTPRoute", "hello", "Accepted", "True").await;
        sandbox.wait_for("CloudflareTunnel", TUNNEL, |tunnel| tunnel["status"]["connectedRouteCount"] == 1).await;
    };
    without_a_gap(visitor, HELLO, switch).await;
    assert_eq!(sandbox.zone.record("CNAME", "hello.example.com"), record);
}

pub async fn a_service_without_a_selector_is_published(page: &mut Page) {
    let site = Site::start().await;
    let sandbox = &site.sandbox;
    assert_eq!(page.run(sandbox, "apply -f nas.yaml").await.ok().warnings, [""; 0]);
    // It passes only if the page's EndpointSlice gives the Service's port an endpoint.
    passes(page, sandbox, "flaregate explain").await;

    // The sandbox has no kube-proxy and no such address, so a server of the test's takes the endpoint's place.
    sandbox.delete("EndpointSlice", "nas").await;
    site.edge.echo(sandbox, "nas").await;
    site.is_protected("nas.example.com").await;

    page.run(sandbox, "origin-protocol=https").await.ok();
    eventually("the rule to use TLS", async || {
        let id = sandbox.get("CloudflareTunnel", TUNNEL).await["status"]["tunnelId"].take();
        let tunnel = sandbox.account.tunnel(id.as_str().unwrap()).unwrap();
        let rule = &tunnel.document().context("there is no document")?["ingress"][0];
        ensure!(rule["service"] == "https://nas.default.svc.cluster.local:80", "{rule}");
        ensure!(rule["originRequest"]["noTLSVerify"] == true, "{rule}");
        Ok(())
    })
    .await;
}
