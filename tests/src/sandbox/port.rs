//! Loopback ports that no other test, in this process or another, can take.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

use anyhow::{Result, bail};

/// Below the range from which the kernel picks, so that no outgoing connection takes one while its server is down.
const RANGE: Range<u16> = 20_000..32_000;

/// A port that stays reserved, through a file lock, until this is dropped.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let locks = std::env::temp_dir().join(format!("flaregate-ports-{}", rustix::process::getuid().as_raw()));
        fs::create_dir_all(&locks)?;
        for number in RANGE {
            let lock = File::create(locks.join(number.to_string()))?;
            if lock.try_lock().is_ok() && is_free(number) {
                return Ok(Self { number, _lock: lock });
            }
        }
        bail!("no port in {RANGE:?} is free")
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

fn is_free(number: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_given_out_again_although_nothing_listens() {
        let (first, second) = (Port::reserve().unwrap(), Port::reserve().unwrap());
        assert_ne!(first.address(), second.address());
    }
}
