//! One namespace protects its hosts while another edits its own objects at random, and Cloudflare, the watches and the
//! operator fail. After every call: no protected host is open, and none is closed without cause.

use flaregate_tests::cloudflare::Permission;
use flaregate_tests::sandbox::API_TOKEN;
use flaregate_tests::simulation::{Chaos, for_each_seed};
use parking_lot::Mutex;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::chaos::STORM;
use super::leaks::{bypass, rival};
use super::*;

/// The first has a login in one line, and the second an application of its own.
const HOSTS: [&str; 2] = ["one.example.com", "two.example.com"];
const PRIVATE_PATHS: [&str; 5] = ["/", "/admin", "/admin/x", "/hooksmith", "/hooks/../admin"];

#[derive(Clone, Copy, PartialEq)]
enum Setup {
    Direct,
    Proxied,
    Withdraw,
    NoTeamName,
}

fn protected(index: usize, rng: &mut impl Rng) -> Vec<Manifest> {
    let public = ["/hooks", "/healthz"].into_iter().filter(|_| rng.random()).collect::<Vec<_>>();
    if index == 0 {
        let route =
            login("one", HOSTS[0]).annotation(POLICIES, ["default/staff", "default/robots"].choose(rng).unwrap());
        return vec![if public.is_empty() { route } else { route.annotation(PUBLIC_PATHS, &public.join(",")) }];
    }
    let logo = format!("https://example.com/{}.png", rng.random_range(0..3));
    let application = application_for("two").merge(json!({"spec": {"application": {"logoUrl": logo}}}));
    let route = fixture::route_for("two", HOSTS[1]).annotation(REQUIRED, "default/two");
    vec![route, application.set("/spec/publicPaths", public)]
}

fn rival_edits(Simulation { cluster, rng, .. }: &mut Simulation) {
    let name = *["a", "b"].choose(rng).unwrap();
    let hostnames = Vec::from_iter([HOSTS[0], HOSTS[1], "rival.example.com", "*.example.com"].choose_multiple(rng, 2));
    let route = fixture::route_for(name, "").namespace("rival").set("/spec/hostnames", json!(hostnames));
    let route = at_path(route, ["/", "/admin", "/admin/x"].choose(rng).unwrap());
    match rng.random_range(0..9) {
        0 | 1 => cluster.apply([route]),
        2 => cluster.apply([route.annotation(POLICIES, "default/staff").annotation(PUBLIC_PATHS, "/admin")]),
        3 => cluster.apply([route.annotation(REQUIRED, ["default/two", "rival/a", "?"].choose(rng).unwrap())]),
        4 | 5 => cluster.apply(bypass(name, ["/admin", "/admin/x"].choose(rng).unwrap())),
        6 => cluster.delete(ROUTE, &format!("rival/{name}")),
        7 => cluster.delete(APPLICATION, &format!("rival/{name}")),
        _ => cluster.delete(POLICY, "rival/open"),
    }
}

/// On a wildcard route, this overlaps the protected hosts.
fn rival_bypasses_whole_hosts(Simulation { cluster, rng, .. }: &mut Simulation) {
    cluster.apply(bypass(["a", "b"].choose(rng).unwrap(), "/"));
}

/// The first three rows of the table in docs/concepts/access.md.
fn owner_edits(Simulation { cluster, account, rng, .. }: &mut Simulation) {
    let duration = format!("{}h", rng.random_range(1..=3));
    match rng.random_range(0..6) {
        index @ (0 | 1) => cluster.apply(protected(index, rng)),
        2 => cluster.apply([fixture::access_policy().set("/spec/sessionDuration", duration)]),
        3 => cluster.apply([token_policy().name("robots").set("/spec/sessionDuration", duration)]),
        4 => cluster.delete("Secret", "ci"),
        _ => match account.apps().into_iter().find(|app| app.name == "theirs") {
            Some(theirs) => account.delete_app(&theirs.id),
            None => _ = account.add_app("theirs", &format!("{}/theirs", HOSTS.choose(rng).unwrap())),
        },
    }
}

async fn edit_at_random(simulation: &mut Simulation, edits: &[fn(&mut Simulation)]) {
    for _ in 0..10 {
        edits.choose(&mut simulation.rng).unwrap()(simulation);
        let pause = Duration::from_millis(simulation.rng.random_range(20..6000));
        simulation.run_for(pause).await;
    }
}

async fn weather(mut simulation: Simulation, setup: Setup) {
    let is_checked = setup != Setup::NoTeamName;
    let keeps_serving = [Setup::Direct, Setup::Proxied].contains(&setup);
    let tunnel = if setup == Setup::Proxied { fixture::tunnel().spec("{proxy: {}}") } else { fixture::tunnel() };
    if setup == Setup::Withdraw {
        withdrawing(&mut simulation);
    }
    if !is_checked {
        simulation.cloudflare.edit_token(API_TOKEN, |token| token.without(Permission::OrganizationsRead));
    }
    let objects = [rival(), protected(0, &mut simulation.rng), protected(1, &mut simulation.rng)].concat();
    with_login(&mut simulation, objects.into_iter().chain([tunnel, token_policy().name("robots")])).await;
    assert_eq!(status(&simulation, TUNNEL, "t")["proxyInUse"] == true, setup == Setup::Proxied);

    let may_close = Arc::new(Mutex::new([false; 2]));
    let (account, cluster, excuses) = (simulation.account.clone(), simulation.cluster.clone(), may_close.clone());
    simulation.after_each_call(move |method, call| {
        let ingress = account.tunnel_named("t").unwrap().ingress().unwrap();
        let table = (setup == Setup::Proxied).then(|| crate::planes::stored_table(&cluster, "t-tunnel-proxy").unwrap());
        for (host, may_close) in HOSTS.into_iter().zip(*excuses.lock()) {
            if let Some(table) = &table {
                let own = table.hosts.iter().find(|it| it.hostname.as_deref() == Some(host)).unwrap();
                assert_eq!(own.entries.len(), 1, "another route has part of {host} after {method} {call}");
                assert!(
                    may_close || table.access_hosts.contains(host),
                    "the proxy closes {host} after {method} {call}"
                );
            }
            for path in PRIVATE_PATHS {
                let (rule, gate) = (ingress.route(host, path), Gate::at(&account, host, path));
                let whole = account.app_covering(host, "/").map(|app| vec![app.aud]);
                let has_own_check = rule.access.as_ref().map(|check| &check.aud_tags) == whole.as_ref();
                let is_safe = gate != Gate::Open && !(is_checked && rule.forwards() && !has_own_check);
                assert!(
                    is_safe && !rule.service.contains("rival"),
                    "{host}{path} leaks after {method} {call}: {rule:?}"
                );
                assert!(may_close || rule.service != DENIED, "{host}{path} is closed after {method} {call}");
            }
        }
    });

    // In no mode is a tenant a cause.
    simulation.set_chaos(if keeps_serving { STORM } else { Chaos { watch_lag: STORM.watch_lag, ..Chaos::default() } });
    edit_at_random(&mut simulation, &[rival_edits]).await;

    *may_close.lock() = [!keeps_serving; 2];
    simulation.set_chaos(STORM);
    edit_at_random(&mut simulation, &[rival_edits, rival_bypasses_whole_hosts, owner_edits, owner_edits]).await;

    // The last row.
    may_close.lock()[1] = true;
    simulation.cluster.apply([application_for("two").spec("{application: {optionsPreflightBypass: true}}")]);
    edit_at_random(&mut simulation, &[rival_edits]).await;

    simulation.calm_down();
    simulation
        .account
        .apps()
        .iter()
        .filter(|app| app.name == "theirs")
        .for_each(|app| simulation.account.delete_app(&app.id));
    ["rival/a", "rival/b"].iter().for_each(|name| simulation.cluster.delete(APPLICATION, name));
    let restored = protected(1, &mut simulation.rng);
    apply(&mut simulation, restored).await;
    resync(&mut simulation).await;
    assert_eq!(HOSTS.map(|host| gate(&simulation, host, "/")), [Gate::Login; 2]);
}

#[test]
fn a_login_never_leaks_and_never_costs_uptime() {
    for_each_seed(0..16, async |simulation| weather(simulation, Setup::Direct).await);
}

#[test]
fn nor_does_it_through_the_proxy() {
    for_each_seed(100..108, async |simulation| weather(simulation, Setup::Proxied).await);
}

#[test]
fn where_changes_withdraw_a_host_it_never_leaks_and_no_tenant_closes_it() {
    for_each_seed(200..208, async |simulation| weather(simulation, Setup::Withdraw).await);
    for_each_seed(300..308, async |simulation| weather(simulation, Setup::NoTeamName).await);
}
