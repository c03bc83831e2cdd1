//! Tables that come from files: the operator's stored copy, and local manifests.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Context;
use flaregate_shared::proxy::{Source, Table};
use tracing::warn;

use crate::state::State;

/// Looks for the copy until there is a table from anywhere. A volume that is optional may fill after the pod starts.
pub async fn await_stored_table(file: PathBuf, state: Arc<State>) {
    let mut last_complaint = String::new();
    while state.generation() == 0 {
        if let Err(error) = load_stored_table(&file, &state) {
            let complaint = format!("{error:#}");
            if complaint != last_complaint {
                warn!(file = %file.display(), error = complaint, "the stored table cannot be used; waiting for a push");
                last_complaint = complaint;
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn load_stored_table(file: &Path, state: &State) -> anyhow::Result<()> {
    let packed = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        read => read?,
    };
    let table = Table::decode(&packed, state.token.as_ref().context("there is no token")?)?;
    // A push that came first is newer.
    let _ = state.install(table, Source::Stored);
    Ok(())
}

pub fn load_manifests(_paths: &[PathBuf], _state: &State) -> anyhow::Result<()> {
    anyhow::bail!("this build cannot read manifests")
}
