//! The API types, model, rules and routing that flaregate's binaries share.
