//! Service tokens, policies, tags and applications.

use anyhow::{Context, Result, ensure};
use flaregate_operator::cloudflare::{AccessObject, RemoteApplication, RemotePolicy, RemoteTag, RemoteToken};
use jiff::{SignedDuration, Timestamp};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::scratch::{Scratch, refused};

/// A name with the brackets and the colon of an owner's marker.
fn marked(scratch: &Scratch, purpose: &str) -> String {
    format!("{} [cfgate:{}]", scratch.name(purpose), "0".repeat(28))
}

/// The controllers read from lists, which must therefore show a write at once and in full.
async fn listed<T: AccessObject>(scratch: &Scratch, id: &str) -> Result<T> {
    let all: Vec<T> = scratch.api.list_access(&scratch.account).await?;
    all.into_iter().find(|found| found.id() == id).with_context(|| format!("{} lacks {id}", T::COLLECTION))
}

pub async fn a_service_token_is_renewed_and_rotated_in_place(scratch: &Scratch) -> Result<()> {
    let (Scratch { api, account, .. }, name) = (scratch, marked(scratch, "token"));
    let issued = api.create_service_token(account, &json!({"name": name, "duration": "24h"})).await?;
    let before: RemoteToken = listed(scratch, &issued.id).await?;
    ensure!(before.name == name && before.client_id == issued.client_id && before.expires_at.is_some(), "{before:?}");

    api.replace_access::<RemoteToken>(account, &issued.id, &json!({"name": name, "duration": "48h"})).await?;
    let after: RemoteToken = listed(scratch, &issued.id).await?;
    ensure!(after.expires_at > before.expires_at, "an update did not move the expiry: {after:?}");
    for overlap_ends in [Some(Timestamp::now() + SignedDuration::from_hours(1)), None] {
        let rotated = api.rotate_service_token(account, &issued.id, overlap_ends).await?;
        ensure!(rotated.id == issued.id && rotated.client_id == issued.client_id, "a rotation changed the ids");
        ensure!(rotated.client_secret.expose_secret() != issued.client_secret.expose_secret(), "the secret stayed");
    }

    let include = json!([{"service_token": {"token_id": issued.id}}]);
    let body = json!({"name": marked(scratch, "robots"), "decision": "non_identity", "include": include});
    let policy: RemotePolicy = api.create_access(account, &body).await?;
    refused("deleting a token that a policy names", api.delete_access::<RemoteToken>(account, &issued.id).await, &[])?;
    api.delete_access::<RemotePolicy>(account, &policy.id).await?;
    api.delete_access::<RemoteToken>(account, &issued.id).await?;
    ensure!(api.get_access::<RemoteToken>(account, &issued.id).await?.is_none(), "a deleted token is found");
    Ok(())
}

pub async fn an_application_keeps_its_tags_links_and_audience(scratch: &Scratch) -> Result<()> {
    let (Scratch { api, account, .. }, host) = (scratch, scratch.host("app"));
    api.team_name(account).await?;
    let include = json!([{"email_domain": {"domain": host}}]);
    let body = json!({"name": marked(scratch, "staff"), "decision": "allow", "include": include});
    let policy: RemotePolicy = api.create_access(account, &body).await?;

    // As long as an owner's tag, which is the longest allowed, and with its colon.
    let tag = format!("cfgate:{:0<28}", scratch.mark);
    let mut body = json!({
        "type": "self_hosted", "name": scratch.name("app"), "domain": host, "tags": [tag],
        "destinations": [{"type": "public", "uri": host}], "policies": [{"id": policy.id, "precedence": 1}],
        "session_duration": "24h", "same_site_cookie_attribute": "lax", "custom_deny_message": "No",
    });
    api.create_access::<RemoteTag>(account, &json!({"name": tag})).await?;
    ensure!(api.get_access::<RemoteTag>(account, &tag).await?.is_some(), "a tag is not found by its name");
    let id = api.create_access::<RemoteApplication>(account, &body).await?.id;
    refused("a second application of one domain", api.create_access::<RemoteApplication>(account, &body).await, &[])?;

    let before = listed::<RemoteApplication>(scratch, &id).await?.fields;
    for field in ["name", "domain", "tags", "destinations", "session_duration", "same_site_cookie_attribute"] {
        ensure!(*before.get(field) == body[field], "{field} came back as {}", before.get(field));
    }
    let link = &before.get("policies")[0];
    ensure!(link["id"] == policy.id && link["include"] == include && link["precedence"] == 1, "the link is {link}");
    let counted = listed::<RemotePolicy>(scratch, &policy.id).await?.fields;
    ensure!(*counted.get("app_count") == 1, "the policy is {counted:?}");
    refused("deleting a linked policy", api.delete_access::<RemotePolicy>(account, &policy.id).await, &[])?;
    refused("deleting a tag in use", api.delete_access::<RemoteTag>(account, &tag).await, &[])?;

    json_patch::merge(&mut body, &json!({"custom_deny_message": null}));
    let after = api.replace_access::<RemoteApplication>(account, &id, &body).await?.fields;
    ensure!(after.text("custom_deny_message").is_empty(), "an update kept a setting that it left out");
    ensure!(!after.text("aud").is_empty() && after.text("aud") == before.text("aud"), "the audience changed");
    api.delete_access::<RemoteApplication>(account, &id).await?;
    ensure!(api.get_access::<RemoteApplication>(account, &id).await?.is_none(), "a deleted application is found");
    Ok(())
}

pub async fn a_policy_has_a_session_duration_only_while_it_is_given(scratch: &Scratch) -> Result<()> {
    let Scratch { api, account, .. } = scratch;
    let include = json!([{"email_domain": {"domain": scratch.host("session")}}]);
    let mut body = json!({"name": marked(scratch, "session"), "decision": "allow", "include": include});
    let created: RemotePolicy = api.create_access(account, &body).await?;
    ensure!(created.fields.text("session_duration").is_empty(), "Cloudflare fills one in: {:?}", created.fields);
    for time in [Some("24h"), None] {
        json_patch::merge(&mut body, &json!({"session_duration": time}));
        api.replace_access::<RemotePolicy>(account, &created.id, &body).await?;
        let read = listed::<RemotePolicy>(scratch, &created.id).await?.fields;
        ensure!(read.text("session_duration") == time.unwrap_or_default(), "{time:?} came back as {read:?}");
    }
    Ok(())
}

pub async fn what_admission_refuses_is_refused_and_its_nearest_neighbour_taken(scratch: &Scratch) -> Result<()> {
    let (Scratch { api, account, .. }, host) = (scratch, scratch.host("settings"));
    let include = json!([{"ip": {"ip": "192.0.2.0/24"}}]);
    let body = json!({"name": marked(scratch, "office"), "decision": "non_identity", "include": include});
    let by_address: RemotePolicy = api.create_access(account, &body).await?;
    let plain = json!({"type": "self_hosted", "name": scratch.name("settings"), "domain": host, "policies": []});
    let id = api.create_access::<RemoteApplication>(account, &plain).await?.id;

    let (origins, links) = ([format!("https://{host}")], json!([{"id": by_address.id, "precedence": 1}]));
    let mut surprises = Vec::new();
    for (settings, is_taken) in [
        (json!({"cors_headers": {"allowed_origins": origins}}), false),
        (json!({"cors_headers": {"allowed_methods": ["GET"]}}), false),
        (
            json!({"cors_headers": {"allow_all_origins": true, "allow_all_methods": true, "allow_credentials": true}}),
            false,
        ),
        (
            json!({"cors_headers": {"allowed_origins": ["*"], "allow_all_methods": true, "allow_credentials": true}}),
            false,
        ),
        (
            json!({"cors_headers": {"allowed_origins": origins, "allow_all_methods": true, "allow_credentials": true}}),
            true,
        ),
        (json!({"custom_deny_message": "x".repeat(76)}), false),
        (json!({"custom_deny_message": "x".repeat(75)}), true),
        (json!({"service_auth_401_redirect": true}), false),
        (json!({"service_auth_401_redirect": true, "policies": links}), true),
    ] {
        let mut body = plain.clone();
        json_patch::merge(&mut body, &settings);
        let outcome = api.replace_access::<RemoteApplication>(account, &id, &body).await;
        let verdict = if is_taken { outcome.map(drop).map_err(Into::into) } else { refused("it", outcome, &[]) };
        surprises.extend(verdict.err().map(|error| format!("{settings}: {error:#}")));
    }
    ensure!(surprises.is_empty(), surprises.join("; "));
    Ok(())
}
