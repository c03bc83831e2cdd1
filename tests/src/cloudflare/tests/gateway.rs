//! What stands before every endpoint: tokens, paging, the rate limit, faults and the port.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use super::*;

#[test]
fn each_kind_of_token_verifies_only_at_its_own_endpoint() {
    let mut api = Api::new(Plan::Free);
    assert_eq!(api.ok("GET /user/tokens/verify", Null)["status"], "active");
    assert_eq!(api.verdict("GET {A}/tokens/verify", Null), (401, 1000));

    api.token = api.account.add_token(Token::account_owned().unprefixed().status(TokenStatus::Expired));
    assert_eq!(api.verdict("GET /user/tokens/verify", Null), (401, 1000));
    assert_eq!(api.ok("GET {A}/tokens/verify", Null)["status"], "expired");
    assert_eq!(api.verdict("GET {A}/cfd_tunnel", Null), (403, 10000));
}

#[test]
fn a_malformed_token_differs_from_a_revoked_one() {
    let mut api = Api::new(Plan::Free);
    api.cloudflare.revoke_token(&api.token);
    assert_eq!(api.verdict("GET {Z}/dns_records", Null), (403, 9109));
    api.token.pop();
    assert_eq!(api.verdict("GET {Z}/dns_records", Null), (400, 6003));
    assert_eq!(api.send("GET /zones", Null).body()["errors"][0]["error_chain"][0]["code"], 6111);
}

#[test]
fn a_token_reaches_only_its_permissions_zones_and_accounts() {
    let mut api = Api::new(Plan::Free);
    let hidden = api.account.add_zone("example.org", Plan::Free);
    let stranger = api.cloudflare.add_account("Stranger");
    let tunnel = api.account.add_tunnel("edge").id;
    let token = Token::user().permissions([Permission::DnsRead, Permission::TunnelRead]).only_zones([&api.zone]);
    api.token = api.account.add_token(token);

    assert_eq!(api.list("/zones", "name"), ["example.com"]);
    assert!(api.list("/accounts", "name").is_empty());
    for (line, expected) in [
        ("GET {Z}/dns_records", (200, 0)),
        ("POST {Z}/dns_records", (403, 10000)),
        (&format!("GET {}", hidden.path("dns_records")), (403, 9109)),
        (&format!("GET {}", stranger.path("cfd_tunnel")), (403, 10000)),
        (&format!("GET {{A}}/cfd_tunnel/{tunnel}"), (200, 0)),
        (&format!("GET {{A}}/cfd_tunnel/{tunnel}/token"), (403, 10000)),
        ("GET {A}/access/organizations", (403, 10000)),
        ("GET /zones/example.com/dns_records", (400, 7003)),
        ("GET /nowhere", (404, 7000)),
    ] {
        assert_eq!(api.verdict(line, Null), expected, "{line}");
    }
}

#[test]
fn zones_are_found_by_punycode_and_returned_in_unicode() {
    let api = Api::new(Plan::Free);
    api.account.add_zone("bücher.example", Plan::Pro).set_status(ZoneStatus::Pending);
    assert_eq!(api.list("/zones?name=xn--bcher-kva.example", "name"), ["bücher.example"]);
    assert_eq!(api.list("/zones?status=active&misspelt=1", "name"), ["example.com"]);
    assert_eq!(api.list("/accounts?name=cm", "name"), ["Acme"]);
}

#[test]
fn pages_keep_to_their_range_and_echo_a_clamped_size() {
    let api = Api::new(Plan::Free);
    for number in 0..7 {
        api.zone.add_record("TXT", &format!("t{number}"), "text");
    }
    assert_eq!(api.verdict("GET /zones?per_page=51", Null).0, 400);
    assert!(api.send("GET {A}/cfd_tunnel", Null).body()["result_info"].get("total_pages").is_none());

    api.cloudflare.set_quirks(Quirks { clamp_per_page: Some(5), ..Quirks::default() });
    let page = api.send("GET {Z}/dns_records?per_page=1000&page=2", Null).into_body();
    assert_eq!(page["result_info"], json!({"page": 2, "per_page": 5, "count": 2, "total_count": 7, "total_pages": 2}));
}

#[test]
fn the_bucket_refills_four_calls_a_second_and_reports_when_it_is_full() {
    let api = Api::new(Plan::Free);
    api.cloudflare.set_rate_limit(RateLimit::CLOUDFLARE);
    assert_eq!(api.send("GET {Z}/dns_records", Null).headers()["ratelimit"], r#""default";r=1199;t=1"#);
    api.cloudflare.spend_rate_limit(&api.token, 1_199);
    let refused = api.send("GET {Z}/dns_records", Null);
    assert_eq!((refused.status().as_u16(), &refused.headers()["retry-after"]), (429, &1.into()));

    api.cloudflare.advance(Duration::from_secs(10));
    assert_eq!(api.send("GET {Z}/dns_records", Null).headers()["ratelimit"], r#""default";r=39;t=291"#);
    assert_eq!((0..50).filter(|_| api.send("GET /zones", Null).status() == 200).count(), 39);
}

#[test]
fn a_breach_of_the_documented_window_blocks_all_of_a_users_tokens_for_five_minutes() {
    let mut api = Api::new(Plan::Free);
    api.cloudflare.set_rate_limit(RateLimit::DOCUMENTED);
    api.cloudflare.spend_rate_limit(&api.token, 1_199);
    api.cloudflare.advance(Duration::from_millis(269_500));
    let last = api.send("GET {Z}/dns_records", Null);
    assert_eq!(last.headers()["ratelimit"], r#""default";r=0;t=31"#);
    assert_eq!(last.headers()["ratelimit-policy"], r#""default";q=1200;w=300"#);
    assert_eq!(api.send("GET /zones", Null).headers()["retry-after"], "300");

    api.token = api.account.add_token(Token::account_owned());
    assert!(!api.send("GET {A}/tokens/verify", Null).headers().contains_key("ratelimit"));
    assert_eq!(api.verdict("GET /zones", Null), (200, 0));

    api.token = api.account.token();
    api.cloudflare.advance(Duration::from_secs(299));
    assert_eq!(api.verdict("GET /zones", Null), (429, 971));
    api.cloudflare.advance(Duration::from_secs(1));
    assert_eq!(api.send("GET /zones", Null).headers()["ratelimit"], r#""list_zones";r=1199;t=300"#);
    assert_eq!(api.cloudflare.rate_limited_calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_limit_per_second_follows_tokios_clock() {
    let api = Api::new(Plan::Free);
    api.cloudflare.set_time(Timestamp::UNIX_EPOCH);
    api.cloudflare.set_rate_limit(RateLimit::CLOUDFLARE);
    let served = || (0..200).filter(|_| api.send("GET /user/tokens/verify", Null).status() == 200).count();
    assert_eq!(served(), 200);
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!((served(), served()), (200, 0));
}

#[test]
fn a_fault_takes_only_the_calls_that_it_selects_and_the_log_has_them_all() {
    let api = Api::new(Plan::Free);
    api.zone.add_record("TXT", "dashboard", "text");
    let fault = api.cloudflare.when_writing("dns_records").after(1).times(2, Fault::Status(503));
    api.ok("GET {Z}/dns_records", Null);
    for name in ["a", "b", "c", "d"] {
        api.send("POST {Z}/dns_records", record("TXT", name, "text"));
    }
    let statuses: Vec<_> = api.cloudflare.calls().iter().filter_map(|call| call.status).collect();
    assert_eq!(statuses, [200, 200, 503, 503, 200]);
    assert_eq!((fault.hits(), api.zone.record_count(), api.cloudflare.count_writes("dns_records")), (2, 3, 4));
    assert_eq!(api.cloudflare.writes_to("")[1].json()["name"], "b");
}

#[tokio::test]
async fn a_fault_strikes_before_or_after_the_write_as_it_says() {
    for (fault, applied_at_once, applied_in_the_end, status) in [
        (Fault::Html(502), 0, 0, Some(502)),
        (Fault::TooManyRequests { retry_after: None }, 0, 0, Some(429)),
        (Fault::LoseRequest, 0, 0, None),
        (Fault::LoseAnswer, 1, 1, None),
        (Fault::AppliedThenStatus(504), 1, 1, Some(504)),
        (Fault::HoldRequest, 0, 1, Some(200)),
        (Fault::HoldAnswer, 1, 1, Some(200)),
    ] {
        let api = Api::new(Plan::Free);
        let injection = api.cloudflare.when(Method::POST, "dns_records").always(fault);
        let call = api.cloudflare.answer(api.request("POST {Z}/dns_records", record("TXT", "a", "text")));
        let (response, ()) = tokio::join!(call, async {
            injection.hit().await;
            assert_eq!(api.zone.record_count(), applied_at_once, "{fault:?}");
            api.cloudflare.clear_calls();
            injection.release();
        });
        assert_eq!(response.map(|response| response.status().as_u16()), status, "{fault:?}");
        assert_eq!(api.zone.record_count(), applied_in_the_end, "{fault:?}");
    }
}

#[test]
fn the_port_answers_and_can_close_a_connection_unanswered() {
    let api = Api::new(Plan::Free);
    let server = api.cloudflare.serve().unwrap();
    assert_eq!(server.url(), format!("http://127.0.0.1:{}/client/v4", server.address().port()));
    let ask = || {
        let mut stream = TcpStream::connect(server.address()).unwrap();
        let headers = format!("host: api\r\nconnection: close\r\nauthorization: Bearer {}", api.token);
        write!(stream, "GET /client/v4/zones HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        stream
    };
    let read = |mut stream: TcpStream| {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        text
    };
    assert!(read(ask()).contains(r#""name":"example.com""#));

    api.cloudflare.when_calling("/zones").once(Fault::LoseAnswer);
    assert_eq!(read(ask()), "");

    let hold = api.cloudflare.when_calling("/zones").once(Fault::HoldAnswer);
    let held = ask();
    tokio::runtime::Runtime::new().unwrap().block_on(hold.hit());
    drop(server);
    assert_eq!(read(held), "");
}
