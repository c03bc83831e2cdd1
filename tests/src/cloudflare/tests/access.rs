//! Access applications, policies, tags and service tokens.

use std::time::Duration;

use super::*;

const APPS: &str = "POST {A}/access/apps";
const POLICIES: &str = "POST {A}/access/policies";

fn app(changes: Value) -> Value {
    with(json!({"type": "self_hosted", "domain": "app.example.com"}), changes)
}

fn policy(decision: &str, rule: Value) -> Value {
    json!({"name": "staff", "decision": decision, "include": [rule]})
}

#[test]
fn an_app_comes_back_with_derived_domains_sorted_tags_and_whole_policies() {
    let api = Api::new(Plan::Free);
    let ids = ["first", "second"].map(|name| api.account.add_policy(name, "allow").id);
    api.account.add_tag("cfgate");
    api.account.add_tag("cfgate:0f");
    let links = json!([{"id": ids[1], "precedence": 7}, {"id": ids[0], "precedence": 2}]);
    let response = api.send(APPS, app(json!({"policies": links, "tags": ["cfgate:0f", "cfgate"]})));
    let created = &response.body()["result"];

    assert_eq!(response.status(), 201);
    assert_eq!(created["destinations"], json!([{"type": "public", "uri": "app.example.com"}]));
    assert_eq!(created["tags"], json!(["cfgate", "cfgate:0f"]));
    assert_eq!(created["policies"][0]["name"], "first");
    assert_eq!(created["policies"][1]["precedence"], 7);
    assert_eq!((&created["app_launcher_visible"], &created["skip_interstitial"]), (&json!(true), &json!(false)));
    assert_eq!(api.list("{A}/access/apps?domain=APP", "domain"), ["app.example.com"]);
    assert!(api.list("{A}/access/apps?domain=app&exact=true", "domain").is_empty());

    api.cloudflare.set_quirks(Quirks::AWKWARD);
    let sparse = &api.ok("GET {A}/access/apps", Null)[0];
    assert_eq!((sparse.get("skip_interstitial"), sparse["policies"][0].get("exclude")), (None, None));
}

#[test]
fn put_resets_everything_but_the_aud_and_unmentioned_policies() {
    let api = Api::new(Plan::Free);
    api.account.add_tag("ours");
    let links = [api.account.add_policy("staff", "allow").id];
    let before = api.account.create_app(app(json!({"policies": links, "tags": ["ours"], "session_duration": "2h45m"})));
    let put = format!("PUT {{A}}/access/apps/{}", before.id);

    api.account.edit_app(&before.id, json!({"domain": "moved.example.com"}));
    let moved = api.account.app(&before.id).unwrap();
    assert_eq!((moved.uris(), &moved.tags), (vec!["moved.example.com"], &before.tags));

    api.ok(&put, app(json!({})));
    let after = api.account.app(&before.id).unwrap();
    assert_eq!((&after.aud, &after.policies, after.tags.len()), (&before.aud, &before.policies, 0));
    assert_eq!(after.settings["session_duration"], "24h");
    assert_eq!(api.ok(&put, app(json!({"policies": []})))["policies"], json!([]));
}

#[test]
fn a_bad_or_clashing_app_is_refused() {
    let api = Api::new(Plan::Free);
    api.account.add_zone("example.org", Plan::Free).set_status(ZoneStatus::Pending);
    let [first, second] = ["first", "second"].map(|name| api.account.add_policy(name, "allow").id);
    let public = |uri| json!({"type": "public", "uri": uri});
    for changes in [
        json!({"type": null}),
        json!({"domain": null}),
        json!({"domain": "https://app.example.com"}),
        json!({"domain": "app.example.com:8443"}),
        json!({"domain": "app.example.com/a*b*"}),
        json!({"domain": "app.example.org"}),
        json!({"destinations": [public("other.example.com")]}),
        json!({"tags": ["unknown"]}),
        json!({"policies": ["unknown"]}),
        json!({"policies": [{"id": first, "precedence": 1}, {"id": second, "precedence": 1}]}),
        json!({"policies": [first, policy("allow", json!({"everyone": {}}))]}),
        json!({"session_duration": "7d"}),
        json!({"auto_redirect_to_identity": true}),
        json!({"options_preflight_bypass": true, "cors_headers": {}}),
        json!({"cors_headers": {"max_age": 86_401}}),
        json!({"cors_headers": {"allow_all_methods": true}}),
        json!({"cors_headers": {"allowed_origins": ["*"], "allow_all_methods": true, "allow_credentials": true}}),
        json!({"custom_deny_message": "x".repeat(76)}),
        json!({"service_auth_401_redirect": true}),
    ] {
        assert_eq!(api.verdict(APPS, app(changes.clone())), (400, 12130), "{changes}");
    }

    api.account.add_app("taken", "Taken.example.com");
    assert_eq!(api.verdict(APPS, app(json!({"domain": "taken.example.com"}))), (409, 11010));
    let further = app(json!({"destinations": [public("app.example.com"), public("taken.example.com")]}));
    assert_eq!(api.send(APPS, further).body()["errors"][0]["message"], "access.api.error.conflict");
}

#[test]
fn the_most_specific_app_alone_covers_a_request() {
    let api = Api::new(Plan::Free);
    for domain in ["*.example.com", "a.example.com/admin", "example.com/files/*", "example.com/x*/y"] {
        api.account.add_app(domain, domain);
    }
    let overrides = json!([{"behavior": "public", "path_pattern": "/health"}]);
    let destinations = json!([{"type": "public", "uri": "app.example.com", "overrides": overrides}]);
    api.account.create_app(app(json!({"destinations": destinations})));
    api.account.create_app(json!({"type": "self_hosted", "destinations": [{"type": "all_workers"}]}));
    for (host, path, expected) in [
        ("a.example.com", "/admin/users", Some("a.example.com/admin")),
        ("a.example.com", "/administrator", Some("*.example.com")),
        ("a.b.example.com", "/", None),
        ("example.com", "/files", None),
        ("example.com", "/files/a/b", Some("example.com/files/*")),
        ("example.com", "/x1/2/y", Some("example.com/x*/y")),
        ("app.example.com", "/", Some("app.example.com")),
        ("app.example.com", "/health", None),
    ] {
        assert_eq!(api.account.app_covering(host, path).map(|app| app.name).as_deref(), expected, "{host}{path}");
    }
}

#[test]
fn a_rule_has_one_known_key_and_one_value() {
    let api = Api::new(Plan::Free);
    for body in [
        with(policy("allow", Null), json!({"include": []})),
        policy("permit", json!({"everyone": {}})),
        policy("allow", json!({"everyone": true})),
        policy("allow", json!({"everyone": {}, "certificate": {}})),
        policy("allow", json!({"email": {"email": ["a@example.com"]}})),
        policy("allow", json!({"ip": {"ip": "203.0.113.0/33"}})),
        policy("allow", json!({"gsuite": {"email": "a@example.com"}})),
        policy("bypass", json!({"email_domain": {"domain": "example.com"}})),
        policy("non_identity", json!({"service_token": {"token_id": api.account.add_service_token("ci").client_id}})),
    ] {
        assert_eq!(api.verdict(POLICIES, body.clone()), (400, 12130), "{body}");
    }
    assert_eq!(api.verdict(POLICIES, policy("bypass", json!({"ip": {"ip": "203.0.113.0/24"}}))), (201, 0));
}

#[test]
fn what_is_in_use_cannot_be_deleted() {
    let api = Api::new(Plan::Free);
    let token = api.account.add_service_token("ci").id;
    let policy = api.account.create_policy(policy("non_identity", json!({"service_token": {"token_id": token}}))).id;
    api.account.add_tag("our tag");
    let app = api.account.create_app(app(json!({"policies": [policy], "tags": ["our tag"]}))).id;
    let [app, tag, policy, token] =
        [("apps", app), ("tags", "our%20tag".to_owned()), ("policies", policy), ("service_tokens", token)]
            .map(|(collection, id)| format!("DELETE {{A}}/access/{collection}/{id}"));
    for (line, expected) in [
        (&token, (400, 12139)),
        (&policy, (409, 12132)),
        (&tag, (409, 12132)),
        (&app, (202, 0)),
        (&app, (404, 11021)),
        (&tag, (202, 0)),
        (&policy, (202, 0)),
        (&token, (200, 0)),
        (&token, (404, 12135)),
    ] {
        assert_eq!(api.verdict(line, Null), expected, "{line}");
    }
}

#[test]
fn a_secret_is_shown_once_and_an_old_one_lasts_only_for_the_overlap() {
    let api = Api::new(Plan::Free);
    let created = api.ok("POST {A}/access/service_tokens", json!({"name": "ci", "duration": "2h"}));
    let path = format!("{{A}}/access/service_tokens/{}", created["id"].as_str().unwrap());
    let works = |shown: &Value| {
        api.account
            .accepts_service_token(shown["client_id"].as_str().unwrap(), shown["client_secret"].as_str().unwrap())
    };
    let read = api.ok(&format!("GET {path}"), Null);
    assert_eq!((created.get("expires_at"), read.get("client_secret")), (None, None));
    assert_eq!(read["expires_at"], "1970-01-01T02:00:00Z");

    let rotate = format!("POST {path}/rotate");
    let second = api.ok(&rotate, json!({"previous_client_secret_expires_at": "1970-01-01T01:00:00Z"}));
    assert!(works(&created) && works(&second));
    api.cloudflare.advance(Duration::from_secs(3_600));
    assert!(!works(&created));
    let third = api.ok(&rotate, Null);
    assert!(!works(&second) && works(&third));

    api.cloudflare.advance(Duration::from_secs(3_600));
    assert!(!works(&third));
    api.ok(&format!("POST {path}/refresh"), Null);
    assert!(works(&third));
}

#[test]
fn an_account_has_limits_and_a_team_name() {
    let api = Api::new(Plan::Free);
    for _ in 0..50 {
        api.account.add_service_token("ci");
    }
    assert_eq!(api.verdict("POST {A}/access/service_tokens", json!({"name": "ci"})).0, 400);
    let tag = |name: String| api.verdict("POST {A}/access/tags", json!({"name": name})).0;
    assert_eq!([tag("x".repeat(36)), tag("x".repeat(35)), tag("x".repeat(35))], [400, 201, 409]);

    api.account.set_team_name("acme");
    assert_eq!(api.ok("GET {A}/access/organizations", Null)["auth_domain"], "acme.cloudflareaccess.com");
    api.account.set_zero_trust_enabled(false);
    assert_eq!(api.verdict("GET {A}/access/apps", Null), (403, 9999));
}

#[test]
fn an_app_of_another_type_has_no_destinations_and_no_settings_of_a_self_hosted_one() {
    let api = Api::new(Plan::Free);
    for body in [json!({"type": "saas", "name": "crm"}), json!({"type": "bookmark", "domain": "wiki.example.com"})] {
        let created = api.send(APPS, body.clone()).into_body()["result"].take();
        assert_eq!([&created["type"], &created["domain"]], [&body["type"], &body["domain"]]);
        assert!(created.get("destinations").is_none() && created.get("allow_iframe").is_none(), "{created}");
    }
}
