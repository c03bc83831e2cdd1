//! Child processes and scratch files that cannot outlive their sandbox, however it ends.

use std::fmt::Write;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

/// Waits for the end of its input, which comes even if we are killed, and then kills its process group. It ignores
/// the hangup that an orphaned group gets when one of its members is paused.
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1"; kill -KILL 0"#;

/// A scratch folder and a process group.
pub struct Scope {
    watchdog: Child,
    logs: Mutex<Vec<PathBuf>>,
    folder: TempDir,
}

impl Scope {
    pub fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("flaregate-sandbox-")?;
        let mut shell = Command::new("sh");
        shell.args(["-c", WATCHDOG, "sh"]).arg(folder.path()).process_group(0);
        let watchdog = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { watchdog, logs: Mutex::default(), folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in one step, as a kubelet does, so that no reader sees half of it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.folder()))?;
        let draft = path.with_added_extension("new");
        fs::write(&draft, content)?;
        fs::rename(draft, &path)?;
        Ok(path)
    }

    /// A command in the group. It sees none of the user's clusters, proxies or settings.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder()).env("TMPDIR", self.folder());
        command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "RUST_BACKTRACE"));
        // The Go programs here are short-lived, and start sooner if they collect garbage less often.
        command.env("GOGC", "400").process_group(self.watchdog.id().cast_signed());
        command
    }

    /// Starts a server, whose output is appended to the log called `name`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let path = self.log_file(name);
        if !path.exists() {
            self.logs.lock().push(path.clone());
        }
        let log = File::options().create(true).append(true).open(path)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        Ok(Process(Mutex::new(child.with_context(|| format!("starting {name}"))?)))
    }

    pub fn log_file(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.log"))
    }

    /// Adds the logs to an error, which is about to remove them.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow::anyhow!("{error:#}\n{}", self.log_tails().trim_end())
    }

    /// The end of each log: `SANDBOX_LOG_LINES` lines of ours and of cloudflared, and a few of the others.
    fn log_tails(&self) -> String {
        let wanted = std::env::var("SANDBOX_LOG_LINES").ok().and_then(|lines| lines.parse().ok());
        let mut tails = String::new();
        for path in self.logs.lock().iter() {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let is_ours =
                name.starts_with("flaregate") || ["cloudflared", "proxy"].iter().any(|end| name.ends_with(end));
            let count = wanted.unwrap_or(if is_ours { 40 } else { 5 });
            let log = fs::read_to_string(path).unwrap_or_default();
            let lines: Vec<&str> = log.lines().collect();
            let _ = writeln!(tails, "---- {name} ----\n{}", lines[lines.len().saturating_sub(count)..].join("\n"));
        }
        tails
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log_tails());
        }
        let _ = kill_process_group(Pid::from_child(&self.watchdog), Signal::KILL);
        let _ = self.watchdog.wait();
    }
}

/// A server, which is killed when this is dropped.
pub struct Process(Mutex<Child>);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.lock().id()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.0.lock().try_wait().ok().flatten()
    }

    /// Does nothing once the process has ended, since its id may then be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.0.lock();
        if let Ok(None) = child.try_wait() {
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.0.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::sandbox::eventually;

    #[tokio::test]
    async fn the_owners_death_ends_even_a_paused_process_and_removes_the_folder() {
        let mut scope = Scope::new().unwrap();
        let sleeper = scope.spawn("sleep", scope.command("sleep".as_ref()).arg("600")).unwrap();
        sleeper.signal(Signal::STOP);

        // This is all that the watchdog sees of our death.
        drop(scope.watchdog.stdin.take());

        let status = eventually("the process to end", async || sleeper.exit_status().context("it runs")).await;
        assert_eq!(status.signal(), Some(Signal::KILL.as_raw()));
        assert!(!scope.folder().exists());
    }
}
