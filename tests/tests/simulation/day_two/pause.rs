//! Nothing is written for a paused object.

use super::*;

const ALL: [(&str, &str); 4] = [(TUNNEL, "t"), (DNS, "d"), (POLICY, "staff"), (APPLICATION, "app")];

fn by_hand() -> Value {
    json!({"ingress": [{"service": "http_status:418"}]})
}

fn gauge(simulation: &mut Simulation, kind: &str) -> String {
    let is_it = |line: &&str| line.starts_with("flaregate_resource_paused") && line.contains(&format!("\"{kind}\""));
    simulation.metrics().lines().find(is_it).unwrap().rsplit(' ').next().unwrap().to_owned()
}

async fn publish_and_pause(simulation: &mut Simulation) {
    let access = [fixture::access_policy(), fixture::access_application()];
    apply(simulation, fixture::standard().into_iter().chain(access)).await;
    ALL.iter().for_each(|object| annotate(simulation, *object, "paused", "true"));
    simulation.settle().await;
}

#[test]
fn edits_by_hand_outlast_resyncs_and_restarts_and_are_undone_on_resuming() {
    simulate(async |mut simulation| {
        publish_and_pause(&mut simulation).await;
        let (account, cloudflare) = (simulation.account.clone(), simulation.cloudflare.clone());
        account.set_tunnel_document(&tunnel(&simulation).id, by_hand());
        let app = account.path(&format!("access/apps/{}", account.apps()[0].id));
        cloudflare.dashboard(http::Method::DELETE, &app, Value::Null).unwrap();
        simulation.cluster.patch("Deployment", "t-cloudflared", json!({"spec": {"replicas": 7}}));
        simulation.cluster.patch(POLICY, "staff", json!({"spec": {"sessionDuration": "1h"}}));
        simulation.cluster.apply([fixture::route_for("new", "new.example.com")]);
        cloudflare.clear_calls();
        simulation.run_for(HOUR).await;
        simulation.crash();
        simulation.run_for(HOUR).await;

        assert!(cloudflare.calls().is_empty(), "{:?}", cloudflare.calls());
        assert_eq!(simulation.cluster.get("Deployment", "t-cloudflared")["spec"]["replicas"], 7);
        let plan = simulation.plan().await;
        for (kind, name) in ALL {
            assert_condition(&simulation, (kind, name), ["Paused", "Paused", "cfgate.io/paused"]);
            assert_eq!(gauge(&mut simulation, kind), "1");
            let section = plan.iter().find(|section| section["kind"] == kind).unwrap();
            assert_eq!((&section["paused"], &section["changes"]), (&json!(true), &json!([])));
            // The application cannot be planned while its policy's edit is held.
            assert_eq!(section["held"].is_array(), kind != APPLICATION, "{section:#}");
        }

        ALL.iter().for_each(|object| annotate(&simulation, *object, "paused", Value::Null));
        simulation.settle().await;
        assert_eq!(service(&tunnel(&simulation), "new.example.com"), WEB);
        assert!(simulation.zone.record("CNAME", "new.example.com").is_some() && account.apps().len() == 1);
        for (kind, name) in ALL {
            assert_eq!(condition(&simulation.cluster.get(kind, name), "Paused"), None);
            assert_eq!(gauge(&mut simulation, kind), "0");
        }
    });
}

#[test]
fn a_host_that_a_paused_tunnel_still_serves_keeps_its_login_and_the_route_is_told() {
    simulate(async |mut simulation| {
        let access = [fixture::access_policy(), fixture::access_application()];
        apply(&mut simulation, fixture::standard().into_iter().chain(access)).await;
        annotate(&simulation, (TUNNEL, "t"), "paused", "true");
        simulation.settle().await;
        assert_condition(&simulation, ("HTTPRoute", "web"), ["TunnelPaused", "TunnelPaused", "default/t"]);
        apply(&mut simulation, [fixture::route_for("web", "new.example.com")]).await;
        assert_eq!(service(&tunnel(&simulation), HOST), WEB);
        assert!(simulation.account.app_covering(HOST, "/").is_some());
        assert!(simulation.account.app_covering("new.example.com", "/").is_some());

        annotate(&simulation, (TUNNEL, "t"), "paused", Value::Null);
        simulation.run_for(HOUR).await;
        assert!(simulation.account.app_covering(HOST, "/").is_none());
        assert_eq!(condition(&simulation.cluster.get("HTTPRoute", "web"), "TunnelPaused"), None);
    });
}

#[test]
fn a_short_pause_leaves_nothing_remembered() {
    simulate(async |mut simulation| {
        simulation.intervals.resync = None;
        publish_and_pause(&mut simulation).await;
        simulation.account.set_tunnel_document(&tunnel(&simulation).id, by_hand());
        annotate(&simulation, (TUNNEL, "t"), "paused", "false");
        simulation.run_for(5 * SECOND).await;
        assert_eq!(service(&tunnel(&simulation), HOST), WEB);
    });
}

#[test]
fn a_deletion_waits_for_the_pause_to_end_unless_it_orphans() {
    simulate(async |mut simulation| {
        publish_and_pause(&mut simulation).await;
        simulation.cloudflare.clear_calls();
        annotate(&simulation, (DNS, "d"), "deletion-policy", "orphan");
        // A slip in the value must not read as "go on".
        annotate(&simulation, (TUNNEL, "t"), "paused", "ture");
        simulation.cluster.delete(DNS, "d");
        delete(&mut simulation, TUNNEL, "t").await;
        assert_condition(&simulation, (TUNNEL, "t"), ["Paused", "Paused", "the deletion waits"]);
        assert!(simulation.cluster.find(DNS, "d").is_none() && simulation.cloudflare.count_writes("") == 0);

        annotate(&simulation, (TUNNEL, "t"), "paused", Value::Null);
        simulation.settle().await;
        assert!(simulation.cluster.find(TUNNEL, "t").is_none() && simulation.account.tunnels().is_empty());
    });
}

#[test]
fn the_config_of_a_shared_or_a_dedicated_plane_pauses_it() {
    simulate(async |mut simulation| {
        let [shared, own] = ["shared", "own"].map(|name| simulation.account.add_tunnel(name));
        simulation.cluster.apply(fixture::plane_class(&shared.id).into_iter().chain([fixture::namespace("team")]));
        apply(&mut simulation, fixture::dedicated_gateway("team", &own.token())).await;
        let planes = [
            (("GatewayClassConfig", "main"), ("GatewayClassConfig", "main"), shared.id),
            (("GatewayConfig", "team/own"), ("Gateway", "team/gw"), own.id),
        ];
        for (config, reporter, id) in planes {
            annotate(&simulation, config, "paused", "true");
            simulation.settle().await;
            simulation.account.set_tunnel_document(&id, by_hand());
            simulation.run_for(HOUR).await;
            assert_eq!(service(&simulation.account.tunnel(&id).unwrap(), HOST), "http_status:418");
            assert_condition(&simulation, reporter, ["Paused", "Paused", ""]);
            assert_eq!(gauge(&mut simulation, reporter.0), "1");
            assert!(simulation.plan().await.iter().any(|it| it["kind"] == reporter.0 && it["held"].is_array()));

            annotate(&simulation, config, "paused", Value::Null);
            simulation.run_for(5 * SECOND).await;
            assert!(service(&simulation.account.tunnel(&id).unwrap(), HOST).starts_with("http://127.0.0.1"));
            assert_eq!(condition(&simulation.cluster.get(reporter.0, reporter.1), "Paused"), None);
        }
    });
}
