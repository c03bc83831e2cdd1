//! Slips and tenants that must not leave a host without its login.

use flaregate_tests::simulation::simulate;

use super::*;

/// A policy that lets everyone in, and an application that puts it on a path of `route`, in the namespace `rival`.
pub fn bypass(route: &str, path: &str) -> [Manifest; 2] {
    let policy = fixture::access_policy().name("open").namespace("rival");
    let policy = policy.spec("{decision: bypass, include: [{everyone: true}], cloudflareRef: {namespace: default}}");
    let application = application_for(route).namespace("rival").set("/spec/policyRefs/0/name", "open");
    [policy, application.merge(json!({"spec": {"application": {"path": path}}}))]
}

/// The namespace `rival`, whose own applications and policies may use the API token.
pub fn rival() -> Vec<Manifest> {
    let grants = [APPLICATION, POLICY].map(|kind| fixture::grant((kind, "rival"), ("Secret", "default")));
    tenant("rival")
        .into_iter()
        .chain(grants)
        .chain([fixture::grant((APPLICATION, "rival"), (TUNNEL, "default"))])
        .collect()
}

#[test]
fn a_route_with_a_missing_backend_gets_its_application_for_the_rules_that_work() {
    simulate(async |mut simulation| {
        let missing = json!({"matches": [{"path": {"value": "/new"}}], "backendRefs": [{"name": "new", "port": 80}]});
        let rules = json!([missing, fixture::route().0["spec"]["rules"][0]]);
        simulation.cluster.apply(platform());
        let route = fixture::route().set("/spec/rules", rules);
        apply(&mut simulation, [fixture::access_policy(), fixture::access_application(), route]).await;
        assert_ready(&simulation, APPLICATION, "app");
        assert_eq!(service(&simulation, HOST, "/"), WEB);
        assert!(simulation.account.app_covering(HOST, "/").is_some());
    });
}

#[test]
fn a_target_that_is_missing_or_gone_does_not_keep_the_others_from_their_login() {
    simulate(async |mut simulation| {
        simulation.cluster.apply(platform());
        apply(&mut simulation, [fixture::access_policy(), fixture::route(), targeting(&["missing", "web"])]).await;
        assert!(simulation.account.app_covering(HOST, "/").is_some());
    });
}

#[test]
fn a_bypass_does_not_follow_a_hostname_that_no_listener_admits() {
    simulate(async |mut simulation| {
        let listener = |name: &str, hostname: &str| {
            let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
            let allowed = json!({"namespaces": {"from": "Selector", "selector": selector}});
            json!({"name": name, "protocol": "HTTP", "port": 80, "hostname": hostname, "allowedRoutes": allowed})
        };
        let listeners = json!([listener("team", HOST), listener("rival", "rival.example.com")]);
        let labelled =
            ["team", "rival"].map(|name| fixture::namespace(name).label("kubernetes.io/metadata.name", name));
        with_login(&mut simulation, rival()).await;
        simulation.cluster.apply(labelled);
        apply(&mut simulation, [fixture::gateway().set("/spec/listeners", listeners), login("web", HOST)]).await;
        never_closed(&simulation, &[HOST]);

        let route = fixture::route_for("own", HOST).namespace("rival");
        simulation.cluster.apply(bypass("own", "/admin"));
        apply(&mut simulation, [route.set("/spec/hostnames", json!(["rival.example.com", HOST]))]).await;
        let apps = simulation.account.apps();
        let mut domains = Vec::from_iter(apps.iter().flat_map(|app| app.uris()));
        domains.sort_unstable();
        assert_eq!(domains, [HOST, "rival.example.com/admin"]);
    });
}

#[test]
fn a_later_namespace_gets_a_path_of_a_protected_host_only_with_a_grant_and_behind_the_same_check() {
    simulate(async |mut simulation| {
        never_open(&simulation, HOST, "/admin");
        with_login(&mut simulation, rival().into_iter().chain([login("web", HOST)])).await;
        never_closed(&simulation, &[HOST]);
        let route = at_path(fixture::route_for("own", HOST).namespace("rival"), "/admin");
        for attempt in
            [route.clone().annotation(POLICIES, "default/staff"), route.clone().annotation(REQUIRED, "a"), route]
        {
            apply(&mut simulation, bypass("own", "/admin").into_iter().chain([attempt])).await;
            assert!(service(&simulation, HOST, "/admin").contains("web.team"));
            assert_eq!(simulation.account.apps().len(), 1);
            let parent = status(&simulation, ROUTE, "rival/own")["parents"][0].to_string();
            assert!(parent.contains("namespace team protects app.example.com"), "{parent}");
        }

        delete(&mut simulation, APPLICATION, "rival/own").await;
        apply(&mut simulation, [fixture::grant((ROUTE, "rival"), (APPLICATION, "team"))]).await;
        assert!(service(&simulation, HOST, "/admin").contains("web.rival"));
        assert_eq!(gate(&simulation, HOST, "/admin"), Gate::Login);
    });
}

#[test]
fn an_older_route_cannot_be_edited_into_a_protected_hosts_place() {
    simulate(async |mut simulation| {
        let own = |hostname: &str| fixture::route_for("own", hostname).namespace("rival");
        with_login(&mut simulation, rival().into_iter().chain([own("rival.example.com")])).await;
        apply(&mut simulation, [at_path(login("web", HOST), "/app")]).await;
        for attempt in [own(HOST), own(HOST).annotation(POLICIES, "default/staff"), own("*.example.com")] {
            apply(&mut simulation, [attempt]).await;
            assert!(service(&simulation, HOST, "/app").contains("web.team"));
            assert!(!service(&simulation, HOST, "/other").contains("web.rival"));
        }
    });
}

#[test]
fn a_stored_near_miss_of_a_protecting_annotation_closes_the_route() {
    for key in ["cfgate.io/acces-required", "cfgate.io/access-policys", "cfgate.com/access-policies"] {
        simulate(async |mut simulation| {
            never_open(&simulation, HOST, "/");
            simulation.cluster.apply(platform());
            apply(&mut simulation, [fixture::route().annotation(key, "default/app")]).await;
            assert_denied(&simulation, &[key]);
        });
    }
}

#[test]
fn a_route_beside_a_denied_one_keeps_the_check_until_no_route_asks_for_a_login() {
    simulate(async |mut simulation| {
        protect(&mut simulation).await;
        apply(&mut simulation, [at_path(fixture::route_for("api", HOST), "/api")]).await;
        simulation.account.delete_app(&simulation.account.apps()[0].id);
        simulation.controllers.retain(|kind| kind.name() != APPLICATION);
        for _ in 0..2 {
            simulation.crash();
            resync(&mut simulation).await;
            assert_eq!(["/", "/api"].map(|path| gate(&simulation, HOST, path)), [Gate::Closed, Gate::Login]);
        }
        delete(&mut simulation, ROUTE, "web").await;
        assert_eq!(gate(&simulation, HOST, "/api"), Gate::Open);
    });
}

#[test]
fn a_public_path_lifts_no_login_of_another_application() {
    for theirs in [HOST, "app.example.com/admin", "app.example.com/admin/*"] {
        simulate(async |mut simulation| {
            let theirs = simulation.account.add_app("theirs", theirs);
            with_login(&mut simulation, [login("web", HOST).annotation(PUBLIC_PATHS, "/admin/x")]).await;
            assert_eq!(simulation.account.app_covering(HOST, "/admin/x"), Some(theirs));
        });
    }
}

#[test]
fn a_host_that_an_application_alone_protects_is_kept_from_later_namespaces_and_has_no_public_path() {
    simulate(async |mut simulation| {
        let application = fixture::access_application().spec("{publicPaths: [/hooks]}");
        with_login(&mut simulation, rival().into_iter().chain([fixture::route(), application])).await;
        let route = at_path(fixture::route_for("own", HOST).namespace("rival"), "/admin");
        for attempt in [route.clone().annotation(REQUIRED, "?"), route] {
            apply(&mut simulation, [attempt]).await;
            assert_eq!((service(&simulation, HOST, "/admin").as_str(), simulation.account.apps().len()), (WEB, 1));
        }
        apply(&mut simulation, [guarded_route()]).await;
        assert_eq!(gate(&simulation, HOST, "/hooks"), Gate::Open);
    });
}

#[test]
fn a_later_namespace_cannot_put_its_login_in_front_of_an_earlier_ones_route() {
    simulate(async |mut simulation| {
        with_login(&mut simulation, [fixture::route()]).await;
        apply(&mut simulation, [at_path(login("late", HOST), "/late")]).await;
        assert_eq!(["/", "/late"].map(|path| gate(&simulation, HOST, path)), [Gate::Open, Gate::Closed]);
        assert_condition(&simulation, (ROUTE, "team/late"), "AccessProtected", UNAVAILABLE, &["default/web"]);

        apply(&mut simulation, [fixture::route().annotation(POLICIES, "staff")]).await;
        assert_eq!((gate(&simulation, HOST, "/"), service(&simulation, HOST, "/late").as_str()), (Gate::Login, WEB));
    });
}

#[test]
fn a_gateways_application_records_who_was_there_first_too() {
    simulate(async |mut simulation| {
        let own = |hostname: &str| at_path(fixture::route_for("own", hostname).namespace("rival"), "/admin");
        let listener = |name: &str| {
            fixture::gateway().0["spec"]["listeners"][0].as_object().cloned().map(|mut it| {
                it.extend([("name".into(), json!(name)), ("hostname".into(), json!(format!("{name}.example.com")))]);
                it
            })
        };
        let gateway = fixture::gateway().set("/spec/listeners", json!([listener("app"), listener("rival")]));
        with_login(&mut simulation, rival().into_iter().chain([gateway, own("rival.example.com")])).await;
        let application =
            fixture::access_application().spec("{targetRef: {kind: Gateway, name: gw, sectionName: app}}");
        apply(&mut simulation, [guarded_route(), application]).await;
        apply(&mut simulation, [own(HOST)]).await;
        assert_eq!(service(&simulation, HOST, "/admin"), WEB);
    });
}
