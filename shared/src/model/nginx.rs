//! The annotations of ingress-nginx that someone would miss, and what does their job here.

use kube::api::ObjectMeta;

use super::annotations::field_of;
use crate::{Finding, Rule};

/// The last is from before it had a prefix of its own.
const PREFIXES: [&str; 2] = ["nginx.ingress.kubernetes.io", "ingress.kubernetes.io"];
const LOGIN: &str = "remove it, and put a login in front with cfgate.io/access-policies";
const SPLIT: &str = "use one HTTPRoute with weights or header matches, behind the proxy";

/// By the start of their names. The first that fits counts.
const RESTRICTIONS: [(&[&str], &str); 3] = [
    (
        &["whitelist-source-range", "allowlist-source-range", "denylist-source-range"],
        "remove it, and name in cfgate.io/access-policies a CloudflareAccessPolicy with an ip rule",
    ),
    (&["auth-tls-"], "remove it, and name in cfgate.io/access-policies a CloudflareAccessPolicy with a service token"),
    (&["auth-", "enable-global-auth"], LOGIN),
];

/// Likewise. The others tune nginx itself, and nobody is worse off without them.
const BEHAVIOURS: [(&[&str], &str); 15] = [
    (&["rewrite-target", "x-forwarded-prefix"], "use an HTTPRoute with a URLRewrite filter, behind the proxy"),
    (&["use-regex"], "use an HTTPRoute with a RegularExpression path"),
    (&["ssl-redirect", "force-ssl-redirect"], "switch on Always Use HTTPS for the zone at Cloudflare"),
    (
        &["app-root", "permanent-redirect", "temporal-redirect", "from-to-www-redirect"],
        "use an HTTPRoute with a RequestRedirect filter, behind the proxy",
    ),
    (&["backend-protocol"], "set cfgate.io/origin-protocol: https, or use a GRPCRoute for gRPC"),
    (&["proxy-ssl-"], "set cfgate.io/origin-ssl-verify, origin-server-name and origin-ca-pool"),
    (&["upstream-vhost"], "set cfgate.io/origin-http-host-header"),
    (&["ssl-passthrough"], "set cfgate.io/origin-protocol: https, since Cloudflare always ends TLS"),
    (&["server-alias"], "add a rule for each name"),
    (&["mirror-"], "use an HTTPRoute with a RequestMirror filter, behind the proxy"),
    (&["enable-cors"], "use an HTTPRoute with a CORS filter, behind the proxy"),
    (&["affinity", "upstream-hash-by"], "keep sessions outside the pods, since requests may reach any of them"),
    (
        &["limit-", "global-rate-limit", "enable-modsecurity", "enable-owasp-core-rules"],
        "add a rate limiting or WAF rule to the zone at Cloudflare",
    ),
    (&["default-backend", "custom-http-errors"], "set spec.defaultBackend, and have the backends answer errors"),
    (
        &["custom-headers", "proxy-cookie-", "proxy-redirect-"],
        "use an HTTPRoute with a header filter behind the proxy, or have the backend set the header",
    ),
];

/// What a snippet may do and still keep nobody out.
const HARMLESS_DIRECTIVES: [&str; 9] = [
    "add_header",
    "client_max_body_size",
    "expires",
    "gzip",
    "more_clear_headers",
    "more_set_headers",
    "proxy_hide_header",
    "proxy_set_header",
    "rewrite",
];

pub(super) fn findings(metadata: &ObjectMeta) -> Vec<Finding> {
    metadata.annotations.iter().flatten().filter_map(|(key, value)| finding(key, value.trim())).collect()
}

fn finding(key: &str, value: &str) -> Option<Finding> {
    let (prefix, name) = key.split_once('/')?;
    // Other controllers have copied the names that restrict, under prefixes such as alb.ingress.kubernetes.io.
    if !prefix.ends_with(PREFIXES[1]) || asks_for_nothing(name, value) {
        return None;
    }
    let fix_in = |table: &[(&[&str], &'static str)]| {
        table.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start))).map(|(_, fix)| *fix)
    };
    let refuse = |verb: &str, fix: &str| {
        let problem = format!("it {verb} access, and flaregate cannot enforce it");
        Finding::new(Rule::NginxRestriction, field_of(key), problem, fix)
    };
    let is_snippet = name.ends_with("-snippet");
    if let Some(fix) = fix_in(&RESTRICTIONS) {
        return Some(refuse("restricts", fix));
    }
    if name == "canary" {
        let problem = "it would take all requests, and without the restrictions that it inherits in ingress-nginx";
        return Some(Finding::new(Rule::NginxRestriction, field_of(key), problem, SPLIT));
    }
    if is_snippet && !is_harmless(value) {
        return Some(refuse("may restrict", "remove it, and if it keeps anyone out, set cfgate.io/access-policies"));
    }
    let fix = if is_snippet { "use an HTTPRoute with filters, behind the proxy" } else { fix_in(&BEHAVIOURS)? };
    let problem = "flaregate does not read it, so requests are treated otherwise than in ingress-nginx";
    PREFIXES.contains(&prefix).then(|| Finding::new(Rule::NginxBehaviour, field_of(key), problem, fix))
}

fn asks_for_nothing(name: &str, value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    matches!(value.as_str(), "" | "false" | "off" | "none") || (name, value.as_str()) == ("backend-protocol", "http")
}

/// A semicolon within quotes or a comment only makes a snippet seem less harmless than it is.
fn is_harmless(snippet: &str) -> bool {
    let lines = snippet.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut directives = lines.flat_map(|line| line.split(';')).filter_map(|text| text.split_whitespace().next());
    directives.all(|directive| HARMLESS_DIRECTIVES.contains(&directive))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_restricts_is_refused_what_changes_requests_is_warned_of_and_tuning_passes() {
        let (refused, warned) = (Some(Rule::NginxRestriction), Some(Rule::NginxBehaviour));
        for (name, value, expected) in [
            ("auth-url", "https://auth.example.com", refused),
            ("auth-type", "basic", refused),
            ("auth-tls-secret", "default/ca", refused),
            ("auth-tls-verify-client", "off", None),
            ("enable-global-auth", "true", refused),
            ("enable-global-auth", "false", None),
            ("whitelist-source-range", "10.0.0.0/8", refused),
            ("allowlist-source-range", "10.0.0.0/8", refused),
            ("denylist-source-range", "192.0.2.0/24", refused),
            ("whitelist-source-range", " ", None),
            ("server-snippet", "location /metrics { deny all; }", refused),
            ("configuration-snippet", "expires 1h; return 403;", refused),
            ("configuration-snippet", "expires 1h; # for now\ndeny all;", refused),
            ("configuration-snippet", "# caching\nmore_set_headers \"A: b\";\nexpires 1h;\n", warned),
            ("canary", "true", refused),
            ("canary", "false", None),
            ("rewrite-target", "/$2", warned),
            ("backend-protocol", "HTTPS", warned),
            ("backend-protocol", "HTTP", None),
            ("ssl-redirect", "false", None),
            ("limit-rps", "5", warned),
            ("proxy-buffer-size", "16k", None),
        ] {
            for prefix in PREFIXES {
                assert_eq!(findings_of(&format!("{prefix}/{name}"), value), expected, "{prefix}/{name}: {value}");
            }
        }
        assert_eq!(findings_of("alb.ingress.kubernetes.io/auth-type", "oidc"), refused);
        assert_eq!(findings_of("alb.ingress.kubernetes.io/ssl-redirect", "443"), None);
        assert_eq!(findings_of("example.com/auth-type", "oidc"), None);
    }

    fn findings_of(key: &str, value: &str) -> Option<Rule> {
        let annotations = Some([(key.to_owned(), value.to_owned())].into());
        findings(&ObjectMeta { annotations, ..ObjectMeta::default() }).pop().map(|finding| finding.rule)
    }
}
