use super::*;
use crate::routing::compile_local;

fn to(name: &str, backend: &str) -> String {
    route("HTTPRoute", name, 0, &format!("hostnames: [{name}.com], rules: [{{backendRefs: [{{{backend}}}]}}]"))
}

fn external(key: &str, host: &str) -> String {
    object("ExternalBackend", key, 0, &format!("scheme: https, host: '{host}', port: 443, path: '/v1?k=v'"))
}

const EXTERNAL: &str = "group: cf.k8s.lex.la, kind: ExternalBackend";

#[test]
fn an_external_backend_needs_its_own_grant_and_a_public_host() {
    let grant =
        "from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: app}], to: [{group: '', kind: Service}]";
    let snapshot = plain(&[
        open_gateway(),
        external("app/public", "api.example.com"),
        external("app/private", "10.0.0.1"),
        external("other/theirs", "api.example.com"),
        object("ReferenceGrant", "other/services", 0, grant),
        to("public", &format!("{EXTERNAL}, name: public")),
        to("private", &format!("{EXTERNAL}, name: private")),
        to("theirs", &format!("{EXTERNAL}, name: theirs, namespace: other")),
    ]);
    let (names, table) = (["public", "private", "theirs"], shared_table(&snapshot));
    assert_eq!(
        names.map(|name| fault(&snapshot, name)),
        [None, Some(Reason::UnsupportedValue), Some(Reason::RefNotPermitted)]
    );
    assert_eq!(names.map(|name| get(&table, &format!("https://{name}.com/"))), ["api", "500", "500"]);
    let [upstream] = &table.upstreams[..] else { panic!("{:?}", table.upstreams) };
    assert!(upstream.restricted && upstream.tls.is_some() && upstream.base.as_deref() == Some("/v1?k=v"));
}

#[test]
fn local_files_need_no_class_and_may_name_any_destination() {
    let documents = [open_gateway(), external("app/here", "localhost"), to("here", &format!("{EXTERNAL}, name: here"))];
    let table = compile_local(&snapshot_with(Settings::local(), &documents.join("\n---\n")));
    assert_eq!(get(&table, "http://here.com/"), "localhost");
    assert!(!table.upstreams[0].restricted);
}

#[test]
fn only_ready_endpoints_take_traffic_until_none_is_left() {
    let endpoints = |ready: bool| {
        let slice = format!(
            "{{kind: EndpointSlice, metadata: {{namespace: app, name: x, labels: {{kubernetes.io/service-name: s0}}}}, \
             ports: [{{name: other, port: 1}}, {{name: web, port: 8080}}], \
             endpoints: [{{addresses: [10.0.0.1], conditions: {{ready: {ready}}}}}, \
             {{addresses: [10.0.0.2], conditions: {{ready: false, serving: true, terminating: true}}}}]}}"
        );
        let table = shared_table(&plain(&[
            open_gateway(),
            slice,
            to("a", "name: s0, port: 80"),
            to("b", "name: s1, port: 80"),
        ]));
        format!("{:?}", table.endpoints.values().collect::<Vec<_>>())
    };
    assert_eq!([true, false].map(endpoints), ["[[10.0.0.1:8080], []]", "[[10.0.0.2:8080], []]"]);
}

#[test]
fn a_backend_that_should_speak_tls_never_gets_a_request_in_clear() {
    let policy = |service: &str, trust: &str| {
        let spec = format!(
            "targetRefs: [{{group: '', kind: Service, name: {service}}}], validation: {{hostname: in.com, {trust}}}"
        );
        object("BackendTLSPolicy", &format!("app/{service}"), 0, &spec)
    };
    let table = shared_table(&plain(&[
        open_gateway(),
        policy("s0", "wellKnownCACertificates: System"),
        policy("s1", "caCertificateRefs: [{group: '', kind: ConfigMap, name: missing}]"),
        object("Service", "app/marked", 0, "ports: [{port: 80, appProtocol: https}]"),
        to("a", "name: s0, port: 80"),
        to("b", "name: s1, port: 80"),
        to("c", "name: marked, port: 80"),
    ]));
    assert_eq!(["a", "b", "c"].map(|name| get(&table, &format!("https://{name}.com/"))), ["s0", "502", "500"]);
    assert_eq!(table.upstreams[0].tls.as_ref().unwrap().server_name.as_deref(), Some("in.com"));
}
