//! The markers that say whose an Access object is: a tag on an application, and the end of a policy's or token's name.
//! They are cfgate's, byte for byte.

use flaregate_shared::Key;
use flaregate_shared::finding::quoted;
use flaregate_shared::model::annotations::{ADOPT_EXISTING, ADOPT_FROM};
use kube::api::ObjectMeta;

use crate::base::Failure;
use crate::base::short_hash;
use crate::cloudflare::RemoteApplication;

/// On every managed application, beside its owner's tag.
pub const SHARED_TAG: &str = "cfgate";
const TAG_PREFIX: &str = "cfgate:";
const NAME_MARKER: &str = " [cfgate:";
const ID_DIGITS: usize = 28;
const LONGEST_STEM: usize = 70;

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub id: String,
    /// What cfgate tagged with before owners were told apart by UID.
    pub old_tag: String,
    pub may_adopt: bool,
    /// The id of an owner whose objects are taken over, as far as they are wanted.
    pub predecessor: Option<String>,
}

/// What an object's marker says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ownership {
    Ours,
    /// It has no owner's marker, and can be adopted.
    Unmarked,
    /// The predecessor's. It may be taken, and until then is not ours to delete.
    Inherited,
    Foreign,
}

impl Owner {
    pub fn new(installation_uid: &str, object: &ObjectMeta) -> Self {
        Self {
            id: short_hash(format!("{installation_uid}/{}", object.uid.as_deref().unwrap_or_default()), ID_DIGITS),
            old_tag: format!("{TAG_PREFIX}{}", short_hash(Key::of(object).to_string(), ID_DIGITS)),
            may_adopt: ADOPT_EXISTING.opted_in(object) == Ok(true),
            predecessor: None,
        }
    }

    pub fn tag(&self) -> String {
        format!("{TAG_PREFIX}{}", self.id)
    }

    /// The name at Cloudflare of a policy or token.
    pub fn marked(&self, name: &str) -> String {
        let stem = name.get(..name.floor_char_boundary(LONGEST_STEM)).unwrap_or_default();
        format!("{stem}-{}{NAME_MARKER}{}]", short_hash(name, 12), self.id)
    }

    /// The name that the predecessor gave a token.
    pub fn formerly_marked(&self, name: &str) -> Option<String> {
        self.predecessor.clone().map(|id| Self { id, ..self.clone() }.marked(name))
    }

    pub fn of_name(&self, name: &str) -> Ownership {
        self.judge(owner_in_name(name).as_slice())
    }

    pub fn of_application(&self, application: &RemoteApplication) -> Ownership {
        self.judge(&self.owners_of(application))
    }

    /// The ids in an application's tags.
    pub fn owners_of<'a>(&self, application: &'a RemoteApplication) -> Vec<&'a str> {
        let tags = application.fields.texts("tags").filter(|tag| *tag != self.old_tag);
        tags.filter_map(|tag| tag.strip_prefix(TAG_PREFIX)).collect()
    }

    fn judge(&self, owners: &[&str]) -> Ownership {
        match owners {
            [] => Ownership::Unmarked,
            _ if owners.contains(&self.id.as_str()) => Ownership::Ours,
            [only] if self.predecessor.as_deref() == Some(only) => Ownership::Inherited,
            _ => Ownership::Foreign,
        }
    }

    /// Passes if a policy or token that looks like the one that is wanted may be written to.
    pub fn may_take(&self, kind: &str, name: &str, id: &str) -> Result<(), Failure> {
        self.consent(owner_in_name(name).as_slice(), kind, name, id)
    }

    pub fn may_take_application(&self, application: &RemoteApplication) -> Result<(), Failure> {
        self.consent(&self.owners_of(application), "application", application.fields.text("name"), &application.id)
    }

    fn consent(&self, owners: &[&str], kind: &str, name: &str, id: &str) -> Result<(), Failure> {
        let subject = format!("the Access {kind} {} ({id})", quoted(name));
        match self.judge(owners) {
            Ownership::Ours | Ownership::Inherited => Ok(()),
            Ownership::Unmarked if self.may_adopt => Ok(()),
            Ownership::Unmarked => Err(Failure::new(format!(
                "{subject} lacks this object's marker. Fix: set {}: \"true\" to take it over, or delete it at Cloudflare",
                ADOPT_EXISTING.key
            ))),
            Ownership::Foreign => Err(Failure::new(format!(
                "{subject} has another owner's cfgate marker, and deleting this object leaves it. Fix: to take it over, \
                 set {}: {}, anew if it is set already. A route's own application follows its policies",
                ADOPT_FROM.key,
                quoted(owners.first().unwrap_or(&""))
            ))),
        }
    }
}

fn owner_in_name(name: &str) -> Option<&str> {
    name.strip_suffix(']')?.rsplit_once(NAME_MARKER).map(|(_, id)| id)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn owner() -> Owner {
        let object = ObjectMeta {
            namespace: Some("demo".into()),
            name: Some("admin-access".into()),
            uid: Some("22222222-2222-2222-2222-222222222222".into()),
            ..ObjectMeta::default()
        };
        Owner::new("11111111-1111-1111-1111-111111111111", &object)
    }

    #[test]
    fn markers_are_those_that_cfgate_writes() {
        assert_eq!(owner().tag(), "cfgate:a758572adf2a404ba9b5a56e5176");
        assert_eq!(owner().old_tag, "cfgate:71e57be62f43164b151d3a65edf6");
        assert_eq!(owner().marked("allow-admins"), "allow-admins-16ffbedd06f9 [cfgate:a758572adf2a404ba9b5a56e5176]");
    }

    #[test]
    fn a_long_name_is_cut_between_characters_and_stays_distinct() {
        let [a, b] = ["a", "b"].map(|end| owner().marked(&format!("x{}{end}", "é".repeat(40))));
        assert!(a.starts_with(&format!("x{}-", "é".repeat(34))) && a != b);
    }

    #[test]
    fn a_marker_typed_into_a_name_does_not_pass_for_that_owners() {
        let (victim, tenant) = (owner(), Owner { id: "f".repeat(28), ..owner() });
        assert_eq!(victim.of_name(&tenant.marked(&victim.marked("x"))), Ownership::Foreign);
        assert_eq!(victim.of_name(&victim.marked("x")), Ownership::Ours);
        assert_eq!(victim.of_name("x"), Ownership::Unmarked);
    }
}
