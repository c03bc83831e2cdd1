//! The manual's manifests are admitted, and its links and lists are true.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use flaregate_shared::model::annotations::{KNOWN, PREFIX};
use flaregate_tests::sandbox::{Manifest, Output, Sandbox, binary, fixture, repository};
use regex::Regex;
use serde_json::Value;

use crate::guides::FOLLOWED;

pub fn files(folder: &str) -> BTreeSet<PathBuf> {
    fs::read_dir(repository(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn manual() -> impl Iterator<Item = PathBuf> {
    ["guides", "concepts", "reference", "contributing"].into_iter().flat_map(|part| files(&format!("docs/{part}")))
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    [repository("README.md")].into_iter().chain(manual()).map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

/// A page's fenced blocks of one language, without the indentation that they have in a list.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let fenced = Regex::new(&format!(r"(?ms)^( *)```{language}\n(.*?)^ *```$")).unwrap();
    let outdented = |found: regex::Captures| {
        found[2].split_inclusive('\n').map(|line| line.strip_prefix(&found[1]).unwrap_or(line)).collect()
    };
    fenced.captures_iter(page).map(outdented).collect()
}

/// The Kubernetes objects in a page's YAML blocks. A block without `apiVersion` is an excerpt.
fn manifests(page: &str) -> Vec<Manifest> {
    let parse = |block: String| serde_saphyr::from_multiple::<Value>(&block).unwrap();
    let documents = blocks(page, "yaml").into_iter().flat_map(parse);
    documents.filter(|document| document.get("apiVersion").is_some()).map(Manifest).collect()
}

/// The guides have tests of their own, which also check the result.
#[tokio::test]
async fn every_manifest_in_the_docs_and_examples_is_admitted() {
    let sandbox = Sandbox::builder().quickstart().without_operator().start().await;
    // The values files beside these are the policy tests' to try.
    for folder in [repository("examples")].into_iter().chain(files("examples")) {
        if folder.is_dir() && !folder.ends_with("values") {
            sandbox.kubectl(&["apply", "--filename", folder.to_str().unwrap()]).await.ok();
        }
    }
    let mut applied = 0;
    for (path, page) in pages().filter(|(path, _)| !FOLLOWED.iter().any(|followed| *path == repository(followed))) {
        let manifests = manifests(&page);
        let namespaces: BTreeSet<&str> =
            manifests.iter().filter_map(|found| found.0["metadata"]["namespace"].as_str()).collect();
        let all: Vec<Manifest> = namespaces.into_iter().map(fixture::namespace).chain(manifests.clone()).collect();
        if !all.is_empty() {
            let output = sandbox.apply(all).await;
            assert!(output.success, "{}: {output}", path.display());
            applied += manifests.len();
        }
    }
    assert!(applied >= 5, "only {applied} manifests were found");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#\[]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = fs::read_to_string(&target).unwrap();
                // A YAML block starts with its file's name, which looks like a heading.
                let prose = text.split("```").step_by(2).flat_map(str::lines);
                prose.filter(|line| line.starts_with('#')).any(|heading| anchor(heading) == wanted.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{} links to {}", path.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    for page in manual() {
        let page = page.strip_prefix(repository("")).unwrap().display();
        assert!(readme.contains(&format!("({page})")), "the README omits {page}");
    }
}

#[tokio::test]
async fn every_annotation_and_operator_flag_is_documented() {
    let page = fs::read_to_string(repository("docs/reference/annotations.md")).unwrap();
    for annotation in KNOWN {
        assert!(page.contains(&format!("| `{}` |", &annotation.key[PREFIX.len()..])), "{} is missing", annotation.key);
    }
    let mut command = std::process::Command::new(binary("flaregate-operator").unwrap());
    command.arg("--help");
    let help = Output::of(command, "").await.unwrap().into_result().unwrap();
    let page = fs::read_to_string(repository("docs/reference/operator.md")).unwrap();
    let flags: Vec<&str> = Regex::new(r"(?m)^ {6}(--[a-z-]+)")
        .unwrap()
        .captures_iter(&help)
        .map(|found| found.get(1).unwrap().as_str())
        .collect();
    assert!(flags.len() > 10, "{help}");
    for flag in flags {
        assert!(page.contains(&format!("`{flag}`")), "{flag} is missing");
    }
}
