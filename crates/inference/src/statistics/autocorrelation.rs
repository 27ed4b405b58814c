//! Effective sample size, by Geyer's initial monotone sequence.

use std::f64::consts::TAU;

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

/// For every lag, the sum over chains of `chain[i] * chain[i + lag]`.
fn lagged_products(chains: &[f64], length: usize) -> Vec<f64> {
    let size = (2 * length).next_power_of_two();
    let roots: Vec<_> =
        (0..size / 2).map(|k| libm::sincos(-TAU * k as f64 / size as f64)).collect();
    let mut power = vec![(0.0, 0.0); size];
    // Two chains share a transform: their cross terms end up in the imaginary part of the result.
    for pair in chains.chunks(2 * length) {
        let at = |index| pair.get(index).copied().unwrap_or(0.0);
        let mut signal: Vec<_> = (0..length).map(|i| (at(i), at(length + i))).collect();
        signal.resize(size, (0.0, 0.0));
        fourier_transform(&mut signal, &roots);
        for (power, (real, imaginary)) in power.iter_mut().zip(signal) {
            power.0 += real * real + imaginary * imaginary;
        }
    }
    fourier_transform(&mut power, &roots);
    power[..length].iter().map(|(real, _)| real / size as f64).collect()
}

/// Cooley-Tukey, radix 2, in place. `roots` holds the sine and cosine of half the roots of unity.
///
/// `realfft` takes its roots from the system's `sin` and `cos`, whose last bits depend on whether the
/// processor has FMA. These come from `libm`, so a summary is the same on every machine.
fn fourier_transform(signal: &mut [(f64, f64)], roots: &[(f64, f64)]) {
    let bits = signal.len().trailing_zeros();
    for index in 0..signal.len() {
        let mirror = index.reverse_bits() >> (usize::BITS - bits);
        if index < mirror {
            signal.swap(index, mirror);
        }
    }
    for half in (0..bits).map(|level| 1 << level) {
        for block in signal.chunks_mut(2 * half) {
            let (low, high) = block.split_at_mut(half);
            for ((a, b), (sin, cos)) in
                low.iter_mut().zip(high).zip(roots.iter().step_by(roots.len() / half))
            {
                let turned = (b.0 * cos - b.1 * sin, b.0 * sin + b.1 * cos);
                (*a, *b) = ((a.0 + turned.0, a.1 + turned.1), (a.0 - turned.0, a.1 - turned.1));
            }
        }
    }
}
