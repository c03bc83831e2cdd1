//! Ids and secrets that look random and repeat from run to run.

#[derive(Default)]
pub(super) struct Ids(u64);

impl Ids {
    pub fn seeded(seed: u64) -> Self {
        Self(seed)
    }

    /// SplitMix64, which never repeats a value and is cheap in a debug build.
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn hex(&mut self, digits: usize) -> String {
        let mut hex = String::with_capacity(digits);
        while hex.len() < digits {
            hex += &format!("{:016x}", self.next());
        }
        hex.truncate(digits);
        hex
    }

    pub fn uuid(&mut self) -> String {
        let hex = self.hex(30);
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
