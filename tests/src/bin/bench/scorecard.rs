//! How figures are printed, and whether they met their targets.

use std::process::ExitCode;

#[derive(Default)]
pub struct Scorecard {
    misses: usize,
}

impl Scorecard {
    /// A figure that has no target.
    pub fn note(&self, what: &str, value: f64, unit: &str) {
        println!("  {what:<56}{value:>10.2} {unit}");
    }

    pub fn at_most(&mut self, what: &str, value: f64, unit: &str, limit: f64) {
        let met = value <= limit;
        self.misses += usize::from(!met);
        self.note(what, value, &format!("{unit:<5} target: at most {limit}, {}", if met { "met" } else { "MISSED" }));
    }

    pub fn finish(self) -> ExitCode {
        if cfg!(debug_assertions) {
            println!("\nThis is a debug build, to which the targets do not apply. Use `make bench`.");
        } else if self.misses > 0 {
            return ExitCode::FAILURE;
        }
        ExitCode::SUCCESS
    }
}
