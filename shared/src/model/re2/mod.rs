//! Go's regular expressions, which cloudflared uses: which are valid, what they cost, and how the proxy compiles them.

mod cost;
mod syntax;

use regex::{Regex, RegexBuilder};

pub(crate) use syntax::SyntaxError;

/// What one expression may take in the proxy, compiled and again as a cache. Tenants share the process.
const COMPILED_BYTES: usize = 1 << 20;
const LARGE_BYTES: usize = 64 << 10;
const MOST_LARGE: usize = 32;
/// A pattern up to this [size](cost::Cost::size) compiles to little, and is not tried.
const SMALL_SIZE: usize = 150;
/// The [work](cost::Cost::work) that one route's patterns may cause, and the charge for compiling one to learn its size.
const ROUTE_WORK: usize = 16_000_000;
const TRIAL_WORK: usize = 30_000;

/// A pattern that matches `text` and nothing else.
pub fn quote(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for c in text.chars() {
        if r"\.+*?()|[]{}^$".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

pub(crate) fn check(pattern: &str) -> Result<(), SyntaxError> {
    syntax::parse(pattern).map(drop)
}

/// The pattern with the same meaning for the regex crate.
pub fn to_rust(pattern: &str) -> Result<String, SyntaxError> {
    syntax::parse(pattern).map(|parsed| parsed.translated)
}

/// The memory in which cloudflared keeps a valid pattern.
pub(crate) fn bytes_in_go(pattern: &str) -> usize {
    syntax::parse(pattern).map_or(0, |parsed| parsed.cost.bytes_in_go())
}

/// Compiles a Go pattern as the proxy does.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    let translated = to_rust(pattern).map_err(|error| error.to_string())?;
    compile_within(&translated, COMPILED_BYTES).map_err(|error| error.to_string())
}

fn compile_within(translated: &str, bytes: usize) -> Result<Regex, regex::Error> {
    RegexBuilder::new(translated).size_limit(bytes).dfa_size_limit(bytes).build()
}

/// What the patterns of one route have taken of the proxy's memory and time.
#[derive(Default)]
pub(super) struct Budget {
    large: usize,
    work: usize,
}

impl Budget {
    /// The error says why the proxy cannot take a valid pattern too. Nothing is compiled until it is paid for.
    pub(super) fn spend(&mut self, pattern: &str) -> Result<(), &'static str> {
        let Ok(syntax::Parsed { translated, cost }) = syntax::parse(pattern) else { return Ok(()) };
        let is_small = cost.size() <= SMALL_SIZE;
        let work = cost.work() + if is_small { 0 } else { TRIAL_WORK };
        if self.work + work > ROUTE_WORK {
            return Err("with it, the route's regular expressions would take the proxy too long to compile");
        }
        self.work += work;
        if is_small || compile_within(&translated, LARGE_BYTES).is_ok() {
            return Ok(());
        }
        self.large += 1;
        if self.large > MOST_LARGE {
            return Err("the proxy takes 32 regular expressions a route that compile to over 64 KiB");
        }
        let compiled = compile_within(&translated, COMPILED_BYTES);
        compiled.map(drop).map_err(|_| "its regular expression compiles to over the 1 MiB that the proxy gives one")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn matches(pattern: &str, text: &str) -> bool {
        compile(pattern).unwrap().is_match(text)
    }

    #[test]
    fn refuses_what_go_refuses() {
        let patterns = r"( ) a( (?=a) (?!a) (?<=a) (?<!a) (?x)a (?u)a (?i-) (?P<>a) * a** a+* a{2}{3} (|*) a{1001}
            a{3,2} (a{100}){11} [a [] [z-a] [[:foo:]] \p{Emoji} \p \1 \8 \C \Z \h \u0041 \x4 \x{110000} \é a\ [\b]";
        for pattern in patterns.split_whitespace() {
            assert!(check(pattern).is_err(), "{pattern}");
        }
        assert_eq!(check(&"(".repeat(1000)), Err(SyntaxError::TooDeep));
        assert_eq!(check("(abc){1000}"), Err(SyntaxError::TooLarge));
    }

    #[test]
    fn means_what_go_means() {
        for (pattern, yes, no) in [
            (r"^/\Qa.b\E$", "/a.b", "/axb"),
            (r"^/{id}$", "/{id}", "/id"),
            (r"^a{,2}$", "a{,2}", "a"),
            (r"^\d+$", "12", "١٢"),
            (r"^[a&&b]$", "&", "c"),
            (r"^[[a]$", "[", "]"),
            (r"^[]a-]+$", "]-a", "b"),
            (r"^\<\101\x42\x{43}$", "<ABC", "ABC"),
            (r"(?i)^(?P<x>a)(?<x>b)(?-i:c)$", "ABc", "ABC"),
            (r"^\p{^Greek}\PL[[:^digit:]]$", "a1b", "α1b"),
            (r"^(a{10}){100}?$", &"a".repeat(1000), "a"),
        ] {
            assert!(matches(pattern, yes) && !matches(pattern, no), "{pattern}");
        }
    }

    #[test]
    fn ignoring_case_is_refused_by_its_cost_in_any_spelling_and_before_compiling() {
        for class in
            [r"[\x00-\x{10FFFF}]", r"\p{Any}", r"[\s\S]", r"[a\PL]", r"[^a[:^digit:]]", r"[B-\x{1E942}]", r"\pL"]
        {
            assert_eq!(check(&format!("(?i){class}")), Ok(()), "{class}");
            assert_eq!(check(&class.repeat(100)), Ok(()), "{class}");
            assert_eq!(check(&format!("(?i){}", class.repeat(100))), Err(SyntaxError::TooCostly), "{class}");
        }
        assert_eq!(check(&format!("(?i){}", r"[^/]+\S.\W".repeat(55))), Ok(()));
    }

    #[test]
    fn a_routes_budget_ends_for_costly_patterns_and_leaves_room_for_plain_ones() {
        let mut budget = Budget::default();
        assert_eq!((0..1000).filter(|_| budget.spend(r"(?i)[\s\S]").is_ok()).count(), 13);
        assert!((0..128).all(|n| budget.spend(&format!("^/api/v{n}/[a-z]+$")).is_ok()));
    }

    #[test]
    fn a_pattern_that_is_not_tried_compiles_to_little() {
        for item in [".", r"\S", r"[^\x{100}]", r"(?i)k", r"\x{10000}", r"[\x{81}-\x{10FFFE}]", r"\pZ", r"(|\b)"] {
            let sizes = (1..=SMALL_SIZE).filter_map(|count| syntax::parse(&format!("(?:{item}){{{count}}}")).ok());
            let largest = sizes.take_while(|parsed| parsed.cost.size() <= SMALL_SIZE).last().unwrap();
            assert!(compile_within(&largest.translated, LARGE_BYTES * 2).is_ok(), "{item}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_accepted_compiles(pattern in r"([a1,:é^$.*+?|(){}\[\]-]|\\[dbBQEpx0.]|\(\?i|\{2\}){0,8}") {
            prop_assert_eq!(check(&pattern).is_ok(), compile(&pattern).is_ok());
        }

        #[test]
        fn quoted_text_matches_only_itself(text in "[ -~é\n]{1,8}", other in "[ -~]{1,8}") {
            let pattern = format!("^{}$", quote(&text));
            prop_assert!(matches(&pattern, &text));
            prop_assert_eq!(matches(&pattern, &other), text == other);
        }
    }
}
