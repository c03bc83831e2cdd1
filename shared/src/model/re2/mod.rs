//! Go's regular expressions, which cloudflared uses: which are valid, what they cost, and how the proxy compiles them.

mod cost;
mod syntax;

use regex_automata::meta::Config;
pub use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;

pub(crate) use syntax::SyntaxError;

// What may be spent in the proxy, which tenants share, in the units of [`cost_in_proxy`].
pub(crate) const EXPRESSION_BUDGET: usize = 8 << 20;
pub(crate) const ROUTE_BUDGET: usize = 48 << 20;
pub const TABLE_BUDGET: usize = 128 << 20;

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

/// The most bytes that a valid pattern takes in the proxy, with a charge for the time to compile it. Nothing is compiled
/// to find that out, so it can be asked of any pattern.
pub fn cost_in_proxy(pattern: &str) -> usize {
    syntax::parse(pattern).map_or(0, |parsed| parsed.cost.in_proxy())
}

/// Compiles a Go pattern as the proxy does. The engines and filters whose memory the cost does not cover are off.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    let syntax::Parsed { translated, cost } = syntax::parse(pattern).map_err(|error| error.to_string())?;
    if cost.in_proxy() > EXPRESSION_BUDGET {
        return Err(format!("it needs over {} MiB", EXPRESSION_BUDGET >> 20));
    }
    let config = Config::new()
        .which_captures(WhichCaptures::Implicit)
        .nfa_size_limit(Some(cost.in_proxy()))
        .hybrid_cache_capacity(cost.cache_bytes())
        .auto_prefilter(false)
        .onepass(false)
        .backtrack(false)
        .dfa(false);
    Regex::builder().configure(config).build(&translated).map_err(|error| error.to_string())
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

    /// What the proxy holds for a pattern once two of its threads have searched with it.
    fn held(pattern: &str) -> Option<usize> {
        let regex = compile(pattern).ok()?;
        let (mut cache, mut seed) = (regex.create_cache(), 1_u32);
        for _ in 0..20 {
            let text = String::from_iter((0..200).map(|_| {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                ['a', 'b', 'k', 'é', '中'][(seed >> 24) as usize % 5]
            }));
            regex.search_half_with(&mut cache, &text.as_str().into());
        }
        Some(regex.memory_usage() + 2 * cache.memory_usage())
    }

    #[test]
    fn the_cost_of_an_ordinary_pattern_leaves_room_for_thousands() {
        for pattern in
            ["^/api/v[0-9]+/users/[^/]+$", "^/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", r"(?i)\.(js|css)$"]
        {
            assert!(TABLE_BUDGET / cost_in_proxy(pattern) > 2000, "{pattern}: {}", cost_in_proxy(pattern));
        }
        assert!(compile(r"^/\pL{1,20}$").is_ok() && compile(r"^/\pL{1,200}$").is_err());
    }

    #[test]
    fn a_pattern_past_the_longest_that_gateway_api_allows_is_not_read() {
        assert_eq!(check(&format!("[{}]", "[:".repeat(10_000))), Err(SyntaxError::TooLong));
    }

    fn costly_pattern() -> impl Strategy<Value = String> {
        let items = r"a . \S \W \pL \PL \pZ \p{Han} [ab] [^/] [^\pL\pN] [^\x{10437}] \x{10000} [\x{81}-\x{10FFFE}] (|\b) \
            [\x{10001}-\x{10FFFE}] (a|bb|k) (?i:k) (?i:\p{Lu}) (?i:[^\x{100}-\x{1FF}]) [ab]*a[ab]{12} (((a?)?)?)";
        let item = prop::sample::select(Vec::from_iter(items.split_whitespace().filter(|item| *item != "\\")));
        let repeat = prop::sample::select(&["", "", "+", "*", "{3}", "{1,9}", "{0,60}"][..]);
        let parts =
            prop::collection::vec((item, repeat).prop_map(|(item, repeat)| format!("(?:{item}){repeat}")), 1..4);
        (parts, any::<bool>()).prop_map(|(parts, is_anchored)| parts.concat() + if is_anchored { "z$" } else { "z" })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_accepted_compiles(pattern in r"([a1,:é^$.*+?|(){}\[\]-]|\\[dbBQEpx0.]|\(\?i|\{2\}){0,8}") {
            prop_assert_eq!(check(&pattern).is_ok(), compile(&pattern).is_ok());
        }

        #[test]
        fn the_proxy_holds_no_more_than_the_cost(pattern in costly_pattern()) {
            let (held, cost) = (held(&pattern), cost_in_proxy(&pattern));
            prop_assert!(held.map_or(cost > EXPRESSION_BUDGET, |held| held <= cost), "{:?} for {}", held, cost);
        }

        #[test]
        fn quoted_text_matches_only_itself(text in "[ -~é\n]{1,8}", other in "[ -~]{1,8}") {
            let pattern = format!("^{}$", quote(&text));
            prop_assert!(matches(&pattern, &text));
            prop_assert_eq!(matches(&pattern, &other), text == other);
        }
    }
}
