//! Follows the README and each guide as a reader would, and checks what the page promises.

mod logins;
mod migrations;
mod networks;
mod operations;
mod page;
mod publishing;
mod teams;

use std::fs;

use anyhow::{Context, ensure};
use flaregate_tests::edge::{Connector, Edge, Visitor};
use flaregate_tests::sandbox::{Builder, Sandbox, eventually, fixture, repository};
use serde_json::json;

use self::page::Page;
use crate::docs::{blocks, files};
use crate::edge::answers;

const HELLO: &str = "https://hello.example.com/";
const TUNNEL: &str = "flaregate-system/cloudflare";
const CONNECTORS: &str = "flaregate-system/cloudflare-cloudflared";
/// These need real pods, so `tests/tests/cluster` follows them.
const WITH_PODS: [&str; 3] = ["docs/guides/install.md", "docs/guides/upgrade.md", "docs/guides/uninstall.md"];

/// Makes a test of each function, which fails if that leaves out any YAML of its page.
macro_rules! follow {
    ($($path:literal => $module:ident::$name:ident,)*) => {
        pub const FOLLOWED: &[&str] = &[$($path),*];
        $(
            #[tokio::test]
            async fn $name() {
                let mut page = Page::read($path);
                Box::pin($module::$name(&mut page)).await;
                page.assert_all_yaml_was_used();
            }
        )*
    };
}

follow! {
    "README.md" => publishing::the_readme_shows_what_really_happens,
    "docs/guides/publish-an-app.md" => publishing::an_app_is_published_by_an_ingress_and_then_by_a_route,
    "docs/guides/device-outside-the-cluster.md" => publishing::a_service_without_a_selector_is_published,
    "docs/guides/add-a-login.md" => logins::a_login_admits_only_its_members,
    "docs/guides/open-a-path.md" => logins::only_the_listed_paths_are_open,
    "docs/guides/let-a-robot-in.md" => logins::a_robot_gets_a_token_that_can_be_rotated,
    "docs/guides/ssh.md" => networks::ssh_and_a_database_are_reached_after_a_login,
    "docs/guides/private-network.md" => networks::a_device_reaches_a_private_range,
    "docs/guides/give-a-team-a-subdomain.md" => teams::a_team_publishes_only_under_its_subdomain,
    "docs/guides/write-your-own-rules.md" => teams::a_rule_of_ones_own_is_enforced,
    "docs/guides/gitops.md" => teams::a_release_tool_may_apply_in_any_order_and_sees_no_drift,
    "docs/guides/move-a-hostname.md" => operations::a_hostname_moves_to_another_tunnel,
    "docs/guides/rebuild-a-cluster.md" => operations::a_new_cluster_takes_everything_over,
    "docs/guides/handle-an-incident.md" => operations::each_step_of_an_incident_works,
    "docs/guides/migrate-from-cfgate.md" => migrations::cfgates_behaviour_is_kept,
    "docs/guides/migrate-from-cf-k8s-lex-la.md" => migrations::allowed_backends_outside_the_cluster_are_served,
    "docs/guides/migrate-from-ingress-nginx.md" => migrations::a_hostname_leaves_ingress_nginx,
    "docs/guides/migrate-from-a-hand-made-tunnel.md" => migrations::a_hand_made_tunnel_is_left_or_adopted,
}

#[test]
fn every_guide_with_yaml_is_followed() {
    for path in files("docs/guides") {
        let name = path.strip_prefix(repository("")).unwrap().to_str().unwrap();
        let has_yaml = !blocks(&fs::read_to_string(&path).unwrap(), "yaml").is_empty();
        assert!(!has_yaml || FOLLOWED.contains(&name) || WITH_PODS.contains(&name), "no test follows {name}");
    }
}

/// The quickstart installation, with one running connector.
struct Site {
    connector: Connector,
    edge: Edge,
    visitor: Visitor,
    sandbox: Sandbox,
}

impl Site {
    async fn start() -> Self {
        Self::with(Sandbox::builder()).await
    }

    async fn with(builder: Builder) -> Self {
        let sandbox = builder.quickstart().start().await;
        let edge = Edge::beside(&sandbox).await;
        let connector = connect(&sandbox, &edge, CONNECTORS).await;
        Self { connector, visitor: edge.visitor(), edge, sandbox }
    }

    /// Where most guides begin: after "Publish an app".
    async fn with_hello() -> Self {
        let site = Self::start().await;
        Page::guide("publish-an-app").run(&site.sandbox, "apply -f hello.yaml").await.ok();
        site.edge.echo(&site.sandbox, "hello").await;
        answers(&site.visitor, HELLO, 200).await;
        site
    }

    /// An app that a page takes for granted.
    async fn add_service(&self, namespace: &str, name: &str) {
        self.sandbox.apply(fixture::service().name(name).namespace(namespace)).await.ok();
        self.edge.echo(&self.sandbox, &format!("{namespace}/{name}")).await;
    }

    /// The JWT of someone who has logged in to the host. The mock edge has no login, so tests bring their own.
    async fn jwt(&self, host: &str) -> String {
        let application = async || self.sandbox.account.app_covering(host, "/").context("there is none");
        self.edge.jwt(&eventually(&format!("an application for {host}"), application).await.aud).await
    }

    /// Waits until the host refuses strangers and serves members, and returns a member.
    async fn is_protected(&self, host: &str) -> Visitor {
        let (member, url) = (self.visitor.with_jwt(&self.jwt(host).await), format!("https://{host}/"));
        answers(&self.visitor, &url, 403).await;
        answers(&member, &url, 200).await;
        member
    }

    /// Waits until the host's application links exactly these policies of the installation's namespace.
    async fn links(&self, host: &str, policies: &[&str]) {
        let mut ids = Vec::new();
        for name in policies {
            let name = format!("flaregate-system/{name}");
            ids.push(self.sandbox.wait_until_ready("CloudflareAccessPolicy", &name).await["status"]["policyId"].take());
        }
        eventually(&format!("{host} to have the policies {policies:?}"), async || {
            let application = self.sandbox.account.app_covering(host, "/").context("it has no application")?;
            ensure!(json!(application.policy_ids()) == json!(ids), "it has {:?}", application.policy_ids());
            Ok(())
        })
        .await;
    }
}

/// Runs one pod of a Deployment, and reports all of its replicas as ready.
async fn connect(sandbox: &Sandbox, edge: &Edge, deployment: &str) -> Connector {
    let connector = edge.run_pod(sandbox, deployment).await;
    sandbox.roll_out(deployment).await;
    connector
}

/// Repeats a page's command until it succeeds, as a reader would after a moment, and returns what it printed.
async fn passes(page: &Page, sandbox: &Sandbox, part: &str) -> String {
    eventually(&format!("{part} to pass"), async || page.run(sandbox, part).await.into_result()).await
}

/// Does `work` while every request for `url` must be answered.
async fn without_a_gap(visitor: &Visitor, url: &str, work: impl Future<Output = ()>) {
    let requests = async {
        loop {
            assert_eq!(visitor.status(url).await.unwrap(), 200, "{url}");
            tokio::time::sleep(std::time::Duration::from_millis(25)).await;
        }
    };
    tokio::select! {
        () = requests => {}
        () = work => {}
    }
    assert_eq!(visitor.status(url).await.unwrap(), 200, "{url}");
}
