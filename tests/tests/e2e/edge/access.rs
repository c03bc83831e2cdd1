//! The JWT check. The mock edge has no login, so it lets through what Access would have stopped.

use serde_json::json;

use super::*;

async fn admits_only_its_applications_jwt(mode: Mode) {
    let route = fixture::route().annotation("cfgate.io/access-required", "default/app");
    let open = fixture::route_for("open", "open.example.com");
    let RunningTunnel { sandbox, edge, visitor, connector: _running } =
        &RunningTunnel::with(mode.tunnel(), vec![route, open]).await;
    answers(visitor, "https://open.example.com", 200).await;

    sandbox.apply([fixture::access_policy(), fixture::access_application()]).await.ok();
    sandbox.wait_for_reason("HTTPRoute", "web", "AccessProtected", "Protected").await;
    answers(visitor, APP, 403).await;
    let audience = sandbox.account.app_covering("app.example.com", "/").unwrap().aud;
    let jwt = edge.jwt(&audience).await;
    let member = visitor.with_jwt(&jwt);

    // cloudflared fetches the keys at the first JWT, and keeps them.
    edge.set_access_keys_reachable(false);
    assert_eq!(member.status(APP).await.unwrap(), 502);
    edge.set_access_keys_reachable(true);
    answers(&member, APP, 200).await;

    let altered = async |change| {
        let mut claims = edge.claims(&audience);
        json_patch::merge(&mut claims, &change);
        edge.sign(claims).await
    };
    let foreign = edge.jwt("another-application").await;
    let forged = format!("{}.{}", jwt.rsplit_once('.').unwrap().0, foreign.rsplit_once('.').unwrap().1);
    for (case, jwt, status) in [
        ("another application's", foreign, 403),
        ("malformed", "not-a-jwt".to_owned(), 502),
        ("badly signed", forged, 502),
        ("expired", altered(json!({"exp": 1})).await, 502),
        ("another team's", altered(json!({"iss": "https://other.cloudflareaccess.com"})).await, 502),
    ] {
        assert_eq!(visitor.with_jwt(&jwt).status(APP).await.unwrap(), status, "{case}");
    }
    assert_eq!(visitor.status(APP).await.unwrap(), 403);
    // Another spelling of the host misses the rule with the check, and must not find a way around it.
    assert_eq!(visitor.status("https://APP.example.com").await.unwrap(), if mode == Mode::Proxied { 503 } else { 404 });

    sandbox.delete("CloudflareAccessApplication", "app").await;
    sandbox.wait_until_gone("CloudflareAccessApplication", "app").await;
    eventually("the host to close", async || {
        let status = member.status(APP).await?;
        // 530 once its record has gone too.
        ensure!(status == 503 || status == 530, "it answers {status}");
        Ok(())
    })
    .await;
    assert_eq!(visitor.status("https://open.example.com").await.unwrap(), 200);
}

#[tokio::test]
async fn over_quic_only_the_applications_jwt_is_admitted() {
    admits_only_its_applications_jwt(Mode::Quic).await;
}

#[tokio::test]
async fn over_http2_only_the_applications_jwt_is_admitted() {
    admits_only_its_applications_jwt(Mode::Http2).await;
}

#[tokio::test]
async fn through_the_proxy_only_the_applications_jwt_is_admitted() {
    admits_only_its_applications_jwt(Mode::Proxied).await;
}

async fn opens_its_public_paths_alone(mode: Mode) {
    let route = fixture::route().annotation("cfgate.io/access-policies", "staff");
    let objects = vec![fixture::access_policy(), route.clone().annotation("cfgate.io/public-paths", "/hooks")];
    let RunningTunnel { sandbox, edge, visitor, connector: _running } =
        &RunningTunnel::with(mode.tunnel(), objects).await;
    answers(visitor, &format!("{APP}/hooks/push"), 200).await;
    for path in ["/hooks", "/hooks/", "/hooks/a..b?to=/../x"] {
        assert_eq!(visitor.status(&format!("{APP}{path}")).await.unwrap(), 200, "{path}");
    }
    for path in [
        "/",
        "/hooksmith",
        "/HOOKS/push",
        "/admin?/hooks/",
        "/admin/../hooks/push",
        "/hooks/../admin",
        "/hooks/a/../../admin",
        "/hooks/%2e%2e/admin",
        "/hooks/.%2E/admin",
        "/hooks%2f..%2fadmin",
        "/hooks/%252e%252e/admin",
        "/hooks/..;/admin",
        "/hooks/..%5cadmin",
        "/hooks/a%5c..%5c..%5cadmin",
        "/hooks/%0a/../../admin",
    ] {
        assert_eq!(visitor.status(&format!("{APP}{path}")).await.unwrap(), 403, "{path}");
    }
    let member = visitor.with_jwt(&edge.jwt(&sandbox.account.app_covering("app.example.com", "/").unwrap().aud).await);
    answers(&member, &format!("{APP}/hooksmith"), 200).await;

    sandbox.apply(route).await.ok();
    answers(visitor, &format!("{APP}/hooks/push"), 403).await;
}

#[tokio::test]
async fn a_public_path_opens_whole_segments_and_no_way_upwards() {
    opens_its_public_paths_alone(Mode::Quic).await;
}

#[tokio::test]
async fn through_the_proxy_a_public_path_opens_whole_segments_and_no_way_upwards() {
    opens_its_public_paths_alone(Mode::Proxied).await;
}
