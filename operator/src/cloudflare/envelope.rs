//! Reads the envelope around every answer, leniently: gateways omit fields, and failures may be HTML.

use bytes::Bytes;
use http::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Error;

const LONGEST_MESSAGE: usize = 400;

#[derive(Default, Deserialize)]
struct Envelope<'a> {
    success: Option<bool>,
    errors: Option<Vec<Complaint>>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    result_info: Option<PageInfo>,
}

/// The usual answer, which can be read in one go.
#[derive(Deserialize)]
struct Success<T> {
    success: bool,
    result: T,
    result_info: Option<PageInfo>,
}

#[derive(Deserialize)]
struct Complaint {
    code: Option<i64>,
    message: Option<String>,
    /// Access has this in place of `message`.
    error: Option<String>,
    error_chain: Option<Vec<Complaint>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct PageInfo {
    pub per_page: Option<usize>,
    pub total_pages: Option<usize>,
    pub total_count: Option<usize>,
}

/// The `result` of a successful call. `secret` is blanked out of any text that is passed on.
pub(super) fn open<T: DeserializeOwned>(
    call: &str,
    response: &Response<Bytes>,
    secret: &str,
) -> Result<(T, PageInfo), Error> {
    let status = response.status();
    if status.is_success()
        && let Ok(Success { success: true, result, result_info }) = serde_json::from_slice(response.body())
    {
        return Ok((result, result_info.unwrap_or_default()));
    }
    let envelope: Envelope<'_> = serde_json::from_slice(response.body()).unwrap_or_default();
    let unanswered = |cause: String| Error::Unanswered { call: call.to_owned(), cause };

    if status.is_success() && envelope.success == Some(true) {
        // The parser's own message would quote the value, which may be a token.
        let result = serde_json::from_str(envelope.result.map_or("null", RawValue::get)).map_err(|error| {
            unanswered(format!("the result has an unexpected shape at character {}", error.column()))
        })?;
        return Ok((result, envelope.result_info.unwrap_or_default()));
    }

    let mut complaints = Vec::new();
    // Access answers some denials with one complaint and no envelope. Only a denial is believed in that form, since a
    // proxy's own 404 must not prove that something is absent.
    let bare = || serde_json::from_slice(response.body()).ok().filter(|it: &Complaint| it.code.is_some());
    let errors = envelope.errors.or_else(|| bare().filter(|_| matches!(status.as_u16(), 401 | 403)).map(|it| vec![it]));
    flatten(errors.unwrap_or_default(), &mut complaints);
    let texts: Vec<String> = complaints.iter().map(|(code, message)| format!("{message} (code {code})")).collect();
    let message = if texts.is_empty() { "no reason given".to_owned() } else { texts.join(": ") };
    let message: String =
        message.replace(secret, "[token]").replace(['\r', '\n'], " ").chars().take(LONGEST_MESSAGE).collect();
    let is_verdict = status.is_client_error() || (status.is_success() && envelope.success == Some(false));
    if is_verdict && status != http::StatusCode::REQUEST_TIMEOUT {
        let codes = complaints.into_iter().map(|(code, _)| code).collect();
        Err(Error::Refused { call: call.to_owned(), status, codes, message })
    } else {
        Err(unanswered(format!("status {status}: {message}")))
    }
}

fn flatten(nested: Vec<Complaint>, flat: &mut Vec<(i64, String)>) {
    for complaint in nested {
        flat.push((complaint.code.unwrap_or_default(), complaint.message.or(complaint.error).unwrap_or_default()));
        flatten(complaint.error_chain.unwrap_or_default(), flat);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opened(status: u16, body: &'static str) -> Result<u32, Error> {
        let response = Response::builder().status(status).body(Bytes::from(body)).unwrap();
        open("GET /x", &response, "hunter2").map(|(result, _)| result)
    }

    #[test]
    fn success_needs_both_the_status_and_the_flag() {
        assert_eq!(opened(201, r#"{"success":true,"result":7}"#).unwrap(), 7);
        assert!(matches!(opened(200, r#"{"success":false,"result":7}"#), Err(Error::Refused { .. })));
        assert!(matches!(opened(200, "<html>"), Err(Error::Unanswered { .. })));
        assert!(matches!(opened(502, "<html>"), Err(Error::Unanswered { .. })));
    }

    #[test]
    fn only_cloudflare_itself_can_say_that_something_is_absent() {
        assert!(opened(404, r#"{"errors":[{"code":1003,"message":"gone"}]}"#).unwrap_err().is_not_found());
        assert!(!opened(404, r#"{"errors":[{"code":7003,"message":"no route"}]}"#).unwrap_err().is_not_found());
        assert!(!opened(404, "<html>").unwrap_err().is_not_found());
    }

    #[test]
    fn a_denial_by_access_keeps_its_code_and_reason_in_either_form() {
        for body in
            [r#"{"code":1010,"error":"auth.forbidden"}"#, r#"{"errors":[{"code":1010,"error":"auth.forbidden"}]}"#]
        {
            let error = opened(403, body).unwrap_err();
            assert!(error.is_denied() && error.to_string().ends_with("auth.forbidden (code 1010)"), "{error}");
        }
        assert!(!opened(404, r#"{"code":404,"message":"not found"}"#).unwrap_err().is_not_found());
    }

    #[test]
    fn errors_keep_nested_codes_and_hold_no_token() {
        let error =
            opened(400, r#"{"errors":[{"code":1004,"error_chain":[{"code":9005,"message":"hunter2"}]}]}"#).unwrap_err();
        assert!(error.has_code(9005) && !error.to_string().contains("hunter2"));
        let error = opened(200, r#"{"success":true,"result":"connector-token"}"#).unwrap_err();
        assert!(!error.to_string().contains("connector-token"));
    }
}
