//! Groups a page's lines into families and series. The order of the lines plays no part.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::declarations::{Declarations, Part};
use super::line::{LineRef, Meaning, Metadata, SampleHead};
use super::reader::Wanted;
use super::shape::{Family, Kind, Labels, Series, Shape, Slot, canonical};

/// A shape, and the place in it of each line's number.
pub(super) struct Assembly {
    /// Sorted by address.
    pub lines: Box<[LineRef]>,
    /// For each of `lines`; `None` for metadata and for a sample that fits nowhere in its family.
    places: Box<[Option<u32>]>,
    pub shape: Arc<Shape>,
}

struct Member {
    line: usize,
    part: Part,
    /// The `le` or `quantile`.
    bound: f64,
}

struct Draft {
    family: Family,
    series: BTreeMap<Arc<Labels>, Vec<Member>>,
}

impl Draft {
    fn new(name: &str, key: &str, kind: Kind, read: bool) -> Self {
        let (help, unit, series) = Default::default();
        Self {
            family: Family { name: name.into(), key: key.into(), kind, help, unit, read, series },
            series: [].into(),
        }
    }
}

impl Assembly {
    pub fn new(lines: Box<[LineRef]>, declarations: &Declarations, wanted: &Wanted) -> Self {
        // By canonical name, as declared.
        let mut drafts: BTreeMap<String, Draft> = BTreeMap::new();
        for declared in declarations.families() {
            let draft = Draft::new(declared.name, declared.key(), declared.kind, wanted.includes(declared.key()));
            drafts.insert(declared.canonical.into(), draft);
        }
        for (index, line) in lines.iter().enumerate() {
            if let Meaning::Sample(sample) = &line.0.meaning {
                add_sample(&mut drafts, declarations, index, sample);
            }
        }
        for line in &lines {
            if let Meaning::Metadata { key, says, .. } = &line.0.meaning
                && let Some(Draft { family, .. }) = drafts.get_mut(&**key)
            {
                // Of two texts the greater stays, whichever came first.
                match says {
                    Metadata::Help(text) if *text > family.help => family.help.clone_from(text),
                    Metadata::Unit(text) if *text > family.unit => family.unit.clone_from(text),
                    _ => {}
                }
            }
        }

        let mut places = vec![None; lines.len()];
        let mut shape = Shape::default();
        for Draft { mut family, series } in drafts.into_values() {
            for (labels, members) in series {
                let mut series = place_series(labels, &members, family.kind, &mut shape.numbers, &mut places);
                if let Some(previous) = family.series.last().filter(|previous| previous.bounds == series.bounds) {
                    series.bounds = previous.bounds.clone();
                }
                family.series.push(series);
            }
            shape.families.push(family);
        }
        shape.families.sort_by(|a, b| (&a.key, a.kind).cmp(&(&b.key, b.kind)));
        Self { lines, places: places.into(), shape: Arc::new(shape) }
    }

    pub fn place_of(&self, line: &LineRef) -> Option<u32> {
        self.places[self.lines.binary_search_by_key(&line.address(), LineRef::address).ok()?]
    }
}

fn add_sample(drafts: &mut BTreeMap<String, Draft>, declarations: &Declarations, line: usize, sample: &SampleHead) {
    let (draft, part) = match declarations.resolve(&sample.name) {
        Some((declared, part)) => {
            let Some(draft) = drafts.get_mut(declared.canonical) else { return };
            // OpenMetrics declares a family without the `_total` or `_info` that its samples have.
            if part == Part::Value && sample.name.len() > draft.family.name.len() {
                draft.family.name.push_str(&sample.name[declared.name.len()..]);
            }
            (draft, part)
        }
        None => {
            let key = canonical(&sample.name);
            let draft =
                drafts.entry(key.clone()).or_insert_with(|| Draft::new(&sample.name, &key, Kind::Unknown, true));
            if *sample.name < draft.family.name {
                draft.family.name.clone_from(&sample.name);
            }
            (draft, Part::Value)
        }
    };
    let number = |text: &str| fast_float2::parse::<f64, _>(text).ok().filter(|number| *number > f64::NEG_INFINITY);
    let (labels, bound) = match (part, sample.le.as_deref()) {
        (Part::Bucket, le) => (sample.labels.clone(), le.and_then(number)),
        (Part::Quantile, _) => {
            let quantile = number(sample.labels.get("quantile")).filter(|quantile| (0.0..=1.0).contains(quantile));
            (Arc::new(sample.labels.without(|name| name == "quantile")), quantile)
        }
        (_, Some(le)) => (Arc::new(sample.labels.iter().chain([("le", le)]).collect()), Some(0.0)),
        (_, None) => (sample.labels.clone(), Some(0.0)),
    };
    if let Some(bound) = bound {
        // Adding zero turns -0 into 0.
        draft.series.entry(labels).or_default().push(Member { line, part, bound: bound + 0.0 });
    }
}

fn place_series(
    labels: Arc<Labels>,
    members: &[Member],
    kind: Kind,
    numbers: &mut usize,
    places: &mut [Option<u32>],
) -> Series {
    let bounded = members.iter().filter(|member| matches!(member.part, Part::Bucket | Part::Quantile));
    let mut bounds: Vec<f64> = bounded.map(|member| member.bound).filter(|bound| bound.is_finite()).collect();
    bounds.sort_unstable_by(f64::total_cmp);
    bounds.dedup();

    let first = *numbers as u32;
    let infinite_bucket = matches!(kind, Kind::Histogram | Kind::GaugeHistogram);
    *numbers += Slot::BUCKETS as usize + bounds.len() + usize::from(infinite_bucket);
    for member in members {
        let offset = match member.part {
            Part::Value | Part::Count => Slot::VALUE,
            Part::Sum => Slot::SUM,
            Part::Created => Slot::CREATED,
            Part::Bucket | Part::Quantile => Slot::BUCKETS + bounds.partition_point(|b| *b < member.bound) as u32,
        };
        places[member.line] = Some(first + offset);
    }
    Series { labels, bounds: bounds.into(), slot: Slot(first) }
}
