//! `check`: the webhook's verdicts on a set of files, as if they were all that a cluster holds.

mod identity;
mod input;
mod placeholder;
mod report;
mod schema;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::rules::Previous;
use flaregate_shared::{Key, Kind, Object, Settings, Snapshot, rules};
use kube::api::ObjectMeta;
use serde_json::json;

use crate::fault::Fault;
use crate::policy::{ObjectVersion, Policies, PolicyInput};
use input::{Defaulted, Item, Reader};
use placeholder::UnknownHostnames;
use report::Location;
pub use report::Report;

#[derive(clap::Args)]
pub struct Check {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// The manifests as they were before, so that objects found there are judged as updates; may be repeated
    #[arg(long, value_name = "PATH")]
    pub previous: Vec<PathBuf>,

    /// Manifests that the cluster holds already, which are looked up and not judged; may be repeated
    #[arg(long, value_name = "PATH")]
    pub context: Vec<PathBuf>,

    /// Namespace of the objects that name none
    #[arg(short, long, default_value = "default")]
    pub namespace: String,

    /// Form of the report
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    pub output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum Format {
    Text,
    Json,
    /// Annotations for a pull request, as GitHub Actions takes them
    Github,
}

impl Check {
    pub(crate) fn run(self, settings: Settings, policy_file: Option<&Path>) -> Result<ExitCode> {
        let report = self.report(settings, policy_file)?;
        match io::stdout().write_all(report.render(self.output)?.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("writing the report"),
            _ => Ok(if report.refusals() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        }
    }

    pub fn report(&self, settings: Settings, policy_file: Option<&Path>) -> Result<Report> {
        let mut reader = Reader::new(&self.namespace)?;
        let mut checker = Checker {
            policies: policy_file.map(load_policies).transpose()?.unwrap_or_default(),
            before: Snapshot::new(settings.clone()),
            snapshot: Snapshot::new(settings),
            previous: HashMap::new(),
        };
        let previous = reader.read(&self.previous, &|_| true)?.into_iter().filter_map(|item| item.defaulted);
        checker.previous.extend(previous.map(|old| ((old.object.kind(), old.object.key()), old)));
        let context = reader.read(&self.context, &|_| true)?;
        // A cluster may know fields that we do not, so only what cannot be used at all is an error.
        let mut unusable = context.iter().filter(|item| item.defaulted.is_none());
        if let Some((item, fault)) = unusable.find_map(|item| Some((item, item.faults.first()?))) {
            anyhow::bail!("--context {}:{}: {fault}", item.file, item.document.locate(&fault.field).0);
        }
        for defaulted in context.iter().filter_map(|item| item.defaulted.as_ref()).chain(checker.previous.values()) {
            checker.before.insert(defaulted.object.clone());
        }
        let items = reader.read(&self.paths, &|identity| checker.previous.contains_key(identity))?;
        let all = || context.iter().chain(&items).filter_map(|item| item.defaulted.as_ref());
        for defaulted in all() {
            checker.snapshot.insert(defaulted.object.clone());
        }

        let is_vague_grant = |defaulted: &Defaulted| {
            defaulted.object.kind() == Kind::ReferenceGrant && placeholder::anywhere(&defaulted.manifest)
        };
        Ok(checker.report(&items, all().any(is_vague_grant), &UnknownHostnames::among(all())))
    }
}

fn load_policies(path: &Path) -> Result<Policies> {
    let yaml = std::fs::read(path).with_context(|| format!("reading --policy-file {}", path.display()))?;
    let (policies, errors) = Policies::parse(&yaml);
    ensure!(errors.is_empty(), "--policy-file {}:\n{}", path.display(), errors.join("\n"));
    Ok(policies)
}

struct Checker {
    policies: Policies,
    snapshot: Snapshot,
    previous: HashMap<(Kind, Key), Defaulted>,
    /// The context and the previous manifests. A fault is old only if the old object had it among these.
    before: Snapshot,
}

impl Checker {
    fn report(&mut self, items: &[Item], grants_have_placeholders: bool, unknown: &UnknownHostnames) -> Report {
        let mut report = Report::default();
        for item in items {
            let mut faults = Vec::new();
            match item.defaulted.as_ref().filter(|defaulted| crate::is_judged(defaulted.object.kind())) {
                Some(defaulted) if self.snapshot.is_ours(&defaulted.object) => {
                    report.checked += 1;
                    faults = self.faults(defaulted);
                    faults.retain(|fault| !unknown.may_cause(fault, &defaulted.object, &self.snapshot));
                }
                Some(defaulted) if self.lacks_parents(&defaulted.object) => {
                    report.unplaced.push(Location::of(item, ""))
                }
                _ => {}
            }
            let faults = faults
                .into_iter()
                .filter(|fault| !item.faults.iter().any(|earlier| earlier.field == fault.field))
                .filter_map(|fault| placeholder::excuse(fault, &item.document, grants_have_placeholders));
            report.add(item, item.faults.iter().cloned().chain(faults));
        }
        report
    }

    fn faults(&mut self, new: &Defaulted) -> Vec<Fault> {
        let (kind, key) = (new.object.kind(), new.object.key());
        let old = self.previous.get(&(kind, key.clone()));
        // A cluster holds the old version during an update. Overlays may also define one object several times.
        let stored = old.filter(|old| old.manifest != new.manifest).unwrap_or(new);
        let displaced = self.snapshot.insert(stored.object.clone());
        let previous = old.map(|_| Previous { object: &stored.object, snapshot: &self.before, is_file: true });
        let findings = rules::review_after(&new.object, previous, &self.snapshot);
        if let Some(displaced) = displaced {
            self.snapshot.insert(displaced);
        }
        let mut faults: Vec<Fault> = findings.into_iter().map(Fault::from).collect();
        if self.policies.cover(kind) {
            let version = |defaulted: &Defaulted| {
                ObjectVersion::new(defaulted.manifest.clone(), &defaulted.object, &self.snapshot)
            };
            let request = json!({
                "kind": {"group": kind.group(), "version": kind.resource().version, "kind": kind.name()},
                "namespace": key.namespace,
                "name": key.name,
                "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
                "userInfo": {"username": "", "groups": []},
                "dryRun": true,
            });
            let namespace = ObjectMeta {
                name: Some(key.namespace.to_string()),
                labels: Some(self.snapshot.namespace_labels(&key.namespace)),
                ..self.snapshot.namespace(&key.namespace).cloned().unwrap_or_default()
            };
            let input = PolicyInput { kind, object: version(new), old: old.map(version), request, namespace };
            faults.extend(self.policies.judge(&input));
        }
        faults
    }

    /// Whether the files leave open whose object this is, as opposed to showing that it is another controller's.
    fn lacks_parents(&self, object: &Object) -> bool {
        let is_open =
            |gateway: Option<&Arc<Gateway>>| gateway.is_none_or(|it| self.snapshot.class(&it.class).is_none());
        match object {
            Object::Gateway(gateway) => is_open(Some(gateway)),
            Object::ListenerSet(set) => set.gateway.is_some() && is_open(self.snapshot.parent_of(set)),
            Object::Route(route) => route.parent_keys().any(|parent| match parent {
                (Kind::IngressClass, class) => self.snapshot.ingress_class_meant_by(class).is_none(),
                _ => is_open(self.snapshot.gateway_behind(parent)),
            }),
            _ => false,
        }
    }
}
