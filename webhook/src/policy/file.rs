//! Which policies are in force: those of the last version of the file that loaded without a fault.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tracing::{error, info};

use super::Policies;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct PolicyFile {
    path: PathBuf,
    /// What the last read gave, so that each version is compiled and reported once.
    seen: Option<Result<Vec<u8>, String>>,
    in_force: watch::Sender<Arc<Policies>>,
    broken: Gauge,
}

impl PolicyFile {
    /// A broken file does not stop the server, which would block every apply: it starts with the policies that compile.
    pub(crate) fn open(path: PathBuf, broken: Gauge) -> Self {
        let mut file = Self { path, seen: None, in_force: watch::Sender::default(), broken };
        file.reload();
        file
    }

    pub(crate) fn policies(&self) -> watch::Receiver<Arc<Policies>> {
        self.in_force.subscribe()
    }

    pub(crate) async fn follow_changes(mut self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            tokio::task::block_in_place(|| self.reload());
        }
    }

    fn reload(&mut self) {
        let content = std::fs::read(&self.path).map_err(|error| error.to_string());
        if self.seen.as_ref() == Some(&content) {
            return;
        }
        let (policies, errors) = match &content {
            Ok(yaml) => Policies::parse(yaml),
            Err(error) => (Policies::default(), vec![error.clone()]),
        };
        for error in &errors {
            error!(file = %self.path.display(), error, "the policy file does not load");
        }
        if errors.is_empty() || self.seen.is_none() {
            info!(count = policies.policies.len(), "policies are in force");
            self.in_force.send_replace(Arc::new(policies));
        }
        self.broken.set(i64::from(!errors.is_empty()));
        self.seen = Some(content);
    }
}

#[cfg(test)]
mod tests {
    use flaregate_shared::Kind;

    use super::*;

    #[test]
    fn a_broken_file_gives_its_good_policies_only_when_there_is_no_earlier_set() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let write = |good_kind: &str, second: &str| {
            let yaml = format!(
                "policies:
                - {{name: a, kinds: [{good_kind}], expression: 'true', message: m}}
                - {{name: b, kinds: [CloudflareDNS], expression: '{second}', message: m}}"
            );
            std::fs::write(&path, yaml).unwrap();
        };
        let state = |file: &PolicyFile| (file.policies().borrow().cover(Kind::Gateway), file.broken.get());

        write("Gateway", "1 +");
        let mut file = PolicyFile::open(path.to_path_buf(), Gauge::default());
        assert_eq!(state(&file), (true, 1));

        write("HTTPRoute", "1 +");
        file.reload();
        assert_eq!(state(&file), (true, 1));

        write("HTTPRoute", "true");
        file.reload();
        assert_eq!(state(&file), (false, 0));
    }
}
