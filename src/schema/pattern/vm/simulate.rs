//! Runs an NFA breadth first, which visits each instruction at most once per character.

use super::program::{Address, CharSet, RegexInstruction, RegexProgram, matches_assertion};
use crate::schema::pattern::budget::{StepBudget, StepLimitExceeded};

#[derive(Default)]
pub(super) struct NfaScratch {
    current_threads: Vec<Address>,
    next_threads: Vec<Address>,
    /// For each address, the last `generation` that visited it.
    visits: Vec<u64>,
    /// Increases with each position of each search, so `visits` is never cleared.
    generation: u64,
}

pub(super) fn search_with_nfa(
    nfa: &RegexProgram,
    sets: &[CharSet],
    text: &str,
    scratch: &mut NfaScratch,
    budget: &mut StepBudget,
) -> Result<bool, StepLimitExceeded> {
    let NfaScratch {
        current_threads,
        next_threads,
        visits,
        generation,
    } = scratch;
    visits.resize(visits.len().max(nfa.instructions.len()), 0);
    current_threads.clear();
    next_threads.clear();
    let chars = text.char_indices().map(|(position, c)| (position, Some(c)));
    for (position, next_char) in chars.chain([(text.len(), None)]) {
        *generation += 1;
        if position == 0 || !nfa.is_anchored {
            current_threads.push(0);
        } else if current_threads.is_empty() {
            break;
        }
        while let Some(address) = current_threads.pop() {
            if std::mem::replace(&mut visits[address as usize], *generation) == *generation {
                continue;
            }
            budget.charge_steps(1)?;
            match nfa.instructions[address as usize] {
                RegexInstruction::Match => return Ok(true),
                RegexInstruction::Char(set_id, _)
                    if next_char.is_some_and(|c| sets[set_id as usize].contains(c)) =>
                {
                    next_threads.push(address + 1);
                }
                RegexInstruction::Assert(assertion)
                    if matches_assertion(assertion, sets, text, position) =>
                {
                    current_threads.push(address + 1);
                }
                RegexInstruction::Jump(target) => current_threads.push(target),
                RegexInstruction::Split(targets) => {
                    current_threads.extend(targets.map(|(target, _)| target))
                }
                _ => {}
            }
        }
        std::mem::swap(current_threads, next_threads);
    }
    Ok(false)
}
