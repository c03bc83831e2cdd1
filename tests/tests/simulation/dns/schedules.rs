//! Random edits, foreign writers, faults and crashes, and what must hold through all of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flaregate_tests::cloudflare::{Plan, Record};
use flaregate_tests::simulation::{Chaos, Cluster, for_each_seed, simulate};
use http::Method;
use parking_lot::Mutex;
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::*;

const CHILD: &str = "team.example.com";
const HOSTNAMES: [&str; 3] = ["a.example.com", "*.example.com", "b.team.example.com"];
const TARGETS: [(&str, &str); 5] = [
    ("CNAME", "one.example.net"),
    ("CNAME", "two.example.net"),
    ("A", "203.0.113.1"),
    ("A", "203.0.113.2"),
    ("AAAA", "2001:db8::1"),
];
const RESTRAINTS: [&str; 3] =
    ["policy: upsert-only", "policy: create-only", "cleanupPolicy: {deleteOnRouteRemoval: false}"];
const CHAOS: Chaos = Chaos {
    crash: 0.03,
    cloudflare_fault: 0.15,
    late_write: 0.0,
    kubernetes_fault: 0.05,
    watch_lag: 0.1,
    slow_pods: 0.0,
};

/// What one object asks for.
#[derive(Clone, Debug)]
struct Wish {
    hostnames: Vec<&'static str>,
    target: (&'static str, &'static str),
    has_child_zone: bool,
    has_txt_records: bool,
    /// Whether the hostnames come from a route, and not from explicit entries.
    discovers: bool,
    /// Settings under which records outlive their hostnames.
    restraint: Option<&'static str>,
}

struct World {
    simulation: Simulation,
    zones: [Zone; 2],
    wishes: BTreeMap<&'static str, Wish>,
    /// What others wrote, with the index of its zone.
    foreign: Arc<Mutex<Vec<(usize, Record)>>>,
}

impl Wish {
    fn random(rng: &mut SmallRng, targets: &[(&'static str, &'static str)]) -> Self {
        Self {
            hostnames: HOSTNAMES.into_iter().filter(|_| rng.random_bool(0.6)).collect(),
            target: *targets.choose(rng).unwrap(),
            has_child_zone: rng.random(),
            has_txt_records: rng.random_bool(0.8),
            discovers: rng.random_bool(0.3),
            restraint: RESTRAINTS.choose(rng).copied().filter(|_| rng.random_bool(0.2)),
        }
    }

    fn manifests(&self, name: &str) -> [Manifest; 2] {
        let (routed, listed) = self.hostnames.split_at(if self.discovers { self.hostnames.len() } else { 0 });
        let explicit: Vec<Value> = listed.iter().map(|hostname| json!({"hostname": hostname})).collect();
        let zones = ["example.com"].into_iter().chain(self.has_child_zone.then_some(CHILD));
        let spec = json!({
            "zones": zones.map(|zone| json!({"name": zone})).collect::<Vec<_>>(),
            "source": {"gatewayRoutes": {"annotationFilter": format!("for={name}")}, "explicit": explicit},
            "ownership": {"txtRecord": {"enabled": self.has_txt_records}},
        });
        let dns = external(self.target.0, self.target.1).name(name).merge(json!({"spec": spec}));
        let dns = dns.annotation("cfgate.io/allow-deep-subdomains", "true");
        let route = fixture::route_for(name, APP).annotation("for", name).set("/spec/hostnames", routed);
        [route, self.restraint.into_iter().fold(dns, Manifest::spec)]
    }

    fn zone_of(&self, hostname: &str) -> usize {
        usize::from(self.has_child_zone && hostname.ends_with(CHILD))
    }
}

fn is_marked_by(record: &Record, owner: &str) -> bool {
    record.content.contains(owner) || record.comment.as_ref().is_some_and(|comment| comment.contains(owner))
}

/// Whether the stored status of the record's owner would lead a cleanup to it.
fn is_accounted_for(cluster: &Cluster, zone: &Zone, record: &Record) -> bool {
    cluster.list(DNS).iter().map(|object| &object["status"]).any(|status| {
        let mut known = ["records", "pendingWrites"].into_iter().filter_map(|list| status[list].as_array()).flatten();
        status["ownerId"].as_str().is_some_and(|owner| is_marked_by(record, owner))
            && known.any(|entry| {
                entry["zoneId"] == zone.id && entry["hostname"] == record.name.trim_start_matches("_cfgate.")
            })
    })
}

impl World {
    /// With `is_prompt`, no write lands late, so none may be missing from the status.
    fn new(mut simulation: Simulation, is_prompt: bool) -> Self {
        prepare(&mut simulation);
        // Shorter than a settling period, so that settling proves that a resync changes nothing.
        simulation.intervals.resync = Some(Duration::from_secs(44));
        let zones = [simulation.zone.clone(), simulation.account.add_zone(CHILD, Plan::Free)];
        let world = Self { simulation, zones, wishes: BTreeMap::new(), foreign: Arc::default() };

        let (zones, foreign, cluster) = (world.zones.clone(), world.foreign.clone(), world.simulation.cluster.clone());
        world.simulation.after_each_call(move |method, _| {
            for (index, zone) in zones.iter().enumerate().filter(|_| method != Method::GET) {
                let (mut records, foreign) = (zone.records(), foreign.lock());
                for (_, theirs) in foreign.iter().filter(|(zone, _)| *zone == index) {
                    assert!(records.contains(theirs), "a foreign record was changed: {theirs:?}");
                    records.retain(|record| record != theirs);
                }
                let stray = records.iter().find(|record| is_prompt && !is_accounted_for(&cluster, zone, record));
                assert_eq!(stray, None, "no status knows of this record");
            }
        });
        world
    }

    fn ask(&mut self, name: &'static str, wish: Wish) {
        let stored = self.simulation.cluster.find(DNS, name);
        if stored.is_none_or(|object| object["metadata"]["deletionTimestamp"].is_null()) {
            self.simulation.cluster.apply(wish.manifests(name));
            self.wishes.insert(name, wish);
        }
    }

    /// Lets the object delete again, so that whatever it has kept must go.
    fn lift_restraint(&mut self, name: &'static str) {
        if let Some(wish) = self.wishes.get(name).filter(|wish| wish.restraint.is_some()) {
            self.ask(name, Wish { restraint: None, ..wish.clone() });
        }
    }

    fn withdraw(&mut self, name: &'static str) {
        self.lift_restraint(name);
        self.simulation.cluster.delete(DNS, name);
        self.wishes.remove(name);
    }

    fn act_at_random(&mut self) {
        let rng = &mut self.simulation.rng;
        let (wish, rival) = (Wish::random(rng, &TARGETS), Wish::random(rng, &TARGETS[..2]));
        let hostname = *HOSTNAMES.choose(rng).unwrap();
        let zone = wish.zone_of(hostname);
        match rng.random_range(0..12) {
            0..5 => self.ask("d", wish),
            5 => self.ask("rival", rival),
            6 => self.withdraw("d"),
            7 => self.write_foreign(zone, json!({"type": wish.target.0, "name": hostname, "content": wish.target.1})),
            8 => {
                let content = "heritage=cfgate,cfgate/owner=some/stranger";
                self.write_foreign(
                    zone,
                    json!({"type": "TXT", "name": format!("_cfgate.{hostname}"), "content": content}),
                );
            }
            action => self.tamper(zone, action),
        }
    }

    fn write_foreign(&self, zone: usize, body: Value) {
        self.foreign.lock().extend(self.zones[zone].try_create_record(body).map(|record| (zone, record)));
    }

    /// Someone edits, deletes or replaces a record of the operator's.
    fn tamper(&mut self, zone: usize, action: i32) {
        let mut owned = self.zones[zone].records();
        owned.retain(|record| self.foreign.lock().iter().all(|(_, theirs)| theirs != record));
        let Some(victim) = owned.choose(&mut self.simulation.rng) else { return };
        if action == 9 {
            self.zones[zone].edit_record(&victim.id, json!({"proxied": false, "ttl": 60}));
            return;
        }
        self.zones[zone].delete_record(&victim.id);
        if action == 10 && victim.kind != "TXT" {
            self.write_foreign(zone, json!({"type": victim.kind, "name": victim.name, "content": victim.content}));
        }
    }

    /// With others' records gone, the zones must come to hold just what is wished for, and stay so.
    async fn assert_convergence(&mut self) {
        self.simulation.calm_down();
        ["d", "rival"].into_iter().for_each(|name| self.lift_restraint(name));
        for (zone, record) in self.foreign.lock().drain(..) {
            self.zones[zone].delete_record(&record.id);
        }
        self.simulation.settle().await;
        let objects = self.simulation.cluster.list(DNS);
        assert_eq!(objects.len(), self.wishes.len(), "a deletion is stuck: {objects:#?}");

        let mut unexplained = self.zones.each_ref().map(Zone::records);
        let all = unexplained.clone();
        for (name, wish) in &self.wishes {
            let status = status(&self.simulation, name);
            let owner = status["ownerId"].as_str().unwrap();
            let mut unresolved: Vec<&Value> = status["pendingWrites"].as_array().into_iter().flatten().collect();
            for hostname in &wish.hostnames {
                let (zone, txt_name) = (wish.zone_of(hostname), format!("_cfgate.{hostname}"));
                let here = all[zone].iter().filter(|record| record.name == *hostname || record.name == txt_name);
                let (own, others): (Vec<&Record>, Vec<&Record>) = here.partition(|record| is_marked_by(record, owner));
                let entry = status["records"].as_array().unwrap().iter().find(|entry| entry["hostname"] == *hostname);
                if !others.is_empty() {
                    // The other object was first. What this one had in another zone stays until it has a better one.
                    assert!(own.is_empty() && entry.unwrap()["status"] == "Failed", "{hostname}: {status:#}");
                    let is_kept = |record: &Record| is_marked_by(record, owner) && record.name.ends_with(hostname);
                    unexplained[1 - zone].retain(|record| !is_kept(record));
                    unresolved
                        .retain(|write| write["hostname"] != *hostname || write["zoneId"] != self.zones[1 - zone].id);
                    continue;
                }
                let (txt_records, data): (Vec<&Record>, Vec<&Record>) =
                    own.iter().partition(|record| record.kind == "TXT");
                let found: Vec<_> =
                    data.iter().map(|record| ((&*record.kind, &*record.content), record.proxied)).collect();
                assert_eq!(found, [(wish.target, true)], "{hostname}: {status:#}");
                assert!(
                    txt_records.len() == 1 || txt_records.is_empty() && !wish.has_txt_records,
                    "{hostname}: {txt_records:?}"
                );
                assert_eq!(entry.unwrap()["recordId"], data[0].id, "{hostname}: {status:#}");
                unexplained[zone].retain(|record| !own.contains(&record));
            }
            assert!(unresolved.is_empty(), "{status:#}");
        }
        assert_eq!(unexplained.concat(), [], "these records leaked; the wishes were {:?}", self.wishes);
    }
}

#[test]
fn under_chaos_nothing_foreign_changes_nothing_leaks_and_all_converges() {
    for_each_seed(0..2000, async |simulation| {
        let mut world = World::new(simulation, true);
        world.simulation.set_chaos(CHAOS);
        let first = Wish::random(&mut world.simulation.rng, &TARGETS);
        world.ask("d", first);
        for _ in 0..5 {
            let pause = Duration::from_millis(world.simulation.rng.random_range(0..900));
            world.simulation.run_for(pause).await;
            world.act_at_random();
        }
        world.simulation.run_for(Duration::from_secs(1)).await;
        world.assert_convergence().await;
    });
}

#[test]
fn a_write_that_lands_after_the_next_read_is_still_recognised() {
    for_each_seed(0..100, async |simulation| {
        let mut world = World::new(simulation, false);
        for _ in 0..3 {
            world.simulation.set_chaos(Chaos { late_write: 0.6, ..CHAOS });
            let wish = Wish::random(&mut world.simulation.rng, &TARGETS);
            world.ask("d", wish);
            world.simulation.run_for(Duration::from_secs(5)).await;
            world.assert_convergence().await;
        }
    });
}

#[test]
fn a_crash_at_any_call_boundary_is_recovered_whatever_the_spec_has_become() {
    let first = Wish {
        hostnames: HOSTNAMES.to_vec(),
        target: TARGETS[0],
        has_child_zone: true,
        has_txt_records: true,
        discovers: false,
        restraint: None,
    };
    let moved = Wish { hostnames: HOSTNAMES[1..].to_vec(), target: TARGETS[2], has_child_zone: false, ..first.clone() };
    let emptied = Wish { hostnames: Vec::new(), has_txt_records: false, ..moved.clone() };
    let steps = [Some(first.clone()), Some(moved), None];
    let follow = |world: &mut World, wish: &Option<Wish>| match wish {
        Some(wish) => world.ask("d", wish.clone()),
        None => world.withdraw("d"),
    };
    for afterwards in [None, Some(Some(first)), Some(Some(emptied)), Some(None)] {
        let crashes = (1..).take_while(|boundary| {
            let mut has_crashed = false;
            simulate(async |simulation| {
                let mut world = World::new(simulation, true);
                world.simulation.crash_at_boundary(*boundary);
                for step in &steps {
                    follow(&mut world, step);
                    has_crashed = world.simulation.run_until_crash(Duration::from_secs(5)).await;
                    if has_crashed {
                        afterwards.iter().for_each(|wish| follow(&mut world, wish));
                        return world.assert_convergence().await;
                    }
                }
            });
            has_crashed
        });
        assert!(crashes.count() > 50);
    }
}
