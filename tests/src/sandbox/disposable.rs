//! A cluster that someone else started, and has named as one that tests may wreck.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::process::{Process, Scope};
use super::wait::until_ready;
use super::{Cluster, Output, Port, Tools};

/// A loopback port that leads to a pod for as long as this lives.
pub struct Forward {
    _kubectl: Process,
    port: Port,
}

impl Forward {
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }
}

impl Cluster {
    /// The current context of `KUBECONFIG`, if `DISPOSABLE_CONTEXT` names it. kubectl and Helm are those on the `PATH`.
    pub(crate) async fn disposable() -> Result<Self> {
        flaregate_shared::runtime::install_crypto_provider();
        let (tools, scope) = (Tools::on_the_path(), Scope::new()?);
        // A copy with that context alone, which a `kubectl config use-context` during the run cannot redirect.
        let mut view = Command::new(&tools.kubectl);
        view.args(["config", "view", "--minify", "--flatten"]);
        let text = Output::of(view, "").await?.into_result()?;
        let kubeconfig = Kubeconfig::from_yaml(&text)?;
        let current = kubeconfig.current_context.as_deref().context("KUBECONFIG has no current context")?;
        require_named(current, std::env::var("DISPOSABLE_CONTEXT").ok().as_deref())?;

        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        let path = scope.write("kubeconfig", text)?;
        Self::attached(scope, tools, Client::try_from(config)?, path)
    }

    /// `kubectl port-forward` to a port of `target`, such as `service/web` or `pod/web-0`.
    pub async fn forward(&self, namespace: &str, target: &str, remote: u16) -> Result<Forward> {
        let port = Port::reserve()?;
        let (name, ports) =
            (format!("forward-{}", port.address().port()), format!("{}:{remote}", port.address().port()));
        let log = self.scope.log_file(&name);
        let forwardings = |log: &Path| std::fs::read_to_string(log).unwrap_or_default().matches("Forwarding").count();
        let earlier = forwardings(&log);
        let mut command = self.command(&self.tools().kubectl);
        command.args(["port-forward", "--address=127.0.0.1", "-n", namespace, target, &ports]);
        let kubectl = self.scope.spawn(&name, &mut command)?;
        let listening = async || (forwardings(&log) > earlier).then_some(()).context("it does not listen yet");
        until_ready("kubectl port-forward", &kubectl, listening).await.map_err(|error| self.scope.explain(error))?;
        Ok(Forward { _kubectl: kubectl, port })
    }
}

fn require_named(current: &str, named: Option<&str>) -> Result<()> {
    ensure!(
        named == Some(current),
        "these tests replace flaregate and its objects in the context {current:?}; if that cluster is disposable, set \
         DISPOSABLE_CONTEXT to its name"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_context_that_was_named_is_disposable() {
        assert!(require_named("kind-test", Some("kind-test")).is_ok());
        for named in [None, Some(""), Some("true"), Some("kind"), Some("kind-test-2")] {
            assert!(require_named("kind-test", named).unwrap_err().to_string().contains("DISPOSABLE_CONTEXT"));
        }
    }
}
