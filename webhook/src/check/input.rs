//! Which files are read, and the objects in them as an API server would hand them to the webhook.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use flaregate_shared::manifest::{self, YamlDocument};
use flaregate_shared::model::size::Size;
use flaregate_shared::{Key, Kind, Object};
use serde::Deserialize;
use serde_json::Value;

use super::identity::identify;
use super::schema::Schemas;
use crate::fault::Fault;
use crate::mutation;

const MAX_FILE_BYTES: u64 = 64 << 20;
const STDIN: &str = "<stdin>";
const LONG_AGO: &str = "1970-01-01T00:00:00Z";

/// Tells the objects that a cluster holds already. They are older than the others, which decides precedence.
type IsStored<'a> = dyn Fn(&(Kind, Key)) -> bool + 'a;

/// A document that is not foreign.
pub(crate) struct Item {
    pub file: String,
    pub document: YamlDocument,
    /// None if the document is too broken for the rules.
    pub defaulted: Option<Defaulted>,
    /// What the API server would say before it called the webhook.
    pub faults: Vec<Fault>,
}

/// An object after mutation and defaulting.
pub(crate) struct Defaulted {
    pub object: Object,
    pub manifest: Value,
}

pub(crate) struct Reader<'a> {
    schemas: Schemas,
    default_namespace: &'a str,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(default_namespace: &'a str) -> Result<Self> {
        Ok(Self { schemas: Schemas::new()?, default_namespace })
    }

    pub(crate) fn read(&mut self, paths: &[PathBuf], is_stored: &IsStored) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for path in paths {
            if path.as_os_str() == "-" {
                items.extend(self.read_stream(STDIN, io::stdin().lock(), is_stored)?);
                continue;
            }
            for file in manifest::files(path)? {
                let name = file.display().to_string();
                let stream = File::open(&file).with_context(|| format!("reading {name}"))?;
                items.extend(self.read_stream(&name, stream, is_stored)?);
            }
        }
        Ok(items)
    }

    fn read_stream(&mut self, file: &str, stream: impl Read, is_stored: &IsStored) -> Result<Vec<Item>> {
        let mut bytes = Vec::new();
        stream.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(|| format!("reading {file}"))?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{file} is larger than 64 MiB; split it");
        ensure!(file != STDIN || !bytes.trim_ascii().is_empty(), "{STDIN} is empty; did the command before it fail?");

        let item = |document, defaulted, faults| Item { file: file.to_owned(), document, defaulted, faults };
        let mut items = Vec::new();
        let outcome = manifest::read_each(&bytes, |document| match identify(&document.value) {
            Ok(None) => {}
            Ok(Some(kind)) => {
                let (defaulted, faults) = self.prepare(kind, document.value.clone(), is_stored);
                items.push(item(document, defaulted, faults));
            }
            Err(fault) => items.push(item(document, None, vec![*fault])),
        });
        if let Err(error) = outcome {
            let fault = Fault { rule: "syntax".to_owned(), problem: error.message, ..Fault::default() };
            items.push(item(YamlDocument::empty(error.line), None, vec![fault]));
        }
        Ok(items)
    }

    fn prepare(&mut self, kind: Kind, mut manifest: Value, is_stored: &IsStored) -> (Option<Defaulted>, Vec<Fault>) {
        manifest::place(kind, &mut manifest, self.default_namespace);
        if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
            let text = |field| metadata.get(field).and_then(Value::as_str).unwrap_or_default();
            if is_stored(&(kind, Key::new(text("namespace"), text("name")))) && text("creationTimestamp").is_empty() {
                metadata.insert("creationTimestamp".to_owned(), LONG_AGO.into());
            }
        }
        let patch = mutation::additions(kind, &manifest);
        if let Err(error) = json_patch::patch(&mut manifest, &patch) {
            return (None, vec![Fault::schema("", error.to_string(), "")]);
        }
        let mut faults = self.schemas.apply(kind, &mut manifest);
        let size = Size::deserialize(&manifest["spec"]).unwrap_or_default();
        if let Some(excess) = size.fault("spec").filter(|_| kind.is_custom()) {
            return (None, vec![excess.into()]);
        }
        match Object::decode(kind, &manifest) {
            Ok(object) => (Some(Defaulted { object, manifest }), faults),
            Err(error) => {
                // The schema has usually said the same, and better.
                if faults.is_empty() && !super::placeholder::anywhere(&manifest) {
                    faults.push(error.into());
                }
                (None, faults)
            }
        }
    }
}
