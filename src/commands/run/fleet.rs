//! Scrapes every target in its turn. Requests run side by side; each page is then worked through here, one at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::member::Member;
use super::recent_addresses::RecentAddresses;
use super::schedule::Schedule;
use crate::config::Translation;
use crate::health::HealthRegistry;
use crate::input::discovery::{Inventory, Target};
use crate::input::scrape::{Answers, Body, Failure, Fetcher};
use crate::output::Sink;
use crate::pipeline::ledger::Ledger;
use crate::pipeline::page::Page;
use crate::pipeline::{Export, Pipeline, TargetState};
use crate::support::sync::locked;
use crate::support::time::{self, Nanos};

/// Never used twice, so a late answer cannot reach a target that took another's place.
type Key = u64;

/// A page that was fetched and read.
struct Fetched {
    page: Page,
    engine: Option<String>,
    time: Nanos,
    duration: Duration,
}

enum Reply {
    Page(Result<Body, Failure>, Duration),
    Answers(Answers, Fetched),
}

pub struct Fleet {
    pipeline: Pipeline,
    fetcher: Arc<Fetcher>,
    schedule: Schedule<Key>,
    members: HashMap<Key, Box<Member>>,
    last_key: Key,
    requests: JoinSet<(Key, Reply)>,
    /// From the store, until their targets are found or known to be gone.
    stored: HashMap<String, Ledger>,
    recent_addresses: RecentAddresses,
    sink: Arc<dyn Sink>,
    registry: Arc<HealthRegistry>,
}

impl Fleet {
    pub fn new(
        translation: &Translation,
        stored: HashMap<String, Ledger>,
        sink: Arc<dyn Sink>,
        registry: Arc<HealthRegistry>,
    ) -> Self {
        let (pipeline, fetcher) = tools(translation);
        let (schedule, members, requests) = (Schedule::new(translation.interval), HashMap::default(), JoinSet::new());
        Self {
            pipeline,
            fetcher,
            schedule,
            members,
            last_key: 0,
            requests,
            stored,
            recent_addresses: RecentAddresses::default(),
            sink,
            registry,
        }
    }

    /// Every ledger carries on.
    pub fn reconfigure(&mut self, translation: &Translation) {
        (self.pipeline, self.fetcher) = tools(translation);
        self.members.values_mut().for_each(|member| member.start_over());
        if self.schedule.interval != translation.interval {
            self.schedule = Schedule::new(translation.interval);
            self.schedule.spread(self.members.keys().copied().collect(), Instant::now());
        }
    }

    /// Makes these the targets, and scrapes the new ones from `start` on.
    pub fn set_targets(&mut self, inventory: Inventory, start: Instant) {
        let mut former: HashMap<Arc<str>, Key> =
            self.members.iter().map(|(key, member)| (member.id.clone(), *key)).collect();
        let mut newcomers = Vec::new();
        for target in inventory.targets {
            match former.remove(target.identity.id.as_str()).and_then(|key| self.members.get_mut(&key)) {
                Some(member) if *member.target == target => {}
                Some(member) => {
                    member.target = target.into();
                    member.start_over();
                    member.introduce(&self.registry);
                }
                None => newcomers.push(target),
            }
        }
        if !former.is_empty() {
            former.into_values().for_each(|key| self.give_up(key));
            self.pipeline.sweep();
            self.fetcher.sweep();
            self.recent_addresses.sweep(time::now());
        }
        let newcomers = newcomers.into_iter().map(|target| self.admit(target)).collect();
        self.schedule.spread(newcomers, start);
        if inventory.complete {
            self.registry.ready.store(true, Ordering::Relaxed);
            std::mem::take(&mut self.stored).into_keys().for_each(|id| self.sink.forget(&id));
        }
    }

    /// Waits for one thing to do, and does it. Cancelling this loses nothing.
    pub async fn step(&mut self) {
        let due = self.schedule.next_due();
        tokio::select! {
            biased;
            Some(joined) = self.requests.join_next() => match joined {
                Ok((key, Reply::Page(body, duration))) => self.read(key, body, duration),
                Ok((key, Reply::Answers(answers, fetched))) => {
                    self.members.get_mut(&key).into_iter().zip([answers]).for_each(|(member, answers)| member.learn(answers));
                    self.record(key, fetched);
                }
                Err(error) => tracing::error!("a scrape ended abnormally: {error}"),
            },
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.start_due(),
            else => std::future::pending().await,
        }
    }

    fn admit(&mut self, target: Target) -> Key {
        let mut state = TargetState::default();
        state.ledger = self.stored.remove(&target.identity.id).filter(|_| !target.shared).unwrap_or_default();
        let predecessor_last_good = self.recent_addresses.last_good_at(&target);
        let member = Member::new(target, state, predecessor_last_good);
        member.introduce(&self.registry);
        self.last_key += 1;
        self.members.insert(self.last_key, member.into());
        self.last_key
    }

    fn give_up(&mut self, key: Key) {
        let Some(mut member) = self.members.remove(&key) else { return };
        let context = member.context(time::now(), self.sink.not_before());
        let export = self.pipeline.fail(&mut member.state, context);
        self.sink.submit(&member.id, export, None);
        self.sink.forget(&member.id);
        self.recent_addresses.add(&member.target, member.last_good, time::now());
        locked(&self.registry.targets).remove(&member.id);
    }

    fn start_due(&mut self) {
        let now = Instant::now();
        while let Some((was_due, key)) = self.schedule.pop_due(now) {
            let Some(member) = self.members.get(&key) else { continue };
            self.schedule.repeat(key, was_due, now);
            if !member.busy {
                self.fetch(key);
            }
        }
    }

    fn fetch(&mut self, key: Key) {
        let Some(member) = self.members.get_mut(&key) else { return };
        member.busy = true;
        let (fetcher, target, other_url) =
            (self.fetcher.clone(), member.target.clone(), member.other_url(self.pipeline.catalog()));
        self.requests.spawn(async move {
            let started = Instant::now();
            let body = fetcher.page(other_url.as_ref().unwrap_or(&target.url), &target.access).await;
            (key, Reply::Page(body, started.elapsed()))
        });
    }

    fn read(&mut self, key: Key, body: Result<Body, Failure>, duration: Duration) {
        let Some(member) = self.members.get_mut(&key) else { return };
        let time = time::now();
        let read = |body: Body| {
            self.pipeline
                .read(&mut member.state, &member.target.identity, &body.bytes, body.format)
                .map_err(Failure::Unreadable)
        };
        let scrape = match body.and_then(read) {
            Ok(scrape) => scrape,
            Err(failure) => match member.try_other_path(failure, self.pipeline.catalog()) {
                Some(failure) => return self.fail(key, &failure, duration),
                None => return self.fetch(key),
            },
        };
        let questions = member.questions(&scrape, self.pipeline.catalog(), time);
        let fetched = Fetched { engine: scrape.plan.engine.clone(), page: scrape.page, time, duration };
        let Some(questions) = questions else { return self.record(key, fetched) };
        let (fetcher, target) = (self.fetcher.clone(), member.target.clone());
        self.requests.spawn(async move {
            (key, Reply::Answers(questions.ask(&fetcher, &target.url, &target.access).await, fetched))
        });
    }

    fn record(&mut self, key: Key, fetched: Fetched) {
        let Some(member) = self.members.get_mut(&key) else { return };
        let context = member.context(fetched.time, self.sink.not_before());
        member.last_good = fetched.time;
        let mut recorded = self.pipeline.record(&mut member.state, &member.target.identity, &fetched.page, context);
        finish(member, recorded.export.take(), &*self.sink);
        self.registry.note(&member.id, fetched.duration, Ok((recorded, fetched.engine)));
    }

    fn fail(&mut self, key: Key, failure: &Failure, duration: Duration) {
        let Some(member) = self.members.get_mut(&key) else { return };
        let context = member.context(time::now(), self.sink.not_before());
        let export = self.pipeline.fail(&mut member.state, context);
        finish(member, export, &*self.sink);
        self.registry.note(&member.id, duration, Err((failure.kind(), failure.explain(self.pipeline.catalog()))));
    }
}

fn tools(translation: &Translation) -> (Pipeline, Arc<Fetcher>) {
    let Translation { catalog, options, style, limits, .. } = translation;
    (Pipeline::new(catalog.clone(), options.clone(), *style), Fetcher::new(*limits).into())
}

fn finish(member: &mut Member, export: Option<Export>, sink: &dyn Sink) {
    member.busy = false;
    sink.submit(&member.id, export, Some(&member.state.ledger));
}
