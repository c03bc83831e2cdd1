//! The guides about moves and incidents.

use std::path::PathBuf;

use flaregate_tests::cloudflare::Token;
use flaregate_tests::sandbox::API_TOKEN;
use serde_json::Value;

use super::*;

const HOST: &str = "hello.example.com";

pub async fn a_hostname_moves_to_another_tunnel(page: &mut Page) {
    let Site { sandbox, edge, visitor, .. } = &Site::with_hello().await;
    let before = Page::guide("publish-an-app");
    before.run(sandbox, "apply -f hello-route.yaml").await.ok();
    before.run(sandbox, "delete ingress").await.ok();
    let record = || sandbox.zone.record("CNAME", HOST).unwrap();
    let id = record().id;

    assert_eq!(page.run(sandbox, "apply -f green.yaml").await.ok().warnings, [""; 0]);
    let _green = connect(sandbox, edge, "flaregate-system/green-cloudflared").await;
    page.run(sandbox, "--for=condition=Ready").await.ok();
    let the_move = async {
        page.run(sandbox, "patch httproute").await.ok();
        sandbox.wait_for("CloudflareTunnel", TUNNEL, |tunnel| tunnel["status"]["connectedRouteCount"] == 0).await;
        eventually("the move to be over", async || {
            let parents = page.run(sandbox, "get httproute").await.into_result()?;
            ensure!(parents == "green", "the route lists {parents}");
            Ok(())
        })
        .await;
    };
    without_a_gap(visitor, HELLO, the_move).await;
    assert_eq!((record().id, record().content), (id, sandbox.account.tunnel_named("green").unwrap().domain()));
}

pub async fn a_new_cluster_takes_everything_over(page: &mut Page) {
    let site = Site::with_hello().await;
    let Site { sandbox: old, edge, connector, .. } = &site;
    Page::guide("add-a-login").run(old, "apply -f hello-ingress.yaml").await.ok();
    let member = site.is_protected(HOST).await;
    let before = ids(old);

    let new = &successor(&site).await;
    let both = &contexts(old, new);
    let mut pod = None;
    let the_move = async {
        page.run_with(new, both, "for object in").await.ok();
        pod = Some(connect(new, edge, CONNECTORS).await);
        page.run_with(new, both, "--for=condition=Ready").await.ok();

        page.run_with(new, both, "delete cloudflaredns").await.ok();
        let stop_pods = async {
            old.wait_for("Deployment", CONNECTORS, |deployment| deployment["spec"]["replicas"] == 0).await;
            connector.stop().await;
        };
        tokio::join!(page.run_with(new, both, "delete cloudflaretunnel"), stop_pods).0.ok();
        old.delete("Ingress", "hello").await;
        old.kubectl(&["delete", "flaregate", "--all", "--all-namespaces"]).await.ok();
        page.run_with(new, both, "adopt-from-").await.ok();
        page.run_with(new, both, "--for=condition=Ready").await.ok();
    };
    without_a_gap(&member, HELLO, the_move).await;
    assert_eq!(ids(old), before);
    assert_eq!(site.visitor.status(HELLO).await.unwrap(), 403);
}

#[tokio::test]
async fn a_new_cluster_takes_over_from_one_that_is_gone() {
    let site = Site::with_hello().await;
    let old = &site.sandbox;
    Page::guide("add-a-login").run(old, "apply -f hello-ingress.yaml").await.ok();
    let member = site.is_protected(HOST).await;
    old.operator().kill().await;
    site.connector.kill().await;
    let (before, mut page) = (ids(old), Page::guide("rebuild-a-cluster"));
    let between = |text: &str, start, end| text.split_once(start).unwrap().1.split(end).next().unwrap().to_owned();
    page.fill_in("DNS_ID", &between(&old.zone.record("CNAME", HOST).unwrap().comment.unwrap(), "cfgate/owner=", ','));
    page.fill_in("POLICY_ID", &between(&old.account.policies()[0].name, "cfgate:", ']'));

    let new = &successor(&site).await;
    for part in ["adopt-existing", "cloudflaredns/cloudflare cfgate.io", "cloudflareaccesspolicy/login cfgate.io"] {
        page.run(new, part).await.ok();
    }
    let _connector = connect(new, &site.edge, CONNECTORS).await;
    page.run_with(new, &contexts(old, new), "--for=condition=Ready").await.ok();
    answers(&member, HELLO, 200).await;
    assert_eq!(ids(old), before);
}

/// A second cluster on the same Cloudflare account, after the guide's first two steps.
async fn successor(old: &Site) -> Sandbox {
    let api = format!("--cloudflare-api-url={}", old.sandbox.cloudflare_url());
    let new = Sandbox::builder().quickstart().operator_flag(&api).start().await;
    let app = Page::guide("publish-an-app").manifests("hello.yaml");
    new.apply((&app[..2], Page::guide("add-a-login").file("hello-ingress.yaml"))).await.ok();
    old.edge.echo(&new, "hello").await;
    new
}

/// What must stay the same at Cloudflare.
fn ids(Sandbox { account, zone, .. }: &Sandbox) -> Vec<String> {
    let tunnels = account.tunnels().into_iter().map(|it| it.id);
    let access = account.policies().into_iter().map(|it| it.id).chain(account.apps().into_iter().map(|it| it.aud));
    tunnels.chain(access).chain([zone.record("CNAME", HOST).unwrap().id]).collect()
}

/// A kubeconfig with the contexts `old` and `new`.
fn contexts(old: &Sandbox, new: &Sandbox) -> PathBuf {
    let renamed = [(old, "old"), (new, "new")].map(|(sandbox, name)| {
        let text = fs::read_to_string(sandbox.kubeconfig()).unwrap().replace("\"sandbox\"", &format!("\"{name}\""));
        serde_json::from_str::<Value>(&text).unwrap()
    });
    let mut config = renamed[0].clone();
    for list in ["clusters", "users", "contexts"] {
        config[list] = json!([renamed[0][list][0], renamed[1][list][0]]);
    }
    new.write_file("contexts", config.to_string())
}

pub async fn each_step_of_an_incident_works(page: &mut Page) {
    let site = Site::with_hello().await;
    let (sandbox, account) = (&site.sandbox, &site.sandbox.account);
    page.run(sandbox, "apply -f responders.yaml").await.ok();
    page.run(sandbox, "access-policies=flaregate-system/responders").await.ok();
    site.links(HOST, &["responders"]).await;
    let responder = site.is_protected(HOST).await;

    let tunnel = || account.tunnels().remove(0);
    page.run(sandbox, "paused=true").await.ok();
    page.run(sandbox, "--for=condition=Paused").await.ok();
    account.set_tunnel_document(&tunnel().id, json!({"ingress": [{"service": "http_status:418"}]}));
    answers(&responder, HELLO, 418).await;
    assert!(page.run(sandbox, "flaregate plan").await.stdout.contains("http_status:418"));
    page.run(sandbox, "paused-").await.ok();
    answers(&responder, HELLO, 200).await;

    // The rotation comes last, to show that the operator works with the new API token.
    sandbox.write_file("token.txt", account.add_token(Token::account_owned()) + "\n");
    page.run(sandbox, "create secret generic").await.ok();
    sandbox.cloudflare.revoke_token(API_TOKEN);
    let leaked = tunnel().token();
    let rotation = async {
        page.run(sandbox, "rotate-token").await.ok();
        sandbox.wait_for_event("CloudflareTunnel", TUNNEL, "TokenRotated").await;
    };
    without_a_gap(&responder, HELLO, rotation).await;
    assert_ne!(tunnel().token(), leaked);

    sandbox.store_webhook_certificate().await;
    for deployment in [CONNECTORS, "flaregate-system/flaregate-operator", "flaregate-system/flaregate-webhook"] {
        sandbox.roll_out(deployment).await;
    }
    passes(page, sandbox, "flaregate doctor").await;
}
