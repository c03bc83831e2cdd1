//! A connector's `extraArgs`, read as cloudflared reads them: where each works, and which would undo the operator's own.

use std::time::Duration;

use super::duration;
use crate::{Finding, Rule};

/// What cloudflared gives open requests after SIGTERM, and the most with which it starts.
const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(30);
const LONGEST_GRACE_PERIOD: Duration = Duration::from_secs(180);

/// Why cloudflared must match a path as it is sent, which is its default.
pub(super) const NORMALIZED_PATHS: &str =
    "a path such as /admin/../hooks would then count as public, and skip its login";

/// The flags of `cloudflared tunnel` that take no value.
const SWITCHES: &str = "bastion disable-path-normalization f h hello-world help http2-origin is-autoupdated \
    management-diagnostics no-autoupdate no-chunked-encoding no-prechecks no-tls-verify overwrite-dns post-quantum pq \
    proxy-dns proxy-no-happy-eyeballs quic-disable-pmtu-discovery socks5 ssh-server ui use-reconnect-token";
/// The flags that only `run` takes. `-p` joins them, because one command refuses it beside our `--protocol`.
const AFTER_RUN: &str = "F dns-resolver-addrs features icmpv4-src icmpv6-src max-active-flows p";

/// The arguments for `cloudflared tunnel OURS BEFORE run AFTER`. Those that are refused are left out.
#[derive(Debug, Default, PartialEq)]
pub struct Placement<'a> {
    pub before_run: Vec<&'a str>,
    pub after_run: Vec<&'a str>,
    /// What the pod's termination period must outlast.
    pub grace_period: Duration,
    /// The `--protocol` that takes the place of the operator's.
    pub protocol: Option<&'a str>,
    pub findings: Vec<Finding>,
}

pub fn place(arguments: &[String], is_proxied: bool) -> Placement<'_> {
    let mut placement = Placement { grace_period: DEFAULT_GRACE_PERIOD, ..Placement::default() };
    let mut rest = arguments.iter().map(String::as_str).enumerate().peekable();
    while let Some((index, argument)) = rest.next() {
        // Writing `run` oneself is the other way to reach its flags.
        if matches!(argument, "run" | "--") {
            continue;
        }
        let flag = argument.strip_prefix("--").or(argument.strip_prefix('-')).unwrap_or_default();
        let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let needs_value = !name.is_empty() && attached.is_none() && !lists(SWITCHES, name);
        // A flag of a later cloudflared may be a switch, so what looks like a flag is never taken for a value.
        let separate = rest.next_if(|(_, next)| needs_value && !next.starts_with('-')).map(|(_, next)| next);
        let value = attached.or(separate);

        // Nothing that was written is repeated in a message: it may be a token.
        let field = format!("spec.cloudflared.extraArgs[{index}]");
        let objection = objection(name, value, is_proxied).map(|why| (Rule::ConnectorArgument, why));
        let exposure =
            exposure(name, [argument, separate.unwrap_or_default()]).map(|why| (Rule::ConnectorSetting, why));
        if let Some((rule, (problem, fix))) = exposure.or(objection) {
            placement.findings.push(Finding::new(rule, field, problem, fix));
            continue;
        }
        if needs_value && value.is_none() {
            let problem = "it has no value, so unless it is a switch it takes the next argument for one";
            let finding = Finding::new(Rule::ConnectorArgument, field, problem, "write --NAME=VALUE");
            placement.findings.push(finding.into_warning());
        }
        match name {
            "grace-period" => placement.grace_period = grace_period(value).unwrap_or(DEFAULT_GRACE_PERIOD),
            "protocol" | "p" => placement.protocol = value,
            _ => {}
        }
        let side = if lists(AFTER_RUN, name) { &mut placement.after_run } else { &mut placement.before_run };
        side.extend([argument].into_iter().chain(separate));
    }
    placement
}

/// The problem and the fix, if the flag would expose the token or break the probes.
fn exposure(name: &str, written: [&str; 2]) -> Option<(&'static str, &'static str)> {
    Some(match name {
        "token" | "token-file" | "credentials-contents" => {
            ("the operator supplies the token, through the environment", "remove the flag and its value")
        }
        "metrics" => {
            ("--metrics would move the listener that the probes use", "set spec.cloudflared.metrics.port instead")
        }
        _ if written.concat().contains("$(TUNNEL_TOKEN)") => {
            ("it would put the token into the argument list", "remove it")
        }
        _ => return None,
    })
}

/// The same, if it would keep cloudflared from starting or undo another of the operator's arguments.
fn objection(name: &str, value: Option<&str>, is_proxied: bool) -> Option<(&'static str, &'static str)> {
    let is_on = value.is_none_or(is_true);
    Some(match name {
        _ if name.starts_with('-') || name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == '$') => {
            ("it is no flag, so cloudflared would not start", "write --NAME=VALUE, or two items for name and value")
        }
        "config" => ("the operator supplies the configuration, through Cloudflare", "remove the flag and its value"),
        "help" | "h" | "allowed-mail" => ("with this flag cloudflared exits at once", "remove it"),
        "no-autoupdate" if !is_on => {
            ("cloudflared would replace the image's binary", "remove it, and set image instead")
        }
        "disable-path-normalization" if !is_on => (NORMALIZED_PATHS, "remove it"),
        "protocol" | "p" if is_proxied && value != Some("http2") => {
            ("it would undo the HTTP/2 that gRPC needs behind the proxy", "set spec.cloudflared.protocol instead")
        }
        "grace-period" if grace_period(value).is_none() => {
            ("cloudflared starts only with a grace period of up to three minutes", "give a time such as 60s")
        }
        _ => return None,
    })
}

/// As Go parses a boolean.
pub(super) fn is_true(value: &str) -> bool {
    matches!(value, "1" | "t" | "T" | "true" | "True" | "TRUE")
}

fn grace_period(value: Option<&str>) -> Option<Duration> {
    duration::parse(value?).ok().filter(|period| *period <= LONGEST_GRACE_PERIOD)
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The command line that results, and the positions that are refused.
    fn placed(arguments: &[&str], is_proxied: bool) -> (String, Vec<String>) {
        let arguments: Vec<String> = arguments.iter().map(ToString::to_string).collect();
        let Placement { before_run, after_run, findings, .. } = place(&arguments, is_proxied);
        let refused = findings.iter().filter(|finding| finding.refuses());
        let refused = refused.map(|finding| finding.field.replace("spec.cloudflared.extraArgs", ""));
        ([before_run, vec!["run"], after_run].concat().join(" "), refused.collect())
    }

    #[test]
    fn cloudflared_may_not_be_told_to_match_a_path_other_than_the_one_that_it_forwards() {
        let written = ["--disable-path-normalization", "--disable-path-normalization=false"];
        assert_eq!(placed(&written, false), ("--disable-path-normalization run".to_owned(), vec!["[1]".to_owned()]));
    }

    #[test]
    fn each_flag_goes_with_its_value_to_the_command_that_takes_it() {
        for (written, line) in [
            ("--loglevel debug", "--loglevel debug run"),
            ("--features a -pq -F=b --retries 3", "-pq --retries 3 run --features a -F=b"),
            ("--label run run --max-active-flows 9 --", "--label run run --max-active-flows 9"),
            ("--protocol quic -p auto", "--protocol quic run -p auto"),
            ("--later-switch --icmpv4-src ::", "--later-switch run --icmpv4-src ::"),
        ] {
            assert_eq!(placed(&written.split(' ').collect::<Vec<_>>(), false), (line.to_owned(), Vec::new()));
        }
    }

    #[test]
    fn what_undoes_the_operators_arguments_is_refused_and_left_out_in_every_spelling() {
        let undoing = [("token", "x"), ("token-file", "/x"), ("metrics", ":1"), ("config", "/x"), ("p", "quic")];
        let more = [("protocol", "auto"), ("grace-period", "4m"), ("grace-period", "9"), ("label", "$(TUNNEL_TOKEN)")];
        for (name, value) in undoing.into_iter().chain(more) {
            for dashes in ["-", "--"] {
                let (flag, joined) = (format!("{dashes}{name}"), format!("{dashes}{name}={value}"));
                for arguments in [&["--pq", &flag, value][..], &["--pq", &joined]] {
                    assert_eq!(placed(arguments, true), ("--pq run".to_owned(), vec!["[1]".to_owned()]), "{joined}");
                }
            }
        }
        for argument in ["true", "", "-", "---x", "--loglevel debug", "--no-autoupdate=0", "-h", "$(TUNNEL_TOKEN)"] {
            assert_eq!(placed(&["--pq", argument], false).1, ["[1]"], "{argument}");
        }
        assert_eq!(placed(&["--protocol=http2", "--no-autoupdate"], true).1, [""; 0]);
    }

    #[test]
    fn the_last_grace_period_counts() {
        let period = |arguments: &[String]| place(arguments, false).grace_period.as_secs();
        assert_eq!(period(&[]), 30);
        assert_eq!(period(&["--grace-period=1s".into(), "-grace-period".into(), "2m".into()]), 120);
    }
}
