//! The command line, and the exit status.

mod complete;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use flaregate_operator::inspect::explain::Request;
use flaregate_operator::inspect::{State, overlay};

use crate::cluster::Connection;
use crate::commands::{Format, check, doctor, explain, plan, status};
use crate::terminal::{Progress, Style, clean};

const PROGRAM: &str = "kubectl-flaregate";
/// The command could not do its job, as opposed to having found a fault. clap exits with the same for a wrong flag.
const CANNOT_RUN: u8 = 2;
const AFTER_HELP: &str = "\
Examples:
  kubectl flaregate status -A
  kubectl flaregate explain https://shop.example.com/cart
  kubectl flaregate plan -f manifests/

Exit status: 0 if nothing is wrong, 1 if something is, 2 if the command could not run.";

/// Find out why a hostname does not work. No command changes anything.
#[derive(Debug, Parser)]
#[command(name = PROGRAM, bin_name = "kubectl flaregate", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Form of the report
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// Also exit with 1 for a warning, for something not looked at, and for a plan with changes
    #[arg(long, global = true)]
    strict: bool,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show each hostname's route, tunnel, DNS and login, and the first thing that is wrong
    Status,
    /// Follow a request from DNS to its endpoints, and show where it stops
    Explain {
        /// Such as https://app.example.com/admin; the scheme may be left out
        #[arg(value_name = "URL", value_parser = Request::parse)]
        request: Request,
    },
    /// Show what the operator would create, change and delete at Cloudflare
    Plan {
        /// Plan as if these manifests were applied: a file, a folder, or - for standard input
        #[arg(short = 'f', long = "filename", value_name = "PATH")]
        files: Vec<PathBuf>,
    },
    /// Judge manifests as the webhook would, with no cluster
    Check(Box<check::Args>),
    /// Check the CRDs, the operator, the webhook, and the tokens, zones, quotas and connectors
    Doctor,
    /// Print a script that completes kubectl-flaregate in a shell
    Completion { shell: Shell },
}

pub fn run(words: Vec<OsString>) -> ExitCode {
    let answer = match complete::request(&words) {
        Some(typed) => Ok((complete::answer(Cli::command(), &typed), true)),
        None => {
            let cli = Cli::parse_from(words);
            let worst_allowed = if cli.strict { State::Ok } else { State::Warning };
            cli.answer().map(|(text, state)| (text, state <= worst_allowed))
        }
    };
    let printed = answer.and_then(|(text, is_well)| match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("writing the report"),
        _ => Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    });
    printed.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {}", Vec::from_iter(describe(&error).lines().map(clean)).join("\n"));
        ExitCode::from(CANNOT_RUN)
    })
}

/// The error with its causes. Some errors quote their cause already.
fn describe(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    causes.fold(error.to_string(), |said, cause| if said.contains(&cause) { said } else { format!("{said}: {cause}") })
}

impl Cli {
    fn answer(self) -> Result<(String, State)> {
        let style = Style::new(io::stdout().is_terminal(), |name| std::env::var_os(name));
        match self.command {
            Command::Check(args) => check::run(*args, &self.connection, self.output, style),
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), PROGRAM, &mut script);
                // For bash, clap_complete spells a name with a hyphen in two ways, and then finds no subcommand.
                Ok((String::from_utf8(script)?.replace("kubectl__subcmd__flaregate", "kubectl__flaregate"), State::Ok))
            }
            _ => {
                ensure!(self.output != Format::Github, "-o github is only for check; use text or json");
                flaregate_shared::runtime::install_crypto_provider();
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.look(style))
            }
        }
    }

    async fn look(&self, style: Style) -> Result<(String, State)> {
        let (client, namespace) = self.connection.open().await?;
        // Before the cluster is read, so that a fault in them shows at once.
        let files = match &self.command {
            Command::Plan { files } => overlay::read(files, &namespace)?,
            _ => Vec::new(),
        };
        let progress = Progress::new();
        let cluster = self.connection.read((client, namespace), &progress).await?;
        let report = match &self.command {
            Command::Explain { request } => explain::run(&cluster, request, &progress, style).await?,
            Command::Plan { .. } => plan::run(&cluster, files, &progress, style).await?,
            Command::Doctor => doctor::run(&cluster, &progress, style).await,
            _ => status::run(&cluster, self.connection.all_namespaces, style).await?,
        };
        Ok(report.render(self.output, style))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_do_not_clash() {
        Cli::command().debug_assert();
    }

    #[test]
    fn kubectl_is_offered_commands_flags_and_values() {
        let offered = |line: &str| {
            let answer = complete::answer(Cli::command(), &Vec::from_iter(line.split(' ').map(str::to_owned)));
            Vec::from_iter(answer.lines().filter_map(|line| line.split('\t').next())).join(" ")
        };
        assert_eq!(offered("c"), "check completion :4");
        assert_eq!(offered("-n plan st"), "status :4");
        assert_eq!(offered("status --all"), "--all-namespaces :4");
        assert_eq!(offered("check --wi"), "--with :4");
        assert_eq!(offered("status -o j"), "json :4");
        assert_eq!(offered("completion z"), "zsh :4");
        assert_eq!([offered("plan -f "), offered("check a.yaml ")], [":0", ":0"]);
        assert_eq!(offered("explain "), ":4");
    }
}
