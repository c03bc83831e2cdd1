//! Unusual requests and responses, through cloudflared alone and with the proxy. Both ends must see the same either way.

mod uploads;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;

const CASES: usize = 300;
const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "DELETE", "OPTIONS", "PROPFIND", "M-SEARCH", "get"];
const PATHS: [&str; 12] =
    ["/", "//a//", "/a;b=c", "/a%2Fb", "/é", "/a|b^", "/[a]", "/a`b", "/<a>", "/{\"a\"}", "/a+b%20c%00", "/a...b/.c"];
const QUERIES: [&str; 9] =
    ["", "?", "?filter={\"a\":1}", "?a=%zz%", "?a=<b>", "?a=é", "?a[]=1;b=|", "?a=`^\\'", "?a=b?c&&="];
const HEADERS: [&str; 9] = [
    "X-Empty:\r\n",
    "X-Name: René\r\n",
    "X_Under.score: 1\r\n",
    "X-Twice: 1\r\nX-Twice: 2\r\n",
    "X-Tab: a\tb\r\n",
    "Cookie: a=1; b=\"2\"\r\n",
    "Set-Cookie: a=1\r\nSet-Cookie: b=2\r\n",
    "Range: bytes=0-1\r\n",
    "Content-Type: nonsense;;\r\n",
];
const RESPONSE_HEADERS: [&str; 2] = ["X-Folded: a\r\n b\r\n", "X-Bare: a\n"];
const STATUS_LINES: [&str; 10] = [
    "HTTP/1.1  200 OK",
    "HTTP/1.1 200 OK",
    "HTTP/1.1 200",
    "HTTP/1.1 299 Très bien",
    "HTTP/1.1 999 Request denied",
    "HTTP/1.1 404  Not Found",
    "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 200 OK",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Created",
    "HTTP/1.1 500 ",
    "HTTP/1.1 302 Found\r\nLocation: /é a",
];
const BODIES: [&str; 5] = [
    "\r\nuntil the end",
    "Content-Length: 2\r\n\r\nok",
    "Content-Length: 2\r\nContent-Length: 2\r\n\r\nok",
    "Transfer-Encoding: chunked\r\n\r\n02;a=b\r\nok\r\n0\r\n\r\n",
    "Transfer-Encoding: Chunked\r\n\r\nA\r\n0123456789\r\n0\r\nX-Late: 1\r\n\r\n",
];

/// A request and its response. The visitor speaks HTTP/1.0, so that its answer comes in one piece.
fn case(random: &mut StdRng) -> (String, String) {
    let headers = |random: &mut StdRng| match random.random_range(0..8) {
        0 => "Link: </a.css>; rel=preload\r\n".repeat(*[120, 3000].choose(random).unwrap()),
        1 => format!("X-Long: {}\r\n", "x".repeat(30_000)),
        _ => String::from_iter(HEADERS.choose_multiple(random, 2).copied()),
    };
    let (asked, answered) = (headers(random), headers(random));
    let [method, path, query, body, status, odd, answer] =
        [&METHODS[..], &PATHS, &QUERIES, &["", "", "?\"a\""], &STATUS_LINES, &RESPONSE_HEADERS, &BODIES]
            .map(|choices| *choices.choose(random).unwrap());
    let length = if body.is_empty() { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
    (
        format!("{method} {path}{query} HTTP/1.0\r\nHost: app.example.com\r\n{asked}{length}\r\n{body}"),
        format!("{status}\r\nConnection: close\r\n{answered}{odd}{answer}"),
    )
}

/// The first line, the headers by name, and the body. Each hop may frame and date a message in its own way.
fn meaning(message: &[u8]) -> Vec<String> {
    let message = String::from_utf8_lossy(message);
    let (head, body) = message.split_once("\r\n\r\n").unwrap_or((&message, ""));
    let fields = head.lines().skip(1).filter_map(|line| line.split_once(':'));
    let mut fields = Vec::from_iter(fields.map(|(name, value)| (name.to_lowercase(), value.trim())));
    fields.retain(|(name, _)| {
        !["date", "connection", "content-length", "transfer-encoding", "cf-ray"].contains(&&**name)
    });
    fields.retain(|(name, _)| !name.starts_with("cf-warp"));
    fields.sort_by_key(|(name, _)| name.clone());
    let fields = fields.into_iter().map(|(name, value)| format!("{name}: {value:.40} ({})", value.len()));
    head.lines().take(1).map(str::to_owned).chain(fields).chain([body.to_owned()]).collect()
}

/// Takes one request, answers it, and returns it.
async fn answer(origin: &TcpListener, response: &str) -> Vec<u8> {
    let (mut stream, mut request) = (BufReader::new(origin.accept().await.unwrap().0), Vec::new());
    while !request.ends_with(b"\r\n\r\n") {
        assert_ne!(stream.read_until(b'\n', &mut request).await.unwrap(), 0);
    }
    let head = String::from_utf8_lossy(&request).to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    (&mut stream).take(length.map_or(0, |it| it.parse().unwrap())).read_to_end(&mut request).await.unwrap();
    stream.write_all(response.as_bytes()).await.unwrap();
    request
}

/// A tunnel that leads to a socket of the test's own.
async fn raw_origin(mode: Mode) -> (RunningTunnel, TcpListener) {
    let tunnel = RunningTunnel::start(mode).await;
    let RunningTunnel { sandbox, edge, visitor, .. } = &tunnel;
    let origin = TcpListener::bind("127.0.0.1:0").await.unwrap();
    sandbox.apply(fixture::service().name("raw")).await.ok();
    edge.expose(sandbox, "raw", origin.local_addr().unwrap()).await;
    sandbox.apply(fixture::route().set("/spec/rules/0/backendRefs/0/name", "raw")).await.ok();
    tokio::join!(answers(visitor, APP, 204), answer(&origin, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"));
    (tunnel, origin)
}

/// For each case, what the origin and what the visitor saw.
async fn observe(mode: Mode, cases: &[(String, String)]) -> Vec<[Vec<String>; 2]> {
    let (RunningTunnel { edge, .. }, origin) = &raw_origin(mode).await;
    let mut seen = Vec::new();
    for (request, response) in cases {
        let (mut stream, mut answered, mut asked) = (TcpStream::connect(edge.address()).await.unwrap(), vec![], vec![]);
        stream.write_all(request.as_bytes()).await.unwrap();
        let serve = async {
            asked = answer(origin, response).await;
            std::future::pending().await
        };
        tokio::select! {
            _ = stream.read_to_end(&mut answered) => {}
            () = serve => {}
        }
        seen.push([meaning(&asked), meaning(&answered)]);
    }
    seen
}

#[tokio::test]
async fn what_works_behind_cloudflared_alone_works_behind_the_proxy() {
    let mut random = StdRng::seed_from_u64(7);
    let cases = Vec::from_iter((0..CASES).map(|_| case(&mut random)));
    let (direct, proxied) = (observe(Mode::Http2, &cases).await, observe(Mode::Proxied, &cases).await);
    let works = |[asked, answered]: &[Vec<String>; 2]| asked.len() > 1 && !answered[0].contains(" 502 ");
    let compared = Vec::from_iter(direct.iter().zip(&proxied).zip(&cases).filter(|((direct, _), _)| works(direct)));
    assert!(compared.len() > CASES * 3 / 4, "only {} cases work without the proxy", compared.len());
    let differences =
        compared.iter().filter(|((direct, proxied), _)| direct != proxied).map(|((direct, proxied), case)| {
            let only = |one: &[Vec<String>; 2], other: &[Vec<String>; 2]| {
                Vec::from_iter(one.concat().into_iter().filter(|line| !other.concat().contains(line)).take(4))
            };
            format!(
                "{:.50?} {:.50?}: {:?} became {:?}",
                case.0.lines().next(),
                case.1.lines().next(),
                only(direct, proxied),
                only(proxied, direct)
            )
        });
    let differences = Vec::from_iter(differences);
    assert!(differences.is_empty(), "{} cases differ:\n{}", differences.len(), differences.join("\n"));
}
