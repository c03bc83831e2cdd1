//! How faults and patches are put to the API server, so that they reach the user whole.

use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json_patch::Patch;
use serde::Serialize;

use crate::fault::Fault;

/// Once warnings total 4096 characters, the API server cuts each to 256. The rest is left for other sources.
const WARNING_BUDGET: usize = 3800;
/// A refusal stops listing faults after this many bytes.
const REFUSAL_BUDGET: usize = 32 << 10;

/// Written here because kube's response type sends its patch as an array of numbers.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

impl<'a> AdmissionResponse<'a> {
    pub(crate) fn judging(uid: &'a str, faults: &[Fault]) -> Self {
        let (refusals, warnings): (Vec<_>, _) = faults.iter().partition(|fault| fault.refuses());
        let status = refusal(&refusals).map(|message| Status { code: 403, reason: "Forbidden", message });
        Self { uid, allowed: status.is_none(), status, warnings: warning_lines(warnings), ..Self::default() }
    }

    pub(crate) fn patching(uid: &'a str, patch: &Patch) -> Self {
        let patch = (!patch.is_empty()).then(|| STANDARD.encode(patch.to_string()));
        Self { uid, allowed: true, patch_type: patch.as_ref().map(|_| "JSONPatch"), patch, ..Self::default() }
    }

    pub(crate) fn verdict(&self) -> &'static str {
        match (self.allowed, self.warnings.is_empty()) {
            (true, true) => "allowed",
            (true, false) => "warned",
            (false, _) => "refused",
        }
    }
}

impl IntoResponse for AdmissionResponse<'_> {
    fn into_response(self) -> Response {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Review<'a> {
            api_version: &'static str,
            kind: &'static str,
            response: AdmissionResponse<'a>,
        }
        Json(Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self }).into_response()
    }
}

/// Starts on a line of its own, as kubectl puts a long preamble before it. The grants come last, ready to apply.
fn refusal(faults: &[&Fault]) -> Option<String> {
    let mut message = match faults.len() {
        0 => return None,
        1 => "1 fault".to_owned(),
        count => format!("{count} faults"),
    };
    let lines = within(REFUSAL_BUDGET, faults.iter().map(|fault| fault.to_string()));
    for line in &lines {
        message.push_str(&format!("\n- {line}"));
    }
    let mut grants = Vec::new();
    for grant in faults.iter().take(lines.len()).filter_map(|fault| Some(fault.grant.as_ref()?.yaml())) {
        if !grants.contains(&grant) {
            message.push_str(&format!("\n---\n{}", grant.trim_end()));
            grants.push(grant);
        }
    }
    Some(message)
}

fn warning_lines(mut faults: Vec<&Fault>) -> Vec<String> {
    // A grant is of no use unless it is shown.
    faults.sort_by_key(|fault| fault.grant.is_none());
    within(WARNING_BUDGET, faults.iter().map(|fault| fault.one_line()))
}

/// The leading lines that fit in `budget` bytes, and a count of the others. The first line is always kept.
fn within(budget: usize, mut lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let (mut kept, mut used) = (Vec::new(), 0);
    while let Some(line) = lines.next() {
        used += line.len();
        if used > budget && !kept.is_empty() {
            kept.push(format!("and {} more, which `flaregate-webhook check` lists", lines.len() + 1));
            break;
        }
        kept.push(line);
    }
    kept
}

#[cfg(test)]
mod tests {
    use flaregate_shared::Severity;

    use super::*;

    fn warning(problem: String) -> Fault {
        Fault { severity: Severity::Warn, ..Fault::schema("spec", problem, "fix it") }
    }

    #[test]
    fn warnings_stay_under_the_total_at_which_the_api_server_cuts_them() {
        let answer = AdmissionResponse::judging("", &vec![warning("x".repeat(300)); 50]);
        assert!(answer.warnings.concat().len() < 4096);
        let shown = answer.warnings.len() - 1;
        assert!(answer.warnings[shown].starts_with(&format!("and {} more", 50 - shown)));
    }

    #[test]
    fn a_warning_holds_no_control_character() {
        let answer = AdmissionResponse::judging("", &[warning("a\nb\tc\u{1b}".to_owned())]);
        assert!(!answer.warnings[0].contains(char::is_control), "{:?}", answer.warnings);
    }
}
