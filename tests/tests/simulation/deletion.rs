//! Deleting many objects at once, their Secret among them, as a prune or the deletion of a namespace does.

use std::time::Duration;

use flaregate_tests::sandbox::{Manifest, condition, fixture};
use flaregate_tests::simulation::{Chaos, Simulation, for_each_seed, simulate};
use rand::Rng;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::{apply, delete};

const SECOND: Duration = Duration::from_secs(1);
const CHAOS: Chaos = Chaos {
    crash: 0.005,
    cloudflare_fault: 0.05,
    late_write: 0.0,
    kubernetes_fault: 0.02,
    watch_lag: 0.1,
    slow_pods: 0.0,
};

/// The standard objects, with an application that inherits the tunnel's token and a tenant's generated one.
async fn install(simulation: &mut Simulation) -> Vec<(String, String)> {
    let guarded = fixture::route().annotation("cfgate.io/access-required", "default/app");
    let login = fixture::route_for("wiki", "wiki.example.com").annotation("cfgate.io/access-policies", "default/staff");
    let mut all = fixture::platform();
    all.extend([fixture::access_policy(), fixture::access_application(), fixture::service(), guarded]);
    all.extend([login.namespace("team"), fixture::grant(("HTTPRoute", "team"), ("CloudflareAccessPolicy", "default"))]);
    apply(simulation, all.iter().cloned().chain([fixture::namespace("team")])).await;
    assert_eq!((simulation.zone.record_count(), simulation.account.apps().len()), (4, 2));
    addresses(&all)
}

/// A tunnel, a CloudflareDNS and a policy that reach their Secret, and each other, only through grants.
async fn install_apart(simulation: &mut Simulation) -> Vec<(String, String)> {
    let all = [
        fixture::secret().namespace("vault"),
        fixture::tunnel().spec("cloudflare: {secretRef: {namespace: vault}}"),
        fixture::access_policy().spec("cloudflareRef: {namespace: vault}"),
        fixture::dns()
            .namespace("ops")
            .spec("{tunnelRef: {namespace: default}, source: {explicit: [{hostname: app.example.com}]}}"),
        fixture::grant(("CloudflareTunnel", "default"), ("Secret", "vault")),
        fixture::grant(("CloudflareAccessPolicy", "default"), ("Secret", "vault")),
        fixture::grant(("CloudflareDNS", "ops"), ("Secret", "vault")),
        fixture::grant(("CloudflareDNS", "ops"), ("CloudflareTunnel", "default")),
    ];
    apply(simulation, ["vault", "ops"].map(fixture::namespace).into_iter().chain(all.clone())).await;
    assert_eq!((simulation.zone.record_count(), simulation.account.policies().len()), (2, 1));
    addresses(&all)
}

fn addresses(all: &[Manifest]) -> Vec<(String, String)> {
    let address = |Manifest(object): &Manifest| {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let metadata = &object["metadata"];
        (text(&object["kind"]), format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])))
    };
    all.iter().map(address).collect()
}

async fn delete_in_any_order(simulation: &mut Simulation, objects: &[(String, String)], longest_pause: Duration) {
    let mut objects = objects.to_vec();
    objects.shuffle(&mut simulation.rng);
    simulation.set_chaos(CHAOS);
    for (kind, name) in objects {
        simulation.cluster.delete(&kind, &name);
        let pause = simulation.rng.random_range(Duration::ZERO..longest_pause);
        simulation.run_for(pause).await;
    }
    simulation.calm_down();
    simulation.settle().await;
}

#[track_caller]
fn assert_nothing_is_left(simulation: &Simulation) {
    let Simulation { account, cluster, zone, .. } = simulation;
    for kind in
        ["CloudflareAccessApplication", "CloudflareAccessPolicy", "CloudflareDNS", "CloudflareTunnel", "ConfigMap"]
    {
        assert_eq!(cluster.list(kind), Vec::<Value>::new());
    }
    assert_eq!([zone.record_count(), account.tunnels().len(), account.apps().len(), account.policies().len()], [0; 4]);
}

fn finalizers(simulation: &Simulation, secret: &str) -> usize {
    simulation.cluster.get("Secret", secret)["metadata"]["finalizers"].as_array().map_or(0, Vec::len)
}

/// Marks the namespace as the API server does. Its objects are the test's to delete.
fn terminate(simulation: &Simulation, namespace: &str) {
    simulation.cluster.patch("Namespace", namespace, json!({"metadata": {"finalizers": ["kubernetes"]}}));
    simulation.cluster.delete("Namespace", namespace);
}

#[test]
fn with_no_fallback_everything_can_be_deleted_in_any_order_at_any_pace() {
    for_each_seed(0..40, async |mut simulation| {
        let mut objects = install(&mut simulation).await;
        objects.retain(|(kind, _)| kind != "Secret");
        delete_in_any_order(&mut simulation, &objects, 20 * SECOND).await;
        assert_nothing_is_left(&simulation);
        assert_eq!(finalizers(&simulation, "cloudflare"), 0);
    });
}

#[test]
fn a_prune_may_take_the_secret_too() {
    for_each_seed(0..40, async |mut simulation| {
        let objects = install(&mut simulation).await;
        delete_in_any_order(&mut simulation, &objects, SECOND / 2).await;
        assert_nothing_is_left(&simulation);
        assert_eq!(simulation.cluster.list("Secret"), Vec::<Value>::new());
    });
}

#[test]
fn a_prune_may_take_the_grants_too() {
    for_each_seed(0..20, async |mut simulation| {
        let mut objects = install_apart(&mut simulation).await;
        objects.shuffle(&mut simulation.rng);
        for (kind, name) in objects {
            simulation.cluster.delete(&kind, &name);
            simulation.run_for(SECOND / 2).await;
        }
        simulation.settle().await;
        assert_nothing_is_left(&simulation);
        assert_eq!(simulation.cluster.list("Secret"), Vec::<Value>::new());
    });
}

#[test]
fn a_grant_that_was_deleted_earlier_or_edited_serves_no_cleanup() {
    for is_edited in [false, true] {
        simulate(async |mut simulation| {
            let objects = install_apart(&mut simulation).await;
            for (kind, name) in objects.iter().filter(|(kind, _)| kind == "ReferenceGrant") {
                if is_edited {
                    simulation.cluster.patch(kind, name, json!({"spec": {"to": [{"group": "", "kind": "Service"}]}}));
                } else {
                    simulation.cluster.delete(kind, name);
                }
            }
            simulation.run_for(if is_edited { SECOND } else { 12 * SECOND }).await;
            assert_eq!(finalizers(&simulation, "vault/cloudflare"), 0);
            simulation.cloudflare.clear_calls();
            for (kind, name) in objects.iter().filter(|(kind, _)| kind.starts_with("Cloudflare")) {
                simulation.cluster.delete(kind, name);
            }
            simulation.settle().await;
            assert_eq!(simulation.cloudflare.count_writes(""), 0);
            let tunnel = simulation.cluster.get("CloudflareTunnel", "t");
            assert!(condition(&tunnel, "Ready").unwrap().to_string().contains("ReferenceGrant"), "{tunnel}");
        });
    }
}

#[test]
fn so_may_the_deletion_of_its_namespace_however_slowly() {
    for_each_seed(0..40, async |mut simulation| {
        let objects = install(&mut simulation).await;
        ["default", "team"].into_iter().for_each(|namespace| terminate(&simulation, namespace));
        delete_in_any_order(&mut simulation, &objects, 30 * SECOND).await;
        assert_nothing_is_left(&simulation);
        assert_eq!(simulation.cluster.list("Secret"), Vec::<Value>::new());
    });
}

#[test]
fn a_secret_that_is_deleted_alone_goes_and_its_replacement_is_held() {
    simulate(async |mut simulation| {
        apply(&mut simulation, fixture::standard()).await;
        simulation.cluster.delete("Secret", "cloudflare");
        simulation.run_for(11 * SECOND).await;
        assert_eq!(simulation.cluster.find("Secret", "cloudflare"), None);
        apply(&mut simulation, [fixture::secret()]).await;
        assert_eq!(finalizers(&simulation, "cloudflare"), 1);
    });
}

#[test]
fn a_secret_is_held_only_for_an_object_that_may_use_it_and_would_clean_up() {
    simulate(async |mut simulation| {
        let tunnel = fixture::tunnel().namespace("team").spec("cloudflare: {secretRef: {namespace: default}}");
        let grant = fixture::grant(("CloudflareTunnel", "team"), ("Secret", "default"));
        for (objects, expected) in [
            (vec![fixture::namespace("team"), fixture::secret(), tunnel.clone()], 0),
            (vec![grant], 1),
            (vec![tunnel.clone().annotation("cfgate.io/deletion-policy", "orphan")], 0),
            (vec![tunnel], 1),
        ] {
            apply(&mut simulation, objects).await;
            assert_eq!(finalizers(&simulation, "cloudflare"), expected);
        }
        simulation.crash();
        simulation.cluster.patch("CloudflareTunnel", "team/t", json!({"metadata": {"finalizers": []}}));
        delete(&mut simulation, "CloudflareTunnel", "team/t").await;
        assert_eq!(finalizers(&simulation, "cloudflare"), 0);
    });
}

#[test]
fn a_cleanup_that_is_stuck_in_another_namespace_does_not_hold_a_secret_for_ever() {
    simulate(async |mut simulation| {
        let tunnel = fixture::tunnel().namespace("team").spec("cloudflare: {secretRef: {namespace: default}}");
        let grant = fixture::grant(("CloudflareTunnel", "team"), ("Secret", "default"));
        let stuck = tunnel.annotation("cfgate.io/deletion-policy", "misspelt");
        apply(&mut simulation, [fixture::namespace("team"), fixture::secret(), grant, stuck]).await;
        simulation.cluster.delete("CloudflareTunnel", "team/t");
        simulation.cluster.delete("Secret", "cloudflare");
        simulation.run_for(590 * SECOND).await;
        assert_eq!(finalizers(&simulation, "cloudflare"), 1);
        simulation.run_for(15 * SECOND).await;
        assert_eq!(simulation.cluster.find("Secret", "cloudflare"), None);
    });
}

#[test]
fn where_the_secret_cannot_be_created_again_the_advice_ends_the_deletion() {
    simulate(async |mut simulation| {
        let objects = install(&mut simulation).await;
        delete(&mut simulation, "Secret", "cloudflare").await;
        terminate(&simulation, "default");
        delete_in_any_order(&mut simulation, &objects, SECOND).await;

        simulation.cluster.apply([fixture::namespace("rescue"), fixture::secret().namespace("rescue")]);
        for (kind, name, field) in [
            ("CloudflareTunnel", "t", "fallbackCredentialsRef"),
            ("CloudflareDNS", "d", "fallbackCredentialsRef"),
            ("CloudflareAccessApplication", "app", "cloudflareRef"),
            ("CloudflareAccessPolicy", "staff", "cloudflareRef"),
        ] {
            let object = simulation.cluster.get(kind, name);
            let message = condition(&object, "Ready").unwrap()["message"].as_str().unwrap();
            assert!(message.contains(&format!("spec.{field}")) && !message.contains("create it"), "{message}");
            simulation.cluster.apply([fixture::grant((kind, "default"), ("Secret", "rescue"))]);
            simulation.cluster.patch(
                kind,
                name,
                json!({"spec": {field: {"name": "cloudflare", "namespace": "rescue"}}}),
            );
        }
        simulation.settle().await;
        assert_nothing_is_left(&simulation);
    });
}
