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
    let (table, _) = compile_local(&snapshot_with(Settings::local(), &documents.join("\n---\n")));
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

#[test]
fn each_port_of_a_headless_service_leads_to_its_own_endpoints() {
    let ports = "[{name: web, port: 80, targetPort: 8080}, {name: admin, port: 8080, targetPort: admin}]";
    let slice = |name: &str, address_type: &str, address: &str| {
        format!(
            "{{kind: EndpointSlice, metadata: {{namespace: app, name: {name}, labels: {{kubernetes.io/service-name: h}}}}, \
             addressType: {address_type}, ports: [{{name: web, port: 8080}}, {{name: admin, port: 9000}}], \
             endpoints: [{{addresses: [{address}]}}]}}"
        )
    };
    let table = shared_table(&plain(&[
        open_gateway(),
        object("Service", "app/h", 0, &format!("clusterIP: None, ports: {ports}")),
        slice("pods", "IPv4", "10.0.0.1"),
        slice("names", "FQDN", "127.0.0.1"),
        to("web", "name: h, port: 80"),
        to("admin", "name: h, port: 8080"),
    ]));
    assert_eq!(
        format!("{:?}", table.endpoints),
        r#"{"h.app.svc.cluster.local:8080": [10.0.0.1:8080], "h.app.svc.cluster.local:9000": [10.0.0.1:9000]}"#
    );
}

#[test]
fn a_service_import_is_dialled_by_its_name_in_the_cluster_set() {
    let import = |name: &str, rest: &str| {
        to(name, &format!("group: multicluster.x-k8s.io, kind: ServiceImport, name: i, {rest}"))
    };
    let snapshot = plain(&[
        open_gateway(),
        object("ServiceImport", "app/i", 0, "type: ClusterSetIP, ports: [{port: 80, protocol: TCP}]"),
        import("good", "port: 80"),
        import("port", "port: 81"),
        import("theirs", "port: 80, namespace: other"),
    ]);
    let faults = ["good", "port", "theirs"].map(|name| fault(&snapshot, name));
    assert_eq!(faults, [None, Some(Reason::BackendNotFound), Some(Reason::RefNotPermitted)]);
    let table = shared_table(&snapshot);
    let [upstream] = &table.upstreams[..] else { panic!("{:?}", table.upstreams) };
    assert_eq!((upstream.authority().as_str(), upstream.restricted), ("i.app.svc.clusterset.local:80", false));
    assert!(table.endpoints.is_empty() && upstream.remote);
}
