//! Reads Prometheus text and OpenMetrics 1.0 pages.
//!
//! A page is split into its [`Shape`], which says what series it has and rarely changes, and its numbers.
//! Lines, shapes and layouts are shared between all targets of one [`Reader`].

mod assemble;
mod declarations;
mod layout;
mod line;
mod numbers;
mod reader;
mod sample;
mod shape;

pub use layout::Layout;
pub use numbers::{Dropped, Page};
pub use reader::{Format, Reader, Unreadable, Wanted};
pub use sample::Exemplar;
pub use shape::{Family, Kind, Labels, Series, Shape, Slot, canonical};
