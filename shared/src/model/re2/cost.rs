//! What a pattern costs once it is compiled, worked out while it is parsed. Every figure errs upwards.
//!
//! Go compiles a pattern to instructions, with a copy for each repeat. If the pattern is anchored, it also builds a
//! "one-pass" program, in which each instruction has its own list of the character ranges that may come next. Those
//! lists are why `^[\pL\pN]{1,255}$` takes megabytes.
//!
//! The proxy compiles it to two automata over bytes, one for each direction, in which a class is a tree of transitions.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_syntax::hir::{self, HirKind};
use regex_syntax::utf8::Utf8Sequences;

const UNICODE_CLASSES: &str = "Any C Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm \
    So Z Zl Zp Zs Arabic Armenian Bengali Common Cyrillic Devanagari Ethiopic Georgian Greek Han Hangul Hebrew Hiragana \
    Katakana Khmer Latin Tamil Thai";
const ALL_CHARACTERS: usize = char::MAX as usize + 1;
/// The most ranges that the other cases of a class's characters add to it.
const CASE_RANGES: usize = 200;

// Go's sizes in bytes, with the room that its slices take to grow. `bench connector-memory` checks them.
const PATTERN_BYTES: usize = 512;
const INSTRUCTION_BYTES: usize = 80;
const RANGE_BYTES: usize = 16;
const ONE_PASS_INSTRUCTION_BYTES: usize = 96;
const ONE_PASS_RANGE_BYTES: usize = 17;

// The proxy's sizes in bytes, for both automata. A property test checks them.
const STATE_BYTES: usize = 64;
const TRANSITION_BYTES: usize = 36;
const ENGINE_BYTES: usize = 8 << 10;
const LEAST_CACHE_BYTES: usize = 12 << 10;
/// The transitions that take any character beyond ASCII.
const ANY_TRANSITIONS: usize = 26;

/// A set of characters, by its size.
#[derive(Clone, Copy, Default)]
pub(super) struct Class {
    ranges: usize,
    characters: usize,
    /// The characters to visit if case is ignored. Negation comes after that, and adds none.
    folded: usize,
    /// The transitions that take its characters, and at most how many take all others.
    transitions: [usize; 2],
}

/// One for each byte of each form that the range has in UTF-8.
fn transitions(low: char, high: char) -> usize {
    Utf8Sequences::new(low, high).map(|sequence| sequence.len()).sum()
}

impl Class {
    /// Any of Perl's and POSIX's classes.
    pub(super) const ASCII: Self = Self { ranges: 4, characters: 2, folded: 128, transitions: [4, 4] };

    pub(super) fn range(low: char, high: char) -> Self {
        let characters = high as usize - low as usize + 1;
        let own = if high.is_ascii() {
            [1, 1]
        } else {
            [transitions(low, high), transitions('\0', low) + transitions(high, char::MAX)]
        };
        Self { ranges: 1, characters, folded: characters, transitions: own }
    }

    pub(super) fn unicode(name: &str) -> Option<Self> {
        static KNOWN: LazyLock<HashMap<&str, Class>> = LazyLock::new(|| {
            let measure = |name| match regex_syntax::parse(&format!(r"\p{{{name}}}")).map(hir::Hir::into_kind) {
                Ok(HirKind::Class(hir::Class::Unicode(mut class))) => {
                    let sum = |class: &hir::ClassUnicode| {
                        class
                            .iter()
                            .map(|range| Class::range(range.start(), range.end()))
                            .fold(Class::default(), Class::with)
                    };
                    let own = sum(&class);
                    class.negate();
                    Class { transitions: [own.transitions[0], sum(&class).transitions[0]], ..own }
                }
                _ => Class::range('a', 'a'),
            };
            UNICODE_CLASSES.split(' ').map(|name| (name, measure(name))).collect()
        });
        KNOWN.get(name).copied()
    }

    pub(super) fn with(self, member: Self) -> Self {
        Self {
            ranges: self.ranges + member.ranges,
            characters: self.characters + member.characters,
            folded: self.folded + member.folded.max(member.characters),
            transitions: [0, 1].map(|side| self.transitions[side] + member.transitions[side]),
        }
    }

    pub(super) fn negated(self) -> Self {
        let [own, others] = self.transitions;
        Self {
            ranges: self.ranges + 1,
            characters: ALL_CHARACTERS,
            transitions: [others + ANY_TRANSITIONS + 1, own],
            ..self
        }
    }
}

/// A part of a compiled pattern.
#[derive(Clone, Copy, Default)]
pub(super) struct Program {
    instructions: usize,
    /// In the proxy.
    transitions: usize,
    /// The ranges in the lists of all its one-pass instructions, without those that come from what follows it.
    listed: usize,
    /// The ranges of the characters with which a match can begin.
    first: usize,
    /// Whether every match takes a character.
    consumes: bool,
    /// The instructions from which its end is reached without taking one. They list what follows it too.
    open: usize,
}

impl Program {
    pub(super) const EMPTY: Self =
        Self { instructions: 0, transitions: 0, listed: 0, first: 0, consumes: false, open: 0 };
    /// An instruction that takes no character, such as an anchor.
    pub(super) const MARK: Self = Self { instructions: 1, open: 1, ..Self::EMPTY };

    pub(super) fn then(self, next: Self) -> Self {
        Self {
            instructions: self.instructions + next.instructions,
            transitions: self.transitions + next.transitions,
            listed: self.listed + next.listed + self.open * next.first,
            first: self.first + if self.consumes { 0 } else { next.first },
            consumes: self.consumes || next.consumes,
            open: next.open + if next.consumes { 0 } else { self.open },
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        let (first, consumes) = (self.first + other.first, self.consumes && other.consumes);
        Self {
            instructions: self.instructions + other.instructions + 1,
            transitions: self.transitions + other.transitions,
            listed: self.listed + other.listed + first,
            first,
            consumes,
            open: self.open + other.open + usize::from(!consumes),
        }
    }

    /// As Go spells it out: `x{2,4}` is `xx(x(x)?)?`, and `x{2,}` is `xx` and a branch back.
    pub(super) fn repeated(self, least: u32, most: Option<u32>) -> Self {
        let branch_back = Self { listed: self.first, first: self.first, ..Self::MARK };
        let tail = match most {
            Some(most) => (least..most).fold(Self::EMPTY, |tail, _| self.then(tail).or(Self::EMPTY)),
            None if least == 0 => self.then(branch_back).or(Self::EMPTY),
            None => branch_back,
        };
        (0..least).fold(tail, |tail, _| self.then(tail))
    }
}

/// A whole pattern.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) program: Program,
    pub(super) is_anchored: bool,
    /// The ranges of its classes as they are written. Repeats share them.
    pub(super) ranges: usize,
    /// The characters that are visited to ignore their case.
    pub(super) folded: usize,
}

impl Cost {
    /// Counts a class, and gives the instruction that takes one of its characters.
    pub(super) fn add(&mut self, class: Class, ignores_case: bool) -> Program {
        let folded = if ignores_case { class.folded } else { 0 };
        // In ASCII, a range gains its other case and at most the Kelvin sign and the long s.
        let ranges = class.ranges + if folded <= 512 { 3 * class.ranges.min(folded) } else { CASE_RANGES };
        (self.ranges, self.folded) = (self.ranges + ranges, self.folded + folded);
        let [own, _] = class.transitions;
        // Of ASCII, only k and s have a case beyond it. In other alphabets, the cases may alternate.
        let other_cases = if own <= 2 * class.ranges + ANY_TRANSITIONS && folded <= 512 {
            8 * class.ranges.min(folded)
        } else {
            4 * CASE_RANGES.min(4 * folded)
        };
        Program {
            instructions: 1,
            transitions: own + other_cases,
            listed: ranges,
            first: ranges,
            consumes: true,
            open: 0,
        }
    }

    /// What Go keeps of it.
    pub(super) fn bytes_in_go(self) -> usize {
        let Program { instructions, listed, .. } = self.program;
        let one_pass = instructions * ONE_PASS_INSTRUCTION_BYTES + listed * ONE_PASS_RANGE_BYTES;
        let plain = PATTERN_BYTES + instructions * INSTRUCTION_BYTES + self.ranges * RANGE_BYTES;
        plain + if self.is_anchored { one_pass } else { 0 }
    }

    fn automata_bytes(self) -> usize {
        self.program.instructions * STATE_BYTES + self.program.transitions * TRANSITION_BYTES
    }

    /// What a thread of the proxy may keep of the states that its searches have met. With less it searches more slowly.
    pub(super) fn cache_bytes(self) -> usize {
        LEAST_CACHE_BYTES + self.automata_bytes() / 4
    }

    /// With the scratch space of two threads; four at most double it. Visiting a character to ignore its case counts as a byte.
    pub(super) fn in_proxy(self) -> usize {
        ENGINE_BYTES
            + self.automata_bytes()
            + 2 * (self.cache_bytes() + self.automata_bytes())
            + self.folded
            + 20 * self.ranges
    }
}
