//! A plan's parts: what is to happen to one hostname in one zone, and what the status says of it until then.

use flaregate_shared::api::{DnsRecordStatus, PendingWrite, RecordState};
use serde_json::json;

use crate::cloudflare::DnsRecord;
use crate::control::{Action, Change};

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Create { after: DnsRecord },
    Update { before: DnsRecord, after: DnsRecord },
    Delete { before: DnsRecord },
}

/// Edits that go into one batch, so that a record and its ownership record come and go together.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangeSet {
    pub edits: Vec<Edit>,
    /// The item's entries once the edits are made, but for the id of a new record.
    pub outcome: Vec<DnsRecordStatus>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Item {
    pub hostname: String,
    /// Empty if the hostname has no zone.
    pub zone_id: String,
    /// Its part of `status.records`. An entry has a zone id only while something in that zone is ours.
    pub entries: Vec<DnsRecordStatus>,
    /// Its part of `status.pendingWrites`.
    pub intents: Vec<PendingWrite>,
    pub change: Option<ChangeSet>,
    /// What we have here is to be deleted, whether or not that can be done.
    pub is_obsolete: bool,
    /// The markers do not show that the hostname is ours.
    pub is_contested: bool,
    /// Only an edit in the cluster can cure its failure.
    pub is_invalid: bool,
    /// It is no longer wanted here, but a write that got no answer may still create it.
    pub is_awaited: bool,
    /// What the hostname's move is waiting for.
    pub wait: Option<String>,
    /// The stored status already holds an obligation for it.
    pub is_recorded: bool,
}

impl Edit {
    pub fn summary(&self) -> Change {
        let (action, record) = match self {
            Self::Create { after } => (Action::Create, after),
            Self::Update { before, .. } => (Action::Update, before),
            Self::Delete { before } => (Action::Delete, before),
        };
        let settings = |it: &DnsRecord| json!({"content": it.content, "proxied": it.proxied, "ttl": it.ttl, "comment": it.comment});
        let (name, id) = (format!("{} {}", record.kind, record.name), self.before().map(|it| it.id.as_str()));
        Change::new(action, "record", &name, id).between(self.before().map(settings), self.after().map(settings))
    }

    pub fn before(&self) -> Option<&DnsRecord> {
        match self {
            Self::Create { .. } => None,
            Self::Update { before, .. } | Self::Delete { before } => Some(before),
        }
    }

    pub fn after(&self) -> Option<&DnsRecord> {
        match self {
            Self::Create { after } | Self::Update { after, .. } => Some(after),
            Self::Delete { .. } => None,
        }
    }
}

impl Item {
    pub fn edits(&self) -> &[Edit] {
        self.change.as_ref().map_or(&[], |change| &change.edits)
    }

    /// How many more records the zone holds after the change.
    pub fn growth(&self) -> usize {
        let count = |side: fn(&Edit) -> Option<&DnsRecord>| self.edits().iter().filter_map(side).count();
        count(Edit::after).saturating_sub(count(Edit::before))
    }

    /// Whether something at Cloudflare is ours.
    pub fn holds_records(&self) -> bool {
        self.entries.iter().any(|entry| entry.zone_id.is_some() || entry.record_id.is_some())
    }

    /// Whether the status must keep it, for cleanup or recovery.
    pub fn is_obligation(&self) -> bool {
        self.holds_records() || !self.intents.is_empty()
    }

    /// Why it failed, in this pass or, for a change that is still to be tried again, in an earlier one.
    pub fn error(&self) -> Option<&str> {
        self.entries.iter().find_map(|entry| entry.error.as_deref())
    }

    pub fn fail(&mut self, message: &str) {
        self.change = None;
        self.set_state(RecordState::Failed, Some(message));
    }

    pub fn waiting(mut self, cause: String) -> Self {
        self.set_state(RecordState::Pending, None);
        Self { wait: Some(cause), ..self }
    }

    pub fn set_state(&mut self, state: RecordState, error: Option<&str>) {
        for entry in &mut self.entries {
            (entry.status, entry.error) = (state, error.map(str::to_owned));
        }
    }
}
