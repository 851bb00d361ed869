//! A parsed pattern, with its flags and its dialect already applied.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

/// An index into [`PatternAst::sets`].
pub(super) type SetId = u32;

/// The `max` of a repetition that has none.
pub(super) const UNBOUNDED: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct PatternAst {
    pub(super) root: PatternNode,
    /// The distinct sets of characters.
    pub(super) sets: Vec<ClassUnicode>,
    /// The groups that a backreference or a conditional reads, sorted.
    pub(super) referenced_groups: Vec<u32>,
}

#[derive(Debug)]
pub(super) enum PatternNode {
    /// One character of a set.
    Set(SetId),
    Assertion(PositionAssertion),
    Concat(Vec<PatternNode>),
    Alternation(Vec<PatternNode>),
    Repetition(Box<PatternNode>, Quantifier),
    Capture(Box<PatternNode>, u32),
    Atomic(Box<PatternNode>),
    Lookaround {
        body: Box<PatternNode>,
        direction: MatchDirection,
        is_negated: bool,
    },
    Backreference(u32, CaseFolding),
    /// The first branch if the group has matched, and otherwise the second.
    Conditional(u32, Box<[PatternNode; 2]>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Quantifier {
    pub(super) min: u32,
    pub(super) max: u32,
    pub(super) is_lazy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MatchDirection {
    Forward,
    Backward,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CaseFolding {
    None,
    Ascii,
    Unicode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PositionAssertion {
    TextStart,
    TextEnd,
    /// At the end of the text, or before a line terminator that ends it.
    LastLineEnd(LineTerminators),
    /// At the start of the text or after a line terminator, but never at the end of the text.
    LineStart(LineTerminators),
    /// At the start of the text or after `\n`.
    PythonLineStart,
    LineEnd(LineTerminators),
    WordBoundary {
        word_set: SetId,
        is_negated: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LineTerminators {
    LineFeed,
    /// Java's, where `\r\n` also counts as a single terminator.
    Unicode,
}

impl LineTerminators {
    pub(super) fn as_chars(self) -> &'static [char] {
        match self {
            LineTerminators::LineFeed => &['\n'],
            LineTerminators::Unicode => &['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'],
        }
    }

    pub(super) fn to_set(self) -> ClassUnicode {
        ClassUnicode::new(
            self.as_chars()
                .iter()
                .map(|&c| ClassUnicodeRange::new(c, c)),
        )
    }
}

impl PatternNode {
    pub(super) const EMPTY: PatternNode = PatternNode::Concat(Vec::new());

    /// Whether every match starts at the start of the text. May be false although that holds.
    pub(super) fn is_anchored(&self) -> bool {
        match self {
            PatternNode::Assertion(assertion) => *assertion == PositionAssertion::TextStart,
            PatternNode::Concat(items) => items.iter().any(PatternNode::is_anchored),
            PatternNode::Alternation(branches) => branches.iter().all(PatternNode::is_anchored),
            PatternNode::Capture(body, _) | PatternNode::Atomic(body) => body.is_anchored(),
            PatternNode::Lookaround {
                body,
                direction: MatchDirection::Forward,
                is_negated: false,
            } => body.is_anchored(),
            _ => false,
        }
    }

    /// Whether a match at one position implies a match at the position before it, provided that the
    /// character between them is in all the sets that this adds to `set_ids`, as for `(?=.*a)\w+b`.
    /// `is_last` says that nothing follows the node.
    pub(super) fn collect_leading_runs(&self, is_last: bool, set_ids: &mut Vec<SetId>) -> bool {
        match self {
            PatternNode::Repetition(body, quantifier) if let PatternNode::Set(set_id) = **body => {
                set_ids.push(set_id);
                quantifier.max == UNBOUNDED
            }
            PatternNode::Concat(items) => {
                for item in items {
                    let is_lookaround = matches!(item, PatternNode::Lookaround { .. });
                    let is_extensible = item.collect_leading_runs(is_lookaround, set_ids);
                    if !(is_extensible && is_lookaround) {
                        return is_extensible;
                    }
                }
                is_last
            }
            PatternNode::Capture(body, _) => body.collect_leading_runs(is_last, set_ids),
            PatternNode::Lookaround {
                body,
                direction: MatchDirection::Forward,
                is_negated: false,
            } => is_last && body.collect_leading_runs(true, set_ids),
            _ => false,
        }
    }

    pub(super) fn can_match_empty(&self) -> bool {
        match self {
            PatternNode::Set(_) => false,
            PatternNode::Concat(items) => items.iter().all(PatternNode::can_match_empty),
            PatternNode::Alternation(branches) => branches.iter().any(PatternNode::can_match_empty),
            PatternNode::Repetition(body, quantifier) => {
                quantifier.min == 0 || body.can_match_empty()
            }
            PatternNode::Capture(body, _) | PatternNode::Atomic(body) => body.can_match_empty(),
            _ => true,
        }
    }

    /// The number of nodes once counted repetitions are unrolled. `None` if the node needs
    /// backtracking.
    pub(super) fn count_unrolled_nodes(&self) -> Option<u32> {
        match self {
            PatternNode::Set(_) | PatternNode::Assertion(_) => Some(1),
            PatternNode::Concat(children) | PatternNode::Alternation(children) => {
                children.iter().try_fold(1, |sum: u32, child| {
                    Some(sum.saturating_add(child.count_unrolled_nodes()?))
                })
            }
            PatternNode::Repetition(body, Quantifier { min, max, .. }) => {
                let copy_count = if *max == UNBOUNDED { min + 1 } else { *max };
                let copy_size = body.count_unrolled_nodes()?.saturating_add(1);
                Some(copy_size.saturating_mul(copy_count.max(1)))
            }
            PatternNode::Capture(body, _) => body.count_unrolled_nodes(),
            _ => None,
        }
    }
}

/// Whether `c` is in one of the sorted `ranges`.
#[inline]
pub(super) fn contains_char(ranges: &[ClassUnicodeRange], c: char) -> bool {
    let index = ranges.partition_point(|range| range.end() < c);
    ranges.get(index).is_some_and(|range| range.start() <= c)
}
