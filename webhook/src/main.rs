use std::process::ExitCode;

use clap::Parser;
use flaregate_webhook::cli::Cli;

// musl's allocator, which the image would get, has one lock for all threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    Cli::parse().run()
}
