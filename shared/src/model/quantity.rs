//! Kubernetes' resource quantities, such as `500m` and `256Mi`.

use k8s_openapi::api::core::v1::ResourceRequirements;

const SUFFIXES: [(&str, f64); 15] = [
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
];

/// The amount in thousandths, to which a Pod's resources are rounded. None if it is no quantity, or negative.
pub fn parse_milli(text: &str) -> Option<f64> {
    let text = text.trim();
    let suffixed = SUFFIXES.iter().find_map(|(suffix, factor)| Some((text.strip_suffix(suffix)?, *factor)));
    let (number, factor) = suffixed.unwrap_or((text, 1.0));
    let has_two_scales = suffixed.is_some() && number.contains(['e', 'E']);
    let amount = number.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount >= 0.0 && !has_two_scales)?;
    Some((amount * factor * 1000.0).round())
}

/// In bytes. None if there is no limit.
pub fn memory_limit(resources: &ResourceRequirements) -> Option<usize> {
    Some((parse_milli(&resources.limits.as_ref()?.get("memory")?.0)? / 1000.0) as usize).filter(|bytes| *bytes > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_amount_is_the_same() {
        for (one, other) in [("700m", "0.7"), ("1Gi", "1024Mi"), ("1k", "1e3"), ("1E", "1E18")] {
            assert_eq!(parse_milli(one).unwrap(), parse_milli(other).unwrap(), "{one}");
        }
    }

    #[test]
    fn other_units_are_no_quantities() {
        for text in ["", "256MB", "1K", "1 Gi", "-1", "inf", "1e3Mi"] {
            assert_eq!(parse_milli(text), None, "{text}");
        }
    }
}
