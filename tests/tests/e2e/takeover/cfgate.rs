//! What cfgate v0.2.0-alpha.11 leaves in a cluster and at Cloudflare. Every format is spelt out here, and none comes
//! from the product's code, so a change to a marker, a name or a hash fails the takeover.

use flaregate_tests::cloudflare::Tunnel;
use flaregate_tests::sandbox::{ACCOUNT_ID, Manifest, NAMESPACE, Sandbox, fixture};
use http::Method;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::tunnel::WEB;

const FIELD_MANAGER: &str = "manager";
const LONG_AGO: &str = "2026-01-01T00:00:00Z";
const IMAGE: &str = "cloudflare/cloudflared:2026.9.3";

pub struct Cfgate<'a> {
    sandbox: &'a Sandbox,
    installation: String,
}

impl<'a> Cfgate<'a> {
    /// Tunnel `t`, CloudflareDNS `d`, and the route `web`, which requires the application `app` with two policies.
    pub async fn install(sandbox: &'a Sandbox) -> Self {
        let cfgate = Self { sandbox, installation: uid(&sandbox.get("Namespace", NAMESPACE).await) };
        for plain in [fixture::secret(), fixture::service(), fixture::class(), fixture::gateway()] {
            cfgate.create(plain).await;
        }
        cfgate.create(fixture::route().annotation("cfgate.io/access-required", "default/app")).await;
        let policies = [cfgate.policy_for_staff().await, cfgate.policy_with_token().await];
        let application = cfgate.application(&policies).await;
        let tunnel = cfgate.tunnel(&application, &policies).await;
        cfgate.dns(&tunnel).await;
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {
            "holderIdentity": "cfgate-7d9c5b6f4-x2x9k_5b0c7a52-6f0e-4d0b-9c57-0d1c8f6f3a11",
            "leaseDurationSeconds": 15,
            "leaseTransitions": 3,
        }});
        cfgate.create(Manifest(lease).name("cfgate.io").namespace(NAMESPACE)).await;
        cfgate.renew_lease().await;
        cfgate
    }

    pub async fn renew_lease(&self) {
        let renewal = json!({"spec": {"renewTime": format!("{:.6}", jiff::Timestamp::now())}});
        self.sandbox.patch("Lease", &format!("{NAMESPACE}/cfgate.io"), renewal).await;
    }

    async fn tunnel(&self, application: &Value, policies: &[Value]) -> Tunnel {
        let remote = self.sandbox.account.add_tunnel("t");
        let rule = json!({"hostname": "app.example.com", "path": "^/.*$", "service": WEB, "originRequest": {}});
        let document = json!({"ingress": [rule, {"service": "http_status:404"}], "originRequest": {}});
        self.sandbox.account.set_tunnel_document(&remote.id, document);

        let settings = json!({"cloudflared": {"image": IMAGE, "nodeSelector": {"pool": "edge"}}});
        let manifest =
            fixture::tunnel().merge(json!({"spec": settings})).annotation("cfgate.io/config-hash", &hash("config", 64));
        let object = self.create(finalized(manifest, "tunnel")).await;
        let name = format!("cfgate-tunnel-{}", hash(&format!("{ACCOUNT_ID}/{}", remote.id), 32));
        self.claim(&name, &object, json!({"tunnelID": remote.id})).await;
        self.connectors(&object, &remote).await;

        let policies = policies.iter().map(|policy| {
            let (name, id) = (&policy["metadata"]["name"], &policy["status"]["policyId"]);
            json!({"namespace": "default", "name": name, "uid": uid(policy), "policyId": id})
        });
        let status = json!({
            "tunnelId": remote.id, "tunnelName": "t", "tunnelDomain": remote.domain(), "accountId": ACCOUNT_ID,
            "replicas": 2, "readyReplicas": 2, "connectedRouteCount": 1,
            "lastSyncTime": LONG_AGO, "lastFullReconcileTime": LONG_AGO, "lifecycleDependencyHash": hash("cache", 64),
            "accessDependencies": [{
                "namespace": "default", "name": "app", "uid": uid(application), "accountId": ACCOUNT_ID,
                "tunnelId": remote.id, "hostnames": ["app.example.com"], "policies": policies.collect::<Vec<_>>(),
            }],
        });
        self.report(&object, status, &["TunnelReady", "CloudflaredDeployed", "ConfigurationSynced"]).await;
        remote
    }

    async fn connectors(&self, tunnel: &Value, remote: &Tunnel) {
        let selector = json!({"app.kubernetes.io/name": "cloudflared", "app.kubernetes.io/instance": "t"});
        let rest = json!({"app.kubernetes.io/component": "tunnel", "app.kubernetes.io/managed-by": "cfgate"});
        let labels = Manifest(selector.clone()).merge(rest).0;
        let secret = secret(tunnel, "t-tunnel-token", json!({"token": remote.token()}));
        let secret = self.create(secret.merge(json!({"metadata": {"labels": labels}}))).await;
        let revision = format!("{}/{}", uid(&secret), text(&secret["metadata"]["resourceVersion"]));
        let probe = |path: &str, seconds: u32| {
            json!({
                "httpGet": {"path": path, "port": 44483},
                "initialDelaySeconds": seconds, "periodSeconds": seconds, "timeoutSeconds": 5, "failureThreshold": 3,
            })
        };
        let container = json!({
            "name": "cloudflared", "image": IMAGE, "imagePullPolicy": "IfNotPresent",
            "args": ["tunnel", "--no-autoupdate", "--metrics", "0.0.0.0:44483", "run", "--token", "$(TUNNEL_TOKEN)"],
            "env": [{"name": "TUNNEL_TOKEN", "valueFrom": {"secretKeyRef": {"name": "t-tunnel-token", "key": "token"}}}],
            "ports": [{"name": "metrics", "containerPort": 44483, "protocol": "TCP"}],
            "livenessProbe": probe("/healthcheck", 10), "readinessProbe": probe("/ready", 5),
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let template = json!({
            "metadata": {"labels": labels, "annotations": {"cfgate.io/tunnel-token-revision": revision}},
            "spec": {
                "automountServiceAccountToken": false,
                "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "nodeSelector": {"pool": "edge"},
                "containers": [container],
            },
        });
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"labels": labels},
            "spec": {"replicas": 2, "selector": {"matchLabels": selector}, "template": template},
        });
        self.create(owned(Manifest(deployment), tunnel, "t-cloudflared")).await;
        self.sandbox.roll_out("t-cloudflared").await;
    }

    /// One hostname for each form of the comment, and a wildcard. cfgate was stopped in the middle of a pass.
    async fn dns(&self, tunnel: &Tunnel) {
        let explicit = "[{hostname: adopted.example.com}, {hostname: old.example.com}, {hostname: '*.example.com'}]";
        let manifest =
            fixture::dns().spec(&format!("{{defaults: {{proxied: true}}, source: {{explicit: {explicit}}}}}"));
        let object = self.create(finalized(manifest, "dns")).await;
        let (owner, zone) = (format!("{}/{}", self.installation, uid(&object)), &self.sandbox.zone);
        let comments = [
            ("app.example.com", format!("cfgate/owner={owner},op=Zm9v-mFy_w")),
            ("adopted.example.com", format!("cfgate/owner={owner}")),
            ("old.example.com", format!("heritage=cfgate,cfgate/owner={owner}")),
            ("*.example.com", format!("cfgate/owner={owner},op=AAECAwQFBg")),
        ];
        let records = comments.map(|(name, comment)| {
            zone.create_record(json!({
                "type": "TXT", "name": format!("_cfgate.{name}"), "ttl": 1, "comment": "cfgate ownership record",
                "content": format!("heritage=cfgate,cfgate/owner={owner},cfgate/resource=CloudflareDNS/default/d"),
            }));
            let record = zone.create_record(json!({
                "type": "CNAME", "name": name, "content": tunnel.domain(), "ttl": 1, "proxied": true, "comment": comment,
            }));
            json!({
                "hostname": name, "type": "CNAME", "target": tunnel.domain(), "proxied": true, "ttl": 1,
                "status": "Synced", "recordId": record.id, "zoneId": zone.id,
            })
        });
        let status = json!({
            "ownerId": owner, "ownershipPrefix": "_cfgate", "resolvedTarget": tunnel.domain(), "lastSyncTime": LONG_AGO,
            "syncedRecords": 4, "records": records,
            "pendingWrites": [{
                "zoneId": zone.id, "hostname": "app.example.com", "type": "CNAME", "operationId": "cGVuZGluZw",
                "previousRecordId": records[0]["recordId"], "previousOwned": true,
            }],
        });
        self.report(&object, status, &["ZonesResolved", "RecordsSynced", "OwnershipVerified"]).await;
    }

    async fn policy_for_staff(&self) -> Value {
        let object = self.create(finalized(fixture::access_policy(), "access-policy")).await;
        let body = json!({"decision": "allow", "include": [{"email_domain": {"domain": "example.com"}}]});
        self.publish_policy(&object, body, json!({}), &["PolicySynced"]).await
    }

    async fn policy_with_token(&self) -> Value {
        let manifest = fixture::access_policy().name("robots").spec(
            "{name: robots, decision: non_identity, include: [{serviceToken: {name: ci}}], \
              serviceTokens: [{name: ci, secretRef: {name: ci-token}}]}",
        );
        let object = self.create(finalized(manifest, "access-policy")).await;
        let body = json!({"name": self.marked("ci", &object), "duration": "8760h"});
        let token = self.post_claimed("service_tokens", "token", &object, body).await;
        let data =
            json!({"CF_ACCESS_CLIENT_ID": token["client_id"], "CF_ACCESS_CLIENT_SECRET": token["client_secret"]});
        self.create(secret(&object, "ci-token", data)).await;
        let body = json!({"decision": "non_identity", "include": [{"service_token": {"token_id": token["id"]}}]});
        let status = json!({"serviceTokenIds": {"ci": token["id"]}});
        self.publish_policy(&object, body, status, &["PolicySynced", "ServiceTokensReady"]).await
    }

    async fn publish_policy(&self, object: &Value, mut body: Value, mut status: Value, conditions: &[&str]) -> Value {
        body["name"] = self.marked(text(&object["spec"]["name"]), object).into();
        let remote = self.post_claimed("policies", "policy", object, body).await;
        json_patch::merge(&mut status, &json!({"policyId": remote["id"], "reusable": true, "appCount": 1}));
        self.report_access(object, status, conditions).await
    }

    async fn application(&self, policies: &[Value]) -> Value {
        let manifest = fixture::access_application()
            .spec("{application: {name: app}, policyRefs: [{name: staff}, {name: robots}]}");
        let object = self.create(finalized(manifest, "access-application")).await;
        let tags = ["cfgate".to_owned(), format!("cfgate:{}", self.access_owner(&object))];
        for tag in &tags {
            self.post("tags", json!({"name": tag}));
        }
        let links = policies.iter().zip(1..).map(|(it, n)| json!({"id": it["status"]["policyId"], "precedence": n}));
        let body = json!({
            "type": "self_hosted", "name": "app", "domain": "app.example.com",
            "destinations": [{"type": "public", "uri": "app.example.com"}],
            "policies": links.collect::<Vec<_>>(), "tags": tags, "session_duration": "24h",
            "app_launcher_visible": true, "http_only_cookie_attribute": true, "same_site_cookie_attribute": "lax",
        });
        let remote = self.post_claimed("apps", "application", &object, body).await;
        let target =
            json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "web", "namespace": "default"});
        let status = json!({
            "applications": [{"id": remote["id"], "aud": remote["aud"], "domain": "app.example.com", "targetRef": target}],
            "attachedTargets": 1,
            "ancestors": [{
                "ancestorRef": target,
                "controllerName": "cfgate.io/cloudflare-access-controller",
                "conditions": [condition("Accepted")],
            }],
        });
        let conditions =
            ["TargetsResolved", "ReferenceGrantValid", "PoliciesResolved", "ApplicationSynced", "PoliciesLinked"];
        self.report_access(&object, status, &conditions).await
    }

    fn access_owner(&self, object: &Value) -> String {
        hash(&format!("{}/{}", self.installation, uid(object)), 28)
    }

    fn marked(&self, name: &str, object: &Value) -> String {
        format!("{name}-{} [cfgate:{}]", hash(name, 12), self.access_owner(object))
    }

    fn post(&self, collection: &str, body: Value) -> Value {
        let path = self.sandbox.account.path(&format!("access/{collection}"));
        self.sandbox.cloudflare.dashboard(Method::POST, &path, body).unwrap()
    }

    async fn post_claimed(&self, collection: &str, kind: &str, object: &Value, body: Value) -> Value {
        let remote = self.post(collection, body);
        let name = format!("cfgate-access-{}", hash(&format!("{ACCOUNT_ID}/{kind}/{}", text(&remote["id"])), 32));
        let data = json!({"ownerID": self.access_owner(object), "kind": kind, "remoteID": remote["id"]});
        self.claim(&name, object, data).await;
        remote
    }

    async fn claim(&self, name: &str, owner: &Value, data: Value) {
        let claim = json!({"apiVersion": "v1", "kind": "ConfigMap", "immutable": true, "data": {
            "accountID": ACCOUNT_ID, "ownerUID": uid(owner), "ownerNamespace": "default", "ownerName": owner["metadata"]["name"],
        }});
        self.create(Manifest(claim).merge(json!({"data": data})).name(name).namespace(NAMESPACE)).await;
    }

    async fn report_access(&self, object: &Value, mut status: Value, conditions: &[&str]) -> Value {
        let common = json!({
            "ownerId": self.access_owner(object),
            "accountId": ACCOUNT_ID,
            "credentialSecretRef": {"name": "cloudflare", "namespace": "default"},
            "credentialSecretKeys": {"apiToken": "CLOUDFLARE_API_TOKEN"},
        });
        json_patch::merge(&mut status, &common);
        self.report(object, status, conditions).await
    }

    async fn report(&self, object: &Value, mut status: Value, conditions: &[&str]) -> Value {
        status["observedGeneration"] = 1.into();
        status["conditions"] = ["Ready", "CredentialsValid"].iter().chain(conditions).copied().map(condition).collect();
        // Strict, since a field that our CRDs dropped would be lost to a takeover.
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() }.validation_strict();
        let (api, name) = (self.sandbox.api(text(&object["kind"]), "default"), text(&object["metadata"]["name"]));
        json!(api.patch_status(name, &params, &Patch::Merge(json!({"status": status}))).await.unwrap())
    }

    async fn create(&self, Manifest(object): Manifest) -> Value {
        let api = self.sandbox.api(text(&object["kind"]), object["metadata"]["namespace"].as_str().unwrap_or_default());
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        json!(api.create(&params, &serde_json::from_value(object).unwrap()).await.unwrap())
    }
}

fn condition(type_: &str) -> Value {
    let reason = if type_ == "Ready" { "ReconcileSuccess" } else { type_ };
    json!({
        "type": type_, "status": "True", "reason": reason, "message": "by cfgate",
        "observedGeneration": 1, "lastTransitionTime": LONG_AGO,
    })
}

fn finalized(manifest: Manifest, what: &str) -> Manifest {
    manifest.merge(json!({"metadata": {"finalizers": [format!("cfgate.io/{what}-cleanup")]}}))
}

fn secret(owner: &Value, name: &str, data: Value) -> Manifest {
    owned(Manifest(json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "stringData": data})), owner, name)
}

fn owned(manifest: Manifest, owner: &Value, name: &str) -> Manifest {
    let reference = json!({
        "apiVersion": "cfgate.io/v1alpha1", "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": uid(owner),
        "controller": true, "blockOwnerDeletion": true,
    });
    manifest.name(name).namespace("default").merge(json!({"metadata": {"ownerReferences": [reference]}}))
}

fn hash(text: &str, digits: usize) -> String {
    hex::encode(Sha256::digest(text))[..digits].to_owned()
}

fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"]).to_owned()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
