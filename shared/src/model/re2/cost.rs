//! What a pattern costs once it is compiled, worked out while it is parsed. Every figure errs upwards.
//!
//! Go compiles a pattern to instructions, with a copy for each repeat. If the pattern is anchored, it also builds a
//! "one-pass" program, in which each instruction has its own list of the character ranges that may come next. Those
//! lists are why `^[\pL\pN]{1,255}$` takes megabytes.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_syntax::hir::{self, HirKind};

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

/// A set of characters, by its size.
#[derive(Clone, Copy, Default)]
pub(super) struct Class {
    ranges: usize,
    characters: usize,
    /// The characters to visit if case is ignored. Negation comes after that, and adds none.
    folded: usize,
}

impl Class {
    /// Any of Perl's and POSIX's classes.
    pub(super) const ASCII: Self = Self { ranges: 4, characters: 2, folded: 128 };

    pub(super) fn range(low: char, high: char) -> Self {
        let characters = high as usize - low as usize + 1;
        Self { ranges: 1, characters, folded: characters }
    }

    pub(super) fn unicode(name: &str) -> Option<Self> {
        static KNOWN: LazyLock<HashMap<&str, Class>> = LazyLock::new(|| {
            let measure = |name| match regex_syntax::parse(&format!(r"\p{{{name}}}")).map(hir::Hir::into_kind) {
                Ok(HirKind::Class(hir::Class::Unicode(class))) => class
                    .iter()
                    .map(|range| Class::range(range.start(), range.end()))
                    .fold(Class::default(), Class::with),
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
        }
    }

    pub(super) fn negated(self) -> Self {
        Self { ranges: self.ranges + 1, characters: ALL_CHARACTERS, ..self }
    }
}

/// A part of a compiled pattern.
#[derive(Clone, Copy, Default)]
pub(super) struct Program {
    instructions: usize,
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
    pub(super) const EMPTY: Self = Self { instructions: 0, listed: 0, first: 0, consumes: false, open: 0 };
    /// An instruction that takes no character, such as an anchor.
    pub(super) const MARK: Self = Self { instructions: 1, open: 1, ..Self::EMPTY };

    pub(super) fn then(self, next: Self) -> Self {
        Self {
            instructions: self.instructions + next.instructions,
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
        Program { instructions: 1, listed: ranges, first: ranges, consumes: true, open: 0 }
    }

    /// What Go keeps of it.
    pub(super) fn bytes_in_go(self) -> usize {
        let Program { instructions, listed, .. } = self.program;
        let one_pass = instructions * ONE_PASS_INSTRUCTION_BYTES + listed * ONE_PASS_RANGE_BYTES;
        let plain = PATTERN_BYTES + instructions * INSTRUCTION_BYTES + self.ranges * RANGE_BYTES;
        plain + if self.is_anchored { one_pass } else { 0 }
    }

    /// A measure of the automaton that the regex crate builds.
    pub(super) fn size(self) -> usize {
        self.program.instructions + self.program.listed
    }

    /// The time to read its classes, in units of visiting one character.
    pub(super) fn work(self) -> usize {
        self.folded + 20 * self.ranges
    }
}
