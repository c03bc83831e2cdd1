use clap::Parser;
use flaregate_proxy::Cli;

fn main() -> anyhow::Result<()> {
    Cli::parse().run()
}
