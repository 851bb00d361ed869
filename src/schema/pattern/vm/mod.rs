//! A virtual machine for the patterns that have no small DFA.
//!
//! It backtracks, which is fast on ordinary text. If a pattern has no construct that needs
//! backtracking, a search that takes too long restarts as an NFA simulation, in linear time.

mod backtrack;
mod compile;
mod program;
mod simulate;

use std::cell::RefCell;

use super::ast::PatternAst;
use super::budget::{BASE_STEPS, StepBudget, StepLimitExceeded};
use program::{CharSet, RegexProgram};

/// The largest pattern that gets an NFA.
const MAX_UNROLLED_NODES: u32 = 1 << 14;
/// The steps, for each instruction and each byte, after which a search changes to the NFA.
const NFA_RESTART_FACTOR: u64 = 8;

/// The limit for a pattern that has no NFA. Ordinary lookaround takes 1 to 8 steps per byte.
const BACKTRACKING_STEPS_PER_BYTE: u64 = 16;

thread_local! {
    static SCRATCH: RefCell<(backtrack::BacktrackScratch, simulate::NfaScratch)> = RefCell::default();
}

#[derive(Debug)]
pub(super) struct RegexVm {
    sets: Box<[CharSet]>,
    program: RegexProgram,
    nfa: Option<RegexProgram>,
}

impl RegexVm {
    pub(super) fn new(ast: &PatternAst) -> RegexVm {
        let sets: Box<[CharSet]> = ast.sets.iter().map(CharSet::new).collect();
        let node_count = ast.root.count_unrolled_nodes();
        let has_nfa = node_count.is_some_and(|node_count| node_count <= MAX_UNROLLED_NODES);
        RegexVm {
            program: compile::compile_program(ast, &sets, compile::TargetEngine::Backtracker),
            nfa: has_nfa.then(|| compile::compile_program(ast, &sets, compile::TargetEngine::Nfa)),
            sets,
        }
    }

    pub(super) fn is_match(
        &self,
        text: &str,
        budget: &mut StepBudget,
    ) -> Result<bool, StepLimitExceeded> {
        // The backtracker stores positions in 32 bits.
        if text.len() >= u32::MAX as usize {
            return Err(StepLimitExceeded);
        }

        SCRATCH.with_borrow_mut(|(backtrack_scratch, simulate_scratch)| {
            let mut run_backtracker = |budget: &mut StepBudget| {
                backtrack::search_with_backtracking(
                    &self.program,
                    &self.sets,
                    text,
                    backtrack_scratch,
                    budget,
                )
            };
            let Some(nfa) = &self.nfa else {
                let max_steps = BASE_STEPS + BACKTRACKING_STEPS_PER_BYTE * text.len() as u64;
                return budget.run_with_limit(max_steps, run_backtracker);
            };
            let input_size = (self.program.instructions.len() + text.len()) as u64;
            budget.run_with_limit(StepBudget::for_input(text.len()).remaining(), |budget| {
                budget
                    .run_with_limit(NFA_RESTART_FACTOR * input_size, &mut run_backtracker)
                    .or_else(|_| {
                        simulate::search_with_nfa(nfa, &self.sets, text, simulate_scratch, budget)
                    })
            })
        })
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let programs = self.nfa.iter().chain([&self.program]);
        size_of::<RegexVm>()
            + programs.map(RegexProgram::heap_bytes).sum::<usize>()
            + self.sets.iter().map(CharSet::memory_bytes).sum::<usize>()
    }
}
