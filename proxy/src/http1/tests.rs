//! Whatever is read is written in a form that has one meaning, however the bytes arrive.

use bytes::BytesMut;
use http::{Method, StatusCode};
use proptest::collection::vec;
use proptest::prelude::*;

use super::decode::Decoder;
use super::*;
use crate::message::{Received, hop};
use crate::routes::tests::seeded;

/// Mostly sound, with the faults on which parsers are known to differ.
const HEADER: &str = "(X-A|x-b|Content-Length|content-length|Transfer-Encoding|Connection)(: |: |: |: |:|:  | : |:\t)\
    (1|1|1|12|1, 1|\\+1|chunked|Chunked|gzip, chunked|close|x-a|é||a\rb|1\r\n 2)(\r\n|\r\n|\r\n|\r\n|\n| \r\n)";

/// The body and the trailers, if they end where `wire` does.
fn decode(framing: Framing, wire: &[u8], read_size: usize) -> Result<Option<(Vec<u8>, usize)>, Refusal> {
    let (mut decoder, mut input, mut body, mut trailers) = (Decoder::new(framing), BytesMut::new(), Vec::new(), 0);
    for read in wire.chunks(read_size) {
        input.extend_from_slice(read);
        while let Some(frame) = decoder.next(&mut input)? {
            trailers += frame.trailers_ref().map_or(0, |trailers| trailers.len());
            body.extend(frame.into_data().unwrap_or_default());
        }
    }
    Ok((decoder == Decoder::Done && input.is_empty()).then_some((body, trailers)))
}

/// As the strictest reader would take a head that the proxy wrote.
fn strict_framing(head: &[u8]) -> Framing {
    let head = String::from_utf8_lossy(head).to_lowercase();
    let lines = Vec::from_iter(head.strip_suffix("\r\n\r\n").unwrap().split("\r\n").skip(1));
    let fields = Vec::from_iter(lines.iter().map(|line| line.split_once(": ").unwrap()));
    for (name, value) in &fields {
        assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'), "{head:?}");
        assert!(!value.contains(['\r', '\n']) && value.trim() == *value, "{head:?}");
    }
    match Vec::from_iter(fields.into_iter().filter(|(name, _)| hop::is_reserved(name)))[..] {
        [] => Framing::None,
        [("content-length", length)] => Framing::Length(length.parse().unwrap()),
        [("transfer-encoding", "chunked")] => Framing::Chunked,
        _ => panic!("{head:?}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn a_request_is_sent_on_with_its_target_and_one_framing(query in "[a\"<#é=?]{0,6}", headers in vec(HEADER, 0..4)) {
        let line = format!("POST /a?{query} HTTP/1.1\r\n");
        let wire = format!("{line}Host: a\r\n{}\r\n", headers.concat());
        let Ok(parsed) = parse_request(format!("{wire}next").as_bytes()) else { return Ok(()) };
        let ((request, shape), length) = parsed.unwrap();
        prop_assert_eq!(length, wire.len());
        prop_assert!((0..length).all(|end| matches!(parse_request(&wire.as_bytes()[..end]), Ok(None))));
        let sent = request_head(&Received::begin(request, false).unwrap().1, shape.framing);
        prop_assert!(sent.starts_with(line.as_bytes()));
        prop_assert_eq!(strict_framing(&sent), shape.framing);
    }

    #[test]
    fn a_response_is_sent_on_with_one_framing(headers in vec(HEADER, 0..4)) {
        let wire = format!("HTTP/1.1 200 OK\r\n{}\r\n", headers.concat());
        let Ok(parsed) = parse_response(wire.as_bytes(), &Method::GET) else { return Ok(()) };
        let (mut response, length) = parsed.unwrap();
        prop_assert_eq!(length, wire.len());
        hop::strip(&mut response.headers);
        let framing = if response.body.framing == Framing::UntilClose { Framing::Chunked } else { response.body.framing };
        prop_assert_eq!(strict_framing(&response_head(response.status, &response.headers, framing)), framing);
    }

    #[test]
    fn chunks_give_their_bytes_however_they_arrive(
        chunks in vec(("(0|\r\n|a|;){1,20}", "(| |;a=\"1\")"), 0..4),
        trailers in 0..3_usize,
        read_size in 1..40_usize,
    ) {
        let framed = chunks.iter().map(|(data, extension)| format!("0{:x}{extension}\r\n{data}\r\n", data.len()));
        let wire = format!("{}0\r\n{}\r\n", String::from_iter(framed), "X-Late: 1\r\n".repeat(trailers));
        let body = String::from_iter(chunks.iter().map(|(data, _)| data.as_str()));
        prop_assert_eq!(decode(Framing::Chunked, wire.as_bytes(), read_size), Ok(Some((body.into(), trailers))));
        prop_assert_eq!(decode(Framing::Chunked, &wire.as_bytes()[..wire.len() - 1], read_size), Ok(None));
    }
}

#[test]
fn chunks_that_parsers_read_differently_are_refused() {
    let long = format!("1;{}\r\n", "x".repeat(20_000));
    let sizes =
        ["\r\n", "1\n", "1;a\nb\r\n", "1;a\rb\r\n", "+1\r\n", "0x1\r\n", " 1\r\n", "1 1\r\n", "10000000000000001\r\n"];
    let wires = sizes.into_iter().chain([&*long]).map(|size| format!("{size}a\r\n0\r\n\r\n"));
    for wire in
        wires.chain(["1\r\nab\r\n0\r\n\r\n", "1\r\na\n0\r\n\r\n", "0\r\nGET / HTTP/1.1\r\n\r\n"].map(String::from))
    {
        for read_size in [1, usize::MAX] {
            assert!(decode(Framing::Chunked, wire.as_bytes(), read_size).is_err(), "{wire:.40?}");
        }
    }
}

#[test]
fn a_response_says_where_it_ends_and_whether_its_connection_goes_on() {
    use Framing::*;
    for (method, head, expected) in [
        (Method::GET, "HTTP/1.1 200 OK\nContent-Length: 2, 2", Ok((Length(2), true))),
        (Method::GET, "HTTP/1.1  200 OK\nContent-Length: 2\nConnection: x, Close", Ok((Length(2), false))),
        (Method::GET, "HTTP/1.0 200 OK\nContent-Length: 2", Ok((Length(2), false))),
        (Method::GET, "HTTP/1.0 200 OK\nContent-Length: 2\nConnection: keep-alive", Ok((Length(2), true))),
        (Method::GET, "HTTP/1.1 200 OK", Ok((UntilClose, false))),
        (Method::GET, "HTTP/1.1 200 OK\nContent-Length: 2\nTransfer-Encoding: chunked", Ok((Chunked, false))),
        (Method::GET, "HTTP/1.1 304 Not Modified\nContent-Length: 2", Ok((None, true))),
        (Method::GET, "HTTP/1.1 204 No Content", Ok((None, true))),
        (Method::GET, "HTTP/1.1 204 No Content\nTransfer-Encoding: chunked", Ok((None, false))),
        (Method::HEAD, "HTTP/1.1 200 OK\nTransfer-Encoding: chunked", Ok((None, true))),
        (Method::HEAD, "HTTP/1.1 200 OK\nTransfer-Encoding: gzip", Ok((None, false))),
        (Method::GET, "HTTP/1.1 200 OK\nContent-Length: 2\nContent-Length: 3", Err(Refusal::Length)),
        (Method::GET, "HTTP/1.1 200 OK\nContent-Length: 18446744073709551616", Err(Refusal::Length)),
        (Method::GET, "HTTP/1.0 200 OK\nTransfer-Encoding: chunked", Err(Refusal::Length)),
    ] {
        let shape = parse_response(format!("{head}\n\n").as_bytes(), &method).map(|parsed| parsed.unwrap().0.body);
        assert_eq!(shape.map(|shape| (shape.framing, shape.keeps_alive)), expected, "{head}");
    }
}

#[test]
fn a_response_without_content_has_no_length() {
    let (response, _) =
        parse_response(b"HTTP/1.1 204 None\r\nContent-Length: 5\r\n\r\n", &Method::GET).unwrap().unwrap();
    assert_eq!(
        response_head(StatusCode::NO_CONTENT, &response.headers, Framing::None),
        b"HTTP/1.1 204 No Content\r\n\r\n"
    );
}

#[test]
fn a_head_that_trickles_in_is_parsed_three_times() {
    let (head, parses) = (format!("GET / HTTP/1.1\r\n{}\r\n", "X: 1\r\n".repeat(100)), std::cell::Cell::new(0));
    let counted = |input: &[u8]| {
        parses.set(parses.get() + 1);
        parse_request(input)
    };
    let mut searched = 0;
    let whole = (0..=head.len())
        .find(|end| matches!(parse::within(1000, &head.as_bytes()[..*end], &mut searched, counted), Ok(Some(_))));
    assert_eq!((whole, parses.get()), (Some(head.len()), 3));
}
