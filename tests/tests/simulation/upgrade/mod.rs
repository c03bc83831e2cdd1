//! Today's operator on what an earlier release stored.
//!
//! Each fixture is a recording of that release's operator: the cluster's objects as it left them, and its writes to
//! Cloudflare with the ids that they got. A fixture is never edited or recorded anew.

use std::time::Duration;

use flaregate_tests::sandbox::condition;
use flaregate_tests::simulation::{Simulation, simulate};
use serde::Deserialize;
use serde_json::{Value, json};

const FORMAT_1: &str = include_str!("format-1.json");
const OUR_KINDS: [&str; 4] =
    ["CloudflareAccessApplication", "CloudflareAccessPolicy", "CloudflareDNS", "CloudflareTunnel"];

#[derive(Deserialize)]
struct Recording {
    objects: Vec<Value>,
    writes: Vec<Write>,
}

#[derive(Deserialize)]
struct Write {
    method: String,
    path: String,
    body: Value,
    ids: Vec<String>,
}

fn restore(simulation: &Simulation, fixture: &str) {
    let recording: Recording = serde_json::from_str(&fixture.replace("ZONE_ID", &simulation.zone.id)).unwrap();
    for Write { method, path, body, ids } in recording.writes {
        simulation.cloudflare.replay(method.parse().unwrap(), &path, body, ids);
    }
    simulation.cluster.restore(recording.objects);
}

/// What must not change for an upgrade to go unnoticed: claims, secrets, selectors, addresses and ids.
fn stored(simulation: &Simulation) -> Vec<Value> {
    let parts = [
        ("ConfigMap", "/data"),
        ("Secret", "/data/token"),
        ("Secret", "/data/auth-token"),
        ("Secret", "/data/CF_ACCESS_CLIENT_SECRET"),
        ("Deployment", "/spec/selector"),
        ("Deployment", "/metadata/uid"),
        ("Gateway", "/status/addresses"),
        ("CloudflareTunnel", "/status/tunnelId"),
        ("CloudflareTunnel", "/status/proxyInUse"),
        ("CloudflareDNS", "/status/records"),
        ("CloudflareAccessApplication", "/status/applications"),
        ("CloudflareAccessPolicy", "/status/policyId"),
    ];
    let of = |(kind, pointer): (&str, &'static str)| {
        let objects = simulation.cluster.list(kind).into_iter();
        objects.filter_map(move |object| Some(json!([object["metadata"]["name"], object.pointer(pointer)?])))
    };
    parts.into_iter().flat_map(of).collect()
}

#[test]
fn what_the_first_release_stored_is_taken_over_with_no_write_to_cloudflare_and_can_be_removed() {
    simulate(async |mut simulation| {
        restore(&simulation, FORMAT_1);
        let before = stored(&simulation);
        simulation.run_for(Duration::from_secs(2000)).await;
        simulation.settle().await;

        assert!(simulation.cloudflare.writes_to("").is_empty(), "{:#?}", simulation.cloudflare.writes_to(""));
        // An application's entries gain the namespaces that were there first, and nothing else changes.
        let mut after = stored(&simulation);
        let entries = after.iter_mut().filter_map(|part| part[1].as_array_mut()).flatten();
        let gained = Vec::from_iter(entries.filter_map(|entry| entry.as_object_mut()?.remove("namespaces")));
        assert_eq!((after, gained), (before, vec![json!(["default"]); 2]));
        let holds = |object: &Value, name| condition(object, name).is_some_and(|found| found["status"] == "True");
        for kind in OUR_KINDS {
            let proof = if kind == "CloudflareTunnel" { "ConfigurationSynced" } else { "Ready" };
            simulation.cluster.list(kind).iter().for_each(|object| assert!(holds(object, proof), "{object:#}"));
        }
        let holder = simulation.cluster.get("Gateway", "team/gw");
        let hold = condition(&holder, "cf.k8s.lex.la/TunnelConfirmed").unwrap();
        assert_eq!([&hold["status"], &hold["reason"]], ["True", "ConnectorToken:3ee57890_41c9_48ac_83f3_b8488c368cb0"]);
        // It is the older of the two that want the tunnel, so only the stored hold keeps it out.
        assert!(!holds(&simulation.cluster.get("Gateway", "rival/gw"), "Accepted"));
        assert!(holds(&simulation.cluster.get("HTTPRoute", "web"), "AccessProtected"));

        for kind in ["HTTPRoute", "Gateway", "GatewayClass", "GatewayClassConfig"].into_iter().chain(OUR_KINDS) {
            for object in simulation.cluster.list(kind) {
                let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
                simulation.cluster.delete(kind, &format!("{}/{}", text("namespace"), text("name")));
            }
            simulation.settle().await;
            assert_eq!(simulation.cluster.list(kind), Vec::<Value>::new());
        }
        let Simulation { account, cluster, zone, .. } = &simulation;
        assert_eq!(Vec::from_iter(account.tunnels().into_iter().map(|tunnel| tunnel.name)), ["class", "own"]);
        assert_eq!([account.apps().len(), account.policies().len(), account.service_tokens().len()], [0; 3]);
        assert_eq!((zone.record_count(), account.tags()), (0, vec!["cfgate".to_owned()]));
        for kind in ["ConfigMap", "Deployment", "PodDisruptionBudget", "NetworkPolicy"] {
            assert_eq!(cluster.list(kind), Vec::<Value>::new());
        }
    });
}
