//! The manual's table of token permissions, against the calls that each feature makes.

use std::cell::Cell;
use std::fs;

use flaregate_tests::cloudflare::{Permission, Quirks, Token};
use flaregate_tests::sandbox::{ACCOUNT_NAME, Manifest, condition, fixture, repository};
use flaregate_tests::simulation::simulate;
use serde_json::json;

use crate::{apply, delete};

const TOKEN: &str = "a-token-with-no-more-than-it-needs-000000";
/// In the order in which they can be deleted.
const KINDS: [(&str, &str); 4] = [
    ("CloudflareDNS", "d"),
    ("CloudflareTunnel", "t"),
    ("CloudflareAccessApplication", "app"),
    ("CloudflareAccessPolicy", "staff"),
];

/// Each row's feature with its permissions.
fn table() -> Vec<(String, Vec<Permission>)> {
    let page = fs::read_to_string(repository("docs/reference/token-permissions.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with('|')).skip(2).map(|row| {
        let permissions = row.split("**").skip(1).step_by(2).map(|name| match name {
            "Cloudflare Tunnel, Edit" => Some(Permission::TunnelWrite),
            "DNS, Edit" => Some(Permission::DnsWrite),
            "Zone, Read" => Some(Permission::ZoneRead),
            "Access: Apps and Policies, Edit" => Some(Permission::AccessAppsWrite),
            "Access: Organizations, Identity Providers, and Groups, Read" => Some(Permission::OrganizationsRead),
            "Access: Service Tokens, Edit" => Some(Permission::ServiceTokensWrite),
            "Account Settings, Read" => Some(Permission::AccountSettingsRead),
            _ => None,
        });
        (row.split('|').nth(1).unwrap().trim().to_owned(), permissions.collect::<Option<_>>().unwrap())
    });
    rows.collect()
}

/// The objects that use a feature, and the features that it builds on.
fn scenario(feature: &str) -> Option<(Vec<Manifest>, &[&str])> {
    let routed = |more: Vec<Manifest>| {
        [vec![fixture::tunnel(), fixture::class(), fixture::gateway(), fixture::service(), fixture::route()], more]
            .concat()
    };
    let guarded = fixture::route().annotation("cfgate.io/access-required", "default/app");
    let robot = "{decision: non_identity, include: [{serviceToken: {name: robot}}], \
                 serviceTokens: [{name: robot, duration: 10h, secretRef: {name: robot}}]}";
    let by_name = json!({"spec": {"cloudflare": {"accountId": null, "accountName": ACCOUNT_NAME}}});
    Some(match feature {
        "Tunnels" => {
            let private = fixture::tunnel().spec("{privateNetworks: [{cidr: 10.1.0.0/16}, {hostname: db.internal}]}");
            (routed(vec![private]), &[])
        }
        "DNS" => (routed(vec![fixture::dns()]), &["Tunnels"]),
        "Logins" => (routed(vec![guarded, fixture::access_policy(), fixture::access_application()]), &["Tunnels"]),
        "Service tokens" => (vec![fixture::access_policy().spec(robot)], &["Logins"]),
        "An account by name" => (vec![fixture::tunnel().merge(by_name)], &["Tunnels"]),
        _ => return None,
    })
}

/// Whether the objects become ready and can be deleted, with no call denied.
fn works(objects: &[Manifest], permissions: impl Iterator<Item = Permission>) -> bool {
    let (token, has_worked) = (Token::account_owned().secret(TOKEN).permissions(permissions), Cell::new(false));
    simulate(async |mut simulation| {
        simulation.cloudflare.set_quirks(Quirks { listing_zones_needs_zone_read: true, ..Quirks::default() });
        simulation.account.add_token(token);
        simulation.cluster.apply([fixture::secret_with("cloudflare", "CLOUDFLARE_API_TOKEN", TOKEN)]);
        apply(&mut simulation, objects.to_vec()).await;
        let present =
            Vec::from_iter(KINDS.into_iter().filter(|(kind, name)| simulation.cluster.find(kind, name).is_some()));
        let is_ready = |(kind, name): &(&str, &str)| {
            // No connector runs here.
            let wanted = if *kind == "CloudflareTunnel" { "ConfigurationSynced" } else { "Ready" };
            condition(&simulation.cluster.get(kind, name), wanted).is_some_and(|it| it["status"] == "True")
        };
        if present.iter().all(is_ready) {
            for (kind, name) in present {
                delete(&mut simulation, kind, name).await;
                assert_eq!(simulation.cluster.find(kind, name), None);
            }
            has_worked.set(simulation.cloudflare.calls().iter().all(|call| call.status != Some(403)));
        }
    });
    has_worked.get()
}

#[test]
fn each_feature_needs_the_permissions_of_its_row_and_no_others() {
    let table = table();
    assert_eq!(table.iter().flat_map(|(_, permissions)| permissions).count(), Permission::ALL.len());
    for (feature, own) in &table {
        let (objects, bases) = scenario(feature).unwrap();
        let rows = table.iter().filter(|(other, _)| other == feature || bases.contains(&other.as_str()));
        let all = || rows.clone().flat_map(|(_, permissions)| permissions).copied();
        assert!(works(&objects, all()), "{feature} needs more");
        for spared in own {
            assert!(!works(&objects, all().filter(|it| it != spared)), "{feature} does without {spared:?}");
        }
    }
}
