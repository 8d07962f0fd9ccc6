//! Counts that the server's ledger can no longer take, because it has gone on: those of a process that has ended, and
//! those from before its first scrape.
//!
//! A ledger of their own turns them into increases. These are exported as streams of their own, since the server's
//! cumulative streams must carry the engine's totals and its deltas must not overlap.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::scrape::{SeriesClass, SeriesMap, SeriesText, export_from_record, export_to_record, page_of};
use super::translator::Translator;
use crate::pipeline::ledger::{Ledger, ScrapeContext};
use crate::pipeline::page::Format;
use crate::pipeline::{Export, TargetIdentity, TargetState};
use crate::state::records::{FirstPageRecord, LateLedgerRecord};
use crate::support::otlp::proto::metric::Data;
use crate::support::otlp::proto::{AggregationTemporality, number_data_point};
use crate::support::otlp::{AnyPoint, FlatPoint, Nature, Temporality, Value, decode_points};
use crate::support::time::{MILLISECOND, Nanos};

/// The point attribute that sets these streams apart.
const LATE: &str = "genai_bridge.late";

/// A ledger that stays with a process which the server's own ledger has left, or never knew.
#[derive(Default)]
pub(super) struct LateLedger {
    state: TargetState,
    /// The server's ledger has accepted that the process ended. Until then the fall may prove a bad page, and that
    /// ledger would count the same increases.
    pub is_confirmed: bool,
    /// Deltas that are not exported yet.
    pub increases: Vec<Export>,
}

impl LateLedger {
    /// A copy of `ledger`. The pages that it holds remain the original's to count.
    pub fn copy_of(ledger: &Ledger, translator: &mut Translator) -> Self {
        let mut copy = Self::default();
        copy.state.ledger = ledger.clone();
        translator.delta_pipeline.release_held(&mut copy.state, ScrapeContext::at(ledger.last_attempt()));
        copy.state.doubts = Default::default();
        copy
    }

    /// A ledger that takes `page`, scraped at `time`, as its baseline.
    pub fn beginning_with(page: &str, time: Nanos, identity: &TargetIdentity, translator: &mut Translator) -> Self {
        let mut late = Self { is_confirmed: true, ..Self::default() };
        late.enter(page, time, true, identity, translator);
        late
    }

    pub fn copy(&self, translator: &mut Translator) -> Self {
        Self { is_confirmed: self.is_confirmed, ..Self::copy_of(&self.state.ledger, translator) }
    }

    pub fn start_over(&mut self) {
        self.state.start_over();
    }

    /// Enters a page that was scraped `elapsed` after its last. False if some of it was left out in doubt.
    pub fn enter(
        &mut self,
        page: &str,
        elapsed: Nanos,
        may_have_missed: bool,
        identity: &TargetIdentity,
        translator: &mut Translator,
    ) -> bool {
        let pipeline = &mut translator.delta_pipeline;
        let time = self.state.ledger.last_attempt().saturating_add(elapsed.max(MILLISECOND));
        let context = ScrapeContext { may_have_missed, ..ScrapeContext::at(time) };
        let Ok(scrape) = pipeline.read(&mut self.state, identity, page.as_bytes(), Format::Text) else { return false };
        let recorded = pipeline.record(&mut self.state, identity, &scrape.page, context);
        self.increases.extend(recorded.export);
        // No later page of this process may ever come.
        self.increases.extend(pipeline.release_held(&mut self.state, context));
        let doubts = std::mem::take(&mut self.state.doubts);
        recorded.left_out == 0 && doubts.unreported().is_none()
    }

    pub fn to_record(&self) -> LateLedgerRecord {
        LateLedgerRecord {
            ledger: self.state.ledger.to_record(),
            is_confirmed: self.is_confirmed,
            increases: self.increases.iter().map(export_to_record).collect(),
        }
    }

    pub fn from_record(record: LateLedgerRecord) -> Self {
        let increases = record.increases.into_iter().map(export_from_record).collect();
        let mut late = Self { is_confirmed: record.is_confirmed, increases, ..Self::default() };
        late.state.ledger = Ledger::from_record(record.ledger);
        late
    }
}

/// The readings from which a server's series are counted, kept for as long as an earlier scrape may still come.
pub(super) struct FirstPage {
    /// Of the oldest scrape.
    pub position: Nanos,
    series: SeriesMap,
    /// Of each series' reading.
    positions: BTreeMap<u64, Nanos>,
}

impl FirstPage {
    pub fn new(series: &SeriesMap, position: Nanos) -> Self {
        Self { position, series: series.clone(), positions: series.keys().map(|id| (*id, position)).collect() }
    }

    pub fn page(&self) -> String {
        page_of(self.series.values())
    }

    /// Adds a series that earlier pages lacked, and that the ledger has therefore taken as a baseline.
    pub fn add_baseline(&mut self, id: u64, series: &SeriesText, position: Nanos) {
        self.series.insert(id, series.clone());
        self.positions.insert(id, position);
    }

    /// Whether the scrape has a reading that is older than the one from which its series is counted.
    pub fn is_preceded_by(&self, series: &SeriesMap, position: Nanos) -> bool {
        series.iter().any(|(id, series)| series.class == SeriesClass::Count && self.is_older(*id, position))
    }

    /// Takes those readings. The other series stay, so that replicas and aliases are always read together.
    pub fn go_back_to(&mut self, series: &SeriesMap, position: Nanos) {
        for (id, series) in series {
            if series.class == SeriesClass::Count && self.is_older(*id, position) {
                self.add_baseline(*id, series, position);
            }
        }
        self.position = self.position.min(position);
    }

    fn is_older(&self, id: u64, position: Nanos) -> bool {
        self.positions.get(&id).is_some_and(|known| position < *known)
    }

    pub fn to_record(&self) -> FirstPageRecord {
        FirstPageRecord {
            position: self.position,
            series: self.series.iter().map(|(id, series)| series.to_record(*id)).collect(),
            positions: self.positions.clone().into_iter().collect(),
        }
    }

    pub fn from_record(record: FirstPageRecord) -> Self {
        Self {
            position: record.position,
            series: record.series.into_iter().map(SeriesText::from_record).collect(),
            positions: record.positions.into_iter().collect(),
        }
    }
}

/// The deltas of `export` that are not zero.
pub(super) fn increases_in(export: &Export) -> Vec<FlatPoint> {
    let mut points = decode_points(&export.bytes).unwrap_or_default();
    points.retain(|flat| flat.nature() == Nature::Delta && flat.point.value() > 0.0);
    points
}

/// Writes the increases as points of the late streams, from `start` to `end`.
///
/// A cumulative stream gets a zero and then the increase. So it needs no running total, and is right whatever an earlier
/// run of the bridge has sent on it.
pub(super) fn late_exports(
    mut points: Vec<FlatPoint>,
    start: Nanos,
    end: Nanos,
    temporality: Temporality,
) -> Vec<Export> {
    for flat in &mut points {
        flat.point.set_times(start, end);
        let attribute = Value::Boolean(true).under(LATE);
        match &mut flat.point {
            AnyPoint::Number(point) => point.attributes.push(attribute),
            AnyPoint::Histogram(point) => point.attributes.push(attribute),
            AnyPoint::Exponential(_) | AnyPoint::Summary(_) => {}
        }
    }
    if temporality == Temporality::Delta {
        return Export::of(points).into_iter().collect();
    }
    for of_one_metric in points.chunk_by_mut(|a, b| Arc::ptr_eq(&a.metric, &b.metric)) {
        let mut metric = (*of_one_metric[0].metric).clone();
        let cumulative = AggregationTemporality::Cumulative as i32;
        match &mut metric.data {
            Some(Data::Sum(sum)) => sum.aggregation_temporality = cumulative,
            Some(Data::Histogram(histogram)) => histogram.aggregation_temporality = cumulative,
            _ => {}
        }
        let metric = Arc::new(metric);
        for flat in of_one_metric {
            flat.metric = metric.clone();
        }
    }
    let zeros = points.iter().map(|flat| zero_at(flat, start)).collect();
    Export::of(zeros).into_iter().chain(Export::of(points)).collect()
}

fn zero_at(flat: &FlatPoint, time: Nanos) -> FlatPoint {
    let mut zero = flat.clone();
    zero.point.set_times(time, time);
    match &mut zero.point {
        AnyPoint::Number(point) => {
            point.value = point.value.map(|value| match value {
                number_data_point::Value::AsInt(_) => number_data_point::Value::AsInt(0),
                number_data_point::Value::AsDouble(_) => number_data_point::Value::AsDouble(0.0),
            });
        }
        AnyPoint::Histogram(point) => {
            point.count = 0;
            point.sum = point.sum.map(|_| 0.0);
            point.bucket_counts.fill(0);
        }
        AnyPoint::Exponential(_) | AnyPoint::Summary(_) => {}
    }
    zero
}
