//! The commands, which put the other parts together.

pub mod cli;
pub mod demo;
pub mod run;
pub mod top;
