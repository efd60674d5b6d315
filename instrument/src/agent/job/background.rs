//! Tells when a process's dormant threads use more time than the many brief runs of an idle server explain.

/// What has been seen is expected with this margin, and is forgotten by half in this time.
const MARGIN: f64 = 1.5;
const HALF_LIFE_S: f64 = 300.0;

#[derive(Default)]
pub(super) struct Background {
    /// As a share of a processor.
    expected: f64,
    latest: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    at_s: f64,
    /// The unexplained time that the background accounts for, and when there was last no more.
    excused_s: f64,
    calm_at_s: f64,
}

impl Background {
    /// A greater share of a processor is work, however many threads it is spread over.
    pub(super) const MOST: f64 = 0.08;

    pub(super) fn expect(&mut self, share: f64) {
        self.expected = (MARGIN * share).min(Self::MOST);
    }

    /// The rate at which the unexplained time has grown, once it is `notable_s` beyond what is expected.
    pub(super) fn exceeded(&mut self, unexplained_s: f64, notable_s: f64, now_s: f64) -> Option<f64> {
        let calm = Reading { at_s: now_s, excused_s: unexplained_s, calm_at_s: now_s };
        let Reading { at_s, excused_s, calm_at_s } = self.latest.replace(calm)?;
        self.expected *= 0.5f64.powf((now_s - at_s) / HALF_LIFE_S);
        let excused_s = excused_s + self.expected * (now_s - at_s);
        let excess_s = unexplained_s - excused_s;
        if excess_s > notable_s {
            self.latest = None;
            return Some(self.expected + excess_s / (now_s - calm_at_s));
        }
        if excess_s > 0.0 {
            self.latest = Some(Reading { at_s: now_s, excused_s, calm_at_s });
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_background_is_looked_into_once_and_hides_no_newcomer() {
        let (mut background, mut alarms) = (Background::default(), Vec::new());
        for now_s in (0..65).map(f64::from) {
            if let Some(share) = background.exceeded(0.02 * now_s + 0.05 * (now_s - 60.0).max(0.0), 0.11, now_s) {
                background.expect(share);
                alarms.push((now_s, (100.0 * share).round()));
            }
        }
        assert_eq!(alarms, [(6.0, 2.0), (63.0, 7.0)]);
    }
}
