//! The real outbox and store on simulated time, fed with points that the tests make themselves.

mod answers;
mod clock;
mod growth;
mod world;
