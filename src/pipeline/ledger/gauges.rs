//! A target's gauges: written as the page shows them, and ended once when they leave it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::context::ExportOptions;
use crate::pipeline::page::{Page, Slot};
use crate::pipeline::plan::{Input, Plan, Stream};
use crate::support::otlp::{Encoder, Form, Numbers, Point};
use crate::support::time::Nanos;

#[derive(Clone, Copy, Default)]
struct GaugeState {
    /// Only for a sum that may fall; a plain gauge has no start.
    start: Nanos,
    /// Of its last point.
    time: Nanos,
    /// Whether its last point had a value.
    is_live: bool,
}

#[derive(Clone, Default)]
pub(super) struct Gauges {
    plan: Option<Arc<Plan>>,
    /// One for each of the plan's gauges, in its order.
    states: Vec<GaugeState>,
}

impl Gauges {
    pub fn write(&mut self, plan: &Arc<Plan>, page: &Page, options: ExportOptions, now: Nanos, out: &mut Encoder) {
        if !self.plan.as_ref().is_some_and(|bound| Arc::ptr_eq(bound, plan)) {
            self.bind(plan, options, now, out);
        }
        self.for_each(out, |state, stream, form, groups, out| match value(stream, groups, page) {
            Some(value) => {
                let own_time = groups.first().filter(|_| stream.verbatim).and_then(|slots| page.timestamp(slots[0]));
                state.write(stream, form, value, own_time.unwrap_or(now), out);
            }
            None => state.end(stream, options, now, out),
        });
    }

    pub fn end_all(&mut self, options: ExportOptions, now: Nanos, out: &mut Encoder) {
        self.for_each(out, |state, stream, _, _, out| state.end(stream, options, now, out));
    }

    /// After the wall clock was set back to `time`.
    pub fn go_back_to(&mut self, time: Nanos) {
        for state in &mut self.states {
            state.start = state.start.min(time);
            state.time = state.time.min(time);
        }
    }

    /// Ends the gauges that `plan` lacks, and lines the others up with it.
    fn bind(&mut self, plan: &Arc<Plan>, options: ExportOptions, now: Nanos, out: &mut Encoder) {
        let ids = || plan.streams.iter().filter(|stream| matches!(stream.input, Input::Levels(_))).map(|each| each.id);
        let staying: HashSet<u64> = ids().collect();
        let mut known = HashMap::default();
        self.for_each(out, |state, stream, _, _, out| {
            if staying.contains(&stream.id) {
                known.insert(stream.id, *state);
            } else {
                state.end(stream, options, now, out);
            }
        });
        self.states = ids().map(|id| known.remove(&id).unwrap_or_default()).collect();
        self.plan = Some(plan.clone());
    }

    fn for_each(
        &mut self,
        out: &mut Encoder,
        mut visit: impl FnMut(&mut GaugeState, &Stream, Form, &[Box<[Slot]>], &mut Encoder),
    ) {
        let Some(plan) = &self.plan else { return };
        let mut states = self.states.iter_mut();
        for metric in &plan.metrics {
            for stream in &plan.streams[metric.streams.clone()] {
                if let Input::Levels(groups) = &stream.input
                    && let Some(state) = states.next()
                {
                    visit(state, stream, metric.bytes.form, groups, out);
                }
            }
            out.end_metric(&metric.bytes);
        }
    }
}

/// The sum of each group's highest replica.
fn value(stream: &Stream, groups: &[Box<[Slot]>], page: &Page) -> Option<f64> {
    // A mapped gauge is a quantity, so NaN and infinities are no reading.
    let reading = |slot: &Slot| page.value(*slot).filter(|value| stream.verbatim || value.is_finite());
    let highest = |slots: &[Slot]| slots.iter().filter_map(reading).reduce(f64::max);
    let sum = groups.iter().filter_map(|slots| highest(slots)).reduce(|a, b| a + b)?;
    Some(sum * stream.scale)
}

impl GaugeState {
    fn write(&mut self, stream: &Stream, form: Form, value: f64, time: Nanos, out: &mut Encoder) {
        if time <= self.time {
            return;
        }
        if form == Form::Level && self.start == 0 {
            self.start = time;
        }
        self.time = time;
        self.is_live = true;
        out.point(&stream.bytes, Point { start: self.start, time, numbers: Numbers::Value(value), exemplars: &[] });
    }

    fn end(&mut self, stream: &Stream, options: ExportOptions, now: Nanos, out: &mut Encoder) {
        let was_live = std::mem::take(&mut self.is_live);
        if was_live && options.stale_markers && now > self.time {
            self.time = now;
            out.point(&stream.bytes, Point { start: self.start, time: now, numbers: Numbers::NoValue, exemplars: &[] });
        }
    }
}
