//! Which requests an application's `host/path` covers, and which of several applications decides.

use super::{App, apps::public_uri};

#[derive(PartialEq, Eq)]
pub(super) struct Uri<'a> {
    /// In lower-case ASCII.
    pub host: String,
    /// Empty, or with a slash at its start and none at its end.
    path: &'a str,
}

impl<'a> Uri<'a> {
    pub fn new(uri: &'a str) -> Self {
        let (host, path) = uri.split_at(uri.find('/').unwrap_or(uri.len()));
        let host =
            if host.is_ascii() { host.to_ascii_lowercase() } else { idna::domain_to_ascii(host).unwrap_or_default() };
        Self { host, path: path.trim_end_matches('/') }
    }

    /// No scheme, port, query or fragment, and one `*` at most in a label or segment.
    pub(crate) fn is_valid(&self) -> bool {
        let is_label = |label: &str| {
            (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_*".contains(c))
        };
        self.host.split('.').all(is_label)
            && !self.path.contains(['?', '#'])
            && self.host.split('.').chain(self.path.split('/')).all(|part| part.matches('*').count() <= 1)
    }

    /// A `*` stays within its label of a host, but may span segments of a path.
    fn covers(&self, host: &str, path: &str) -> bool {
        self.host.split('.').count() == host.split('.').count()
            && self.host.split('.').zip(host.split('.')).all(|(pattern, label)| glob(pattern, label))
            && covers_path(self.path, path)
    }

    fn specificity(&self) -> (bool, usize, usize) {
        (!self.host.contains('*'), self.host.len(), self.path.len())
    }
}

pub(super) fn deciding_app<'a>(apps: &'a [App], host: &str, path: &str) -> Option<&'a App> {
    let host = host.to_ascii_lowercase();
    let (_, app, destination) = apps
        .iter()
        .flat_map(|app| app.destinations.iter().filter_map(move |it| Some((Uri::new(public_uri(it)?), app, it))))
        .filter(|(uri, ..)| uri.covers(&host, path))
        .max_by_key(|(uri, ..)| uri.specificity())?;
    let exempt = destination["overrides"].as_array().into_iter().flatten().any(|it| {
        it["behavior"] == "public" && it["path_pattern"].as_str().is_some_and(|pattern| covers_path(pattern, path))
    });
    (!exempt).then_some(app)
}

/// A pattern covers what it matches and everything below that.
fn covers_path(pattern: &str, path: &str) -> bool {
    glob(pattern, path) || glob(&format!("{pattern}/*"), path)
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((prefix, pattern)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(prefix)
        .is_some_and(|rest| (0..=rest.len()).filter_map(|skip| rest.get(skip..)).any(|rest| glob(pattern, rest)))
}
