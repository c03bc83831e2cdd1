//! The client's contract checks, which `make test-live` aims at Cloudflare, against the stand-in.

use std::process::Command;

use flaregate_tests::cloudflare::{Cloudflare, Fault, Quirks, Token};
use flaregate_tests::sandbox::{ACCOUNT_ID, API_TOKEN, Output, ZONE, example_cloudflare};
use http::Method;
use serde_json::Value;

const COLLECTIONS: [&str; 5] =
    ["cfd_tunnel?is_deleted=false", "access/apps", "access/policies", "access/service_tokens", "access/tags"];

async fn check(cloudflare: &Cloudflare, token: &str) -> Output {
    let server = cloudflare.serve().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_contract"));
    command.env("CLOUDFLARE_API_URL", server.url()).env("CLOUDFLARE_API_TOKEN", token);
    command.env("CLOUDFLARE_ACCOUNT_ID", ACCOUNT_ID).env("CLOUDFLARE_SCRATCH_ZONE", ZONE);
    Output::of(command, "").await.unwrap()
}

#[tokio::test]
async fn the_contract_holds_for_both_kinds_of_token_and_every_known_respelling() {
    for (quirks, token) in [(Quirks::default(), Token::user()), (Quirks::AWKWARD, Token::account_owned().unprefixed())]
    {
        let (cloudflare, account, _) = example_cloudflare();
        cloudflare.set_quirks(quirks);
        let output = check(&cloudflare, &format!("{}\n", account.add_token(token))).await;
        assert!(output.ok().stdout.contains("ok      access::"), "{output}");
    }
}

#[tokio::test]
async fn a_failed_run_removes_all_that_it_made_and_nothing_else() {
    let (cloudflare, account, zone) = example_cloudflare();
    zone.add_record("A", "www.example.com", "203.0.113.7");
    account.add_tunnel("production");
    account.add_service_token("production");
    let everything = || {
        let paths = COLLECTIONS.map(|it| account.path(it)).into_iter().chain([zone.path("dns_records")]);
        paths.map(|path| cloudflare.dashboard(Method::GET, &path, Value::Null).unwrap()).collect::<Vec<_>>()
    };
    let before = everything();
    let _faults = ["dns_records/batch", "cfd_tunnel", "access/apps", "access/service_tokens"]
        .map(|path| cloudflare.when(Method::POST, path).once(Fault::LoseAnswer));

    let output = check(&cloudflare, API_TOKEN).await;
    output.refused();
    assert_eq!(output.stdout.matches("FAILED").count(), 4, "{output}");
    assert!(!output.to_string().contains(API_TOKEN));
    assert_eq!(everything(), before);
}

#[tokio::test]
async fn a_run_without_a_token_does_not_start() {
    let (cloudflare, ..) = example_cloudflare();
    check(&cloudflare, "").await.refused_with(&["set CLOUDFLARE_API_TOKEN"]);
    assert!(cloudflare.calls().is_empty());
}
