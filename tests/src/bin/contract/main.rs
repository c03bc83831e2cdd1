//! Checks what the controllers assume of Cloudflare's API, through the operator's own client.
//!
//! `make test` runs this against the stand-in, and `make test-live` against Cloudflare. It has no address of its own.

mod access;
mod account;
mod dns;
mod scratch;
mod tunnels;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use flaregate_shared::runtime::{install_crypto_provider, shutdown_signal};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use self::scratch::Scratch;

type Check<'a> = (&'static str, LocalBoxFuture<'a, Result<()>>);

fn checks(scratch: &Scratch) -> Vec<Check<'_>> {
    macro_rules! named {
        ($($check:path,)*) => { vec![$((stringify!($check), $check(scratch).boxed_local())),*] };
    }
    named![
        account::the_token_verifies_and_an_unknown_one_does_not,
        account::a_zone_is_found_by_its_exact_name_and_by_its_id,
        account::an_unknown_path_is_not_taken_for_a_missing_object,
        dns::pages_add_up_to_the_whole_zone,
        dns::a_refused_batch_changes_nothing,
        dns::one_batch_frees_a_name_and_takes_it_with_another_type,
        dns::markers_survive_and_values_are_only_respelt,
        dns::a_patch_keeps_the_id_and_what_it_leaves_out,
        tunnels::our_secret_comes_back_in_a_stable_token,
        tunnels::a_name_is_taken_until_its_tunnel_is_deleted,
        tunnels::a_document_reads_back_as_written_and_a_bad_one_is_refused,
        tunnels::a_local_tunnel_says_so_and_a_new_one_has_no_connectors,
        tunnels::a_private_route_is_listed_and_keeps_its_tunnel,
        access::a_service_token_is_renewed_and_rotated_in_place,
        access::an_application_keeps_its_tags_links_and_audience,
        access::a_policy_has_a_session_duration_only_while_it_is_given,
        access::what_admission_refuses_is_refused_and_its_nearest_neighbour_taken,
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    install_crypto_provider();
    let interrupted = shutdown_signal()?;
    let scratch = Scratch::from_environment().await?;
    println!("Everything that this run creates has {} in its name.", scratch.mark);

    let mut failures = 0;
    let mut report = |name: &str, outcome: Result<()>| match outcome {
        Ok(()) => println!("ok      {name}"),
        Err(error) => {
            failures += 1;
            println!("FAILED  {name}: {error:#}");
        }
    };
    let run_all = async {
        for (name, check) in checks(&scratch) {
            report(name, check.await);
        }
    };
    let is_complete = tokio::select! {
        () = run_all => true,
        () = interrupted => false,
    };
    if !is_complete {
        report("the remaining checks", Err(anyhow!("interrupted")));
    }
    let swept = scratch.sweep().await;
    report("cleanup", swept.with_context(|| format!("delete by hand what has {} in its name", scratch.mark)));
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
