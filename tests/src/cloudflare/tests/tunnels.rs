//! Tunnels, their connections and their documents.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

#[test]
fn a_tunnel_is_local_by_default_and_its_token_names_it() {
    let api = Api::new(Plan::Free);
    let created = api.ok("POST {A}/cfd_tunnel", json!({"name": "edge"}));
    assert_eq!(created["config_src"], "local");
    let token = BASE64_STANDARD.decode(created["token"].as_str().unwrap()).unwrap();
    let token: Value = serde_json::from_slice(&token).unwrap();
    assert_eq!((&token["a"], &token["t"]), (&json!(api.account.id), &created["id"]));

    assert_eq!(api.verdict("POST {A}/cfd_tunnel", json!({"name": "edge"})), (409, 1013));
    assert_eq!(api.verdict("POST {A}/cfd_tunnel", json!({"name": "weak", "tunnel_secret": "c2hvcnQ="})).0, 400);
}

#[test]
fn a_deleted_tunnel_still_answers_and_frees_its_name() {
    let api = Api::new(Plan::Free);
    let path = format!("{{A}}/cfd_tunnel/{}", api.account.add_tunnel("edge").id);
    api.ok(&format!("DELETE {path}"), Null);

    let deleted = api.ok(&format!("GET {path}"), Null);
    assert!(deleted["deleted_at"].is_string() && deleted.get("config_src").is_none());
    assert_eq!(api.verdict(&format!("GET {path}/configurations"), Null), (404, 1055));
    let successor = api.account.add_tunnel("edge");
    assert_eq!(api.list("{A}/cfd_tunnel?name=edge", "id").len(), 2);
    assert_eq!(api.list("{A}/cfd_tunnel?name=edge&is_deleted=false", "id"), [successor.id]);
}

#[test]
fn listed_connections_block_deletion_even_after_they_close() {
    let api = Api::new(Plan::Free);
    let id = api.account.add_tunnel("edge").id;
    let path = format!("{{A}}/cfd_tunnel/{id}");
    let (first, second) = (api.account.connect(&id), api.account.connect(&id));
    assert_eq!(api.ok(&format!("GET {path}"), Null)["status"], "healthy");

    api.ok(&format!("DELETE {path}/connections?client_id={first}"), Null);
    api.account.lose_connector(&id, &second);
    assert_eq!(api.list(&format!("{path}/connections"), "id"), [second]);
    assert_eq!(api.verdict(&format!("DELETE {path}"), Null), (400, 1022));

    api.cloudflare.advance(Duration::from_secs(300));
    assert_eq!(api.ok(&format!("DELETE {path}"), Null)["status"], "down");
}

#[test]
fn a_closed_connector_does_not_return_to_the_list() {
    let api = Api::new(Plan::Free);
    let id = api.account.add_tunnel("edge").id;
    let connector = api.account.connect(&id);
    api.account.disconnect(&id, &connector);
    api.account.lose_connector(&id, &connector);
    assert!(api.list(&format!("{{A}}/cfd_tunnel/{id}/connections"), "id").is_empty());
}

#[test]
fn each_valid_put_is_a_new_version_with_warp_routing_added() {
    let api = Api::new(Plan::Free);
    let id = api.account.add_tunnel("edge").id;
    let [get, put] = ["GET", "PUT"].map(|method| format!("{method} {{A}}/cfd_tunnel/{id}/configurations"));
    assert_eq!(api.ok(&get, Null)["version"], 0);
    api.cloudflare.set_quirks(Quirks::AWKWARD);
    assert_eq!(api.verdict(&get, Null), (404, 1055));

    let config = json!({"ingress": [{"service": "http_status:404", "originRequest": {"h2cOrigin": true}}]});
    assert_eq!(api.verdict(&put, config.clone()), (400, 1056));
    assert_eq!(api.verdict(&put, json!({"config": {"ingress": []}})), (400, 1056));
    for version in [1, 2] {
        assert_eq!(api.ok(&put, json!({"config": config}))["version"], version);
    }
    assert_eq!(api.ok(&get, Null)["config"], with(config, json!({"warp-routing": {"enabled": false}})));
    assert_eq!(api.account.tunnel(&id).unwrap().history().count(), 2);
}

#[test]
fn private_routes_are_listed_by_kind_and_block_deletion_until_they_go() {
    let api = Api::new(Plan::Free);
    let [id, other] = ["edge", "other"].map(|name| api.account.add_tunnel(name).id);
    let routes = ["10.0.0.0/8", "db.internal"].map(|destination| api.account.add_private_route(&id, destination));
    api.account.add_private_route(&other, "fd00::/8");
    let (cidrs, hostnames) = (format!("{{A}}/teamnet/routes?tunnel_id={id}"), "{A}/zerotrust/routes/hostname");
    assert_eq!([api.list(&cidrs, "network"), api.list(hostnames, "hostname")], [["10.0.0.0/8"], ["db.internal"]]);

    for route in routes {
        assert_eq!(api.verdict(&format!("DELETE {{A}}/cfd_tunnel/{id}"), Null), (400, 1023));
        api.account.delete_private_route(&route);
    }
    api.ok(&format!("DELETE {{A}}/cfd_tunnel/{id}"), Null);
    assert_eq!((api.list(&cidrs, "id").len(), api.list(hostnames, "id").len()), (1, 0));

    api.account.delete_tunnel(&other);
    assert!(api.list("{A}/teamnet/routes?is_deleted=false", "id").is_empty());
}
