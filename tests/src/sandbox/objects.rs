//! Reading, changing and waiting for objects as JSON, without the cost of starting kubectl.
//!
//! A `kind` is spelled as in a manifest. A `name` is `namespace/name`, or a bare name in `default`.

use anyhow::{Context, bail};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::{Cluster, OrPanic, eventually};

const CLUSTER_SCOPED: [&str; 9] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "GatewayClass",
    "GatewayClassConfig",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "ValidatingWebhookConfiguration",
];

fn resource(kind: &str) -> ApiResource {
    let (group, version) = match kind {
        "ConfigMap" | "Event" | "Namespace" | "Pod" | "Secret" | "Service" | "ServiceAccount" => ("", "v1"),
        "Deployment" => ("apps", "v1"),
        "EndpointSlice" => ("discovery.k8s.io", "v1"),
        "HorizontalPodAutoscaler" => ("autoscaling", "v2"),
        "GatewayClassConfig" | "GatewayConfig" | "ExternalBackend" => ("cf.k8s.lex.la", "v1alpha1"),
        "Lease" => ("coordination.k8s.io", "v1"),
        "PodDisruptionBudget" => ("policy", "v1"),
        "Ingress" | "IngressClass" | "NetworkPolicy" => ("networking.k8s.io", "v1"),
        "CustomResourceDefinition" => ("apiextensions.k8s.io", "v1"),
        "ClusterRole" | "ClusterRoleBinding" | "Role" | "RoleBinding" => ("rbac.authorization.k8s.io", "v1"),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => ("admissionregistration.k8s.io", "v1"),
        "Gateway" | "GatewayClass" | "HTTPRoute" | "ReferenceGrant" | "GRPCRoute" | "TCPRoute" | "ListenerSet"
        | "BackendTLSPolicy" => ("gateway.networking.k8s.io", "v1"),
        "CloudflareTunnel" | "CloudflareDNS" | "CloudflareAccessPolicy" | "CloudflareAccessApplication" => {
            ("cfgate.io", "v1alpha1")
        }
        _ => panic!("the sandbox does not know the kind {kind}: add it to {}", file!()),
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("default", name))
}

impl Cluster {
    /// The API of a kind in a namespace, which is ignored for cluster-scoped kinds.
    pub fn api(&self, kind: &str, namespace: &str) -> Api<DynamicObject> {
        if CLUSTER_SCOPED.contains(&kind) {
            Api::all_with(self.client(), &resource(kind))
        } else {
            Api::namespaced_with(self.client(), namespace, &resource(kind))
        }
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.with_context(|| format!("{kind} {name} does not exist")).or_panic()
    }

    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        let (namespace, name) = split(name);
        self.api(kind, namespace).get_opt(name).await.or_panic().map(|object| json!(object))
    }

    /// Every object of a kind, in all namespaces.
    pub async fn list(&self, kind: &str) -> Vec<Value> {
        let api = Api::<DynamicObject>::all_with(self.client(), &resource(kind));
        api.list(&ListParams::default()).await.or_panic().iter().map(|object| json!(object)).collect()
    }

    /// Applies a JSON merge patch, which must be admitted.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        let (namespace, name) = split(name);
        json!(self.api(kind, namespace).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.or_panic())
    }

    /// Merges `status` into the object's status.
    pub async fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        let (namespace, name) = split(name);
        let patch = Patch::Merge(json!({"status": status}));
        json!(self.api(kind, namespace).patch_status(name, &PatchParams::default(), &patch).await.or_panic())
    }

    /// Asks for deletion, and does not wait for finalizers.
    pub async fn delete(&self, kind: &str, name: &str) {
        let (namespace, name) = split(name);
        self.api(kind, namespace).delete(name, &DeleteParams::default()).await.or_panic();
    }

    /// The object's events in their core form, with `type`, `reason` and `message`.
    pub async fn events(&self, kind: &str, name: &str) -> Vec<Value> {
        let (namespace, name) = split(name);
        let about = ListParams::default().fields(&format!("involvedObject.kind={kind},involvedObject.name={name}"));
        self.api("Event", namespace).list(&about).await.or_panic().iter().map(|event| json!(event)).collect()
    }

    /// Waits until the object exists and satisfies `is_done`, and returns it.
    pub async fn wait_for(&self, kind: &str, name: &str, is_done: impl Fn(&Value) -> bool) -> Value {
        self.wait_to_pick(kind, name, "to reach a state", |object| is_done(object).then(|| object.clone())).await
    }

    /// Waits until [`condition`] has `status`, and returns the condition.
    pub async fn wait_for_condition(&self, kind: &str, name: &str, type_: &str, status: &str) -> Value {
        let pick = |object: &Value| condition(object, type_).filter(|found| found["status"] == status).cloned();
        self.wait_to_pick(kind, name, &format!("to have {type_}={status}"), pick).await
    }

    /// Waits until [`condition`] has `reason`, and returns the condition.
    pub async fn wait_for_reason(&self, kind: &str, name: &str, type_: &str, reason: &str) -> Value {
        let pick = |object: &Value| condition(object, type_).filter(|found| found["reason"] == reason).cloned();
        self.wait_to_pick(kind, name, &format!("to have {type_} with reason {reason}"), pick).await
    }

    pub async fn wait_until_ready(&self, kind: &str, name: &str) -> Value {
        let pick = |object: &Value| (condition(object, "Ready")?["status"] == "True").then(|| object.clone());
        self.wait_to_pick(kind, name, "to be Ready", pick).await
    }

    pub async fn wait_until_gone(&self, kind: &str, name: &str) {
        eventually(&format!("{kind} {name} to be gone"), async || match self.find(kind, name).await {
            Some(object) => bail!(readable(object)),
            None => Ok(()),
        })
        .await;
    }

    /// Waits for an event of the object with `reason`, and returns it.
    pub async fn wait_for_event(&self, kind: &str, name: &str, reason: &str) -> Value {
        eventually(&format!("a {reason} event of {kind} {name}"), async || {
            let events = self.events(kind, name).await;
            let seen: Vec<_> =
                events.iter().map(|event| format!("{}: {}", event["reason"], event["message"])).collect();
            events.into_iter().find(|event| event["reason"] == reason).with_context(|| format!("{seen:#?}"))
        })
        .await
    }

    /// Waits for the Deployment, then reports all of its current generation's replicas as ready.
    pub async fn roll_out(&self, deployment: &str) {
        let object = self.wait_for("Deployment", deployment, |_| true).await;
        self.report_replicas(deployment, &object, &object["spec"]["replicas"]).await;
    }

    /// Like [`Self::roll_out`], with only `ready` replicas ready.
    pub async fn set_ready_replicas(&self, deployment: &str, ready: u32) {
        let object = self.wait_for("Deployment", deployment, |_| true).await;
        self.report_replicas(deployment, &object, &json!(ready)).await;
    }

    async fn report_replicas(&self, name: &str, deployment: &Value, ready: &Value) {
        let desired = &deployment["spec"]["replicas"];
        let status = json!({
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": desired,
            "updatedReplicas": desired,
            "readyReplicas": ready,
            "availableReplicas": ready,
        });
        self.patch_status("Deployment", name, status).await;
    }

    async fn wait_to_pick(&self, kind: &str, name: &str, goal: &str, pick: impl Fn(&Value) -> Option<Value>) -> Value {
        eventually(&format!("{kind} {name} {goal}"), async || {
            let object = self.find(kind, name).await.context("it does not exist")?;
            pick(&object).with_context(|| readable(object))
        })
        .await
    }
}

/// The object's condition of a type, or a route's first such, unless it describes an older generation.
pub fn condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    let status = &object["status"];
    let holders = std::iter::once(status)
        .chain(["parents", "ancestors"].into_iter().filter_map(|list| status[list].as_array()).flatten());
    holders
        .filter_map(|holder| holder["conditions"].as_array())
        .flatten()
        .find(|found| found["type"] == type_ && found["observedGeneration"] == object["metadata"]["generation"])
}

fn readable(mut object: Value) -> String {
    let noise = json!({"metadata": {
        "managedFields": null,
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": null},
    }});
    json_patch::merge(&mut object, &noise);
    format!("{object:#}")
}
