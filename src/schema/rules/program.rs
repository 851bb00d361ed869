//! Compiles and runs one CEL expression. Compiling rejects undefined names, and rewrites the syntax
//! tree so that every call goes through `dispatch`.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cel::common::ast::operators::{
    CONDITIONAL, INDEX, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_STRICTLY_FALSE,
};
use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, ListExpr, LiteralValue};
use cel::parser::PrattParser;
use cel::{Context, ExecutionError};

use super::dispatch::{self, BOOL_OR_NULL, CALL, CHARGE_CLONE, HAS, MATCHES, RESOLVE_KEY};
use super::error::RuleCompileErrorKind;
use super::meter;
use super::pattern::{self, CelPattern};
use crate::schema::heap_size::HeapSize;

const MAX_SOURCE_BYTES: usize = 8192;

/// The interpreter recurses, with large frames.
const MAX_NESTING: usize = 32;

#[derive(Debug)]
pub(super) struct CelProgram {
    root: IdedExpr,
    patterns: Vec<CelPattern>,
    node_count: usize,
    /// The fields of `message` that the expression reads, each as a path of field names.
    pub(super) paths: Vec<Vec<String>>,
}

impl CelProgram {
    /// Recurses as deeply as the source is long, so it needs a large stack.
    pub(super) fn compile(
        source: &str,
        variables: &[&str],
    ) -> Result<CelProgram, RuleCompileErrorKind> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(RuleCompileErrorKind::SourceTooLong {
                limit: MAX_SOURCE_BYTES,
            });
        }
        let parser = PrattParser::new().enable_ident_escape_syntax(true);
        let mut root = parser.parse(source).map_err(|parse_errors| {
            let first_error = parse_errors.errors.first();
            first_error.map_or(RuleCompileErrorKind::ParserFailed, |error| {
                RuleCompileErrorKind::Syntax {
                    line: error.pos.0,
                    column: error.pos.1,
                    description: error.msg.clone(),
                }
            })
        })?;
        let mut rewriter = CelAstRewriter {
            scope: variables.iter().map(|&name| name.into()).collect(),
            ..CelAstRewriter::default()
        };
        rewriter.wrap_node(BOOL_OR_NULL, &mut root, 0)?;
        rewriter.paths.sort();
        rewriter.paths.dedup();
        Ok(CelProgram {
            root,
            patterns: rewriter.patterns,
            node_count: rewriter.node_count,
            paths: rewriter.paths,
        })
    }

    pub(super) fn sum_pattern_bytes(&self) -> usize {
        self.patterns.iter().map(|pattern| pattern.size_bytes).sum()
    }

    /// Returns an error unless the expression is true. The result is meaningless if
    /// `meter::is_limit_exceeded()`.
    pub(super) fn evaluate_predicate(
        &self,
        variables: &Context<'_, 'static>,
    ) -> Result<(), PredicateError> {
        meter::charge_cost_units(self.node_count)
            .map_err(|error| PredicateError::Execution(error.into()))?;
        meter::set_iteration_cost(self.node_count.div_ceil(4));
        let mut scope = variables.new_inner_scope();
        for (index, pattern) in self.patterns.iter().enumerate() {
            scope.add_variable_as_val(format_pattern_variable(index), Box::new(pattern.clone()));
        }
        // The library was not written for untrusted values, and a panic in it must not close the
        // connection.
        match catch_unwind(AssertUnwindSafe(|| scope.resolve(&self.root))) {
            Ok(Ok(cel::Value::Bool(true))) => Ok(()),
            Ok(Ok(cel::Value::Bool(false))) => Err(PredicateError::False),
            Ok(Ok(_)) => Err(PredicateError::NotBoolean),
            Ok(Err(error)) => Err(PredicateError::Execution(error)),
            Err(_) => Err(PredicateError::Panicked),
        }
    }
}

/// Why an expression is not true. The message follows the rule's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum PredicateError {
    #[error("is false")]
    False,
    #[error("gives neither true nor false")]
    NotBoolean,
    #[error("cannot be evaluated: {}", describe_execution_error(.0))]
    Execution(ExecutionError),
    #[error("cannot be evaluated: the interpreter panicked")]
    Panicked,
}

/// The `cel` crate's messages quote values, so this uses only function names and type names.
fn describe_execution_error(error: &ExecutionError) -> String {
    use ExecutionError::*;
    match error {
        NoSuchOverload(call) => {
            let (function, types) = (call.function(), call.argument_types().join(" and "));
            return format!(
                "`{}` does not apply to {types}",
                function.trim_matches(['_', '@'])
            );
        }
        NoSuchKey(_) | IndexOutOfBounds(_) => "a field, key or index that it reads is missing",
        DivisionByZero(_) | RemainderByZero(_) => "division by zero",
        Overflow(..) => "a result is out of range",
        FunctionError { .. } => "a function was given a value that it cannot take",
        _ => "a value has the wrong type",
    }
    .into()
}

fn format_pattern_variable(index: usize) -> String {
    format!("@pattern{index}")
}

#[derive(Default)]
struct CelAstRewriter {
    /// The variables in scope at the current node.
    scope: Vec<String>,
    patterns: Vec<CelPattern>,
    node_count: usize,
    paths: Vec<Vec<String>>,
}

impl CelAstRewriter {
    fn visit_node(
        &mut self,
        node: &mut IdedExpr,
        depth: usize,
    ) -> Result<(), RuleCompileErrorKind> {
        if depth > MAX_NESTING {
            return Err(RuleCompileErrorKind::NestingTooDeep { limit: MAX_NESTING });
        }
        self.node_count += 1;
        if let Some(names) = split_qualified_name(&node.expr) {
            return self.visit_name(names);
        }
        let depth = depth + 1;
        match &mut node.expr {
            Expr::Literal(_) | Expr::Ident(_) => {}
            Expr::Select(select) if select.test => {
                match split_qualified_name(&select.operand.expr) {
                    Some(names) => self.visit_name([names, vec![select.field.clone()]].concat())?,
                    None => self.visit_node(&mut select.operand, depth)?,
                }
                let args = vec![
                    mem::take(&mut *select.operand),
                    build_string_literal(&select.field),
                ];
                node.expr = build_dispatch_call(HAS, args);
            }
            Expr::Select(select) => self.visit_node(&mut select.operand, depth)?,
            Expr::Call(call) => node.expr = self.rewrite_call(mem::take(call), depth)?,
            Expr::List(list) => {
                for item in &mut list.elements {
                    self.wrap_node(CHARGE_CLONE, item, depth)?;
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.wrap_node(RESOLVE_KEY, &mut entry.key, depth)?;
                        self.wrap_node(CHARGE_CLONE, &mut entry.value, depth)?;
                    }
                }
            }
            Expr::Comprehension(comprehension) => {
                self.wrap_node(CHARGE_CLONE, &mut comprehension.iter_range, depth)?;
                self.scope
                    .extend([&comprehension.iter_var, &comprehension.accu_var].map(String::clone));
                // The other parts come from the macro, and only read the accumulator.
                self.visit_node(&mut comprehension.loop_step, depth + 1)?;
                self.scope.truncate(self.scope.len() - 2);
            }
            Expr::Struct(_) | Expr::Unspecified => {
                return Err(RuleCompileErrorKind::MessageLiteral);
            }
        }
        Ok(())
    }

    /// Visits `node`, and wraps it in a call to `function`, one of the internal pass-through
    /// functions.
    fn wrap_node(
        &mut self,
        function: &str,
        node: &mut IdedExpr,
        depth: usize,
    ) -> Result<(), RuleCompileErrorKind> {
        self.visit_node(node, depth + 1)?;
        node.expr = build_dispatch_call(function, vec![mem::take(node)]);
        Ok(())
    }

    fn visit_name(&mut self, mut names: Vec<String>) -> Result<(), RuleCompileErrorKind> {
        self.node_count += names.len() - 1;
        if !self.scope.contains(&names[0]) && !dispatch::is_type_name(&names.join(".")) {
            return Err(RuleCompileErrorKind::UndefinedVariable {
                name: names.remove(0),
            });
        }
        if names.remove(0) == "message" {
            self.paths.push(names);
        }
        Ok(())
    }

    fn rewrite_call(
        &mut self,
        mut call: CallExpr,
        depth: usize,
    ) -> Result<Expr, RuleCompileErrorKind> {
        // The interpreter appends to the result of `map` and `filter` without copying only if its
        // `+` is not rewritten.
        let uses_accumulator = matches!(call.args.first().map(|arg| &arg.expr),
            Some(Expr::Ident(name)) if name.starts_with('@'));
        let lazy_operators = [
            CONDITIONAL,
            LOGICAL_AND,
            LOGICAL_OR,
            LOGICAL_NOT,
            NOT_STRICTLY_FALSE,
        ];
        if uses_accumulator || lazy_operators.contains(&call.func_name.as_str()) {
            (call.args.iter_mut()).try_for_each(|arg| self.visit_node(arg, depth))?;
            return Ok(Expr::Call(call));
        }
        if let (INDEX, [collection, key]) = (call.func_name.as_str(), call.args.as_mut_slice()) {
            self.visit_node(collection, depth)?;
            self.wrap_node(RESOLVE_KEY, key, depth)?;
            return Ok(Expr::Call(call));
        }
        let (name, mut args) = self.resolve_callee(call);
        if let ("matches" | ".matches", [text, pattern]) = (name.as_str(), args.as_mut_slice()) {
            self.visit_node(text, depth)?;
            pattern.expr = self.compile_pattern(&pattern.expr)?;
            return Ok(build_dispatch_call(MATCHES, args));
        }
        if !dispatch::function_exists(&name) {
            return Err(RuleCompileErrorKind::UndefinedFunction { name });
        }
        args.iter_mut()
            .try_for_each(|arg| self.visit_node(arg, depth))?;
        Ok(build_dispatch_call(&name, args))
    }

    /// Returns the name that `dispatch` uses, and the arguments with a method's receiver first.
    fn resolve_callee(&self, call: CallExpr) -> (String, Vec<IdedExpr>) {
        let CallExpr {
            func_name,
            target,
            mut args,
        } = call;
        let Some(target) = target else {
            return (func_name, args);
        };
        let name = match &target.expr {
            Expr::Ident(module) if !self.scope.contains(module) => format!("{module}.{func_name}"),
            _ => {
                args.insert(0, *target);
                return (format!(".{func_name}"), args);
            }
        };
        // The library offers these two as macros, which this parser cannot be given.
        let function_name = match name.as_str() {
            "math.greatest" => "math.@max",
            "math.least" => "math.@min",
            _ => return (name, args),
        };
        if args.len() > 2 {
            args = vec![build_node(Expr::List(ListExpr::new(args)))];
        }
        (function_name.into(), args)
    }

    /// Requires a literal: a pattern taken from a record would be compiled per record, at a cost
    /// that the producer controls.
    fn compile_pattern(&mut self, source: &Expr) -> Result<Expr, RuleCompileErrorKind> {
        let Expr::Literal(LiteralValue::String(source)) = source else {
            return Err(RuleCompileErrorKind::NonLiteralPattern);
        };
        let used_bytes: usize = self.patterns.iter().map(|pattern| pattern.size_bytes).sum();
        let compiled = CelPattern::compile(source.inner(), pattern::MAX_TOTAL_BYTES - used_bytes)?;
        self.patterns.push(compiled);
        Ok(Expr::Ident(format_pattern_variable(
            self.patterns.len() - 1,
        )))
    }
}

/// Returns the segments of a qualified name such as `message.buyer.email`.
fn split_qualified_name(mut expr: &Expr) -> Option<Vec<String>> {
    let mut names = Vec::new();
    while let Expr::Select(select) = expr
        && !select.test
    {
        names.push(&select.field);
        expr = &select.operand.expr;
    }
    let Expr::Ident(root) = expr else {
        return None;
    };
    Some(names.into_iter().chain([root]).rev().cloned().collect())
}

fn build_dispatch_call(function: &str, mut args: Vec<IdedExpr>) -> Expr {
    args.insert(0, build_string_literal(function));
    Expr::Call(CallExpr {
        func_name: CALL.into(),
        target: None,
        args,
    })
}

fn build_string_literal(text: &str) -> IdedExpr {
    build_node(Expr::Literal(LiteralValue::String(text.to_owned().into())))
}

fn build_node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

impl HeapSize for CelProgram {
    fn estimate_heap_bytes(&self) -> usize {
        // The rewriter wraps most nodes in a call, which has a name and a list of arguments.
        const NODE_BYTES: usize = 4 * size_of::<IdedExpr>();
        // A regex has a forward and a reverse automaton, and search caches.
        const PATTERN_SIZE_FACTOR: usize = 4;
        self.node_count * NODE_BYTES
            + self.sum_pattern_bytes() * PATTERN_SIZE_FACTOR
            + self.paths.estimate_heap_bytes()
    }
}
