//! Which record, ingress rule and Access application a request meets, given what Cloudflare has.

use flaregate_shared::Hostname;
use flaregate_shared::model::matching::Match;
use flaregate_shared::model::re2;
use flaregate_shared::routing::{Action, Entry};
use regex::Regex;
use serde_json::Value;

use crate::cloudflare::{DnsRecord, Fields, RemoteApplication};

/// The address record or CNAME that answers for `host`. Any record at a nearer name stops a wildcard.
pub fn record<'a>(records: &'a [DnsRecord], host: &Hostname) -> Option<&'a DnsRecord> {
    let exists = |name: &str| records.iter().any(|record| record.name == name);
    let at = |name: &str| {
        records.iter().find(|record| record.name == name && matches!(&*record.kind, "A" | "AAAA" | "CNAME"))
    };
    if exists(host.as_str()) {
        return at(host.as_str());
    }
    let nearest = host
        .wildcards()
        .find(|wildcard| exists(wildcard.as_str()) || exists(wildcard.as_str().trim_start_matches("*.")))?;
    at(nearest.as_str())
}

/// The first rule of a document that takes the request, and its position. `path` is decoded.
pub fn rule<'a>(document: &'a Value, host: &Hostname, path: &str) -> Option<(usize, &'a Value)> {
    let mut rules = document.get("ingress")?.as_array()?.iter().enumerate();
    rules.find(|(_, rule)| {
        crate::access::reach::matches_host(rule, host.as_str())
            && matches_path(rule.get("path").and_then(Value::as_str), path)
    })
}

/// Whether an entry matches a GET without headers or a query.
pub fn takes(entry: &Entry<'_>, host: &Hostname, path: &str) -> bool {
    let labels = entry.route.labels_of(&entry.hostname).filter(|_| matches!(entry.action, Action::Proxy { .. }));
    // Without the proxy, a denial stands for its match whatever the other conditions are.
    (is_plain(entry.matched) || entry.action == Action::Unavailable)
        && entry.hostname.covers(host)
        && labels.is_none_or(|labels| labels == host.labels())
        && matches_path(entry.path.pattern().as_deref(), path)
}

/// The same for a match alone, whatever its hostname.
pub fn matches(matched: &Match, path: &str) -> bool {
    is_plain(matched) && matched.path.as_ref().is_some_and(|own| matches_path(own.pattern().as_deref(), path))
}

fn is_plain(Match { method, headers, query, .. }: &Match) -> bool {
    method.as_deref().is_none_or(|method| method == "GET") && headers.is_empty() && query.is_empty()
}

fn matches_path(pattern: Option<&str>, path: &str) -> bool {
    pattern.is_none_or(|pattern| {
        re2::to_rust(pattern).is_ok_and(|pattern| Regex::new(&pattern).is_ok_and(|regex| regex.is_match(path)))
    })
}

/// The most specific application over the request, which alone decides, and its destination that matches.
pub fn application<'a>(
    applications: &'a [RemoteApplication],
    host: &Hostname,
    path: &str,
) -> Option<(&'a RemoteApplication, String)> {
    let destinations = applications.iter().flat_map(|application| {
        let listed = application
            .fields
            .list("destinations")
            .iter()
            .map(|destination| Fields::of(destination).text("uri").to_owned());
        listed.chain([application.fields.text("domain").to_owned()]).map(move |uri| (application, uri))
    });
    let covering = destinations.filter(|(_, uri)| covers(uri, host, path));
    covering.max_by_key(|(_, uri)| (!uri.split('/').next().unwrap_or_default().contains('*'), uri.len()))
}

/// In a host, `*` stays within one label; in a path it may span segments. A path covers all that is below it.
pub fn covers(uri: &str, host: &Hostname, path: &str) -> bool {
    let glob = |text: &str, star: &str| text.split('*').map(regex::escape).collect::<Vec<_>>().join(star);
    let (own_host, own_path) = uri.split_once('/').unwrap_or((uri, ""));
    // `status` asks this for each hostname of each application, and compiling is slow.
    if !own_host.contains('*') && !own_host.eq_ignore_ascii_case(host.as_str()) {
        return false;
    }
    let below = match own_path.trim_end_matches('/') {
        "" => String::new(),
        own_path => format!("/{}", glob(own_path, ".*")),
    };
    let pattern = format!("(?s)^{}{below}(/|$)", glob(&own_host.to_lowercase(), "[^./]*"));
    !own_host.is_empty() && Regex::new(&pattern).is_ok_and(|regex| regex.is_match(&format!("{host}{path}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn host(name: &str) -> Hostname {
        name.parse().unwrap()
    }

    #[test]
    fn a_wildcard_record_answers_unless_a_nearer_name_exists() {
        let records: Vec<DnsRecord> = [("CNAME", "*.example.com"), ("TXT", "txt.example.com"), ("A", "a.example.com")]
            .map(|(kind, name)| serde_json::from_value(json!({"id": "1", "type": kind, "name": name})).unwrap())
            .into();
        let found = |name| record(&records, &host(name)).map(|found| found.name.as_str());
        assert_eq!(["x.y.example.com", "a.example.com"].map(found), [Some("*.example.com"), Some("a.example.com")]);
        assert_eq!(["txt.example.com", "x.a.example.com", "example.com"].map(found), [None; 3]);
    }

    #[test]
    fn the_most_specific_application_decides() {
        let applications: Vec<RemoteApplication> =
            ["*.example.com/admin/keys", "a.example.com", "a.example.com/admin", "b.example.com/x/*"]
                .map(|domain| serde_json::from_value(json!({"id": "1", "domain": domain})).unwrap())
                .into();
        let found = |name, path| application(&applications, &host(name), path).map(|(_, uri)| uri);
        assert_eq!(found("a.example.com", "/admin/keys").unwrap(), "a.example.com/admin");
        assert_eq!(found("a.example.com", "/administrator").unwrap(), "a.example.com");
        assert_eq!(found("b.example.com", "/x/y/z").unwrap(), "b.example.com/x/*");
        assert_eq!([found("b.example.com", "/x"), found("x.c.example.com", "/admin/keys")], [None, None]);
    }
}
