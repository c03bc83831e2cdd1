//! What `make demo` shows, with and without a network namespace for cloudflared.

use std::process::Command;

use flaregate_tests::sandbox::Output;

const SANDBOX: &str = env!("CARGO_BIN_EXE_sandbox");
const REFUSAL: &str = "=== Refused at once";
const END: &str = "are gone from Cloudflare";

async fn assert_shows_in_order(command: Command, parts: &[&str]) -> String {
    let output = Output::of(command, "").await.unwrap();
    let mut rest = output.ok().stdout.as_str();
    for part in parts {
        assert!(rest.contains(part), "{part:?} is missing or out of order in {output}");
        rest = rest.split_once(part).unwrap().1;
    }
    output.stdout
}

#[tokio::test]
async fn the_demo_visits_a_public_and_a_protected_host() {
    let mut demo = Command::new(SANDBOX);
    demo.arg("demo");
    let parts = [
        "$ cloudflared tunnel",
        "GET https://shop.example.com/\n  200 OK",
        "shop/storefront",
        "with no JWT\n  403",
        "with a JWT of the application\n  200 OK",
        "shop/dashboard",
        REFUSAL,
        END,
    ];
    assert_shows_in_order(demo, &parts).await;
}

#[tokio::test]
async fn where_no_namespace_can_be_made_the_demo_says_why_and_shows_the_rest() {
    // The limit is that of the new user namespace alone.
    let script = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" demo"#;
    let mut demo = Command::new("unshare");
    demo.args(["--user", "--map-root-user", "sh", "-c", script, SANDBOX]);
    let shown = assert_shows_in_order(demo, &["none can be made here", REFUSAL, "shop.example.com", END]).await;
    assert!(!shown.contains("$ cloudflared") && !shown.contains("GET https://"), "{shown}");
}
