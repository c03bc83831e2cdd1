//! The commands. Each makes a [`Report`], and prints nothing itself.

pub mod check;
pub mod doctor;
pub mod explain;
pub mod plan;
pub mod status;

use flaregate_operator::inspect::State;
use serde_json::{Value, json};

use crate::terminal::{Style, clean};

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Json,
    /// Annotations for a pull request; only for check
    Github,
}

pub struct Report {
    pub text: String,
    /// An object.
    pub json: Value,
    /// The worst that was found.
    pub state: State,
    pub not_looked_at: Vec<String>,
}

impl Report {
    pub fn render(mut self, format: Format, style: Style) -> (String, State) {
        let state = self.state.max(if self.not_looked_at.is_empty() { State::Ok } else { State::Unknown });
        if format == Format::Json {
            if let Some(fields) = self.json.as_object_mut() {
                fields.insert("state".to_owned(), json!(state));
                fields.insert("notLookedAt".to_owned(), json!(self.not_looked_at));
            }
            return (format!("{:#}\n", self.json), state);
        }
        if !self.not_looked_at.is_empty() {
            self.text += &format!("\n{}\n", style.bold("Not looked at:"));
            self.text.extend(self.not_looked_at.iter().map(|note| format!("  - {}\n", clean(note))));
        }
        (self.text, state)
    }
}
