//! Calls to Cloudflare grow with changes and not with objects.

use std::ops::Range;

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
fn more_dependencies_than_the_status_can_hold_give_the_single_503() {
    simulate(async |mut simulation| {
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
