//! Seeded random settings and patterns, put to the real cloudflared. It drops a whole document for one bad value.

use flaregate_shared::model::re2;
use flaregate_shared::routing::{Guard, Ranking};
use flaregate_shared::{Kind, Object, Snapshot, rules};
use flaregate_tests::edge::BareConnector;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::*;

fn samples<T>(count: usize, strategy: impl Strategy<Value = T>) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn word(words: &'static str) -> impl Strategy<Value = String> {
    select(Vec::from_iter(words.split_whitespace())).prop_map(str::to_owned)
}

/// Mostly `usual` words, with some `odd` ones among them.
fn text(usual: &'static str, odd: &'static str, most: usize) -> impl Strategy<Value = String> {
    vec(prop_oneof![4 => word(usual), 1 => word(odd)], 1..=most).prop_map(|words| words.concat())
}

fn fallback_target() -> impl Strategy<Value = String> {
    let scheme =
        text("http:// https:// tcp:// ssh:// wss:// HTTP://", "http: http:/ a+b:// 1:// :// // unix: http:a://", 1);
    let odd = r#": :: @ [ ] [::1] [::1%25a] [1.2.3.4] [::ffff:1.2.3.4] ? # / \ % %41 %zz < > " ' * , ; = ! $ & ( _ ~ é :99999"#;
    prop_oneof![
        8 => (scheme, text("a b.c 1 . - :80 u@", odd, 5)).prop_map(|(scheme, rest)| scheme + &rest),
        1 => text("0 1 2 4 9", "+ - . x", 4).prop_map(|code| format!("http_status:{code}")),
        1 => word("hello_world hello-world bastion socks-proxy unix:/a unix+tls: Hello_World"),
    ]
}

fn pattern() -> impl Strategy<Value = String> {
    let usual =
        r"a b k 1 - é . \. \d \W \s [ab] [^a] [a-k] \pL \p{Greek} [[:alpha:]] (a|b) (b*) a+ b? .* a{2} b{1,2} ^ $ |";
    let odd = r"( ) [ ] [^ { } , * + ? *? {2} {1,} {,2} {0} {02} {1001} {2,1} (?i) (?s) (?m) (?U) (?-i) (?i: (?: (?P<n>a) (?<n>b)
        (?=a) (?x) \ \b \B \A \z \Z \Q \E \Qa.\E \x41 \x{e9} \x{d800} \x4 \101 \0 \1 \8 \C \n \_ \- \pN \PL \p{^L} \pX [:a:]
        [[:^word:]] [\d-a] [a-\d] [a&&b] [a--b] [a~~b] [^\s\S] [\b] (?i:K) (?i:\W) (?i:[^k]) (?i:\P{Lu})";
    text(usual, odd, 5)
}

fn tunnel() -> impl Strategy<Value = Manifest> {
    let defaults = (word("1s 0s 30s 90m 2562047h 2562048h 99999999999999999999s"), any::<[bool; 2]>());
    (fallback_target(), defaults).prop_map(|(fallback, (timeout, [no_verify, http2]))| {
        let defaults = json!({"connectTimeout": timeout, "noTLSVerify": no_verify, "http2Origin": http2});
        fixture::tunnel().merge(json!({"spec": {"fallbackTarget": fallback, "originDefaults": defaults}}))
    })
}

/// A route, and the Service behind it.
fn route() -> impl Strategy<Value = [Manifest; 2]> {
    let name = || text("a b.c x1", "*. * . - _ é xn-- A :80 [::1] 1.2.3.4 @ /", 3);
    let key = word("protocol ssl-verify connect-timeout http-host-header server-name http2 h2c");
    let value = prop_oneof![word("https HTTP true false 1 10s 1.5s 1000ms 2562047h -1s"), name()];
    let annotations = btree_map(key.prop_map(|key| format!("cfgate.io/origin-{key}")), value, 0..2);
    let literal = text("/a /b.c /", r"( [ { * + ? \ | ^ $ %00 %0A %20 %2F %FF %C3%A9 % é", 4);
    let path = prop_oneof![(word("Exact PathPrefix"), literal), (word("RegularExpression"), pattern())];
    (name(), annotations, path, prop::option::of(name())).prop_map(|(host, annotations, (kind, value), alias)| {
        let route = fixture::route_for("r", &format!("{host}.example.com"))
            .merge(json!({"metadata": {"annotations": annotations}}))
            .set("/spec/rules/0/matches", json!([{"path": {"type": kind, "value": value}}]));
        let alias = alias.map_or(json!({}), |name| json!({"spec": {"type": "ExternalName", "externalName": name}}));
        [route, fixture::service().merge(alias)]
    })
}

/// The document of the tunnel among `manifests`, and whether all of them are admitted.
fn render(manifests: impl IntoIterator<Item = Manifest>) -> (String, bool) {
    let mut snapshot =
        Snapshot::new(flaregate_shared::Settings { allow_external_name_services: true, ..Default::default() });
    let decode = |Manifest(manifest)| {
        let kind = Kind::WATCHED.into_iter().find(|kind| manifest["kind"] == kind.name()).unwrap();
        Object::decode(kind, &manifest).unwrap()
    };
    let objects: Vec<_> = manifests.into_iter().chain([fixture::class(), fixture::gateway()]).map(decode).collect();
    objects.iter().for_each(|object| _ = snapshot.insert(object.clone()));
    let (key, tunnel) = snapshot.tunnels().next().unwrap();
    let document = Ranking::build(key, &snapshot, |_| Guard::Denied).document(&tunnel.spec);
    (json!(document).to_string(), objects.iter().all(|object| rules::refusals(object, &snapshot).is_empty()))
}

/// What is refused is offered too, since admission can be bypassed.
async fn takes_every_document(cases: Vec<Vec<Manifest>>) {
    let cloudflared = BareConnector::start(&[]).await;
    let (count, mut admitted, mut failures) = (cases.len(), 0, Vec::new());
    for (document, is_admitted) in cases.into_iter().map(render) {
        admitted += usize::from(is_admitted);
        failures.extend(cloudflared.offer(&document).await.err().map(|reason| format!("{document}: {reason}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!((count / 5..count * 4 / 5).contains(&admitted), "{admitted} of {count} are admitted, which tests little");
}

#[tokio::test]
async fn cloudflared_takes_the_document_of_any_tunnel() {
    takes_every_document(samples(2000, tunnel().prop_map(|tunnel| vec![tunnel]))).await;
}

#[tokio::test]
async fn cloudflared_takes_the_document_of_any_route() {
    takes_every_document(samples(1000, route().prop_map(|[route, service]| vec![fixture::tunnel(), route, service])))
        .await;
}

/// cloudflared hands a rule's path to Go's `regexp` as it is, so it answers for both syntax and meaning.
#[tokio::test]
async fn a_pattern_that_we_take_is_valid_in_go_and_matches_the_same_paths() {
    let cloudflared = BareConnector::start(&[]).await;
    let visitor = cloudflared.edge.visitor();
    let paths = || vec(text("a b k 1 - é", "A K \u{212a} α _ & ~ { 2 }", 3), 4);
    let (mut failures, mut verdicts, mut refused_in_vain) = (Vec::new(), [0; 2], Vec::new());
    for (pattern, is_whole, paths) in samples(1500, (pattern(), any::<bool>(), paths())) {
        let pattern = if is_whole { format!("^/(?:{pattern})$") } else { pattern };
        let rule = json!({"hostname": "app.example.com", "path": pattern, "service": "http_status:200"});
        let document: Value = json!({"ingress": [rule, {"service": "http_status:404"}]});
        match (re2::compile(&pattern), cloudflared.offer(&document.to_string()).await) {
            (Ok(_), Err(reason)) => failures.push(format!("{pattern}: {reason}")),
            (Ok(ours), Ok(())) => {
                for path in paths {
                    let url = format!("{APP}/{}", utf8_percent_encode(&path, NON_ALPHANUMERIC));
                    let in_go = visitor.status(&url).await.unwrap() == 200;
                    verdicts[usize::from(in_go)] += 1;
                    if ours.is_match(&format!("/{path}")) != in_go {
                        failures.push(format!("{pattern} on /{path}: Go says {in_go}"));
                    }
                }
            }
            (Err(_), Ok(())) => refused_in_vain.push(pattern),
            (Err(_), Err(_)) => {}
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(verdicts.iter().all(|count| *count > 200), "{verdicts:?}");
    // We err towards refusing, but only for oddities such as a repeated `\Q\E` or half a surrogate pair.
    assert!(refused_in_vain.len() < 30, "{refused_in_vain:#?}");
}
