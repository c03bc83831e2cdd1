//! From routes to a tunnel's ingress document.
//!
//! A [`Binding`] says where one route attaches. Its [`Entry`]s, one for each hostname and match, go into the tunnel's
//! [`Table`], which puts them in the order of Gateway API's precedence and renders the [`Document`].

mod attach;
mod backend;
mod document;
mod entry;
mod fallback;
mod table;

pub use attach::{Admitted, Attachment, Binding, Reason, Rejection, tunnel_of};
pub use backend::{Backend, rule_backend};
pub use document::{Document, IngressRule, Load, UNAVAILABLE};
pub use entry::{Action, Entry};
pub use fallback::Fallback;
pub use table::{Guard, Table};
