//! Tokens, zones and what a 404 means.

use anyhow::{Result, anyhow, ensure};
use flaregate_operator::cloudflare::Call;
use serde_json::Value;

use crate::scratch::Scratch;

pub async fn the_token_verifies_and_an_unknown_one_does_not(scratch: &Scratch) -> Result<()> {
    scratch.api.verify(Some(&scratch.account)).await?;
    let unknown = scratch.cloudflare.api(hex::encode(rand::random::<[u8; 20]>()).into(), "unknown");
    let outcome = unknown.verify(Some(&scratch.account)).await;
    ensure!(outcome.as_ref().is_err_and(|error| error.is_denied()), "an unknown token gave {outcome:?}");
    Ok(())
}

pub async fn a_zone_is_found_by_its_exact_name_and_by_its_id(scratch: &Scratch) -> Result<()> {
    let zone = scratch.api.zone(&scratch.zone_id).await?;
    ensure!(zone.name().as_ref() == Some(&scratch.zone) && zone.is_active(), "expected an active zone: {zone:?}");
    let absent = scratch.host("zone").parse().map_err(|_| anyhow!("the zone's name is too long"))?;
    ensure!(scratch.api.zones_named(&absent).await?.is_empty(), "a zone that does not exist was found");
    Ok(())
}

pub async fn an_unknown_path_is_not_taken_for_a_missing_object(scratch: &Scratch) -> Result<()> {
    let call = Call::get("accounts", &["accounts", &scratch.account, &scratch.name("path")]);
    let outcome = scratch.api.call::<Value>(call).await;
    ensure!(outcome.as_ref().is_err_and(|error| !error.is_not_found()), "an unknown path gave {outcome:?}");
    Ok(())
}
