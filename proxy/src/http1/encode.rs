//! Writes the head of a request or of a response. Only the framing that is given here says where the body ends.

use http::StatusCode;

use super::Framing;
use super::body::LONGEST_COPY;
use crate::message::{Head, Headers};

/// For a first line and the framing.
const SPARE_BYTES: usize = 128;

pub(crate) fn request_head(head: &Head, framing: Framing) -> Vec<u8> {
    let target = &head.target;
    let mut output = room_for(&head.headers, framing, target.as_str().len());
    output.extend_from_slice(head.method.as_str().as_bytes());
    output.push(b' ');
    match head.raw_query.as_ref().and_then(|raw| raw.restore(target.query()?)) {
        Some(query) => output.extend([target.path().as_bytes(), b"?", query].concat()),
        None => output.extend_from_slice(target.as_str().as_bytes()),
    }
    output.extend_from_slice(b" HTTP/1.1\r\n");
    finish(&mut output, &head.headers, framing, Some("content-length"));
    output
}

pub(crate) fn response_head(status: StatusCode, headers: &Headers, framing: Framing) -> Vec<u8> {
    let mut output = room_for(headers, framing, 0);
    if status == StatusCode::OK {
        output.extend_from_slice(b"HTTP/1.1 200 OK\r\n");
    } else {
        let reason = status.canonical_reason().unwrap_or_default();
        output.extend(["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"].concat().bytes());
    }
    // The answer to a HEAD, and a 304, give the length of the body that they stand for.
    let keeps_length = framing == Framing::None && !status.is_informational() && status != StatusCode::NO_CONTENT;
    finish(&mut output, headers, framing, (!keeps_length).then_some("content-length"));
    output
}

/// A short body goes in the same buffer, and so in the same write.
fn room_for(headers: &Headers, framing: Framing, target: usize) -> Vec<u8> {
    let body = match framing {
        Framing::Length(length) => usize::try_from(length).ok().filter(|length| *length <= LONGEST_COPY),
        _ => None,
    };
    Vec::with_capacity(SPARE_BYTES + target + headers.most_bytes() + body.unwrap_or_default())
}

fn finish(output: &mut Vec<u8>, headers: &Headers, framing: Framing, left_out: Option<&str>) {
    headers.write(output, left_out);
    match framing {
        Framing::Length(length) => {
            output.extend_from_slice(b"Content-Length: ");
            output.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
            output.extend_from_slice(b"\r\n\r\n");
        }
        Framing::Chunked => output.extend_from_slice(b"Transfer-Encoding: chunked\r\n\r\n"),
        Framing::None | Framing::UntilClose => output.extend_from_slice(b"\r\n"),
    }
}
