//! What `tests/fuzz` calls.

use flaregate_shared::proxy::{Scheme, Table};
use flaregate_shared::runtime::install_crypto_provider;
use http::Method;

use crate::message::{Headers, path};
use crate::metrics::Metrics;
use crate::routes::{MatchInput, Routes};

/// Compiles a table, and looks a request up on each of its hosts.
pub fn table(table: Table) {
    install_crypto_provider();
    let hostnames = Vec::from_iter(table.hosts.iter().map(|host| host.hostname.clone().unwrap_or_default()));
    let (routes, _) = Routes::compile(table, None, &Metrics::default());
    for hostname in &hostnames {
        let (scheme, method, headers) = (Scheme::Https, &Method::GET, &Headers::default());
        routes.find(&MatchInput { hostname, scheme, port: 443, method, path: "/a/b", query: "q=1", headers });
    }
    routes.rules.iter().for_each(|rule| _ = rule.choose_backend());
}

/// A path that has been resolved has nothing left to resolve.
pub fn path(text: &str) {
    let Ok(resolved) = path::resolve(text) else { return };
    assert_eq!(path::resolve(&resolved).ok(), Some(resolved.clone()));
    (0..4).for_each(|length| drop(path::replace_prefix(&resolved, length, &path::escape(text))));
    path::decode(&resolved);
}
