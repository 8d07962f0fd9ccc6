//! The chart and the bridge against a real API server, Helm and Target Allocator. The tests play the kubelet.

mod allocator;
mod chart;
mod churn;
mod cluster;
mod fleet;
mod pods;
mod release;
