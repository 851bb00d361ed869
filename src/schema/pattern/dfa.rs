//! Searches with a `regex-automata` DFA that reads one byte per character.
//!
//! A UTF-8 automaton repeats the hundreds of states of `\p{L}` for each count of `{1,99}`. Here an
//! ASCII character is its own symbol, and all other characters that the pattern cannot tell apart
//! share one of the symbols 128 to 255, so a class takes one state.

use std::collections::HashMap;
use std::ops::Range;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_syntax::hir::{self, ClassBytes, ClassBytesRange, ClassUnicode, Hir, Look};

use super::ast::{
    LineTerminators, PatternAst, PatternNode, PositionAssertion, UNBOUNDED, contains_char,
};
use super::budget::{StepBudget, StepLimitExceeded};

const BYTES_PER_STEP: usize = 16;

/// The limit on the number of intervals times the number of sets, which bounds the partitioning.
const MAX_MEMBERSHIP_TESTS: usize = 1 << 18;

/// The size limit grows with the source, so that a short pattern cannot be slow to compile. The
/// limit on the NFA follows from it.
const BASE_SIZE_BYTES: usize = 24 << 10;
const SIZE_PER_SOURCE_BYTE: usize = 256;
const MAX_SIZE_BYTES: usize = 256 << 10;
const SIZE_PER_NODE: usize = 64;
/// The limit on the sets of NFA states, to which the time of the construction is proportional.
const MAX_DETERMINIZATION_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Dfa {
    automaton: dense::DFA<Vec<u32>>,
    start_state: StateID,
    alphabet: DfaAlphabet,
}

impl Dfa {
    /// `None` if the pattern needs a feature that a DFA lacks, or if the DFA would be large.
    pub(super) fn build(ast: &PatternAst, source_bytes: usize) -> Option<Dfa> {
        let size_limit = MAX_SIZE_BYTES.min(BASE_SIZE_BYTES + SIZE_PER_SOURCE_BYTE * source_bytes);
        if ast.root.count_unrolled_nodes()? as usize > size_limit / SIZE_PER_NODE {
            return None;
        }
        let translator = AlphabetTranslator::new(ast)?;
        let hir = translator.translate_node(&ast.root, true)?;
        let nfa_config = thompson::Config::new()
            .utf8(false)
            .which_captures(thompson::WhichCaptures::None);
        let nfa = thompson::Compiler::new()
            .configure(nfa_config)
            .build_from_hir(&hir)
            .ok()?;

        let dfa_config = dense::Config::new()
            .start_kind(StartKind::Unanchored)
            .accelerate(false)
            .dfa_size_limit(Some(size_limit))
            .determinize_size_limit(Some(size_limit.min(MAX_DETERMINIZATION_BYTES)));
        let automaton = dense::Builder::new()
            .configure(dfa_config)
            .build_from_nfa(&nfa)
            .ok()?;
        Some(Dfa {
            start_state: automaton.start_state(&start::Config::new()).ok()?,
            // The copy has no spare capacity.
            automaton: automaton.to_owned(),
            alphabet: translator.alphabet,
        })
    }

    #[inline]
    pub(super) fn is_match(
        &self,
        text: &str,
        budget: &mut StepBudget,
    ) -> Result<bool, StepLimitExceeded> {
        let mut state = self.start_state;
        let mut chars = text.chars();
        // Consecutive letters are usually in the same interval.
        let (mut interval, mut interval_symbol) = (0..0, 0);
        for c in chars.by_ref() {
            if !c.is_ascii() && !interval.contains(&u32::from(c)) {
                (interval, interval_symbol) = self.alphabet.find_interval(c);
            }
            let symbol = if c.is_ascii() {
                c as u8
            } else {
                interval_symbol
            };
            state = self.automaton.next_state(state, symbol);
            // The only special states are the dead state and the match states.
            if self.automaton.is_special_state(state) {
                break;
            }
        }
        budget.charge_steps(1 + (text.len() - chars.as_str().len()) / BYTES_PER_STEP)?;
        if !self.automaton.is_special_state(state) {
            state = self.automaton.next_eoi_state(state);
        }
        Ok(self.automaton.is_match_state(state))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        size_of::<Dfa>() + self.automaton.memory_usage() + size_of_val(&*self.alphabet.intervals)
    }
}

#[derive(Debug)]
struct DfaAlphabet {
    /// For each interval of non-ASCII characters, in order: its first code point, shifted left by 8
    /// bits, and its symbol.
    intervals: Box<[u32]>,
}

impl DfaAlphabet {
    /// Returns the interval of the non-ASCII character `c`, and its symbol.
    #[inline]
    fn find_interval(&self, c: char) -> (Range<u32>, u8) {
        let key = u32::from(c) << 8 | 0xff;
        let next_index = self.intervals.partition_point(|&interval| interval <= key);
        let interval = self.intervals[next_index - 1];
        let end = self
            .intervals
            .get(next_index)
            .map_or(u32::MAX, |next| next >> 8);
        (interval >> 8..end, interval as u8)
    }

    fn get_symbol(&self, c: char) -> u8 {
        if c.is_ascii() {
            c as u8
        } else {
            self.find_interval(c).1
        }
    }
}

/// Translates a pattern over characters to one over the symbols of its alphabet.
struct AlphabetTranslator<'a> {
    ast: &'a PatternAst,
    alphabet: DfaAlphabet,
    /// One character of each symbol from 128 on.
    representatives: Vec<char>,
}

impl AlphabetTranslator<'_> {
    fn new(ast: &PatternAst) -> Option<AlphabetTranslator<'_>> {
        let terminators = LineTerminators::Unicode.to_set();
        let sets = ast.sets.iter().chain([&terminators]);
        let sets: Vec<_> = sets.filter(|set| !set.is_ascii()).collect();

        let ranges = sets.iter().flat_map(|set| set.ranges());
        let mut interval_starts: Vec<char> = ranges
            .flat_map(|range| [Some(range.start()), (range.end()..=char::MAX).nth(1)])
            .flatten()
            .filter(|c| !c.is_ascii())
            .chain(['\u{80}'])
            .collect();
        interval_starts.sort_unstable();
        interval_starts.dedup();
        if interval_starts.len() * sets.len() > MAX_MEMBERSHIP_TESTS {
            return None;
        }

        let mut representatives = Vec::new();
        let mut symbols_by_membership = HashMap::new();
        let intervals = interval_starts.into_iter().map(|start| {
            let membership: Vec<bool> = sets
                .iter()
                .map(|set| contains_char(set.ranges(), start))
                .collect();
            let symbol = symbols_by_membership.entry(membership).or_insert_with(|| {
                representatives.push(start);
                127 + representatives.len()
            });
            Some(u32::from(start) << 8 | u32::from(u8::try_from(*symbol).ok()?))
        });
        let intervals = intervals.collect::<Option<_>>()?;
        Some(AlphabetTranslator {
            ast,
            alphabet: DfaAlphabet { intervals },
            representatives,
        })
    }

    /// `is_last` says that nothing in the pattern follows `node`.
    fn translate_node(&self, node: &PatternNode, is_last: bool) -> Option<Hir> {
        Some(match node {
            PatternNode::Set(set_id) => self.translate_set(&self.ast.sets[*set_id as usize]),
            PatternNode::Assertion(assertion) => self.translate_assertion(*assertion, is_last)?,
            PatternNode::Concat(items) => {
                let items = items.iter().enumerate().map(|(index, item)| {
                    self.translate_node(item, is_last && index + 1 == items.len())
                });
                Hir::concat(items.collect::<Option<_>>()?)
            }
            PatternNode::Alternation(branches) => {
                let branches = branches.iter();
                let branches = branches.map(|branch| self.translate_node(branch, is_last));
                Hir::alternation(branches.collect::<Option<_>>()?)
            }
            PatternNode::Repetition(body, quantifier) => Hir::repetition(hir::Repetition {
                min: quantifier.min,
                max: (quantifier.max != UNBOUNDED).then_some(quantifier.max),
                greedy: true,
                sub: Box::new(self.translate_node(body, is_last && quantifier.max == 1)?),
            }),
            PatternNode::Capture(body, _) => self.translate_node(body, is_last)?,
            _ => return None,
        })
    }

    fn translate_set(&self, set: &ClassUnicode) -> Hir {
        let ascii_ranges = set.iter().take_while(|range| range.start().is_ascii());
        let ascii_ranges = ascii_ranges
            .map(|range| ClassBytesRange::new(range.start() as u8, range.end().min('\x7f') as u8));
        let symbols = (self.representatives.iter().zip(128..=u8::MAX))
            .filter(|(c, _)| contains_char(set.ranges(), **c))
            .map(|(_, symbol)| ClassBytesRange::new(symbol, symbol));
        Hir::class(hir::Class::Bytes(ClassBytes::new(
            ascii_ranges.chain(symbols),
        )))
    }

    fn translate_assertion(&self, assertion: PositionAssertion, is_last: bool) -> Option<Hir> {
        Some(match assertion {
            PositionAssertion::TextStart => Hir::look(Look::Start),
            PositionAssertion::TextEnd => Hir::look(Look::End),
            PositionAssertion::WordBoundary {
                word_set,
                is_negated,
            } if self.ast.sets[word_set as usize].is_ascii() => Hir::look(match is_negated {
                true => Look::WordAsciiNegate,
                false => Look::WordAscii,
            }),
            // With nothing after it, looking ahead for a terminator is the same as consuming it.
            PositionAssertion::LastLineEnd(terminators) if is_last => {
                let mut endings = vec![Hir::empty()];
                for &c in terminators.as_chars() {
                    let ending = Hir::literal([self.alphabet.get_symbol(c)]);
                    match (c, terminators) {
                        // `EndCRLF` does not match between `\r` and `\n`.
                        ('\n', LineTerminators::Unicode) => endings.extend([
                            Hir::concat(vec![Hir::look(Look::EndCRLF), ending]),
                            Hir::literal(*b"\r\n"),
                        ]),
                        _ => endings.push(ending),
                    }
                }
                Hir::concat(vec![Hir::alternation(endings), Hir::look(Look::End)])
            }
            _ => return None,
        })
    }
}
