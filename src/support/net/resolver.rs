//! Looks up targets' names, so that names which hang hold up nothing else.
//!
//! The system's resolver blocks a thread and cannot be cancelled. So lookups have a pool of their own, apart from the
//! one that the exporter and the store use, and a name has one lookup under way however often it is asked for.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock, Mutex};

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::Shared;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::support::sync::locked;

/// Names being looked up at one time. Each holds a thread.
const MAX_LOOKUPS: usize = 2048;

type Addresses = Result<Vec<SocketAddr>, String>;
type PendingLookup = Shared<oneshot::Receiver<Addresses>>;

/// Only its blocking pool is used, which starts threads as they are needed and ends the idle ones.
static POOL: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_current_thread().max_blocking_threads(MAX_LOOKUPS).thread_name("dns").build());

static SYSTEM: LazyLock<Resolver> =
    LazyLock::new(|| Resolver::new(|name| (name, 0).to_socket_addrs().map(Iterator::collect)));

#[derive(Clone)]
pub struct Resolver {
    ask: fn(&str) -> io::Result<Vec<SocketAddr>>,
    pending: Arc<Mutex<HashMap<String, PendingLookup>>>,
    /// Looked up in place of every name.
    fixed_host: Option<String>,
}

impl Resolver {
    fn new(ask: fn(&str) -> io::Result<Vec<SocketAddr>>) -> Self {
        Self { ask, pending: Arc::default(), fixed_host: None }
    }

    /// The system's resolver. With `fixed_host`, every name leads to that host.
    pub fn system(fixed_host: Option<String>) -> Self {
        Self { fixed_host, ..SYSTEM.clone() }
    }

    pub fn is_looking_up(&self, name: &str) -> bool {
        locked(&self.pending).contains_key(name)
    }

    /// Joins the lookup of `name` that is under way, or starts one.
    fn start(&self, name: &str) -> Result<PendingLookup, String> {
        let pool = POOL.as_ref().map_err(ToString::to_string)?;
        let mut pending = locked(&self.pending);
        if let Some(lookup) = pending.get(name) {
            return Ok(lookup.clone());
        }
        if pending.len() >= MAX_LOOKUPS {
            return Err(format!("{MAX_LOOKUPS} other names are waiting for DNS"));
        }
        let (sender, receiver) = oneshot::channel();
        let lookup = receiver.shared();
        let resolver = self.clone();
        let own_name = name.to_owned();
        pool.spawn_blocking(move || {
            let addresses = (resolver.ask)(&own_name).map_err(|error| error.to_string());
            locked(&resolver.pending).remove(&own_name);
            let _ = sender.send(addresses);
        });
        pending.insert(name.to_owned(), lookup.clone());
        Ok(lookup)
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let lookup = self.start(self.fixed_host.as_deref().unwrap_or(name.as_str()));
        Box::pin(async move {
            let addresses = lookup?.await??;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Lookups of names that start with `silent` hang while this is locked for writing.
    static NAME_SERVER: RwLock<()> = RwLock::new(());
    static SILENT_LOOKUPS: AtomicUsize = AtomicUsize::new(0);

    fn stub(name: &str) -> io::Result<Vec<SocketAddr>> {
        if !name.starts_with("silent") {
            return Ok(vec![([127, 0, 0, 1], 0).into()]);
        }
        SILENT_LOOKUPS.fetch_add(1, Ordering::Relaxed);
        drop(NAME_SERVER.read());
        Err(io::ErrorKind::TimedOut.into())
    }

    #[test]
    fn names_that_hang_hold_up_neither_other_names_nor_the_callers_blocking_pool() {
        let runtime = Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        let resolver = Resolver::new(stub);
        let resolve = |name: &str| resolver.resolve(name.parse().unwrap());
        let silence = NAME_SERVER.write().unwrap();
        let ask_for_all = || (0..400).map(|index| resolve(&format!("silent-{index}"))).collect::<Vec<_>>();
        // Scrapes that time out, and ask again.
        for _ in 0..10 {
            drop(ask_for_all());
        }
        let waiting = ask_for_all();

        assert_eq!(runtime.block_on(resolve("healthy")).unwrap().count(), 1);
        assert_eq!(runtime.block_on(runtime.spawn_blocking(|| "committed")).unwrap(), "committed");
        assert!(resolver.is_looking_up("silent-0") && !resolver.is_looking_up("healthy"));

        drop(silence);
        for lookup in waiting {
            assert_eq!(runtime.block_on(lookup).err().unwrap().to_string(), "timed out");
        }
        assert_eq!(SILENT_LOOKUPS.load(Ordering::Relaxed), 400);
        assert!(!resolver.is_looking_up("silent-0"));
    }
}
