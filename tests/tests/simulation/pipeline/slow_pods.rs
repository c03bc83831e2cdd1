//! Nothing about pods holds up the withdrawal of a route.

use flaregate_tests::cloudflare::Fault;
use flaregate_tests::simulation::Outage;

use super::*;
use crate::planes::stored_table;

#[test]
fn a_route_is_withdrawn_whatever_cannot_be_read_about_pods_and_the_rest_of_the_document_stays() {
    for kind in ["PodDisruptionBudget", "Deployment", "Pod"] {
        for outage in [Outage::Refuses(kind), Outage::NeverAnswers(kind)] {
            simulate(async |mut simulation| {
                apply(&mut simulation, fixture::published().into_iter().chain(with_ca_pool())).await;
                assert!(is_served(&simulation));
                simulation.set_outage(Some(outage));
                simulation.crash();
                simulation.cluster.delete("HTTPRoute", "web");
                simulation.run_for(SECOND).await;
                assert!(!is_served(&simulation), "{outage:?}");
                simulation.run_for(12 * SECOND).await;
                assert!(own(&simulation).document().unwrap()["originRequest"]["caPool"].is_string(), "{outage:?}");
                assert_eq!(found(&simulation, (TUNNEL, "t"), "ConfigurationSynced")["status"], "True");
            });
        }
    }
}

fn replicas(simulation: &Simulation) -> Value {
    simulation.cluster.get("Deployment", "t-cloudflared")["spec"]["replicas"].take()
}

#[test]
fn a_route_is_withdrawn_at_any_moment_of_a_pass_that_waits_for_its_pods() {
    let hung = ["PodDisruptionBudget", "Deployment"].map(Outage::NeverAnswers);
    for outage in hung.into_iter().chain([Outage::DelaysWrites("Deployment", 30 * SECOND)]) {
        for tenths in [1, 7, 20, 49, 120] {
            simulate(async |mut simulation| {
                apply(&mut simulation, fixture::published()).await;
                simulation.set_outage(Some(outage));
                simulation.cluster.apply([fixture::tunnel().spec("{cloudflared: {replicas: 3}}")]);
                simulation.run_for(tenths * SECOND / 10).await;
                simulation.cluster.delete("HTTPRoute", "web");
                simulation.run_for(SECOND).await;
                assert!(!is_served(&simulation), "{outage:?} after {tenths}");

                simulation.set_outage(None);
                simulation.settle().await;
                assert_eq!(replicas(&simulation), 3);
                assert_eq!(simulation.cluster.get(TUNNEL, "t")["status"]["connectedRouteCount"], 0);
            });
        }
    }
}

#[test]
fn routes_that_keep_changing_do_not_keep_a_slow_write_from_the_pods() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::published()).await;
        simulation.set_outage(Some(Outage::DelaysWrites("Deployment", 8 * SECOND)));
        simulation.cluster.apply([fixture::tunnel().spec("{cloudflared: {replicas: 3}}")]);
        for round in 0..5 {
            let hostname = format!("v{round}.example.com");
            simulation.cluster.patch("HTTPRoute", "web", json!({"spec": {"hostnames": [hostname]}}));
            simulation.run_for(2 * SECOND).await;
            assert_ne!(own(&simulation).ingress().unwrap().route(&hostname, "/").service, "http_status:404");
        }
        assert_eq!(replicas(&simulation), 3);
    });
}

#[test]
fn a_tunnel_that_is_paused_while_its_pods_are_written_keeps_its_document() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::published()).await;
        simulation.set_outage(Some(Outage::DelaysWrites("Deployment", 8 * SECOND)));
        simulation.cluster.apply([fixture::tunnel().spec("{cloudflared: {replicas: 3}}")]);
        simulation.run_for(2 * SECOND).await;
        simulation.cluster.patch(TUNNEL, "t", json!({"metadata": {"annotations": {"cfgate.io/paused": "true"}}}));
        simulation.cluster.delete("HTTPRoute", "web");
        simulation.settle().await;
        assert!(is_served(&simulation));
    });
}

#[test]
fn pods_are_written_while_disruption_budgets_cannot_be_listed_and_the_status_says_what_is_not() {
    simulate(async |mut simulation| {
        simulation.set_outage(Some(Outage::Refuses("PodDisruptionBudget")));
        simulation.cluster.apply(fixture::published());
        simulation.run_for(5 * SECOND).await;
        assert!(is_served(&simulation) && simulation.cluster.find("Deployment", "t-cloudflared").is_some());
        let deployed = found(&simulation, (TUNNEL, "t"), "CloudflaredDeployed");
        assert!(deployed["message"].as_str().unwrap().contains("cannot list PodDisruptionBudget"), "{deployed}");
        simulation.set_outage(None);
        simulation.settle().await;
        assert!(simulation.cluster.find("PodDisruptionBudget", "t-cloudflared").is_some());
    });
}

/// A published tunnel, two seconds into a write of its Deployment that takes thirty.
async fn amid_a_slow_write(simulation: &mut Simulation, tunnel: Manifest, edit: Value) {
    apply(simulation, fixture::published().into_iter().chain([tunnel])).await;
    simulation.set_outage(Some(Outage::DelaysWrites("Deployment", 30 * SECOND)));
    simulation.cluster.patch(TUNNEL, "t", json!({"spec": edit}));
    simulation.run_for(2 * SECOND).await;
}

#[test]
fn a_private_route_is_withdrawn_before_the_pods_are_written() {
    simulate(async |mut simulation| {
        let tunnel = fixture::tunnel().spec("{privateNetworks: [{cidr: 10.1.0.0/16}, {cidr: 10.2.0.0/16}]}");
        let edit = json!({"cloudflared": {"replicas": 3}, "privateNetworks": [{"cidr": "10.2.0.0/16"}]});
        amid_a_slow_write(&mut simulation, tunnel, edit).await;
        assert_eq!(simulation.account.private_routes(&own(&simulation).id), ["10.2.0.0/16"]);
        assert_eq!(replicas(&simulation), 2);
    });
}

#[test]
fn a_tunnel_that_is_orphaned_meanwhile_keeps_its_document_and_gets_no_other_write() {
    simulate(async |mut simulation| {
        let orphan = fixture::tunnel().annotation("cfgate.io/deletion-policy", "orphan");
        let edit = json!({"cloudflared": {"replicas": 3}, "privateNetworks": [{"cidr": "10.1.0.0/16"}]});
        amid_a_slow_write(&mut simulation, orphan, edit).await;
        let id = own(&simulation).id;
        simulation.cloudflare.clear_calls();
        simulation.cluster.delete(TUNNEL, "t");
        simulation.cluster.delete("HTTPRoute", "web");
        simulation.settle().await;
        assert!(is_served(&simulation) && simulation.cluster.find(TUNNEL, "t").is_none());
        assert_eq!(simulation.account.private_routes(&id), ["10.1.0.0/16"]);
        assert!(simulation.cloudflare.writes_to("").is_empty());
    });
}

#[test]
fn an_edit_of_the_tunnel_does_not_wait_for_a_write_that_it_outdates() {
    simulate(async |mut simulation| {
        amid_a_slow_write(
            &mut simulation,
            fixture::tunnel().spec("{fallbackTarget: 'http://web.default.svc:80'}"),
            json!({"cloudflared": {"replicas": 3}}),
        )
        .await;
        simulation.cluster.patch(TUNNEL, "t", json!({"spec": {"fallbackTarget": "http_status:404"}}));
        simulation.run_for(2 * SECOND).await;
        assert_eq!(own(&simulation).ingress().unwrap().route("x.example.com", "/").service, "http_status:404");
        simulation.settle().await;
        assert_eq!(replicas(&simulation), 3);
    });
}

#[test]
fn a_document_that_cloudflare_refuses_is_not_tried_much_more_often_beside_pods_that_hang() {
    let calls = [None, Some(Outage::NeverAnswers("PodDisruptionBudget"))].map(|outage| {
        let count = std::cell::Cell::new(0);
        simulate(async |mut simulation| {
            apply(&mut simulation, fixture::published()).await;
            simulation.set_outage(outage);
            let _refusing = simulation.cloudflare.when_writing("configurations").always(Fault::Status(400));
            simulation.cluster.delete("HTTPRoute", "web");
            simulation.run_for(120 * SECOND).await;
            simulation.cloudflare.clear_calls();
            simulation.run_for(300 * SECOND).await;
            count.set(simulation.cloudflare.calls().len());
        });
        count.get()
    });
    assert!(calls[0] > 0 && calls[1] <= 2 * calls[0], "{calls:?}");
}

#[test]
fn a_route_is_withdrawn_while_cloudflare_does_not_list_the_connectors() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::published()).await;
        let held = simulation.cloudflare.when_calling("connections").always(Fault::HoldRequest);
        simulation.cluster.patch_status("Deployment", "t-cloudflared", json!({"readyReplicas": 2}));
        simulation.run_for(17 * SECOND).await;
        simulation.cluster.delete("HTTPRoute", "web");
        simulation.run_for(SECOND).await;
        assert!(held.hits() > 0 && !is_served(&simulation));
    });
}

#[test]
fn a_route_is_withdrawn_from_a_deleted_tunnel_whose_pods_cannot_be_stopped() {
    let outages = [
        (Outage::Refuses("Deployment"), 1),
        (Outage::DelaysWrites("Deployment", 600 * SECOND), 1),
        (Outage::NeverAnswers("Deployment"), 6),
    ];
    for (outage, patience) in outages {
        simulate(async |mut simulation| {
            apply(&mut simulation, fixture::published()).await;
            simulation.set_outage(Some(outage));
            simulation.cluster.delete(TUNNEL, "t");
            simulation.run_for(2 * SECOND).await;
            simulation.cluster.delete("HTTPRoute", "web");
            simulation.run_for(patience * SECOND).await;
            assert!(!is_served(&simulation) && replicas(&simulation) == 2, "{outage:?}");

            simulation.set_outage(None);
            simulation.run_for(180 * SECOND).await;
            assert!(simulation.account.tunnels().is_empty() && simulation.cluster.find(TUNNEL, "t").is_none());
        });
    }
}

#[test]
fn and_from_one_whose_pods_do_not_end() {
    for restarts in [false, true] {
        simulate(async |mut simulation| {
            let pod = crate::tunnel::pod("stuck", &json!({"containers": [{"name": "cloudflared"}]}));
            apply(&mut simulation, fixture::published().into_iter().chain([pod])).await;
            simulation.cluster.delete(TUNNEL, "t");
            simulation.run_for(2 * SECOND).await;
            restarts.then(|| simulation.crash());
            simulation.cluster.delete("HTTPRoute", "web");
            simulation.run_for(2 * SECOND).await;
            assert!(!is_served(&simulation) && replicas(&simulation) == 0);

            simulation.cloudflare.clear_calls();
            simulation.run_for(60 * SECOND).await;
            assert!(simulation.cloudflare.calls().is_empty());
        });
    }
}

#[test]
fn the_table_of_a_deleted_tunnel_follows_its_routes_until_the_cleanup_can_go_on() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::published().into_iter().chain([fixture::tunnel().spec("{proxy: {}}")])).await;
        let is_listed = |simulation: &Simulation| {
            let table = stored_table(&simulation.cluster, "t-tunnel-proxy").unwrap();
            table.hosts.iter().any(|host| host.hostname.as_deref() == Some("app.example.com"))
        };
        simulation.account.add_private_route(&own(&simulation).id, "10.1.0.0/16");
        simulation.cluster.delete(TUNNEL, "t");
        simulation.run_for(5 * SECOND).await;
        assert!(is_listed(&simulation));
        simulation.cluster.delete("HTTPRoute", "web");
        simulation.run_for(SECOND).await;
        assert!(!is_listed(&simulation));
    });
}
