//! A zone's records: which may stand together, and changes that apply wholly or not at all.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    record::{Input, Record},
    txt,
};
use crate::cloudflare::{ApiError, Quirks, TxtForm, accounts::ZoneState, reply::to_json, request::Context};

/// Characters over all records of one name and type.
const SET_LIMIT: usize = 8_192;

/// A record with its JSON, rendered once because listings far outnumber writes.
pub(super) struct Stored {
    pub record: Record,
    json: String,
}

impl Stored {
    pub fn json(&self, quirks: Quirks) -> Cow<'_, str> {
        let content = match (self.record.kind.as_str(), quirks.txt_form) {
            ("TXT", TxtForm::Quoted) => txt::quoted(&self.record.text(), txt::STRING_LIMIT),
            ("TXT", TxtForm::Split) => txt::quoted(&self.record.text(), 16),
            ("CNAME", _) if quirks.respelt_cname_targets => self.record.content.to_uppercase() + ".",
            _ => return Cow::Borrowed(&self.json),
        };
        let mut respelt = self.record.clone();
        respelt.content = content;
        Cow::Owned(to_json(&respelt))
    }
}

#[derive(Default)]
pub(in crate::cloudflare) struct Records {
    by_id: BTreeMap<String, Arc<Stored>>,
    by_name: HashMap<String, Vec<Arc<Stored>>>,
}

impl Records {
    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Stored> {
        self.by_id.values().map(Arc::as_ref)
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = &Record> {
        self.by_name.get(name).into_iter().flatten().map(|stored| &stored.record)
    }

    pub(super) fn get(&self, id: &str) -> Result<&Stored, ApiError> {
        self.by_id.get(id).map(Arc::as_ref).ok_or_else(no_such_record)
    }

    fn insert(&mut self, stored: Arc<Stored>) {
        self.by_name.entry(stored.record.name.clone()).or_default().push(stored.clone());
        self.by_id.insert(stored.record.id.clone(), stored);
    }

    fn remove(&mut self, id: &str) -> Option<Arc<Stored>> {
        let stored = self.by_id.remove(id)?;
        self.by_name.get_mut(&stored.record.name)?.retain(|other| !Arc::ptr_eq(other, &stored));
        Some(stored)
    }
}

pub(super) struct Transaction<'a, 'call> {
    zone: &'a mut ZoneState,
    capacity: usize,
    call: &'a mut Context<'call>,
    done: Vec<Step>,
}

enum Step {
    Inserted(Arc<Stored>),
    Removed(Arc<Stored>),
}

impl<'a, 'call> Transaction<'a, 'call> {
    /// Runs `changes`, and undoes them if they fail.
    pub fn run<T>(
        zone: &'a mut ZoneState,
        capacity: usize,
        call: &'a mut Context<'call>,
        changes: impl FnOnce(&mut Self) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let mut transaction = Self { zone, capacity, call, done: Vec::new() };
        changes(&mut transaction).inspect_err(|_| transaction.roll_back())
    }

    pub fn delete(&mut self, id: &str) -> Result<Arc<Stored>, ApiError> {
        let stored = self.zone.records.remove(id).ok_or_else(no_such_record)?;
        self.done.push(Step::Removed(stored.clone()));
        Ok(stored)
    }

    pub fn patch(&mut self, id: &str, input: Input) -> Result<Arc<Stored>, ApiError> {
        let whole = input.over(&self.zone.records.get(id)?.record);
        self.put(id, whole)
    }

    pub(crate) fn put(&mut self, id: &str, input: Input) -> Result<Arc<Stored>, ApiError> {
        let old = self.delete(id)?;
        if input.kind.as_ref().is_some_and(|kind| *kind != old.record.kind) {
            return Err(ApiError::new(400, 1001, "A record's type cannot be changed"));
        }
        let mut record = input.into_record(self.zone, id.to_owned(), self.call.now)?;
        record.created_on = old.record.created_on;
        self.insert(record)
    }

    pub fn post(&mut self, input: Input) -> Result<Arc<Stored>, ApiError> {
        let record = input.into_record(self.zone, self.call.ids.hex(32), self.call.now)?;
        let stored = self.insert(record)?;
        if self.zone.records.len() > self.capacity {
            return Err(ApiError::new(400, 81045, "Record quota exceeded"));
        }
        Ok(stored)
    }

    fn insert(&mut self, record: Record) -> Result<Arc<Stored>, ApiError> {
        let at_apex = record.name == self.zone.name;
        let neighbours = || self.zone.records.named(&record.name);
        if let Some(conflict) = neighbours().find_map(|other| conflict(&record, other, at_apex)) {
            return Err(conflict);
        }
        let set: usize = neighbours().filter(|other| other.kind == record.kind).map(|other| other.content.len()).sum();
        if set + record.content.len() > SET_LIMIT {
            return Err(ApiError::new(400, 1001, "The records of this name and type are too large together"));
        }
        let stored = Arc::new(Stored { json: to_json(&record), record });
        self.zone.records.insert(stored.clone());
        self.done.push(Step::Inserted(stored.clone()));
        Ok(stored)
    }

    fn roll_back(&mut self) {
        while let Some(step) = self.done.pop() {
            match step {
                Step::Inserted(stored) => drop(self.zone.records.remove(&stored.record.id)),
                Step::Removed(stored) => self.zone.records.insert(stored),
            }
        }
    }
}

/// Why `new` may not join `old` at their name. No message names the record, so a batch's error does not either.
fn conflict(new: &Record, old: &Record, at_apex: bool) -> Option<ApiError> {
    let (code, message) = match (new.kind.as_str(), old.kind.as_str()) {
        ("CNAME", "A" | "AAAA" | "CNAME") => (81053, "An A, AAAA or CNAME record already has that name"),
        ("A" | "AAAA", "CNAME") => (81054, "A CNAME record already has that name"),
        (a, b) if a == b && new.text() == old.text() => (81058, "An identical record already exists"),
        ("NS" | "DS", "NS" | "DS") => return None,
        ("NS", _) | (_, "NS") if !at_apex => (81056, "NS records cannot share their name with other records"),
        _ => return None,
    };
    Some(ApiError::new(400, code, message))
}

fn no_such_record() -> ApiError {
    ApiError::new(404, 81044, "Record does not exist")
}
