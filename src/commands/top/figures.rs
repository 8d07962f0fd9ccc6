//! The figures of one row, from the usage of its targets.

use super::distribution::{Distribution, Range};
use super::history::{Trend, Usage};
use super::reading::{Count, Level, Spread};
use crate::pipeline::mapping::Role;

pub const PERCENTS: [u8; 3] = [50, 95, 99];

/// How many of a row's targets give a figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    Unavailable,
    Partial,
    Full,
}

/// One that is available has no value if there were no requests to measure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure<T> {
    pub value: Option<T>,
    pub coverage: Coverage,
}

pub struct Samples {
    pub distribution: Distribution,
    /// For each of [`PERCENTS`].
    pub percentiles: [Figure<Range>; 3],
}

pub struct Figures {
    pub input_rate: Figure<f64>,
    pub output_rate: Figure<f64>,
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    pub running: Figure<f64>,
    pub waiting: Figure<f64>,
    pub kv_cache: Figure<f64>,
    pub cache_hits: Figure<f64>,
    pub errors: Figure<f64>,
    pub output_trend: Trend,
    pub waiting_trend: Trend,
    spreads: [Samples; 5],
}

impl Figures {
    pub fn of(members: &[&Usage]) -> Self {
        let total = |count: Count| sum(members.iter().map(|member| member.totals[count as usize]));
        let level = |level: Level| {
            let read = |member: &Usage| member.levels[level as usize];
            let value = members.iter().filter_map(|member| read(member)).reduce(|a, b| level.combine(a, b));
            Figure { value, coverage: coverage(members, false, |member| read(member).is_some()) }
        };
        let trend = |read: fn(&Usage) -> &Trend| std::array::from_fn(|cell| sum(members.iter().map(|m| read(m)[cell])));
        Self {
            input_rate: rate(members, Count::Input),
            output_rate: rate(members, Count::Output),
            input_tokens: total(Count::Input),
            output_tokens: total(Count::Output),
            running: level(Level::Running),
            waiting: level(Level::Waiting),
            kv_cache: level(Level::KvCache),
            cache_hits: cache_hits(members),
            errors: share(rate(members, Count::Errors).value, rate(members, Count::Outcomes)),
            output_trend: trend(|member| &member.output_trend),
            waiting_trend: trend(|member| &member.waiting_trend),
            spreads: std::array::from_fn(|index| samples(members, index)),
        }
    }

    pub fn samples(&self, spread: Spread) -> &Samples {
        &self.spreads[spread as usize]
    }
}

impl Samples {
    pub fn coverage(&self) -> Coverage {
        self.percentiles[0].coverage
    }
}

fn sum(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    values.flatten().reduce(|a, b| a + b)
}

/// Workers that answer no client leave the client-facing figures to one that does, so they are not missed.
fn coverage(members: &[&Usage], client_facing: bool, gives: impl Fn(&Usage) -> bool) -> Coverage {
    let is_excused = |member: &Usage| client_facing && member.role.is_some_and(|role| role != Role::Decode);
    match members.iter().any(|member| gives(member)) {
        false => Coverage::Unavailable,
        true if members.iter().all(|member| gives(member) || is_excused(member)) => Coverage::Full,
        true => Coverage::Partial,
    }
}

fn rate(members: &[&Usage], count: Count) -> Figure<f64> {
    let read = |member: &Usage| member.rates[count as usize];
    let value = sum(members.iter().map(|member| read(member)));
    Figure { value, coverage: coverage(members, true, |member| read(member).is_some()) }
}

fn share(part: Option<f64>, whole: Figure<f64>) -> Figure<f64> {
    let value = part.zip(whole.value.filter(|whole| *whole > 0.0)).map(|(part, whole)| part / whole);
    Figure { value, ..whole }
}

/// Only prompts whose cached tokens are known count. A prefill worker may give those for the decode workers' prompts.
fn cache_hits(members: &[&Usage]) -> Figure<f64> {
    let (cached, input) = (Count::Cached as usize, Count::Input as usize);
    let lends = |member: &Usage| member.rates[cached].is_some() && member.role == Some(Role::Prefill);
    let borrows = |member: &Usage| member.rates[cached].is_none() && member.role == Some(Role::Decode);
    let (has_lender, has_borrower) = (members.iter().any(|m| lends(m)), members.iter().any(|m| borrows(m)));
    let is_known = |m: &Usage| m.rates[input].is_some() && (m.rates[cached].is_some() || (has_lender && borrows(m)));
    let hits = members.iter().filter(|m| is_known(m) || (has_borrower && lends(m))).map(|m| m.rates[cached]);
    let prompts = members.iter().filter(|member| is_known(member)).map(|member| member.rates[input]);
    share(sum(hits), Figure { value: sum(prompts), coverage: coverage(members, true, is_known) })
}

fn samples(members: &[&Usage], index: usize) -> Samples {
    let mut distribution = Distribution::default();
    members.iter().filter_map(|member| member.spreads[index].as_ref()).for_each(|part| distribution.add(part));
    let coverage = coverage(members, index != Spread::Queue as usize, |member| member.spreads[index].is_some());
    Samples {
        percentiles: PERCENTS.map(|percent| Figure { value: distribution.percentile(percent), coverage }),
        distribution,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(role: Option<Role>, input: Option<f64>, cached: Option<f64>) -> Usage {
        let mut usage = Usage { role, ..Usage::default() };
        (usage.rates[Count::Input as usize], usage.rates[Count::Cached as usize]) = (input, cached);
        usage
    }

    #[test]
    fn the_hit_rate_is_over_the_prompts_whose_hits_are_known() {
        let (telling, silent) = (server(None, Some(100.0), Some(50.0)), server(None, Some(900.0), None));
        let prefill = server(Some(Role::Prefill), None, Some(100.0));
        let decode = server(Some(Role::Decode), Some(400.0), None);
        let check = |members: &[&Usage], value, coverage| assert_eq!(cache_hits(members), Figure { value, coverage });
        check(&[&telling, &silent], Some(0.5), Coverage::Partial);
        check(&[&prefill, &decode], Some(0.25), Coverage::Full);
        check(&[&prefill, &telling], Some(0.5), Coverage::Full);
        check(&[&prefill], None, Coverage::Unavailable);
        check(&[&decode], None, Coverage::Unavailable);
        check(&[&server(None, Some(0.0), Some(0.0))], None, Coverage::Full);
    }
}
