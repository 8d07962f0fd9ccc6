//! Time as OTLP counts it.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Nanoseconds since the Unix epoch; 0 means never.
pub type Nanos = u64;

/// The finest step that every backend tells apart.
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MILLISECOND;

/// When the wall clock is set back by up to this much, timestamps keep their order until it has caught up.
/// After a larger step they follow it back, or one wrong reading would leave them in the future for good.
pub const LONGEST_CATCH_UP: Nanos = 60 * SECOND;

/// The wall clock, for timestamps. It may be stepped either way.
pub fn now() -> Nanos {
    since_epoch(SystemTime::now())
}

/// A clock that is never stepped, for elapsed time. Its readings mean nothing to another process.
pub fn monotonic() -> Nanos {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    nanos(ORIGIN.elapsed())
}

pub fn since_epoch(time: SystemTime) -> Nanos {
    time.duration_since(UNIX_EPOCH).map_or(0, nanos)
}

pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(Nanos::MAX)
}

/// `None` for a time that OTLP cannot hold.
pub fn from_seconds(seconds: f64) -> Option<Nanos> {
    // Rounded to microseconds: a double holds no more of today's date.
    let micros = (seconds * 1e6).round();
    (micros >= 1.0 && micros < (i64::MAX / 1_000) as f64).then(|| micros as Nanos * 1_000)
}
