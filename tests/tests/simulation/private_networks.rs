//! `spec.privateNetworks`: the routes at Cloudflare, whose they are, and what keeping them costs.

use std::time::Duration;

use flaregate_tests::cloudflare::Fault;
use flaregate_tests::sandbox::{Manifest, condition, fixture};
use flaregate_tests::simulation::{Chaos, Simulation, for_each_seed, simulate};
use http::Method;
use serde_json::{Value, json};

use crate::{apply, delete, planned};

const TUNNEL: &str = "CloudflareTunnel";
const RESYNC: Duration = Duration::from_secs(300);
const LISTS: [&str; 3] = ["teamnet/routes", "routes/hostname", "virtual_networks"];
const BOTH: &str = "[{cidr: 10.1.0.0/16}, {hostname: db.internal}]";
const NONE: [&str; 0] = [];

fn tunnel(entries: &str) -> Manifest {
    fixture::tunnel().spec(&format!("{{privateNetworks: {entries}}}"))
}

async fn publish(simulation: &mut Simulation, entries: &str) {
    simulation.cluster.apply(fixture::published());
    apply(simulation, [tunnel(entries)]).await;
}

fn id(simulation: &Simulation) -> String {
    simulation.account.tunnel_named("t").unwrap().id
}

fn routes(simulation: &Simulation) -> Vec<String> {
    let mut routes = simulation.account.private_routes(&id(simulation));
    routes.sort();
    routes
}

/// The message of the condition, which is empty while all is well.
fn trouble(simulation: &Simulation) -> Option<String> {
    let object = simulation.cluster.get(TUNNEL, "t");
    Some(condition(&object, "PrivateNetworksSynced")?["message"].as_str().unwrap_or_default().to_owned())
}

fn route_writes(simulation: &Simulation) -> usize {
    LISTS.iter().map(|path| simulation.cloudflare.count_writes(path)).sum()
}

#[test]
fn respelt_routes_are_not_rewritten_and_a_resync_costs_one_list_of_each_type() {
    simulate(async |mut simulation| {
        simulation.account.add_virtual_network("staging");
        let entries = "[{cidr: 10.1.2.3/16}, {cidr: 10.1.0.0/16, virtualNetwork: staging}, {cidr: 10.9.9.9}, \
                       {cidr: 10.9.9.9/32, virtualNetwork: default}, {cidr: 'FD00:0:0::/64'}, {hostname: '*.Shop.internal.'}]";
        publish(&mut simulation, entries).await;
        let expected = ["10.1.0.0/16", "10.1.0.0/16@staging", "10.9.9.9/32", "fd00::/64", "shop.internal"];
        assert_eq!(routes(&simulation), expected);
        assert_eq!(trouble(&simulation).unwrap(), "");

        simulation.cloudflare.clear_calls();
        simulation.cluster.apply([fixture::route_for("new", "new.example.com")]);
        simulation.run_for(RESYNC).await;
        assert_eq!(LISTS.map(|path| simulation.cloudflare.count_calls(path)), [1, 1, 0]);
        simulation.crash();
        simulation.run_for(12 * RESYNC).await;
        assert_eq!(route_writes(&simulation), 0);
    });
}

#[test]
fn edits_are_planned_and_followed_until_nothing_is_left_to_look_at() {
    simulate(async |mut simulation| {
        simulation.account.add_virtual_network("staging");
        publish(&mut simulation, BOTH).await;
        simulation.crash();
        simulation.cluster.apply([tunnel("[{cidr: 10.1.0.0/16, virtualNetwork: staging}]")]);
        let changes = planned(&simulation, TUNNEL).await;
        let changes = Value::from_iter(changes.iter().map(|it| json!([it["action"], it["name"]])));
        assert_eq!(changes, json!([["create", "10.1.0.0/16"], ["delete", "10.1.0.0/16"], ["delete", "db.internal"]]));
        simulation.settle().await;
        assert_eq!(routes(&simulation), ["10.1.0.0/16@staging"]);

        apply(&mut simulation, [tunnel("[]")]).await;
        assert_eq!(routes(&simulation), NONE);
        simulation.run_for(RESYNC).await;
        simulation.cloudflare.clear_calls();
        simulation.run_for(12 * RESYNC).await;
        assert_eq!((LISTS.map(|path| simulation.cloudflare.count_calls(path)), trouble(&simulation)), ([0; 3], None));
    });
}

#[test]
fn a_foreign_route_is_reported_and_left_alone_and_the_rest_is_published() {
    simulate(async |mut simulation| {
        publish(&mut simulation, "[]").await;
        let (account, other) = (simulation.account.clone(), simulation.account.add_tunnel("other").id);
        let elsewhere = account.add_private_route(&other, "10.1.0.0/16");
        let by_hand = account.add_private_route(&id(&simulation), "db.internal");
        account.add_private_route(&id(&simulation), "10.7.0.0/16");
        apply(&mut simulation, [tunnel("[{cidr: 10.1.0.0/16}, {hostname: db.internal}, {cidr: 10.2.0.0/16}]")]).await;
        assert_eq!(routes(&simulation), ["10.2.0.0/16", "10.7.0.0/16", "db.internal"]);
        assert_eq!(route_writes(&simulation), 1);
        let message = trouble(&simulation).unwrap();
        assert!([&other, &elsewhere, &by_hand].iter().all(|part| message.contains(*part)), "{message}");

        account.delete_private_route(&elsewhere);
        apply(&mut simulation, []).await;
        assert!(routes(&simulation).contains(&"10.1.0.0/16".to_owned()));
        apply(&mut simulation, [tunnel("[]")]).await;
        assert_eq!(routes(&simulation), ["10.7.0.0/16", "db.internal"]);
    });
}

#[test]
fn an_entry_that_cannot_work_harms_nothing_else() {
    simulate(async |mut simulation| {
        let entries = "[{cidr: 10.0.0.0/33}, {cidr: 10.3.0.0/16, virtualNetwork: late}, {cidr: 10.2.0.0/16}]";
        publish(&mut simulation, entries).await;
        assert_eq!(routes(&simulation), ["10.2.0.0/16"]);
        let message = trouble(&simulation).unwrap();
        assert!(message.contains("privateNetworks[0].cidr") && message.contains("\"late\""), "{message}");
        simulation.account.add_virtual_network("late");
        simulation.settle().await;
        assert_eq!(routes(&simulation), ["10.2.0.0/16", "10.3.0.0/16@late"]);

        simulation.cloudflare.when(Method::GET, LISTS[0]).always(Fault::Status(500));
        simulation.cluster.delete("HTTPRoute", "web");
        apply(&mut simulation, [tunnel("[]")]).await;
        let ingress = simulation.account.tunnel_named("t").unwrap().ingress().unwrap();
        assert!(!ingress.route("app.example.com", "/").forwards());
        assert!(routes(&simulation).len() == 2 && trouble(&simulation).unwrap().contains("500"));
    });
}

#[test]
fn a_refused_list_holds_up_no_other_type_and_no_adoption() {
    simulate(async |mut simulation| {
        publish(&mut simulation, BOTH).await;
        simulation.cloudflare.when(Method::GET, LISTS[1]).always(Fault::Status(403));
        apply(&mut simulation, [tunnel("[{cidr: 10.2.0.0/16}]")]).await;
        assert_eq!(routes(&simulation), ["10.2.0.0/16", "db.internal"]);
        assert!(trouble(&simulation).unwrap().contains("403"));

        simulation.account.add_tunnel("old");
        apply(&mut simulation, [fixture::tunnel_named("old").annotation("cfgate.io/adopt-existing", "true")]).await;
        let adopter = simulation.cluster.get(TUNNEL, "old");
        assert!(adopter["status"]["tunnelId"].is_string() && condition(&adopter, "PrivateNetworksSynced").is_none());
    });
}

#[test]
fn refused_creations_leave_the_request_budget_to_others() {
    for (status, most) in [(400, 200), (403, 12)] {
        simulate(async |mut simulation| {
            simulation.cloudflare.when(Method::POST, LISTS[0]).always(Fault::Status(status));
            let entries = Vec::from_iter((0..100).map(|index| format!("{{cidr: 10.{index}.0.0/16}}")));
            publish(&mut simulation, &format!("[{}]", entries.join(", "))).await;
            simulation.cloudflare.clear_calls();
            simulation.run_for(2 * RESYNC).await;
            let calls = simulation.cloudflare.calls_to(LISTS[0]);
            let creations = calls.iter().filter(|call| call.method == Method::POST).count();
            assert!((1..=2 * most).contains(&creations), "{status}: {creations}");
        });
    }
}

#[test]
fn narrower_bounds_withdraw_what_is_outside_them() {
    simulate(async |mut simulation| {
        publish(&mut simulation, "[{cidr: 10.1.0.0/16}, {cidr: 0.0.0.0/0}, {hostname: db.internal}]").await;
        assert_eq!(routes(&simulation).len(), 3);
        simulation.settings.private_ranges = vec!["10.0.0.0/8".parse().unwrap()];
        simulation.crash();
        simulation.settle().await;
        assert_eq!(routes(&simulation), ["10.1.0.0/16"]);
        simulation.settings.private_namespaces = vec!["edge".to_owned()];
        simulation.crash();
        simulation.settle().await;
        assert_eq!(routes(&simulation), NONE);
        assert!(trouble(&simulation).unwrap().contains("controller.privateNetworks.namespaces"));
    });
}

#[test]
fn a_pause_holds_every_write_back() {
    simulate(async |mut simulation| {
        publish(&mut simulation, BOTH).await;
        let edited = tunnel("[{cidr: 10.2.0.0/16}]");
        apply(&mut simulation, [edited.clone().annotation("cfgate.io/paused", "true")]).await;
        simulation.run_for(RESYNC).await;
        assert_eq!(routes(&simulation), ["10.1.0.0/16", "db.internal"]);
        apply(&mut simulation, [edited.annotation("cfgate.io/paused", "false")]).await;
        assert_eq!(routes(&simulation), ["10.2.0.0/16"]);
    });
}

#[test]
fn the_routes_go_with_an_orphaned_tunnel_to_whoever_adopts_it() {
    simulate(async |mut simulation| {
        apply(&mut simulation, [fixture::secret(), tunnel(BOTH).annotation("cfgate.io/deletion-policy", "orphan")])
            .await;
        delete(&mut simulation, TUNNEL, "t").await;
        simulation.crash();
        simulation.cloudflare.clear_calls();

        let (mut next, wanted) = (simulation.another_installation(2), tunnel("[{cidr: 10.1.0.0/16}]"));
        apply(&mut next, [fixture::secret(), wanted.clone()]).await;
        assert_eq!(routes(&next), ["10.1.0.0/16", "db.internal"]);
        apply(&mut next, [wanted.annotation("cfgate.io/adopt-existing", "true")]).await;
        assert_eq!(routes(&next), ["10.1.0.0/16"]);
        assert_eq!((route_writes(&next), trouble(&next).unwrap().as_str()), (1, ""));
    });
}

#[test]
fn after_a_move_the_old_cluster_leaves_the_routes_alone() {
    simulate(async |mut old| {
        apply(&mut old, [fixture::secret(), tunnel(BOTH)]).await;
        let owner = old.cluster.get(TUNNEL, "t")["status"]["ownerId"].take();
        let successor = tunnel("[{cidr: 10.1.0.0/16}]").annotation("cfgate.io/adopt-from", owner.as_str().unwrap());
        let mut new = old.another_installation(2);
        old.cloudflare.clear_calls();
        apply(&mut new, [fixture::secret(), successor]).await;
        old.run_for(2 * RESYNC).await;
        delete(&mut old, TUNNEL, "t").await;
        assert!(old.cluster.find(TUNNEL, "t").is_none());
        assert_eq!((routes(&new), route_writes(&new)), (vec!["10.1.0.0/16".to_owned()], 1));
    });
}

#[test]
fn a_move_back_removes_what_the_other_cluster_has_added() {
    simulate(async |mut old| {
        let owner = |it: &Simulation| it.cluster.get(TUNNEL, "t")["status"]["ownerId"].as_str().unwrap().to_owned();
        apply(&mut old, [fixture::secret(), tunnel("[]")]).await;
        let mut new = old.another_installation(2);
        apply(&mut new, [fixture::secret(), tunnel(BOTH).annotation("cfgate.io/adopt-from", &owner(&old))]).await;
        assert_eq!(routes(&new).len(), 2);
        apply(&mut old, [tunnel("[]").annotation("cfgate.io/adopt-from", &owner(&new))]).await;
        assert_eq!(routes(&old), NONE);
    });
}

#[test]
fn ours_go_before_the_tunnel_and_stay_while_a_foreign_route_keeps_it() {
    simulate(async |mut simulation| {
        publish(&mut simulation, BOTH).await;
        let foreign = simulation.account.add_private_route(&id(&simulation), "10.7.0.0/16");
        delete(&mut simulation, TUNNEL, "t").await;
        assert_eq!(routes(&simulation).len(), 3);

        simulation.account.delete_private_route(&foreign);
        let changes = planned(&simulation, TUNNEL).await;
        assert_eq!(Vec::from_iter(changes.iter().map(|it| &it["kind"])), ["route", "route", "tunnel"]);
        simulation.settle().await;
        assert!(simulation.account.tunnels().is_empty() && simulation.cluster.find(TUNNEL, "t").is_none());
    });
}

#[test]
fn crashes_and_lost_answers_leave_no_route_behind() {
    for_each_seed(0..40, async |mut simulation| {
        simulation.set_chaos(Chaos { crash: 0.02, cloudflare_fault: 0.15, kubernetes_fault: 0.05, ..Chaos::default() });
        simulation.cluster.apply([fixture::secret()]);
        for entries in [BOTH, "[{hostname: cache.internal}]", "[{cidr: 10.2.0.0/16}]"] {
            simulation.cluster.apply([tunnel(entries)]);
            simulation.run_for(Duration::from_secs(10)).await;
        }
        simulation.calm_down();
        simulation.settle().await;
        assert_eq!(routes(&simulation), ["10.2.0.0/16"]);
        delete(&mut simulation, TUNNEL, "t").await;
        assert!(simulation.account.tunnels().is_empty());
    });
}
