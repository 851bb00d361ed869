//! Runs a program depth first, with an explicit stack.

use super::program::{
    Address, CharSet, NextByteGuard, RegexInstruction, RegexProgram, Register, SubprogramKind,
    matches_assertion,
};
use crate::schema::pattern::ast::{CaseFolding, MatchDirection};
use crate::schema::pattern::budget::{StepBudget, StepLimitExceeded};

const BYTES_PER_STEP: usize = 4;
/// The limit on the entries of each of the two stacks, which then take 12 MiB together.
const MAX_STACK_ENTRIES: usize = 1 << 19;
/// The entries that each buffer keeps between searches.
const RETAINED_ENTRIES: usize = 1 << 12;
const UNSET: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct BacktrackScratch {
    frames: Vec<BacktrackFrame>,
    /// Each register that was written, with its previous value.
    undo_log: Vec<(Register, u32)>,
    registers: Vec<u32>,
}

/// An untried alternative.
#[derive(Clone, Copy)]
struct BacktrackFrame {
    address: Address,
    position: u32,
    /// After a `Run`, the positions from here to just before `position` are untried. Otherwise it
    /// equals `position`.
    min_position: u32,
    undo_log_length: u32,
}

pub(super) fn search_with_backtracking(
    program: &RegexProgram,
    sets: &[CharSet],
    text: &str,
    scratch: &mut BacktrackScratch,
    budget: &mut StepBudget,
) -> Result<bool, StepLimitExceeded> {
    budget.charge_steps(program.register_count / BYTES_PER_STEP)?;
    scratch.registers.resize(program.register_count, UNSET);
    let mut search = BacktrackSearch {
        program,
        sets,
        text,
        scratch,
        budget,
    };
    let result = search.try_start_positions();
    reset_buffer(&mut scratch.frames);
    reset_buffer(&mut scratch.undo_log);
    reset_buffer(&mut scratch.registers);
    result
}

#[inline(always)]
fn reset_buffer<T>(buffer: &mut Vec<T>) {
    buffer.clear();
    buffer.shrink_to(RETAINED_ENTRIES);
}

struct BacktrackSearch<'a> {
    program: &'a RegexProgram,
    sets: &'a [CharSet],
    text: &'a str,
    scratch: &'a mut BacktrackScratch,
    budget: &'a mut StepBudget,
}

impl BacktrackSearch<'_> {
    fn try_start_positions(&mut self) -> Result<bool, StepLimitExceeded> {
        let last_start = if self.program.is_anchored {
            0
        } else {
            self.text.len()
        };
        let mut start = 0;
        while start <= last_start {
            self.budget
                .charge_steps(usize::from(start % BYTES_PER_STEP == 0))?;
            if self.can_resume_at(&self.program.start_guard, start) {
                if self.run_subprogram(0, start)?.is_some() {
                    return Ok(true);
                }
                start = self.skip_leading_run(start)?;
            }
            start += 1;
        }
        Ok(false)
    }

    /// Returns the last position at which the failure at `start` rules out a match.
    fn skip_leading_run(&mut self, start: usize) -> Result<usize, StepLimitExceeded> {
        let set_ids = &self.program.leading_sets;
        if set_ids.is_empty() {
            return Ok(start);
        }
        let is_in_all_sets = |c| set_ids.iter().all(|&id| self.sets[id as usize].contains(c));
        let mut end = start;
        for c in self.text[start..]
            .chars()
            .take_while(|&c| is_in_all_sets(c))
        {
            self.budget.charge_steps(set_ids.len())?;
            end += c.len_utf8();
        }
        Ok(end)
    }

    /// Returns the end of the first match, and discards the untried alternatives. Without a match,
    /// the registers are unchanged. The depth of the recursion is the nesting depth of the pattern.
    fn run_subprogram(
        &mut self,
        mut address: Address,
        mut position: usize,
    ) -> Result<Option<usize>, StepLimitExceeded> {
        let frame_base = self.scratch.frames.len();
        let undo_log_base = self.scratch.undo_log.len();
        loop {
            self.budget.charge_steps(1)?;
            let instruction = &self.program.instructions[address as usize];
            if let RegexInstruction::Match = instruction {
                self.scratch.frames.truncate(frame_base);
                return Ok(Some(position));
            }
            address += 1;
            if self.execute_instruction(instruction, &mut address, &mut position)? {
                continue;
            }
            let Some(alternative) = self.pop_alternative(frame_base)? else {
                self.restore_registers(undo_log_base);
                return Ok(None);
            };
            (address, position) = alternative;
        }
    }

    /// Returns whether the path continues. On entry, `address` is that of the next instruction.
    #[inline(always)]
    fn execute_instruction(
        &mut self,
        instruction: &RegexInstruction,
        address: &mut Address,
        position: &mut usize,
    ) -> Result<bool, StepLimitExceeded> {
        let move_to = |position: &mut usize, end: Option<usize>| {
            *position = end.unwrap_or(*position);
            Ok(end.is_some())
        };
        match *instruction {
            RegexInstruction::Match => {}
            RegexInstruction::Char(set_id, direction) => {
                let end = read_char(self.text, *position, direction)
                    .filter(|(c, _)| self.sets[set_id as usize].contains(*c));
                return move_to(position, end.map(|(_, end)| end));
            }
            RegexInstruction::Assert(assertion) => {
                return Ok(matches_assertion(
                    assertion, self.sets, self.text, *position,
                ));
            }
            RegexInstruction::Jump(target) => *address = target,
            RegexInstruction::Split([(first, first_guard), (second, second_guard)]) => {
                let passes =
                    |guard| self.program.guards[guard as usize].passes_at(self.text, *position);
                match (passes(first_guard), passes(second_guard)) {
                    (false, false) => return Ok(false),
                    (false, true) => *address = second,
                    (true, false) => *address = first,
                    (true, true) => {
                        self.push_frame(second, *position, *position)?;
                        *address = first;
                    }
                }
            }
            RegexInstruction::Run {
                set_id, min, max, ..
            } => {
                let end =
                    self.match_run(&self.sets[set_id as usize], min, max, *address, *position)?;
                return move_to(position, end);
            }
            RegexInstruction::Subprogram(kind, next_address) => {
                let end = self.run_subprogram(*address, *position)?;
                *address = next_address;
                return match kind {
                    SubprogramKind::Atomic => move_to(position, end),
                    SubprogramKind::PositiveLookaround => Ok(end.is_some()),
                    SubprogramKind::NegativeLookaround => Ok(end.is_none()),
                };
            }
            RegexInstruction::ResetLoop(counter) => self.set_register(counter, 0)?,
            RegexInstruction::TestLoop {
                counter,
                min,
                max,
                exit,
            } => {
                let count = self.get_register(counter);
                let was_empty = count > 0 && self.get_register(counter + 1) == *position as u32;
                if count < min {
                    *address += 1;
                } else if count == max || was_empty {
                    *address = exit;
                }
            }
            RegexInstruction::StartIteration(counter) => {
                self.set_register(counter, self.get_register(counter) + 1)?;
                self.set_register(counter + 1, *position as u32)?;
            }
            RegexInstruction::OpenGroup(group) => self.set_register(group + 2, *position as u32)?,
            RegexInstruction::CloseGroup(group) => {
                // In a lookbehind, a group is opened at its end.
                let (opened_at, closed_at) = (self.get_register(group + 2), *position as u32);
                self.set_register(group, opened_at.min(closed_at))?;
                self.set_register(group + 1, opened_at.max(closed_at))?;
            }
            RegexInstruction::Backreference(group, case_folding, direction) => {
                let end = self.match_backreference(group, case_folding, direction, *position)?;
                return move_to(position, end);
            }
            RegexInstruction::JumpIfUnmatched(group, target) => {
                if self.get_register(group) == UNSET {
                    *address = target;
                }
            }
        }
        Ok(true)
    }

    /// Returns the end of the longest run of `set` after which `next_address` can match.
    #[inline(always)]
    fn match_run(
        &mut self,
        set: &CharSet,
        min: u32,
        max: u32,
        next_address: Address,
        start: usize,
    ) -> Result<Option<usize>, StepLimitExceeded> {
        let (min_end, count) = set.scan_run(self.text, start, min);
        let (end, _) = set.scan_run(self.text, min_end, if count == min { max - min } else { 0 });
        self.budget.charge_steps((end - start) / BYTES_PER_STEP)?;
        if count < min {
            return Ok(None);
        }
        self.shorten_run(next_address, min_end, end)
    }

    /// Returns the last position from `min_end` to `max_end` that passes the guard of the `Run`
    /// before `next_address`, and pushes a frame for the positions before it.
    #[inline(always)]
    fn shorten_run(
        &mut self,
        next_address: Address,
        min_end: usize,
        max_end: usize,
    ) -> Result<Option<usize>, StepLimitExceeded> {
        let guard = match self.program.instructions[next_address as usize - 1] {
            RegexInstruction::Run { guard, .. } => &self.program.guards[guard as usize],
            _ => &NextByteGuard::ANY,
        };
        let end = (min_end..max_end + 1).rfind(|&end| self.can_resume_at(guard, end));
        self.budget
            .charge_steps((max_end - end.unwrap_or(min_end)) / BYTES_PER_STEP)?;
        if let Some(end) = end.filter(|&end| end > min_end) {
            self.push_frame(next_address, min_end, end)?;
        }
        Ok(end)
    }

    fn match_backreference(
        &mut self,
        group: Register,
        case_folding: CaseFolding,
        direction: MatchDirection,
        mut position: usize,
    ) -> Result<Option<usize>, StepLimitExceeded> {
        let range = self.get_register(group) as usize..self.get_register(group + 1) as usize;
        let Some(captured_text) = self.text.get(range) else {
            return Ok(None);
        };
        let mut offset = match direction {
            MatchDirection::Forward => 0,
            MatchDirection::Backward => captured_text.len(),
        };
        while let Some((expected, next_offset)) = read_char(captured_text, offset, direction) {
            self.budget.charge_steps(1)?;
            match read_char(self.text, position, direction) {
                Some((actual, end)) if are_chars_equivalent(expected, actual, case_folding) => {
                    (offset, position) = (next_offset, end);
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(position))
    }

    #[inline(always)]
    fn can_resume_at(&self, guard: &NextByteGuard, position: usize) -> bool {
        guard.passes_at(self.text, position) && self.text.is_char_boundary(position)
    }

    #[inline(always)]
    fn push_frame(
        &mut self,
        address: Address,
        min_position: usize,
        position: usize,
    ) -> Result<(), StepLimitExceeded> {
        let frame = BacktrackFrame {
            address,
            position: position as u32,
            min_position: min_position as u32,
            undo_log_length: self.scratch.undo_log.len() as u32,
        };
        push_within_limit(&mut self.scratch.frames, frame)
    }

    /// Returns the address and the position of the latest untried alternative above `frame_base`.
    #[inline(always)]
    fn pop_alternative(
        &mut self,
        frame_base: usize,
    ) -> Result<Option<(Address, usize)>, StepLimitExceeded> {
        while self.scratch.frames.len() > frame_base
            && let Some(frame) = self.scratch.frames.pop()
        {
            self.budget.charge_steps(1)?;
            self.restore_registers(frame.undo_log_length as usize);
            let (min_position, position) = (frame.min_position as usize, frame.position as usize);
            if min_position == position {
                return Ok(Some((frame.address, position)));
            }
            if let Some(end) = self.shorten_run(frame.address, min_position, position - 1)? {
                return Ok(Some((frame.address, end)));
            }
        }
        Ok(None)
    }

    fn get_register(&self, register: Register) -> u32 {
        self.scratch.registers[register as usize]
    }

    fn set_register(&mut self, register: Register, value: u32) -> Result<(), StepLimitExceeded> {
        let previous = std::mem::replace(&mut self.scratch.registers[register as usize], value);
        push_within_limit(&mut self.scratch.undo_log, (register, previous))
    }

    #[inline(always)]
    fn restore_registers(&mut self, undo_log_length: usize) {
        while self.scratch.undo_log.len() > undo_log_length
            && let Some((register, value)) = self.scratch.undo_log.pop()
        {
            self.scratch.registers[register as usize] = value;
        }
    }
}

#[inline(always)]
fn push_within_limit<T>(stack: &mut Vec<T>, entry: T) -> Result<(), StepLimitExceeded> {
    if stack.len() == MAX_STACK_ENTRIES {
        return Err(StepLimitExceeded);
    }
    stack.push(entry);
    Ok(())
}

/// Returns the character next to `position` in `direction`, and the position beyond it.
#[inline(always)]
fn read_char(text: &str, position: usize, direction: MatchDirection) -> Option<(char, usize)> {
    let (before, after) = text.split_at(position);
    match direction {
        MatchDirection::Forward => after.chars().next().map(|c| (c, position + c.len_utf8())),
        MatchDirection::Backward => before
            .chars()
            .next_back()
            .map(|c| (c, position - c.len_utf8())),
    }
}

fn are_chars_equivalent(left: char, right: char, case_folding: CaseFolding) -> bool {
    left == right
        || match case_folding {
            CaseFolding::None => false,
            CaseFolding::Ascii => left.eq_ignore_ascii_case(&right),
            CaseFolding::Unicode => {
                left.to_lowercase().eq(right.to_lowercase())
                    || left.to_uppercase().eq(right.to_uppercase())
            }
        }
}
