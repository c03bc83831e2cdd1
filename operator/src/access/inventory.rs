//! The Access objects of an account, as lists that all passes share for a few seconds.
//!
//! A list belongs to the token that read it. Our own writes are laid over the lists of every token, and a write whose
//! outcome is in doubt discards them, so that no pass repeats a creation on the word of a list from before it.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::base::Memo;
use crate::cloudflare::{AccessObject, Api, Error, Priority, RemoteApplication, RemotePolicy, RemoteTag, RemoteToken};

/// How long a list is shared.
pub const SHARED_FOR: Duration = Duration::from_secs(10);
/// Longer than a list can be under way and then shared.
const KEEP_WRITES_FOR: Duration = Duration::from_secs(300);
const TEAM_NAME_LASTS: Duration = Duration::from_secs(300);

/// A token's fingerprint and an account.
type Viewpoint = (Arc<str>, String);

#[derive(Default)]
pub struct Inventory {
    applications: Collection<RemoteApplication>,
    policies: Collection<RemotePolicy>,
    tags: Collection<RemoteTag>,
    tokens: Collection<RemoteToken>,
    team_names: Memo<Viewpoint, Result<String, Error>>,
    /// Puts lists and writes in order, which a clock that gives the same time twice cannot.
    serial: AtomicU64,
}

pub struct Collection<T> {
    lists: Memo<Viewpoint, List<T>>,
    /// By account and id.
    learnt: Mutex<HashMap<(String, String), Learnt<T>>>,
}

impl<T> Default for Collection<T> {
    fn default() -> Self {
        Self { lists: Memo::default(), learnt: Mutex::default() }
    }
}

#[derive(Clone)]
struct List<T> {
    began: Instant,
    serial: u64,
    /// A failure is shared as well, or hundreds of passes would each repeat the call.
    items: Result<Arc<[Arc<T>]>, Error>,
}

/// What a call about one object has shown.
struct Learnt<T> {
    at: Instant,
    serial: u64,
    object: Option<Arc<T>>,
}

pub trait Listed: AccessObject + Clone {
    fn collection(inventory: &Inventory) -> &Collection<Self>;
}

macro_rules! listed {
    ($($type:ident in $field:ident),*) => {$(
        impl Listed for $type {
            fn collection(inventory: &Inventory) -> &Collection<Self> {
                &inventory.$field
            }
        }
    )*};
}

listed!(RemoteApplication in applications, RemotePolicy in policies, RemoteTag in tags, RemoteToken in tokens);

/// One pass's view of an account.
pub struct Account {
    pub id: String,
    pub api: Api,
    inventory: Arc<Inventory>,
    max_age: Duration,
    pub opened: Instant,
    /// When the oldest list that this pass has used was asked for.
    oldest_list: Mutex<Instant>,
}

impl Inventory {
    pub fn open(self: &Arc<Self>, api: &Api, account: &str, max_age: Duration) -> Account {
        let opened = Instant::now();
        let (id, api, inventory) = (account.to_owned(), api.clone(), self.clone());
        Account { id, api, inventory, max_age, opened, oldest_list: opened.into() }
    }

    fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::SeqCst)
    }
}

impl Account {
    pub fn oldest_list(&self) -> Instant {
        *self.oldest_list.lock()
    }

    pub async fn list<T: Listed>(&self) -> Result<Vec<Arc<T>>, Error> {
        let collection = T::collection(&self.inventory);
        let fetch = async {
            let (began, serial) = (Instant::now(), self.inventory.next_serial());
            let items = self.urgently().list_access::<T>(&self.id).await;
            Ok::<_, Infallible>(List { began, serial, items: items.map(|all| all.into_iter().map(Arc::new).collect()) })
        };
        let Ok(List { began, serial, items }) =
            collection.lists.get_or_fetch(self.viewpoint(), self.max_age, fetch).await;
        let oldest = began.min(self.oldest_list());
        *self.oldest_list.lock() = oldest;

        let learnt = collection.learnt.lock();
        let newer = learnt.iter().filter(|((account, _), learnt)| *account == self.id && learnt.serial > serial);
        let newer: HashMap<&str, &Learnt<T>> = newer.map(|((_, id), learnt)| (id.as_str(), learnt)).collect();
        let mut all: Vec<Arc<T>> = items?.iter().filter(|item| !newer.contains_key(item.id())).cloned().collect();
        all.extend(newer.values().filter_map(|learnt| learnt.object.clone()));
        all.sort_by(|a, b| a.id().cmp(b.id()));
        Ok(all)
    }

    /// The list, with any of `recorded` that it lacks looked up singly. Paging can skip an object.
    pub async fn list_with<T: Listed>(&self, recorded: &BTreeSet<String>) -> Result<Vec<Arc<T>>, Error> {
        let mut all = self.list::<T>().await?;
        for id in recorded {
            if !all.iter().any(|listed| listed.id() == id) {
                all.extend(self.get(id).await?);
            }
        }
        Ok(all)
    }

    /// Asks Cloudflare, whatever the list says.
    pub async fn get<T: Listed>(&self, id: &str) -> Result<Option<Arc<T>>, Error> {
        let object = self.api.get_access(&self.id, id).await?.map(Arc::new);
        self.learn(id, object.clone());
        Ok(object)
    }

    pub async fn create<T: Listed>(&self, body: &Value) -> Result<Arc<T>, Error> {
        let object = Arc::new(self.write(self.api.create_access::<T>(&self.id, body)).await?);
        self.learn(object.id(), Some(object.clone()));
        Ok(object)
    }

    pub async fn replace<T: Listed>(&self, id: &str, body: &Value) -> Result<Arc<T>, Error> {
        let object = Arc::new(self.write(self.urgently().replace_access::<T>(&self.id, id, body)).await?);
        self.learn(id, Some(object.clone()));
        Ok(object)
    }

    pub async fn delete<T: Listed>(&self, id: &str) -> Result<(), Error> {
        self.write(self.api.delete_access::<T>(&self.id, id)).await?;
        self.learn::<T>(id, None);
        Ok(())
    }

    /// Runs a write. If it is refused, unanswered or abandoned, the account is not as the lists have it.
    pub async fn write<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let mut doubt = Doubt(Some(self));
        let outcome = call.await;
        if !matches!(outcome, Err(Error::Refused { .. } | Error::Unanswered { .. })) {
            doubt.0 = None;
        }
        outcome
    }

    /// Has every token's next reader list this collection anew.
    pub fn discard<T: Listed>(&self) {
        T::collection(&self.inventory).lists.forget_where(|(_, account)| *account == self.id);
    }

    /// None if the token may not read it.
    pub async fn team_name(&self) -> Result<Option<String>, Error> {
        let remembered = async |max_age| {
            let fetch = async { Ok::<_, Infallible>(self.urgently().team_name(&self.id).await) };
            let Ok(answer) = self.inventory.team_names.get_or_fetch(self.viewpoint(), max_age, fetch).await;
            answer
        };
        let answer = match remembered(TEAM_NAME_LASTS).await {
            Err(_) => remembered(SHARED_FOR).await,
            known => known,
        };
        match answer {
            Err(error) if error.is_denied() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// For calls that protected routes wait on, which routine work must not crowd out.
    fn urgently(&self) -> Api {
        self.api.with_priority(Priority::Withdrawal)
    }

    fn viewpoint(&self) -> Viewpoint {
        (self.api.fingerprint().clone(), self.id.clone())
    }

    fn learn<T: Listed>(&self, id: &str, object: Option<Arc<T>>) {
        let mut learnt = T::collection(&self.inventory).learnt.lock();
        learnt.retain(|_, earlier| earlier.at.elapsed() < KEEP_WRITES_FOR);
        let latest = Learnt { at: Instant::now(), serial: self.inventory.next_serial(), object };
        learnt.insert((self.id.clone(), id.to_owned()), latest);
    }
}

/// Acts when dropped, so that a pass which is cut off in the middle of a write is covered too.
struct Doubt<'a>(Option<&'a Account>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        if let Some(account) = self.0 {
            account.discard::<RemoteApplication>();
            account.discard::<RemotePolicy>();
            account.discard::<RemoteTag>();
            account.discard::<RemoteToken>();
        }
    }
}
