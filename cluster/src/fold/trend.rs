//! How far one member lies from the job's mean, smoothed, and how sure that is.

/// Long enough to tell a few points of difference at the slow rates of a settled search.
pub(super) const MEMORY_S: f64 = 10.0;
/// With fewer batches than this, their scatter says nothing.
const FEWEST_BATCHES: f64 = 3.5;
/// This much of its own scatter always counts, so that one bad batch makes no member odd.
const LEAST_OWN_SCATTER: f64 = 1.0 / 3.0;

/// Fading sums over batches.
#[derive(Clone, Copy, Default)]
pub(super) struct Trend {
    weight: f64,
    squared_weight: f64,
    sum: f64,
    squares: f64,
    sampling_variance: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) mean: f64,
    /// Standard errors: by how its batches scatter, and by sampling alone.
    scatter: f64,
    sampling: f64,
}

impl Estimate {
    /// Ranks that take turns at being late scatter more than sampling explains, so the larger error counts.
    pub(super) fn error(self) -> f64 {
        self.scatter.max(self.sampling)
    }

    /// A member that has turned slow scatters for that reason alone, so its fellows' scatter is the better guide.
    pub(super) fn temper(mut estimates: Vec<&mut Self>) {
        estimates.sort_unstable_by(|a, b| a.scatter.total_cmp(&b.scatter));
        let usual = estimates.get(estimates.len() / 2).map_or(0.0, |middle| middle.scatter);
        for Self { scatter, .. } in estimates {
            *scatter = usual.min(*scatter).max(*scatter * LEAST_OWN_SCATTER);
        }
    }
}

impl Trend {
    pub(super) fn fade(&mut self, elapsed_s: f64) {
        let kept = (-elapsed_s / MEMORY_S).exp();
        self.weight *= kept;
        self.sum *= kept;
        self.squares *= kept;
        self.squared_weight *= kept * kept;
        self.sampling_variance *= kept * kept;
    }

    /// `variance` is what sampling alone gives `value`.
    pub(super) fn add(&mut self, value: f64, variance: f64, weight: f64) {
        self.weight += weight;
        self.sum += weight * value;
        self.squares += weight * value * value;
        self.squared_weight += weight * weight;
        self.sampling_variance += weight * weight * variance;
    }

    pub(super) fn estimate(&self) -> Option<Estimate> {
        let batches = self.weight * self.weight / self.squared_weight;
        (batches >= FEWEST_BATCHES).then(|| {
            let mean = self.sum / self.weight;
            let scatter = (self.squares / self.weight - mean * mean) / (batches - 1.0);
            Estimate { mean, scatter: scatter.max(0.0).sqrt(), sampling: self.sampling_variance.sqrt() / self.weight }
        })
    }
}
