//! A tunnel that is named by its id, and a tunnel's token.

use super::*;

const T: (&str, &str) = (TUNNEL, "t");

fn by_id(id: &str) -> Manifest {
    fixture::tunnel().merge(json!({"spec": {"tunnel": {"name": null, "id": id}}}))
}

fn pod_template(simulation: &Simulation) -> Value {
    simulation.cluster.get("Deployment", "t-cloudflared")["spec"]["template"].take()
}

#[test]
fn a_tunnel_of_any_name_is_adopted_by_its_id_with_consent_and_never_created_anew() {
    simulate(async |mut simulation| {
        let id = simulation.account.add_tunnel("Prod_K8s").id;
        let private = json!({"enabled": true});
        let document = json!({"ingress": [{"service": "http_status:404"}], "warp-routing": private});
        simulation.account.set_tunnel_document(&id, document);
        apply(&mut simulation, fixture::published().into_iter().chain([by_id(&id)])).await;
        assert_condition(&simulation, T, ["TunnelReady", "TunnelError", "adopt-existing"]);

        annotate(&simulation, T, "adopt-existing", "true");
        let write = planned(&simulation, TUNNEL).await.pop().unwrap();
        assert_eq!([&write["before"]["warp-routing"], &write["after"]["warp-routing"]], [&private, &Value::Null]);
        simulation.settle().await;
        assert_eq!(simulation.cluster.get(TUNNEL, "t")["status"]["tunnelName"], "Prod_K8s");
        assert_eq!(service(&simulation.account.tunnel(&id).unwrap(), HOST), WEB);

        simulation.account.delete_tunnel(&id);
        simulation.run_for(HOUR).await;
        assert_condition(&simulation, T, ["TunnelReady", "TunnelError", "has no tunnel"]);
        delete(&mut simulation, TUNNEL, "t").await;
        assert!(simulation.account.tunnels().is_empty() && simulation.cluster.list("ConfigMap").is_empty());
    });
}

#[test]
fn each_new_value_rotates_the_token_once_and_one_from_the_start_does_not() {
    simulate(async |mut simulation| {
        let tunnel_object = fixture::tunnel().annotation("cfgate.io/rotate-token", "earlier");
        apply(&mut simulation, fixture::published().into_iter().chain([tunnel_object])).await;
        let rotations = |simulation: &Simulation| {
            simulation.cloudflare.writes_to("cfd_tunnel").iter().filter(|call| call.method == "PATCH").count()
        };
        assert_eq!(rotations(&simulation), 0);

        let before = (pods_token(&simulation), pod_template(&simulation));
        annotate(&simulation, T, "rotate-token", "now");
        assert_eq!(planned(&simulation, TUNNEL).await[0]["action"], "rotate");
        simulation.run_for(2 * SECOND).await;
        assert_eq!(pods_token(&simulation), tunnel(&simulation).token());
        assert!(pods_token(&simulation) != before.0 && pod_template(&simulation) != before.1);
        simulation.crash();
        simulation.run_for(HOUR).await;
        assert_eq!(rotations(&simulation), 1);
    });
}

#[test]
fn a_tunnel_that_is_taken_over_in_the_middle_of_the_pass_keeps_its_token() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::published()).await;
        let (account, before) = (simulation.account.clone(), tunnel(&simulation));
        let id = before.id.clone();
        simulation.after_each_call(move |method, call| {
            if method == "POST" && call.contains("routes") {
                let marker = json!({"hostname": "other.cluster.owner.flaregate.invalid", "service": "http_status:410"});
                account.set_tunnel_document(&id, json!({"ingress": [marker, {"service": "http_status:404"}]}));
            }
        });
        let edited = fixture::tunnel().spec("{privateNetworks: [{cidr: 10.1.0.0/16}]}");
        apply(&mut simulation, [edited.annotation("cfgate.io/rotate-token", "now")]).await;
        assert_eq!(simulation.account.private_routes(&before.id), ["10.1.0.0/16"]);
        assert_eq!(tunnel(&simulation).token(), before.token());
    });
}

#[test]
fn a_crash_at_any_call_of_a_rotation_leaves_the_pods_with_the_new_token() {
    for nth in 1.. {
        let mut has_crashed = false;
        simulate(async |mut simulation| {
            apply(&mut simulation, fixture::published()).await;
            let before = (pods_token(&simulation), pod_template(&simulation));
            annotate(&simulation, T, "rotate-token", "now");
            simulation.crash_at_boundary(nth);
            has_crashed = simulation.run_until_crash(5 * SECOND).await;
            simulation.run_for(5 * SECOND).await;
            assert_eq!(pods_token(&simulation), tunnel(&simulation).token(), "at {nth}");
            assert!(pods_token(&simulation) != before.0 && pod_template(&simulation) != before.1, "at {nth}");
        });
        if !has_crashed {
            return assert!(nth > 10);
        }
    }
}

#[test]
fn no_token_is_rotated_while_the_pods_could_not_follow() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::published()).await;
        let broken = fixture::tunnel().spec("{originDefaults: {caPoolSecretRef: {name: missing}}}");
        let before = tunnel(&simulation).token();
        apply(&mut simulation, [broken.annotation("cfgate.io/rotate-token", "now")]).await;
        assert_eq!(tunnel(&simulation).token(), before);
    });
}

#[test]
fn a_token_from_the_dashboard_is_picked_up_by_the_full_pass_or_as_soon_as_a_pod_suffers() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::published()).await;
        simulation.cluster.patch_status("Deployment", "t-cloudflared", json!({"replicas": 2, "readyReplicas": 2}));
        simulation.settle().await;
        for (ready, wait) in [(2, HOUR / 2), (1, 2 * SECOND), (1, HOUR / 6)] {
            let before = pod_template(&simulation);
            simulation.account.rotate_tunnel_secret(&tunnel(&simulation).id);
            simulation.cluster.patch_status("Deployment", "t-cloudflared", json!({"readyReplicas": ready}));
            simulation.run_for(wait).await;
            assert_eq!(pods_token(&simulation), tunnel(&simulation).token());
            assert_ne!(pod_template(&simulation), before);
        }
    });
}
