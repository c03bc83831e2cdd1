//! Taking over the records that `cfgate.io/adopt-hostnames` names, and no others.

use flaregate_tests::simulation::simulate;

use super::*;

const ADOPT_HOSTNAMES: &str = "cfgate.io/adopt-hostnames";

fn unmarked(simulation: &Simulation, name: &str) {
    let record = json!({"type": "CNAME", "name": name, "content": format!("{name}.example.net"), "ttl": 300});
    simulation.zone.create_record(record);
}

fn notes(simulation: &Simulation, reason: &str) -> String {
    let events = simulation.cluster.events(DNS, "d").into_iter().filter(|event| event["reason"] == reason);
    Vec::from_iter(events.map(|event| event["note"].as_str().unwrap().to_owned())).join("\n")
}

#[test]
fn a_record_that_is_not_named_survives_a_later_route() {
    let named = fixture::dns().annotation(ADOPT_HOSTNAMES, "App.Example.com., *.example.com,");
    for dns in [named.clone(), named.annotation("cfgate.io/adopt-existing", "true")] {
        simulate(async |mut simulation| {
            [APP, "mail.example.com"].into_iter().for_each(|name| unmarked(&simulation, name));
            let [app, mail] = [APP, "mail.example.com"].map(|name| simulation.zone.record("CNAME", name).unwrap());
            publish_app(&mut simulation, dns).await;
            let adopted = simulation.zone.record("CNAME", APP).unwrap();
            assert_eq!((adopted.id, &*adopted.content), (app.id, TUNNEL));

            apply(&mut simulation, [fixture::route_for("mail", &mail.name)]).await;
            assert_not_ready(&simulation, "RecordSyncFailed", &[&mail.name, ADOPT_HOSTNAMES]);
            delete(&mut simulation, "HTTPRoute", "mail").await;
            assert_eq!(simulation.zone.record("CNAME", &mail.name), Some(mail));
            assert_eq!(notes(&simulation, "BroadAdoption"), "");
        });
    }
}

#[test]
fn the_broad_form_warns_and_every_old_value_is_in_an_event_before_it_is_overwritten() {
    simulate(async |mut simulation| {
        let hostnames = Vec::from_iter((0..40).map(|index| format!("h{index}.example.com")));
        hostnames.iter().for_each(|name| unmarked(&simulation, name));
        let cluster = simulation.cluster.clone();
        simulation.after_each_call(move |_, path| {
            let told = json!(cluster.events(DNS, "d")).to_string();
            let old = |name| format!("{name}, which was CNAME {name}.example.net (proxied: false, TTL: 300");
            assert!(!path.ends_with("batch") || hostnames.iter().all(|name| told.contains(&old(name))), "{told}");
        });
        prepare(&mut simulation);
        simulation.cluster.apply(many_routes(0..40));
        apply(&mut simulation, [fixture::dns().annotation("cfgate.io/adopt-existing", "true")]).await;
        assert_eq!((counts(&simulation), simulation.cloudflare.count_writes("batch")), ([40, 0, 0], 1));
        assert!(notes(&simulation, "BroadAdoption").contains(ADOPT_HOSTNAMES));
    });
}
