//! Kubernetes' own syntax for names and labels.

pub const LONGEST_LABEL: usize = 63;
const LONGEST_NAME: usize = 253;

/// The labels that the operator puts on a connector's objects. The first two are its selector.
pub const CONNECTOR_LABEL_KEYS: [&str; 4] = [
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/component",
    "app.kubernetes.io/managed-by",
];

pub fn is_namespace_name(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && is_name_part(text)
}

pub fn is_object_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME && text.split('.').all(is_name_part)
}

pub(crate) fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    text.is_empty() || (text.len() <= LONGEST_LABEL && has_alphanumeric_ends(text) && text.chars().all(inner))
}

fn is_name_part(text: &str) -> bool {
    has_alphanumeric_ends(text) && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn has_alphanumeric_ends(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.ends_with(|c: char| c.is_ascii_alphanumeric())
}
