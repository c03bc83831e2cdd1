//! One namespace passes every limit, on a tunnel with the proxy and on one without. Another goes on publishing.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flaregate_shared::model::quantity::memory_limit;
use flaregate_tests::cloudflare::RateLimit;
use flaregate_tests::edge::{Edge, Visitor};
use flaregate_tests::sandbox::{Manifest, NAMESPACE, RELEASE, Sandbox, fixture};
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::PostParams;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::routes::{median, populate};
use crate::scorecard::Scorecard;
use crate::usage::mebibytes;

/// Each has a Gateway of its name.
const TUNNELS: [&str; 2] = ["direct", "proxied"];
/// From the apply of a change until each of these, and whether that is when it is published. Without the proxy, the
/// first answer also waits for cloudflared to build every rule of the tunnel again, whoever's they are.
const WAITS: [(&str, bool); 3] = [
    ("direct: the first answer", false),
    ("proxied: the first answer", true),
    ("direct: the write at Cloudflare", true),
];
const NOISY: &str = "noisy";
const CHANGES: usize = 15;
/// Longer than the least time between two writes of a document.
const PAUSE: Duration = Duration::from_millis(1300);
const PATIENCE: Duration = Duration::from_secs(60);
const OUTAGE: Duration = Duration::from_secs(30);

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let sandbox = &Sandbox::builder().try_start().await?;
    sandbox.cloudflare.set_rate_limit(RateLimit::UNLIMITED);
    let mut platform = vec![fixture::secret(), fixture::class(), fixture::service(), fixture::namespace(NOISY)];
    for (name, spec) in TUNNELS.into_iter().zip(["{}", "{proxy: {}}"]) {
        let source = json!({"gatewayRoutes": null, "explicit": [{"hostname": format!("{name}.example.com")}]});
        platform.extend([
            fixture::tunnel_named(name).spec(spec),
            fixture::gateway().name(name).annotation("cfgate.io/tunnel-ref", name),
            fixture::dns().name(name).merge(json!({"spec": {"tunnelRef": {"name": name}, "source": source}})),
            own_route(name, "steady", "/steady"),
            own_route(name, "changing", "/0"),
        ]);
    }
    sandbox.apply([platform, vec![fixture::service().namespace(NOISY)]].concat()).await.into_result()?;
    let edge = Edge::beside(sandbox).await;
    edge.echo(sandbox, "web").await;
    let (visitor, mut connectors) = (&edge.visitor(), Vec::new());
    for name in TUNNELS {
        connectors.push(edge.run_pod(sandbox, &format!("{name}-cloudflared")).await);
        sandbox.roll_out(&format!("{name}-cloudflared")).await;
        until(visitor, name, "/steady", 200).await?;
    }

    let (sent, lost) = (Cell::new(0.0), Cell::new(0.0));
    let steady_requests = async {
        for name in TUNNELS.into_iter().cycle() {
            let status = visitor.status(&format!("https://{name}.example.com/steady")).await;
            sent.set(sent.get() + 1.0);
            lost.set(lost.get() + f64::from(!status.is_ok_and(|status| status == 200)));
            sleep(Duration::from_millis(20)).await;
        }
    };
    let peaks = Cell::new([0.0; 2]);
    let note_peaks = || {
        let [operator, webhook] = [sandbox.operator(), sandbox.webhook()].map(|it| mebibytes(it.pid(), "VmHWM"));
        let [old_operator, old_webhook] = peaks.get();
        peaks.set([operator?.max(old_operator), webhook?.max(old_webhook)]);
        anyhow::Ok(())
    };
    let scenario = async {
        let quiet = publish(sandbox, visitor, "quiet").await?;
        fill(sandbox).await?;
        note_peaks()?;
        // So that it lists all of that.
        sandbox.operator().restart().await;
        populate(sandbox, [].into_iter()).await?;
        let noisy = tokio::select! {
            noisy = publish(sandbox, visitor, "noisy") => noisy?,
            failure = keep_changing(sandbox) => return failure,
        };
        for (((what, is_publication), quiet), noisy) in WAITS.into_iter().zip(quiet).zip(noisy) {
            scorecard.note(&format!("{what}, in quiet"), quiet * 1000.0, "ms");
            scorecard.note("the same beside the noisy namespace", noisy * 1000.0, "ms");
            if is_publication {
                scorecard.at_most("the second against the first", noisy / quiet, "times", 2.0);
            } else {
                scorecard.note("the second against the first", noisy / quiet, "times");
            }
        }
        join_all((0..200).map(|index| large_review(sandbox, [200_000, 24_000, 1300][index % 3]))).await;

        sandbox.restart_api_server(OUTAGE).await;
        let began = Instant::now();
        sandbox.delete("HTTPRoute", "direct-changing").await;
        until(visitor, "direct", &format!("/noisy{CHANGES}"), 404).await?;
        let what = format!("withdrawal after {OUTAGE:?} without an API server");
        scorecard.at_most(&what, began.elapsed().as_secs_f64(), "s", 5.0);
        note_peaks()
    };
    tokio::select! {
        () = steady_requests => {}
        outcome = scenario => outcome?,
    }
    scorecard.at_most(&format!("requests lost, of {}", sent.get()), lost.get(), "", 0.0);

    let [operator, webhook] = peaks.get();
    let proxy = mebibytes(connectors[1].proxy_pid().context("the pod has no proxy")?, "VmHWM")?;
    for (name, peak, deployment, container) in [
        ("operator", operator, format!("{NAMESPACE}/{RELEASE}-operator"), "containers"),
        ("webhook", webhook, format!("{NAMESPACE}/{RELEASE}-webhook"), "containers"),
        ("proxy", proxy, "proxied-cloudflared".to_owned(), "initContainers"),
        ("cloudflared", mebibytes(connectors[0].pid(), "VmHWM")?, "direct-cloudflared".to_owned(), "containers"),
    ] {
        let resources =
            sandbox.get("Deployment", &deployment).await["spec"]["template"]["spec"][container][0]["resources"].take();
        let limit = memory_limit(&serde_json::from_value(resources)?).context("it has no memory limit")? >> 20;
        scorecard.at_most(&format!("peak memory: {name}"), peak, "MiB", limit as f64);
    }
    Ok(())
}

fn route(tunnel: &str, name: &str, hostname: &str, matches: Vec<Value>) -> Manifest {
    let route = fixture::route_for(&format!("{tunnel}-{name}"), hostname);
    route.set("/spec/parentRefs/0/name", tunnel).set("/spec/rules/0/matches", matches)
}

fn own_route(tunnel: &str, name: &str, path: &str) -> Manifest {
    route(tunnel, name, &format!("{tunnel}.example.com"), vec![json!({"path": {"value": path}})])
}

fn noisy_route(tunnel: &str, name: &str, count: usize, (kind, value): (&str, &str)) -> Manifest {
    let matches = (0..count).map(|index| json!({"path": {"type": kind, "value": format!("/{name}/{index}/{value}")}}));
    route(tunnel, name, &format!("{name}.{tunnel}.example.com"), matches.collect()).namespace(NOISY)
}

fn large_expressions(tunnel: &str, name: &str) -> Manifest {
    noisy_route(tunnel, name, 32, ("RegularExpression", r"\pL{1,4}$"))
}

fn slow_expressions(tunnel: &str) -> Manifest {
    let pattern = format!("(?i){}", r"[\x00-\x{10FFFF}]".repeat(55));
    noisy_route(tunnel, "slow", 32, ("RegularExpression", &pattern))
}

fn dashboard(index: usize) -> Manifest {
    let (metadata, data) =
        (json!({"name": format!("d{index}"), "namespace": NOISY}), json!({"json": "x".repeat(900 << 10)}));
    Manifest(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
}

async fn create(sandbox: &Sandbox, Manifest(object): Manifest, dry_run: bool) -> Result<()> {
    let api = sandbox.api(object["kind"].as_str().unwrap_or_default(), NOISY);
    api.create(&PostParams { dry_run, ..PostParams::default() }, &serde_json::from_value(object)?).await?;
    Ok(())
}

/// Stores what admission would refuse, while the webhook is down.
async fn fill(sandbox: &Sandbox) -> Result<()> {
    sandbox.webhook().kill().await;
    let routes = TUNNELS.into_iter().flat_map(|tunnel| {
        let many = (0..40).map(move |index| noisy_route(tunnel, &format!("many{index}"), 50, ("PathPrefix", "x")));
        let large = (0..20).map(move |index| large_expressions(tunnel, &format!("large{index}")));
        large.chain(many).chain([slow_expressions(tunnel)])
    });
    let writes = stream::iter(routes.chain((0..120).map(dashboard))).map(|object| create(sandbox, object, false));
    writes.buffered(4).try_collect::<()>().await?;
    sandbox.webhook().start().await;
    for tunnel in TUNNELS {
        let newest = if tunnel == "direct" { "many39" } else { "large9" };
        sandbox.wait_for_reason("HTTPRoute", &format!("{NOISY}/{tunnel}-{newest}"), "Accepted", "LeftOut").await;
    }
    Ok(())
}

/// As a release tool would that keeps failing: one round every two seconds.
async fn keep_changing(sandbox: &Sandbox) -> Result<()> {
    for round in 0.. {
        for tunnel in TUNNELS {
            let refusal = create(sandbox, slow_expressions(tunnel).name("slower"), true).await.err();
            ensure!(
                refusal.is_some_and(|error| error.to_string().contains("route-regex")),
                "the expressions are admitted"
            );
            let annotations = json!({"metadata": {"annotations": {"round": round.to_string()}}});
            sandbox.patch("HTTPRoute", &format!("{NOISY}/{tunnel}-large0"), annotations).await;
        }
        sandbox.patch("ConfigMap", &format!("{NOISY}/d0"), json!({"data": {"round": round.to_string()}})).await;
        let statuses = join_all([200_000; 3].map(|rules| large_review(sandbox, rules))).await;
        ensure!(
            statuses.iter().all(|status| status.is_some_and(|status| status == 200)),
            "the webhook answers {statuses:?}"
        );
        sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}

/// With 200,000 rules it is 2.9 MB. None if the webhook turned it away before it was sent whole.
async fn large_review(sandbox: &Sandbox, rules: usize) -> Option<http::StatusCode> {
    let object = noisy_route("direct", "huge", 1, ("PathPrefix", "x")).set("/spec/rules", "RULES").0;
    let kind = json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute"});
    let review = json!({"request": {"uid": "u", "kind": kind, "operation": "CREATE", "object": object}}).to_string();
    let body = review.replace(r#""RULES""#, &format!("[{}{{}}]", r#"{"name":"ab"},"#.repeat(rules)));
    Some(sandbox.post_to_webhook("/validate", body).await.ok()?.status())
}

/// The medians of the [`WAITS`], in seconds, over changes of a route's path.
async fn publish(sandbox: &Sandbox, visitor: &Visitor, prefix: &str) -> Result<[f64; 3]> {
    let (mut answers, mut writes) = ([Vec::new(), Vec::new()], Vec::new());
    for change in 1..=CHANGES {
        for (tunnel, answers) in TUNNELS.into_iter().zip(&mut answers) {
            sandbox.cloudflare.clear_calls();
            let (path, began) = (format!("/{prefix}{change}"), sandbox.cloudflare.now());
            let spec = own_route(tunnel, "changing", &path).0["spec"].take();
            sandbox.patch("HTTPRoute", &format!("{tunnel}-changing"), json!({"spec": spec})).await;
            until(visitor, tunnel, &path, 200).await?;
            answers.push(sandbox.cloudflare.now().duration_since(began).as_secs_f64());
            let mut calls = sandbox.cloudflare.writes_to("configurations").into_iter();
            let write = calls.find(|call| call.json().to_string().contains(&format!("{path}(")));
            writes.extend(write.map(|call| call.at.duration_since(began).as_secs_f64()));
            sleep(PAUSE / 2).await;
        }
    }
    ensure!(writes.len() == CHANGES, "{} documents hold a changed path", writes.len());
    let [direct, proxied] = answers;
    Ok([direct, proxied, writes].map(median))
}

async fn until(visitor: &Visitor, tunnel: &str, path: &str, wanted: u16) -> Result<()> {
    let (url, began) = (format!("https://{tunnel}.example.com{path}"), Instant::now());
    while !visitor.status(&url).await.is_ok_and(|status| status == wanted) {
        ensure!(began.elapsed() < PATIENCE, "{url} does not answer {wanted}");
        sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}
