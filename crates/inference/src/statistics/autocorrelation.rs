//! Effective sample size, by Geyer's initial monotone sequence.

use realfft::RealFftPlanner;

use super::{is_constant, mean, sum_pairs, variance};

/// Chains that mix well need only a few lags. Past this many, a Fourier transform of all is cheaper.
const DIRECT_LAGS: usize = 128;

/// The effective size of chains of `length` laid end to end, which are left centred.
pub fn effective_size(chains: &mut [f64], length: usize) -> f64 {
    if is_constant(chains) {
        return f64::NAN;
    }
    let means: Vec<f64> = chains.chunks(length).map(mean).collect();
    for (chain, mean) in chains.chunks_mut(length).zip(&means) {
        chain.iter_mut().for_each(|value| *value -= mean);
    }
    let size = chains.len() as f64;
    let mut all_lags = None;
    let mut autocovariance = |lag: usize| {
        let total = if lag < DIRECT_LAGS {
            chains.chunks(length).map(|chain| sum_pairs(&chain[lag..], chain, |a, b| a * b)).sum()
        } else {
            all_lags.get_or_insert_with(|| lagged_products(chains, length))[lag]
        };
        total / size
    };
    let spread = autocovariance(0);
    let within = spread * length as f64 / (length as f64 - 1.0);
    let pooled = spread + variance(&means);
    if !pooled.is_normal() {
        return f64::NAN;
    }
    let mut correlation = |lag| 1.0 - (within - autocovariance(lag)) / pooled;

    let (mut even, mut odd, mut lag) = (1.0, correlation(1), 2);
    let (mut pair, mut pairs) = (f64::INFINITY, 0.0);
    while lag + 2 < length && even + odd > 0.0 {
        pair = pair.min(even + odd);
        pairs += pair;
        (even, odd) = (correlation(lag), correlation(lag + 1));
        lag += 2;
    }
    // The last even term steadies the estimate for antithetic chains.
    let last = if even + odd >= 0.0 { even } else { even.max(0.0) };
    size / (2.0 * pairs + last - 1.0).max(1.0 / libm::log10(size))
}

/// For every lag, the sum over chains of `chain[i] * chain[i + lag]`: by the Wiener-Khinchin theorem,
/// the inverse transform of their summed power spectra.
///
/// `realfft` is built without SIMD, so it adds in one order on any processor. Its twiddle factors are
/// the system's `sin` and `cos`, whose rare differences in the last bit could reach an estimate's.
fn lagged_products(chains: &[f64], length: usize) -> Vec<f64> {
    const FITS: &str = "the plans made the buffers";
    let (size, mut planner) = ((2 * length).next_power_of_two(), RealFftPlanner::<f64>::new());
    let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
    let (mut spectrum, mut power) = (forward.make_output_vec(), inverse.make_input_vec());
    for chain in chains.chunks(length) {
        let mut padded = chain.to_vec();
        padded.resize(size, 0.0);
        forward.process(&mut padded, &mut spectrum).expect(FITS);
        power.iter_mut().zip(&spectrum).for_each(|(power, term)| power.re += term.norm_sqr());
    }
    let mut products = inverse.make_output_vec();
    inverse.process(&mut power, &mut products).expect(FITS);
    products[..length].iter().map(|product| product / size as f64).collect()
}
