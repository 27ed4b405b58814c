//! Counter-based random numbers. A stream depends on its key alone, so it is the same on whichever
//! thread or process draws it.

use std::f64::consts::{FRAC_PI_2, SQRT_2};
use std::sync::LazyLock;

const LAYERS: usize = 256;

/// Where the ziggurat's base gives way to the tail. It makes the top layer end at the mode.
const TAIL: f64 = 3.654152885361009;

/// The half-widths of layers of equal area that cover the normal's bell, from the base up. The base's
/// counts the tail in.
static ZIGGURAT: LazyLock<[f64; LAYERS + 1]> = LazyLock::new(|| {
    let area = TAIL * bell(TAIL) + FRAC_PI_2.sqrt() * libm::erfc(TAIL / SQRT_2);
    let mut widths = [0.0; LAYERS + 1];
    (widths[0], widths[1]) = (area / bell(TAIL), TAIL);
    for layer in 2..LAYERS {
        let below = widths[layer - 1];
        widths[layer] = (-2.0 * libm::log(bell(below) + area / below)).sqrt();
    }
    widths
});

fn bell(x: f64) -> f64 {
    libm::exp(-0.5 * x * x)
}

/// Philox4x64-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
#[inline]
fn philox(mut key: [u64; 2], mut counter: [u64; 4]) -> [u64; 4] {
    for _ in 0..10 {
        let first = u128::from(counter[0]) * 0xD2E7_470E_E14C_6C93;
        let second = u128::from(counter[2]) * 0xCA5A_8263_9512_1157;
        counter = [
            (second >> 64) as u64 ^ counter[1] ^ key[0],
            second as u64,
            (first >> 64) as u64 ^ counter[3] ^ key[1],
            first as u64,
        ];
        key[0] = key[0].wrapping_add(0x9E37_79B9_7F4A_7C15);
        key[1] = key[1].wrapping_add(0xBB67_AE85_84CA_A73B);
    }
    counter
}

/// Hashes two words into one, for building a key from many parts. The order matters.
#[inline]
pub fn mix(a: u64, b: u64) -> u64 {
    // Streams leave the last word of the counter zero, so no hash is a stream's output.
    philox([0, 0], [a, b, 0, 1])[0]
}

/// The random numbers that belong to one key. Streams with different keys never overlap.
#[derive(Clone, Debug, Default)]
pub struct Stream {
    key: [u64; 2],
    step: u64,
    element: u64,
    /// How many words have been drawn.
    position: u64,
    block: [u64; 4],
}

impl Stream {
    /// `lane` is the chain or walker.
    #[inline]
    pub fn new(seed: u64, lane: u64, step: u64, element: u64) -> Self {
        Self { key: [seed, lane], step, element, position: 0, block: [0; 4] }
    }

    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        let word = (self.position % 4) as usize;
        if word == 0 {
            self.block = philox(self.key, [self.position / 4, self.step, self.element, 0]);
        }
        self.position += 1;
        self.block[word]
    }

    /// The stream's `count`th four words, from 0, each cut in two. It does not move the stream.
    #[inline]
    pub fn halves(&self, count: u64) -> [u32; 8] {
        let words = philox(self.key, [count, self.step, self.element, 0]);
        std::array::from_fn(|half| (words[half / 2] >> (32 * (half % 2))) as u32)
    }

    /// Strictly between 0 and 1.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        open_unit(self.next_u64())
    }

    /// A standard normal variate, by Marsaglia and Tsang's ziggurat.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        let widths = &*ZIGGURAT;
        loop {
            // The layer and the place in it come from different bits.
            let word = self.next_u64();
            let layer = word as usize % LAYERS;
            let x = (2.0 * open_unit(word) - 1.0) * widths[layer];
            if x.abs() < widths[layer + 1] {
                return x;
            }
            if layer == 0 {
                return self.normal_tail().copysign(x);
            }
            let (bottom, top) = (bell(widths[layer]), bell(widths[layer + 1]));
            if bottom + (top - bottom) * self.uniform() < bell(x) {
                return x;
            }
        }
    }

    #[cold]
    fn normal_tail(&mut self) -> f64 {
        loop {
            let excess = -libm::log(self.uniform()) / TAIL;
            if self.uniform() < bell(excess) {
                return TAIL + excess;
            }
        }
    }
}

/// The midpoint of one of 2⁵² equal parts of the unit interval.
fn open_unit(word: u64) -> f64 {
    ((word >> 12) as f64 + 0.5) * f64::EPSILON
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// The known answers that Philox's authors publish with Random123.
    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(
            philox([0; 2], [0; 4]),
            [0x16554d9eca36314c, 0xdb20fe9d672d0fdc, 0xd7e772cee186176b, 0x7e68b68aec7ba23b]
        );
        assert_eq!(
            philox([u64::MAX; 2], [u64::MAX; 4]),
            [0x87b092c3013fe90b, 0x438c3c67be8d0224, 0x9cc7d7c69cd777b6, 0xa09caebf594f0ba0]
        );
        assert_eq!(
            philox(
                [0x452821e638d01377, 0xbe5466cf34e90c6c],
                [0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0, 0x082efa98ec4e6c89]
            ),
            [0xa528f45403e61d95, 0x38c72dbd566e9788, 0xa5a1610e72fd18b5, 0x57bd43b5e52b7fe6]
        );
    }

    #[test]
    fn neighbouring_keys_share_no_words() {
        let mut seen = HashSet::new();
        for key in 0..256 {
            let mut stream = Stream::new(key & 3, key >> 2 & 3, key >> 4 & 3, key >> 6);
            assert!((0..20).all(|_| seen.insert(stream.next_u64())));
            assert!(seen.insert(mix(key & 15, key >> 4)));
        }
    }

    #[test]
    fn uniforms_exclude_both_ends() {
        assert!(open_unit(0) > 0.0 && open_unit(u64::MAX) < 1.0);
    }

    #[test]
    fn the_ziggurats_top_layer_is_as_large_as_its_base() {
        let (base, top) = (ZIGGURAT[0], ZIGGURAT[LAYERS - 1]);
        assert!((top * (1.0 - bell(top)) / (base * bell(TAIL)) - 1.0).abs() < 1e-10);
    }

    #[test]
    fn normals_are_standard_and_uncorrelated() {
        let mut stream = Stream::new(7, 0, 0, 0);
        let draws: Vec<f64> = (0..4_000_000).map(|_| stream.normal()).collect();
        let count = draws.len() as f64;
        for cut in [-4.2, -TAIL, -3.0, -1.5, -0.3, 0.0, 0.1, 0.7, 2.0, 3.5, 3.9] {
            let expected = 0.5 * libm::erfc(-cut / SQRT_2);
            let observed = draws.iter().filter(|&&x| x < cut).count() as f64 / count;
            let error = (expected * (1.0 - expected) / count).sqrt();
            assert!((observed - expected).abs() < 4.0 * error, "below {cut}: {observed}");
        }
        let lagged = draws.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / count;
        assert!(lagged.abs() < 4.0 / count.sqrt());
    }
}
