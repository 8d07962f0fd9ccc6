//! Which family a sample belongs to, going by the page's `# TYPE` lines.

use foldhash::HashMap;

use super::shape::{Kind, canonical};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Value,
    Count,
    Sum,
    Created,
    Bucket,
    Quantile,
}

#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub name: &'a str,
    pub canonical: &'a str,
    pub kind: Kind,
}

impl<'a> Declared<'a> {
    pub fn key(&self) -> &'a str {
        self.canonical.strip_suffix("_total").filter(|_| self.kind == Kind::Counter).unwrap_or(self.canonical)
    }
}

#[derive(Default)]
pub(super) struct Declarations<'a>(HashMap<&'a str, Declared<'a>>);

impl<'a> Declarations<'a> {
    /// False if the family was declared before with another type, which stays.
    pub fn declare(&mut self, family: Declared<'a>) -> bool {
        let known = self.0.entry(family.canonical).or_insert(family);
        if known.kind == family.kind {
            known.name = known.name.min(family.name);
        }
        known.kind == family.kind
    }

    /// Every family but the `_created` gauges of the text format, which are part of another.
    pub fn families(&self) -> impl Iterator<Item = Declared<'a>> {
        self.0.values().copied().filter(|family| self.created_for(family.canonical).is_none())
    }

    pub fn resolve(&self, sample_name: &str) -> Option<(Declared<'a>, Part)> {
        use Kind::*;
        let name = canonical(sample_name);
        if let Some(family) = self.created_for(&name) {
            return Some((family, Part::Created));
        }
        if let Some(family) = self.0.get(name.as_str()) {
            let part = match family.kind {
                Summary => Part::Quantile,
                Histogram | GaugeHistogram => Part::Bucket,
                _ => Part::Value,
            };
            return Some((*family, part));
        }
        let (base, suffix) = name.rsplit_once('_')?;
        let family = *self.0.get(base)?;
        let part = match (family.kind, suffix) {
            (Counter, "total") | (Info, "info") => Part::Value,
            (Histogram | GaugeHistogram, "bucket") => Part::Bucket,
            (Histogram | Summary, "count") | (GaugeHistogram, "gcount") => Part::Count,
            (Histogram | Summary, "sum") | (GaugeHistogram, "gsum") => Part::Sum,
            _ => return None,
        };
        Some((family, part))
    }

    fn created_for(&self, name: &str) -> Option<Declared<'a>> {
        let base = name.strip_suffix("_created")?;
        let counts = |family: &&Declared| matches!(family.kind, Kind::Counter | Kind::Histogram | Kind::Summary);
        let counter = || self.0.get(format!("{base}_total").as_str()).filter(|family| family.kind == Kind::Counter);
        self.0.get(base).filter(counts).or_else(counter).copied()
    }
}
