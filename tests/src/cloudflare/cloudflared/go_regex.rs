//! What a Go (RE2) regex means, respelt for the regex crate.
//!
//! The two look alike and differ in the corners: Go's `\d`, `\w`, `\s` and `\b` are ASCII; it has `\Q…\E` and octal;
//! `\<`, a stray `{`, and `[` or `&&` in a class are literals; and it refuses `a**`, `\u`, `(?x)` and counts over 1,000.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};

const REPEAT_LIMIT: u64 = 1_000;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

/// Each version of a document repeats the patterns of the last. Compiling them again would slow what is benchmarked.
pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    const KEPT: usize = 4096;
    static COMPILED: LazyLock<Mutex<HashMap<String, Regex>>> = LazyLock::new(Mutex::default);
    if let Some(regex) = COMPILED.lock().get(pattern) {
        return Ok(regex.clone());
    }
    let regex = build(pattern)?;
    let mut compiled = COMPILED.lock();
    if compiled.len() >= KEPT {
        compiled.clear();
    }
    compiled.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

fn build(pattern: &str) -> Result<Regex, String> {
    let mut translator = Translator { rest: pattern, out: String::new() };
    translator.sequence()?;
    if !translator.rest.is_empty() {
        return Err("unexpected )".to_owned());
    }
    RegexBuilder::new(&translator.out).size_limit(1 << 28).nest_limit(1_000).build().map_err(|error| error.to_string())
}

type Fallible<T> = Result<T, &'static str>;

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Translator<'a> {
    /// Translates up to a `)` or the end. Returns the largest product of nested counts, which Go limits too.
    fn sequence(&mut self) -> Fallible<u64> {
        let (mut largest, mut operand, mut after_repeat) = (1, 1, false);
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            let count = self.repeat();
            match count {
                Some(_) if after_repeat => return Err("invalid nested repetition operator"),
                Some(count) => operand = count.max(1).saturating_mul(operand),
                None => operand = self.atom()?,
            }
            if operand > REPEAT_LIMIT {
                return Err("invalid repeat count");
            }
            (largest, after_repeat) = (largest.max(operand), count.is_some());
        }
        Ok(largest)
    }

    /// Copies a repetition operator, if one comes next, and returns its count.
    fn repeat(&mut self) -> Option<u64> {
        let (length, count) = if self.rest.starts_with(['*', '+', '?']) {
            (1, 1)
        } else {
            let (bounds, _) = self.rest.strip_prefix('{')?.split_once('}')?;
            let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
            let least = number(least)?;
            (bounds.len() + 2, if most.is_empty() { least } else { number(most)? })
        };
        let (operator, rest) = self.rest.split_at(length + usize::from(self.rest[length..].starts_with('?')));
        self.out.push_str(operator);
        self.rest = rest;
        Some(count)
    }

    fn atom(&mut self) -> Fallible<u64> {
        if self.named_class()? {
            return Ok(1);
        }
        if let Some((_, assertion)) = [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")]
            .into_iter()
            .find(|(go, _)| self.eat(go))
        {
            self.out.push_str(assertion);
        } else if self.eat(r"\Q") {
            let (text, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            text.chars().for_each(|c| self.literal(c));
        } else if self.eat("(") {
            return self.group();
        } else if self.eat("[") {
            self.class()?;
        } else if self.rest.starts_with(['.', '^', '$', '|']) {
            let operator = self.next()?;
            self.out.push(operator);
        } else {
            let c = self.character()?;
            self.literal(c);
        }
        Ok(1)
    }

    fn group(&mut self) -> Fallible<u64> {
        let mut flags = "";
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until('>')?;
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err("invalid named capture");
            }
        } else if self.eat("?") {
            let length = self.rest.find(|c| !"imsU-".contains(c)).unwrap_or(self.rest.len());
            (flags, self.rest) = self.rest.split_at(length);
            match self.next()? {
                ':' => {}
                ')' => {
                    self.out += &format!("(?{flags})");
                    return Ok(1);
                }
                _ => return Err("invalid or unsupported Perl syntax"),
            }
        }
        self.out += &format!("(?{flags}:");
        let largest = self.sequence()?;
        self.out.push(')');
        if self.eat(")") { Ok(largest) } else { Err("missing closing )") }
    }

    fn class(&mut self) -> Fallible<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // The first member may be a `]`.
        loop {
            self.class_member()?;
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_member(&mut self) -> Fallible<()> {
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
                return Err("invalid character class");
            }
            self.out += &format!("[:{name}:]");
            self.rest = rest;
        } else if !self.named_class()? {
            let low = self.character()?;
            self.literal(low);
            if !self.rest.starts_with("-]") && self.eat("-") {
                let high = self.character()?;
                self.out.push('-');
                self.literal(high);
            }
        }
        Ok(())
    }

    /// Translates a Perl or Unicode class, if one comes next.
    fn named_class(&mut self) -> Fallible<bool> {
        let Some(letter) = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) else { return Ok(false) };
        if !"dDwWsSpP".contains(letter) {
            return Ok(false);
        }
        self.rest = &self.rest[2..];
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            's' => r"\t\n\f\r\x20".to_owned(),
            _ if self.eat("{") => {
                negated ^= self.eat("^");
                let name = self.until('}')?;
                if name.contains(['=', ':']) {
                    return Err("invalid character class");
                }
                format!(r"\p{{{name}}}")
            }
            _ => format!(r"\p{}", self.next()?),
        };
        self.out += &format!("[{}{members}]", if negated { "^" } else { "" });
        Ok(true)
    }

    /// One character, plain or escaped.
    fn character(&mut self) -> Fallible<char> {
        const INVALID: &str = "invalid escape sequence";
        if !self.eat("\\") {
            return self.next();
        }
        let code = |digits: &str, radix| {
            let digits = Some(digits).filter(|digits| !digits.starts_with('+'));
            digits.and_then(|it| u32::from_str_radix(it, radix).ok()).and_then(char::from_u32).ok_or(INVALID)
        };
        // A lone digit other than 0 would be a back-reference.
        let octal = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        if octal > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at(octal);
            self.rest = rest;
            return code(digits, 8);
        }
        match self.next()? {
            'a' => Ok('\x07'),
            'f' => Ok('\x0c'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\x0b'),
            'x' if self.eat("{") => code(self.until('}')?, 16),
            'x' => code(&String::from_iter([self.next()?, self.next()?]), 16),
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => Ok(c),
            _ => Err(INVALID),
        }
    }

    fn literal(&mut self, c: char) {
        if c.is_ascii_alphanumeric() || c == '/' {
            self.out.push(c);
        } else {
            self.out += &format!(r"\x{{{:x}}}", u32::from(c));
        }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Fallible<char> {
        let c = self.rest.chars().next().ok_or("unexpected end")?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn until(&mut self, end: char) -> Fallible<&'a str> {
        let (taken, rest) = self.rest.split_once(end).ok_or("unexpected end")?;
        self.rest = rest;
        Ok(taken)
    }
}

/// A repeat count: digits with no leading zero.
fn number(digits: &str) -> Option<u64> {
    let well_formed = digits == "0" || !digits.is_empty() && !digits.starts_with('0');
    (well_formed && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().unwrap_or(u64::MAX))
}
