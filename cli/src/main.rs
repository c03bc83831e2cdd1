//! The `kubectl flaregate` command.

fn main() -> std::process::ExitCode {
    flaregate_cli::app::run(std::env::args_os().collect())
}
