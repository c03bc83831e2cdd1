//! The `dns_records` endpoints, and a test's view of a zone's records.

mod filter;
mod record;
mod store;
mod txt;

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::record::Record;
pub(super) use self::store::Records;
use self::{
    record::Input,
    store::{Stored, Transaction},
};
use super::{
    ApiError, Zone,
    accounts::ZoneState,
    ids::is_hex_id,
    reply::{Answer, Reply, json_array},
    request::{Context, Paging},
};

const ACCOUNT_QUOTA: usize = 1_000_000;
const PAGING: Paging = Paging { default: 100, allowed: 1..=5_000_000, reports_total_pages: true };

/// The most records that `zone` may hold: its own quota, or what its siblings leave of the account's.
pub(super) fn capacity(zone: &ZoneState, zones: &[ZoneState]) -> usize {
    zone.record_quota.unwrap_or_else(|| {
        let siblings = zones.iter().filter(|other| other.account_id == zone.account_id && other.id != zone.id);
        ACCOUNT_QUOTA.saturating_sub(siblings.map(|other| other.records.len()).sum())
    })
}

pub(super) fn route(zone: &mut ZoneState, capacity: usize, call: &mut Context, path: &[&str]) -> Answer {
    let quirks = call.quirks;
    let single = |stored: &Stored| Reply::raw(stored.json(quirks).into_owned());
    match (call.method, path) {
        ("GET", []) => call.page(&PAGING, filter::select(&zone.records, call)?, |stored| stored.json(quirks)),
        ("GET", ["usage"]) => Reply::ok(json!({"record_quota": zone.record_quota, "record_usage": zone.records.len()})),
        ("POST", ["batch"]) => batch(zone, capacity, call),
        ("POST", []) => {
            let input = call.json(unparsable)?;
            single(&*Transaction::run(zone, capacity, call, |changes| changes.post(input))?)
        }
        (_, [id]) if !is_hex_id(id) => Err(ApiError::malformed_id(id)),
        ("GET", [id]) => single(zone.records.get(id)?),
        ("PATCH", [id]) => {
            let input = call.json(unparsable)?;
            single(&*Transaction::run(zone, capacity, call, |changes| changes.patch(id, input))?)
        }
        ("PUT", [id]) => {
            let input = call.json(unparsable)?;
            single(&*Transaction::run(zone, capacity, call, |changes| changes.put(id, input))?)
        }
        ("DELETE", [id]) => {
            Transaction::run(zone, capacity, call, |changes| changes.delete(id))?;
            Reply::ok(json!({"id": id}))
        }
        _ => Err(ApiError::no_route()),
    }
}

#[derive(Deserialize)]
struct Batch {
    deletes: Option<Vec<Deletion>>,
    patches: Option<Vec<Input>>,
    puts: Option<Vec<Input>>,
    posts: Option<Vec<Input>>,
}

#[derive(Deserialize)]
struct Deletion {
    id: String,
}

fn batch(zone: &mut ZoneState, capacity: usize, call: &mut Context) -> Answer {
    let batch: Batch = call.json(unparsable)?;
    let deletes = batch.deletes.unwrap_or_default();
    let [patches, puts, posts] = [batch.patches, batch.puts, batch.posts].map(Option::unwrap_or_default);
    let (size, limit) = (deletes.len() + patches.len() + puts.len() + posts.len(), zone.plan.batch_limit());
    if !(1..=limit).contains(&size) {
        // The real code is unknown, so a client has nothing to recognise here.
        return Err(ApiError::new(400, 1001, format!("A batch takes 1 to {limit} operations, not {size}")));
    }
    let id = |input: &Input| input.id.clone().ok_or_else(|| unparsable("an update needs an id".to_owned()));
    let results: [(&str, Vec<_>); 4] = Transaction::run(zone, capacity, call, |changes| {
        Ok([
            ("deletes", deletes.iter().map(|deletion| changes.delete(&deletion.id)).collect::<Result<_, _>>()?),
            ("patches", patches.into_iter().map(|input| changes.patch(&id(&input)?, input)).collect::<Result<_, _>>()?),
            ("puts", puts.into_iter().map(|input| changes.put(&id(&input)?, input)).collect::<Result<_, _>>()?),
            ("posts", posts.into_iter().map(|input| changes.post(input)).collect::<Result<_, _>>()?),
        ])
    })?;
    let members = results.map(|(operation, mut records)| {
        if records.is_empty() {
            return format!(r#""{operation}":null"#);
        }
        if call.quirks.reversed_batch_results {
            records.reverse();
        }
        format!(r#""{operation}":{}"#, json_array(records.iter().map(|stored| stored.json(call.quirks))))
    });
    Reply::raw(format!("{{{}}}", members.join(",")))
}

fn unparsable(reason: String) -> ApiError {
    ApiError::new(400, 9207, format!("Request body is invalid: {reason}"))
}

impl Zone {
    /// Every record, by name, type and content.
    pub fn records(&self) -> Vec<Record> {
        sorted(self.with(|zone| zone.records.iter().map(|stored| stored.record.clone()).collect()))
    }

    /// The records at a full name, by type and content.
    pub fn records_named(&self, name: &str) -> Vec<Record> {
        sorted(self.with(|zone| zone.records.named(name).cloned().collect()))
    }

    /// The first record of this type at a full name.
    pub fn record(&self, kind: &str, name: &str) -> Option<Record> {
        self.records_named(name).into_iter().find(|record| record.kind == kind)
    }

    pub fn record_count(&self) -> usize {
        self.with(|zone| zone.records.len())
    }

    /// Adds an unproxied record with no comment.
    #[track_caller]
    pub fn add_record(&self, kind: &str, name: &str, content: &str) -> Record {
        self.create_record(json!({"type": kind, "name": name, "content": content}))
    }

    /// Adds a record from the body of a `POST`.
    #[track_caller]
    pub fn create_record(&self, body: Value) -> Record {
        self.stored(&self.cloudflare.create(&self.path("dns_records"), body))
    }

    /// [`create_record`](Self::create_record) for a foreign writer that may lose to a conflict or the quota.
    pub fn try_create_record(&self, body: Value) -> Result<Record, ApiError> {
        let created = self.cloudflare.dashboard(Method::POST, &self.path("dns_records"), body)?;
        Ok(self.stored(created["id"].as_str().expect("a record has an id")))
    }

    /// Changes the fields that `patch` names.
    #[track_caller]
    pub fn edit_record(&self, id: &str, patch: Value) -> Record {
        self.cloudflare.arrange(Method::PATCH, &self.path(&format!("dns_records/{id}")), patch);
        self.stored(id)
    }

    #[track_caller]
    pub fn delete_record(&self, id: &str) {
        self.cloudflare.arrange(Method::DELETE, &self.path(&format!("dns_records/{id}")), Value::Null);
    }

    fn stored(&self, id: &str) -> Record {
        self.with(|zone| zone.records.get(id).expect("the record was just written").record.clone())
    }
}

fn sorted(mut records: Vec<Record>) -> Vec<Record> {
    records.sort_by(|a, b| (&a.name, &a.kind, &a.content).cmp(&(&b.name, &b.kind, &b.content)));
    records
}
