//! Histograms with any bounds, put together without losing or inventing anything.

use serde::Serialize;

/// Values in `(above, at_most]`. An open end is infinite, which JSON shows as null.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Range {
    pub above: f64,
    pub at_most: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bucket {
    #[serde(flatten)]
    pub range: Range,
    pub count: u64,
}

/// Buckets from different bounds stay apart, so they may overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    /// In the order of their ranges.
    buckets: Vec<Bucket>,
    /// `None` once any part has lacked it.
    pub sum: Option<f64>,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { buckets: Vec::new(), sum: Some(0.0) }
    }
}

impl Distribution {
    pub fn new(bounds: &[f64], counts: &[u64], sum: Option<f64>) -> Self {
        let lower = [f64::NEG_INFINITY].into_iter().chain(bounds.iter().copied());
        let upper = bounds.iter().copied().chain([f64::INFINITY]);
        let bucket = |((above, at_most), &count)| Bucket { range: Range { above, at_most }, count };
        Self { buckets: lower.zip(upper).zip(counts).map(bucket).collect(), sum }
    }

    pub fn without_empty_buckets(self) -> Self {
        Self { buckets: self.occupied().copied().collect(), ..self }
    }

    pub fn add(&mut self, other: &Self) {
        self.sum = self.sum.zip(other.sum).map(|(own, other)| own + other);
        let mut at = 0;
        for bucket in &other.buckets {
            while self.buckets.get(at).is_some_and(|own| own.range < bucket.range) {
                at += 1;
            }
            match self.buckets.get_mut(at).filter(|own| own.range == bucket.range) {
                Some(own) => own.count = own.count.saturating_add(bucket.count),
                None => self.buckets.insert(at, *bucket),
            }
        }
    }

    pub fn occupied(&self) -> impl Iterator<Item = &Bucket> {
        self.buckets.iter().filter(|bucket| bucket.count > 0)
    }

    /// Each count times what `each` says of its range, added.
    pub fn total(&self, each: impl Fn(Range) -> f64) -> f64 {
        self.occupied().fold(0.0, |total, bucket| total + bucket.count as f64 * each(bucket.range))
    }

    pub fn count(&self) -> f64 {
        self.total(|_| 1.0)
    }

    /// How many samples are over `bound`, at least and at most. The two differ where a bucket straddles it.
    pub fn over(&self, bound: f64) -> (f64, f64) {
        (self.total(|range| f64::from(range.above >= bound)), self.total(|range| f64::from(range.at_most > bound)))
    }

    /// Every finite bound, rising, up to the first that no sample can be over.
    pub fn bounds(&self) -> Vec<f64> {
        let highest = self.occupied().map(|bucket| bucket.range.at_most).fold(f64::NEG_INFINITY, f64::max);
        let edges = self.buckets.iter().flat_map(|bucket| [bucket.range.above, bucket.range.at_most]);
        let mut bounds: Vec<f64> = edges.filter(|bound| bound.is_finite() && *bound <= highest).collect();
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        bounds
    }

    /// The same samples in buckets that do not overlap: only the bounds that no sample straddles are kept.
    pub fn merged(&self) -> Vec<Bucket> {
        let (mut above, mut left) = (f64::NEG_INFINITY, self.count());
        let mut buckets = Vec::new();
        for at_most in self.bounds().into_iter().chain([f64::INFINITY]) {
            let (over, possibly_over) = self.over(at_most);
            if over == possibly_over && left > 0.0 {
                buckets.push(Bucket { range: Range { above, at_most }, count: (left - over) as u64 });
                (above, left) = (at_most, over);
            }
        }
        buckets
    }

    /// Where the nearest-rank percentile lies: its value if every sample sat at its bucket's bottom, and at its top.
    pub fn percentile(&self, percent: u8) -> Option<Range> {
        let rank = (self.count() * f64::from(percent) / 100.0).ceil();
        let at_rank = |edge: fn(&Range) -> f64| {
            let mut edges: Vec<_> = self.occupied().map(|bucket| (edge(&bucket.range), bucket.count)).collect();
            edges.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut seen = 0.0;
            edges.into_iter().find_map(|(edge, count)| {
                seen += count as f64;
                (seen >= rank).then_some(edge)
            })
        };
        Some(Range { above: at_rank(|range| range.above)?, at_most: at_rank(|range| range.at_most)? })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    /// The samples of some servers with bounds of their own, in order, and their histograms put together.
    pub fn mixed_fleet() -> impl Strategy<Value = (Vec<f64>, Distribution)> {
        vec((btree_set(1..60u8, 0..8), vec(0..80u8, 1..40)), 1..4).prop_map(|servers| {
            let (mut all, mut together) = (Vec::new(), Distribution::default());
            for (bounds, samples) in servers {
                let bounds: Vec<f64> = bounds.into_iter().map(f64::from).collect();
                let samples: Vec<f64> = samples.into_iter().map(f64::from).collect();
                let mut counts = vec![0; bounds.len() + 1];
                samples.iter().for_each(|sample| counts[bounds.partition_point(|bound| bound < sample)] += 1);
                together.add(&Distribution::new(&bounds, &counts, Some(samples.iter().sum())));
                all.extend(samples);
            }
            all.sort_by(f64::total_cmp);
            (all, together)
        })
    }

    proptest! {
        #[test]
        fn the_true_percentile_is_in_the_range((samples, distribution) in mixed_fleet(), percent in 1..100u8) {
            let truth = samples[(samples.len() * usize::from(percent)).div_ceil(100) - 1];
            let range = distribution.percentile(percent).unwrap();
            prop_assert!(range.above < truth && truth <= range.at_most);
        }

        #[test]
        fn merged_buckets_hold_the_true_counts((samples, distribution) in mixed_fleet()) {
            let buckets = distribution.merged();
            prop_assert_eq!(buckets.iter().map(|bucket| bucket.count).sum::<u64>(), samples.len() as u64);
            for Bucket { range, count } in buckets {
                let inside = samples.iter().filter(|sample| range.above < **sample && **sample <= range.at_most);
                prop_assert_eq!(inside.count() as u64, count);
            }
        }
    }

    #[test]
    fn with_one_set_of_bounds_a_percentile_is_its_bucket() {
        let distribution = Distribution::new(&[1.0, 2.0, 4.0], &[50, 0, 45, 5], None);
        let range = |percent| distribution.percentile(percent).map(|range| (range.above, range.at_most));
        assert_eq!([50, 95, 99].map(range), [(f64::NEG_INFINITY, 1.0), (2.0, 4.0), (4.0, f64::INFINITY)].map(Some));
        assert_eq!(Distribution::new(&[1.0], &[0, 0], None).percentile(50), None);
    }
}
