//! One function under construction: where values live, control flow and calls.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature,
    Type, UserExternalName, Value,
};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use forge_runtime::execute::{Routine, Slot};

use super::wide::Assembled;
use super::{Import, Unit};
use crate::ir::{Id, Kind, Map, Node};

pub const WORD: i64 = 8;

pub struct Emitter<'a, 'u> {
    pub b: FunctionBuilder<'a>,
    pub unit: &'a mut Unit<'u>,
    /// A pass shares the frame with other devices, and keeps its own arrays in the scratch.
    pub is_pass: bool,
    pub frame: Value,
    pub scratch: Value,
    pub tiles: Value,
    /// Those of a pass.
    pub rows: Range<Value>,
    /// Scalars, and the addresses of arrays. A boolean is a byte, 0 or 1.
    pub values: Map<Id, Value>,
    /// Scalars that are being filled, unless they are in the frame.
    pub variables: Map<Id, Variable>,
    /// Where the scratch has the address of each total of a pass, if they stay in memory.
    pub partials: Map<Id, Slot>,
    /// How many loops and branches are open.
    pub depth: usize,
    pub out_of_memory: Block,
}

pub fn scalar_type(kind: Kind) -> Type {
    match kind {
        Kind::Real => F64,
        Kind::Int => I64,
        Kind::Bool => I8,
    }
}

/// Every address is in bounds, and a vector need not be aligned.
pub fn plain() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

pub fn offset(slot: Slot) -> i32 {
    i32::try_from(slot as i64 * WORD).expect("a frame is as small as the model's text")
}

impl<'a, 'u> Emitter<'a, 'u> {
    pub fn new(
        function: &'a mut Function,
        context: &'a mut FunctionBuilderContext,
        unit: &'a mut Unit<'u>,
        is_pass: bool,
    ) -> Self {
        function.signature.params = vec![AbiParam::new(I64); 5];
        function.signature.returns = vec![AbiParam::new(I64)];
        let mut b = FunctionBuilder::new(function, context);
        let (entry, out_of_memory) = (b.create_block(), b.create_block());
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let &[frame, scratch, tiles, first, last] = b.block_params(entry) else { unreachable!() };
        let (values, variables, partials) = Default::default();
        Self {
            b,
            unit,
            is_pass,
            frame,
            scratch,
            tiles,
            rows: first..last,
            values,
            variables,
            partials,
            depth: 0,
            out_of_memory,
        }
    }

    pub fn finish(mut self, target: TargetFrontendConfig) {
        let done = self.int(0);
        self.b.ins().return_(&[done]);
        self.b.switch_to_block(self.out_of_memory);
        self.b.set_cold_block(self.out_of_memory);
        let failed = self.int(1);
        self.b.ins().return_(&[failed]);
        self.b.seal_all_blocks();
        self.b.finalize(target);
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.b.ins().iconst(I64, value)
    }

    pub fn literal(&mut self, kind: Kind, word: u64) -> Value {
        match kind {
            Kind::Real => self.b.ins().f64const(f64::from_bits(word)),
            Kind::Int => self.int(word as i64),
            Kind::Bool => self.b.ins().iconst(I8, i64::from(word != 0)),
        }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    pub fn plus(&mut self, value: Value, addend: i64) -> Value {
        let addend = self.int(addend);
        self.b.ins().iadd(value, addend)
    }

    pub fn times(&mut self, value: Value, factor: i64) -> Value {
        if factor == 1 {
            return value;
        }
        let factor = self.int(factor);
        self.b.ins().imul(value, factor)
    }

    /// The same int in a register of its own.
    pub fn copy(&mut self, value: Value) -> Value {
        self.plus(value, 0)
    }

    pub fn compare(&mut self, how: IntCC, value: Value, with: i64) -> Value {
        let with = self.int(with);
        self.b.ins().icmp(how, value, with)
    }

    /// The address `words` words on from `base`.
    pub fn advance(&mut self, base: Value, words: Value) -> Value {
        let shift = self.int(WORD.ilog2().into());
        let bytes = self.b.ins().ishl(words, shift);
        self.b.ins().iadd(base, bytes)
    }

    /// How a node is held in a register: an array as its address.
    fn held_as(&self, id: Id) -> Kind {
        if self.unit.graph.is_scalar(id) { self.unit.graph.kind(id) } else { Kind::Int }
    }

    pub fn read(&mut self, kind: Kind, address: Value, offset: i32) -> Value {
        if kind != Kind::Bool {
            return self.b.ins().load(scalar_type(kind), plain(), address, offset);
        }
        let word = self.b.ins().load(I64, plain(), address, offset);
        self.compare(IntCC::NotEqual, word, 0)
    }

    pub fn store(&mut self, mut value: Value, address: Value, offset: i32) {
        if self.type_of(value) == I8 {
            value = self.b.ins().bmask(I64, value);
        }
        self.b.ins().store(plain(), value, address, offset);
    }

    pub fn value(&mut self, id: Id) -> Value {
        if let Node::Literal(kind, word) = self.unit.graph[id] {
            return self.literal(kind, word);
        }
        if let Some(&variable) = self.variables.get(&id) {
            return self.b.use_var(variable);
        }
        if let Some(&value) = self.values.get(&id) {
            return value;
        }
        if let Some(&slot) = self.partials.get(&id) {
            return self.read_scratch(slot);
        }
        let slot = self.unit.slot(id);
        self.read(self.held_as(id), self.frame, offset(slot))
    }

    pub fn values_of(&mut self, ids: &[Id]) -> Vec<Value> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    pub fn shape(&mut self, array: Id) -> Vec<Value> {
        let shape = self.unit.graph.shape(array).to_vec();
        self.values_of(&shape)
    }

    pub fn import(&mut self, import: Import) -> Value {
        let slot = self.unit.import(import);
        self.read(Kind::Int, self.frame, offset(slot))
    }

    pub fn read_scratch(&mut self, slot: Slot) -> Value {
        self.read(Kind::Int, self.scratch, offset(slot))
    }

    /// Where later functions look for a node that is defined at this point, if they do.
    pub fn wanted_in(&self, slots: &Map<Id, Slot>, id: Id) -> Option<Slot> {
        slots.get(&id).copied().filter(|_| self.depth == 0 && !self.is_pass)
    }

    pub fn define(&mut self, id: Id, value: Value) {
        self.values.insert(id, value);
        if let Some(slot) = self.wanted_in(&self.unit.slots, id) {
            self.store(value, self.frame, offset(slot));
        }
    }

    pub fn call(
        &mut self,
        routine: Routine,
        arguments: &[Value],
        result: Option<Type>,
    ) -> Option<Value> {
        let mut signature = Signature::new(self.b.func.signature.call_conv);
        signature
            .params
            .extend(arguments.iter().map(|&argument| AbiParam::new(self.type_of(argument))));
        signature.returns.extend(result.map(AbiParam::new));
        let (signature, address) =
            (self.b.import_signature(signature), self.read_scratch(routine.slot()));
        let call = self.b.ins().call_indirect(signature, address, arguments);
        self.b.inst_results(call).first().copied()
    }

    /// Calls a wide loop, which will lie right after this function.
    pub fn call_wide(&mut self, code: Assembled, arguments: &[Value; 3]) {
        let mut signature = Signature::new(self.b.func.signature.call_conv);
        signature.params = vec![AbiParam::new(I64); 3];
        let name = UserExternalName::new(0, self.unit.wide_loops.len() as u32);
        self.unit.wide_loops.push(code);
        let name = ExternalName::user(self.b.func.declare_imported_user_function(name));
        let signature = self.b.import_signature(signature);
        let callee = ExtFuncData { name, signature, colocated: true, patchable: false };
        let callee = self.b.import_function(callee);
        self.b.ins().call(callee, arguments);
    }

    pub fn call_for(&mut self, result: Type, routine: Routine, arguments: &[Value]) -> Value {
        self.call(routine, arguments, Some(result)).expect("it has a result")
    }

    pub fn nested(&mut self, body: impl FnOnce(&mut Self)) {
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let (then, after) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(condition, then, &[], after, &[]);
        self.b.switch_to_block(then);
        self.nested(body);
        self.b.ins().jump(after, &[]);
        self.b.switch_to_block(after);
    }

    /// Runs `body` for every `step`th index of a range, from its start.
    pub fn repeat(&mut self, range: Range<Value>, step: i64, body: impl FnOnce(&mut Self, Value)) {
        let has_any = self.b.ins().icmp(IntCC::SignedLessThan, range.start, range.end);
        self.when(has_any, |this| {
            let (top, after) = (this.b.create_block(), this.b.create_block());
            let index = this.b.append_block_param(top, I64);
            this.b.ins().jump(top, &[range.start.into()]);
            this.b.switch_to_block(top);
            body(this, index);
            let next = this.plus(index, step);
            let has_more = this.b.ins().icmp(IntCC::SignedLessThan, next, range.end);
            this.b.ins().brif(has_more, top, &[next.into()], after, &[]);
            this.b.switch_to_block(after);
        });
    }
}
