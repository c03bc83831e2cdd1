//! The operator's Deployment, and the settings in its arguments.

use anyhow::{Context, Result, bail};
use clap::{CommandFactory, Parser};
use flaregate_operator::app::{CLOUDFLARE_API, Cli};
use flaregate_shared::Key;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use kube::api::ListParams;
use kube::{Api, Client};
use url::Url;

const USUAL_NAMESPACE: &str = "flaregate-system";
const OPERATOR: &str = "flaregate-operator";

/// What a search for the operator's Deployment gave.
pub struct Search {
    /// Where it was looked for first, or alone.
    namespace: String,
    /// None if the user may not look.
    found: Option<Vec<Deployment>>,
}

pub struct Installation {
    pub deployment: Option<Deployment>,
    /// Whether the user may look for it.
    pub is_visible: bool,
    /// Where the operator runs, or is taken to.
    pub namespace: String,
    /// The operator's, with the address to which this user's tokens go.
    pub flags: Cli,
    /// Why no token is to be sent anywhere.
    pub cloudflare_objection: Option<String>,
    /// What could not be taken from the Deployment.
    pub notes: Vec<String>,
}

impl Search {
    pub async fn run(client: &Client, only_in: Option<&str>) -> Result<Self> {
        let namespace = only_in.unwrap_or(USUAL_NAMESPACE).to_owned();
        let everywhere = only_in.is_none().then(|| Api::<Deployment>::all(client.clone()));
        for api in everywhere.into_iter().chain([Api::namespaced(client.clone(), &namespace)]) {
            match api.list(&ListParams::default().labels("app.kubernetes.io/component=operator")).await {
                Err(kube::Error::Api(status)) if status.code == 403 => {}
                answer => {
                    // Other operators have that label too, and the chart's other labels can be renamed.
                    let all = answer.context("cannot read the cluster")?.into_iter();
                    let found = Some(all.filter(|it| container_of(it, OPERATOR).is_some()).collect());
                    return Ok(Self { namespace, found });
                }
            }
        }
        Ok(Self { namespace, found: None })
    }
}

/// The container that runs this program.
pub fn container_of<'a>(deployment: &'a Deployment, program: &str) -> Option<&'a Container> {
    let runs = |container: &&Container| {
        container.command.iter().flatten().next().is_some_and(|path| path.rsplit('/').next() == Some(program))
    };
    deployment.spec.as_ref()?.template.spec.as_ref()?.containers.iter().find(runs)
}

impl Installation {
    pub fn new(Search { namespace, found }: Search, api_url: Option<&Url>) -> Result<Self> {
        let (is_visible, mut notes) = (found.is_some(), Vec::new());
        let deployment = choose(found.unwrap_or_default(), &namespace, &mut notes)?;
        let namespace = deployment.as_ref().and_then(|it| it.metadata.namespace.clone()).unwrap_or(namespace);
        let defaults = |why: &str| format!("the operator's settings, as {why}; its defaults are used");
        let given = deployment.as_ref().map(|deployment| arguments(deployment, &mut notes));
        let mut flags = match &given {
            Some(given) => parse(given.clone(), &namespace).or_else(|error| {
                let error = error.to_string();
                let error = error.lines().next().unwrap_or_default();
                notes.push(defaults(&format!("its arguments are not understood ({error})")));
                // The address must not be lost with the rest.
                let address = given.iter().skip_while(|it| !it.starts_with("--cloudflare-api-url"));
                let count = if address.clone().next().is_some_and(|it| it.contains('=')) { 1 } else { 2 };
                parse(address.take(count).cloned().collect(), &namespace)
            }),
            None => {
                notes.push(defaults(match is_visible {
                    true => "no Deployment of it was found",
                    false => "you may not list its Deployment",
                }));
                parse(Vec::new(), &namespace)
            }
        }?;

        // Whoever may create a Deployment could name an address there, and be sent every token that this user can read.
        // Nor are tokens that are meant for another address sent to Cloudflare.
        let is_elsewhere = flags.cloudflare_api_url.as_str().trim_end_matches('/') != CLOUDFLARE_API;
        let cloudflare_objection = (is_elsewhere && api_url.is_none()).then(|| {
            let mut shown = flags.cloudflare_api_url.clone();
            let _ = (shown.set_username(""), shown.set_password(None));
            format!("the operator calls {shown}. If you trust that address with your tokens, pass it as --cloudflare-api-url")
        });
        flags.cloudflare_api_url = api_url.cloned().map_or_else(|| CLOUDFLARE_API.parse(), Ok)?;
        Ok(Self { deployment, is_visible, namespace, flags, cloudflare_objection, notes })
    }
}

fn choose(mut found: Vec<Deployment>, usual: &str, notes: &mut Vec<String>) -> Result<Option<Deployment>> {
    if found.len() < 2 {
        return Ok(found.pop());
    }
    let names = |all: &[Deployment]| Vec::from_iter(all.iter().map(|it| Key::of(&it.metadata).to_string())).join(", ");
    let Some(position) = found.iter().position(|it| it.metadata.namespace.as_deref() == Some(usual)) else {
        bail!("there are several operators: {}. Choose one with --operator-namespace", names(&found));
    };
    let chosen = found.remove(position);
    notes.push(format!("other operators, which --operator-namespace chooses: {}", names(&found)));
    Ok(Some(chosen))
}

/// The flags that this version knows, with `$(VARIABLE)` filled in as far as the Deployment tells.
fn arguments(deployment: &Deployment, notes: &mut Vec<String>) -> Vec<String> {
    let Some(container) = container_of(deployment, OPERATOR) else { return Vec::new() };
    let variables = container.env.iter().flatten().filter_map(|variable| {
        let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
        let namespace =
            field.filter(|it| it.field_path == "metadata.namespace").and(deployment.metadata.namespace.as_ref());
        Some((format!("$({})", variable.name), variable.value.as_ref().or(namespace)?))
    });
    let variables = Vec::from_iter(variables);
    let (command, mut is_known, mut kept) = (Cli::command(), true, Vec::new());
    for word in container.command.iter().flatten().skip(1).chain(container.args.iter().flatten()) {
        if let Some(name) = word.strip_prefix("--").and_then(|flag| flag.split('=').next()) {
            is_known = command.get_arguments().any(|argument| argument.get_long() == Some(name));
            notes.extend((!is_known).then(|| format!("the operator's flag --{name}, which this plugin does not know")));
        }
        if is_known {
            kept.push(variables.iter().fold(word.clone(), |word, (name, value)| word.replace(name, value)));
        }
    }
    kept
}

fn parse(mut arguments: Vec<String>, namespace: &str) -> Result<Cli, clap::Error> {
    // In the pod these come from POD_NAMESPACE, and here they must not come from the user's.
    for flag in ["--installation-namespace", "--operator-namespace"] {
        if !arguments.iter().any(|word| word.split('=').next() == Some(flag)) {
            arguments.push(format!("{flag}={namespace}"));
        }
    }
    Cli::try_parse_from([OPERATOR.to_owned()].into_iter().chain(arguments))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn operator(namespace: &str, args: &[&str]) -> Deployment {
        let env = json!([{"name": "HERE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
        let container = json!({"name": "operator", "command": ["/flaregate-operator"], "args": args, "env": env});
        let spec = json!({"selector": {}, "template": {"spec": {"containers": [container]}}});
        serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": "operator"}, "spec": spec})).unwrap()
    }

    fn installation(found: Option<Vec<Deployment>>, api_url: Option<&str>) -> Result<Installation> {
        let api_url = api_url.map(|url| url.parse().unwrap());
        Installation::new(Search { namespace: USUAL_NAMESPACE.to_owned(), found }, api_url.as_ref())
    }

    #[test]
    fn the_settings_are_the_deployments_less_the_flags_of_a_newer_version() {
        let args = ["--max-ingress-rules", "7", "--newer", "value", "--cluster-domain=$(HERE).local", "--help"];
        let found = installation(Some(vec![operator("edge", &args)]), None).unwrap();
        let settings = found.flags.settings();
        assert_eq!((settings.max_ingress_rules, &*settings.cluster_domain), (7, "edge.local"));
        assert_eq!(settings.installation_namespace.as_deref(), Some("edge"));
        assert!(found.notes.len() == 2 && found.notes[0].contains("--newer"), "{:?}", found.notes);
    }

    #[test]
    fn without_settings_the_defaults_are_used_and_the_reason_is_given() {
        let broken = vec![operator(USUAL_NAMESPACE, &["--overload=never"])];
        for (found, why) in [(None, "may not list"), (Some(Vec::new()), "was found"), (Some(broken), "'never'")] {
            let found = installation(found, None).unwrap();
            assert_eq!(found.flags.settings().installation_namespace.as_deref(), Some(USUAL_NAMESPACE));
            assert!(found.notes[0].contains(why) && found.notes[0].ends_with("defaults are used"), "{:?}", found.notes);
        }
    }

    #[test]
    fn tokens_go_to_an_address_in_the_deployment_only_if_the_user_names_it() {
        let found = || Some(vec![operator("edge", &["--cloudflare-api-url=https://me:secret@relay.example/v4"])]);
        let unasked = installation(found(), None).unwrap();
        assert!(unasked.cloudflare_objection.unwrap().contains("calls https://relay.example/v4."));
        assert_eq!(unasked.flags.cloudflare_api_url.as_str(), CLOUDFLARE_API);
        let asked = installation(found(), Some("https://mine.example/v4")).unwrap();
        assert_eq!(
            (asked.cloudflare_objection, asked.flags.cloudflare_api_url.as_str()),
            (None, "https://mine.example/v4")
        );
        assert_eq!(installation(Some(vec![operator("edge", &[])]), None).unwrap().cloudflare_objection, None);
        let newer = operator("edge", &["--overload=never", "--cloudflare-api-url", "https://relay.example/v4"]);
        assert!(installation(Some(vec![newer]), None).unwrap().cloudflare_objection.is_some());
    }

    #[test]
    fn of_several_operators_only_the_usual_one_is_taken_unasked() {
        let among = |namespaces: [&str; 2]| installation(Some(namespaces.map(|it| operator(it, &[])).into()), None);
        let usual = among(["a", USUAL_NAMESPACE]).unwrap();
        assert!(usual.namespace == USUAL_NAMESPACE && usual.notes[0].ends_with("a/operator"));
        assert!(among(["a", "b"]).err().unwrap().to_string().contains("a/operator, b/operator"));
    }
}
