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
    // A pass frees megabytes, which the allocator would otherwise keep for a second beside the next one's.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    let cli = Cli::parse();
    cli.process.init();
    app::run(&cli).await.unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    })
}
