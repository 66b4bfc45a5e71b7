//! Measures of a list of numbers. Each is 0 for an empty one.

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((last as f64 * share).round() as usize, f64::total_cmp).1
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values.iter().copied(), 0.5)
}

/// The standard deviation. Of a longer list it is estimated from two quantiles, which a few outliers do not move.
pub fn spread(values: &[f64]) -> f64 {
    if values.len() >= 20 {
        let at = |share| quantile(values.iter().copied(), share);
        return (at(0.9) - at(0.1)) / 2.56;
    }
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64).sqrt()
}

/// The spread from one sample to the next, which neither a step nor a slow drift changes.
pub fn noise(values: &[f64]) -> f64 {
    1.05 * quantile(values.windows(2).map(|pair| (pair[1] - pair[0]).abs()), 0.5)
}

/// Hampel's filter: a sample far from the median of the five around it is replaced by that median.
pub fn without_outliers(values: &[f64]) -> Vec<f64> {
    let far = 5.0 * noise(values);
    let filter = |(index, value): (usize, &f64)| {
        let from = index.saturating_sub(2).min(values.len().saturating_sub(5));
        let near = median(&values[from..values.len().min(from + 5)]);
        if (value - near).abs() > far { near } else { *value }
    };
    values.iter().enumerate().map(filter).collect()
}
