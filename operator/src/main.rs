//! The `flaregate-operator` command.

use std::process::ExitCode;

use clap::Parser;
use flaregate_operator::app::{self, Cli};

// With the C library's allocator, a pass slows down as other objects' memory fragments the heap.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The work is I/O, and every further thread would cost an allocator arena.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.process.init();
    app::run(&cli).await.unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    })
}
