//! HTTP/1.1, towards visitors and backends alike.
//!
//! hyper speaks only HTTP/2 here. Its HTTP/1.1 refuses queries that browsers send, drops the trailers of gRPC, limits a
//! head by its number of headers, and hands each request from one task to another.
//!
//! `parse`, `framing`, `decode` and `encode` are pure. No framing passes the proxy: a body is decoded, and framed anew.

mod body;
mod decode;
mod encode;
mod framing;
mod input;
mod parse;
#[cfg(test)]
mod tests;
mod trailers;
mod wire;

pub(crate) use body::{Body, Broken, send};
pub(crate) use encode::{request_head, response_head};
pub(crate) use framing::Framing;
pub(crate) use parse::{Refusal, request as parse_request, response as parse_response};
pub(crate) use wire::{HeadError, Progress, Wire};
