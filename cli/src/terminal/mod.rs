//! How reports look: colour, tables and the lines of an outcome.

mod progress;

use std::ffi::OsString;

use flaregate_operator::inspect::{Outcome, State};
pub use progress::Progress;

const GAP: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    has_colour: bool,
}

/// A table's cell, and the state that colours it.
pub type Cell = (String, Option<State>);

impl Style {
    pub fn new(is_terminal: bool, variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let is_declined = variable("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { has_colour: is_terminal && !is_declined && variable("TERM").is_none_or(|name| name != "dumb") }
    }

    pub fn paint(self, state: State, text: &str) -> String {
        let code = match state {
            State::Ok => "32",
            State::Unknown => "2",
            State::Warning => "33",
            State::Failed => "31",
        };
        self.wrap(code, text)
    }

    pub fn bold(self, text: &str) -> String {
        self.wrap("1", text)
    }

    fn wrap(self, code: &str, text: &str) -> String {
        if self.has_colour { format!("\x1b[{code}m{}\x1b[0m", clean(text)) } else { clean(text) }
    }

    pub fn mark(self, state: State) -> String {
        let mark = match state {
            State::Ok => "✓",
            State::Unknown => "?",
            State::Warning => "!",
            State::Failed => "✗",
        };
        self.paint(state, mark)
    }

    /// What was found after `lead`, and under it the fix after `indent`.
    pub fn outcome(self, lead: &str, indent: &str, Outcome { found, fix, .. }: &Outcome) -> String {
        let fix = fix.as_ref().map(|fix| format!("{indent}{} {}\n", self.bold("Fix:"), clean(fix)));
        format!("{lead}{}\n{}", clean(found), fix.unwrap_or_default())
    }

    /// Columns as kubectl sets them.
    pub fn table(self, header: &[&str], rows: Vec<Vec<Cell>>) -> String {
        let header = Vec::from_iter(header.iter().map(|title| ((*title).to_owned(), None)));
        let rows = Vec::from_iter([header].into_iter().chain(rows));
        let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.0.chars().count())).max();
        let widths = Vec::from_iter((0..).map_while(width));
        let lines = rows.iter().map(|row| {
            let cells = row.iter().zip(&widths).map(|((text, state), width)| {
                let padding = " ".repeat(width + GAP - text.chars().count());
                state.map_or_else(|| clean(text), |state| self.paint(state, text)) + &padding
            });
            cells.collect::<String>().trim_end().to_owned() + "\n"
        });
        lines.collect()
    }
}

/// Other tenants wrote some of what is shown, and must not steer the reader's terminal.
pub fn clean(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Such as "1 hostname" or "2 hostnames".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_needs_a_terminal_that_has_not_declined_it() {
        let has_colour = |is_terminal, name: &str, value: &str| {
            Style::new(is_terminal, |asked| (asked == name).then(|| value.into())).has_colour
        };
        assert!(has_colour(true, "TERM", "xterm") && has_colour(true, "NO_COLOR", ""));
        assert!(!has_colour(false, "TERM", "xterm"));
        assert!(!has_colour(true, "NO_COLOR", "1") && !has_colour(true, "TERM", "dumb"));
    }

    #[test]
    fn columns_line_up_whatever_their_colour_and_no_cell_steers_the_terminal() {
        let rows = || vec![vec![("né\x1b[2J".to_owned(), Some(State::Failed)), ("x".to_owned(), None)]];
        assert_eq!(Style::default().table(&["A", "B"], rows()), "A        B\nné [2J   x\n");
        assert_eq!(Style { has_colour: true }.table(&["A", "B"], rows()), "A        B\n\x1b[31mné [2J\x1b[0m   x\n");
    }
}
