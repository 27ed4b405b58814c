use crate::kernels::{Columns, Isa, Kernels, Product, Turn};
use crate::random::Stream;

/// Random operands. The padding is NaN, and with strong zeros, so are some weights and inputs.
struct Case {
    rows: usize,
    stride: usize,
    has_strong_zeros: bool,
    is_fused: bool,
    inputs: Vec<Vec<f64>>,
    outputs: Vec<Vec<f64>>,
    /// By output, then by input.
    weights: Vec<Vec<f64>>,
}

impl Case {
    fn new(stream: &mut Stream, isa: Isa, rows: usize, [outputs, inputs]: [usize; 2]) -> Case {
        let (has_strong_zeros, stride) = (stream.uniform() < 0.5, rows.next_multiple_of(8));
        let mut matrix = |count: usize, length: usize, room: usize| -> Vec<Vec<f64>> {
            let mut entry = |place| match stream.uniform() {
                _ if place >= length => f64::NAN,
                ..0.4 if has_strong_zeros => 0.0,
                0.995.. if has_strong_zeros => f64::INFINITY,
                _ => stream.normal(),
            };
            (0..count).map(|_| (0..room).map(&mut entry).collect()).collect()
        };
        Case {
            rows,
            stride,
            has_strong_zeros,
            is_fused: isa != Isa::Portable,
            weights: matrix(outputs, inputs, inputs),
            inputs: matrix(inputs, rows, stride),
            outputs: matrix(outputs, rows, stride),
        }
    }

    fn add_product(&self, sum: f64, strong: f64, other: f64) -> f64 {
        match self.is_fused {
            _ if self.has_strong_zeros && strong == 0.0 => sum,
            true => libm::fma(strong, other, sum),
            false => strong * other + sum,
        }
    }

    /// The outputs and the weights, once a kernel has run.
    fn after(&self, kernel: crate::kernels::ProductKernel, overwrites: bool) -> [Vec<f64>; 2] {
        let [mut inputs, mut outputs, mut weights] =
            [&self.inputs, &self.outputs, &self.weights].map(|rows| rows.concat());
        let columns = |all: &mut [f64], count| Columns {
            start: all.as_mut_ptr(),
            stride: self.stride,
            count,
        };
        let product = Product {
            inputs: columns(&mut inputs, self.inputs.len()),
            outputs: columns(&mut outputs, self.outputs.len()),
            rows: self.rows,
            weights: weights.as_mut_ptr(),
            output_step: self.inputs.len(),
            input_step: 1,
            has_strong_zeros: self.has_strong_zeros.into(),
            overwrites: overwrites.into(),
            turn: self.rows.is_multiple_of(2).then_some(&Turn { place: 1, of: 3 }),
        };
        // SAFETY: the three buffers are distinct, and have the stated sizes.
        unsafe { kernel(&product) };
        [outputs, weights]
    }
}

fn for_each_case(check: impl Fn(Kernels, &Case)) {
    let mut stream = Stream::new(2, 0, 0, 0);
    for isa in Isa::supported() {
        for rows in [1, 7, 8, 9, 24, 31, 32, 33, 54, 127, 128] {
            for outputs in [0, 1, 2, 3, 4, 5, 6, 7, 10, 13] {
                for inputs in [0, 1, 2, 3, 4, 5, 7, 33] {
                    let case = Case::new(&mut stream, isa, rows, [outputs, inputs]);
                    check(Kernels::new(isa).unwrap(), &case);
                }
            }
        }
    }
}

fn assert_same(found: f64, expected: f64) {
    assert!(found == expected || (found.is_nan() && expected.is_nan()), "{found} for {expected}");
}

#[test]
fn each_row_adds_its_inputs_in_order() {
    for_each_case(|kernels, case| {
        for overwrites in [false, true] {
            let [found, _] = case.after(kernels.tile_product(), overwrites);
            for (m, (before, weights)) in case.outputs.iter().zip(&case.weights).enumerate() {
                for row in 0..case.rows {
                    let start = if overwrites { 0.0 } else { before[row] };
                    let terms = case.inputs.iter().zip(weights);
                    let sum = terms.fold(start, |sum, (x, &w)| case.add_product(sum, x[row], w));
                    assert_same(found[m * case.stride + row], sum);
                }
            }
        }
    });
}

#[test]
fn the_transposed_product_adds_its_rows_in_eight_lanes() {
    for_each_case(|kernels, case| {
        let [_, found] = case.after(kernels.tile_product_transposed(), false);
        for (m, output) in case.outputs.iter().enumerate() {
            for (k, input) in case.inputs.iter().enumerate() {
                let mut lanes = [0.0; 8];
                for row in 0..case.rows {
                    lanes[row % 8] = case.add_product(lanes[row % 8], output[row], input[row]);
                }
                let [a, b, c, d, e, f, g, h] = lanes;
                let sum = ((a + e) + (c + g)) + ((b + f) + (d + h));
                assert_same(found[m * case.inputs.len() + k], case.weights[m][k] + sum);
            }
        }
    });
}
