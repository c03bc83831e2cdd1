//! The `flaregate-operator` command.

use std::process::ExitCode;

use clap::Parser;
use flaregate_operator::cli::Cli;

// The work is I/O, and every further thread would cost an allocator arena.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.process.init();
    match flaregate_operator::serve::run(cli).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
