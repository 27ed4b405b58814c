//! The scalar operations. Those on reals and booleans also work on pairs of lanes, where a boolean
//! is a mask.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, F64X2, I8, I64, I64X2};
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Type, Value};
use forge_runtime::execute::Routine;

use super::emitter::Emitter;
use crate::ir::{Binary, Graph, Id, Kind, Node, Unary};

pub const SIGN: u64 = 1 << 63;

/// Whether `operation` takes this node's operands as pairs.
pub fn works_on_pairs(graph: &Graph, id: Id) -> bool {
    let is_call = graph[id].is_function() || matches!(graph[id], Node::Random(..));
    !is_call && graph.operands(id).iter().chain([&id]).all(|&id| graph.kind(id) != Kind::Int)
}

impl Emitter<'_, '_> {
    pub fn operation(&mut self, id: Id, operands: &[Value]) -> Value {
        let graph = &*self.unit.graph;
        match graph[id] {
            Node::Unary(op, _) => self.unary(op, operands[0]),
            Node::Binary(op, ..) => self.binary(op, operands[0], operands[1]),
            Node::Select(_, _, otherwise) if graph[otherwise] == Node::Literal(Kind::Real, 0) => {
                self.masked(operands[0], operands[1])
            }
            Node::Select(..) => self.select(operands[0], operands[1], operands[2]),
            Node::Random(variate, _) => {
                let arguments = [&[self.int(variate as i64)], operands].concat();
                self.call_for(F64, Routine::Random, &arguments)
            }
            _ => unreachable!("not a scalar operation"),
        }
    }

    fn unary(&mut self, op: Unary, a: Value) -> Value {
        let ty = self.type_of(a);
        match op {
            Unary::Negate if ty == I64 => self.b.ins().ineg(a),
            Unary::Abs if ty == I64 => self.b.ins().iabs(a),
            Unary::Not if ty == I8 => {
                let yes = self.literal(Kind::Bool, 1);
                self.b.ins().bxor(a, yes)
            }
            Unary::Not => self.b.ins().bnot(a),
            Unary::Rarely => a,
            // Cranelift would build these masks anew in each iteration.
            Unary::Negate if ty == F64X2 => {
                let signs = self.constant_pair(SIGN);
                self.b.ins().bxor(a, signs)
            }
            Unary::Abs if ty == F64X2 => {
                let magnitudes = self.constant_pair(!SIGN);
                self.b.ins().band(a, magnitudes)
            }
            Unary::Negate => self.b.ins().fneg(a),
            Unary::Abs => self.b.ins().fabs(a),
            Unary::ToReal => self.b.ins().fcvt_from_sint(F64, a),
            Unary::ToInt => self.b.ins().fcvt_to_sint_sat(I64, a),
            Unary::Sqrt => self.b.ins().sqrt(a),
            Unary::Floor => self.b.ins().floor(a),
            Unary::Ceil => self.b.ins().ceil(a),
            Unary::Function(function) => self.call_for(F64, Routine::Scalar(function), &[a]),
        }
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        if self.type_of(a).lane_type() != F64 {
            return self.on_ints(op, a, b);
        }
        match op {
            Binary::Add => self.b.ins().fadd(a, b),
            Binary::Subtract => self.b.ins().fsub(a, b),
            Binary::Multiply => self.b.ins().fmul(a, b),
            Binary::Divide | Binary::Ratio => self.b.ins().fdiv(a, b),
            Binary::Scale => {
                let zero = self.zero(self.type_of(a));
                let (counts, product) =
                    (self.compare_reals(FloatCC::NotEqual, a, zero), self.b.ins().fmul(a, b));
                self.masked(counts, product)
            }
            Binary::Max | Binary::Min => {
                let (low, high) = if op == Binary::Max { (a, b) } else { (b, a) };
                let takes_second = self.compare_reals(FloatCC::LessThan, low, high);
                self.select(takes_second, b, a)
            }
            Binary::Equal => self.compare_reals(FloatCC::Equal, a, b),
            Binary::Less => self.compare_reals(FloatCC::LessThan, a, b),
            Binary::LessEqual => self.compare_reals(FloatCC::LessThanOrEqual, a, b),
            Binary::Power => self.call_for(F64, Routine::Power, &[a, b]),
            Binary::Atan2 => self.call_for(F64, Routine::Atan2, &[a, b]),
            _ => unreachable!("not an operation on reals"),
        }
    }

    /// Without AVX, Cranelift 0.135 would merge the load of a pair into `cmppd`, which faults
    /// unless the address is aligned. Casting there and back hides the load, and is no instruction.
    fn compare_reals(&mut self, how: FloatCC, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|operand| match self.type_of(operand) {
            F64X2 => {
                let bits = self.reinterpret(I64X2, operand);
                self.reinterpret(F64X2, bits)
            }
            _ => operand,
        });
        self.b.ins().fcmp(how, a, b)
    }

    fn on_ints(&mut self, op: Binary, a: Value, b: Value) -> Value {
        match op {
            Binary::Add => self.b.ins().iadd(a, b),
            Binary::Subtract => self.b.ins().isub(a, b),
            Binary::Multiply => self.b.ins().imul(a, b),
            Binary::FloorDivide => self.floor_divide(a, b),
            Binary::Max => self.b.ins().smax(a, b),
            Binary::Min => self.b.ins().smin(a, b),
            Binary::Mix => self.call_for(I64, Routine::Mix, &[a, b]),
            Binary::Equal => self.b.ins().icmp(IntCC::Equal, a, b),
            Binary::Less => self.b.ins().icmp(IntCC::SignedLessThan, a, b),
            Binary::LessEqual => self.b.ins().icmp(IntCC::SignedLessThanOrEqual, a, b),
            Binary::And => self.b.ins().band(a, b),
            Binary::Or => self.b.ins().bor(a, b),
            _ => unreachable!("not an operation on ints"),
        }
    }

    /// The processor traps on a divisor of 0, and can on -1. For both, `a × b` is the answer.
    fn floor_divide(&mut self, a: Value, b: Value) -> Value {
        let (one, shifted) = (self.int(1), self.plus(b, 1));
        let is_special = self.compare(IntCC::UnsignedLessThan, shifted, 2);
        let divisor = self.b.ins().select(is_special, one, b);
        let quotient = self.b.ins().sdiv(a, divisor);
        let (whole, signs) = (self.b.ins().imul(quotient, divisor), self.b.ins().bxor(a, divisor));
        let is_inexact = self.b.ins().icmp(IntCC::NotEqual, whole, a);
        let is_negative = self.compare(IntCC::SignedLessThan, signs, 0);
        let was_rounded_up = self.b.ins().band(is_inexact, is_negative);
        let correction = self.b.ins().uextend(I64, was_rounded_up);
        let (floored, special) = (self.b.ins().isub(quotient, correction), self.b.ins().imul(a, b));
        self.b.ins().select(is_special, special, floored)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        if self.type_of(condition) == I8 {
            return self.b.ins().select(condition, then, otherwise);
        }
        let mask = self.reinterpret(self.type_of(then), condition);
        self.b.ins().bitselect(mask, then, otherwise)
    }

    /// The conjunction of some conditions, if there are any.
    pub fn all_of(&mut self, conditions: Vec<Value>) -> Option<Value> {
        conditions.into_iter().reduce(|all, condition| self.b.ins().band(all, condition))
    }

    /// A real where the condition holds, and 0 elsewhere.
    pub fn masked(&mut self, condition: Value, value: Value) -> Value {
        if self.type_of(condition) == I8 {
            let zero = self.zero(F64);
            return self.b.ins().select(condition, value, zero);
        }
        let mask = self.reinterpret(F64X2, condition);
        self.b.ins().band(mask, value)
    }

    fn reinterpret(&mut self, ty: Type, value: Value) -> Value {
        if self.type_of(value) == ty {
            return value;
        }
        self.b.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn zero(&mut self, ty: Type) -> Value {
        if ty == F64 { self.literal(Kind::Real, 0) } else { self.constant_pair(0) }
    }

    fn constant_pair(&mut self, bits: u64) -> Value {
        let constant =
            self.b.func.dfg.constants.insert([bits.to_le_bytes(); 2].as_flattened().into());
        self.b.ins().vconst(F64X2, constant)
    }

    /// Two reals or booleans as a vector.
    pub fn pair(&mut self, lanes: [Value; 2]) -> Value {
        let (ty, [first, second]) = match self.type_of(lanes[0]) {
            I8 => (I64X2, lanes.map(|lane| self.b.ins().bmask(I64, lane))),
            _ => (F64X2, lanes),
        };
        if lanes[0] == lanes[1] {
            return self.b.ins().splat(ty, first);
        }
        let low = self.b.ins().scalar_to_vector(ty, first);
        self.b.ins().insertlane(low, second, 1)
    }

    pub fn lane_of(&mut self, pair: Value, lane: usize) -> Value {
        let value = self.b.ins().extractlane(pair, lane as u8);
        if self.type_of(value) == I64 { self.compare(IntCC::NotEqual, value, 0) } else { value }
    }
}
