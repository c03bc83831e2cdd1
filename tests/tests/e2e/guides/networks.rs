//! The guides about traffic other than HTTP.

use std::net::SocketAddr;

use flaregate_tests::edge::Ssh;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

pub async fn ssh_and_a_database_are_reached_after_a_login(page: &mut Page) {
    let site = Site::start().await;
    let Site { sandbox, edge, visitor, .. } = &site;
    page.run(sandbox, "label namespace").await.ok();
    assert_eq!(page.run(sandbox, "apply -f ssh.yaml").await.ok().warnings, [""; 0]);
    let laptop = Ssh::start(edge, sandbox, "bastion", "ssh.example.com").await.unwrap();
    answers(visitor, "https://ssh.example.com/", 403).await;
    let ssh = page.command("ProxyCommand");
    let accepted = sandbox.wait_for_condition("TCPRoute", "bastion", "Accepted", "True").await;
    assert_eq!(accepted["message"], format!("connect with: {ssh}"));
    let with_login = format!("%h --header \"Cf-Access-Jwt-Assertion: {}\"", site.jwt("ssh.example.com").await);
    logs_in(&laptop, &ssh.replace("%h", &with_login).replace("USER", "tester")).await;

    // Any TCP server will do for the database.
    sandbox.apply(fixture::service().name("postgres").spec("ports: [{name: sql, port: 5432}]")).await.ok();
    let laptop = Ssh::start(edge, sandbox, "postgres", "db.example.com").await.unwrap();
    assert_eq!(page.run(sandbox, "apply -f postgres.yaml").await.ok().warnings, [""; 0]);
    answers(visitor, "https://db.example.com/", 403).await;
    let (listen, jwt) = (page.command("cloudflared access tcp"), site.jwt("db.example.com").await);
    let _client = laptop.spawn(&format!("{listen} --header 'Cf-Access-Jwt-Assertion: {jwt}'")).unwrap();
    logs_in(&laptop, "ssh -p 5432 tester@localhost").await;

    page.run(sandbox, "browser-ssh=true").await.ok();
    eventually("a terminal in the browser", async || {
        ensure!(sandbox.account.app_covering("ssh.example.com", "/").is_some_and(|it| it.kind == "ssh"));
        Ok(())
    })
    .await;
}

async fn logs_in(laptop: &Ssh, ssh: &str) {
    let whoami = async || laptop.run(&format!("{ssh} 'echo $USER'")).await?.into_result();
    assert_eq!(eventually("ssh to log in", whoami).await.trim(), "tester");
}

pub async fn a_device_reaches_a_private_range(page: &mut Page) {
    let sandbox = &Sandbox::builder().quickstart().values(page.values()).start().await;
    let edge = Edge::beside(sandbox).await;
    Page::guide("publish-an-app").run(sandbox, "apply -f hello.yaml").await.ok();
    edge.echo(sandbox, "hello").await;
    assert_eq!(page.run(sandbox, "apply -f private.yaml").await.ok().warnings, [""; 0]);
    let _connector = connect(sandbox, &edge, "flaregate-system/private-cloudflared").await;
    page.run(sandbox, "PrivateNetworksSynced").await.ok();
    let mut routes = sandbox.account.private_routes(&sandbox.account.tunnel_named("private").unwrap().id);
    routes.sort();
    assert_eq!(routes, ["10.244.0.0/16", "10.96.0.0/12", "default.svc.cluster.local"]);

    let slice = sandbox.get("EndpointSlice", "hello").await;
    let pod = SocketAddr::new(slice["endpoints"][0]["addresses"][0].as_str().unwrap().parse().unwrap(), 8080);
    let mut flow = eventually("the pod to be reached", async || edge.dial_private(pod).await).await;
    flow.write_all(b"GET / HTTP/1.1\r\nHost: hello\r\n\r\n").await.unwrap();
    let mut answer = [0; 12];
    flow.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 200");

    let beyond = page.file("private.yaml").replace("10.96.0.0/12", "192.168.0.0/16");
    sandbox.dry_run(beyond).await.refused_with(&["[private-network-not-allowed]"]);
}
