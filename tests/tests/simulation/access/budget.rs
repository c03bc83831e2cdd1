//! Calls to Cloudflare grow with changes and not with objects.

use std::ops::Range;

use flaregate_tests::cloudflare::{Fault, RateLimit};
use flaregate_tests::sandbox::API_TOKEN;
use flaregate_tests::simulation::simulate;

use super::*;

fn guarded(numbers: Range<usize>) -> impl Iterator<Item = Manifest> {
    numbers.map(|number| format!("app-{number}")).flat_map(|name| {
        let route = fixture::route_for(&name, &format!("{name}.example.com"));
        [route.annotation(REQUIRED, &format!("default/{name}")), application_for(&name)]
    })
}

fn forwarded(simulation: &Simulation) -> usize {
    ingress(simulation).rules().iter().filter(|rule| rule.forwards() && rule.access.is_some()).count()
}

#[test]
fn two_hundred_applications_fit_the_rate_limit_and_an_unchanged_pass_costs_a_few_lists() {
    simulate(async |mut simulation| {
        simulation.workers = 8;
        simulation.cluster.apply(platform());
        simulation.cluster.apply([fixture::access_policy()]);
        // Created at different times, so that timers of their own would never meet.
        for batch in 0..10 {
            simulation.cluster.apply(guarded(batch * 20..(batch + 1) * 20));
            simulation.run_for(Duration::from_secs(23)).await;
        }
        assert_eq!(forwarded(&simulation), 200);
        let creation = simulation.cloudflare.count_calls("");
        assert!(creation < 600, "{creation} calls");
        assert_eq!(
            (simulation.cloudflare.count_writes("access/apps"), simulation.cloudflare.rate_limited_calls()),
            (200, 0)
        );

        let assert_cheap = |simulation: &Simulation, most: usize| {
            let calls = simulation.cloudflare.calls_to("access");
            assert!((2..=most).contains(&calls.len()), "{calls:#?}");
            assert!(simulation.cloudflare.count_calls("") <= most + 4 && simulation.cloudflare.count_writes("") == 0);
            simulation.cloudflare.clear_calls();
        };
        simulation.cloudflare.clear_calls();
        simulation.run_for(Duration::from_secs(300)).await;
        assert_cheap(&simulation, 6);
        simulation.crash();
        simulation.settle().await;
        assert_cheap(&simulation, 6);
    });
}

#[test]
fn more_dependencies_than_the_status_can_hold_give_the_single_503_where_overload_closes() {
    simulate(async |mut simulation| {
        simulation.settings.overload = flaregate_shared::snapshot::Overload::Close;
        withdrawing(&mut simulation);
        simulation.workers = 8;
        simulation.cluster.apply(platform());
        simulation.cluster.apply([fixture::access_policy(), fixture::route()]);
        apply(&mut simulation, guarded(0..257)).await;
        let tunnel = simulation.account.tunnel_named("t").unwrap();
        assert_eq!(tunnel.document().unwrap()["ingress"], json!([{"service": DENIED}]));
        assert_condition(&simulation, (TUNNEL, "t"), "ConfigurationSynced", "ConfigSyncError", &["257", "256"]);
        assert_eq!(receipts(&simulation), Value::Null);

        delete(&mut simulation, ROUTE, "app-0").await;
        assert_eq!(forwarded(&simulation), 256);
    });
}

#[test]
fn the_257th_application_closes_its_own_host_alone_until_there_is_room() {
    simulate(async |mut simulation| {
        simulation.workers = 8;
        with_login(&mut simulation, guarded(1..257).chain([fixture::route()])).await;
        never_closed(&simulation, &[HOST, "app-1.example.com", "app-256.example.com"]);
        apply(&mut simulation, guarded(0..1)).await;
        assert_eq!(forwarded(&simulation), 256);
        assert_condition(&simulation, (ROUTE, "app-0"), "AccessProtected", UNAVAILABLE, &["256"]);

        delete(&mut simulation, ROUTE, "app-2").await;
        assert_eq!(gate(&simulation, "app-0.example.com", "/"), Gate::Login);
    });
}

#[test]
fn an_unchanged_pass_over_two_hundred_logins_with_public_paths_costs_a_few_lists_too() {
    simulate(async |mut simulation| {
        simulation.workers = 8;
        let route = |number| login(&format!("r{number}"), &format!("r{number}.example.com"));
        let routes = (0..180).map(route).chain((180..200).map(|it| route(it).annotation(PUBLIC_PATHS, "/hooks")));
        with_login(&mut simulation, routes).await;
        resync(&mut simulation).await;
        assert_eq!(forwarded(&simulation), 200);
        simulation.cloudflare.clear_calls();
        simulation.run_for(Duration::from_secs(300)).await;
        let calls = simulation.cloudflare.calls_to("access");
        assert!(calls.len() <= 6 && simulation.cloudflare.count_writes("") == 0, "{calls:#?}");
    });
}

/// Applies 150 policies when little of the quota is left, and returns the longest time without a call.
async fn longest_silence(simulation: &mut Simulation, limit: RateLimit) -> i64 {
    simulation.workers = 8;
    simulation.cloudflare.set_rate_limit(limit);
    simulation.cloudflare.spend_rate_limit(API_TOKEN, 950);
    simulation.cluster.apply([fixture::secret()]);
    simulation.cluster.apply((0..150).map(|number| fixture::access_policy().name(&format!("p{number}"))));
    for _ in 0..400 {
        if simulation.account.policies().len() < 150 {
            simulation.run_for(Duration::from_secs(1)).await;
        }
    }
    assert_eq!((simulation.account.policies().len(), simulation.cloudflare.rate_limited_calls()), (150, 0));
    let calls = simulation.cloudflare.calls();
    calls.windows(2).map(|pair| pair[1].at.duration_since(pair[0].at).as_secs()).max().unwrap()
}

#[test]
fn a_nearly_empty_bucket_slows_the_work_to_its_refill_and_never_stops_it() {
    simulate(async |mut simulation| {
        let start = simulation.cloudflare.now();
        assert_eq!(longest_silence(&mut simulation, RateLimit::CLOUDFLARE).await, 0);
        let took = simulation.cloudflare.now().duration_since(start).as_secs();
        assert!(took <= simulation.cloudflare.count_calls("") as i64 / 4 + 3, "{took} s");
    });
}

#[test]
fn a_window_that_does_not_refill_is_not_breached_and_work_goes_on_slowly() {
    simulate(async |mut simulation| {
        let silence = longest_silence(&mut simulation, RateLimit::DOCUMENTED).await;
        assert!(silence <= 20, "{silence} s");
    });
}

#[test]
fn a_429_without_a_time_holds_up_its_own_resource_for_seconds_and_no_other() {
    simulate(async |mut simulation| {
        let refusals =
            simulation.cloudflare.when_calling("access").always(Fault::TooManyRequests { retry_after: None });
        simulation.cluster.apply([fixture::secret(), fixture::access_policy()]);
        simulation.run_for(Duration::from_secs(1)).await;
        simulation.cluster.apply(platform().into_iter().chain([fixture::route()]));
        simulation.run_for(Duration::from_secs(3)).await;
        assert!(refusals.hits() > 0 && service(&simulation, HOST, "/") == WEB);
        refusals.clear();
        simulation.run_for(Duration::from_secs(15)).await;
        assert_ready(&simulation, POLICY, "staff");
    });
}
