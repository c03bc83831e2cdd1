//! What `check` prints.

use serde::Serialize;
use serde_json::Value;

use super::Format;
use super::input::Item;
use crate::fault::Fault;

#[derive(Default, Serialize)]
pub struct Report {
    /// How many objects the rules judged.
    pub(crate) checked: usize,
    /// The Gateways and routes that were not judged for want of their GatewayClass or Gateway.
    pub(crate) unplaced: Vec<Location>,
    findings: Vec<Located>,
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
struct Located {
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

    /// The object, to stand before a message.
    fn subject(&self) -> String {
        let (Some(kind), Some(name)) = (&self.kind, &self.name) else { return String::new() };
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        format!("{}: ", format!("{kind} {namespace}{name}").escape_debug())
    }

    /// In the form that editors and CI systems take from compilers.
    fn line(&self, level: &str, text: &str) -> String {
        format!("{}:{}: {level}: {}{text}\n", self.file, self.line, self.subject())
    }

    /// A workflow command of GitHub Actions. It knows a file by its path in the repository, without a leading `./`.
    fn annotation(&self, level: &str, text: &str) -> String {
        let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let file = data(self.file.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
        let level = if level == "note" { "notice" } else { level };
        format!("::{level} file={file},line={},title=flaregate::{}\n", self.line, data(&(self.subject() + text)))
    }
}

impl Report {
    pub(crate) fn add(&mut self, item: &Item, faults: impl Iterator<Item = Fault>) {
        let mut entries: Vec<_> =
            faults.map(|fault| Located { location: Location::of(item, &fault.field), fault }).collect();
        entries.sort_by_key(|entry| entry.location.line);
        self.findings.extend(entries);
    }

    pub fn refusals(&self) -> usize {
        self.findings.iter().filter(|entry| entry.fault.refuses()).count()
    }

    /// Whether every object was judged, and none has so much as a warning.
    pub fn is_spotless(&self) -> bool {
        self.findings.is_empty() && self.unplaced.is_empty()
    }

    pub fn render(&self, format: Format) -> serde_json::Result<String> {
        Ok(match format {
            Format::Text => self.lines(Location::line),
            Format::Github => self.lines(Location::annotation),
            Format::Json => serde_json::to_string_pretty(self)? + "\n",
        })
    }

    fn lines(&self, line: fn(&Location, &str, &str) -> String) -> String {
        let mut text = String::new();
        for Located { location, fault } in &self.findings {
            text += &line(location, if fault.refuses() { "error" } else { "warning" }, &fault.one_line());
        }
        for location in &self.unplaced {
            let is_ingress = location.kind.as_deref() == Some("Ingress");
            let missing = if is_ingress { "IngressClass" } else { "Gateway or GatewayClass" };
            text += &line(location, "note", &format!("not judged, as its {missing} is not among the files"));
        }
        let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
        let (errors, warnings) = (self.refusals(), self.findings.len() - self.refusals());
        let checked = count(self.checked, "object");
        text + &format!("{checked} checked: {}, {}\n", count(errors, "error"), count(warnings, "warning"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_file_name_or_a_message_can_end_an_annotation() {
        let location = Location { file: "./a,b::c\n.yaml".into(), line: 3, kind: None, namespace: None, name: None };
        assert_eq!(
            location.annotation("note", "100%\n::error::x"),
            "::notice file=a%2Cb%3A%3Ac%0A.yaml,line=3,title=flaregate::100%25%0A::error::x\n"
        );
    }
}
