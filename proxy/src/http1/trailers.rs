//! The end of a chunked body. Trailers are sent though no header announced them, since gRPC servers never do.

use http::{HeaderMap, HeaderName};
use tracing::debug;

use crate::message::{grpc, hop};

/// Go's HTTP/1.1 client, and so cloudflared, fails a whole response whose trailers do not fit in its read buffer.
const MOST_TRAILER_BYTES: usize = 4096;

/// A gRPC status goes first and then the shortest trailers, as many as fit. A gRPC message is cut to the room that is left.
pub(super) fn last_chunk_with(trailers: &HeaderMap) -> Vec<u8> {
    let line_bytes = |name: &HeaderName, value: &[u8]| name.as_str().len() + ": \r\n".len() + value.len();
    let sent = trailers.iter().filter(|(name, _)| !hop::is_reserved(name));
    let mut lines: Vec<_> = sent.map(|(name, value)| (name, value.as_bytes())).collect();
    let mut room = MOST_TRAILER_BYTES - "\r\n".len();
    if lines.iter().map(|(name, value)| line_bytes(name, value)).sum::<usize>() > room {
        lines.sort_by_key(|(name, value)| (**name != grpc::STATUS, value.len()));
        debug!("a response's trailers are too long for HTTP/1.1; leaving out the longest");
    }
    let mut chunk = b"0\r\n".to_vec();
    for (name, whole) in lines {
        let value =
            if name == grpc::MESSAGE { grpc::cut(whole, room.saturating_sub(line_bytes(name, &[]))) } else { whole };
        if let Some(left) = room.checked_sub(line_bytes(name, value)) {
            chunk.extend([name.as_str().as_bytes(), b": ", value, b"\r\n"].concat());
            room = left;
        }
    }
    chunk.extend(b"\r\n");
    chunk
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(trailers: &[(&str, &str)]) -> String {
        let trailers = trailers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let chunk = String::from_utf8(last_chunk_with(&trailers)).unwrap();
        let lines = chunk.strip_prefix("0\r\n").unwrap();
        assert!(lines.len() <= MOST_TRAILER_BYTES && lines.ends_with("\r\n\r\n"));
        lines.trim_end().to_owned()
    }

    #[test]
    fn the_longest_trailers_make_room_for_the_status() {
        let details = "a".repeat(5000);
        let trailers = [("grpc-status-details-bin", &*details), ("x-id", "77"), ("grpc-status", "3")];
        assert_eq!(sent(&trailers), "grpc-status: 3\r\nx-id: 77");
    }

    #[test]
    fn a_message_is_cut_between_escapes() {
        for start in ["", "a", "ab"] {
            let lines = sent(&[("grpc-message", &format!("{start}{}", "%20".repeat(2000))), ("grpc-status", "3")]);
            assert!(lines.starts_with("grpc-status: 3\r\n") && lines.ends_with("%20") && lines.len() > 4080);
        }
    }
}
