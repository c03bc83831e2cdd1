//! Cloudflare Access: policies with their service tokens, applications, and the guard of Access-required routes.
//!
//! # Ordering
//!
//! A tunnel forwards an Access-required host on the strength of an application and its policies. None of them, nor a
//! policy's token, is changed or removed while such a rule may be published. Each side leaves a durable mark before it
//! writes to Cloudflare and reads the other's from the API server, so neither a crash nor a stale cache lets them pass
//! each other.
//!
//! A tunnel's pass ([`guard`]):
//! 1. Takes a shared lock on each application and policy that its routes require, in sorted order. It never waits for
//!    one: the holder is not Ready, so those routes are denied and the rest of the document goes ahead.
//! 2. Checks that they are Ready and that Cloudflare agrees. What no receipt covers yet is read live.
//! 3. Saves its old and new receipts together, as pending, and then writes the document.
//! 4. Reads the document back. Only then are the old receipts dropped, and the locks with them.
//!
//! A pass that would change or remove protection ([`withdrawal`]):
//! 1. Saves its object as not Ready, from when on no tunnel starts to rely on it.
//! 2. Takes its own object's lock, alone, which lets a tunnel that is past its step 2 finish.
//! 3. Lists the tunnels live. A receipt that names the object blocks it, unless that tunnel is deleted at Cloudflare.
//!    So does a forwarding rule that a request for a protected host can still reach, in the document of a tunnel
//!    whose routes require the object.
//! 4. If blocked, releases the lock and ends; the dropped receipt wakes it. Otherwise it checks ownership on a fresh
//!    read and writes. It becomes Ready after the lock is released, which wakes the tunnels.
//!
//! By default, a host whose published rule checks the JWT stays out of all this, since that rule keeps it closed through
//! any change but three: its application goes, lets preflights through, or gets a policy that admits everyone. Those
//! show in a spec, so the guard denies the host without being told, and only they wait for its receipt.
//!
//! Nobody waits for a lock while holding one, and no tunnel waits for an Access object, not even to be deleted. So
//! there is no cycle, in whatever order objects are pruned. A tunnel that cannot work does hold its receipts, and the
//! waiting object's status then names it.

pub mod application;
mod comparison;
mod generator;
mod guard;
mod inventory;
mod locks;
mod owner;
mod policy;
pub mod quota;
pub mod reach;
mod schedule;
mod scope;
mod withdrawal;

pub use generator::Generator;

/// What the Access passes share. All of it can be lost.
#[derive(Default)]
pub struct Memory {
    inventory: std::sync::Arc<inventory::Inventory>,
    locks: locks::Locks,
    schedule: schedule::Schedule,
    living_tunnels: withdrawal::LivingTunnels,
}
