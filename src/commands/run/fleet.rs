//! Scrapes every target in its turn. Requests run side by side; each page is then worked through here, one at a time.
//! Only large pages go to another thread, so that they hold up no other target.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::aliases::{Alias, Aliases, Origin};
use super::member::{Activity, Key, Member};
use super::page_job::{Fetched, JobResult, PageJob};
use super::roster::{Roster, StoredTargets};
use super::schedule::Schedule;
use crate::config::Translation;
use crate::health::HealthRegistry;
use crate::input::discovery::Inventory;
use crate::input::scrape::{Answers, Body, Failure, Fetcher};
use crate::output::Sink;
use crate::pipeline::ledger::{Ledger, ScrapeContext};
use crate::pipeline::{Export, Notice, Pipeline, Recorded, TargetState};
use crate::support::text::printable;

/// What a task ends with.
enum Reply {
    Page(Result<Body, Failure>, Duration),
    Answers(Answers, Fetched),
    LargePage(Box<TargetState>, JobResult),
}

pub struct Fleet {
    pipeline: Pipeline,
    /// Its lock lets one large page be worked on at a time.
    large_page_pipeline: Arc<tokio::sync::Mutex<Pipeline>>,
    fetcher: Arc<Fetcher>,
    schedule: Schedule<Key>,
    roster: Roster,
    aliases: Aliases,
    tasks: JoinSet<(Key, Box<Reply>)>,
    sink: Arc<dyn Sink>,
    registry: Arc<HealthRegistry>,
}

impl Fleet {
    pub fn new(
        translation: &Translation,
        stored: StoredTargets,
        sink: Arc<dyn Sink>,
        registry: Arc<HealthRegistry>,
    ) -> Self {
        Self {
            pipeline: pipeline_for(translation),
            large_page_pipeline: Arc::new(pipeline_for(translation).into()),
            fetcher: Fetcher::new(translation.limits).into(),
            schedule: Schedule::new(translation.interval),
            roster: Roster::new(stored, sink.clone(), registry.clone()),
            aliases: Aliases::default(),
            tasks: JoinSet::new(),
            sink,
            registry,
        }
    }

    /// Every ledger carries on.
    pub fn reconfigure(&mut self, translation: &Translation) {
        self.pipeline = pipeline_for(translation);
        self.large_page_pipeline = Arc::new(pipeline_for(translation).into());
        self.fetcher = Fetcher::new(translation.limits).into();
        self.roster.members.values_mut().for_each(|member| member.start_over());
        if self.schedule.interval != translation.interval {
            self.schedule = Schedule::new(translation.interval);
            self.schedule.spread(self.roster.members.keys().copied().collect(), Instant::now());
        }
    }

    /// Makes these the targets, and scrapes the new ones from `start` on.
    pub fn set_targets(&mut self, inventory: Inventory, start: Instant) {
        let turnover = self.roster.update(inventory.targets);
        if !turnover.leaving.is_empty() {
            turnover.leaving.into_iter().for_each(|key| self.give_up(key));
            self.pipeline.sweep();
            self.fetcher.sweep();
            if let Ok(mut pipeline) = self.large_page_pipeline.try_lock() {
                pipeline.sweep();
            }
        }
        self.schedule.spread(turnover.arrived, start);
        if inventory.complete {
            self.registry.ready.store(true, Ordering::Relaxed);
            self.roster.forget_unlisted();
        }
    }

    /// Exports the pages that are held in doubt, as if no more would come.
    pub fn release_held(&mut self) {
        self.release_with(Pipeline::release_held);
    }

    /// Exports the held pages that later ones have borne out so far, as the bridge stops.
    pub fn release_borne_out(&mut self) {
        self.release_with(Pipeline::release_borne_out);
    }

    fn release_with(&mut self, release: fn(&mut Pipeline, &mut TargetState, ScrapeContext) -> Option<Export>) {
        for member in self.roster.members.values_mut() {
            let context = ScrapeContext { not_before: self.sink.not_before(), ..member.context() };
            if let Some(export) = release(&mut self.pipeline, &mut member.state, context) {
                self.sink.submit(member.id(), Some(export), Some(member.ledger()));
            }
        }
    }

    /// Waits for one thing to do, and does it. Cancelling this loses nothing.
    pub async fn step(&mut self) {
        let due = self.schedule.next_due();
        tokio::select! {
            biased;
            Some(joined) = self.tasks.join_next() => match joined {
                Ok((key, reply)) => self.take_reply(key, *reply),
                Err(error) => self.take_crash(&error),
            },
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.start_due(),
            else => std::future::pending().await,
        }
    }

    fn give_up(&mut self, key: Key) {
        let Some(member) = self.roster.members.get_mut(&key) else { return };
        if matches!(member.activity, Activity::LargePage(_)) {
            member.is_leaving = true;
            return;
        }
        let Some(mut member) = self.roster.members.remove(&key) else { return };
        let context = ScrapeContext { not_before: self.sink.not_before(), ..member.context() };
        let export = self.pipeline.finish(&mut member.state, context);
        self.sink.submit(member.id(), export, None);
        self.sink.forget(member.id());
        self.sink.forget_ledger(&member.server);
        if let Some(doubt) = member.state.doubts.unreported() {
            warn!("{}: {}", printable(&member.target.name()), Notice::ReadingsLeftOut(doubt));
        }
        if let Some(origin) = &member.origin {
            self.aliases.remove(key, origin);
        }
    }

    fn start_due(&mut self) {
        let now = Instant::now();
        while let Some((was_due, key)) = self.schedule.pop_due(now) {
            let Some(member) = self.roster.members.get(&key) else { continue };
            self.schedule.repeat(key, was_due, now);
            if member.activity == Activity::Idle {
                self.fetch(key);
            }
        }
    }

    fn fetch(&mut self, key: Key) {
        let Some(member) = self.roster.members.get(&key) else { return };
        let fetcher = self.fetcher.clone();
        let target = member.target.clone();
        let other_url = member.other_url(self.pipeline.catalog());
        self.request(key, async move {
            let started = Instant::now();
            let body = fetcher.page(other_url.as_ref().unwrap_or(&target.url), &target.access).await;
            Reply::Page(body, started.elapsed())
        });
    }

    fn request(&mut self, key: Key, request: impl Future<Output = Reply> + Send + 'static) {
        let Some(member) = self.roster.members.get_mut(&key) else { return };
        let task = self.tasks.spawn(async move { (key, request.await.into()) });
        member.activity = Activity::Request(task.id());
    }

    fn take_reply(&mut self, key: Key, reply: Reply) {
        let Some(member) = self.roster.members.get_mut(&key) else { return };
        member.activity = Activity::Idle;
        match reply {
            Reply::Page(Ok(body), duration) => {
                member.catch_up();
                let context = member.context();
                self.start_job(key, PageJob::Read(body, context, duration));
            }
            Reply::Page(Err(failure), duration) => self.fail_or_try_other_path(key, failure, duration),
            Reply::Answers(answers, fetched) => {
                member.inquiry.learn(answers, &mut member.state);
                self.record(key, fetched);
            }
            Reply::LargePage(state, result) => {
                member.state = *state;
                self.take_result(key, result);
            }
        }
        if self.roster.members.get(&key).is_some_and(|member| member.is_leaving) {
            self.give_up(key);
        }
    }

    /// A task that panics is a failed scrape, so that its target is shown as down and is tried again.
    fn take_crash(&mut self, error: &JoinError) {
        let activities = [Activity::Request(error.id()), Activity::LargePage(error.id())];
        let crashed = self.roster.members.iter().find(|(_, member)| activities.contains(&member.activity));
        if let Some((key, _)) = crashed {
            self.take_reply(*key, Reply::Page(Err(Failure::Crashed), Duration::ZERO));
        }
    }

    fn start_job(&mut self, key: Key, job: PageJob) {
        let Some(member) = self.roster.members.get_mut(&key) else { return };
        if !job.is_large() {
            let result = job.run(&mut self.pipeline, &mut member.state, &member.target.identity);
            return self.take_result(key, result);
        }
        let mut state = Box::new(std::mem::take(&mut member.state));
        let target = member.target.clone();
        let pipeline = self.large_page_pipeline.clone();
        let task = self.tasks.spawn(async move {
            let mut pipeline = pipeline.lock_owned().await;
            let work = tokio::task::spawn_blocking(move || {
                let result = job.run(&mut pipeline, &mut state, &target.identity);
                Reply::LargePage(state, result)
            });
            let crashed = |_| Reply::Page(Err(Failure::Crashed), Duration::ZERO);
            (key, work.await.unwrap_or_else(crashed).into())
        });
        member.activity = Activity::LargePage(task.id());
    }

    fn take_result(&mut self, key: Key, result: JobResult) {
        match result {
            JobResult::Read(fetched) => self.ask_and_record(key, fetched),
            JobResult::Unreadable(failure, duration) => self.fail_or_try_other_path(key, failure, duration),
            JobResult::Recorded(recorded, fetched) => self.submit(key, recorded, &fetched),
        }
    }

    fn ask_and_record(&mut self, key: Key, fetched: Fetched) {
        let Some(member) = self.roster.members.get_mut(&key) else { return };
        let Some(questions) = member.questions(&fetched.scrape, fetched.context, self.pipeline.catalog()) else {
            return self.record(key, fetched);
        };
        let fetcher = self.fetcher.clone();
        let target = member.target.clone();
        self.request(key, async move {
            Reply::Answers(questions.ask(&fetcher, &target.url, &target.access).await, fetched)
        });
    }

    fn record(&mut self, key: Key, mut fetched: Fetched) {
        let Some(member) = self.roster.members.get_mut(&key) else { return };
        fetched.alias = find_alias(&mut self.aliases, key, member, &fetched);
        if matches!(fetched.alias, Alias::Of(_) | Alias::Formerly) {
            // The other target has exported all that the server counted so far.
            member.state.ledger = Ledger::default();
            fetched.context.owned_since_start = false;
            fetched.context.uncounted_after = None;
        }
        member.last_good = fetched.context.time;
        fetched.context.not_before = self.sink.not_before();
        fetched.context.postpone_counts = fetched.alias.is_withheld() || member.inquiry.awaits_model();
        self.start_job(key, PageJob::Record(fetched));
    }

    fn submit(&mut self, key: Key, mut recorded: Recorded, fetched: &Fetched) {
        if let Alias::Of(original) = fetched.alias {
            let name = self.roster.members.get(&original).map(|member| member.target.name());
            recorded.notices.extend(name.map(Notice::DuplicateTarget));
        }
        let Some(member) = self.roster.members.get(&key) else { return };
        let export: Option<Export> = recorded.export.take().filter(|_| !fetched.alias.is_withheld());
        if matches!(fetched.alias, Alias::Of(_)) {
            // A later run must not resume from this page, after the other target has counted past it.
            self.sink.forget_ledger(&member.server);
        } else {
            self.sink.submit(member.id(), export, Some(member.ledger()));
        }
        self.registry.note(member.id(), fetched.duration, Ok((recorded, fetched.scrape.plan.engine.clone())));
    }

    fn fail_or_try_other_path(&mut self, key: Key, failure: Failure, duration: Duration) {
        let Some(member) = self.roster.members.get_mut(&key) else { return };
        let catalog = self.pipeline.catalog().clone();
        let Some(failure) = member.try_other_path(failure, &catalog) else { return self.fetch(key) };
        let context = ScrapeContext { not_before: self.sink.not_before(), ..member.context() };
        let export = self.pipeline.fail(&mut member.state, context);
        if !member.is_withheld {
            self.sink.submit(member.id(), export, Some(member.ledger()));
        }
        self.registry.note(member.id(), duration, Err((failure.kind(), failure.explain(&catalog))));
    }
}

fn pipeline_for(translation: &Translation) -> Pipeline {
    Pipeline::new(translation.catalog.clone(), translation.options.clone(), translation.style)
}

fn find_alias(aliases: &mut Aliases, key: Key, member: &mut Member, fetched: &Fetched) -> Alias {
    let Some(peer) = fetched.peer else { return Alias::None };
    let origin = Origin::new(peer, &member.target.url);
    let Fetched { scrape, context, .. } = fetched;
    let mut alias = aliases.judge(key, &origin, || member.state.ledger.observe(&scrape.plan, &scrape.page, *context));
    if let Some(former) = member.origin.replace(origin).filter(|former| Some(former) != member.origin.as_ref()) {
        aliases.remove(key, &former);
        if member.is_withheld && alias == Alias::None {
            alias = Alias::Formerly;
        }
    }
    member.is_withheld = alias.is_withheld();
    alias
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Environment, TranslationFlags};
    use crate::support::sync::locked;

    struct Nowhere;

    impl Sink for Nowhere {
        fn submit(&self, _: &str, _: Option<Export>, _: Option<(&str, &Ledger)>) {}

        fn forget(&self, _: &str) {}
    }

    #[tokio::test]
    async fn a_request_that_panics_leaves_its_target_down_and_free_for_the_next_scrape() {
        let translation = Translation::load(&TranslationFlags::default(), &Environment::default()).unwrap();
        let registry = Arc::new(HealthRegistry::default());
        let mut fleet = Fleet::new(&translation, StoredTargets::default(), Arc::new(Nowhere), registry.clone());
        let targets = vec![translation.defaults.target("127.0.0.1:9").unwrap()];
        fleet.set_targets(Inventory { targets, complete: true }, Instant::now() + Duration::from_secs(3600));

        fleet.request(1, async { panic!("a fault in a library") });
        fleet.step().await;
        assert!(fleet.roster.members[&1].activity == Activity::Idle);
        assert!(locked(&registry.targets).values().all(|health| health.error.is_some()));
    }
}
