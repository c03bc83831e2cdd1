//! Objects and values in parsed form. Text is normalised here, once, and compared as these types everywhere else.

pub mod annotations;
pub mod backend_tls;
pub(crate) mod catalog;
pub mod destination;
pub mod duration;
pub mod endpoints;
pub mod extra_args;
pub mod filter;
pub mod finding;
pub mod gateway;
pub mod grant;
pub mod hostname;
pub mod http;
pub mod key;
pub mod kind;
pub mod labels;
pub mod listener;
pub mod login;
pub mod matching;
pub mod object;
pub mod origin;
pub mod path;
pub mod quantity;
pub mod re2;
pub mod route;
pub mod service;
