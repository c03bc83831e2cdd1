//! The two markers that say whose a record is: its comment, and an ownership record beside it. The formats are cfgate's.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use flaregate_shared::Key;
use flaregate_shared::api::{AUTO_TTL, RecordType};
use sha2::{Digest, Sha256};

use crate::cloudflare::DnsRecord;

pub const TXT: &str = "TXT";
const OWNER: &str = "cfgate/owner=";
const RESOURCE: &str = "cfgate/resource=CloudflareDNS/";
const HERITAGE: &str = "heritage=cfgate,";
const TXT_COMMENT: &str = "cfgate ownership record";
const OPERATION_BYTES: usize = 7;
const OPERATION_LENGTH: usize = 10;

/// A CloudflareDNS as markers name it.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    /// The UID of the installation's namespace, a slash, and the object's UID.
    pub id: String,
    pub key: Key,
    /// What the names of its ownership records start with.
    pub prefix: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Marker {
    None,
    /// It names an owner, but not in a form that proves anything.
    Ambiguous,
    Owner {
        id: String,
        /// Of the write that created a data record.
        operation: Option<String>,
        /// The `namespace/name` in an ownership record.
        resource: Option<String>,
    },
}

impl Owner {
    /// With an operation this is exactly the 100 characters that a Free zone allows.
    pub fn comment(&self, operation: Option<&str>) -> String {
        match operation {
            Some(operation) => format!("{OWNER}{},op={operation}", self.id),
            None => format!("{OWNER}{}", self.id),
        }
    }

    pub fn txt_name(&self, hostname: &str) -> String {
        format!("{}.{hostname}", self.prefix)
    }

    /// The hostname that a TXT record of this name would be the ownership record of.
    pub fn hostname_of_txt<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.prefix)?.strip_prefix('.')
    }

    pub fn txt_record(&self, hostname: &str) -> DnsRecord {
        DnsRecord {
            id: String::new(),
            name: self.txt_name(hostname),
            kind: TXT.to_owned(),
            // Without quotes, or cfgate could not read it after a return to it.
            content: format!("{HERITAGE}{OWNER}{},{RESOURCE}{}", self.id, self.key),
            ttl: AUTO_TTL,
            proxied: false,
            comment: Some(TXT_COMMENT.to_owned()),
        }
    }

    /// The id of the write that turns `previous`, a record's id, into the wanted record. It is derived, not drawn, so
    /// every attempt at one write has the same id, and an attempt that lands late is still recognised.
    pub fn operation(&self, zone_id: &str, hostname: &str, kind: RecordType, previous: Option<&str>) -> String {
        let digest = Sha256::digest(format!("{} {zone_id} {hostname} {kind} {}", self.id, previous.unwrap_or("")));
        URL_SAFE_NO_PAD.encode(digest.get(..OPERATION_BYTES).unwrap_or_default())
    }
}

impl Marker {
    /// A TXT record is marked by its content, and any other by its comment.
    pub fn of(record: &DnsRecord) -> Self {
        if record.kind == TXT {
            let text = unquoted(&record.content);
            return Self::of_heritage(&text).unwrap_or_else(|| Self::unproven(&text));
        }
        let comment = record.comment.as_deref().unwrap_or_default();
        Self::of_comment(comment).or_else(|| Self::of_heritage(comment)).unwrap_or_else(|| Self::unproven(comment))
    }

    #[cfg(test)]
    pub fn owner(&self) -> Option<&str> {
        if let Self::Owner { id, .. } = self { Some(id) } else { None }
    }

    pub fn operation(&self) -> Option<&str> {
        if let Self::Owner { operation, .. } = self { operation.as_deref() } else { None }
    }

    fn of_comment(comment: &str) -> Option<Self> {
        let rest = comment.strip_prefix(OWNER)?;
        let (id, operation) = rest.split_once(",op=").map_or((rest, None), |(id, operation)| (id, Some(operation)));
        let is_operation = |text: &str| {
            text.len() == OPERATION_LENGTH
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        (is_name(id) && operation.is_none_or(is_operation)).then(|| Self::Owner {
            id: id.to_owned(),
            operation: operation.map(str::to_owned),
            resource: None,
        })
    }

    fn of_heritage(text: &str) -> Option<Self> {
        let fields = text.strip_prefix(HERITAGE)?.split(',');
        let mut owners = fields.clone().filter_map(|field| field.strip_prefix(OWNER));
        let id = owners.next().filter(|id| is_name(id) && owners.next().is_none())?;
        let resource = fields.filter_map(|field| field.strip_prefix(RESOURCE)).find(|resource| is_name(resource));
        Some(Self::Owner { id: id.to_owned(), operation: None, resource: resource.map(str::to_owned) })
    }

    fn unproven(text: &str) -> Self {
        if text.contains(OWNER) { Self::Ambiguous } else { Self::None }
    }
}

/// Whether the text could be UIDs or Kubernetes names, and so is safe to repeat in a message.
fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._".contains(&byte))
}

/// Cloudflare returns a TXT record's content as it was sent, in quotes, or as several quoted strings.
fn unquoted(content: &str) -> String {
    if content.starts_with('"') { content.split('"').skip(1).step_by(2).collect() } else { content.to_owned() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::dns::testing::{US, commented, seeded, us};

    #[test]
    fn markers_are_written_as_cfgate_writes_them() {
        let operation = us().operation("zone", "app.example.com", RecordType::Cname, None);
        let comment = us().comment(Some(&operation));
        assert_eq!((comment.len(), us().comment(None).len()), (100, 86));
        assert_eq!(Marker::of(&commented(&comment)).operation(), Some(operation.as_str()));

        let txt_record = us().txt_record("*.example.com");
        assert_eq!(txt_record.name, "_cfgate.*.example.com");
        assert_eq!(
            txt_record.content,
            format!("heritage=cfgate,cfgate/owner={US},cfgate/resource=CloudflareDNS/default/d")
        );
    }

    #[test]
    fn only_an_exact_comment_proves_ownership() {
        let marker = |comment: String| Marker::of(&commented(&comment));
        for owned in ["cfgate/owner=ID", "cfgate/owner=ID,op=a-b_c12345", "heritage=cfgate,cfgate/owner=ID,x=y"] {
            assert_eq!(marker(owned.replace("ID", US)).owner(), Some(US), "{owned}");
        }
        for unclear in [
            "was cfgate/owner=ID",
            "cfgate/owner=ID keep",
            "cfgate/owner=ID,op=short",
            "cfgate/owner=",
            "heritage=cfgate,cfgate/owner=ID,cfgate/owner=ID",
        ] {
            assert_eq!(marker(unclear.replace("ID", US)), Marker::Ambiguous, "{unclear}");
        }
        assert_eq!(marker("managed by cfgate".to_owned()), Marker::None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_ownership_record_is_recognised_however_it_is_split(length in 1_usize..200) {
            let txt_record = us().txt_record("app.example.com");
            let strings = txt_record.content.as_bytes().chunks(length).map(|part| format!("\"{}\"", part.escape_ascii()));
            let split = DnsRecord { content: strings.collect::<Vec<_>>().join(" "), ..txt_record.clone() };
            prop_assert_eq!(Marker::of(&split), Marker::of(&txt_record));
        }

        #[test]
        fn text_around_our_marker_never_reads_as_ours(before in "\\PC{0,3}", after in "\\PC{0,3}") {
            let marker = Marker::of(&commented(&format!("{before}{}{after}", us().comment(None))));
            prop_assert_eq!(marker.owner() == Some(US), before.is_empty() && after.is_empty());
        }
    }
}
