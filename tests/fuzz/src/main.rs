//! Feeds libFuzzer's input to the parser that `PARSER` names. Beyond not panicking, each has its properties.
#![no_main]

use std::sync::LazyLock;

use flaregate_shared::model::{annotations, duration, quantity, re2};
use flaregate_shared::routing::{Guard, Ranking};
use flaregate_shared::{Hostname, Key, Kind, Object, Snapshot, rules};
use serde_json::{Value, json};

static PARSER: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("hostname") => hostname,
    Ok("path") => path,
    Ok("http1") => flaregate_proxy::fuzz::http1,
    Ok("re2") => expression,
    Ok("duration") => |text| _ = (duration::parse(text), quantity::parse_milli(text)),
    Ok("annotations") => annotated,
    Ok("table") => |json| _ = serde_json::from_str(json).map(flaregate_proxy::fuzz::table),
    other => panic!("PARSER is {other:?}"),
});

libfuzzer_sys::fuzz_target!(|text: &str| PARSER(text));

fn hostname(text: &str) {
    let Ok(name) = text.parse::<Hostname>() else { return };
    assert_eq!(name.as_str().parse().ok().as_ref(), Some(&name));
    assert!(name.as_str().is_ascii() && name.wildcards().all(|wildcard| wildcard.covers(&name)));
}

fn path(text: &str) {
    flaregate_proxy::fuzz::path(text);
    for kind in ["Exact", "PathPrefix"] {
        let route = route(json!({}), json!({"type": kind, "value": text}));
        let Object::Route(route) = route else { continue };
        for pattern in route.paths().filter_map(|path| path.pattern()) {
            assert!(re2::to_rust(&pattern).is_ok(), "{pattern}");
        }
    }
}

fn expression(text: &str) {
    let cost = re2::cost_in_proxy(text);
    // Costlier ones only slow the search down.
    if re2::to_rust(text).is_ok() && cost < 2 << 20 {
        let regex = re2::compile(text).expect("what is accepted compiles");
        let mut cache = regex.create_cache();
        regex.search_half_with(&mut cache, &text.into());
        assert!(regex.memory_usage() + 2 * cache.memory_usage() <= cost);
    }
}

/// The parts are separated by nulls. The first character of each picks the annotation, and the rest is its value.
fn annotated(text: &str) {
    let lines = text.split('\0').filter_map(|line| Some((line.bytes().next()?, line.get(1..)?)));
    let known = annotations::KNOWN;
    let values = Value::from_iter(lines.map(|(pick, value)| (known[usize::from(pick) % known.len()].key, value)));
    let metadata = |name: &str| json!({"namespace": "a", "name": name, "annotations": values});
    let mut gateway = metadata("g");
    gateway["annotations"].as_object_mut().map(|all| all.entry(annotations::TUNNEL_REF.key).or_insert(json!("t")));
    let listeners = json!([{"name": "http", "port": 80, "protocol": "HTTP"}]);
    let cloudflare = json!({"accountName": "a", "secretRef": {"name": "s"}});
    let others = [
        (Kind::GatewayClass, json!({"name": "c"}), json!({"controllerName": "cfgate.io/cloudflare-tunnel-controller"})),
        (Kind::Gateway, gateway, json!({"gatewayClassName": "c", "listeners": listeners})),
        (Kind::Tunnel, metadata("t"), json!({"tunnel": {"name": "t"}, "cloudflare": cloudflare})),
        (
            Kind::Dns,
            metadata("d"),
            json!({"tunnelRef": {"name": "t"}, "zones": [{"name": "example.com"}], "source": {"gatewayRoutes": {}}}),
        ),
        (Kind::Service, metadata("web"), json!({"ports": [{"port": 80}]})),
    ];
    let others = others.map(|(kind, metadata, spec)| {
        Object::decode(kind, &json!({"metadata": metadata, "spec": spec})).expect("it is sound")
    });
    let (mut snapshot, objects) =
        (Snapshot::default(), [&others[..], &[route(values.clone(), json!({"value": "/"}))]].concat());
    objects.iter().for_each(|object| _ = snapshot.insert(object.clone()));
    for finding in objects.iter().flat_map(|object| rules::review(object, None, &snapshot)) {
        assert!(!finding.to_string().contains('\n'), "{finding}");
    }
    let tunnel = Key::new("a", "t");
    let ranking = Ranking::build(&tunnel, &snapshot, |_| Guard::Protected(Box::default()));
    ranking.document(&snapshot.tunnel(&tunnel).expect("it is there").spec).load();
}

fn route(annotations: Value, path: Value) -> Object {
    let rule = json!({"matches": [{"path": path}], "backendRefs": [{"name": "web", "port": 80}]});
    let spec = json!({"parentRefs": [{"name": "g"}], "hostnames": ["app.example.com"], "rules": [rule]});
    let metadata = json!({"namespace": "a", "name": "r", "annotations": annotations});
    Object::decode(Kind::HttpRoute, &json!({"metadata": metadata, "spec": spec})).expect("it is sound")
}
