//! flaregate's admission webhook and offline checker.
