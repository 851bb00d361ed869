//! The instructions of the virtual machine, and the tests that they apply to a text.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::schema::pattern::ast::{
    CaseFolding, LineTerminators, MatchDirection, PositionAssertion, SetId, contains_char,
};

/// An index into [`RegexProgram::instructions`].
pub(super) type Address = u32;
/// An index into [`RegexProgram::guards`].
pub(super) type GuardId = u32;
pub(super) type Register = u32;

#[derive(Debug)]
pub(super) struct RegexProgram {
    pub(super) instructions: Box<[RegexInstruction]>,
    pub(super) guards: Box<[NextByteGuard]>,
    pub(super) start_guard: NextByteGuard,
    pub(super) is_anchored: bool,
    /// After a failed attempt, no match starts within the characters that are in all of these sets.
    /// Empty if that is not known.
    pub(super) leading_sets: Box<[SetId]>,
    pub(super) register_count: usize,
}

impl RegexProgram {
    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.instructions)
            + size_of_val(&*self.guards)
            + size_of_val(&*self.leading_sets)
    }
}

/// An NFA has only the first five. Unless stated otherwise, the next instruction follows.
#[derive(Clone, Copy, Debug)]
pub(super) enum RegexInstruction {
    /// Ends the program, or the body of a `Subprogram`.
    Match,
    Char(SetId, MatchDirection),
    Assert(PositionAssertion),
    Jump(Address),
    /// Tries each target whose guard passes, in order.
    Split([(Address, GuardId); 2]),
    /// A greedy repetition of one set, which takes one stack frame whatever its length. `guard` is
    /// that of the next instruction.
    Run {
        set_id: SetId,
        min: u32,
        max: u32,
        guard: GuardId,
    },
    /// Runs the body that follows up to its first match, then continues at the address.
    Subprogram(SubprogramKind, Address),
    /// Sets the loop's iteration count to zero. The register after it has the position at which the
    /// last iteration started.
    ResetLoop(Register),
    /// Goes to `exit` if the loop must end, and skips the `Split` that follows if it must continue.
    TestLoop {
        counter: Register,
        min: u32,
        max: u32,
        exit: Address,
    },
    StartIteration(Register),
    /// A group has three registers: the start and the end of its last match, and the position at
    /// which it was last opened.
    OpenGroup(Register),
    CloseGroup(Register),
    Backreference(Register, CaseFolding, MatchDirection),
    JumpIfUnmatched(Register, Address),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SubprogramKind {
    Atomic,
    PositiveLookaround,
    NegativeLookaround,
}

/// The bytes that can come next if a path is to match. All non-ASCII bytes count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NextByteGuard([u64; 3]);

impl NextByteGuard {
    const NON_ASCII_BIT: usize = 128;
    const TEXT_END_BIT: usize = 129;

    pub(super) const NONE: NextByteGuard = NextByteGuard([0; 3]);
    pub(super) const ANY: NextByteGuard = NextByteGuard([u64::MAX; 3]);
    pub(super) const TEXT_END: NextByteGuard =
        NextByteGuard([0, 0, 1 << (NextByteGuard::TEXT_END_BIT % 64)]);

    pub(super) fn from_ranges(ranges: impl Iterator<Item = (char, char)>) -> NextByteGuard {
        let mut words = [0; 3];
        for (first, last) in ranges {
            let to_bit = |c: char| (c as usize).min(NextByteGuard::NON_ASCII_BIT);
            for bit in to_bit(first)..=to_bit(last) {
                words[bit / 64] |= 1 << (bit % 64);
            }
        }
        NextByteGuard(words)
    }

    pub(super) fn union(self, other: NextByteGuard) -> NextByteGuard {
        NextByteGuard(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    #[inline(always)]
    pub(super) fn passes_at(&self, text: &str, position: usize) -> bool {
        self.has_bit(match text.as_bytes().get(position) {
            Some(&byte) => usize::from(byte).min(NextByteGuard::NON_ASCII_BIT),
            None => NextByteGuard::TEXT_END_BIT,
        })
    }

    #[inline(always)]
    fn has_bit(&self, bit: usize) -> bool {
        self.0[bit / 64] >> (bit % 64) & 1 != 0
    }
}

#[derive(Debug)]
pub(super) struct CharSet {
    pub(super) guard: NextByteGuard,
    non_ascii_ranges: Box<[ClassUnicodeRange]>,
}

impl CharSet {
    pub(super) fn new(set: &ClassUnicode) -> CharSet {
        let ranges = set.iter().filter(|range| !range.end().is_ascii());
        CharSet {
            guard: NextByteGuard::from_ranges(set.iter().map(|range| (range.start(), range.end()))),
            non_ascii_ranges: ranges.copied().collect(),
        }
    }

    #[inline(always)]
    pub(super) fn contains(&self, c: char) -> bool {
        match c.is_ascii() {
            true => self.guard.has_bit(c as usize),
            false => contains_char(&self.non_ascii_ranges, c),
        }
    }

    /// Skips up to `max_count` members from `position`, and returns the position and the count reached.
    #[inline(always)]
    pub(super) fn scan_run(&self, text: &str, mut position: usize, max_count: u32) -> (usize, u32) {
        let mut count = 0;
        while count < max_count
            && let Some(&byte) = text.as_bytes().get(position)
        {
            position += match byte.is_ascii() {
                true if self.guard.has_bit(byte.into()) => 1,
                true => break,
                false => match text[position..]
                    .chars()
                    .next()
                    .filter(|&c| self.contains(c))
                {
                    Some(c) => c.len_utf8(),
                    None => break,
                },
            };
            count += 1;
        }
        (position, count)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        size_of::<CharSet>() + size_of_val(&*self.non_ascii_ranges)
    }
}

#[inline(always)]
pub(super) fn matches_assertion(
    assertion: PositionAssertion,
    sets: &[CharSet],
    text: &str,
    position: usize,
) -> bool {
    let (before, after) = text.split_at(position);
    let is_inside_crlf = |terminators| {
        terminators == LineTerminators::Unicode && before.ends_with('\r') && after.starts_with('\n')
    };
    let is_line_end = |terminators: LineTerminators| {
        after.is_empty()
            || after.starts_with(terminators.as_chars()) && !is_inside_crlf(terminators)
    };
    match assertion {
        PositionAssertion::TextStart => before.is_empty(),
        PositionAssertion::TextEnd => after.is_empty(),
        PositionAssertion::LineEnd(terminators) => is_line_end(terminators),
        PositionAssertion::LastLineEnd(terminators) => {
            after.is_empty()
                || is_line_end(terminators)
                    && (after.chars().nth(1).is_none()
                        || terminators == LineTerminators::Unicode && after == "\r\n")
        }
        PositionAssertion::PythonLineStart => before.is_empty() || before.ends_with('\n'),
        PositionAssertion::LineStart(terminators) => {
            !after.is_empty()
                && (before.is_empty() || before.ends_with(terminators.as_chars()))
                && !is_inside_crlf(terminators)
        }
        PositionAssertion::WordBoundary {
            word_set,
            is_negated,
        } => {
            let is_word = |c| sets[word_set as usize].contains(c);
            (before.ends_with(is_word) != after.starts_with(is_word)) != is_negated
        }
    }
}
