//! Compiles every kernel for every instruction set, and hands out those of one.

use super::elementary::{
    self, Acos, Asin, Atan, Atan2, Bivariate, Cos, Cosh, Elementary, Erf, Erfc, Exp, Expm1, Lgamma,
    Log, Log1p, Power, Sin, Sinh, Tan, Tanh,
};
use super::matrix::small;
use super::product::{self, Product};
use super::summed::{self, Additive};
use super::tile::{self, Argument, Shared};
use super::vector::{self, Lane, Pair};
use super::{BinaryFunction, Function, Isa, IsaError};

pub type ScalarKernel = extern "C" fn(f64) -> f64;

/// Sets `output[i]` to a function of `input[i]` alone, for `i < n`.
///
/// `n` is at most [`TILE`](super::TILE). The buffers are distinct, and have room for `n` rounded up
/// to 8. The input's padding may hold any bits, and the output's may be overwritten.
pub type TileKernel = unsafe extern "C" fn(input: *const f64, output: *mut f64, n: usize);

pub type BinaryScalarKernel = extern "C" fn(f64, f64) -> f64;

/// Like a [`TileKernel`], with two inputs, which may be the same buffer. One that is `shared` is a
/// single word.
pub type BinaryTileKernel = unsafe extern "C" fn(
    first: *const f64,
    second: *const f64,
    output: *mut f64,
    n: usize,
    shared: Shared,
);

/// Takes a [`Product`] whose fields are as it documents them.
pub type ProductKernel = unsafe extern "C" fn(&Product);

/// The kernels of an instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub struct Kernels(&'static KernelTable);

/// Whoever calls an entry must know that the processor supports `isa`.
#[derive(Debug)]
struct KernelTable {
    isa: Isa,
    function: fn(Function) -> (UncheckedScalarKernel, TileKernel),
    binary: fn(BinaryFunction) -> (UncheckedBinaryKernel, BinaryTileKernel),
    log_summed: TileKernel,
    log1p_summed: TileKernel,
    product: ProductKernel,
    product_transposed: ProductKernel,
    small_matrix: unsafe fn(&small::Task, usize, usize, &mut [f64]),
    add: unsafe fn(&mut [f64], &[f64]),
}

type UncheckedScalarKernel = unsafe extern "C" fn(f64) -> f64;
type UncheckedBinaryKernel = unsafe extern "C" fn(f64, f64) -> f64;

impl Kernels {
    pub fn new(isa: Isa) -> Result<Self, IsaError> {
        let tables = [
            &portable::TABLE,
            #[cfg(target_arch = "x86_64")]
            &avx2::TABLE,
            #[cfg(target_arch = "x86_64")]
            &avx512::TABLE,
            #[cfg(target_arch = "aarch64")]
            &neon::TABLE,
        ];
        let table = tables.into_iter().find(|table| table.isa == isa && isa.is_supported());
        table.map(Self).ok_or(IsaError::Unsupported(isa))
    }

    pub fn isa(self) -> Isa {
        self.0.isa
    }

    /// Gives the same bits as [`Self::tile`].
    pub fn scalar(self, function: Function) -> ScalarKernel {
        let (scalar, _) = (self.0.function)(function);
        // SAFETY: it requires only the instruction set, which `new` checked.
        unsafe { std::mem::transmute::<UncheckedScalarKernel, ScalarKernel>(scalar) }
    }

    pub fn tile(self, function: Function) -> TileKernel {
        (self.0.function)(function).1
    }

    /// Like [`Self::tile`], where nothing matters but the sum of the results.
    pub fn tile_summed(self, function: Function) -> TileKernel {
        match function {
            Function::Log => self.0.log_summed,
            Function::Log1p => self.0.log1p_summed,
            _ => self.tile(function),
        }
    }

    /// Gives the same bits as [`Self::binary_tile`].
    pub fn binary_scalar(self, function: BinaryFunction) -> BinaryScalarKernel {
        let (scalar, _) = (self.0.binary)(function);
        // SAFETY: it requires only the instruction set, which `new` checked.
        unsafe { std::mem::transmute::<UncheckedBinaryKernel, BinaryScalarKernel>(scalar) }
    }

    pub fn binary_tile(self, function: BinaryFunction) -> BinaryTileKernel {
        (self.0.binary)(function).1
    }

    /// Adds `weights[m, k] * inputs[k]` to `outputs[m]` in each row, in order of `k`.
    pub fn tile_product(self) -> ProductKernel {
        self.0.product
    }

    /// Adds the sum over the rows of `outputs[m] * inputs[k]` to `weights[m, k]`. Where there are
    /// several outputs, a subnormal one counts as 0.
    pub fn tile_product_transposed(self) -> ProductKernel {
        self.0.product_transposed
    }

    pub(super) fn small_matrix(self, task: &small::Task, n: usize, width: usize, out: &mut [f64]) {
        // SAFETY: it requires only the instruction set, which `new` checked.
        unsafe { (self.0.small_matrix)(task, n, width, out) }
    }

    /// Adds element by element. The lengths must be equal.
    pub fn add(self, into: &mut [f64], from: &[f64]) {
        assert_eq!(into.len(), from.len());
        // SAFETY: it requires only the instruction set, which `new` checked.
        unsafe { (self.0.add)(into, from) }
    }
}

/// `eight` has 8 lanes, and `group` a multiple of 8 that spans at least two registers.
macro_rules! instruction_set {
    (
        $module:ident, $isa:ident, $($features:literal,)?
        one: $one:ty, eight: $eight:ty, group: $group:ty
    ) => {
        mod $module {
            use super::*;

            /// Whether the registers hold 32 vectors of 8 lanes.
            const HAS_ROOM: bool = matches!(Isa::$isa, Isa::Avx512);

            pub static TABLE: KernelTable = KernelTable {
                isa: Isa::$isa,
                function,
                binary,
                log_summed: folded::<Log>,
                log1p_summed: folded::<Log1p>,
                product,
                product_transposed,
                small_matrix,
                add,
            };

            fn function(function: Function) -> (UncheckedScalarKernel, TileKernel) {
                match function {
                    Function::Exp => (scalar::<Exp>, wide::<Exp>),
                    Function::Expm1 => (scalar::<Expm1>, wide::<Expm1>),
                    Function::Log => (scalar::<Log>, wide::<Log>),
                    Function::Log1p => (scalar::<Log1p>, wide::<Log1p>),
                    Function::Sin => (scalar::<Sin>, wide::<Sin>),
                    Function::Cos => (scalar::<Cos>, wide::<Cos>),
                    Function::Tanh => (scalar::<Tanh>, wide::<Tanh>),
                    Function::Erf => (scalar::<Erf>, wide::<Erf>),
                    Function::Erfc => (scalar::<Erfc>, wide::<Erfc>),
                    Function::Lgamma => (scalar::<Lgamma>, wide::<Lgamma>),
                    Function::Tan => (scalar::<Tan>, wide::<Tan>),
                    Function::Asin => (scalar::<Asin>, wide::<Asin>),
                    Function::Acos => (scalar::<Acos>, wide::<Acos>),
                    Function::Atan => (scalar::<Atan>, wide::<Atan>),
                    Function::Sinh => (scalar::<Sinh>, wide::<Sinh>),
                    Function::Cosh => (scalar::<Cosh>, wide::<Cosh>),
                }
            }

            fn binary(function: BinaryFunction) -> (UncheckedBinaryKernel, BinaryTileKernel) {
                match function {
                    BinaryFunction::Power => (scalar_of_two::<Power>, wide_of_two::<Power>),
                    BinaryFunction::Atan2 => (scalar_of_two::<Atan2>, wide_of_two::<Atan2>),
                }
            }

            $(#[target_feature(enable = $features)])?
            extern "C" fn scalar_of_two<F: Bivariate>(first: f64, second: f64) -> f64 {
                elementary::scalar_of_two::<F, $one>(first, second)
            }

            $(#[target_feature(enable = $features)])?
            unsafe extern "C" fn wide_of_two<F: Bivariate>(
                first: *const f64,
                second: *const f64,
                out: *mut f64,
                n: usize,
                shared: Shared,
            ) {
                // SAFETY: the caller keeps the contract of `BinaryTileKernel`.
                let (first, second, out) = unsafe {
                    (
                        Argument::new(first, n, shared == Shared::First),
                        Argument::new(second, n, shared == Shared::Second),
                        std::slice::from_raw_parts_mut(out, n.next_multiple_of(8)),
                    )
                };
                tile::map_two::<F, $group, $eight, $one>([first, second], out, n);
            }

            $(#[target_feature(enable = $features)])?
            extern "C" fn scalar<F: Elementary>(x: f64) -> f64 {
                elementary::scalar::<F, $one>(x)
            }

            $(#[target_feature(enable = $features)])?
            unsafe extern "C" fn wide<F: Elementary>(input: *const f64, out: *mut f64, n: usize) {
                // SAFETY: the caller keeps the contract of `TileKernel`.
                let (input, out) = unsafe { tile::buffers(input, out, n) };
                tile::map::<F, $group, $eight>(input, out, n);
            }

            $(#[target_feature(enable = $features)])?
            unsafe extern "C" fn folded<F: Additive>(input: *const f64, out: *mut f64, n: usize) {
                // SAFETY: the caller keeps the contract of `TileKernel`.
                let (input, out) = unsafe { tile::buffers(input, out, n) };
                summed::map::<F, $group, $eight>(input, out, n);
            }

            $(#[target_feature(enable = $features)])?
            unsafe extern "C" fn product(of: &Product) {
                // SAFETY: the caller keeps the contract of `ProductKernel`.
                unsafe { product::forward::<$eight, { HAS_ROOM }>(of) }
            }

            $(#[target_feature(enable = $features)])?
            unsafe extern "C" fn product_transposed(of: &Product) {
                // SAFETY: the caller keeps the contract of `ProductKernel`.
                unsafe { product::transposed::<$eight, { HAS_ROOM }>(of) }
            }

            $(#[target_feature(enable = $features)])?
            fn small_matrix(task: &small::Task, n: usize, width: usize, out: &mut [f64]) {
                small::run::<$eight, $group>(task, n, width, out);
            }

            $(#[target_feature(enable = $features)])?
            fn add(into: &mut [f64], from: &[f64]) {
                for (sum, term) in into.iter_mut().zip(from) {
                    *sum += term;
                }
            }
        }
    };
}

instruction_set! {
    portable, Portable,
    one: Lane<false>, eight: Pair<Pair<Pair<Lane<false>>>>, group: Pair<Pair<Pair<Lane<false>>>>
}

#[cfg(target_arch = "x86_64")]
instruction_set! {
    avx2, Avx2, "avx2,fma",
    one: Lane<true>, eight: Pair<vector::Avx2>, group: Pair<vector::Avx2>
}

#[cfg(target_arch = "x86_64")]
instruction_set! {
    avx512, Avx512, "avx512f,avx2,fma",
    one: Lane<true>, eight: vector::Avx512, group: Pair<vector::Avx512>
}

#[cfg(target_arch = "aarch64")]
instruction_set! {
    neon, Neon, "neon",
    one: Lane<true>, eight: Pair<Pair<vector::Neon>>, group: Pair<Pair<vector::Neon>>
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn add_reaches_every_element() {
        for isa in Isa::supported() {
            for length in 0..70 {
                let multiples =
                    |of: u32| (0..length).map(|i| f64::from(i * of)).collect::<Vec<_>>();
                let mut sums = multiples(1);
                Kernels::new(isa).unwrap().add(&mut sums, &multiples(2));
                assert_eq!(sums, multiples(3));
            }
        }
    }
}
