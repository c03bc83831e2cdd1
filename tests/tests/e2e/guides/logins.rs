//! The guides about Access.

use super::*;

const HOST: &str = "hello.example.com";

pub async fn a_login_admits_only_its_members(page: &mut Page) {
    let site = Site::with_hello().await;
    let sandbox = &site.sandbox;
    assert_eq!(page.run(sandbox, "apply -f hello-ingress.yaml").await.ok().warnings, [""; 0]);
    site.is_protected(HOST).await;
    site.links(HOST, &["login"]).await;
    passes(page, sandbox, "flaregate status").await;

    page.run(sandbox, "apply -f admins.yaml").await.ok();
    page.run(sandbox, "access-policies=flaregate-system/admins").await.ok();
    site.links(HOST, &["admins"]).await;
    site.is_protected(HOST).await;
    let admins = sandbox.account.policies().into_iter().find(|policy| policy.name.starts_with("admins")).unwrap();
    let addresses = ["admin@example.com", "oncall@example.com"];
    assert_eq!(admins.include, addresses.map(|address| json!({"email": {"email": address}})));
}

pub async fn only_the_listed_paths_are_open(page: &mut Page) {
    let site = Site::with_hello().await;
    assert_eq!(page.run(&site.sandbox, "apply -f hello-ingress.yaml").await.ok().warnings, [""; 0]);
    site.is_protected(HOST).await;
    for path in ["hooks", "hooks/push", "healthz"] {
        answers(&site.visitor, &format!("{HELLO}{path}"), 200).await;
    }
    for path in ["", "hooksmith", "HOOKS", "hooks/../admin", "hooks/%2e%2e/admin"] {
        assert_eq!(site.visitor.status(&format!("{HELLO}{path}")).await.unwrap(), 403, "/{path}");
    }
    eventually("Access to let the path through", async || {
        let application = site.sandbox.account.app_covering(HOST, "/hooks/push").context("there is none")?;
        ensure!(application.policies[0].inline.as_ref().is_some_and(|policy| policy.decision == "bypass"));
        Ok(())
    })
    .await;
}

pub async fn a_robot_gets_a_token_that_can_be_rotated(page: &mut Page) {
    let site = Site::with_hello().await;
    let (sandbox, account) = (&site.sandbox, &site.sandbox.account);
    assert_eq!(page.run(sandbox, "apply -f robots.yaml").await.ok().warnings, [""; 0]);
    page.run(sandbox, "annotate").await.ok();
    page.run(sandbox, "--for=condition=Ready").await.ok();
    site.links(HOST, &["login", "robots"]).await;
    site.is_protected(HOST).await;
    let robots = account.policies().into_iter().find(|policy| policy.decision == "non_identity").unwrap();
    assert_eq!(robots.include, [json!({"service_token": {"token_id": account.service_tokens()[0].id}})]);

    let credentials = async || {
        page.run(sandbox, "> headers.txt").await.into_result()?;
        let headers = fs::read_to_string(sandbox.folder().join("headers.txt"))?;
        let value = |name| headers.lines().find_map(|line| Some(line.strip_prefix(name)?.to_owned()));
        let (id, secret) =
            value("CF-Access-Client-Id: ").zip(value("CF-Access-Client-Secret: ")).context("no header")?;
        ensure!(account.accepts_service_token(&id, &secret), "Access refuses them");
        Ok((id, secret))
    };
    let (id, secret) = credentials().await.unwrap();
    page.run(sandbox, "delete secret").await.ok();
    let (same_id, new_secret) = eventually("new credentials", credentials).await;
    assert!(same_id == id && new_secret != secret && account.accepts_service_token(&id, &secret));
}
