//! Serves one accepted connection, in whichever version of HTTP it speaks.

use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;
use std::{io, net};

use tokio::net::TcpStream;
use tokio::task::spawn_local;
use tracing::debug;

use super::{http1, http2};
use crate::socket::{Peer, Socket};
use crate::worker::Downstream;

const HTTP2_PREFACE: &[u8; 4] = b"PRI ";

pub(super) fn spawn(downstream: Rc<Downstream>, stream: net::TcpStream) -> Weak<Downstream> {
    let handle = Rc::downgrade(&downstream);
    spawn_local(async move {
        serve(downstream, stream).await.inspect_err(|error| debug!(%error, "a connection ended badly"))
    });
    handle
}

async fn serve(downstream: Rc<Downstream>, stream: net::TcpStream) -> anyhow::Result<()> {
    let stream = TcpStream::from_std(stream)?;
    let Some(is_http2) = downstream.obey(pin!(speaks_http2(&stream)), None).await else { return Ok(()) };
    let socket = Socket::new(stream, Peer::Visitor)?;
    downstream.is_http2.set(is_http2?);
    if downstream.is_http2.get() {
        Box::pin(http2::serve(&downstream, socket)).await?;
    } else {
        http1::serve(&downstream, socket).await;
    }
    Ok(())
}

async fn speaks_http2(stream: &TcpStream) -> io::Result<bool> {
    let mut start = [0; HTTP2_PREFACE.len()];
    loop {
        let length = stream.peek(&mut start).await?;
        if length == 0 || length == start.len() || start.get(..length) != HTTP2_PREFACE.get(..length) {
            return Ok(start == *HTTP2_PREFACE);
        }
        // A socket stays readable after a peek, so there is nothing to wait on for the next byte.
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
