//! A page of the manual, as something to follow: its files are saved and its commands are run as they stand there.
//!
//! A YAML block whose first line is `# NAME` is the file of that name.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Context;
use flaregate_tests::sandbox::{Cluster, Manifest, Output, Sandbox, repository};
use serde_json::Value;

use crate::docs::blocks;

/// A line of a shell block that starts otherwise continues the command before it.
const PROGRAMS: [&str; 7] = ["kubectl ", "helm ", "curl ", "ssh ", "cloudflared ", "flaregate-operator ", "for "];
const PLUGIN: &str = "kubectl flaregate ";

pub struct Page {
    path: String,
    text: String,
    /// The YAML blocks that no test has asked for yet.
    unused: RefCell<BTreeSet<String>>,
}

impl Page {
    pub fn read(path: &str) -> Self {
        Self::new(path, fs::read_to_string(repository(path)).unwrap())
    }

    pub fn guide(name: &str) -> Self {
        Self::read(&format!("docs/guides/{name}.md"))
    }

    fn new(path: &str, text: String) -> Self {
        Self { path: path.to_owned(), unused: RefCell::new(blocks(&text, "yaml").into_iter().collect()), text }
    }

    /// Puts a value of the reader's own in place of the page's example.
    pub fn fill_in(&mut self, example: &str, value: &str) {
        assert!(self.text.contains(example), "{} lacks {example}", self.path);
        self.text = self.text.replace(example, value);
        self.unused.replace_with(|unused| unused.iter().map(|block| block.replace(example, value)).collect());
    }

    pub fn assert_all_yaml_was_used(&self) {
        let unused = self.unused.borrow();
        assert!(unused.is_empty(), "the test of {} leaves out {unused:#?}", self.path);
    }

    /// The first YAML block that holds `part`.
    pub fn yaml(&self, part: &str) -> String {
        let found = blocks(&self.text, "yaml").into_iter().find(|block| block.contains(part));
        let block = found.with_context(|| format!("{} has no YAML with {part:?}", self.path)).unwrap();
        self.unused.borrow_mut().remove(&block);
        block
    }

    pub fn file(&self, name: &str) -> String {
        self.yaml(&format!("# {name}\n"))
    }

    pub fn manifests(&self, name: &str) -> Vec<Manifest> {
        serde_saphyr::from_multiple(&self.file(name)).unwrap().into_iter().map(Manifest).collect()
    }

    /// The file whose name ends in `values.yaml`.
    pub fn values(&self) -> Value {
        serde_saphyr::from_str(&self.yaml("values.yaml\n")).unwrap()
    }

    /// The first command that holds `part`.
    pub fn command(&self, part: &str) -> String {
        self.example(part).0
    }

    /// What the page says that the command with `part` prints.
    pub fn output(&self, part: &str) -> String {
        self.example(part).1
    }

    fn example(&self, part: &str) -> (String, String) {
        let mut examples: Vec<(String, String)> = Vec::new();
        for line in blocks(&self.text, "sh").concat().lines() {
            match examples.last_mut() {
                Some((command, _)) if !PROGRAMS.iter().any(|it| line.starts_with(it)) => command.extend(["\n", line]),
                _ => examples.push((line.to_owned(), String::new())),
            }
        }
        for session in blocks(&self.text, "console") {
            let (command, output) = session.trim_start_matches("$ ").split_once('\n').unwrap();
            examples.push((command.to_owned(), output.to_owned()));
        }
        let found = examples.into_iter().find(|(command, _)| command.contains(part));
        found.with_context(|| format!("{} has no command with {part:?}", self.path)).unwrap()
    }

    /// Runs the kubectl command that holds `part`, with the files that it names.
    pub async fn run(&self, sandbox: &Sandbox, part: &str) -> Output {
        self.run_with(sandbox, sandbox.kubeconfig(), part).await
    }

    pub async fn run_with(&self, sandbox: &Sandbox, kubeconfig: &Path, part: &str) -> Output {
        let command = self.command(part);
        self.save_files(sandbox, &command);
        // Only the sandbox's own way to run the plugin keeps it from the live API.
        if let Some(args) = command.strip_prefix(PLUGIN) {
            let located = |word: &str| match sandbox.folder().join(word) {
                path if path.exists() && (word.ends_with('/') || word.contains('.')) => path.display().to_string(),
                _ => word.to_owned(),
            };
            let args = Vec::from_iter(args.split_whitespace().take_while(|word| *word != "#").map(located));
            return sandbox.plugin(&Vec::from_iter(args.iter().map(String::as_str))).await;
        }
        assert!(command.starts_with("kubectl ") || command.starts_with("for "), "{command} would leave the sandbox");
        shell(sandbox, kubeconfig, &command).await
    }

    fn save_files(&self, cluster: &Cluster, command: &str) {
        for block in blocks(&self.text, "yaml") {
            let Some(name) = block.lines().next().and_then(|line| line.strip_prefix("# ")) else { continue };
            if command.split_whitespace().any(|word| word == name || word.ends_with('/') && name.starts_with(word)) {
                cluster.write_file(name, self.file(name));
            }
        }
    }
}

/// Runs shell in the cluster's folder, with its kubectl.
pub async fn shell(cluster: &Cluster, kubeconfig: &Path, script: &str) -> Output {
    let mut command = cluster.command(Path::new("/bin/sh"));
    command.current_dir(cluster.folder()).env("KUBECONFIG", kubeconfig).env("KUBECTL", &cluster.tools().kubectl);
    command.arg("-ec").arg(format!("kubectl() {{ \"$KUBECTL\" \"$@\"; }}\n{script}"));
    Output::of(command, "").await.unwrap()
}
