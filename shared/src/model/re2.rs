//! Go's regular expression syntax, which cloudflared uses and which is not quite the regex crate's.
//!
//! One pattern that Go rejects makes Cloudflare reject a tunnel's whole document, so this errs towards refusing: of
//! Unicode's scripts it knows only the common ones.

use std::fmt::Write;

use regex::{Regex, RegexBuilder};

/// What one expression may take in the proxy, compiled and again as a cache. Tenants share the process.
const COMPILED_BYTES: usize = 1 << 20;
const LARGE_BYTES: usize = 64 << 10;
const MOST_LARGE: usize = 32;
const MOST_REPEATS: u32 = 1000;
/// Go compiles a copy for each repeat, in every connector, so a short pattern could otherwise exhaust their memory.
const LARGEST_EXPANSION: u32 = 2000;
const DEEPEST_NESTING: usize = 50;
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
const UNICODE_CLASSES: &str = "Any C Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm \
    So Z Zl Zp Zs Arabic Armenian Bengali Common Cyrillic Devanagari Ethiopic Georgian Greek Han Hangul Hebrew Hiragana \
    Katakana Khmer Latin Tamil Thai";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("parentheses do not pair up")]
    Parentheses,
    #[error("groups nest more than {DEEPEST_NESTING} deep")]
    TooDeep,
    #[error("\"(?\" starts no known group; look-ahead and look-behind do not exist")]
    Group,
    #[error("a repetition has nothing to repeat, or follows another")]
    Repetition,
    #[error("a repeat count runs backwards or exceeds {MOST_REPEATS}")]
    RepeatCount,
    #[error("its repeat counts expand it to more than {LARGEST_EXPANSION} items")]
    TooLarge,
    #[error("\"[\" is not closed")]
    Bracket,
    #[error("a character range runs backwards")]
    Range,
    #[error("a character class is unknown")]
    Class,
    #[error("an escape is unknown; back-references do not exist")]
    Escape,
}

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

/// Checks a Go pattern, and gives the pattern with the same meaning for the regex crate.
pub fn to_rust(pattern: &str) -> Result<String, SyntaxError> {
    let mut parser = Parser { rest: pattern, output: String::new() };
    parser.sequence(0)?;
    if parser.rest.is_empty() { Ok(parser.output) } else { Err(SyntaxError::Parentheses) }
}

/// Compiles a Go pattern as the proxy does.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    compile_within(pattern, COMPILED_BYTES)
}

fn compile_within(pattern: &str, bytes: usize) -> Result<Regex, String> {
    let translated = to_rust(pattern).map_err(|error| error.to_string())?;
    RegexBuilder::new(&translated).size_limit(bytes).dfa_size_limit(bytes).build().map_err(|error| error.to_string())
}

/// What the patterns of one route have taken of the proxy's memory, and of the time to find that out.
#[derive(Default)]
pub struct Budget {
    large: usize,
}

impl Budget {
    /// The error says why the proxy cannot take a valid pattern too.
    pub fn spend(&mut self, pattern: &str) -> Result<(), String> {
        // Only repeat counts and Unicode classes make a pattern large.
        if !["{", "\\p", "\\P"].iter().any(|costly| pattern.contains(costly))
            || compile_within(pattern, LARGE_BYTES).is_ok()
        {
            return Ok(());
        }
        self.large += 1;
        if self.large > MOST_LARGE {
            return Err(format!(
                "the proxy takes {MOST_LARGE} regular expressions a route that compile to over 64 KiB"
            ));
        }
        compile(pattern)
            .map(drop)
            .map_err(|_| "its regular expression compiles to over the 1 MiB that the proxy gives one".into())
    }
}

struct Parser<'a> {
    rest: &'a str,
    output: String,
}

/// What a part of a pattern comes to once its repeat counts are multiplied out.
#[derive(Clone, Copy)]
struct Expansion {
    /// The most copies that are made of any one item in it.
    copies: u32,
    items: u32,
}

const ONE: Expansion = Expansion { copies: 1, items: 1 };

impl Parser<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn literal(&mut self, c: char) {
        // Writing to a String cannot fail.
        let _ = write!(self.output, "\\x{{{:x}}}", u32::from(c));
    }

    /// Reads up to a closing parenthesis.
    fn sequence(&mut self, depth: usize) -> Result<Expansion, SyntaxError> {
        let mut whole = Expansion { copies: 1, items: 0 };
        // The last item, while it may still be repeated.
        let mut repeatable: Option<Expansion> = None;
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            let added = if let Some(count) = self.repetition()? {
                let last = repeatable.take().ok_or(SyntaxError::Repetition)?;
                Expansion { copies: last.copies * count, items: last.items * (count - 1) }
            } else {
                repeatable = self.item(depth)?;
                repeatable.unwrap_or(ONE)
            };
            whole = Expansion { copies: whole.copies.max(added.copies), items: whole.items + added.items };
            if whole.copies > MOST_REPEATS {
                return Err(SyntaxError::RepeatCount);
            }
            if whole.items > LARGEST_EXPANSION {
                return Err(SyntaxError::TooLarge);
            }
        }
        Ok(Expansion { items: whole.items.max(1), ..whole })
    }

    fn repetition(&mut self) -> Result<Option<u32>, SyntaxError> {
        let start = self.rest;
        let count = if self.eat("*") || self.eat("+") || self.eat("?") {
            1
        } else if let Some((least, most, rest)) = counted_repetition(self.rest) {
            if least > most || most > MOST_REPEATS {
                return Err(SyntaxError::RepeatCount);
            }
            self.rest = rest;
            most.max(1)
        } else {
            return Ok(None);
        };
        self.eat("?");
        self.output.push_str(start.strip_suffix(self.rest).unwrap_or_default());
        Ok(Some(count))
    }

    fn item(&mut self, depth: usize) -> Result<Option<Expansion>, SyntaxError> {
        if self.eat("\\Q") {
            let (text, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            text.chars().for_each(|c| self.literal(c));
            self.rest = rest;
            return Ok(u32::try_from(text.len())
                .ok()
                .filter(|items| *items > 0)
                .map(|items| Expansion { items, ..ONE }));
        }
        let anchors = [("\\A", "\\A"), ("\\z", "\\z"), ("\\b", "(?-u:\\b)"), ("\\B", "(?-u:\\B)")];
        if let Some((_, anchor)) = anchors.iter().find(|(go, _)| self.eat(go)) {
            self.output.push_str(anchor);
        } else if self.eat("(") {
            return self.group(depth + 1);
        } else if self.eat("|") {
            self.output.push('|');
            return Ok(None);
        } else if self.eat("[") {
            self.bracket()?;
        } else if let Some(special) = [".", "^", "$"].iter().find(|special| self.eat(special)) {
            self.output.push_str(special);
        } else if !self.escaped_class()? {
            let c = self.character()?;
            self.literal(c);
        }
        Ok(Some(ONE))
    }

    fn group(&mut self, depth: usize) -> Result<Option<Expansion>, SyntaxError> {
        if depth > DEEPEST_NESTING {
            return Err(SyntaxError::TooDeep);
        }
        let mut flags = String::new();
        if self.eat("?P<") || self.eat("?<") {
            let (name, rest) = self.rest.split_once('>').ok_or(SyntaxError::Group)?;
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(SyntaxError::Group);
            }
            self.rest = rest;
        } else if self.eat("?") {
            flags = self.flags()?;
            if self.eat(")") && !flags.is_empty() {
                self.output.push_str(&format!("(?{flags})"));
                return Ok(None);
            }
            if !self.eat(":") {
                return Err(SyntaxError::Group);
            }
        }
        self.output.push_str(&format!("(?{flags}:"));
        let inside = self.sequence(depth)?;
        self.output.push(')');
        if self.eat(")") { Ok(Some(inside)) } else { Err(SyntaxError::Parentheses) }
    }

    /// Reads flags such as `is-m`, and gives them with each letter once.
    fn flags(&mut self) -> Result<String, SyntaxError> {
        let rest = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
        let written = self.rest.strip_suffix(rest).unwrap_or_default();
        let (on, off) = written.split_once('-').unwrap_or((written, ""));
        if written.ends_with('-') || off.contains('-') || rest.starts_with(')') && written.is_empty() {
            return Err(SyntaxError::Group);
        }
        self.rest = rest;
        let set: String = "imsU".chars().filter(|flag| on.contains(*flag) && !off.contains(*flag)).collect();
        let cleared: String = "imsU".chars().filter(|flag| off.contains(*flag)).collect();
        Ok(if cleared.is_empty() { set } else { format!("{set}-{cleared}") })
    }

    fn bracket(&mut self) -> Result<(), SyntaxError> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.output.push_str(opening);
        // A bracket in first place is a member, not the end.
        loop {
            if self.rest.is_empty() {
                return Err(SyntaxError::Bracket);
            }
            if !self.posix_class()? && !self.escaped_class()? {
                self.range()?;
            }
            if self.eat("]") {
                self.output.push(']');
                return Ok(());
            }
        }
    }

    fn range(&mut self) -> Result<(), SyntaxError> {
        let low = self.character()?;
        self.literal(low);
        if !self.rest.starts_with("-]") && self.eat("-") {
            let high = self.character()?;
            if high < low {
                return Err(SyntaxError::Range);
            }
            self.output.push('-');
            self.literal(high);
        }
        Ok(())
    }

    fn posix_class(&mut self) -> Result<bool, SyntaxError> {
        let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        known_class(POSIX_CLASSES, name.strip_prefix('^').unwrap_or(name))?;
        self.output.push_str(&format!("[:{name}:]"));
        self.rest = rest;
        Ok(true)
    }

    fn escaped_class(&mut self) -> Result<bool, SyntaxError> {
        // In Go these are ASCII only.
        let perl = [
            ("\\d", "[0-9]"),
            ("\\D", "[^0-9]"),
            ("\\w", "[0-9A-Za-z_]"),
            ("\\W", "[^0-9A-Za-z_]"),
            ("\\s", "[\\t\\n\\f\\r ]"),
            ("\\S", "[^\\t\\n\\f\\r ]"),
        ];
        if let Some((_, class)) = perl.iter().find(|(go, _)| self.eat(go)) {
            self.output.push_str(class);
            return Ok(true);
        }
        let negated = self.eat("\\P");
        if !negated && !self.eat("\\p") {
            return Ok(false);
        }
        let braced = self.eat("{");
        let (written, rest) =
            if braced { self.rest.split_once('}') } else { self.rest.split_at_checked(1) }.ok_or(SyntaxError::Class)?;
        let name = written.strip_prefix('^').unwrap_or(written);
        known_class(UNICODE_CLASSES, name)?;
        self.output.push_str(&format!("\\{}{{{name}}}", if negated == (name == written) { 'P' } else { 'p' }));
        self.rest = rest;
        Ok(true)
    }

    /// Reads one literal character, escaped or not.
    fn character(&mut self) -> Result<char, SyntaxError> {
        if !self.eat("\\") {
            return self.next().ok_or(SyntaxError::Bracket);
        }
        let octal_digits = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        let escaped = if octal_digits > 1 || self.rest.starts_with('0') {
            self.code_point(self.rest.split_at_checked(octal_digits), 8)
        } else if self.eat("x{") {
            self.code_point(self.rest.split_once('}'), 16)
        } else if self.eat("x") {
            self.code_point(self.rest.split_at_checked(2), 16)
        } else {
            self.next().and_then(|c| match c {
                'a' => Some('\x07'),
                'f' => Some('\x0c'),
                'n' => Some('\n'),
                'r' => Some('\r'),
                't' => Some('\t'),
                'v' => Some('\x0b'),
                _ => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c),
            })
        };
        escaped.ok_or(SyntaxError::Escape)
    }

    fn code_point(&mut self, split: Option<(&str, &str)>, radix: u32) -> Option<char> {
        let (digits, rest) = split.filter(|(digits, _)| digits.chars().all(|c| c.is_digit(radix)))?;
        self.rest = self.rest.get(self.rest.len() - rest.len()..)?;
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }
}

fn known_class(names: &str, name: &str) -> Result<(), SyntaxError> {
    names.split(' ').any(|known| known == name).then_some(()).ok_or(SyntaxError::Class)
}

/// Reads `{n}`, `{n,}` or `{n,m}` as its bounds and what follows. To Go, any other brace is a literal.
fn counted_repetition(text: &str) -> Option<(u32, u32, &str)> {
    let number = |digits: &str| {
        let plain = digits == "0" || (!digits.is_empty() && !digits.starts_with('0'));
        (plain && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().unwrap_or(u32::MAX))
    };
    let (bounds, rest) = text.strip_prefix('{')?.split_once('}')?;
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
    let least = number(least)?;
    Some((least, if most.is_empty() { least } else { number(most)? }, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;
    use crate::testing::seeded;

    fn matches(pattern: &str, text: &str) -> bool {
        Regex::new(&to_rust(pattern).unwrap()).unwrap().is_match(text)
    }

    #[test]
    fn refuses_what_go_refuses() {
        let patterns = r"( ) a( (?=a) (?!a) (?<=a) (?<!a) (?x)a (?u)a (?i-) (?P<>a) * a** a+* a{2}{3} (|*) a{1001}
            a{3,2} (a{100}){11} [a [] [z-a] [[:foo:]] \p{Emoji} \p \1 \8 \C \Z \h \u0041 \x4 \x{110000} \é a\ [\b]";
        for pattern in patterns.split_whitespace() {
            assert!(to_rust(pattern).is_err(), "{pattern}");
        }
        assert_eq!(to_rust(&"(".repeat(1000)), Err(SyntaxError::TooDeep));
        assert_eq!(to_rust("(abc){1000}"), Err(SyntaxError::TooLarge));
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

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_accepted_compiles(pattern in r"([a1,:é^$.*+?|(){}\[\]-]|\\[dbBQEpx0.]|\(\?i|\{2\}){0,8}") {
            if let Ok(translated) = to_rust(&pattern) {
                prop_assert!(Regex::new(&translated).is_ok(), "{pattern} became {translated}");
            }
        }

        #[test]
        fn quoted_text_matches_only_itself(text in "[ -~é\n]{1,8}", other in "[ -~]{1,8}") {
            let pattern = format!("^{}$", quote(&text));
            prop_assert!(matches(&pattern, &text));
            prop_assert_eq!(matches(&pattern, &other), text == other);
        }
    }
}
