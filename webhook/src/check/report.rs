//! What `check` prints.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::input::Item;
use crate::fault::Fault;

#[derive(Default, Serialize)]
pub(crate) struct Report {
    /// How many objects the rules judged.
    pub checked: usize,
    /// The Gateways and routes that were not judged for want of their GatewayClass or Gateway.
    pub unplaced: Vec<Location>,
    findings: Vec<Entry>,
}

#[derive(Serialize)]
pub(crate) struct Location {
    file: String,
    line: u64,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    location: Location,
    #[serde(flatten)]
    fault: Fault,
}

impl Location {
    pub(crate) fn of(item: &Item, field: &str) -> Self {
        let manifest = item.defaulted.as_ref().map_or(&item.document.value, |defaulted| &defaulted.manifest);
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        Self {
            file: item.file.clone(),
            line: item.document.locate(field).0,
            kind: text("/kind"),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, level: &str, text: impl fmt::Display) -> fmt::Result {
        write!(f, "{}:{}: {level}: ", self.file, self.line)?;
        if let (Some(kind), Some(name)) = (&self.kind, &self.name) {
            let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
            write!(f, "{}: ", format!("{kind} {namespace}{name}").escape_debug())?;
        }
        writeln!(f, "{text}")
    }
}

impl Report {
    pub(crate) fn add(&mut self, item: &Item, faults: impl Iterator<Item = Fault>) {
        let mut entries: Vec<_> =
            faults.map(|fault| Entry { location: Location::of(item, &fault.field), fault }).collect();
        entries.sort_by_key(|entry| entry.location.line);
        self.findings.extend(entries);
    }

    pub(crate) fn refusals(&self) -> usize {
        self.findings.iter().filter(|entry| entry.fault.refuses()).count()
    }
}

/// A line for each finding, in the form that editors and CI systems take from compilers.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Entry { location, fault } in &self.findings {
            location.write(f, if fault.refuses() { "error" } else { "warning" }, fault.one_line())?;
        }
        for location in &self.unplaced {
            let is_ingress = location.kind.as_deref() == Some("Ingress");
            let missing = if is_ingress { "IngressClass" } else { "Gateway or GatewayClass" };
            location.write(f, "note", format!("not judged, as its {missing} is not among the files"))?;
        }
        let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
        let (errors, warnings) = (self.refusals(), self.findings.len() - self.refusals());
        let checked = count(self.checked, "object");
        writeln!(f, "{checked} checked: {}, {}", count(errors, "error"), count(warnings, "warning"))
    }
}
