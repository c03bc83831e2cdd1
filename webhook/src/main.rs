use std::process::ExitCode;

use clap::Parser;
use flaregate_webhook::cli::Cli;

fn main() -> ExitCode {
    Cli::parse().run()
}
