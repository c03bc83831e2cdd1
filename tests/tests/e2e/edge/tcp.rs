//! OpenSSH at both ends, with the real cloudflared as connector and as client, run as the route's status says.

use flaregate_tests::edge::Ssh;
use flaregate_tests::sandbox::condition;

use super::*;

const HOST: &str = "ssh.example.com";
const THROUGH_THE_PORT: &str = "ssh -p 5432 tester@localhost";

/// The command in the route's status, once that is for this protocol.
async fn command(sandbox: &Sandbox, protocol: &str) -> String {
    eventually("the status to give a command", async || {
        let route = sandbox.get("TCPRoute", "shell").await;
        let message = condition(&route, "Accepted").and_then(|it| it["message"].as_str()).unwrap_or_default();
        ensure!(message.contains(&format!("cloudflared access {protocol} ")), "it says {message:?}");
        Ok(message.trim_start_matches("connect with: ").to_owned())
    })
    .await
}

async fn logs_in(ssh: &Ssh, command: &str) {
    eventually(&format!("{command} to log in"), async || {
        let said = ssh.run(&format!("{command} 'echo hello $USER'")).await?.into_result()?;
        ensure!(said.trim() == "hello tester", "it says {said:?}");
        Ok(())
    })
    .await;
}

async fn carries_ssh_and_checks_the_login(mode: Mode) {
    let route = fixture::tcp_route("shell", HOST).set("/spec/rules/0/backendRefs/0/name", "sshd");
    let as_ssh = route.clone().annotation("cfgate.io/origin-protocol", "ssh");
    let others = [fixture::route(), fixture::tcp_gateway(), fixture::service().name("sshd"), fixture::access_policy()];
    let RunningTunnel { sandbox, edge, visitor, connector: _running } =
        &RunningTunnel::with(mode.tunnel(), others.into()).await;
    let ssh = Ssh::start(edge, sandbox, "sshd", HOST).await.unwrap();
    sandbox.apply(as_ssh).await.warned_with(&["open to anyone who has cloudflared"]);
    let direct = command(sandbox, "ssh").await.replace("USER", "tester");
    logs_in(&ssh, &direct).await;

    sandbox.apply(route.annotation("cfgate.io/access-policies", "staff")).await.ok();
    sandbox.wait_for_reason("TCPRoute", "shell", "AccessProtected", "Protected").await;
    answers(visitor, &format!("https://{HOST}"), 403).await;
    assert!(!ssh.run(&format!("{direct} true")).await.unwrap().success);

    // The mock edge has no login, so the client brings the JWT that Access would add.
    let jwt = edge.jwt(&sandbox.account.app_covering(HOST, "/").unwrap().aud).await;
    let listen = format!("{} --header 'Cf-Access-Jwt-Assertion: {jwt}'", command(sandbox, "tcp").await);
    let _client = ssh.spawn(&listen).unwrap();
    logs_in(&ssh, THROUGH_THE_PORT).await;
    answers(visitor, APP, 200).await;
}

#[tokio::test]
async fn over_quic_ssh_arrives_and_a_login_is_checked() {
    carries_ssh_and_checks_the_login(Mode::Quic).await;
}

#[tokio::test]
async fn beside_the_proxy_ssh_arrives_and_a_login_is_checked() {
    carries_ssh_and_checks_the_login(Mode::Proxied).await;
}

#[tokio::test]
async fn a_cluster_without_the_crd_is_served() {
    let sandbox = Sandbox::start().await;
    sandbox.operator().stop().await;
    sandbox.kubectl(&["delete", "crd", "tcproutes.gateway.networking.k8s.io"]).await.ok();
    sandbox.operator().start().await;
    sandbox.apply(fixture::standard()).await.ok();
    sandbox.wait_for_reason("HTTPRoute", "web", "Accepted", "Accepted").await;
}
