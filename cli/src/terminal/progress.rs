//! One line on standard error that says what is being waited for.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// Work that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(300);
const FRAMES: &str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const ERASE: &str = "\r\x1b[K";

/// It shows nothing unless standard error is a terminal, and erases its line when dropped.
#[derive(Default)]
pub struct Progress(Option<(Sender<&'static str>, JoinHandle<()>)>);

impl Progress {
    pub fn new() -> Self {
        let can_erase = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        if can_erase { Self::on(io::stderr()) } else { Self::default() }
    }

    fn on(mut out: impl Write + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        let painter = thread::spawn(move || {
            let (started, mut task, mut is_shown) = (Instant::now(), None, false);
            for frame in FRAMES.chars().cycle() {
                match receiver.recv_timeout(TICK) {
                    Ok(next) => task = Some(next),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                if let Some(task) = task.filter(|_| started.elapsed() > QUIET) {
                    is_shown |= write!(out, "{ERASE}{frame} {task} ({} s)", started.elapsed().as_secs()).is_ok();
                }
            }
            if is_shown {
                let _ = write!(out, "{ERASE}");
            }
        });
        Self(Some((sender, painter)))
    }

    pub fn show(&self, task: &'static str) {
        self.0.iter().for_each(|(sender, _)| _ = sender.send(task));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, painter)) = self.0.take() {
            drop(sender);
            let _ = painter.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn long_work_is_shown_and_then_erased() {
        let (mut reader, writer) = io::pipe().unwrap();
        let progress = Progress::on(writer);
        progress.show("Asking Cloudflare");
        let mut first = [0];
        reader.read_exact(&mut first).unwrap();
        drop(progress);
        let rest = io::read_to_string(reader).unwrap();
        assert!(rest.contains("Asking Cloudflare (") && rest.ends_with(ERASE), "{rest:?}");
    }
}
