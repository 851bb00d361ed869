//! Tests the lookup scheduler in process, with a simulated registry and a paused clock.

mod fairness;
mod proxy;
mod refresh;
mod registry;
mod throughput;
