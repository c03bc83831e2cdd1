//! cloudflared's check of the Access JWT. The claims are Cloudflare's, and a hash stands for the team's RSA signature.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::cloudflare::cloudflared::AccessCheck;

pub const HEADER: &str = "cf-access-jwt-assertion";

#[derive(Deserialize, Serialize)]
struct Claims {
    iss: String,
    aud: Vec<String>,
    exp: i64,
}

/// What Access would put in [`HEADER`] for a visitor whom the application `aud` admitted.
pub fn token(team: &str, aud: &str, expiry: Timestamp) -> String {
    let claims = Claims { iss: issuer(team), aud: vec![aud.to_owned()], exp: expiry.as_second() };
    let parts = [json!({"alg": "stand-in", "kid": team}), json!(claims)];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", signature(team, &signed))
}

/// The status with which cloudflared turns the request away, if it does.
pub(super) fn refusal(check: &AccessCheck, headers: &HeaderMap, now: Timestamp) -> Option<StatusCode> {
    let Some(token) = headers.get(HEADER) else { return Some(StatusCode::FORBIDDEN) };
    let claims = token.to_str().ok().and_then(|token| verified(&check.team_name, token));
    match claims.filter(|claims| claims.iss == issuer(&check.team_name) && claims.exp > now.as_second()) {
        None => Some(StatusCode::BAD_GATEWAY),
        Some(claims) if claims.aud.iter().any(|aud| check.aud_tags.contains(aud)) => None,
        Some(_) => Some(StatusCode::FORBIDDEN),
    }
}

fn verified(team: &str, token: &str) -> Option<Claims> {
    let (signed, _) = token.rsplit_once('.').filter(|(signed, given)| *given == signature(team, signed))?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()
}

fn issuer(team: &str) -> String {
    format!("https://{team}.cloudflareaccess.com")
}

fn signature(team: &str, signed: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{team} {signed}")))
}
