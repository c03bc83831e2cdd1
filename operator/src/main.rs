//! The `flaregate-operator` command.

use std::process::ExitCode;

use clap::Parser;
use flaregate_operator::cli::{Cli, Command};
use flaregate_operator::inspect::{explain, plan};
use flaregate_operator::serve;

// With the C library's allocator, a pass slows down as other objects' memory fragments the heap.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The work is I/O, and every further thread would cost an allocator arena.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.process.init();
    let outcome = match &cli.command {
        Some(Command::Plan(args)) => plan::run(&cli, args).await,
        Some(Command::Explain(args)) => explain::run(&cli, args).await,
        None => serve::run(cli).await.map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    })
}
