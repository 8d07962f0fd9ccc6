//! Histories that once gave wrong totals, played to the binary. Each truth follows from the script alone.

mod balancers;
mod bridge_restarts;
mod deployments;
mod engine_restarts;
mod odd_pages;
mod pages;
mod pods;
mod same_server;
mod trial;
