//! Ingresses: their rules, records, status and events, and their logins.

use flaregate_tests::simulation::simulate;

use super::*;
use crate::planned;

const INGRESS: &str = "Ingress";
const DEFAULT_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";
const NOT_FOUND: &str = "http_status:404";

async fn publish(simulation: &mut Simulation, more: impl IntoIterator<Item = Manifest>) {
    with_login(simulation, [fixture::dns(), fixture::ingress_class()].into_iter().chain(more)).await;
}

fn addresses(simulation: &Simulation, name: &str) -> Value {
    status(simulation, INGRESS, name)["loadBalancer"]["ingress"].clone()
}

fn tunnel_name(simulation: &Simulation) -> String {
    format!("{}.cfargotunnel.com", simulation.account.tunnel_named("t").unwrap().id)
}

#[track_caller]
fn assert_published(simulation: &Simulation, is_published: bool) {
    let name = is_published.then(|| tunnel_name(simulation));
    assert_eq!(service(simulation, HOST, "/"), if is_published { WEB } else { NOT_FOUND });
    assert_eq!(simulation.zone.record("CNAME", HOST).map(|record| record.content), name);
    assert_eq!(addresses(simulation, "web"), json!(name.map(|name| [json!({"hostname": name})])));
}

#[track_caller]
fn assert_event(simulation: &Simulation, name: &str, reason: &str, part: &str) {
    let events = simulation.cluster.events(INGRESS, name);
    let is_it = |event: &Value| event["reason"] == reason && event["note"].as_str().unwrap().contains(part);
    assert!(events.iter().any(is_it), "no {reason} with {part:?}: {events:#?}");
}

#[test]
fn it_gets_its_rule_record_and_address_and_loses_them_with_its_class() {
    simulate(async |mut simulation| {
        publish(&mut simulation, [fixture::ingress()]).await;
        assert_published(&simulation, true);
        assert_eq!(simulation.cluster.events(INGRESS, "web"), Vec::<Value>::new());
        let listener = status(&simulation, "Gateway", "gw")["listeners"][0].take();
        assert_eq!(listener["attachedRoutes"], 1);
        assert!(!listener["supportedKinds"].to_string().contains(INGRESS));

        let version = simulation.cluster.get(INGRESS, "web")["metadata"]["resourceVersion"].take();
        simulation.crash();
        resync(&mut simulation).await;
        assert_eq!(simulation.cluster.get(INGRESS, "web")["metadata"]["resourceVersion"], version);
        simulation.cluster.patch_status(INGRESS, "web", json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}));
        simulation.settle().await;
        assert_published(&simulation, true);

        apply(&mut simulation, [fixture::ingress().spec("{ingressClassName: nginx}")]).await;
        assert_published(&simulation, false);
        apply(&mut simulation, [fixture::ingress()]).await;
        assert_published(&simulation, true);
        delete(&mut simulation, "IngressClass", "cloudflare").await;
        assert_published(&simulation, false);
    });
}

#[test]
fn one_without_a_class_follows_the_default() {
    simulate(async |mut simulation| {
        publish(&mut simulation, [fixture::ingress().spec("{ingressClassName: null}")]).await;
        assert_published(&simulation, false);
        apply(&mut simulation, [fixture::ingress_class().annotation(DEFAULT_CLASS, "true")]).await;
        assert_published(&simulation, true);
        let nginx = fixture::ingress_class().name("nginx").spec("{controller: k8s.io/ingress-nginx}");
        apply(&mut simulation, [nginx.annotation(DEFAULT_CLASS, "true")]).await;
        assert_published(&simulation, false);
        delete(&mut simulation, "IngressClass", "nginx").await;
        assert_published(&simulation, true);
    });
}

#[test]
fn another_classs_ingress_is_not_touched() {
    simulate(async |mut simulation| {
        let foreign = fixture::ingress().spec("{ingressClassName: nginx}").annotation(POLICIES, "staff");
        simulation.cluster.apply([foreign.annotation("nginx.ingress.kubernetes.io/auth-type", "basic")]);
        let theirs = json!([{"hostname": "another.cfargotunnel.com"}]);
        simulation.cluster.patch_status(INGRESS, "web", json!({"loadBalancer": {"ingress": theirs}}));
        let before = simulation.cluster.get(INGRESS, "web");
        publish(&mut simulation, []).await;
        assert_eq!(simulation.cluster.get(INGRESS, "web"), before);
        assert!(
            simulation.cluster.events(INGRESS, "web").is_empty() && simulation.cluster.list(APPLICATION).is_empty()
        );
        assert_eq!(service(&simulation, HOST, "/"), NOT_FOUND);
    });
}

#[test]
fn an_address_is_taken_back_only_if_we_wrote_it() {
    simulate(async |mut simulation| {
        publish(
            &mut simulation,
            [fixture::ingress(), fixture::ingress().name("nginx").spec("{ingressClassName: nginx}")],
        )
        .await;
        let ours = json!([{"hostname": tunnel_name(&simulation)}]);
        simulation.cluster.patch_status(INGRESS, "nginx", json!({"loadBalancer": {"ingress": ours}}));
        simulation.settle().await;
        simulation.crash();
        simulation.cluster.delete("IngressClass", "cloudflare");
        delete(&mut simulation, "Gateway", "gw").await;
        assert_eq!(["web", "nginx"].map(|name| addresses(&simulation, name)), [Value::Null, ours]);
    });
}

#[test]
fn a_closed_ingress_keeps_what_its_pattern_means_from_a_public_rule() {
    simulate(async |mut simulation| {
        let admin = fixture::ingress().name("admin").set("/spec/rules/0/http/paths/0/path", "/admin(/|$)(.*)");
        let admin = admin.annotation("nginx.ingress.kubernetes.io/auth-url", "https://a.example");
        publish(&mut simulation, [fixture::ingress(), admin]).await;
        assert_eq!(service(&simulation, HOST, "/admin/users"), DENIED);
    });
}

#[test]
fn faults_go_into_events_and_only_those_that_stop_it_take_its_address() {
    simulate(async |mut simulation| {
        let rewriting = fixture::ingress().annotation("nginx.ingress.kubernetes.io/rewrite-target", "/");
        publish(&mut simulation, [rewriting.set("/spec/rules/0/http/paths/0/backend/service/port/name", "no")]).await;
        assert_event(&simulation, "web", "BackendNotFound", "spec.rules[0].http.paths[0].backend");
        assert_event(&simulation, "web", "AnnotationIgnored", "URLRewrite");
        assert!(addresses(&simulation, "web").is_array());

        apply(&mut simulation, [fixture::ingress().set("/spec/rules/0/http/paths/0/path", "/a%2Fb")]).await;
        assert_event(&simulation, "web", "UnsupportedValue", "encoded slash");
        assert_published(&simulation, false);

        apply(&mut simulation, [fixture::ingress(), fixture::ingress_class().spec("{parameters: {name: no-gw}}")])
            .await;
        assert_event(&simulation, "web", "InvalidIngressClass", "Gateway default/no-gw does not exist");
        assert_published(&simulation, false);
        apply(&mut simulation, [fixture::gateway().name("no-gw")]).await;
        assert_published(&simulation, true);
    });
}

#[test]
fn a_default_backend_stops_catching_when_a_listener_lets_another_namespace_in() {
    simulate(async |mut simulation| {
        let gateway = fixture::gateway().set("/spec/listeners/0/hostname", "*.example.com");
        let own = gateway.clone().set("/spec/listeners/0/allowedRoutes/namespaces/from", "Same");
        let hostless =
            fixture::ingress().spec("{rules: null, defaultBackend: {service: {name: web, port: {number: 80}}}}");
        publish(&mut simulation, [own, hostless]).await;
        assert_eq!(service(&simulation, HOST, "/"), WEB);

        let theirs = at_path(fixture::route().namespace("team"), "/api").set("/spec/parentRefs/0/name", "second");
        apply(&mut simulation, [gateway.name("second"), theirs]).await;
        assert_eq!(service(&simulation, HOST, "/api"), "http://web.team.svc.cluster.local:80");
        assert_eq!(
            (service(&simulation, HOST, "/"), addresses(&simulation, "web")),
            (NOT_FOUND.to_owned(), Value::Null)
        );
        assert_event(&simulation, "web", "HostnameNotPermitted", "spec.defaultBackend");
    });
}

#[test]
fn a_restriction_of_ingress_nginx_closes_it_until_a_login_takes_its_place() {
    simulate(async |mut simulation| {
        never_open(&simulation, HOST, "/");
        let restricted = fixture::ingress().annotation("nginx.ingress.kubernetes.io/auth-url", "https://a.example");
        publish(&mut simulation, [restricted]).await;
        assert_eq!((service(&simulation, HOST, "/"), addresses(&simulation, "web")), (DENIED.to_owned(), Value::Null));
        assert_event(&simulation, "web", "InvalidAnnotation", POLICIES);
        apply(&mut simulation, [fixture::ingress().annotation(POLICIES, "staff")]).await;
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Login);
        assert_published(&simulation, true);
    });
}

#[test]
fn a_login_needs_a_grant_for_ingresses_covers_every_host_and_goes_with_the_ingress() {
    simulate(async |mut simulation| {
        let other = "other.example.com";
        [HOST, other].into_iter().for_each(|host| never_open(&simulation, host, "/"));
        let second = fixture::ingress_for("web", other).0["spec"]["rules"][0].clone();
        let both = fixture::ingress().set("/spec/rules/-", second).namespace("team");
        publish(&mut simulation, [both.annotation(POLICIES, "default/staff").annotation(PUBLIC_PATHS, "/hooks")]).await;
        assert_eq!(gate(&simulation, HOST, "/"), Gate::Closed);
        assert_event(&simulation, "team/web", UNAVAILABLE, "any Ingress in namespace team");

        apply(&mut simulation, [fixture::grant((INGRESS, "team"), (POLICY, "default"))]).await;
        for host in [HOST, other] {
            assert_eq!(["/", "/hooks"].map(|path| gate(&simulation, host, path)), [Gate::Login, Gate::Open]);
            assert!(ingress(&simulation).route(host, "/").access.is_some());
        }
        delete(&mut simulation, INGRESS, "team/web").await;
        assert!(simulation.cluster.list(APPLICATION).is_empty() && simulation.account.apps().is_empty());
    });
}

#[test]
fn an_ingress_and_a_route_of_one_name_keep_their_logins_apart() {
    simulate(async |mut simulation| {
        let other = "other.example.com";
        let route = fixture::route_for("web", other);
        publish(&mut simulation, [fixture::ingress().annotation(REQUIRED, "default/app"), route]).await;
        apply(&mut simulation, [fixture::access_application()]).await;
        assert_eq!([HOST, other].map(|host| gate(&simulation, host, "/")), [Gate::Closed, Gate::Login]);
        let target = "{targetRef: {group: networking.k8s.io, kind: Ingress}}";
        apply(&mut simulation, [fixture::access_application().spec(target)]).await;
        assert_eq!([HOST, other].map(|host| gate(&simulation, host, "/")), [Gate::Login, Gate::Open]);
    });
}

#[test]
fn a_route_takes_over_a_protected_host_from_an_ingress_without_opening_it() {
    simulate(async |mut simulation| {
        never_open(&simulation, HOST, "/");
        publish(&mut simulation, [fixture::ingress().annotation(POLICIES, "staff")]).await;
        apply(&mut simulation, [fixture::route().annotation(POLICIES, "staff")]).await;
        assert_eq!((gate(&simulation, HOST, "/"), simulation.account.apps().len()), (Gate::Login, 1));
        delete(&mut simulation, INGRESS, "web").await;
        assert_protected(&simulation);
    });
}

#[test]
fn past_a_limit_the_newest_is_left_out_and_says_so() {
    simulate(async |mut simulation| {
        simulation.settings.max_ingress_rules = 2;
        publish(&mut simulation, [fixture::ingress()]).await;
        apply(&mut simulation, [fixture::ingress_for("late", "late.example.com")]).await;
        assert_published(&simulation, true);
        assert_eq!(service(&simulation, "late.example.com", "/"), NOT_FOUND);
        assert_event(&simulation, "late", "LeftOut", "limit of 2");
    });
}

#[test]
fn ingresses_have_the_plan_and_cost_the_calls_of_as_many_routes() {
    let outcomes = parking_lot::Mutex::new(Vec::new());
    for make in [fixture::route_for, fixture::ingress_for] {
        simulate(async |mut simulation| {
            publish(&mut simulation, []).await;
            simulation.crash();
            simulation.cluster.apply((0..100).map(|n| make(&format!("r{n}"), &format!("r{n}.example.com"))));
            let changes = [planned(&simulation, TUNNEL).await.len(), planned(&simulation, "CloudflareDNS").await.len()];
            simulation.cloudflare.clear_calls();
            simulation.settle().await;
            assert_eq!(service(&simulation, "r99.example.com", "/"), WEB);
            outcomes.lock().push((changes, simulation.cloudflare.count_calls("")));
        });
    }
    let outcomes = outcomes.into_inner();
    assert!(outcomes[0] == outcomes[1] && !outcomes[0].0.contains(&0), "{outcomes:?}");
}
