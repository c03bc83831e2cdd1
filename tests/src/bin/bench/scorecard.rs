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
        self.judge(what, value, unit, value <= limit, &format!("at most {limit}"));
    }

    pub fn at_least(&mut self, what: &str, value: f64, unit: &str, limit: f64) {
        self.judge(what, value, unit, value >= limit, &format!("at least {limit}"));
    }

    fn judge(&mut self, what: &str, value: f64, unit: &str, met: bool, target: &str) {
        self.misses += usize::from(!met);
        self.note(what, value, &format!("{unit:<5} target: {target}, {}", if met { "met" } else { "MISSED" }));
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
