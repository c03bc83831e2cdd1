//! Which forwarding rules of a published document a request for one host can still reach.
//!
//! A rule counts as reachable unless an earlier one provably takes all its requests.

use flaregate_shared::routing::UNAVAILABLE;
use serde_json::Value;

use crate::cloudflare::{Fields, ingress_rules};

/// The second is how cfgate writes the prefix `/`.
const EVERY_PATH: [&str; 2] = ["", "^/.*$"];
const PREFIX_END: &str = "(/|$)";

/// `document` is as Cloudflare returns it.
pub fn forwarding_rules(document: &Value, host: &str) -> Vec<Fields> {
    let rules = ingress_rules(document);
    let mut earlier: Vec<String> = Vec::new();
    let mut reachable = Vec::new();
    for rule in rules.filter(|rule| matches_host(rule, host)).map(Fields::of) {
        let path = rule.text("path").to_owned();
        if !rule.text("service").starts_with("http_status:") && !earlier.iter().any(|first| shadows(first, &path)) {
            reachable.push(rule);
        }
        earlier.push(path);
    }
    reachable
}

/// Whether a rule for that very host answers 503.
pub fn denies(document: &Value, host: &str) -> bool {
    let mut rules = ingress_rules(document).map(Fields::of);
    rules.any(|rule| rule.text("hostname") == host && rule.text("service") == UNAVAILABLE)
}

pub fn matches_host(rule: &Value, host: &str) -> bool {
    match rule.get("hostname").and_then(Value::as_str).unwrap_or_default() {
        "" | "*" => true,
        wildcard if wildcard.starts_with("*.") => host.ends_with(wildcard.trim_start_matches('*')),
        exact => exact == host,
    }
}

fn shadows(first: &str, later: &str) -> bool {
    let is_below = || {
        let prefix = literal(first.strip_suffix(PREFIX_END)?)?;
        let path = literal(later.strip_suffix(PREFIX_END).or(later.strip_suffix('$'))?)?;
        path.strip_prefix(prefix).map(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    EVERY_PATH.contains(&first) || first == later || is_below() == Some(true)
}

/// What follows the `^` of a pattern, if that is plain text and escaped punctuation.
fn literal(pattern: &str) -> Option<&str> {
    let text = pattern.strip_prefix('^')?;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => _ = characters.next().filter(char::is_ascii_punctuation)?,
            '.' | '+' | '*' | '?' | '(' | ')' | '|' | '[' | ']' | '{' | '}' | '^' | '$' => return None,
            _ => {}
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DENY: &str = "http_status:503";
    const WEB: &str = "http://web";

    fn reachable(rules: &[(&str, &str, &str)]) -> usize {
        let rules =
            rules.iter().map(|(host, path, service)| json!({"hostname": host, "path": path, "service": service}));
        forwarding_rules(&json!({"ingress": rules.collect::<Vec<_>>()}), "a.example.com").len()
    }

    #[test]
    fn nothing_behind_a_denial_of_the_whole_host_is_reached() {
        for every_path in EVERY_PATH {
            assert_eq!(reachable(&[("a.example.com", every_path, DENY), ("*.example.com", "", WEB), ("", "", WEB)]), 0);
        }
    }

    #[test]
    fn a_denial_of_one_path_leaves_the_others_to_later_rules() {
        let denial = ("a.example.com", "^/admin(/|$)", DENY);
        assert_eq!(reachable(&[denial, ("", "", WEB)]), 1);
        assert_eq!(reachable(&[denial, ("b.example.com", "", WEB), ("", "", "http_status:404")]), 0);
        for (path, expected) in [
            ("^/admin(/|$)", 0),
            ("^/admin$", 0),
            (r"^/admin/a\.b(/|$)", 0),
            ("^/administrator$", 1),
            ("^/admin/?x$", 1),
            ("^/admin/a|/b$", 1),
        ] {
            assert_eq!(reachable(&[denial, ("*.example.com", path, WEB)]), expected, "{path}");
        }
    }

    #[test]
    fn a_narrower_public_rule_in_front_of_the_denial_is_reached() {
        assert_eq!(reachable(&[("a.example.com", "^/open$", WEB), ("a.example.com", "", DENY)]), 1);
        assert!(forwarding_rules(&Value::Null, "a.example.com").is_empty());
    }
}
