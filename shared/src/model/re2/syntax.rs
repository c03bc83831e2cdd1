//! Go's regular expression syntax, which is not quite the regex crate's.
//!
//! One pattern that Go rejects makes Cloudflare reject a tunnel's whole document, so this errs towards refusing: of
//! Unicode's scripts it knows only the common ones.

use std::fmt::Write;

use super::cost::{Class, Cost, Program};

const MOST_REPEATS: u32 = 1000;
/// Go compiles a copy for each repeat, in every connector, so a short pattern could otherwise exhaust their memory.
const LARGEST_EXPANSION: u32 = 2000;
/// Both Go and the regex crate ignore case by visiting each character of a class. This allows all of Unicode seven times.
const MOST_FOLDED: usize = 8_000_000;
/// Gateway API allows 4,096 characters.
const LONGEST_BYTES: usize = 16 << 10;
const DEEPEST_NESTING: usize = 50;
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("it is longer than {LONGEST_BYTES} bytes")]
    TooLong,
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
    #[error("it ignores case in classes of too many characters")]
    TooCostly,
    #[error("\"[\" is not closed")]
    Bracket,
    #[error("a character range runs backwards")]
    Range,
    #[error("a character class is unknown")]
    Class,
    #[error("an escape is unknown; back-references do not exist")]
    Escape,
}

/// A valid Go pattern.
pub(super) struct Parsed {
    /// The pattern with the same meaning for the regex crate.
    pub(super) translated: String,
    pub(super) cost: Cost,
}

/// Takes time in proportion to the pattern's length and its repeat counts, whatever compiling it would take.
pub(super) fn parse(pattern: &str) -> Result<Parsed, SyntaxError> {
    if pattern.len() > LONGEST_BYTES {
        return Err(SyntaxError::TooLong);
    }
    let mut parser = Parser { rest: pattern, ..Parser::default() };
    let whole = parser.alternatives(0)?;
    if !parser.rest.is_empty() {
        return Err(SyntaxError::Parentheses);
    }
    if parser.cost.folded > MOST_FOLDED {
        return Err(SyntaxError::TooCostly);
    }
    Ok(Parsed { translated: parser.output, cost: Cost { program: whole.program, ..parser.cost } })
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    output: String,
    /// Whether the flag `i` has been seen. Where it ends is not followed, which only raises the cost.
    ignores_case: bool,
    /// No `:]` is left, so there is no need to look for one again.
    lacks_class_end: bool,
    cost: Cost,
}

/// What a part of a pattern comes to once its repeat counts are multiplied out.
#[derive(Clone, Copy)]
struct Expansion {
    /// The most copies that are made of any one item in it.
    copies: u32,
    items: u32,
    program: Program,
}

impl Expansion {
    const NOTHING: Self = Self { copies: 1, items: 0, program: Program::EMPTY };

    fn item(program: Program) -> Self {
        Self { copies: 1, items: 1, program }
    }

    fn join(self, next: Self, how: fn(Program, Program) -> Program) -> Result<Self, SyntaxError> {
        let (copies, items) = (self.copies.max(next.copies), self.items + next.items);
        Self { copies, items, program: how(self.program, next.program) }.checked()
    }

    fn repeated(self, (least, most): Bounds) -> Result<Self, SyntaxError> {
        let count = most.unwrap_or(least).max(1);
        let counted = Self { copies: self.copies * count, items: self.items * count, ..self }.checked()?;
        Ok(Self { program: self.program.repeated(least, most), ..counted })
    }

    fn checked(self) -> Result<Self, SyntaxError> {
        match (self.copies > MOST_REPEATS, self.items > LARGEST_EXPANSION) {
            (true, _) => Err(SyntaxError::RepeatCount),
            (_, true) => Err(SyntaxError::TooLarge),
            _ => Ok(self),
        }
    }
}

/// The least and the most repeats.
type Bounds = (u32, Option<u32>);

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
    fn alternatives(&mut self, depth: usize) -> Result<Expansion, SyntaxError> {
        let mut whole = self.sequence(depth)?;
        while self.eat("|") {
            self.output.push('|');
            whole = Expansion { items: whole.items + 1, ..whole }.join(self.sequence(depth)?, Program::or)?;
        }
        Ok(Expansion { items: whole.items.max(1), ..whole })
    }

    fn sequence(&mut self, depth: usize) -> Result<Expansion, SyntaxError> {
        let mut whole = Expansion::NOTHING;
        while !self.rest.is_empty() && !self.rest.starts_with([')', '|']) {
            if self.repetition()?.is_some() {
                return Err(SyntaxError::Repetition);
            }
            let Some(item) = self.item(depth)? else { continue };
            let item = self.repetition()?.map_or(Ok(item), |bounds| item.repeated(bounds))?;
            whole = whole.join(item, Program::then)?;
        }
        Ok(whole)
    }

    fn repetition(&mut self) -> Result<Option<Bounds>, SyntaxError> {
        let start = self.rest;
        let short = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        let bounds = if let Some((_, bounds)) = short.into_iter().find(|(sign, _)| self.eat(sign)) {
            bounds
        } else if let Some(((least, most), rest)) = counted_repetition(self.rest) {
            if !(least..=MOST_REPEATS).contains(&most.unwrap_or(least)) {
                return Err(SyntaxError::RepeatCount);
            }
            self.rest = rest;
            (least, most)
        } else {
            return Ok(None);
        };
        self.eat("?");
        self.output.push_str(start.strip_suffix(self.rest).unwrap_or_default());
        Ok(Some(bounds))
    }

    /// None for what cannot be repeated.
    fn item(&mut self, depth: usize) -> Result<Option<Expansion>, SyntaxError> {
        if self.eat("(") {
            return self.group(depth + 1);
        }
        if self.eat("\\Q") {
            let (text, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            let whole = text.chars().try_fold(Expansion::NOTHING, |whole, c| {
                self.literal(c);
                whole.join(self.step(Class::range(c, c)), Program::then)
            })?;
            return Ok((!text.is_empty()).then_some(whole));
        }
        let anchors =
            [("^", "^"), ("\\A", "\\A"), ("$", "$"), ("\\z", "\\z"), ("\\b", "(?-u:\\b)"), ("\\B", "(?-u:\\B)")];
        if let Some((go, anchor)) = anchors.into_iter().find(|(go, _)| self.eat(go)) {
            self.output.push_str(anchor);
            self.cost.is_anchored |= matches!(go, "^" | "\\A");
            return Ok(Some(Expansion::item(Program::MARK)));
        }
        let class = if self.eat("[") {
            self.bracket()?
        } else if self.eat(".") {
            self.output.push('.');
            Class::range('\n', '\n').negated()
        } else if let Some(class) = self.escaped_class()? {
            class
        } else {
            let c = self.character()?;
            self.literal(c);
            Class::range(c, c)
        };
        Ok(Some(self.step(class)))
    }

    /// One character of a class.
    fn step(&mut self, class: Class) -> Expansion {
        Expansion::item(self.cost.add(class, self.ignores_case))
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
        let inside = self.alternatives(depth)?;
        self.output.push(')');
        // Go marks both ends of a group that captures.
        let program = Program::MARK.then(inside.program).then(Program::MARK);
        if self.eat(")") { Ok(Some(Expansion { program, ..inside })) } else { Err(SyntaxError::Parentheses) }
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
        self.ignores_case |= set.contains('i');
        let cleared: String = "imsU".chars().filter(|flag| off.contains(*flag)).collect();
        Ok(if cleared.is_empty() { set } else { format!("{set}-{cleared}") })
    }

    fn bracket(&mut self) -> Result<Class, SyntaxError> {
        let is_negated = self.eat("^");
        self.output.push_str(if is_negated { "[^" } else { "[" });
        let mut class = Class::default();
        // A bracket in first place is a member, not the end.
        loop {
            let member = if let Some(posix) = self.posix_class()? { Some(posix) } else { self.escaped_class()? };
            class = class.with(member.map_or_else(|| self.range(), Ok)?);
            if self.eat("]") {
                self.output.push(']');
                return Ok(if is_negated { class.negated() } else { class });
            }
        }
    }

    fn range(&mut self) -> Result<Class, SyntaxError> {
        let low = self.character()?;
        self.literal(low);
        if self.rest.starts_with("-]") || !self.eat("-") {
            return Ok(Class::range(low, low));
        }
        let high = self.character()?;
        self.output.push('-');
        self.literal(high);
        if high < low { Err(SyntaxError::Range) } else { Ok(Class::range(low, high)) }
    }

    fn posix_class(&mut self) -> Result<Option<Class>, SyntaxError> {
        let Some(inside) = self.rest.strip_prefix("[:").filter(|_| !self.lacks_class_end) else { return Ok(None) };
        let Some((written, rest)) = inside.split_once(":]") else {
            self.lacks_class_end = true;
            return Ok(None);
        };
        let name = written.strip_prefix('^').unwrap_or(written);
        POSIX_CLASSES.split(' ').find(|known| *known == name).ok_or(SyntaxError::Class)?;
        self.output.push_str(&format!("[:{written}:]"));
        self.rest = rest;
        Ok(Some(if name == written { Class::ASCII } else { Class::ASCII.negated() }))
    }

    fn escaped_class(&mut self) -> Result<Option<Class>, SyntaxError> {
        // In Go these are ASCII only.
        for (own, other, members) in
            [("\\d", "\\D", "0-9"), ("\\w", "\\W", "0-9A-Za-z_"), ("\\s", "\\S", "\\t\\n\\f\\r ")]
        {
            let is_negated = self.eat(other);
            if is_negated || self.eat(own) {
                self.output.extend([if is_negated { "[^" } else { "[" }, members, "]"]);
                return Ok(Some(if is_negated { Class::ASCII.negated() } else { Class::ASCII }));
            }
        }
        let is_capital = self.eat("\\P");
        if !is_capital && !self.eat("\\p") {
            return Ok(None);
        }
        let braced = self.eat("{");
        let (written, rest) =
            if braced { self.rest.split_once('}') } else { self.rest.split_at_checked(1) }.ok_or(SyntaxError::Class)?;
        let name = written.strip_prefix('^').unwrap_or(written);
        let (class, is_negated) = (Class::unicode(name).ok_or(SyntaxError::Class)?, is_capital == (name == written));
        self.output.push_str(&format!("\\{}{{{name}}}", if is_negated { 'P' } else { 'p' }));
        self.rest = rest;
        Ok(Some(if is_negated { class.negated() } else { class }))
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

/// Reads `{n}`, `{n,}` or `{n,m}` as its bounds and what follows. To Go, any other brace is a literal.
fn counted_repetition(text: &str) -> Option<(Bounds, &str)> {
    let number = |digits: &str| {
        let plain = digits == "0" || (!digits.is_empty() && !digits.starts_with('0'));
        (plain && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().unwrap_or(u32::MAX))
    };
    let (bounds, rest) = text.strip_prefix('{')?.split_once('}')?;
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, bounds));
    Some(((number(least)?, if most.is_empty() { None } else { Some(number(most)?) }), rest))
}
