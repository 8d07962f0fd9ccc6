//! What a `max_tokens` cap would have done to the answers that were seen.

use serde::Serialize;

use super::distribution::{Distribution, Range};

/// Both ends included. `most` is infinite where nothing bounds it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Between {
    pub least: f64,
    pub most: f64,
}

#[derive(Debug, Serialize)]
pub struct Cap {
    pub max_tokens: f64,
    /// Exact, unless some server's bucket straddles the cap.
    pub share_cut: Between,
    pub tokens_saved: Between,
}

/// One for each bound of the output lengths.
pub fn caps(lengths: &Distribution) -> Vec<Cap> {
    let shortest = |range: Range| (range.above.floor() + 1.0).max(0.0);
    let longest = |range: Range| range.at_most.floor();
    // A page is not written at one instant, so its sum may not fit its buckets.
    let sum = lengths.sum.filter(|sum| (lengths.total(shortest)..=lengths.total(longest)).contains(sum));
    let cap = |bound: f64| {
        let max_tokens = bound.floor();
        let saved = |length: &dyn Fn(Range) -> f64| lengths.total(|range| (length(range) - max_tokens).max(0.0));
        let kept = |length: &dyn Fn(Range) -> f64| lengths.total(|range| length(range).min(max_tokens));
        let (mut least, mut most) = (saved(&shortest), saved(&longest));
        if let Some(sum) = sum {
            (least, most) = (least.max(sum - kept(&longest)), most.min(sum - kept(&shortest)));
        }
        let ((cut, possibly_cut), count) = (lengths.over(bound), lengths.count());
        let share_cut = Between { least: cut / count, most: possibly_cut / count };
        Cap { max_tokens, share_cut, tokens_saved: Between { least, most } }
    };
    lengths.bounds().into_iter().filter(|bound| *bound >= 1.0).map(cap).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::distribution::tests::mixed_fleet;
    use super::*;

    proptest! {
        #[test]
        fn the_true_effect_is_in_the_ranges((lengths, mut distribution) in mixed_fleet(), has_sum: bool) {
            distribution.sum = distribution.sum.filter(|_| has_sum);
            for Cap { max_tokens, share_cut, tokens_saved } in caps(&distribution) {
                let cut = lengths.iter().filter(|length| **length > max_tokens);
                let share = cut.clone().count() as f64 / lengths.len() as f64;
                prop_assert!((share_cut.least..=share_cut.most).contains(&share));
                let saved: f64 = cut.map(|length| length - max_tokens).sum();
                prop_assert!((tokens_saved.least..=tokens_saved.most).contains(&saved));
            }
        }
    }

    #[test]
    fn only_a_sum_that_fits_bounds_the_savings_beyond_the_last_bucket() {
        let saved = |sum| caps(&Distribution::new(&[10.0, 100.0], &[0, 3, 1], sum))[1].tokens_saved;
        assert_eq!(saved(Some(1150.0)), Between { least: 750.0, most: 1017.0 });
        assert_eq!([None, Some(5.0)].map(saved), [Between { least: 1.0, most: f64::INFINITY }; 2]);
    }
}
