//! A login in one line, and its public paths.

use flaregate_tests::simulation::simulate;

use super::*;

fn applications(simulation: &Simulation) -> Vec<String> {
    let name = |it: &Value| format!("{}/{}", text(&it["metadata"]["namespace"]), text(&it["metadata"]["name"]));
    simulation.cluster.list(APPLICATION).iter().map(name).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn one_annotation_and_one_grant_make_a_login_that_goes_with_the_annotation() {
    simulate(async |mut simulation| {
        never_open(&simulation, HOST, "/");
        with_login(&mut simulation, [login("web", HOST)]).await;
        assert_condition(&simulation, (ROUTE, "team/web"), "AccessProtected", "Protected", &[]);
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Login);
        assert_eq!(simulation.account.apps()[0].policy_ids(), [simulation.account.policies()[0].id.as_str()]);
        delete(&mut simulation, ROUTE, "team/web").await;
        assert!(applications(&simulation).is_empty() && simulation.account.apps().is_empty());
    });
    simulate(async |mut simulation| {
        with_login(&mut simulation, [login("web", HOST)]).await;
        apply(&mut simulation, [fixture::route().namespace("team")]).await;
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Open);
        assert!(applications(&simulation).is_empty() && simulation.account.apps().is_empty());
    });
}

#[test]
fn without_its_grant_or_its_policy_the_route_is_closed_and_says_what_is_missing() {
    simulate(async |mut simulation| {
        never_open(&simulation, HOST, "/");
        simulation.cluster.apply(platform().into_iter().chain(tenant("team")));
        let grant = fixture::grant((ROUTE, "team"), (POLICY, "default"));
        let grant_name = text(&grant.0["metadata"]["name"]).to_owned();
        delete(&mut simulation, "ReferenceGrant", &grant_name).await;
        for (missing, remedy) in [("ReferenceGrant", grant), ("default/staff", fixture::access_policy())] {
            apply(&mut simulation, [login("web", HOST)]).await;
            assert_condition(&simulation, (ROUTE, "team/web"), "AccessProtected", UNAVAILABLE, &[missing]);
            apply(&mut simulation, [remedy]).await;
        }
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Login);

        delete(&mut simulation, "ReferenceGrant", &grant_name).await;
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Closed);
    });
}

#[test]
fn a_generated_application_that_is_edited_or_deleted_is_restored() {
    simulate(async |mut simulation| {
        never_open(&simulation, HOST, "/admin");
        with_login(&mut simulation, [login("web", HOST)]).await;
        let name = applications(&simulation).remove(0);
        let spec = simulation.cluster.get(APPLICATION, &name)["spec"].take();
        simulation.cluster.patch(
            APPLICATION,
            &name,
            json!({"spec": {"application": {"logoUrl": "https://a.example/b"}}}),
        );
        simulation.settle().await;
        assert_eq!(simulation.cluster.get(APPLICATION, &name)["spec"], spec);
        delete(&mut simulation, APPLICATION, &name).await;
        assert_eq!((applications(&simulation), gate(&simulation, HOST, "/")), (vec![name], Gate::Login));
    });
}

#[test]
fn routes_on_one_hostname_share_one_login_and_a_different_one_is_closed() {
    simulate(async |mut simulation| {
        never_open(&simulation, HOST, "/api");
        let other = fixture::access_policy().name("other");
        with_login(&mut simulation, [other, login("web", HOST)]).await;
        apply(&mut simulation, [at_path(login("api", HOST), "/api")]).await;
        assert_eq!(["/", "/api"].map(|path| gate(&simulation, HOST, path)), [Gate::Login; 2]);
        assert_eq!(simulation.account.apps().len(), 1);

        apply(&mut simulation, [at_path(login("api", HOST), "/api").annotation(POLICIES, "default/other")]).await;
        assert_eq!(["/", "/api"].map(|path| gate(&simulation, HOST, path)), [Gate::Login, Gate::Closed]);
        assert_condition(&simulation, (ROUTE, "team/api"), "AccessProtected", UNAVAILABLE, &["team/web"]);

        delete(&mut simulation, ROUTE, "team/web").await;
        assert_eq!(gate(&simulation, HOST, "/api"), Gate::Login);
    });
}

#[test]
fn public_paths_open_whole_segments_and_come_and_go_without_closing_the_host() {
    let by_annotation = |paths: &[&str]| match paths {
        [] => vec![login("web", HOST)],
        _ => vec![login("web", HOST).annotation(PUBLIC_PATHS, &paths.join(", "))],
    };
    let by_field =
        |paths: &[&str]| vec![guarded_route(), fixture::access_application().set("/spec/publicPaths", paths)];
    for with_public in [by_annotation, by_field] {
        simulate(async |mut simulation| {
            never_open(&simulation, HOST, "/hooksmith");
            with_login(&mut simulation, with_public(&[])).await;
            never_closed(&simulation, &[HOST]);
            apply(&mut simulation, with_public(&["/hooks", "/healthz"])).await;
            let paths = ["/hooks", "/hooks/push", "/healthz", "/", "/hooksmith"];
            let (open, login) = (Gate::Open, Gate::Login);
            assert_eq!(paths.map(|path| gate(&simulation, HOST, path)), [open, open, open, login, login]);
            assert_eq!(service(&simulation, HOST, "/hooks/../admin"), "http_status:403");
            let bypass = simulation.account.app_covering(HOST, "/hooks/push").unwrap();
            assert_eq!(bypass.settings["app_launcher_visible"], false);

            apply(&mut simulation, with_public(&["/healthz"])).await;
            assert_eq!(["/hooks", "/healthz"].map(|path| gate(&simulation, HOST, path)), [login, open]);
            apply(&mut simulation, with_public(&[])).await;
            assert_eq!((gate(&simulation, HOST, "/healthz"), simulation.account.apps().len()), (login, 1));
            assert_eq!(simulation.account.policies().len(), 1);
        });
    }
}

#[test]
fn the_rules_for_identity_providers_reach_cloudflare_in_its_own_words() {
    simulate(async |mut simulation| {
        let id = "0a1b2c3d-0000-4000-8000-000000000001";
        let include = json!([
            {"githubOrganization": {"identityProviderId": id, "name": "acme"}},
            {"githubOrganization": {"identityProviderId": id, "name": "acme", "team": "platform"}},
            {"oktaGroup": {"identityProviderId": id, "name": "staff"}},
            {"entraGroup": {"identityProviderId": id, "id": id}},
            {"loginMethod": {"identityProviderId": id}},
        ]);
        apply(&mut simulation, [fixture::secret(), fixture::access_policy().set("/spec/include", include)]).await;
        assert_ready(&simulation, POLICY, "staff");
        let sent = json!([
            {"github-organization": {"identity_provider_id": id, "name": "acme"}},
            {"github-organization": {"identity_provider_id": id, "name": "acme", "team": "platform"}},
            {"okta": {"identity_provider_id": id, "name": "staff"}},
            {"azureAD": {"identity_provider_id": id, "id": id}},
            {"login_method": {"id": id}},
        ]);
        assert_eq!(simulation.cloudflare.writes_to("policies").pop().unwrap().json()["include"], sent);
        simulation.cloudflare.clear_calls();
        resync(&mut simulation).await;
        assert_eq!(simulation.cloudflare.count_writes(""), 0);
    });
}

#[test]
fn an_application_reports_for_each_target_whether_it_is_protected() {
    simulate(async |mut simulation| {
        let reasons = |simulation: &Simulation| -> Vec<(String, bool)> {
            let ancestors = status(simulation, APPLICATION, "app")["ancestors"].take();
            let is_accepted =
                |it: &Value| it["conditions"][0]["type"] == "Accepted" && it["conditions"][0]["status"] == "True";
            let entry = |it: &Value| (text(&it["ancestorRef"]["name"]).to_owned(), is_accepted(it));
            ancestors.as_array().unwrap().iter().map(entry).collect()
        };
        simulation.cluster.apply(platform());
        apply(&mut simulation, [fixture::access_policy(), fixture::route(), targeting(&["web", "later"])]).await;
        assert_eq!(reasons(&simulation), [("later".to_owned(), false), ("web".to_owned(), true)]);

        let missing = targeting(&["web", "later"]).set("/spec/policyRefs/0/name", "missing");
        apply(&mut simulation, [fixture::route_for("later", "later.example.com"), missing]).await;
        assert_eq!(reasons(&simulation), [("web".to_owned(), false), ("later".to_owned(), false)]);
    });
}
