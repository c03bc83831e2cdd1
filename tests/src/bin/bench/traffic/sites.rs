//! The routes that are measured, as each program is told of them.

use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow};
use flaregate_shared::proxy::Table;
use flaregate_shared::routing::{Document, IngressRule, compile_local};
use flaregate_shared::{Kind, Object, Settings, Snapshot, manifest};

#[derive(Clone, Copy)]
pub enum Sites {
    /// A hostname each.
    Hosts(usize),
    /// A prefix each, on one hostname.
    Paths(usize),
    /// One gRPC service, whose backend speaks h2c.
    Grpc,
}

impl Sites {
    /// The hostname and prefix of each.
    pub fn each(self) -> impl Iterator<Item = (String, String)> {
        let count = if let Self::Hosts(count) | Self::Paths(count) = self { count } else { 1 };
        (0..count).map(move |number| match self {
            Self::Hosts(_) | Self::Grpc => (format!("app-{number}.example.com"), "/api".to_owned()),
            Self::Paths(_) => ("app.example.com".to_owned(), format!("/api-{number}")),
        })
    }

    /// For wrk, which asks for `item` of every site in turn, with the headers that the edge and cloudflared add.
    pub fn script(self, item: &str) -> String {
        let targets: String = self.each().map(|(host, prefix)| format!("{{'{host}', '{prefix}/{item}'}},\n")).collect();
        let (method, more, body) = match self {
            Self::Grpc => ("POST", "['Content-Type'] = 'application/grpc', TE = 'trailers'", "string.rep('x', 1024)"),
            _ => ("GET", "", "nil"),
        };
        format!(
            "local targets, requests, turn = {{{targets}}}, {{}}, 0
             function init()
               for number, target in ipairs(targets) do
                 requests[number] = wrk.format('{method}', target[2], {{
                   Host = target[1], Connection = 'keep-alive', Accept = '*/*', ['Accept-Encoding'] = 'gzip, br',
                   ['User-Agent'] = 'wrk', ['Cf-Connecting-Ip'] = '192.0.2.1', ['Cf-Ray'] = '0123456789abcdef-AMS',
                   ['X-Forwarded-For'] = '192.0.2.1', ['X-Forwarded-Proto'] = 'https', {more}
                 }}, {body})
               end
             end
             function request()
               turn = turn % #requests + 1
               return requests[turn]
             end
             function done(summary, latency)
               print('figures', summary.requests, summary.bytes, latency:percentile(50), latency:percentile(99))
             end"
        )
    }

    /// For cloudflared alone.
    pub fn document(self, backend: SocketAddr) -> Document {
        let rules = self.each().map(|(host, prefix)| IngressRule {
            hostname: Some(host),
            path: Some(format!("^{prefix}(/|$)")),
            service: format!("http://{backend}"),
            ..IngressRule::default()
        });
        let mut document = Document::overloaded();
        document.ingress.splice(..0, rules);
        document
    }

    /// For the proxy's `--manifests`.
    pub fn manifests(self, backend: SocketAddr) -> String {
        let platform = format!(
            "apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: edge}}
spec: {{gatewayClassName: any, listeners: [{{name: http, port: 80, protocol: HTTP}}]}}
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: ExternalBackend
metadata: {{name: origin}}
spec: {{scheme: http, host: {}, port: {}}}
",
            backend.ip(),
            backend.port()
        );
        let routes = self.each().enumerate().map(|(number, (host, prefix))| {
            let (kind, matches) = match self {
                Self::Grpc => ("GRPCRoute", "method: {service: api}".to_owned()),
                _ => ("HTTPRoute", format!("path: {{type: PathPrefix, value: {prefix}}}")),
            };
            format!(
                "---
apiVersion: gateway.networking.k8s.io/v1
kind: {kind}
metadata: {{name: route-{number}}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [{host}]
  rules:
  - matches: [{{{matches}}}]
    backendRefs: [{{group: cf.k8s.lex.la, kind: ExternalBackend, name: origin}}]
"
            )
        });
        platform + &routes.collect::<String>()
    }

    /// What an operator would push.
    pub fn table(self, backend: SocketAddr) -> Result<Table> {
        let mut snapshot = Snapshot::new(Settings::local());
        let (documents, error) = manifest::read(self.manifests(backend).as_bytes());
        error.map_or(Ok(()), |error| Err(anyhow!(error.message)))?;
        for mut document in documents {
            let text = |field: &str| document.value[field].as_str().unwrap_or_default();
            let group = text("apiVersion").split('/').next().unwrap_or_default();
            let kind = Kind::from_group_kind(group, text("kind")).context("an unknown kind")?;
            manifest::place(kind, &mut document.value, "default");
            snapshot.insert(Object::decode(kind, &document.value)?);
        }
        Ok(compile_local(&snapshot).0)
    }
}
