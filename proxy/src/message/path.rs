//! A request's path in the one form that is both matched and forwarded, so that a backend cannot read it otherwise.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const NOT_IN_A_PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'?').add(b'`').add(b'{').add(b'}');

/// Some servers would climb out of a directory here and others would not, as in `/a/..%2Fb` and `/a/..;/b`.
#[derive(Debug, PartialEq)]
pub(crate) struct Ambiguous;

/// Resolves `.` and `..`, plain or encoded. All else keeps its bytes.
pub(crate) fn resolve(path: &str) -> Result<Cow<'_, str>, Ambiguous> {
    if !path.bytes().any(|byte| matches!(byte, b'.' | b'%')) || !has_dot_segment(&decode(path)) {
        return Ok(Cow::Borrowed(path));
    }
    let mut kept = Vec::new();
    let mut ends_in_dots = false;
    for segment in path.split('/').skip(1) {
        let decoded = decode(segment);
        ends_in_dots = matches!(&*decoded, "." | "..");
        if decoded == ".." {
            kept.pop();
        } else if !ends_in_dots && has_dot_segment(&decoded) {
            return Err(Ambiguous);
        } else if !ends_in_dots {
            kept.push(segment);
        }
    }
    kept.extend(ends_in_dots.then_some(""));
    Ok(Cow::Owned(format!("/{}", kept.join("/"))))
}

fn has_dot_segment(decoded: &str) -> bool {
    decoded.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
}

/// As in Go, bytes that are not UTF-8 become U+FFFD.
pub(crate) fn decode(path: &str) -> Cow<'_, str> {
    if path.as_bytes().contains(&b'%') { percent_decode_str(path).decode_utf8_lossy() } else { Cow::Borrowed(path) }
}

/// A path that a user wrote, fit to send: it starts with a slash, and escapes that it has stay as they are.
pub(crate) fn escape(written: &str) -> String {
    format!("/{}", utf8_percent_encode(written.strip_prefix('/').unwrap_or(written), NOT_IN_A_PATH))
}

/// Puts `replacement`, which has no final slash, in place of what decodes to the first `prefix_length` bytes.
pub(crate) fn replace_prefix(path: &str, prefix_length: usize, replacement: &str) -> String {
    let mut rest = path.as_bytes();
    for _ in 0..prefix_length {
        rest = match rest {
            [b'%', high, low, rest @ ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => rest,
            [_, rest @ ..] => rest,
            [] => rest,
        };
    }
    let replaced = format!("{replacement}{}", String::from_utf8_lossy(rest));
    if replaced.starts_with('/') { replaced } else { format!("/{replaced}") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::routes::tests::seeded;

    #[test]
    fn dot_segments_are_resolved_and_nothing_else_changes() {
        for (path, resolved) in [
            ("/a/b/../c", "/a/c"),
            ("/a/%2e%2E/b", "/b"),
            ("/../../a", "/a"),
            ("/a/./b/.", "/a/b/"),
            ("/a/..", "/"),
            ("/a//b.txt/...%2F%41/.well-known", "/a//b.txt/...%2F%41/.well-known"),
        ] {
            assert_eq!(resolve(path).as_deref(), Ok(resolved));
        }
        for path in ["/a/..%2fb", "/a%2F../b", "/a/..;x/b", "/a/..\\b", "/a/%2e%2e%5cb"] {
            assert_eq!(resolve(path), Err(Ambiguous), "{path}");
        }
    }

    #[test]
    fn a_prefix_is_replaced_by_whole_segments() {
        for (path, prefix, replacement, result) in [
            ("/foo/bar", "/foo", "/xyz", "/xyz/bar"),
            ("/foo", "/foo", "/xyz", "/xyz"),
            ("/foo/", "/foo", "/xyz", "/xyz/"),
            ("/foo/bar", "/foo", "", "/bar"),
            ("/foo", "/foo", "", "/"),
            ("/bar", "", "/xyz", "/xyz/bar"),
            ("/f%6Fo/a%20b", "/foo", "/xyz", "/xyz/a%20b"),
            ("/caf%C3%A9/menu", "/café", "", "/menu"),
        ] {
            assert_eq!(replace_prefix(path, prefix.len(), replacement), result);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_dot_segment_survives(path in r"/(/|/|a|\.|\.\.|%2e|%2F|%|;|\\){0,10}") {
            if let Ok(resolved) = resolve(&path) {
                prop_assert!(resolved.starts_with('/') && !has_dot_segment(&decode(&resolved)));
                prop_assert_eq!(resolve(&resolved), Ok(Cow::Borrowed(&*resolved)));
            }
        }
    }
}
