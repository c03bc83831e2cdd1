//! The shared and the dedicated planes of `cf.k8s.lex.la`, under faults and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use flaregate_shared::proxy::{AuthToken, STORED_TABLE_KEY, Table};
use flaregate_tests::cloudflare::Tunnel;
use flaregate_tests::sandbox::{Manifest, condition, fixture};
use flaregate_tests::simulation::{Chaos, Cluster, Simulation, for_each_seed};
use k8s_openapi::api::core::v1::Secret;
use rand::Rng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

const TENANTS: [&str; 2] = ["red", "blue"];
const SHARED_PLANE: &str = "flaregate-system/flaregate-proxy-main";
const STORM: Chaos = Chaos {
    crash: 0.002,
    cloudflare_fault: 0.1,
    late_write: 0.0,
    kubernetes_fault: 0.02,
    watch_lag: 0.1,
    slow_pods: 0.0,
};

fn secret_value(cluster: &Cluster, name: &str, key: &str) -> Option<Vec<u8>> {
    let secret: Secret = serde_json::from_value(cluster.find("Secret", name)?).unwrap();
    Some(secret.data?.remove(key)?.0)
}

/// The table from which a plane's pods start.
pub fn stored_table(cluster: &Cluster, stem: &str) -> Option<Table> {
    let token = String::from_utf8(secret_value(cluster, &format!("{stem}-auth"), "auth-token")?).unwrap();
    let copy = secret_value(cluster, &format!("{stem}-table"), STORED_TABLE_KEY)?;
    Some(Table::decode(&copy, &AuthToken::new(&token).unwrap()).unwrap())
}

fn stored_hosts(cluster: &Cluster, deployment: &str) -> Option<BTreeSet<String>> {
    let table = stored_table(cluster, deployment)?;
    Some(table.hosts.into_iter().filter_map(|host| host.hostname).collect())
}

/// The connector token that a plane's pods get.
fn connector_token(cluster: &Cluster, deployment: &str) -> Option<String> {
    let live = cluster.find("Deployment", deployment)?;
    let source = &live["spec"]["template"]["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"];
    let secret = format!("{}/{}", live["metadata"]["namespace"].as_str()?, source["name"].as_str()?);
    String::from_utf8(secret_value(cluster, &secret, source["key"].as_str()?)?).ok()
}

fn plane_of(tenant: &str) -> String {
    format!("{tenant}/cf-proxy-gw")
}

fn host(tenant: &str) -> String {
    format!("{tenant}.example.com")
}

fn route(tenant: &str) -> Manifest {
    fixture::route_for("web", &host(tenant)).namespace(tenant).set("/spec/parentRefs/0/namespace", tenant)
}

fn leads_to_the_proxy(tunnel: &Tunnel) -> bool {
    tunnel.document().is_some_and(|document| document["ingress"] == json!([{"service": "http://127.0.0.1:8080"}]))
}

/// What a tenant's Gateway asks for.
#[derive(Clone)]
enum Wish {
    Nothing,
    Shared,
    Dedicated(Box<Tunnel>),
}

fn declare(cluster: &Cluster, tenant: &str, wish: &Wish) {
    match wish {
        Wish::Nothing => cluster.delete("Gateway", &format!("{tenant}/gw")),
        Wish::Shared => cluster.apply([fixture::shared_gateway().namespace(tenant)]),
        Wish::Dedicated(tunnel) => cluster.apply(fixture::dedicated_gateway(tenant, &tunnel.token())),
    }
}

#[test]
fn whatever_tenants_ask_for_each_tunnel_ends_with_one_holder_and_each_plane_with_its_own_routes() {
    for_each_seed(0..30, async |mut simulation| {
        let account = simulation.account.clone();
        let [class, one, two, revoked] = ["class", "one", "two", "revoked"].map(|name| account.add_tunnel(name));
        account.rotate_tunnel_secret(&revoked.id);
        simulation.cluster.apply([fixture::secret(), fixture::tunnel()]);
        simulation.cluster.apply(fixture::plane_class(&class.id));
        for tenant in TENANTS {
            simulation.cluster.apply([fixture::namespace(tenant), fixture::service().namespace(tenant), route(tenant)]);
        }
        simulation.settle().await;
        let managed = account.tunnel_named("t").unwrap();

        let (witness, untouchable) = (account.clone(), [managed.id.clone(), revoked.id.clone()]);
        simulation.after_each_call(move |method, path| {
            assert_eq!(witness.tunnels().len(), 5, "after {method} {path}");
            for id in &untouchable {
                assert!(!leads_to_the_proxy(&witness.tunnel(id).unwrap()), "after {method} {path}");
            }
        });
        let tunnels =
            [&one, &one, &two, &class, &managed, &revoked].map(|tunnel| Wish::Dedicated(Box::new(tunnel.clone())));
        let choices = [&tunnels[..], &[Wish::Nothing, Wish::Shared]].concat();
        let mut wishes = BTreeMap::from(TENANTS.map(|tenant| (tenant, Wish::Nothing)));
        simulation.set_chaos(STORM);
        for _ in 0..8 {
            let tenant = *TENANTS.choose(&mut simulation.rng).unwrap();
            wishes.insert(tenant, choices.choose(&mut simulation.rng).unwrap().clone());
            declare(&simulation.cluster, tenant, &wishes[tenant]);
            let pause = Duration::from_millis(simulation.rng.random_range(0..3000));
            simulation.run_for(pause).await;
        }
        simulation.calm_down();
        simulation.settle().await;
        assert_converged(&simulation, &wishes, [&one, &two], &class);

        let version = simulation.cluster.version();
        simulation.cloudflare.clear_calls();
        simulation.run_for(Duration::from_secs(600)).await;
        assert_eq!((simulation.cloudflare.count_writes(""), simulation.cluster.version()), (0, version));

        simulation.set_chaos(STORM);
        TENANTS.iter().for_each(|tenant| declare(&simulation.cluster, tenant, &Wish::Nothing));
        simulation.cluster.delete("GatewayClass", "planes");
        simulation.run_for(Duration::from_secs(10)).await;
        simulation.calm_down();
        simulation.settle().await;
        let names =
            |kind| Vec::from_iter(simulation.cluster.list(kind).iter().map(|it| it["metadata"]["name"].clone()));
        assert_eq!((names("Deployment"), names("NetworkPolicy")), (vec![json!("t-cloudflared")], vec![]));
    });
}

#[track_caller]
fn assert_converged(simulation: &Simulation, wishes: &BTreeMap<&str, Wish>, free: [&Tunnel; 2], class: &Tunnel) {
    let Simulation { cluster, account, .. } = simulation;
    let sharing = wishes.iter().filter(|(_, wish)| matches!(wish, Wish::Shared)).map(|(tenant, _)| host(tenant));
    assert_eq!(stored_hosts(cluster, SHARED_PLANE), Some(sharing.collect()));
    assert_eq!(connector_token(cluster, SHARED_PLANE), Some(class.token()));
    assert!(leads_to_the_proxy(&account.tunnel(&class.id).unwrap()));

    let gateway = |tenant: &str| cluster.find("Gateway", &format!("{tenant}/gw")).unwrap_or(Value::Null);
    let is_accepted = |tenant: &str| condition(&gateway(tenant), "Accepted").is_some_and(|it| it["status"] == "True");
    for (tenant, wish) in wishes {
        match wish {
            Wish::Nothing | Wish::Shared => assert_eq!(cluster.find("Deployment", &plane_of(tenant)), None),
            Wish::Dedicated(tunnel) if is_accepted(tenant) => {
                assert!(free.iter().any(|free| free.id == tunnel.id), "{tenant} got tunnel {}", tunnel.name);
                assert_eq!(gateway(tenant)["status"]["addresses"][0]["value"], tunnel.domain());
                assert_eq!(connector_token(cluster, &plane_of(tenant)), Some(tunnel.token()));
                assert_eq!(stored_hosts(cluster, &plane_of(tenant)), Some([host(tenant)].into()));
                assert!(leads_to_the_proxy(&account.tunnel(&tunnel.id).unwrap()));
            }
            Wish::Dedicated(_) => {}
        }
    }
    // Pods keep the tunnel that they are on while their Gateway's new token is refused.
    for tunnel in free {
        let holds = |tenant: &&str| gateway(tenant)["status"]["addresses"][0]["value"] == tunnel.domain();
        let is_wanted = wishes.values().any(|wish| matches!(wish, Wish::Dedicated(own) if own.id == tunnel.id));
        let holders = TENANTS.into_iter().filter(holds).count();
        assert!(holders == 1 || (holders == 0 && !is_wanted), "{holders} hold tunnel {}", tunnel.name);
    }
}
