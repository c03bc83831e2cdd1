//! Validation and routing of ingress documents.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::with;
use crate::cloudflare::cloudflared::{Ingress, Service};

/// A document of one rule, changed by `changes`, and a catch-all.
fn parse(changes: Value) -> Result<Ingress, String> {
    let rule = with(json!({"hostname": "a.example.com", "service": "http://web:80"}), changes);
    Ingress::parse(&json!({"ingress": [rule, {"service": "http_status:404"}]}))
}

fn path_matches(regex: &str, raw_path: &str) -> bool {
    parse(json!({"path": regex})).unwrap().route("a.example.com", raw_path).index == 0
}

#[test]
fn one_bad_rule_rejects_the_document() {
    for changes in [
        json!({"hostname": "*"}),
        json!({"hostname": "a.example.com:443"}),
        json!({"hostname": "a.*.example.com"}),
        json!({"service": "http://web:80/"}),
        json!({"service": "web:80"}),
        json!({"service": "http://:80"}),
        json!({"service": "http://web:http"}),
        json!({"service": "http_status:99"}),
        json!({"originRequest": {"connectTimeout": "30s"}}),
        json!({"originRequest": {"tlsTimeout": 1.5}}),
        json!({"originRequest": {"noTLSVerify": "true"}}),
        json!({"originRequest": {"access": {"required": true, "audTag": ["aud"]}}}),
    ] {
        assert!(parse(changes.clone()).is_err(), "{changes}");
    }
    assert!(Ingress::parse(&json!({"ingress": [{"path": "/", "service": "http_status:404"}]})).is_err());
}

#[test]
fn an_unknown_scheme_is_accepted_as_raw_tcp() {
    let target = |service: &str| parse(json!({"service": service})).unwrap().rules()[0].target.clone();
    assert_eq!(target("h2c://web:80"), Service::Tcp { scheme: "h2c".into(), authority: "web:80".into() });
    assert_eq!(target("https://[::1]"), Service::Http { tls: true, authority: "[::1]".into() });
    assert_eq!(target("unix:/run/web"), Service::Unix { tls: false, path: "/run/web".into() });
}

#[test]
fn hosts_are_compared_as_bytes_and_a_wildcard_spans_any_depth() {
    for (hostname, host, expected) in [
        ("a.example.com", "a.example.com:8443", true),
        ("a.example.com", "A.example.com", false),
        ("a.example.com", "a.example.com.", false),
        ("*.example.com", "a.b.example.com", true),
        ("*.example.com", "example.com", false),
        ("*foo.example.com", "afoo.example.com", false),
        ("bücher.example", "xn--bcher-kva.example", true),
    ] {
        let ingress = parse(json!({"hostname": hostname})).unwrap();
        assert_eq!(ingress.route(host, "/").forwards(), expected, "{hostname} on {host}");
    }
}

#[test]
fn a_path_is_an_unanchored_go_regex_on_the_decoded_uncleaned_path() {
    for (regex, raw_path, expected) in [
        ("/api", "/x/apiary", true),
        ("^/api(/|$)", "/api%2Fv1", true),
        ("^/api$", "/api?x=1", true),
        ("^/api$", "/api%0A", false),
        ("^/api$", "/x/../api", false),
        ("^/a%20b$", "/a%20b", false),
        ("^/..$", "/%E2%82", true),
        (r"^/\d$", "/٣", false),
        (r"^/[^\W]$", "/é", false),
        (r"^/\s$", "/%0B", false),
        (r"^/a\b", "/aé", true),
        (r"^/\pL\p{^Greek}$", "/éa", true),
        (r"^/\Q.+\E\<\101\x42\x{43}$", "/.+<ABC", true),
        ("^/a{,2}{x}$", "/a{,2}{x}", true),
        ("^/(?P<n>a){2,3}?(?i)b$", "/aaB", true),
        ("^/[][a&&b-]+[[:digit:]]$", "/][&-7", true),
    ] {
        assert_eq!(path_matches(regex, raw_path), expected, "{regex} on {raw_path}");
    }
}

#[test]
fn a_regex_that_go_refuses_is_refused() {
    let refused =
        r"( a) [a [] [b-a] *a a** a{2}{3} a{1001} (a{40}){40} a{2,1} (?=a) (?<!a)b (a)\1 (?x)a \u0041 \Z \e [\b] a\";
    for regex in refused.split(' ') {
        assert!(parse(json!({"path": regex})).is_err(), "{regex}");
    }
}

#[test]
fn settings_merge_key_by_key_but_only_a_rules_own_access_counts() {
    let access = json!({"required": true, "teamName": "team", "audTag": ["aud"]});
    let ingress = Ingress::parse(&json!({
        "originRequest": {"connectTimeout": 5, "noTLSVerify": true, "access": access},
        "ingress": [
            {"path": "/own", "service": "http://web", "originRequest": {"noTLSVerify": false, "access": access}},
            {"service": "http://web"},
        ],
    }))
    .unwrap();
    let own = ingress.route("any", "/own");
    assert_eq!((&own.origin_request["connectTimeout"], &own.origin_request["noTLSVerify"]), (&json!(5), &json!(false)));
    assert_eq!(own.access.as_ref().unwrap().aud_tags, ["aud"]);
    assert_eq!(ingress.route("any", "/").access, None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_escaped_literal_matches_itself_and_nothing_longer(text in "[ -~é]{1,12}") {
        let regex = format!("^{}$", regex::escape(&text));
        let encoded = percent_encoding::utf8_percent_encode(&text, percent_encoding::NON_ALPHANUMERIC).to_string();
        prop_assert!(path_matches(&regex, &encoded));
        prop_assert!(!path_matches(&regex, &(encoded + "x")));
    }

    #[test]
    fn any_regex_is_routed_by_or_refused_as_a_regex(regex in r"[\\\[\](){}?*+^$|:,<>PpQExd01é-]{1,10}") {
        match parse(json!({"path": regex})) {
            Ok(ingress) => prop_assert_eq!(ingress.route("other.example.com", "/").index, 1),
            Err(error) => prop_assert!(error.contains("invalid regex")),
        }
    }
}
