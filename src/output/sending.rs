//! The loop that does what the outbox decides: it sends, merges and waits.

use std::pin::pin;
use std::sync::Arc;

use tokio::time::timeout;

use super::clock::Now;
use super::delivery::Delivery;
use super::merge::MergeJob;
use super::outbox::{Attempt, NextStep};
use super::outcome::Reply;
use super::report::Reporter;
use super::transport::Transport;
use crate::state::StoreStatus;
use crate::support::sync::locked;

impl Delivery {
    pub async fn run(&self) {
        tokio::select! {
            () = self.keep_sending() => {}
            () = self.keep_storing() => {}
        }
    }

    async fn keep_sending(&self) {
        let mut transport = Transport::new(locked(&self.shared.state).destination.clone());
        let mut reporter = Reporter::default();
        loop {
            let step = self.next_step();
            reporter.report_losses(&locked(&self.shared.state));
            match step {
                NextStep::Send(attempt) => {
                    let reply = self.merge_during(self.send(&attempt, &mut transport)).await;
                    {
                        let mut state = locked(&self.shared.state);
                        state.outbox.settle(reply.outcome, Now::read());
                        reporter.report_reply(&mut state, &attempt, &reply);
                    }
                    // The sooner the store knows the outcome, the less a crash can repeat.
                    self.commit().await;
                }
                NextStep::Merge(job) => self.start_merge(job),
                NextStep::Wait(wait) => {
                    // Running out of time is the usual way on.
                    let _ = timeout(wait, self.shared.has_work.notified()).await;
                }
                NextStep::Idle if self.is_finished() => return,
                NextStep::Idle => self.shared.has_work.notified().await,
            }
        }
    }

    fn next_step(&self) -> NextStep {
        locked(&self.shared.state).outbox.next_step(Now::read())
    }

    fn is_finished(&self) -> bool {
        let state = locked(&self.shared.state);
        state.is_closing && state.outbox.is_empty()
    }

    async fn send(&self, attempt: &Attempt, transport: &mut Transport) -> Reply {
        let destination = locked(&self.shared.state).destination.clone();
        if !Arc::ptr_eq(&destination, &transport.destination) {
            *transport = Transport::new(destination);
        }
        match self.commit().await {
            StoreStatus::Current | StoreStatus::Behind => transport.send(attempt).await,
            StoreStatus::Stuck => Reply::not_sent("held back until the store works"),
        }
    }

    /// The queue can fill while a request waits for its answer.
    async fn merge_during(&self, request: impl Future<Output = Reply>) -> Reply {
        let mut request = pin!(request);
        loop {
            tokio::select! {
                reply = &mut request => return reply,
                () = self.shared.has_work.notified() => {
                    if let NextStep::Merge(job) = self.next_step() {
                        self.start_merge(job);
                    }
                }
            }
        }
    }

    /// On another thread, so that scraping goes on.
    fn start_merge(&self, job: MergeJob) {
        let shared = self.shared.clone();
        tokio::task::spawn_blocking(move || {
            let _merging = locked(&shared.merging);
            let merged = job.run();
            locked(&shared.state).outbox.finish_merge(merged);
            shared.has_work.notify_one();
        });
    }
}
