//! The part of the run that the Timeline shows.

use whyslow_consultant::Span;

/// Zooming further would show nothing more.
const LEAST_BUCKETS: f64 = 8.0;

#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    /// The whole run without one.
    length_s: Option<f64>,
    /// Without one, it follows the end of the run.
    start_s: Option<f64>,
}

impl Window {
    pub(super) fn is_zoomed(self) -> bool {
        self.length_s.is_some()
    }

    pub(super) fn span(self, elapsed_s: f64) -> Span {
        let length_s = self.length_s.map_or(elapsed_s, |length_s| length_s.min(elapsed_s));
        let start_s = self.start_s.unwrap_or(f64::INFINITY).min(elapsed_s - length_s).max(0.0);
        [start_s, start_s + length_s]
    }

    /// About the middle, or about the end of a run that it follows while that grows. False if it can go no further.
    pub(super) fn zoom(&mut self, factor: f64, elapsed_s: f64, bucket_s: f64, is_live: bool) -> bool {
        let [start_s, end_s] = self.span(elapsed_s);
        let length_s = (end_s - start_s) * factor;
        if factor < 1.0 && length_s < LEAST_BUCKETS * bucket_s {
            return false;
        }
        let keeps_following = is_live && self.start_s.is_none();
        let start_s = (!keeps_following).then_some((start_s + end_s - length_s) / 2.0);
        *self = if length_s < elapsed_s { Self { length_s: Some(length_s), start_s } } else { Self::default() };
        true
    }

    /// By this part of its length.
    pub(super) fn pan(&mut self, part: f64, elapsed_s: f64) {
        let [start_s, end_s] = self.span(elapsed_s);
        let step_s = (end_s - start_s) * part;
        self.start_s = (self.is_zoomed() && end_s + step_s < elapsed_s).then_some(start_s + step_s);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_window_follows_the_end_until_it_is_moved() {
        let mut window = Window::default();
        assert!(window.zoom(0.5, 8.0, 0.5, true));
        assert!(!window.zoom(0.5, 8.0, 0.5, true));
        assert_eq!(window.span(10.0), [6.0, 10.0]);
        window.pan(-0.25, 10.0);
        assert_eq!(window.span(20.0), [5.0, 9.0]);
        window.pan(-5.0, 20.0);
        assert_eq!(window.span(20.0), [0.0, 4.0]);
        window.pan(5.0, 20.0);
        assert_eq!(window.span(30.0), [26.0, 30.0]);
    }
}
