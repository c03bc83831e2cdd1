//! A plan as people and scripts read it.

use std::fmt;

use serde::Serialize;
use serde_json::Value;
use similar::{Algorithm, ChangeTag};

use crate::control::{Action, Change, Summary};

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Json,
}

/// The objects about which there is something to say.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub objects: Vec<Section>,
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub kind: &'static str,
    /// `namespace/name`.
    pub name: String,
    #[serde(flatten)]
    pub summary: Summary,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Section { kind, name, summary } in &self.objects {
            writeln!(f, "{kind} {name}")?;
            if summary.paused {
                let then = if summary.held.is_empty() { "" } else { ". Resuming would make these changes:" };
                writeln!(f, "  = paused, so nothing is written{then}")?;
            }
            summary.changes.iter().chain(&summary.held).try_for_each(|change| write_change(f, change))?;
            summary.problems.iter().try_for_each(|problem| writeln!(f, "  ! {problem}"))?;
            summary.error.iter().try_for_each(|error| writeln!(f, "  ? cannot plan: {error}"))?;
            writeln!(f)?;
        }
        let changes = || self.objects.iter().flat_map(|section| &section.summary.changes);
        let count = |wanted: char| changes().filter(|change| sign(change.action) == wanted).count();
        write!(f, "{} to create, {} to change, {} to delete.", count('+'), count('~'), count('-'))?;
        match self.objects.iter().filter(|section| section.summary.paused).count() {
            0 => {}
            paused => write!(f, " {paused} paused, and not counted.")?,
        }
        match self.objects.iter().filter(|section| section.summary.error.is_some()).count() {
            0 => Ok(()),
            failed => write!(f, " The plan is incomplete: {failed} could not be planned."),
        }
    }
}

fn sign(action: Action) -> char {
    match action {
        Action::Create => '+',
        Action::Update | Action::Renew | Action::Rotate => '~',
        Action::Delete => '-',
    }
}

fn write_change(f: &mut fmt::Formatter<'_>, change: &Change) -> fmt::Result {
    let how = match change.action {
        Action::Renew => " (renewed)",
        Action::Rotate => " (gets a new secret)",
        _ => "",
    };
    let withdrawal = if change.needs_withdrawal { " (Access-required routes answer 503 meanwhile)" } else { "" };
    writeln!(f, "  {} {} {}{how}{withdrawal}", sign(change.action), change.kind, change.name)?;
    let [before, after] = [&change.before, &change.after].map(|side| side.as_ref().map(lines).unwrap_or_default());
    for operation in similar::capture_diff_slices(Algorithm::Myers, &before, &after) {
        for line in operation.iter_changes(&before, &after).filter(|line| line.tag() != ChangeTag::Equal) {
            writeln!(f, "      {} {}", line.tag(), line.value())?;
        }
    }
    Ok(())
}

/// A line for each field, and for each ingress rule, so that a diff shows just what changes.
fn lines(value: &Value) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null());
    let lines = fields.flat_map(|(name, field)| match field {
        Value::Array(rules) if name == "ingress" => rules.iter().map(describe_rule).collect(),
        Value::String(text) => vec![format!("{name}: {}", text.escape_debug())],
        _ => vec![format!("{name}: {field}")],
    });
    lines.collect()
}

pub fn describe_rule(rule: &Value) -> String {
    let text = |name: &str| rule.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    let path = text("path").map(|path| format!(" {}", path.replace(char::is_control, "\u{fffd}"))).unwrap_or_default();
    let origin = rule.get("originRequest").filter(|origin| origin.as_object().is_some_and(|fields| !fields.is_empty()));
    let origin = origin.map(|origin| format!(" {origin}")).unwrap_or_default();
    format!("{}{path} -> {}{origin}", text("hostname").unwrap_or("*"), text("service").unwrap_or_default())
}
