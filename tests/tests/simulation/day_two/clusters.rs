//! A second cluster takes everything over from a first, whose operator goes on running.

use flaregate_tests::cloudflare::Account;
use flaregate_tests::simulation::{Chaos, for_each_seed};

use super::*;

/// Those that name their predecessor. The application that is generated for the route `wiki` follows its policy.
const NAMED: [(&str, &str); 5] =
    [(TUNNEL, "t"), (DNS, "d"), (POLICY, "staff"), (POLICY, "robots"), (APPLICATION, "app")];
const PROTECTED: [&str; 2] = [HOST, "wiki.example.com"];
const PUBLIC: &str = "www.example.com";

fn manifests() -> Vec<Manifest> {
    let robots = fixture::access_policy().name("robots").spec(
        "{name: robots, decision: non_identity, include: [{serviceToken: {name: ci}}], \
          serviceTokens: [{name: ci, duration: 8760h, secretRef: {name: ci}}]}",
    );
    let wiki = fixture::route_for("wiki", PROTECTED[1]).annotation("cfgate.io/access-policies", "staff");
    let own = vec![
        fixture::service(),
        fixture::access_policy(),
        robots,
        fixture::access_application().spec("{policyRefs: [{name: staff}, {name: robots}]}"),
        fixture::route().annotation("cfgate.io/access-required", "default/app"),
        wiki.annotation("cfgate.io/public-paths", "/hooks"),
        fixture::route_for("www", PUBLIC),
    ];
    [fixture::platform(), own].concat()
}

/// What a move must keep.
fn identities(account: &Account) -> Value {
    let apps = Vec::from_iter(account.apps().into_iter().map(|app| (app.id, app.aud)));
    let policies = Vec::from_iter(account.policies().into_iter().map(|policy| policy.id));
    let tokens = Vec::from_iter(account.service_tokens().into_iter().map(|token| token.id));
    json!([Vec::from_iter(account.tunnels().iter().map(Tunnel::token)), apps, policies, tokens])
}

fn owner_id(simulation: &Simulation, (kind, name): (&str, &str)) -> Value {
    simulation.cluster.get(kind, name)["status"]["ownerId"].take()
}

fn succeed(heir: &Simulation, former: &Simulation) {
    NAMED.iter().for_each(|object| annotate(heir, *object, "adopt-from", owner_id(former, *object)));
}

fn service_token(simulation: &Simulation) -> [String; 2] {
    let secret = simulation.cluster.get("Secret", "ci");
    let text = |key: &str| String::from_utf8(STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap();
    ["CF_ACCESS_CLIENT_ID", "CF_ACCESS_CLIENT_SECRET"].map(text)
}

/// Publishes from `old`, and returns a second cluster with the same manifests, whose operator has not started.
async fn blue_and_green(old: &mut Simulation, identity: u32) -> Simulation {
    old.cluster.apply(manifests());
    old.run_for(20 * SECOND).await;
    old.account.connect(&tunnel(old).id);
    let new = old.another_installation(identity);
    new.cluster.apply(manifests());
    new
}

fn copy_secret(new: &Simulation, old: &Simulation) {
    let data = old.cluster.get("Secret", "ci")["data"].take();
    new.cluster.apply([fixture::secret().name("ci").merge(json!({"stringData": null, "data": data}))]);
}

/// After every call of either operator, each host is served as before, and callers' service token works.
fn never_a_gap(old: &Simulation, new: &Simulation) {
    for simulation in [old, new] {
        let (account, zone, [client, secret]) = (old.account.clone(), old.zone.clone(), service_token(old));
        let (before, audiences) =
            (identities(&account), PROTECTED.map(|host| account.app_covering(host, "/").unwrap().aud));
        simulation.after_each_call(move |method, path| {
            let (tunnel, call) = (account.tunnel_named("t").unwrap(), format!("after {method} {path}"));
            for host in PROTECTED.into_iter().chain([PUBLIC]) {
                assert_eq!(service(&tunnel, host), WEB, "{host} {call}");
                assert_eq!(zone.record("CNAME", host).map(|it| it.content), Some(tunnel.domain()), "{host} {call}");
            }
            for (host, audience) in PROTECTED.into_iter().zip(&audiences) {
                let check = tunnel.ingress().unwrap().route(host, "/").access.clone();
                assert_eq!(check.map(|it| it.aud_tags), Some(vec![audience.clone()]), "{host} {call}");
            }
            assert_eq!(identities(&account), before, "{call}");
            assert!(account.accepts_service_token(&client, &secret), "{call}");
        });
    }
}

#[track_caller]
fn assert_holds_everything(simulation: &Simulation) {
    for kind in [TUNNEL, DNS, POLICY, APPLICATION] {
        let proof = if kind == TUNNEL { "ConfigurationSynced" } else { "Ready" };
        for object in simulation.cluster.list(kind) {
            assert!(
                condition(&object, proof).is_some_and(|it| it["status"] == "True"),
                "{kind} {:#}",
                object["status"]
            );
        }
    }
}

async fn delete_everything(simulation: &mut Simulation) {
    ["web", "wiki", "www"].iter().for_each(|route| simulation.cluster.delete("HTTPRoute", route));
    simulation.run_for(3 * SECOND).await;
    for (kind, name) in NAMED.into_iter().rev() {
        simulation.cluster.delete(kind, name);
        simulation.run_for(3 * SECOND).await;
    }
    for kind in [TUNNEL, DNS, POLICY, APPLICATION, "ConfigMap", "Deployment"] {
        assert_eq!(simulation.cluster.list(kind), Vec::<Value>::new());
    }
}

#[test]
fn a_crash_after_any_write_of_a_move_leaves_no_gap_and_the_old_cluster_then_deletes_nothing() {
    for nth in 1.. {
        let mut has_crashed = false;
        simulate(async |mut old| {
            let mut new = blue_and_green(&mut old, 2).await;
            copy_secret(&new, &old);
            never_a_gap(&old, &new);
            succeed(&new, &old);
            new.crash_after_write(nth);
            has_crashed = new.run_until_crash(20 * SECOND).await;
            new.run_for(20 * SECOND).await;
            assert_holds_everything(&new);
            assert_eq!(service_token(&new), service_token(&old), "at {nth}");
            // The old operator has not looked since, so it believes that all is still its own.
            delete_everything(&mut old).await;
        });
        if !has_crashed {
            return assert!(nth > 40, "the move has only {nth} writes");
        }
    }
}

#[test]
fn faults_and_crashes_in_both_clusters_end_with_one_owner_and_no_more_writes() {
    for_each_seed(0..8, async |mut old| {
        let identity = rand::Rng::random_range(&mut old.rng, 2..1000);
        let mut new = blue_and_green(&mut old, identity).await;
        copy_secret(&new, &old);
        never_a_gap(&old, &new);
        succeed(&new, &old);
        let chaos = Chaos {
            crash: 0.01,
            cloudflare_fault: 0.1,
            late_write: 0.0,
            kubernetes_fault: 0.03,
            watch_lag: 0.1,
            slow_pods: 0.1,
        };
        [&old, &new].iter().for_each(|simulation| simulation.set_chaos(chaos));
        old.crash();
        tokio::join!(old.run_for(60 * SECOND), new.run_for(60 * SECOND));
        [&old, &new].iter().for_each(|simulation| simulation.calm_down());
        tokio::join!(old.run_for(HOUR / 6), new.run_for(HOUR / 6));
        assert_holds_everything(&new);
        assert_condition(&old, (TUNNEL, "t"), ["Ready", "TakenOver", owner_id(&new, (TUNNEL, "t")).as_str().unwrap()]);

        old.cloudflare.clear_calls();
        NAMED.iter().for_each(|object| annotate(&new, *object, "adopt-from", Value::Null));
        annotate(&old, (TUNNEL, "t"), "rotate-token", "now");
        tokio::join!(old.run_for(HOUR / 6), new.run_for(HOUR / 6));
        assert_eq!(old.cloudflare.count_writes(""), 0);
    });
}

#[test]
fn a_tunnel_in_use_waits_for_its_logins_and_one_without_connectors_does_not() {
    simulate(async |mut old| {
        let mut new = blue_and_green(&mut old, 2).await;
        let before = tunnel(&old).version();
        annotate(&new, (TUNNEL, "t"), "adopt-from", owner_id(&old, (TUNNEL, "t")));
        new.settle().await;
        assert_condition(&new, (TUNNEL, "t"), ["Ready", "MovePending", "wiki.example.com"]);
        assert!(tunnel(&old).version() == before && new.cluster.list("Deployment").is_empty());

        old.crash();
        old.account.lose_connector(&tunnel(&old).id, tunnel(&old).connectors()[0]);
        new.settle().await;
        assert_eq!([PUBLIC, HOST].map(|host| service(&tunnel(&new), host)), [WEB, "http_status:503"]);
    });
}

#[test]
fn a_late_annotation_still_keeps_the_ids_and_a_lost_secret_is_replaced_with_a_day_to_spare() {
    simulate(async |mut old| {
        let mut new = blue_and_green(&mut old, 2).await;
        let (before, [client, secret]) = (identities(&old.account), service_token(&old));
        // Its own first policies get linked, by an application that the old cluster never had.
        let extra =
            fixture::route_for("extra", "extra.example.com").annotation("cfgate.io/access-policies", "staff, robots");
        apply(&mut new, [extra]).await;
        let former = owner_id(&old, (APPLICATION, "app"));
        assert_condition(&new, (APPLICATION, "app"), ["Ready", "ApplicationError", former.as_str().unwrap()]);

        succeed(&new, &old);
        new.run_for(HOUR / 4).await;
        assert_holds_everything(&new);
        delete(&mut new, "HTTPRoute", "extra").await;
        assert_eq!(identities(&old.account), before);
        let [new_client, new_secret] = service_token(&new);
        assert!(new_client == client && old.account.accepts_service_token(&client, &new_secret));
        assert!(new_secret != secret && old.account.accepts_service_token(&client, &secret));
    });
}

#[test]
fn a_move_can_be_taken_back_although_the_first_annotations_are_still_there() {
    simulate(async |mut old| {
        let mut new = blue_and_green(&mut old, 2).await;
        copy_secret(&new, &old);
        never_a_gap(&old, &new);
        succeed(&new, &old);
        tokio::join!(old.run_for(HOUR / 6), new.run_for(HOUR / 6));
        // Only a CloudflareDNS's stays in force.
        annotate(&new, (DNS, "d"), "adopt-from", Value::Null);
        succeed(&old, &new);
        tokio::join!(old.run_for(HOUR / 6), new.run_for(HOUR / 6));
        old.cloudflare.clear_calls();
        tokio::join!(old.run_for(HOUR / 6), new.run_for(HOUR / 6));
        assert_eq!(old.cloudflare.count_writes(""), 0);
        assert_holds_everything(&old);
        assert_condition(&new, (TUNNEL, "t"), ["Ready", "TakenOver", "remove the annotation and then set"]);
        delete_everything(&mut new).await;
    });
}

#[test]
fn only_the_named_owner_gives_way_and_a_routes_own_application_only_to_the_same_login() {
    simulate(async |mut old| {
        let mut new = blue_and_green(&mut old, 2).await;
        let wiki = old.account.app_covering(PROTECTED[1], "/").unwrap();
        old.account.lose_connector(&tunnel(&old).id, tunnel(&old).connectors()[0]);
        succeed(&new, &old);
        let other = fixture::route_for("wiki", PROTECTED[1]).annotation("cfgate.io/access-policies", "robots");
        apply(&mut new, [other]).await;
        assert_eq!(new.account.app_covering(PROTECTED[1], "/").unwrap().tags, wiki.tags);

        let mut third = old.another_installation(3);
        third.cluster.apply([
            fixture::secret(),
            fixture::tunnel().annotation("cfgate.io/adopt-existing", "true"),
            fixture::access_policy(),
        ]);
        [NAMED[0], NAMED[2]].iter().for_each(|object| annotate(&third, *object, "adopt-from", owner_id(&old, *object)));
        third.cloudflare.clear_calls();
        third.settle().await;
        assert_condition(&third, NAMED[0], ["Ready", "TakenOver", ""]);
        assert_condition(&third, NAMED[2], ["Ready", "PolicyError", "no Access policy has the marker"]);
        delete(&mut third, TUNNEL, "t").await;
        assert_eq!(third.cloudflare.count_writes(""), 0);
    });
}

#[test]
fn a_public_path_does_not_take_over_an_application_that_has_a_login() {
    simulate(async |mut old| {
        let mut new = blue_and_green(&mut old, 2).await;
        let hooks = old.account.app_covering(PROTECTED[1], "/hooks").unwrap().id;
        let staff = old.cluster.get(POLICY, "staff")["status"]["policyId"].take();
        old.account.edit_app(&hooks, json!({"policies": [{"id": staff, "precedence": 1}]}));
        let before = old.account.app(&hooks).unwrap().tags;
        succeed(&new, &old);
        new.run_for(60 * SECOND).await;
        assert_eq!(new.account.app(&hooks).unwrap().tags, before);
        assert_eq!(condition(&new.cluster.get(APPLICATION, "app"), "Ready").unwrap()["status"], "True");
    });
}

#[test]
fn within_one_cluster_an_orphan_is_taken_over_and_a_living_owner_is_not() {
    simulate(async |mut simulation| {
        let objects = || [fixture::tunnel(), fixture::access_policy()];
        apply(&mut simulation, objects().into_iter().chain([fixture::secret()])).await;
        let before = identities(&simulation.account);
        for ((kind, name), manifest) in [NAMED[0], NAMED[2]].into_iter().zip(objects()) {
            let id = owner_id(&simulation, (kind, name));
            let heir = manifest.name("heir").annotation("cfgate.io/adopt-from", id.as_str().unwrap());
            apply(&mut simulation, [heir]).await;
            assert_eq!(condition(&simulation.cluster.get(kind, "heir"), "Ready").unwrap()["status"], "False");
            assert!(simulation.account.policies()[0].name.contains(owner_id(&simulation, NAMED[2]).as_str().unwrap()));

            annotate(&simulation, (kind, name), "deletion-policy", "orphan");
            delete(&mut simulation, kind, name).await;
        }
        assert_holds_everything(&simulation);
        assert_eq!(identities(&simulation.account), before);
        assert!(simulation.cluster.list("ConfigMap").iter().all(|claim| claim["data"]["ownerName"] == "heir"));
    });
}
