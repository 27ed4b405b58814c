use crate::kernels::{BinaryFunction, Function, Isa, Kernels, Shared, TILE};
use crate::random::Stream;

#[repr(align(64))]
struct Buffer([f64; TILE]);

fn every_kernel_set() -> Vec<Kernels> {
    Isa::supported().into_iter().map(|isa| Kernels::new(isa).unwrap()).collect()
}

fn tiled(kernels: Kernels, function: Function, values: &[f64], junk: f64) -> Vec<f64> {
    let mut results = Vec::new();
    for tile in values.chunks(TILE) {
        let (mut input, mut output) = (Buffer([junk; TILE]), Buffer([7.0; TILE]));
        input.0[..tile.len()].copy_from_slice(tile);
        // SAFETY: the buffers are distinct and hold a whole tile.
        unsafe { kernels.tile(function)(input.0.as_ptr(), output.0.as_mut_ptr(), tile.len()) };
        assert!(output.0[tile.len().next_multiple_of(8)..].iter().all(|&y| y == 7.0));
        results.extend(&output.0[..tile.len()]);
    }
    results
}

/// Of a shared argument, each tile takes its first.
fn tiled_pairs(
    kernels: Kernels,
    function: BinaryFunction,
    pairs: &[[f64; 2]],
    shared: Shared,
) -> Vec<f64> {
    let mut results = Vec::new();
    for tile in pairs.chunks(TILE) {
        let [first, second] = [0, 1].map(|side| {
            Buffer(std::array::from_fn(|row| tile.get(row).map_or(5e-324, |pair| pair[side])))
        });
        let (mut output, kernel) = (Buffer([7.0; TILE]), kernels.binary_tile(function));
        let out = output.0.as_mut_ptr();
        // SAFETY: the buffers are distinct and hold a whole tile.
        unsafe { kernel(first.0.as_ptr(), second.0.as_ptr(), out, tile.len(), shared) };
        assert!(output.0[tile.len().next_multiple_of(8)..].iter().all(|&y| y == 7.0));
        results.extend(&output.0[..tile.len()]);
    }
    results
}

/// Zeros, infinities and NaN must match exactly.
fn ulps_apart(a: f64, b: f64) -> u64 {
    if a.is_nan() || b.is_nan() {
        return if a.is_nan() && b.is_nan() { 0 } else { u64::MAX };
    }
    let distance = a.to_bits().abs_diff(b.to_bits());
    let exact = [a, b].iter().any(|x| x.is_infinite() || *x == 0.0);
    if exact && distance > 0 { u64::MAX } else { distance }
}

/// libm's version, and the most ulps that ours is from the correctly rounded result.
fn reference(function: Function) -> (fn(f64) -> f64, u64) {
    match function {
        Function::Exp => (libm::exp, 1),
        Function::Expm1 => (libm::expm1, 2),
        Function::Log => (libm::log, 1),
        Function::Log1p => (libm::log1p, 1),
        Function::Sin => (libm::sin, 2),
        Function::Cos => (libm::cos, 2),
        Function::Tan => (libm::tan, 1),
        Function::Asin => (libm::asin, 1),
        Function::Acos => (libm::acos, 1),
        Function::Atan => (libm::atan, 1),
        Function::Sinh => (libm::sinh, 2),
        Function::Cosh => (libm::cosh, 2),
        Function::Tanh => (libm::tanh, 3),
        Function::Erf => (libm::erf, 2),
        Function::Erfc => (libm::erfc, 6),
        Function::Lgamma => (libm::lgamma, 6),
    }
}

/// Both sides of every threshold, then runs at several scales, then arbitrary bits.
fn arguments() -> Vec<f64> {
    let extremes = [0.0, 5e-324, 1e-310, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    let small = [0.5, std::f64::consts::FRAC_1_SQRT_2, 1.0, 2.0, 6.0, 7.0, 20.0, 26.5, 40.0];
    let exp = [708.0, 708.3964185322641, 709.0, 709.782712893384, 745.1332191019411, 746.0];
    let edges = [&extremes[..], &small, &exp, &[1e6, 1e150, 1e300]].concat();
    let mut values: Vec<f64> =
        edges.iter().flat_map(|&x| [x.next_down(), x, x.next_up()]).flat_map(|x| [x, -x]).collect();
    let mut stream = Stream::new(1, 0, 0, 0);
    let ranges = [
        (-1e-8, 1e-8),
        (-0.5, 0.5),
        (0.5, 3.0),
        (-8.0, 8.0),
        (7.0, 30.0),
        (-760.0, -700.0),
        (-800.0, 800.0),
        (-2e6, 2e6),
    ];
    for (low, high) in ranges {
        values.extend((0..4000).map(|_| low + (high - low) * stream.uniform()));
    }
    values.extend((0..8000).map(|_| f64::from_bits(stream.next_u64())));
    values
}

#[test]
fn every_function_is_near_libm_and_the_same_wide_or_alone() {
    let arguments = arguments();
    for kernels in every_kernel_set() {
        for function in Function::ALL {
            let (reference, ulps) = reference(function);
            for (&x, y) in arguments.iter().zip(tiled(kernels, function, &arguments, 0.0)) {
                let case = (kernels.isa(), function, x, y);
                assert!(ulps_apart(y, reference(x)) <= ulps + 1, "{case:?} for {}", reference(x));
                assert_eq!(ulps_apart(y, kernels.scalar(function)(x)), 0, "{case:?}");
            }
        }
    }
}

/// The expected values are from mpmath, at 60 digits.
#[test]
fn hard_arguments_match_high_precision() {
    let cases = [
        (Function::Exp, -745.0, 5e-324),
        (Function::Exp, -720.5, 1.2326102893e-313),
        (Function::Exp, -708.5, 2.006132305331306e-308),
        (Function::Exp, -0.3, 0.7408182206817179),
        (Function::Exp, 1.0, std::f64::consts::E),
        (Function::Exp, 709.7, 1.6549840276802644e308),
        (Function::Expm1, -30.0, -0.9999999999999064),
        (Function::Expm1, 1e-10, 1.00000000005e-10),
        (Function::Expm1, 0.35, 0.41906754859325723),
        (Function::Expm1, 500.0, 1.4035922178528375e217),
        (Function::Log, 5e-324, -744.4400719213812),
        (Function::Log, 0.7, -0.35667494393873245),
        (Function::Log, 1.0000000001, 1.000000082690371e-10),
        (Function::Log, 1e308, 709.1962086421661),
        (Function::Log1p, -0.9999999999, -23.02585084720009),
        (Function::Log1p, 1e-12, 9.999999999995e-13),
        (Function::Log1p, 0.42, 0.35065687161316933),
        (Function::Log1p, 1e17, 39.14394658089878),
        (Function::Sin, std::f64::consts::PI, 1.2246467991473532e-16),
        (Function::Sin, 355.0, -3.014435335948845e-05),
        (Function::Sin, 642615.9188844458, 8.859201669192259e-17),
        (Function::Sin, 1e22, -0.8522008497671888),
        (Function::Cos, std::f64::consts::FRAC_PI_2, 6.123233995736766e-17),
        (Function::Cos, 45.553093477052, -6.189806365883577e-19),
        (Function::Cos, 321307.9594422229, -4.429600834596129e-17),
        (Function::Tan, 0.78, 0.989261536876605),
        (Function::Tan, std::f64::consts::FRAC_PI_2, 1.633123935319537e16),
        (Function::Tan, 355.0, 3.0144353373184265e-05),
        (Function::Tan, -321307.9594422229, -2.2575397588644696e16),
        (Function::Asin, 1e-09, 1e-09),
        (Function::Asin, 0.5000000001, 0.5235987757137689),
        (Function::Asin, -0.9999999999, -1.5707821846586878),
        (Function::Acos, 0.9999999999, 1.4142136208911564e-05),
        (Function::Acos, 0.51, 1.0356115365192968),
        (Function::Acos, -0.3, 1.8754889808102941),
        (Function::Atan, 0.49, 0.4556156532112245),
        (Function::Atan, -0.51, -0.47161556786232767),
        (Function::Atan, 2.1, 1.1263771168937977),
        (Function::Atan, 10000000000.0, 1.5707963266948965),
        (Function::Sinh, 1e-09, 1e-09),
        (Function::Sinh, 0.99, 1.1598288906636083),
        (Function::Sinh, -1.01, -1.1906910177226966),
        (Function::Sinh, 709.9, 1.010701028059782e308),
        (Function::Cosh, 1e-05, 1.00000000005),
        (Function::Cosh, -0.4, 1.0810723718384547),
        (Function::Cosh, 699.0, 1.8655756075703858e303),
        (Function::Tanh, 1e-09, 1e-09),
        (Function::Tanh, 0.2, 0.197375320224904),
        (Function::Tanh, -3.0, -0.9950547536867305),
        (Function::Erf, 1e-200, 1.1283791670955125e-200),
        (Function::Erf, 0.99, 0.8385080695553698),
        (Function::Erf, -2.5, -0.999593047982555),
        (Function::Erfc, -1.0, 1.8427007929497148),
        (Function::Erfc, 0.49, 0.4883317388114769),
        (Function::Erfc, 0.51, 0.4707563801588296),
        (Function::Erfc, 5.3, 6.613081850340811e-14),
        (Function::Erfc, 26.4, 4.4017768588035426e-305),
        (Function::Erfc, 27.0, 5.23705e-319),
        (Function::Lgamma, 1e-300, 690.7755278982137),
        (Function::Lgamma, 0.3, 1.0957979948180756),
        (Function::Lgamma, 0.5, 0.5723649429247001),
        (Function::Lgamma, 0.9999999999, 5.7721571274281786e-11),
        (Function::Lgamma, 1.0000000001, -5.772157125783244e-11),
        (Function::Lgamma, 1.4616, -0.12148629003589732),
        (Function::Lgamma, 1.9999999999, -4.2278437004755317e-11),
        (Function::Lgamma, 2.0000000001, 4.2278437011204657e-11),
        (Function::Lgamma, 3.0, std::f64::consts::LN_2),
        (Function::Lgamma, 6.999, 6.577378504451513),
        (Function::Lgamma, 7.0, 6.579251212010101),
        (Function::Lgamma, 7.001, 6.581124073113868),
        (Function::Lgamma, 100.5, 361.4355404677776),
        (Function::Lgamma, 1000000000000000.0, 3.3538776394910668e16),
        (Function::Lgamma, 1e200, 4.595170185988091e202),
        (Function::Lgamma, -0.5, 1.2655121234846454),
        (Function::Lgamma, -3.3, -0.8243558050174264),
        (Function::Lgamma, -100.25, -363.4009232278215),
    ];
    for kernels in every_kernel_set() {
        for (function, x, expected) in cases {
            let y = kernels.scalar(function)(x);
            let case = (kernels.isa(), function, x, y, expected);
            assert!(ulps_apart(y, expected) <= reference(function).1, "{case:?}");
        }
    }
}

#[test]
fn neither_length_nor_padding_changes_a_result() {
    let values: Vec<f64> = (0..TILE).map(|i| 0.37 * i as f64 - 1.5).collect();
    for kernels in every_kernel_set() {
        for function in Function::ALL {
            let whole = tiled(kernels, function, &values, 0.0);
            for n in 1..TILE {
                let junk = [f64::NAN, 5e-324, f64::NEG_INFINITY][n % 3];
                let part = tiled(kernels, function, &values[..n], junk);
                assert!(part.iter().zip(&whole).all(|(&a, &b)| ulps_apart(a, b) == 0));
            }
        }
    }
}

/// Each processor can run only some instruction sets, so they are compared through one digest.
#[test]
fn fused_instruction_sets_give_the_same_bits() {
    let (arguments, pairs) = (arguments(), pairs());
    for kernels in every_kernel_set().into_iter().filter(|set| set.isa() != Isa::Portable) {
        let results = Function::ALL.iter().flat_map(|&f| tiled(kernels, f, &arguments, 0.0));
        let of_two = |&f| tiled_pairs(kernels, f, &pairs, Shared::Neither);
        let results = results.chain(BinaryFunction::ALL.iter().flat_map(of_two));
        let digest = results.filter(|y| !y.is_nan()).map(f64::to_bits).fold(0, crate::random::mix);
        assert_eq!(digest, 0xeb69657ff5afbb72, "{:?}", kernels.isa());
    }
}

/// Every argument with each of some special ones, both ways round, and then with its neighbour.
fn pairs() -> Vec<[f64; 2]> {
    let special = [0.0, 0.5, 1.0, 2.0, 3.0, 0.3, 7.7, 61.0, 1e3, 1e18, f64::INFINITY, f64::NAN];
    let (arguments, mut pairs) = (arguments(), Vec::new());
    for y in special.into_iter().flat_map(|y| [y, -y]) {
        pairs.extend(arguments.iter().flat_map(|&x| [[x, y], [y, x]]));
    }
    pairs.extend(arguments.windows(2).map(|pair| [pair[0], pair[1]]));
    pairs
}

#[test]
fn pow_and_atan2_follow_c_and_are_the_same_wide_or_alone() {
    let pairs = pairs();
    let references = [libm::pow, libm::atan2];
    for kernels in every_kernel_set() {
        for (function, reference) in BinaryFunction::ALL.into_iter().zip(references) {
            let results = tiled_pairs(kernels, function, &pairs, Shared::Neither);
            for (&[a, b], y) in pairs.iter().zip(results) {
                let case = (kernels.isa(), function, a, b, y);
                assert!(ulps_apart(y, reference(a, b)) <= 1, "{case:?} for {}", reference(a, b));
                assert_eq!(ulps_apart(y, kernels.binary_scalar(function)(a, b)), 0, "{case:?}");
            }
        }
        let atan2 = kernels.binary_scalar(BinaryFunction::Atan2);
        assert_eq!(atan2(-0.0, -1.0), -std::f64::consts::PI);
        assert_eq!(atan2(1.0, 0.0), std::f64::consts::FRAC_PI_2);
    }
}

#[test]
fn a_shared_argument_gives_what_its_copies_would() {
    let others = Vec::from_iter((0..TILE).map(|i| 0.25 * i as f64 - 1.5));
    for (kernels, function) in
        every_kernel_set().into_iter().flat_map(|set| BinaryFunction::ALL.map(|f| (set, f)))
    {
        for (one, n) in [0.7, -3.0, 0.0, f64::INFINITY].into_iter().cycle().zip(1..=TILE) {
            for (side, shared) in [(0, Shared::First), (1, Shared::Second)] {
                let mut pairs = Vec::from_iter(others[..n].iter().map(|&x| [x; 2]));
                pairs[0][side] = one;
                let results = tiled_pairs(kernels, function, &pairs, shared);
                for (mut pair, y) in pairs.into_iter().zip(results) {
                    pair[side] = one;
                    let alone = kernels.binary_scalar(function)(pair[0], pair[1]);
                    assert_eq!(ulps_apart(y, alone), 0, "{function:?} of {pair:?} in {n} rows");
                }
            }
        }
    }
}

#[test]
fn powers_that_are_doubles_are_exact() {
    for pow in every_kernel_set().into_iter().map(|set| set.binary_scalar(BinaryFunction::Power)) {
        for base in (1..2000).map(f64::from) {
            let (mut power, mut exponent) = (1.0, 0.0);
            while power < 9e15 && exponent < 60.0 {
                assert_eq!(pow(base, exponent), power);
                assert_eq!(pow(base * base, exponent / 2.0), power);
                (power, exponent) = (power * base, exponent + 1.0);
            }
        }
    }
}

/// A product is rounded correctly, so it shows how often a power is not.
#[test]
fn nearly_all_powers_are_rounded_correctly() {
    let mut stream = Stream::new(2, 0, 0, 0);
    // The square of a number of 24 bits is exact.
    let bases = Vec::from_iter((0..20_000).map(|_| f64::from(40.0 * stream.uniform() as f32)));
    for pow in every_kernel_set().into_iter().map(|set| set.binary_scalar(BinaryFunction::Power)) {
        let is_off = |&&x: &&f64| pow(x, 3.0) != x * x * x || pow(x, -1.0) != 1.0 / x;
        let off = bases.iter().filter(is_off).count();
        assert!(off < bases.len() / 100, "{off}");
    }
}
