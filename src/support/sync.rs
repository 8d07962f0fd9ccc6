//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere must not spread to everyone who shares the value.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
