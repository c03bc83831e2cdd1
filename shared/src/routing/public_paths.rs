//! The rules of a document that let a protected hostname's public paths skip the JWT check.

use super::IngressRule;
use crate::Hostname;
use crate::model::path::PathMatch;
use crate::model::re2;

const FORBIDDEN: &str = "http_status:403";
/// What follows a prefix in a path that some backend would resolve upwards. cloudflared has decoded the path once, and a
/// backend may do so again, take a backslash for a slash, or cut a segment at a semicolon, a space or a null.
const DOT_SEGMENT: &str = r"/(?s:.*(?:[/\\]|%2[fF]|%5[cC]))?(?:\.|%2[eE]){1,2}(?:[/\\;?#%\x00-\x20]|$)";

/// The parts of what `path` matches that are public. A regular expression has none that a rule could spell.
pub(super) fn within<'a>(path: &'a PathMatch, public: &'a [String]) -> impl Iterator<Item = PathMatch> + 'a {
    let is_below =
        |path: &str, prefix: &str| path.strip_prefix(prefix).is_some_and(|it| it.is_empty() || it.starts_with('/'));
    public.iter().filter_map(move |public| match path {
        PathMatch::Exact(own) | PathMatch::Prefix(own) if is_below(own, public) => Some(path.clone()),
        PathMatch::Prefix(own) if is_below(public, own) => Some(PathMatch::Prefix(public.clone())),
        _ => None,
    })
}

/// Whether all that `path` matches is public.
pub(crate) fn is_public(path: &PathMatch, public: &[String]) -> bool {
    within(path, public).any(|part| part == *path)
}

/// It goes before all other rules of the hostname. A pattern cannot say "without", so these requests get a rule of their
/// own.
pub(super) fn dot_segment_rule(hostname: &Hostname, public: &[String]) -> Option<IngressRule> {
    let prefixes: Vec<String> = public.iter().map(|path| re2::quote(path)).collect();
    (!public.is_empty()).then(|| IngressRule {
        hostname: Some(hostname.to_string()),
        path: Some(format!("^(?:{}){DOT_SEGMENT}", prefixes.join("|"))),
        service: FORBIDDEN.to_owned(),
        ..IngressRule::default()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use regex::Regex;

    use super::*;

    fn takes(pattern: Option<String>, path: &str) -> bool {
        pattern.is_none_or(|pattern| Regex::new(&re2::to_rust(&pattern).unwrap()).unwrap().is_match(path))
    }

    #[test]
    fn every_spelling_of_a_dot_segment_is_caught_and_a_dot_in_a_name_is_not() {
        let rule = dot_segment_rule(&"a.example.com".parse().unwrap(), &["/a.b".into(), "/hooks".into()]).unwrap();
        for rest in [
            "..",
            ".",
            "../x",
            "x/../y",
            "..;/x",
            "x\\..\\y",
            "..\\x",
            "%2e%2E/x",
            "x%2f..%2fy",
            ".. /x",
            "\n/../x",
            "..\0",
        ] {
            assert!(takes(rule.path.clone(), &format!("/hooks/{rest}")), "{rest:?}");
        }
        for path in ["/hooks", "/hooks/a..b", "/hooks/...", "/hooks/.git", "/hooks/v1./x", "/hooksmith/..", "/axb/.."] {
            assert!(!takes(rule.path.clone(), path), "{path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_public_parts_take_just_what_both_the_match_and_a_public_path_take(
            own in "(/[ab]{1,2}){0,2}",
            is_exact: bool,
            public in prop::collection::vec("(/[ab]{1,2}){1,2}", 0..3),
            request in "(/[ab]{1,2}){1,3}",
        ) {
            let own = if is_exact { PathMatch::Exact(own) } else { PathMatch::Prefix(own) };
            let is_public = public.iter().any(|path| takes(PathMatch::Prefix(path.clone()).pattern(), &request));
            let is_opened = within(&own, &public).any(|part| takes(part.pattern(), &request));
            prop_assert_eq!(is_opened, is_public && takes(own.pattern(), &request));
        }
    }
}
