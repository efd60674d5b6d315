//! What the benchmarks share.

/// The mean of at least two values, and the ends of its 95% interval by Student's t.
pub(crate) fn interval(values: impl Iterator<Item = f64>) -> [f64; 3] {
    const T_BY_DEGREES: [f64; 9] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262];
    let values: Vec<f64> = values.collect();
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    // Past the table, this is within 1% of t.
    let t = T_BY_DEGREES.get(values.len() - 2).copied().unwrap_or(1.96 + 2.6 / (count - 1.0));
    let margin = t * (variance / count).sqrt();
    [mean, mean - margin, mean + margin]
}
