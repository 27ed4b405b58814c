//! The primitives: all that a back end must provide. The standard library builds the rest on them.

use crate::named_enum;

named_enum! {
    /// Functions of one real, with the meanings they have in C.
    Function {
        Exp = "exp",
        Expm1 = "expm1",
        Log = "log",
        Log1p = "log1p",
        Sin = "sin",
        Cos = "cos",
        Tan = "tan",
        Asin = "asin",
        Acos = "acos",
        Atan = "atan",
        Sinh = "sinh",
        Cosh = "cosh",
        Tanh = "tanh",
        Erf = "erf",
        Erfc = "erfc",
        Lgamma = "lgamma",
    }
}

named_enum! {
    /// Functions of two reals, likewise.
    BinaryFunction {
        Power = "pow",
        Atan2 = "atan2",
    }
}

named_enum! {
    /// Operations on whole row-major matrices. One that fails fills its result with NaN.
    Matrix {
        /// `[n, k]`, `[k, m]` to `[n, m]`.
        Multiply = "multiply",
        /// `[n, n]` to its lower factor. Fails unless it is symmetric and positive definite.
        Cholesky = "cholesky",
        /// `A: [n, n]`, `B: [n, m]` to `A⁻¹ B`.
        Solve = "solve",
        /// `L: [n, n]`, `B: [n, m]` to `L⁻¹ B`, reading only the lower triangle of `L`.
        SolveLower = "solve_lower",
        /// `L: [n, n]`, `B: [n, m]` to `L⁻ᵀ B`, reading only the lower triangle of `L`.
        SolveLowerTransposed = "solve_lower_transposed",
        /// `[n, n]` to `[2]`: the log of the absolute determinant, and its sign.
        Determinant = "determinant",
        /// Reals `[n]` to the ints `[n]`, from 0, that sort them stably, NaN last.
        Order = "order",
        /// `A: [n, k]`, `B: [m, k]` to `A Bᵀ`. Like the next two, it is never differentiated.
        MultiplyTransposed = "multiply_transposed",
        /// `A: [k, n]`, `B: [k, m]` to `Aᵀ B`.
        TransposedMultiply = "transposed_multiply",
        /// A Cholesky factor and its adjoint, each `[n, n]`, to the symmetric adjoint of the matrix
        /// that was factorised. It reads only the lower triangle of the factor's adjoint.
        CholeskyAdjoint = "cholesky_adjoint",
    }
}

named_enum! {
    /// Random numbers. All are reals; the counts are whole ones. A bad argument gives NaN.
    Variate {
        /// Strictly between 0 and 1.
        Uniform = "uniform",
        Normal = "normal",
        /// The log of a gamma variate with the given shape and rate 1, which cannot underflow.
        LogGamma = "log_gamma",
        /// Takes the rate.
        Poisson = "poisson",
        /// Takes the number of trials and the chance of success.
        Binomial = "binomial",
    }
}
