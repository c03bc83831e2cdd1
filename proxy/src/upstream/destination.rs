//! Which addresses a tenant's own destination may resolve to.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

pub fn is_allowed(address: IpAddr, allowed_ranges: &[IpNet]) -> bool {
    let address = address.to_canonical();
    is_public(address) || allowed_ranges.iter().any(|range| range.contains(&address))
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224..=255, ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_and_allowed_ranges_pass() {
        let allowed = |address: &str| is_allowed(address.parse().unwrap(), &["10.1.0.0/16".parse().unwrap()]);
        for address in ["203.0.113.7", "2001:db8::1", "10.1.2.3", "::ffff:10.1.2.3", "64:ff9b::203.0.113.7"] {
            assert!(allowed(address), "{address}");
        }
        for address in
            "0.0.0.0 127.0.0.1 10.2.0.1 100.64.0.1 169.254.0.1 172.16.0.1 192.168.0.1 :: ::1 fe80::1 fd00::1 \
            ::ffff:127.0.0.1 64:ff9b::10.2.0.1 2002:a02:1::"
                .split_whitespace()
        {
            assert!(!allowed(address), "{address}");
        }
    }
}
