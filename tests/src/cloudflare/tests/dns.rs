//! DNS records and batches.

use super::*;

const POST: &str = "POST {Z}/dns_records";
const BATCH: &str = "POST {Z}/dns_records/batch";

fn texts(numbers: std::ops::Range<usize>) -> Value {
    json!({"posts": numbers.map(|number| record("TXT", &format!("t{number}"), "text")).collect::<Vec<_>>()})
}

#[test]
fn names_and_contents_are_normalised() {
    let api = Api::new(Plan::Free);
    let long = "x".repeat(256);
    for (body, field, expected) in [
        (record("A", "WWW.Example.com.", "203.0.113.1"), "name", json!("www.example.com")),
        (record("CNAME", "@", "example.net"), "name", json!("example.com")),
        (record("TXT", "app.example.org", "text"), "name", json!("app.example.org.example.com")),
        (record("TXT", "notexample.com", "text"), "name", json!("notexample.com.example.com")),
        (record("TXT", "_cfgate.*.bücher", "text"), "name", json!("_cfgate.*.xn--bcher-kva.example.com")),
        (record("AAAA", "v6", "FE80::0:0:1"), "content", json!("fe80::1")),
        (record("CNAME", "c", "Target.Example.NET."), "content", json!("target.example.net")),
        (record("TXT", "long", &format!("\"{long}\"")), "content", json!(format!("\"{}\" \"x\"", &long[1..]))),
        (with(record("A", "p", "203.0.113.1"), json!({"proxied": true, "ttl": 300})), "ttl", json!(1)),
    ] {
        assert_eq!(api.ok(POST, body.clone())[field], expected, "{body}");
    }
}

#[test]
fn bad_values_and_conflicts_get_their_codes() {
    let api = Api::new(Plan::Free);
    api.zone.add_record("A", "a", "203.0.113.1");
    api.zone.add_record("CNAME", "c", "example.net");
    api.zone.add_record("TXT", "c", "text");
    api.zone.add_record("NS", "sub", "ns.example.net");
    let text = |changes| with(record("TXT", "x", "text"), changes);
    let proxied = |body| with(body, json!({"proxied": true}));
    for (body, code) in [
        (record("CNAME", "a", "example.net"), 81053),
        (record("CNAME", "c", "example.org"), 81053),
        (record("AAAA", "c", "2001:db8::1"), 81054),
        (record("TXT", "sub", "text"), 81056),
        (record("TXT", "c", "\"te\" \"xt\""), 81058),
        (record("A", &"x".repeat(64), "203.0.113.1"), 9000),
        (proxied(record("A", "x", "10.0.0.1")), 9003),
        (proxied(record("CNAME", "x", "a.acm-validations.aws")), 9003),
        (proxied(text(json!({}))), 9004),
        (record("A", "x", "127.1"), 9005),
        (record("AAAA", "x", "203.0.113.1"), 9006),
        (record("CNAME", "x", "x.example.com"), 9007),
        (record("TXT", "x", "\"open"), 9015),
        (record("TXT", "x", &"x".repeat(4_096)), 9015),
        (text(json!({"ttl": 30})), 9021),
        (text(json!({"ttl": "60"})), 9207),
        (text(json!({"tags": ["a:b"]})), 9300),
        (text(json!({"comment": "x".repeat(101)})), 9313),
        (text(json!({"comment": "a\nb"})), 9313),
    ] {
        assert_eq!(api.verdict(POST, body.clone()), (400, code), "{body}");
    }
    assert_eq!(api.zone.record_count(), 4);
}

#[test]
fn patch_keeps_absent_fields_put_resets_them_and_neither_changes_the_type() {
    let api = Api::new(Plan::Free);
    let id = api.zone.create_record(with(record("A", "a", "203.0.113.1"), json!({"comment": "Ours", "ttl": 60}))).id;
    let [patch, put] = ["PATCH", "PUT"].map(|method| format!("{method} {{Z}}/dns_records/{id}"));

    assert_eq!(api.ok(&patch, json!({"content": "203.0.113.2"}))["comment"], "Ours");
    assert_eq!(api.verdict(&patch, record("CNAME", "a", "example.net")).0, 400);
    let reset = api.ok(&put, record("A", "a", "203.0.113.2"));
    assert_eq!((&reset["comment"], &reset["ttl"]), (&Null, &json!(1)));
    assert_eq!(api.zone.edit_record(&id, json!({"comment": "Back"})).comment.unwrap(), "Back");
    assert_eq!(api.zone.edit_record(&id, json!({"comment": null})).comment, None);
}

#[test]
fn a_batch_deletes_before_it_posts_and_applies_wholly_or_not_at_all() {
    let api = Api::new(Plan::Free);
    let old = api.zone.add_record("A", "app", "203.0.113.1");
    let other = api.zone.add_record("TXT", "other", "text");
    let before = api.zone.records();
    let swap = json!({
        "posts": [record("CNAME", "app", "example.net")],
        "patches": [{"id": other.id, "name": "renamed"}],
        "deletes": [{"id": old.id}],
    });
    let clashing = json!({"posts": [record("CNAME", "app", "example.net"), record("A", "app", "203.0.113.1")]});
    let repeated = json!({"deletes": [{"id": old.id}, {"id": old.id}]});

    assert_eq!(api.verdict(BATCH, with(swap.clone(), clashing)), (400, 81054));
    assert_eq!(api.verdict(BATCH, with(swap.clone(), repeated)), (404, 81044));
    assert_eq!(api.zone.records(), before);
    assert!(api.zone.records_named("renamed.example.com").is_empty());

    let result = api.ok(BATCH, swap);
    assert_eq!((&result["deletes"][0]["type"], &result["puts"]), (&json!("A"), &Null));
    assert_eq!(api.zone.record("CNAME", "app.example.com").unwrap().content, "example.net");
}

#[test]
fn the_plan_bounds_a_batch_and_a_zone() {
    let api = Api::new(Plan::Free);
    assert_eq!(api.verdict(BATCH, texts(0..0)), (400, 1001));
    assert_eq!(api.verdict(BATCH, texts(0..201)), (400, 1001));
    api.ok(BATCH, texts(0..199));
    assert_eq!(api.verdict(BATCH, texts(199..201)), (400, 81045));
    assert_eq!(api.ok("GET {Z}/dns_records/usage", Null), json!({"record_quota": 200, "record_usage": 199}));

    api.zone.set_plan(Plan::Enterprise);
    assert_eq!(api.verdict(BATCH, texts(199..3_700)), (400, 1001));
    api.ok(BATCH, texts(199..3_699));
    assert_eq!(api.ok("GET {Z}/dns_records/usage", Null), json!({"record_quota": null, "record_usage": 3_699}));
}

#[test]
fn filters_ignore_case_and_a_misspelt_one_returns_everything() {
    let api = Api::new(Plan::Pro);
    api.zone.create_record(with(record("A", "a", "203.0.113.1"), json!({"comment": "Owner=Us", "proxied": true})));
    api.zone.create_record(with(record("TXT", "b", "text"), json!({"tags": ["team:web"]})));
    api.zone.add_record("CNAME", "c", "example.net");
    for (query, expected) in [
        ("", "A CNAME TXT"),
        ("nmae=a.example.com&name.is=a", "A CNAME TXT"),
        ("order=name&direction=desc", "CNAME TXT A"),
        ("name=A.example.com&name=b.example.com", "A"),
        ("comment.startswith=owner%3D&proxied=true", "A"),
        ("comment.absent&content.endswith=NET", "CNAME"),
        ("type=TXT&name.contains=c.ex", ""),
        ("type=TXT&name.contains=c.ex&match=any", "CNAME TXT"),
        ("tag.absent=team", "A CNAME"),
        ("tag.contains=team:e&tag.present=other&tag_match=any", "TXT"),
    ] {
        assert_eq!(api.list(&format!("{{Z}}/dns_records?{query}"), "type").join(" "), expected, "{query}");
    }
}

#[test]
fn quirks_respell_answers_and_leave_the_records_alone() {
    let api = Api::new(Plan::Free);
    api.zone.add_record("CNAME", "a", "example.net");
    let stored = api.zone.add_record("TXT", "a", "heritage=cfgate,owner=us");
    api.cloudflare.set_quirks(Quirks::AWKWARD);

    assert_eq!(api.list("{Z}/dns_records", "content"), ["EXAMPLE.NET.", r#""heritage=cfgate," "owner=us""#]);
    let error = &api.send(POST, record("A", "b", "nonsense")).into_body()["errors"][0];
    assert_eq!((&error["code"], &error["error_chain"][0]["code"]), (&json!(1004), &json!(9005)));
    assert_eq!(api.zone.record("TXT", "a.example.com"), Some(stored));
}
