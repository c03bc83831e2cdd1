//! `kubectl flaregate` against a sandbox.

use std::process::Command;

use serde_json::json;

use super::{NAMESPACE, OrPanic, Output, Sandbox, binary, fixture};

impl Sandbox {
    /// Runs `kubectl flaregate ARGS` as the administrator, with the stand-in as its Cloudflare.
    pub async fn plugin(&self, args: &[&str]) -> Output {
        self.plugin_with(args, "").await
    }

    /// The same, with `input` on its standard input.
    pub async fn plugin_with(&self, args: &[&str], input: &str) -> Output {
        Output::of(self.plugin_command(args), input).await.or_panic()
    }

    pub fn plugin_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.tools().kubectl);
        command.env("PATH", binary("kubectl-flaregate").or_panic().with_file_name(""));
        command.args(["flaregate", "--cloudflare-api-url", &self.cloudflare_url()]).args(args);
        command
    }

    /// Puts the pair that the webhook serves into its Secret. Only `doctor` reads that, as no kubelet mounts it here.
    pub async fn store_webhook_certificate(&self) {
        let (chain, key) = self.webhook_tls_files();
        let [chain, key] = [chain, key].map(|file| std::fs::read_to_string(file).or_panic());
        let secret = fixture::secret().name("flaregate-webhook-tls").namespace(NAMESPACE);
        self.apply(secret.set("/stringData", json!({"tls.crt": chain, "tls.key": key}))).await.ok();
    }
}
