//! The simulations, a module for each topic. They are one binary, since linking is slow.
#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod access;
mod dns;
mod planes;
mod tunnel;
mod upgrade;

use flaregate_tests::sandbox::Manifest;
use flaregate_tests::simulation::Simulation;

async fn apply(simulation: &mut Simulation, manifests: impl IntoIterator<Item = Manifest>) {
    simulation.cluster.apply(manifests);
    simulation.settle().await;
}

async fn delete(simulation: &mut Simulation, kind: &str, name: &str) {
    simulation.cluster.delete(kind, name);
    simulation.settle().await;
}
