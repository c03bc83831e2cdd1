//! Tables that come from files: the operator's stored copy, and local manifests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, anyhow};
use flaregate_shared::manifest::{self, YamlDocument};
use flaregate_shared::proxy::{Source, Table};
use flaregate_shared::routing::{Binding, compile_local};
use flaregate_shared::{DecodeError, Kind, Object, Settings, Snapshot};
use tracing::{info, warn};

use crate::memory::sparingly;
use crate::state::State;

/// Looks for the copy until there is a table from anywhere. A volume that is optional may fill after the pod starts.
pub(crate) async fn await_stored_table(file: PathBuf, state: Arc<State>) {
    let mut last_complaint = String::new();
    while state.generation() == 0 {
        if let Err(error) = sparingly(|| load_stored_table(&file, &state)) {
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

/// A file that is not YAML stops the start. An object with a fault is reported, and costs the others nothing.
pub(crate) fn load_manifests(paths: &[PathBuf], state: &State) -> anyhow::Result<()> {
    let mut snapshot = Snapshot::new(Settings::local());
    let mut objects = Vec::new();
    for path in paths {
        for file in manifest::files(path).context("--manifests")? {
            let name = file.display();
            let text = fs::read(&file).with_context(|| format!("reading {name}"))?;
            manifest::read_each(&text, |document| objects.extend(decode(document, &file)))
                .map_err(|error| anyhow!("{name}:{}: {}", error.line, error.message))?;
        }
    }
    for object in &objects {
        snapshot.insert(object.clone());
    }
    for object in objects {
        report(&object, &snapshot);
    }
    let (table, left_out) = compile_local(&snapshot);
    for ((kind, name), fault) in left_out {
        warn!(%kind, %name, fault, "the route is not served");
    }
    drop(snapshot);
    let _ = state.install(table, Source::Manifests);
    Ok(())
}

fn decode(mut document: YamlDocument, file: &Path) -> Option<Object> {
    let text = |field| document.value.get(field).and_then(|value| value.as_str()).unwrap_or_default();
    let group = text("apiVersion").split_once('/').map_or("", |(group, _)| group);
    let Some(kind) = Kind::from_group_kind(group, text("kind")) else {
        if !document.value.is_null() {
            let place = format!("{}:{}", file.display(), document.locate("").0);
            info!(place, api_version = text("apiVersion"), kind = text("kind"), "skipping a kind that is not read");
        }
        return None;
    };
    manifest::place(kind, &mut document.value, "default");
    let complain = |error: &DecodeError| {
        let place = format!("{}:{}", file.display(), document.locate(&error.field).0);
        warn!(place, %kind, %error, "skipping an object that cannot be read");
    };
    Object::decode(kind, &document.value).inspect_err(complain).ok()
}

/// Says what a cluster would have said at admission or in a status.
fn report(object: &Object, snapshot: &Snapshot) {
    let Object::Route(route) = object else { return };
    let (kind, name) = (object.kind(), object.key());
    let binding = Binding::of(route, snapshot);
    if binding.attachments.is_empty() {
        warn!(%kind, %name, "none of the route's parentRefs names a Gateway in the manifests");
    }
    let rejections = binding.attachments.iter().flat_map(|attachment| {
        binding.accepted(attachment).err().into_iter().chain(binding.reference_faults(attachment))
    });
    let faults = rejections
        .map(|rejection| rejection.finding.to_string())
        .chain(route.faults_in_proxy().map(ToString::to_string));
    for fault in faults.collect::<BTreeSet<_>>() {
        warn!(%kind, %name, fault, "the route is not served as it is written");
    }
}
