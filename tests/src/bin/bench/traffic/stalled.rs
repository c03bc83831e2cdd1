//! The proxy's memory when many visitors stop reading a download.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flaregate_tests::sandbox::eventually;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::{TcpSocket, TcpStream};

use super::nginx::HUGE;
use super::rig::{Rig, Server};
use super::sites::Sites;
use crate::scorecard::Scorecard;
use crate::usage::mebibytes;

/// A debug build only shows that the benchmark works.
const VISITORS: usize = if cfg!(debug_assertions) { 50 } else { 1000 };
/// A download that has been flowing has larger buffers than one that never began.
const READ_BEFORE_STOPPING: u64 = 4 << 20;
/// The proxy lets the buffers of its first downloads grow further, so those read this many times as much.
const WIDE_DOWNLOADS: usize = 32;
const LONGER: u64 = if cfg!(debug_assertions) { 1 } else { 32 };
/// Of the proxy's container.
const DEFAULT_LIMIT_MIB: f64 = 512.0;

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let rig = Rig::new()?;
    for (protocol, sites) in [("HTTP/1.1", Sites::Hosts(1)), ("HTTP/2", Sites::Grpc)] {
        let (own, queued) = measure(&rig, sites).await.map_err(|error| rig.scope.explain(error))?;
        println!(" {VISITORS} downloads from an {protocol} backend");
        scorecard.note("the proxy's peak memory", own, "MiB");
        scorecard.at_most("with what the kernel holds for it", own + queued, "MiB", DEFAULT_LIMIT_MIB);
    }
    Ok(())
}

async fn measure(rig: &Rig, sites: Sites) -> Result<(f64, f64)> {
    let backend = rig.backend(sites).await?;
    let proxy = rig.proxy(sites, &backend).await?;
    let mut visitors = Vec::new();
    for number in 0..VISITORS {
        let length = READ_BEFORE_STOPPING * if number < WIDE_DOWNLOADS { LONGER } else { 1 };
        visitors.push(begin_download(&proxy, sites, length).await?);
    }
    let queued = eventually("the buffers to fill", async || {
        let before = queued_mebibytes(&proxy, &backend)?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        ensure!(queued_mebibytes(&proxy, &backend)? == before, "bytes still flow");
        Ok(before)
    })
    .await;
    Ok((mebibytes(proxy.process.id(), "VmHWM")?, queued))
}

async fn begin_download(proxy: &Server, sites: Sites, length: u64) -> Result<TcpStream> {
    // Left to grow, the visitors' own buffers would use up what the kernel allows all sockets together.
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(64 << 10)?;
    let mut visitor = socket.connect(proxy.port.address()).await?;
    let (host, prefix) = sites.each().next().context("there is no site")?;
    visitor.write_all(format!("GET {prefix}/{HUGE} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).await?;
    let mut status = [0; 12];
    visitor.read_exact(&mut status).await?;
    ensure!(status.ends_with(b"200"), "the answer is {}", status.escape_ascii());
    let read = copy(&mut (&mut visitor).take(length), &mut sink()).await?;
    ensure!(read == length, "a download ended");
    Ok(visitor)
}

/// What waits in the proxy's sockets, which counts towards its container's limit.
fn queued_mebibytes(proxy: &Server, backend: &Server) -> Result<f64> {
    let [own, remote] = [proxy, backend].map(|server| format!(":{:04X}", server.port.address().port()));
    let mut bytes = 0;
    for socket in std::fs::read_to_string("/proc/net/tcp")?.lines() {
        if let [_, from, to, _, queues, ..] = Vec::from_iter(socket.split_whitespace())[..]
            && (from.ends_with(&own) || to.ends_with(&remote))
        {
            bytes += queues.split(':').map(|queue| u64::from_str_radix(queue, 16)).sum::<Result<u64, _>>()?;
        }
    }
    Ok(bytes as f64 / f64::from(1 << 20))
}
