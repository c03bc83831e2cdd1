//! Whether the webhook is registered and runs, and whether the API server gets its answers.

use std::collections::BTreeSet;

use flaregate_operator::control::secrets::value;
use flaregate_operator::inspect::{Outcome, State};
use flaregate_shared::{ApiGroup, Key, Kind};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::{certificate, operator};
use crate::cluster::{Cluster, container_of};

const LABEL: &str = "app.kubernetes.io/component=webhook";
const NAME_SUFFIX: &str = "flaregate.cfgate.io";
const PROGRAM: &str = "flaregate-webhook";

pub async fn check(cluster: &Cluster) -> Vec<Outcome> {
    let deployments = cluster.reader().list::<Deployment>(&cluster.installation.namespace, LABEL).await;
    let deployment = deployments.map(|all| all.into_iter().find(|it| container_of(it, PROGRAM).is_some()));
    let (mut outcomes, probed) = (Vec::new(), probe(cluster).await);
    match (registrations(cluster).await, deployment) {
        (Ok(calls), deployment) if calls.is_empty() => {
            let found = "no webhook is registered, so mistakes show in a status and not at kubectl apply";
            let outcome =
                if matches!(deployment, Ok(Some(_))) { Outcome::failed(found) } else { Outcome::warning(found) };
            return vec![outcome.or_fix("upgrade the chart with webhook.enabled=true")];
        }
        (Ok(_), Ok(None)) if probed.state == State::Ok => {
            outcomes.push(Outcome::unknown("its certificate, as it does not run in a Deployment"));
        }
        (Ok(_), Ok(None)) => {
            outcomes.push(Outcome::failed("a webhook is registered, but no Deployment runs it").or_fix(
                "upgrade the chart, or delete its ValidatingWebhookConfiguration and MutatingWebhookConfiguration",
            ))
        }
        (Ok(calls), Ok(Some(deployment))) => {
            outcomes.push(operator::replicas(&deployment));
            outcomes.extend(certificates(cluster, &deployment, &calls).await);
        }
        (Err(error), deployment) => {
            outcomes.extend(deployment.ok().flatten().as_ref().map(operator::replicas));
            outcomes.push(Outcome::unknown(error.cause).about("its registration and certificate"));
        }
        (_, Err(error)) => outcomes.push(Outcome::unknown(error.cause).about("its pods and certificate")),
    }
    outcomes.push(probed);
    outcomes
}

/// How the API server calls each webhook of this installation.
async fn registrations(cluster: &Cluster) -> Result<Vec<WebhookClientConfig>, flaregate_operator::cluster::Error> {
    let validating = cluster.reader().list::<ValidatingWebhookConfiguration>("", LABEL).await?.into_iter();
    let mutating = cluster.reader().list::<MutatingWebhookConfiguration>("", LABEL).await?.into_iter();
    let validating = validating.flat_map(|it| it.webhooks).flatten().map(|hook| (hook.name, hook.client_config));
    let mutating = mutating.flat_map(|it| it.webhooks).flatten().map(|hook| (hook.name, hook.client_config));
    let ours = validating.chain(mutating).filter(|(name, _)| name.ends_with(NAME_SUFFIX)).map(|(_, call)| call);
    Ok(ours
        .filter(|call| call.service.as_ref().is_some_and(|it| it.namespace == cluster.installation.namespace))
        .collect())
}

async fn certificates(cluster: &Cluster, deployment: &Deployment, calls: &[WebhookClientConfig]) -> Vec<Outcome> {
    let volumes =
        deployment.spec.iter().flat_map(|spec| &spec.template.spec).flat_map(|pod| pod.volumes.iter().flatten());
    let name = volumes.filter(|volume| volume.name == "tls").find_map(|it| it.secret.as_ref()?.secret_name.as_ref());
    let Some(key) = name.map(|name| Key::of(&deployment.metadata).resolve(None, name)) else {
        return vec![Outcome::unknown("its certificate does not come from a Secret in the volume tls")];
    };
    let secret = match cluster.reader().get::<Secret>(&key).await {
        Ok(Some(secret)) => secret,
        Ok(None) => {
            let fix = "check that cert-manager runs, or create the Secret that webhook.tls.existingSecret names";
            return vec![
                Outcome::failed(format!("Secret {key}, which is to hold the certificate, does not exist")).or_fix(fix),
            ];
        }
        Err(error) => return vec![Outcome::unknown(error).about("its certificate")],
    };
    let [chain, private] = ["tls.crt", "tls.key"].map(|name| value(&secret, name).unwrap_or_default());
    let distinct = BTreeSet::from_iter(calls.iter().filter_map(|call| {
        let service = call.service.as_ref()?;
        let authorities = call.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0);
        Some((format!("{}.{}.svc", service.name, service.namespace), authorities))
    }));
    let outcomes = distinct.into_iter().map(|(name, authorities)| {
        certificate::check(chain, private, authorities, &name, jiff::Timestamp::now()).about(format!("Secret {key}"))
    });
    outcomes.collect()
}

/// Only a call shows that the network lets the API server through. This one is a dry run of what must be refused.
async fn probe(cluster: &Cluster) -> Outcome {
    let (kind, spec) = match cluster.listing.snapshot.settings().enables(ApiGroup::Cfgate) {
        true => (Kind::Tunnel, json!({"tunnel": {"name": "doctor"}, "cloudflare": {"secretRef": {"name": "doctor"}}})),
        false => (Kind::ExternalBackend, json!({"scheme": "http", "host": "example.com", "port": 80, "path": "/#"})),
    };
    let object = DynamicObject::new("flaregate-doctor-dry-run", &kind.resource()).data(json!({"spec": spec}));
    let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), &cluster.namespace, &kind.resource());
    let attempt = format!("a dry run of a faulty {kind} in namespace {}", cluster.namespace);
    match api.create(&PostParams { dry_run: true, ..PostParams::default() }, &object).await {
        Ok(_) => Outcome::warning(format!("{attempt} was admitted, so the webhook does not judge that namespace"))
            .or_fix("check the chart value webhook.namespaceSelector"),
        Err(kube::Error::Api(status)) if status.message.contains(&format!("{NAME_SUFFIX}\" denied")) => {
            Outcome::ok("the API server reaches it: it refused a dry run of a faulty object")
        }
        Err(kube::Error::Api(status)) if status.message.contains(&format!("{NAME_SUFFIX}\": ")) => Outcome::failed(
            format!("the API server cannot call it: {}", status.message),
        )
        .or_fix("mend what fails above; if nothing does, let the API server reach the webhook's pods on their port"),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            Outcome::unknown(format!("whether the API server reaches it, as you may not make {attempt}"))
        }
        Err(error) => Outcome::unknown(format!("{attempt} showed nothing: {error}")),
    }
}
