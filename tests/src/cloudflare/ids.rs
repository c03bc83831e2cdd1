//! Ids and secrets that look random and repeat from run to run.

use http::Method;
use serde_json::Value;

use super::Cloudflare;

#[derive(Default)]
pub(super) struct Ids {
    state: u64,
    /// Given out in order, each when one of its length is asked for.
    dictated: Vec<String>,
}

impl Cloudflare {
    /// Repeats a recorded write, so that what it creates gets the ids and secrets that it got then.
    #[track_caller]
    pub fn replay(&self, method: Method, path: &str, body: Value, ids: Vec<String>) {
        self.world().ids.dictated = ids;
        self.arrange(method, path, body);
        assert_eq!(self.world().ids.dictated, Vec::<String>::new(), "{path} did not use these ids");
    }
}

impl Ids {
    pub(crate) fn seeded(seed: u64) -> Self {
        Self { state: seed, dictated: Vec::new() }
    }

    /// SplitMix64, which never repeats a value and is cheap in a debug build.
    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn dictated(&mut self, length: usize) -> Option<String> {
        self.dictated.iter().position(|id| id.len() == length).map(|index| self.dictated.remove(index))
    }

    pub fn hex(&mut self, digits: usize) -> String {
        self.dictated(digits).unwrap_or_else(|| self.random_hex(digits))
    }

    fn random_hex(&mut self, digits: usize) -> String {
        let mut hex = String::with_capacity(digits);
        while hex.len() < digits {
            hex += &format!("{:016x}", self.next());
        }
        hex.truncate(digits);
        hex
    }

    pub(crate) fn uuid(&mut self) -> String {
        if let Some(id) = self.dictated(36) {
            return id;
        }
        let hex = self.random_hex(30);
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..])
    }
}

/// Whether `id` has the form of an account, zone or record id.
pub(super) fn is_hex_id(id: &str) -> bool {
    id.len() == 32 && is_hex(id)
}

pub(super) fn is_uuid(id: &str) -> bool {
    id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.split('-').all(is_hex)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
