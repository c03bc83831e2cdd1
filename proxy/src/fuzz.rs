//! What `tests/fuzz` calls.

use flaregate_shared::proxy::{Scheme, Table};
use flaregate_shared::runtime::install_crypto_provider;
use http::Method;

use crate::http1::{parse_request, parse_response, request_head, response_head};
use crate::message::{Headers, Received, hop, path};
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

/// Whatever is taken for a message is sent on as one that the proxy itself reads alike.
pub fn http1(text: &str) {
    if let Ok(Some(((request, shape), _))) = parse_request(text.as_bytes())
        && let Ok((_, head)) = Received::begin(request, false)
    {
        let sent = request_head(&head, shape.framing);
        let again = parse_request(&sent)
            .ok()
            .flatten()
            .map(|((it, shape), length)| (it.uri.to_string(), shape.framing, length));
        assert_eq!(again, Some((head.target.to_string(), shape.framing, sent.len())));
    }
    if let Ok(Some((mut response, _))) = parse_response(text.as_bytes(), &Method::GET) {
        hop::strip(&mut response.headers);
        let sent = response_head(response.status, &response.headers, response.body.framing);
        let again = parse_response(&sent, &Method::GET).ok().flatten().map(|(it, length)| (it.body.framing, length));
        assert_eq!(again, Some((response.body.framing, sent.len())));
    }
}

/// A path that has been resolved has nothing left to resolve.
pub fn path(text: &str) {
    let Ok(resolved) = path::resolve(text) else { return };
    assert_eq!(path::resolve(&resolved).ok(), Some(resolved.clone()));
    (0..4).for_each(|length| drop(path::replace_prefix(&resolved, length, &path::escape(text))));
    path::decode(&resolved);
}
