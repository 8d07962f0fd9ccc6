//! Drives the [`Receiver`] on a thread of its own, so that no request can stall scraping or a shutdown.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::warn;

use super::receiver::Receiver;
use super::refusal::Refusal;
use super::translator::{ReceiverTime, ReceiverTranslation};
use super::updates::SenderHealth;
use crate::output::{Delivery, Sink};
use crate::state::records::SenderRecord;
use crate::state::{StoreStatus, Table, encode};
use crate::support::time::{self, Nanos, SECOND, nanos};

/// How long a shutdown waits for the request that is being worked on.
const CLOSE_TIME: Duration = Duration::from_secs(2);
/// A thread that wakes so much too late was suspended.
const OVERSLEEP: Nanos = SECOND;

/// Is told how each engine behind the receiver fares.
pub trait HealthObserver: Send + Sync {
    fn observe(&self, name: &str, health: SenderHealth);
}

/// Gives a request as protobuf. Decompressing and parsing it take time too.
type Unpack = Box<dyn FnOnce() -> Result<Bytes, Refusal> + Send>;

enum Job {
    Accept(Unpack, oneshot::Sender<Result<(), Refusal>>),
    NoteRefusal,
    Reconfigure(Box<ReceiverTranslation>),
    Close(oneshot::Sender<()>),
}

pub struct Intake {
    jobs: mpsc::Sender<Job>,
    delivery: Arc<Delivery>,
    is_closing: Arc<AtomicBool>,
}

impl Intake {
    pub fn start(
        translation: ReceiverTranslation,
        idle: Duration,
        stored: Vec<SenderRecord>,
        delivery: Arc<Delivery>,
        observer: Arc<dyn HealthObserver>,
    ) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let stored = delivery.has_store().then_some(stored);
        let receiver = Receiver::new(translation, idle, stored, time_now(&delivery));
        let is_closing = Arc::new(AtomicBool::new(false));
        let worker = Worker { receiver, delivery: delivery.clone(), observer, is_closing: is_closing.clone() };
        std::thread::Builder::new().name("receiver".into()).spawn(move || worker.run(queue))?;
        Ok(Self { jobs, delivery, is_closing })
    }

    /// Every ledger carries on.
    pub fn reconfigure(&self, translation: ReceiverTranslation) {
        self.send(Job::Reconfigure(translation.into()));
    }

    /// Takes no more, and hands on the scrapes that no later run will complete.
    pub async fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        let (done, wait) = oneshot::channel();
        self.send(Job::Close(done));
        if timeout(CLOSE_TIME, wait).await.is_err() {
            warn!("stopping while the receiver works on a request; its sender will repeat it");
        }
    }

    /// Succeeds once the request's points are held, and stored if there is a store.
    pub(super) async fn accept(&self, unpack: Unpack) -> Result<(), Refusal> {
        if self.delivery.is_congested() {
            return self.refuse("the export queue is full");
        }
        let (reply, answer) = oneshot::channel();
        self.send(Job::Accept(unpack, reply));
        answer.await.unwrap_or(Err(Refusal::Malformed("the receiver failed on it; please report this".into())))?;
        if self.delivery.commit().await != StoreStatus::Current {
            return self.refuse("the store cannot be written");
        }
        Ok(())
    }

    /// For a request that did not get as far as [`Self::accept`].
    pub(super) fn note_refusal(&self, refusal: &Refusal) {
        if matches!(refusal, Refusal::Busy(_)) {
            self.send(Job::NoteRefusal);
        }
    }

    fn refuse(&self, why: &'static str) -> Result<(), Refusal> {
        self.send(Job::NoteRefusal);
        Err(Refusal::Busy(why))
    }

    fn send(&self, job: Job) {
        // The thread ends only when this end of the channel is dropped.
        let _ = self.jobs.send(job);
    }
}

struct Worker {
    receiver: Receiver,
    delivery: Arc<Delivery>,
    observer: Arc<dyn HealthObserver>,
    is_closing: Arc<AtomicBool>,
}

impl Worker {
    fn run(mut self, queue: mpsc::Receiver<Job>) {
        loop {
            let asleep_since = time::monotonic();
            let due = self.receiver.next_due().unwrap_or(Nanos::MAX).max(asleep_since);
            let job = match queue.recv_timeout(Duration::from_nanos(due - asleep_since)) {
                Ok(job) => Some(job),
                Err(mpsc::RecvTimeoutError::Timeout) => None,
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            };
            let awake_since = time::monotonic();
            if awake_since > due.saturating_add(OVERSLEEP) {
                self.receiver.note_suspension(asleep_since, awake_since);
            }
            // A fault in one request must not end the receiver for all senders.
            let _ = catch_unwind(AssertUnwindSafe(|| self.work(job)));
        }
    }

    fn work(&mut self, job: Option<Job>) {
        let now = time_now(&self.delivery);
        match job {
            Some(Job::Accept(unpack, reply)) if !reply.is_closed() => {
                let outcome = if self.is_closing.load(Ordering::Relaxed) {
                    Err(Refusal::Busy("the bridge is shutting down"))
                } else {
                    unpack().and_then(|request| self.receiver.accept(request, now))
                };
                self.hand_on();
                // A sender that has gone away will repeat the request.
                let _ = reply.send(outcome);
            }
            // Its sender has given up waiting for its turn.
            Some(Job::Accept(..) | Job::NoteRefusal) => self.receiver.note_refusal(now.monotonic),
            Some(Job::Reconfigure(translation)) => self.receiver.reconfigure(*translation),
            Some(Job::Close(done)) => {
                self.receiver.close(now);
                self.hand_on();
                let _ = done.send(());
            }
            None => {}
        }
        self.receiver.attend(now);
        self.hand_on();
    }

    fn hand_on(&mut self) {
        let output = self.receiver.take_output();
        for (name, health) in output.health {
            self.observer.observe(&name, health);
        }
        for update in output.updates {
            let bytes = update.record.as_ref().map(encode);
            let record = self.delivery.has_store().then_some(((Table::Senders, update.key), bytes));
            self.delivery.queue(&update.instance, update.exports, record);
            if update.ends_instance {
                self.delivery.forget(&update.instance);
            }
        }
    }
}

fn time_now(delivery: &Delivery) -> ReceiverTime {
    ReceiverTime {
        monotonic: time::monotonic(),
        wall: delivery.wall_time(),
        not_before: delivery.not_before(),
        resolution: nanos(delivery.resolution()),
    }
}
