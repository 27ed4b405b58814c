//! The Dormand-Prince 5(4) pair, with its fourth-order interpolant.

use super::quad::{LANES, Quad};

pub const STAGES: usize = 7;

/// When in a step each stage is.
pub const NODES: [f64; STAGES] = [0.0, 1.0 / 5.0, 3.0 / 10.0, 4.0 / 5.0, 8.0 / 9.0, 1.0, 1.0];

/// How each stage weighs the slopes before it. The last stage is the end of the step.
const WEIGHTS: [[f64; STAGES - 1]; STAGES] = [
    [0.0; 6],
    [1.0 / 5.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    [3.0 / 40.0, 9.0 / 40.0, 0.0, 0.0, 0.0, 0.0],
    [44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0, 0.0, 0.0, 0.0],
    [19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0, 0.0, 0.0],
    [9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0, 0.0],
    [35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
];

/// The weights of fifth order less those of fourth.
const ERROR: [f64; STAGES] = [
    71.0 / 57600.0,
    0.0,
    -71.0 / 16695.0,
    71.0 / 1920.0,
    -17253.0 / 339200.0,
    22.0 / 525.0,
    -1.0 / 40.0,
];

/// The weights of the quartic term that the interpolant adds to Hermite's cubic.
const QUARTIC: [f64; STAGES] = [
    -12715105075.0 / 11282082432.0,
    0.0,
    87487479700.0 / 32700410799.0,
    -10690763975.0 / 1880347072.0,
    701980252875.0 / 199316789632.0,
    -1453857185.0 / 822651844.0,
    69997945.0 / 29380423.0,
];

/// Four components' part of a step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Block {
    pub start: Quad,
    /// Set when the last stage is reached.
    pub end: Quad,
    slopes: [Quad; STAGES],
    /// The size of the estimated error, once the step is finished.
    pub error: Quad,
}

impl Block {
    /// A zero weight still passes on a NaN.
    #[inline(always)]
    fn weigh(&self, weights: &[f64]) -> Quad {
        let mut sum = weights[0] * self.slopes[0];
        for (&weight, &slope) in weights[1..].iter().zip(&self.slopes[1..]) {
            sum = sum + weight * slope;
        }
        sum
    }
}

/// One component's part of a step.
#[derive(Clone, Copy, Debug)]
pub struct Component {
    pub start: f64,
    pub end: f64,
    pub first_slope: f64,
    pub last_slope: f64,
    pub error: f64,
}

impl Component {
    /// Whether the slope falls by more than a hundredth over the step, and keeps its sign.
    pub fn is_slowing(&self) -> bool {
        let ratio = self.last_slope / self.first_slope;
        0.0 < ratio && ratio < 0.99
    }
}

/// The step at hand. The last block is padded with components that stay at zero.
#[derive(Clone, Debug, Default)]
pub struct Components {
    blocks: Vec<Block>,
    count: usize,
}

impl Components {
    pub fn reset(&mut self, start: &[f64]) {
        self.count = start.len();
        self.blocks.clear();
        self.blocks.resize(self.count.div_ceil(LANES), Block::default());
        self.set_start(start);
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Component {
        let Block { start, end, slopes: [first, .., last], error } = &self.blocks[index / LANES];
        let of = |quad: &Quad| quad.0[index % LANES];
        Component {
            start: of(start),
            end: of(end),
            first_slope: of(first),
            last_slope: of(last),
            error: of(error),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Component> {
        (0..self.count).map(|index| self.get(index))
    }

    /// Each block, with the index of its first component.
    #[inline(always)]
    fn each(&mut self) -> impl Iterator<Item = (usize, &mut Block)> {
        self.blocks.iter_mut().enumerate().map(|(place, block)| (place * LANES, block))
    }

    fn write(&self, values: &mut [f64], value: impl Fn(&Block) -> Quad) {
        for (place, block) in self.blocks.iter().enumerate() {
            value(block).write(values, place * LANES);
        }
    }

    pub fn set_start(&mut self, values: &[f64]) {
        self.each().for_each(|(first, block)| block.start = Quad::read(values, first));
    }

    pub fn set_first_slope(&mut self, slope: &[f64]) {
        self.each().for_each(|(first, block)| block.slopes[0] = Quad::read(slope, first));
    }

    /// Writes the values at a stage. It takes the slope of the stage before, unless that is the start.
    #[inline(always)]
    pub fn reach<const STAGE: usize>(&mut self, step: f64, slope: &[f64], values: &mut [f64]) {
        let (older, newest) = (&WEIGHTS[STAGE][..STAGE - 1], step * WEIGHTS[STAGE][STAGE - 1]);
        for (first, block) in self.each() {
            let mut so_far = block.start;
            if STAGE > 1 {
                so_far = so_far + step * block.weigh(older);
                block.slopes[STAGE - 1] = Quad::read(slope, first);
            }
            // Only the last product and sum wait for the caller's slope.
            let value = so_far + newest * block.slopes[STAGE - 1];
            value.write(values, first);
            if STAGE == STAGES - 1 {
                block.end = value;
            }
        }
    }

    /// Takes the slope at the end of the step, and estimates the errors.
    #[inline(always)]
    pub fn finish(&mut self, step: f64, slope: &[f64]) {
        for (first, block) in self.each() {
            block.slopes[STAGES - 1] = Quad::read(slope, first);
            block.error = step * block.weigh(&ERROR).abs();
        }
    }

    /// Starts the next step where this one ends.
    #[inline(always)]
    pub fn move_on(&mut self) {
        for block in &mut self.blocks {
            (block.start, block.slopes[0]) = (block.end, block.slopes[STAGES - 1]);
        }
    }

    pub fn write_start(&self, values: &mut [f64]) {
        self.write(values, |block| block.start);
    }

    /// The values after `elapsed` on the tangent at the start.
    pub fn write_tangent(&self, elapsed: f64, values: &mut [f64]) {
        self.write(values, |block| block.start + elapsed * block.slopes[0]);
    }

    /// The values when the fraction `gone` of the step has gone.
    #[inline(always)]
    pub fn interpolate(&self, step: f64, gone: f64, values: &mut [f64]) {
        let left = 1.0 - gone;
        for (place, block) in self.blocks.iter().enumerate() {
            let rise = block.end - block.start;
            let quadratic = step * block.slopes[0] - rise;
            let cubic = rise - step * block.slopes[STAGES - 1] - quadratic;
            let quartic = step * block.weigh(&QUARTIC);
            let curve = quadratic + gone * (cubic + left * quartic);
            (block.start + gone * (rise + left * curve)).write(values, place * LANES);
        }
    }
}

/// Within 7%, which is enough for a step size: a double's bits are nearly linear in its logarithm.
pub fn inverse_fifth_root(x: f64) -> f64 {
    let one = 1f64.to_bits() - (3 << 46);
    f64::from_bits(one + one / 5 - x.abs().to_bits() / 5)
}
