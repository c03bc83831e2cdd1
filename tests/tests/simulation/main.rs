//! The simulations, a module for each topic. They are one binary, since linking is slow.
#![expect(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod access;
mod day_two;
mod deletion;
mod dns;
mod permissions;
mod pipeline;
mod planes;
mod private_networks;
mod tunnel;
mod upgrade;

use flaregate_tests::sandbox::Manifest;
use flaregate_tests::simulation::Simulation;

async fn apply(simulation: &mut Simulation, manifests: impl IntoIterator<Item = Manifest>) {
    simulation.cluster.apply(manifests);
    simulation.settle().await;
}

/// The changes that `plan` prints for the objects of one kind.
async fn planned(simulation: &Simulation, kind: &str) -> Vec<serde_json::Value> {
    let of_kind = simulation.plan().await.into_iter().filter(|object| object["kind"] == kind);
    of_kind.flat_map(|object| object["changes"].as_array().unwrap().clone()).collect()
}

async fn delete(simulation: &mut Simulation, kind: &str, name: &str) {
    simulation.cluster.delete(kind, name);
    simulation.settle().await;
}
