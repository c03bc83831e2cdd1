//! Accounts, their zones, and what each plan allows.

use serde_json::{Value, json};

use super::{
    ApiError, Cloudflare, Permission,
    access::Access,
    auth::{Caller, forbidden, invisible_zone},
    dns::Records,
    ids::is_hex_id,
    private_routes::PrivateRoute,
    reply::Answer,
    request::{Context, Paging, contains_ignoring_case},
    tunnels::Tunnel,
};

const ZONES_CREATED: &str = "2025-01-01T00:00:00Z";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    /// 200 records, 200 operations a batch.
    Free,
    /// A Free zone from before September 2024: 1,000 records, 200 operations a batch.
    OlderFree,
    /// 3,500 records, 3,500 operations a batch.
    Pro,
    Business,
    /// 1,000,000 records an account, 3,500 operations a batch.
    Enterprise,
}

impl Plan {
    fn is_free(self) -> bool {
        matches!(self, Self::Free | Self::OlderFree)
    }

    fn record_quota(self) -> Option<usize> {
        match self {
            Self::Free => Some(200),
            Self::OlderFree => Some(1_000),
            Self::Pro | Self::Business => Some(3_500),
            Self::Enterprise => None,
        }
    }

    pub(super) fn batch_limit(self) -> usize {
        if self.is_free() { 200 } else { 3_500 }
    }

    pub(super) fn comment_limit(self) -> usize {
        if self.is_free() { 100 } else { 500 }
    }

    pub(super) fn tag_limit(self) -> usize {
        if self.is_free() { 0 } else { 20 }
    }

    pub(super) fn least_ttl(self) -> i64 {
        if self == Self::Enterprise { 30 } else { 60 }
    }

    fn legacy_id(self) -> &'static str {
        match self {
            Self::Free | Self::OlderFree => "free",
            Self::Pro => "pro",
            Self::Business => "business",
            Self::Enterprise => "enterprise",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZoneStatus {
    Initializing,
    Pending,
    Active,
    Moved,
}

impl ZoneStatus {
    fn as_str(self) -> &'static str {
        match self {
            Self::Initializing => "initializing",
            Self::Pending => "pending",
            Self::Active => "active",
            Self::Moved => "moved",
        }
    }
}

#[derive(Default)]
pub(super) struct AccountState {
    pub id: String,
    pub name: String,
    pub tunnels: Vec<Tunnel>,
    pub private_routes: Vec<PrivateRoute>,
    /// Their names, but for the default one's.
    pub virtual_networks: Vec<String>,
    pub access: Access,
}

pub(super) struct ZoneState {
    pub id: String,
    /// In ASCII.
    pub name: String,
    pub account_id: String,
    account_name: String,
    pub plan: Plan,
    pub status: ZoneStatus,
    pub removed: bool,
    pub record_quota: Option<usize>,
    pub records: Records,
}

/// A test's handle on an account.
#[derive(Clone, Debug)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub(super) cloudflare: Cloudflare,
    index: usize,
}

/// A test's handle on a zone.
#[derive(Clone, Debug)]
pub struct Zone {
    pub id: String,
    /// In ASCII.
    pub name: String,
    pub(super) cloudflare: Cloudflare,
    index: usize,
}

impl Cloudflare {
    pub fn add_account(&self, name: &str) -> Account {
        let id = self.world().ids.hex(32);
        self.add_account_with_id(name, &id)
    }

    pub(crate) fn add_account_with_id(&self, name: &str, id: &str) -> Account {
        assert!(is_hex_id(id), "an account id is 32 hex digits, not {id:?}");
        let accounts = &mut self.world().accounts;
        accounts.push(AccountState { id: id.to_owned(), name: name.to_owned(), ..AccountState::default() });
        Account { id: id.to_owned(), name: name.to_owned(), cloudflare: self.clone(), index: accounts.len() - 1 }
    }
}

impl Account {
    /// Adds an active zone.
    pub fn rename(&self, name: &str) {
        self.cloudflare
            .world()
            .accounts
            .iter_mut()
            .filter(|own| own.id == self.id)
            .for_each(|own| own.name = name.to_owned());
    }

    pub fn add_zone(&self, name: &str, plan: Plan) -> Zone {
        let id = self.cloudflare.world().ids.hex(32);
        self.add_zone_with_id(name, plan, &id)
    }

    fn add_zone_with_id(&self, name: &str, plan: Plan, id: &str) -> Zone {
        assert!(is_hex_id(id), "a zone id is 32 hex digits, not {id:?}");
        let name = idna::domain_to_ascii(name).expect("a zone's name is a domain");
        let zones = &mut self.cloudflare.world().zones;
        zones.push(ZoneState {
            id: id.to_owned(),
            name: name.clone(),
            account_id: self.id.clone(),
            account_name: self.name.clone(),
            plan,
            status: ZoneStatus::Active,
            removed: false,
            record_quota: plan.record_quota(),
            records: Records::default(),
        });
        Zone { id: id.to_owned(), name, cloudflare: self.cloudflare.clone(), index: zones.len() - 1 }
    }

    /// The API path of something in this account, for [`Cloudflare::dashboard`].
    pub fn path(&self, rest: &str) -> String {
        format!("/accounts/{}/{rest}", self.id)
    }

    pub(super) fn with<T>(&self, action: impl FnOnce(&mut AccountState) -> T) -> T {
        action(&mut self.cloudflare.world().accounts[self.index])
    }
}

impl Zone {
    pub fn set_status(&self, status: ZoneStatus) {
        self.with(|zone| zone.status = status);
    }

    /// Also resets the record quota to the plan's.
    pub fn set_plan(&self, plan: Plan) {
        self.with(|zone| (zone.plan, zone.record_quota) = (plan, plan.record_quota()));
    }

    /// Gives the zone a quota other than its plan's, as Cloudflare's support can.
    pub fn set_record_quota(&self, quota: usize) {
        self.with(|zone| zone.record_quota = Some(quota));
    }

    /// Takes the zone out of its account. The API no longer shows it.
    pub fn remove(&self) {
        self.with(|zone| zone.removed = true);
    }

    /// The API path of something in this zone, for [`Cloudflare::dashboard`].
    pub fn path(&self, rest: &str) -> String {
        format!("/zones/{}/{rest}", self.id)
    }

    pub(super) fn with<T>(&self, action: impl FnOnce(&mut ZoneState) -> T) -> T {
        action(&mut self.cloudflare.world().zones[self.index])
    }
}

impl AccountState {
    pub fn render(&self) -> Value {
        json!({"id": self.id, "name": self.name, "type": "standard"})
    }
}

impl ZoneState {
    pub fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": idna::domain_to_unicode(&self.name).0,
            "status": self.status.as_str(),
            "paused": false,
            "type": "full",
            "account": {"id": self.account_id, "name": self.account_name},
            "plan": {"legacy_id": self.plan.legacy_id()},
            "owner": {},
            "meta": {},
            "development_mode": 0,
            "name_servers": ["a.ns.example.net", "b.ns.example.net"],
            "original_name_servers": null,
            "original_registrar": null,
            "original_dnshost": null,
            "created_on": ZONES_CREATED,
            "modified_on": ZONES_CREATED,
            "activated_on": (self.status == ZoneStatus::Active).then_some(ZONES_CREATED),
        })
    }

    /// Whether the ASCII name `host` is the zone's apex or below it.
    pub fn holds(&self, host: &str) -> bool {
        host.strip_suffix(&self.name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

pub(super) fn list_accounts(accounts: &[AccountState], caller: &Caller, call: &Context) -> Answer {
    if !caller.is_valid() {
        return Err(forbidden());
    }
    if call.quirks.account_tokens_cannot_list_accounts && caller.is_account_owned() {
        return Err(ApiError::new(400, 1001, "This endpoint does not take account-owned tokens"));
    }
    let found = accounts
        .iter()
        .filter(|account| caller.may(Permission::AccountSettingsRead, &account.id))
        .filter(|account| call.param("name").is_none_or(|name| contains_ignoring_case(&account.name, name)));
    let paging = Paging { default: 20, allowed: 5..=50, reports_total_pages: false };
    call.page(&paging, found.collect(), |account| account.render().to_string())
}

pub(super) fn list_zones(zones: &[ZoneState], caller: &Caller, call: &Context) -> Answer {
    if !caller.is_valid() {
        return Err(invisible_zone());
    }
    let asked = |name: &str, value: &str| call.param(name).is_none_or(|wanted| wanted.eq_ignore_ascii_case(value));
    let found = zones
        .iter()
        .filter(|zone| caller.sees(zone))
        .filter(|zone| !call.quirks.listing_zones_needs_zone_read || caller.may(Permission::ZoneRead, &zone.account_id))
        .filter(|zone| asked("name", &zone.name) && asked("account.id", &zone.account_id))
        .filter(|zone| asked("status", zone.status.as_str()));
    let paging = Paging { default: 20, allowed: 5..=50, reports_total_pages: true };
    call.page(&paging, found.collect(), |zone| zone.render().to_string())
}
