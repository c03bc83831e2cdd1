use clap::Parser;
use flaregate_proxy::Cli;

// musl's allocator, which the image would get, has one lock for all workers.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    Cli::parse().run()
}
