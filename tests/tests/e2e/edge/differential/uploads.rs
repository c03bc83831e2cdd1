//! Request bodies in every framing, to origins that answer at different moments and keep their connections.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::io::AsyncBufRead;
use tokio::task::JoinSet;

use super::*;

const CASES: usize = 120;
const SIZES: [usize; 6] = [0, 1, 4095, 65_536, 70_001, 1_500_000];
/// How the origin behaves, which it learns from the path.
const MANNERS: [&str; 4] = ["/reads", "/continues", "/answers-first", "/refuses"];

#[derive(Debug)]
struct Upload {
    method: &'static str,
    manner: &'static str,
    size: usize,
    /// None for a body with a length.
    chunk: Option<usize>,
    expects_continue: bool,
}

impl Upload {
    fn random(random: &mut StdRng) -> Self {
        Self {
            method: ["POST", "PUT", "PATCH", "DELETE", "GET"].choose(random).unwrap(),
            manner: MANNERS.choose(random).unwrap(),
            size: *SIZES.choose(random).unwrap(),
            chunk: *[None, None, Some(1000), Some(100_000)].choose(random).unwrap(),
            expects_continue: random.random_bool(0.2),
        }
    }

    fn bytes(&self) -> Vec<u8> {
        // It looks like chunks and requests, which a hop that loses count would take it for.
        let body = Vec::from_iter(b"0\r\n\r\nGET /lost HTTP/1.1\r\n\r\n".iter().copied().cycle().take(self.size));
        let expect = if self.expects_continue { "Expect: 100-continue\r\n" } else { "" };
        let (framing, body) = match self.chunk {
            None => (format!("Content-Length: {}", self.size), body),
            Some(size) => {
                let chunks = body.chunks(size).chain([&[][..]]);
                let framed = chunks.flat_map(|it| [format!("{:x}\r\n", it.len()).as_bytes(), it, b"\r\n"].concat());
                ("Transfer-Encoding: chunked".to_owned(), framed.collect())
            }
        };
        let Self { method, manner, .. } = self;
        [format!("{method} {manner} HTTP/1.1\r\nHost: app.example.com\r\n{expect}{framing}\r\n\r\n").into_bytes(), body]
            .concat()
    }
}

/// In lower case. None if the connection ends first.
async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    Some(head.to_lowercase())
}

/// The framing, which matters to servers that take only a length, and the body.
async fn read_body(stream: &mut (impl AsyncBufRead + Unpin), head: &str) -> Option<(&'static str, Vec<u8>)> {
    let mut body = Vec::new();
    if !head.contains("transfer-encoding: chunked") {
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        body.resize(length.map_or(0, |it| it.parse().unwrap()), 0);
        stream.read_exact(&mut body).await.ok()?;
        return Some((if length.is_some() { "a length" } else { "no framing" }, body));
    }
    loop {
        let mut line = String::new();
        stream.read_line(&mut line).await.ok()?;
        let mut chunk = vec![0; usize::from_str_radix(line.trim(), 16).ok()? + 2];
        stream.read_exact(&mut chunk).await.ok()?;
        match chunk.strip_suffix(b"\r\n")? {
            [] => return Some(("chunks", body)),
            data => body.extend(data),
        }
    }
}

/// Answers each request of a connection with what it got.
async fn serve(stream: TcpStream) -> Option<()> {
    const STREAMED: &[u8] = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut stream = BufReader::new(stream);
    loop {
        let head = read_head(&mut stream).await?;
        let manner = head.split(' ').nth(1)?;
        if manner == "/refuses" {
            let refusal = b"HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno";
            stream.write_all(refusal).await.ok()?;
            // As nginx does, so that no reset overtakes the answer.
            return tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok().map(drop);
        }
        if manner != "/reads" && head.contains("expect: 100-continue") {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await.ok()?;
        }
        let (early, late) = if manner == "/answers-first" { (STREAMED, &[][..]) } else { (&[][..], STREAMED) };
        stream.write_all(early).await.ok()?;
        let (framing, body) = read_body(&mut stream, &head).await?;
        let mut digest = DefaultHasher::new();
        body.hash(&mut digest);
        let report = format!("{} with {framing}: {} bytes, {:x}", head.lines().next()?, body.len(), digest.finish());
        let answer = format!("{:x}\r\n{report}\r\n0\r\n\r\n", report.len());
        stream.write_all(&[late, answer.as_bytes()].concat()).await.ok()?;
    }
}

/// The final status and the body that the visitor gets.
async fn send(upload: &Upload, edge: &Edge) -> Option<(String, String)> {
    let mut stream = TcpStream::connect(edge.address()).await.unwrap();
    let (reader, mut writer) = stream.split();
    let write = async {
        // A refusal may end it.
        let _ = writer.write_all(&upload.bytes()).await;
        std::future::pending().await
    };
    let read = async {
        let mut reader = BufReader::new(reader);
        let mut head = read_head(&mut reader).await?;
        while head.starts_with("http/1.1 100") {
            head = read_head(&mut reader).await?;
        }
        let (_, body) = read_body(&mut reader, &head).await?;
        Some((head.split(' ').nth(1)?.to_owned(), String::from_utf8_lossy(&body).into_owned()))
    };
    tokio::select! {
        answer = tokio::time::timeout(Duration::from_secs(30), read) => answer.ok()?,
        () = write => None,
    }
}

async fn observe(mode: Mode, uploads: &[Upload]) -> Vec<Option<(String, String)>> {
    let (RunningTunnel { edge, .. }, origin) = &raw_origin(mode).await;
    let accept = async {
        let mut connections = JoinSet::new();
        loop {
            connections.spawn(serve(origin.accept().await.unwrap().0));
        }
    };
    let mut answers = Vec::new();
    let send_all = async {
        for upload in uploads {
            answers.push(send(upload, edge).await);
        }
    };
    tokio::select! {
        () = accept => {}
        () = send_all => {}
    }
    answers
}

#[tokio::test]
async fn an_upload_that_works_behind_cloudflared_alone_works_behind_the_proxy() {
    let mut random = StdRng::seed_from_u64(7);
    let uploads = Vec::from_iter((0..CASES).map(|_| Upload::random(&mut random)));
    let (direct, proxied) = (observe(Mode::Http2, &uploads).await, observe(Mode::Proxied, &uploads).await);
    let works = |answer: &Option<(String, String)>| answer.as_ref().is_some_and(|(status, _)| status != "502");
    let compared = Vec::from_iter(uploads.iter().zip(direct.iter().zip(&proxied)).filter(|(_, (it, _))| works(it)));
    assert!(compared.len() > CASES * 3 / 4, "only {} uploads work without the proxy", compared.len());
    let differing = compared.iter().filter(|(_, (direct, proxied))| direct != proxied);
    let differences = Vec::from_iter(
        differing.map(|(upload, (direct, proxied))| format!("{upload:?}: {direct:?} became {proxied:?}")),
    );
    assert!(differences.is_empty(), "{} uploads differ:\n{}", differences.len(), differences.join("\n"));
}
