//! Compiles a parsed pattern to a program.

use std::collections::HashMap;

use super::program::{
    Address, CharSet, GuardId, NextByteGuard, RegexInstruction, RegexProgram, Register,
    SubprogramKind,
};
use crate::schema::pattern::ast::{
    MatchDirection, PatternAst, PatternNode, PositionAssertion, Quantifier, UNBOUNDED,
};

const REGISTERS_PER_GROUP: Register = 3;
const REGISTERS_PER_LOOP: Register = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TargetEngine {
    /// Loops have counters, so the size of the program is linear in that of the pattern.
    Backtracker,
    /// Loops are unrolled, so the address is a thread's only state.
    Nfa,
}

pub(super) fn compile_program(
    ast: &PatternAst,
    sets: &[CharSet],
    target: TargetEngine,
) -> RegexProgram {
    let mut compiler = RegexCompiler {
        ast,
        sets,
        target,
        direction: MatchDirection::Forward,
        instructions: Vec::new(),
        guards: Vec::new(),
        guard_ids: HashMap::new(),
        register_count: REGISTERS_PER_GROUP * ast.referenced_groups.len() as Register,
    };
    compiler.compile_node(&ast.root, NextByteGuard::ANY);
    compiler.emit_instruction(RegexInstruction::Match);
    let mut leading_sets = Vec::new();
    if !(ast.referenced_groups.is_empty() && ast.root.collect_leading_runs(true, &mut leading_sets))
    {
        leading_sets.clear();
    }
    leading_sets.sort_unstable();
    leading_sets.dedup();
    RegexProgram {
        leading_sets: leading_sets.into(),
        start_guard: compiler.compute_guard(&ast.root, NextByteGuard::ANY),
        instructions: compiler.instructions.into(),
        guards: compiler.guards.into(),
        is_anchored: ast.root.is_anchored(),
        register_count: compiler.register_count as usize,
    }
}

/// In each method, `next_guard` is the guard of whatever follows the node.
struct RegexCompiler<'a> {
    ast: &'a PatternAst,
    sets: &'a [CharSet],
    target: TargetEngine,
    direction: MatchDirection,
    instructions: Vec<RegexInstruction>,
    guards: Vec<NextByteGuard>,
    guard_ids: HashMap<NextByteGuard, GuardId>,
    register_count: Register,
}

impl RegexCompiler<'_> {
    fn compile_node(&mut self, node: &PatternNode, next_guard: NextByteGuard) {
        match node {
            PatternNode::Set(set_id) => {
                self.emit_instruction(RegexInstruction::Char(*set_id, self.direction))
            }
            PatternNode::Assertion(assertion) => {
                self.emit_instruction(RegexInstruction::Assert(*assertion))
            }
            PatternNode::Concat(items) => self.compile_concat(items, next_guard),
            PatternNode::Alternation(branches) => self.compile_alternation(branches, next_guard),
            PatternNode::Repetition(body, quantifier) => {
                self.compile_repetition(body, *quantifier, next_guard);
            }
            PatternNode::Capture(body, group) => {
                let register = self.find_group_register(*group);
                self.instructions
                    .extend(register.map(RegexInstruction::OpenGroup));
                self.compile_node(body, next_guard);
                self.instructions
                    .extend(register.map(RegexInstruction::CloseGroup));
            }
            PatternNode::Atomic(body) => {
                self.compile_subprogram(body, SubprogramKind::Atomic, self.direction);
            }
            PatternNode::Lookaround {
                body,
                direction,
                is_negated,
            } => {
                let kind = match is_negated {
                    true => SubprogramKind::NegativeLookaround,
                    false => SubprogramKind::PositiveLookaround,
                };
                self.compile_subprogram(body, kind, *direction);
            }
            PatternNode::Backreference(group, case_folding) => {
                let register = self.find_group_register(*group).unwrap_or_default();
                let direction = self.direction;
                self.emit_instruction(RegexInstruction::Backreference(
                    register,
                    *case_folding,
                    direction,
                ));
            }
            PatternNode::Conditional(group, branches) => {
                let register = self.find_group_register(*group).unwrap_or_default();
                let test_address = self.reserve_instruction();
                self.compile_node(&branches[0], next_guard);
                let jump_address = self.reserve_instruction();
                self.patch_instruction(test_address, |end| {
                    RegexInstruction::JumpIfUnmatched(register, end)
                });
                self.compile_node(&branches[1], next_guard);
                self.patch_instruction(jump_address, RegexInstruction::Jump);
            }
        }
    }

    fn compile_concat(&mut self, items: &[PatternNode], mut next_guard: NextByteGuard) {
        let mut guarded_items = Vec::with_capacity(items.len());
        for item in items.iter().rev() {
            guarded_items.push((item, next_guard));
            next_guard = self.compute_guard(item, next_guard);
        }
        if self.direction == MatchDirection::Forward {
            guarded_items.reverse();
        }
        for (item, next_guard) in guarded_items {
            self.compile_node(item, next_guard);
        }
    }

    fn compile_alternation(&mut self, branches: &[PatternNode], next_guard: NextByteGuard) {
        let Some((last_branch, other_branches)) = branches.split_last() else {
            return;
        };
        // For each branch, in reverse: its guard, and that of all the branches after it.
        let mut guards = Vec::with_capacity(other_branches.len());
        let mut rest_guard = self.compute_guard(last_branch, next_guard);
        for branch in other_branches.iter().rev() {
            let guard = self.compute_guard(branch, next_guard);
            guards.push([guard, rest_guard]);
            rest_guard = rest_guard.union(guard);
        }
        let mut jump_addresses = Vec::with_capacity(other_branches.len());
        for (branch, guards) in other_branches.iter().zip(guards.into_iter().rev()) {
            let split_address = self.reserve_instruction();
            self.compile_node(branch, next_guard);
            jump_addresses.push(self.reserve_instruction());
            self.patch_split(split_address, guards, false);
        }
        self.compile_node(last_branch, next_guard);
        for jump_address in jump_addresses {
            self.patch_instruction(jump_address, RegexInstruction::Jump);
        }
    }

    fn compile_repetition(
        &mut self,
        body: &PatternNode,
        quantifier: Quantifier,
        next_guard: NextByteGuard,
    ) {
        let Quantifier { min, max, is_lazy } = quantifier;
        if self.target == TargetEngine::Nfa {
            return self.compile_unrolled_repetition(body, quantifier);
        }
        if let (PatternNode::Set(set_id), false, MatchDirection::Forward) =
            (body, is_lazy, self.direction)
        {
            let (set_id, guard) = (*set_id, self.intern_guard(next_guard));
            return self.emit_instruction(RegexInstruction::Run {
                set_id,
                min,
                max,
                guard,
            });
        }
        let body_guard = self.compute_guard(body, next_guard);
        let guards = [body_guard, next_guard];
        if (min, max) == (0, 1) {
            let split_address = self.reserve_instruction();
            self.compile_node(body, next_guard);
            return self.patch_split(split_address, guards, is_lazy);
        }
        let loop_guard = body_guard.union(next_guard);
        if min <= 1 && max == UNBOUNDED && !body.can_match_empty() {
            if min == 1 {
                self.emit_instruction(RegexInstruction::Jump(self.get_next_address() + 2));
            }
            let split_address = self.reserve_instruction();
            self.compile_node(body, loop_guard);
            self.emit_instruction(RegexInstruction::Jump(split_address));
            return self.patch_split(split_address, guards, is_lazy);
        }
        let counter = self.register_count;
        self.register_count += REGISTERS_PER_LOOP;
        self.emit_instruction(RegexInstruction::ResetLoop(counter));
        let test_address = self.reserve_instruction();
        let split_address = self.reserve_instruction();
        self.emit_instruction(RegexInstruction::StartIteration(counter));
        self.compile_node(body, loop_guard);
        self.emit_instruction(RegexInstruction::Jump(test_address));
        self.patch_split(split_address, guards, is_lazy);
        self.patch_instruction(test_address, |exit| RegexInstruction::TestLoop {
            counter,
            min,
            max,
            exit,
        });
    }

    fn compile_unrolled_repetition(
        &mut self,
        body: &PatternNode,
        Quantifier { min, max, .. }: Quantifier,
    ) {
        for _ in 0..min {
            self.compile_node(body, NextByteGuard::ANY);
        }
        let optional_count = if max == UNBOUNDED { 1 } else { max - min };
        let mut split_addresses = Vec::new();
        for _ in 0..optional_count {
            let split_address = self.reserve_instruction();
            split_addresses.push(split_address);
            self.compile_node(body, NextByteGuard::ANY);
            if max == UNBOUNDED {
                self.emit_instruction(RegexInstruction::Jump(split_address));
            }
        }
        for split_address in split_addresses {
            self.patch_split(split_address, [NextByteGuard::ANY; 2], false);
        }
    }

    fn compile_subprogram(
        &mut self,
        body: &PatternNode,
        kind: SubprogramKind,
        direction: MatchDirection,
    ) {
        let outer_direction = std::mem::replace(&mut self.direction, direction);
        let start_address = self.reserve_instruction();
        // What follows must not influence which match of the body is the first.
        self.compile_node(body, NextByteGuard::ANY);
        self.emit_instruction(RegexInstruction::Match);
        self.patch_instruction(start_address, |end| RegexInstruction::Subprogram(kind, end));
        self.direction = outer_direction;
    }

    /// Computes a guard that passes wherever `node`, and then what follows it, can match.
    fn compute_guard(&self, node: &PatternNode, next_guard: NextByteGuard) -> NextByteGuard {
        if self.direction == MatchDirection::Backward || self.target == TargetEngine::Nfa {
            return NextByteGuard::ANY;
        }
        match node {
            PatternNode::Set(set_id) => self.sets[*set_id as usize].guard,
            PatternNode::Assertion(PositionAssertion::TextEnd) => NextByteGuard::TEXT_END,
            PatternNode::Assertion(
                PositionAssertion::LastLineEnd(terminators)
                | PositionAssertion::LineEnd(terminators),
            ) => NextByteGuard::from_ranges(terminators.as_chars().iter().map(|&c| (c, c)))
                .union(NextByteGuard::TEXT_END),
            PatternNode::Assertion(_) | PatternNode::Lookaround { .. } => next_guard,
            PatternNode::Concat(items) => {
                (items.iter()).rfold(next_guard, |guard, item| self.compute_guard(item, guard))
            }
            PatternNode::Alternation(branches) => (branches.iter())
                .map(|branch| self.compute_guard(branch, next_guard))
                .fold(NextByteGuard::NONE, NextByteGuard::union),
            PatternNode::Repetition(body, quantifier) => match quantifier.min {
                0 => self.compute_guard(body, next_guard).union(next_guard),
                _ => self.compute_guard(body, next_guard),
            },
            PatternNode::Capture(body, _) | PatternNode::Atomic(body) => {
                self.compute_guard(body, next_guard)
            }
            PatternNode::Backreference(..) | PatternNode::Conditional(..) => NextByteGuard::ANY,
        }
    }

    /// Only a referenced group has registers.
    fn find_group_register(&self, group: u32) -> Option<Register> {
        let index = self.ast.referenced_groups.binary_search(&group).ok()?;
        Some(REGISTERS_PER_GROUP * index as Register)
    }

    fn intern_guard(&mut self, guard: NextByteGuard) -> GuardId {
        *self.guard_ids.entry(guard).or_insert_with(|| {
            self.guards.push(guard);
            self.guards.len() as GuardId - 1
        })
    }

    fn get_next_address(&self) -> Address {
        self.instructions.len() as Address
    }

    fn emit_instruction(&mut self, instruction: RegexInstruction) {
        self.instructions.push(instruction);
    }

    /// Emits a placeholder for an instruction that jumps forward.
    fn reserve_instruction(&mut self) -> Address {
        self.emit_instruction(RegexInstruction::Match);
        self.get_next_address() - 1
    }

    /// Replaces the placeholder at `address`. `build` receives the address of the next instruction.
    fn patch_instruction(
        &mut self,
        address: Address,
        build: impl FnOnce(Address) -> RegexInstruction,
    ) {
        self.instructions[address as usize] = build(self.get_next_address());
    }

    /// Makes `address` a choice between the code after it and the next instruction to be emitted.
    fn patch_split(&mut self, address: Address, guards: [NextByteGuard; 2], is_lazy: bool) {
        let [body_guard, exit_guard] = guards.map(|guard| self.intern_guard(guard));
        self.patch_instruction(address, |exit| {
            let (body, exit) = ((address + 1, body_guard), (exit, exit_guard));
            RegexInstruction::Split(if is_lazy { [exit, body] } else { [body, exit] })
        });
    }
}
