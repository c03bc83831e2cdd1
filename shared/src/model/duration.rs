//! Durations as Go writes them, which is how flags, annotations and fields give them.

use std::time::Duration;

const UNITS: [&str; 7] = ["ns", "us", "µs", "ms", "s", "m", "h"];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a duration such as 30s, 5m or 1h30m")]
pub struct InvalidDuration;

pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty());
    if !units.all(|unit| UNITS.contains(&unit)) {
        return Err(InvalidDuration);
    }
    // Go adds up the terms in any order, where jiff wants the largest unit first.
    let terms = text.as_bytes().chunk_by(|last, next| !(last.is_ascii_alphabetic() && next.is_ascii_digit()));
    let terms = terms.map(|term| str::from_utf8(term).ok()?.parse::<jiff::SignedDuration>().ok());
    let duration = terms.reduce(|sum, term| sum?.checked_add(term?)).flatten().ok_or(InvalidDuration)?;
    // Go counts nanoseconds in 64 bits, and cloudflared would overflow on more.
    i64::try_from(duration.as_nanos()).map_err(|_| InvalidDuration)?;
    duration.try_into().map_err(|_| InvalidDuration)
}

/// None unless it is a whole number of seconds above zero.
pub fn whole_seconds(text: &str) -> Option<u64> {
    parse(text).ok().filter(|time| !time.is_zero() && time.subsec_nanos() == 0).map(|time| time.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in
            [("30s", 30_000), ("1h30m", 5_400_000), ("30m1h", 5_400_000), ("1.5s", 1500), ("8760h", 31_536_000_000)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "30", "-1s", "1d", "30 s", "30sec", "PT30S", "s", "99999999999h"] {
            assert_eq!(parse(text), Err(InvalidDuration), "{text}");
        }
    }
}
