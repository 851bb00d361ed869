//! Compiles a [`AvroTypeGraph`] into a [`AvroProgram`].

use super::program::{AvroOp, AvroProgram};
use super::types::{
    AvroType, AvroTypeGraph, LogicalType, NamedTypeDefinition, Primitive, TimeUnit,
};
use super::zero_width::ZeroWidthTable;

/// Records are inlined only until this many types have been emitted, since a record used twice by
/// a record used twice would otherwise double the program at each level.
const MAX_INLINED_TYPES: usize = 4096;

/// Records are inlined only to this depth, which bounds the compiler's recursion.
const MAX_INLINE_DEPTH: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CompileMode {
    /// Every record is a call and every operation belongs to one field, so the interpreter's frames
    /// give the exact depth and path.
    Exact,
    /// Records are inlined, adjacent fixed-width fields are fused, and optional-scalar operations
    /// are added.
    Fast,
}

pub(super) fn compile_program(
    graph: &AvroTypeGraph,
    zero_width_table: &ZeroWidthTable,
    mode: CompileMode,
) -> AvroProgram {
    let mut compiler = AvroCompiler {
        graph,
        zero_width_table,
        mode,
        program: AvroProgram::default(),
        routine_starts: vec![None; graph.named_types.len()],
        pending_routines: Vec::new(),
        open_records: Vec::new(),
        emitted_type_count: 0,
        last_jump_target: 0,
        field_index: 0,
    };
    if graph.is_raw_bytes {
        compiler.push_op(AvroOp::AcceptAny);
    } else {
        compiler.emit_type(&graph.root, 0);
        compiler.push_op(AvroOp::End);
    }
    while let Some(type_id) = compiler.pending_routines.pop() {
        if compiler.routine_starts[type_id].is_none() {
            compiler.routine_starts[type_id] = Some(compiler.mark_jump_target());
            compiler.emit_fields(type_id, 0);
            compiler.push_op(AvroOp::Return);
        }
    }

    let AvroCompiler {
        mut program,
        routine_starts,
        ..
    } = compiler;
    // Iterate backwards, so that a chain of jumps to `End` collapses to `End`. The records of a
    // top-level union then validate as fast as they would outside one.
    for op_index in (0..program.ops.len()).rev() {
        match program.ops[op_index] {
            AvroOp::Jump { target } if program.ops[target as usize] == AvroOp::End => {
                program.ops[op_index] = AvroOp::End
            }
            AvroOp::Call { type_id, .. } => {
                let target = routine_starts[type_id as usize]
                    .expect("every called record has been given a routine");
                program.ops[op_index] = AvroOp::Call { target, type_id };
            }
            _ => {}
        }
    }
    program
}

struct AvroCompiler<'a> {
    graph: &'a AvroTypeGraph,
    zero_width_table: &'a ZeroWidthTable,
    mode: CompileMode,
    program: AvroProgram,
    /// The operation index of each record's routine, once it is emitted.
    routine_starts: Vec<Option<u32>>,
    /// Records that have been called, and may still lack a routine.
    pending_routines: Vec<usize>,
    /// The records whose fields are being emitted.
    open_records: Vec<usize>,
    emitted_type_count: usize,
    /// The most recent jump target. Operations are never fused across it.
    last_jump_target: u32,
    field_index: u32,
}

impl AvroCompiler<'_> {
    /// `depth` counts the records, arrays and maps around `ty` within this routine.
    fn emit_type(&mut self, ty: &AvroType, depth: usize) {
        self.emitted_type_count += 1;
        if let Some(size) = self.zero_width_table.get(ty) {
            if size.record_count > 0 {
                self.update_max_depth(depth + size.depth as usize);
                self.push_op(AvroOp::ZeroWidth(size));
            }
            return;
        }
        match (self.select_scalar_op(ty), ty) {
            (Some(op), _) => self.push_op(op),
            (None, AvroType::Array(items)) => self.emit_array(items, depth + 1),
            (None, AvroType::Map(values)) => {
                self.emit_collection(Some(AvroOp::MapKey), values, depth + 1)
            }
            (None, AvroType::Union(branches)) => self.emit_union(branches, depth),
            (None, AvroType::Named(type_id)) => self.emit_record(*type_id, depth),
            (None, AvroType::Primitive(..)) => {}
        }
    }

    /// Returns the single operation that validates `ty`, if it is a scalar of non-zero width.
    fn select_scalar_op(&self, ty: &AvroType) -> Option<AvroOp> {
        Some(match *ty {
            AvroType::Primitive(base, logical) => match (base, logical) {
                (Primitive::Null, _) => return None,
                (_, Some(LogicalType::Decimal { .. })) => AvroOp::Decimal,
                (_, Some(LogicalType::BigDecimal)) => AvroOp::BigDecimal,
                (_, Some(LogicalType::Uuid)) => AvroOp::Uuid,
                (_, Some(LogicalType::Time(TimeUnit::Millis))) => AvroOp::TimeMillis,
                (_, Some(LogicalType::Time(TimeUnit::Micros))) => AvroOp::TimeMicros,
                (Primitive::Boolean, _) => AvroOp::Boolean,
                (Primitive::Int, _) => AvroOp::Int,
                (Primitive::Long, _) => AvroOp::Long,
                (Primitive::Float, _) => AvroOp::Skip { bytes: 4 },
                (Primitive::Double, _) => AvroOp::Skip { bytes: 8 },
                (Primitive::Bytes, _) => AvroOp::Bytes,
                (Primitive::String, _) => AvroOp::String,
            },
            AvroType::Named(type_id) => match &self.graph.named_types[type_id].definition {
                NamedTypeDefinition::Record(_) | NamedTypeDefinition::Fixed(0, _) => return None,
                NamedTypeDefinition::Fixed(bytes, _) => AvroOp::Skip { bytes: *bytes },
                NamedTypeDefinition::Enum(symbols) => AvroOp::Enum {
                    symbol_count: symbols.len() as u32,
                    type_id: type_id as u32,
                },
            },
            AvroType::Array(_) | AvroType::Map(_) | AvroType::Union(_) => return None,
        })
    }

    fn emit_record(&mut self, type_id: usize, depth: usize) {
        if self.mode == CompileMode::Fast
            && self.emitted_type_count < MAX_INLINED_TYPES
            && depth < MAX_INLINE_DEPTH
            && !self.open_records.contains(&type_id)
        {
            self.emit_fields(type_id, depth);
        } else {
            self.pending_routines.push(type_id);
            self.push_op(AvroOp::Call {
                target: 0,
                type_id: type_id as u32,
            });
        }
    }

    fn emit_fields(&mut self, type_id: usize, depth: usize) {
        self.update_max_depth(depth + 1);
        self.open_records.push(type_id);
        for (index, field) in self.graph.named_types[type_id].fields().iter().enumerate() {
            self.field_index = index as u32;
            self.emit_type(&field.ty, depth + 1);
        }
        self.open_records.pop();
    }

    fn emit_array(&mut self, items: &AvroType, depth: usize) {
        if let Some(size) = self.zero_width_table.get(items) {
            self.update_max_depth(depth + size.depth as usize);
            self.push_op(AvroOp::ZeroWidthArray(size));
        } else if let (CompileMode::Fast, Some(AvroOp::Skip { bytes })) =
            (self.mode, self.select_scalar_op(items))
        {
            self.update_max_depth(depth);
            self.push_op(AvroOp::SkipArray { item_bytes: bytes });
        } else {
            self.emit_collection(None, items, depth);
        }
    }

    fn emit_collection(&mut self, key_op: Option<AvroOp>, items: &AvroType, depth: usize) {
        self.update_max_depth(depth);
        let open_index = self.program.ops.len();
        self.push_op(AvroOp::OpenCollection { end: 0 });
        let item_start = self.mark_jump_target();
        if let Some(key_op) = key_op {
            self.push_op(key_op);
        }
        self.emit_type(items, depth);
        self.push_op(AvroOp::NextItem { item_start });
        self.program.ops[open_index] = AvroOp::OpenCollection {
            end: self.mark_jump_target(),
        };
    }

    fn emit_union(&mut self, branches: &[AvroType], depth: usize) {
        if let Some(optional_op) = self.select_optional_op(branches) {
            self.push_op(optional_op);
        }
        let table_offset = self.program.branch_targets.len();
        self.program
            .branch_targets
            .resize(table_offset + branches.len() + 1, 0);
        self.push_op(AvroOp::Union {
            table_offset: table_offset as u32,
            branch_count: branches.len() as u32,
        });

        // A null branch starts at the union's end, and the last non-null branch reaches it without
        // a jump.
        let mut jump_indexes = Vec::new();
        let non_null_branches = branches
            .iter()
            .enumerate()
            .filter(|(_, branch)| **branch != AvroType::NULL);
        for (ordinal, (index, branch)) in non_null_branches.enumerate() {
            if ordinal > 0 {
                jump_indexes.push(self.program.ops.len());
                self.push_op(AvroOp::Jump { target: 0 });
            }
            self.program.branch_targets[table_offset + index] = self.mark_jump_target();
            self.emit_type(branch, depth);
        }
        let end = self.mark_jump_target();
        self.program.branch_targets[table_offset + branches.len()] = end;
        for jump_index in jump_indexes {
            self.program.ops[jump_index] = AvroOp::Jump { target: end };
        }
        for (index, branch) in branches.iter().enumerate() {
            if *branch == AvroType::NULL {
                self.emitted_type_count += 1;
                self.program.branch_targets[table_offset + index] = end;
            }
        }
    }

    fn select_optional_op(&self, branches: &[AvroType]) -> Option<AvroOp> {
        let (null_index, value) = match branches {
            _ if self.mode == CompileMode::Exact => return None,
            [first, value] if *first == AvroType::NULL => (0, value),
            [value, second] if *second == AvroType::NULL => (2, value),
            _ => return None,
        };
        Some(match self.select_scalar_op(value)? {
            AvroOp::Boolean => AvroOp::OptionalBoolean { null_index },
            AvroOp::Int => AvroOp::OptionalInt { null_index },
            AvroOp::Long => AvroOp::OptionalLong { null_index },
            AvroOp::Skip { bytes } => AvroOp::OptionalSkip { null_index, bytes },
            AvroOp::String => AvroOp::OptionalString { null_index },
            AvroOp::Enum { symbol_count, .. } => AvroOp::OptionalEnum {
                null_index,
                symbol_count,
            },
            AvroOp::Bytes => AvroOp::OptionalBytes {
                null_index,
                min_length: 0,
            },
            AvroOp::Decimal => AvroOp::OptionalBytes {
                null_index,
                min_length: 1,
            },
            _ => return None,
        })
    }

    fn push_op(&mut self, op: AvroOp) {
        let ops = &mut self.program.ops;
        if self.mode == CompileMode::Exact {
            self.program.field_indexes.push(self.field_index);
        } else if ops.len() as u32 != self.last_jump_target
            && let (Some(AvroOp::Skip { bytes }), AvroOp::Skip { bytes: added_bytes }) =
                (ops.last_mut(), op)
            && let Some(sum) = bytes.checked_add(added_bytes)
            && i32::try_from(sum).is_ok()
        {
            *bytes = sum;
            return;
        }
        ops.push(op);
    }

    /// Marks the next operation as a jump target, and returns its index.
    fn mark_jump_target(&mut self) -> u32 {
        self.last_jump_target = self.program.ops.len() as u32;
        self.last_jump_target
    }

    fn update_max_depth(&mut self, depth: usize) {
        self.program.max_routine_depth = self.program.max_routine_depth.max(depth);
    }
}
