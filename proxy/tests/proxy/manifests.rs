//! `--manifests`: local YAML, with no cluster and no token.

use std::fs;

use http::Method;

use crate::backend::Server;
use crate::harness::*;

const GATEWAY: &str = "\
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: any
  listeners: [{name: http, port: 80, protocol: HTTP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: foreign}
---
";

const ROUTES: &str = "\
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: broken}
spec: {rules: 7}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app}
spec:
  parentRefs: [{name: edge}]
  hostnames: [app.example.com]
  rules:
  - matches: [{path: {value: /}}, {path: {value: /zzzzzzzzzz}}]
    backendRefs: [{name: missing, port: 80}]
  - matches: [{path: {value: /api/}, headers: [{name: Version, value: two}]}]
    filters:
    - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /two}}}
    backendRefs: [{group: cf.k8s.lex.la, kind: ExternalBackend, name: origin}]
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: ExternalBackend
metadata: {name: origin}
spec: {scheme: http, host: 127.0.0.1, port: PORT, path: '/base?key=1'}
";

#[tokio::test]
async fn a_folder_of_manifests_is_served_around_its_faults() {
    let (server, folder) = (Server::start().await, tempfile::tempdir().unwrap());
    fs::write(folder.path().join("gateway.yml"), GATEWAY.replace('\n', "\r\n")).unwrap();
    fs::write(folder.path().join("routes.yaml"), ROUTES.replace("PORT", &server.address.port().to_string())).unwrap();
    let proxy = Proxy::spawn(command().arg("--manifests").arg(folder.path())).await;
    assert!(proxy.is_ready().await);
    assert_eq!(status(proxy.get("/api?a").header("version", "two")).await, 200);
    assert_eq!(server.last().uri(), "/base/two?a&key=1");
    assert_eq!([proxy.status("/api").await, proxy.status("other.example.com/").await], [500, 404]);
    assert_eq!(status(proxy.admin(Method::PUT, "/config").bearer_auth(TOKEN)).await, 401);
}

#[tokio::test]
async fn a_file_that_is_missing_or_not_yaml_stops_the_start_and_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("twice.yaml"), "kind: A\nkind: B\n").unwrap();
    for (file, expected) in [("twice.yaml", "twice.yaml:2: "), ("missing.yaml", "missing.yaml")] {
        let output = soon(command().arg("--manifests").arg(folder.path().join(file)).output()).await.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(expected), "{said}");
    }
}
