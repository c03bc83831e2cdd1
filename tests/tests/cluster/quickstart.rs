//! The README's path from an empty cluster to a protected URL, and back to nothing.

use std::fs;

use anyhow::ensure;
use flaregate_tests::pods::{self, Installation};
use flaregate_tests::sandbox::{NAMESPACE, RELEASE, ZONE, eventually, fixture, repository};
use serde_json::{Value, json};

use crate::wait_for_origin;

const WIKI: &str = "http://wiki.example.com";

/// How many tunnels, records, applications and policies there are at Cloudflare.
async fn inventory(installation: &Installation) -> [usize; 4] {
    let zones = installation.cloudflare(&format!("/zones?name={ZONE}")).await.unwrap();
    let records = format!("/zones/{}/dns_records", zones[0]["id"].as_str().unwrap());
    let count = async |path: &str| installation.cloudflare(path).await.unwrap().as_array().unwrap().len();
    [
        count("/accounts/{account}/cfd_tunnel?is_deleted=false").await,
        count(&records).await,
        count("/accounts/{account}/access/apps").await,
        count("/accounts/{account}/access/policies").await,
    ]
}

#[tokio::test]
async fn a_secret_one_install_and_one_ingress_give_a_protected_url_and_an_uninstall_leaves_nothing() {
    let installation = Installation::empty().await;
    installation.apply(fixture::secret().namespace(NAMESPACE)).await.ok();
    installation.install(fixture::quickstart()).await.ok();

    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let wiki = readme.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    installation.apply(pods::namespace("team")).await.ok();
    installation.apply(pods::origin("wiki").map(|object| object.namespace("team"))).await.ok();
    installation.kubectl_with(&["apply", "--namespace=team", "--filename=-"], wiki).await.ok();
    let apex = ["create", "ingress", "apex", "--namespace=team", "--class=cloudflare", "--rule=example.com/*=wiki:80"];
    installation.kubectl(&apex).await.ok();
    wait_for_origin(&installation, "http://example.com", "wiki").await;
    // The mock edge has no login page, so the visitor meets cloudflared's check of the JWT.
    eventually("the wiki to ask for a login", async || {
        let status = installation.visitor().status(WIKI).await?;
        assert_ne!(status, 200);
        ensure!(status == 403, "it answers {status}");
        Ok(())
    })
    .await;
    assert_eq!(inventory(&installation).await, [1, 4, 1, 1]);

    let mut values = fixture::quickstart();
    values["quickstart"]["login"]["emails"] = json!(["guest@example.org"]);
    let visit = async || {
        assert_eq!(installation.visitor().get("http://example.com").await.unwrap()["name"], "wiki");
        assert_eq!(installation.visitor().status(WIKI).await.unwrap(), 403);
    };
    let upgrade = async {
        installation.install(values).await.ok();
        eventually("the guest to be admitted", async || {
            let policies = installation.cloudflare("/accounts/{account}/access/policies").await?;
            ensure!(policies.to_string().contains("guest@example.org"), "{policies}");
            Ok(())
        })
        .await;
    };
    pods::repeat_during(visit, upgrade).await;

    let uninstall = installation.helm(&["uninstall", RELEASE, "--namespace", NAMESPACE, "--wait"]).await;
    println!("{}", uninstall.ok());
    assert_eq!(inventory(&installation).await, [0; 4]);
    for kind in
        ["CloudflareTunnel", "CloudflareDNS", "CloudflareAccessPolicy", "CloudflareAccessApplication", "Gateway"]
    {
        assert_eq!(installation.list(kind).await, [Value::Null; 0]);
    }
    let secret = installation.get("Secret", &format!("{NAMESPACE}/cloudflare")).await;
    assert_eq!(secret["metadata"]["finalizers"], Value::Null);
}
