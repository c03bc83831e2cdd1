//! What may be added to a connector pod. The operator creates the pod with its own rights, so nothing here may lead to
//! the node, to a ServiceAccount's token or out of the `restricted` Pod Security level.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::EnvVar;
use serde_json::{Value, json};

use super::extra_args::{NORMALIZED_PATHS, is_true};
use super::labels::is_namespace_name;
use super::origin::CA_POOL_DIRECTORY;
use crate::api::{Cloudflared, PodDnsPolicy, given};
use crate::finding::quoted;
use crate::{Finding, Rule};

pub const CA_VOLUME: &str = "origin-ca-pool";
pub const TABLE_VOLUME: &str = "stored-table";
/// cloudflared's names for the flags that `extraArgs` refuses or reads.
const OWN_VARIABLES: [(&str, &str); 7] = [
    ("TUNNEL_TOKEN", "remove it"),
    ("TUNNEL_TOKEN_FILE", "remove it"),
    ("TUNNEL_CRED_CONTENTS", "remove it"),
    ("NO_AUTOUPDATE", "remove it"),
    ("TUNNEL_METRICS", "set metrics.port instead"),
    ("TUNNEL_TRANSPORT_PROTOCOL", "set protocol instead"),
    ("TUNNEL_GRACE_PERIOD", "put --grace-period into extraArgs instead"),
];
pub const RAW_PATHS_VARIABLE: &str = "TUNNEL_DISABLE_PATH_NORMALIZATION";
const SAFE_SYSCTLS: &str = "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports \
    net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl \
    net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time net.ipv4.tcp_syncookies";
const MOST_NAME_SERVERS: usize = 3;

struct Faults<'a> {
    parent: &'a str,
    found: Vec<Finding>,
}

/// `parent` is the path of the settings, and `credentials` the Secrets beside the pods that hold an API token.
pub fn faults(parent: &str, settings: &Cloudflared, credentials: &[&str]) -> Vec<Finding> {
    let mut faults = Faults { parent, found: Vec::new() };
    faults.in_environment(settings, credentials);
    faults.in_volumes(settings, credentials);
    faults.in_context("podSecurityContext", &json!(settings.pod_security_context));
    faults.in_context("securityContext", &json!(settings.security_context));
    faults.in_name_resolution(settings);
    faults.found
}

/// An empty value leaves it to the operator. One that comes from elsewhere could be anything.
fn keeps_raw_paths(variable: &EnvVar) -> bool {
    variable.value_from.is_none() && given(&variable.value).is_none_or(is_true)
}

impl Faults<'_> {
    fn refuse(&mut self, field: &str, problem: impl Into<String>, fix: &str) {
        self.found.push(Finding::new(Rule::ConnectorSetting, format!("{}.{field}", self.parent), problem, fix));
    }

    fn keep_out(&mut self, field: &str, secret: Option<&str>, credentials: &[&str]) {
        if let Some(name) = secret.filter(|name| credentials.contains(name)) {
            let problem = format!("Secret {name} holds the API token, which no connector may get");
            self.refuse(field, problem, "put what the pod needs into another Secret");
        }
    }

    fn in_environment(&mut self, settings: &Cloudflared, credentials: &[&str]) {
        for (index, variable) in settings.extra_env.iter().enumerate() {
            let (field, name) = (format!("extraEnv[{index}]"), variable.name.as_str());
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
                self.refuse(&field, format!("{} is no name of a variable", quoted(name)), "use letters, digits and _");
            } else if let Some((_, fix)) = OWN_VARIABLES.iter().find(|(own, _)| *own == name) {
                self.refuse(&field, format!("the operator decides {name}"), fix);
            } else if name == RAW_PATHS_VARIABLE && !keeps_raw_paths(variable) {
                self.refuse(&field, format!("it may turn {name} off, and {NORMALIZED_PATHS}"), "remove it");
            } else if settings.extra_env.iter().take(index).any(|earlier| earlier.name == name) {
                self.refuse(&field, format!("{name} is set twice"), "keep one");
            } else if variable.value.as_ref().is_some_and(|value| value.contains("$(TUNNEL_TOKEN)")) {
                self.refuse(&field, "it would copy the tunnel's token", "remove it");
            } else if variable.value.as_ref().is_some_and(|value| !value.is_empty()) && variable.value_from.is_some() {
                self.refuse(&field, "it has both value and valueFrom", "keep one");
            }
            let secret = variable.value_from.as_ref().and_then(|source| source.secret_key_ref.as_ref());
            self.keep_out(&field, secret.map(|secret| secret.name.as_str()), credentials);
        }
    }

    fn in_volumes(&mut self, settings: &Cloudflared, credentials: &[&str]) {
        let (volumes, mounts) = (&settings.extra_volumes, &settings.extra_volume_mounts);
        for (index, volume) in volumes.iter().enumerate() {
            let (field, name) = (format!("extraVolumes[{index}]"), volume.name.as_str());
            let sources = [volume.config_map.is_some(), volume.secret.is_some(), volume.empty_dir.is_some()];
            if !is_namespace_name(name) {
                let fix = "use up to 63 lower-case letters, digits and hyphens";
                self.refuse(&field, format!("{} is no name of a volume", quoted(name)), fix);
            } else if [CA_VOLUME, TABLE_VOLUME].contains(&name) || volumes.iter().take(index).any(|it| it.name == name)
            {
                self.refuse(&field, format!("another volume is named {name}"), "choose another name");
            } else if sources.into_iter().filter(|is_set| *is_set).count() != 1 {
                self.refuse(&field, "it needs exactly one source", "set configMap, secret or emptyDir");
            }
            self.keep_out(&field, volume.secret.as_ref().and_then(|it| it.secret_name.as_deref()), credentials);
        }
        for (index, mount) in mounts.iter().enumerate() {
            let (field, path) = (format!("extraVolumeMounts[{index}]"), mount.mount_path.as_str());
            let is_taken =
                path.starts_with(CA_POOL_DIRECTORY) || mounts.iter().take(index).any(|it| it.mount_path == path);
            if volumes.iter().all(|volume| volume.name != mount.name) {
                self.refuse(
                    &field,
                    format!("extraVolumes has no {}", quoted(&mount.name)),
                    "add it, or correct the name",
                );
            } else if is_taken || !path.starts_with('/') {
                self.refuse(
                    &field,
                    format!("{} is taken, or is not absolute", quoted(path)),
                    "choose another mountPath",
                );
            } else if mount.mount_propagation.as_deref().is_some_and(|mode| mode != "None") {
                self.refuse(&field, "mountPropagation would share mounts with the node", "remove it");
            }
        }
    }

    fn in_context(&mut self, field: &str, context: &Value) {
        for (name, _) in context.as_object().into_iter().flatten().filter(|(name, value)| !is_restricted(name, value)) {
            let problem = "it would take the pod out of the restricted Pod Security level";
            self.refuse(&format!("{field}.{name}"), problem, "remove it");
        }
    }

    fn in_name_resolution(&mut self, settings: &Cloudflared) {
        let servers = settings.dns_config.as_ref().and_then(|it| it.nameservers.as_deref()).unwrap_or_default();
        let is_address = |text: &String| text.parse::<IpAddr>().is_ok();
        if servers.is_empty() && settings.dns_policy == Some(PodDnsPolicy::None) {
            self.refuse("dnsPolicy", "None leaves the pod no name server", "list one in dnsConfig.nameservers");
        }
        if servers.len() > MOST_NAME_SERVERS || !servers.iter().all(is_address) {
            self.refuse("dnsConfig.nameservers", "it takes up to three IP addresses", "correct the list");
        }
        for (index, alias) in settings.host_aliases.iter().enumerate().filter(|(_, alias)| !is_address(&alias.ip)) {
            let problem = format!("{} is no IP address", quoted(&alias.ip));
            self.refuse(&format!("hostAliases[{index}].ip"), problem, "correct it");
        }
    }
}

/// For one field of a pod's or a container's security context. One that is not known here is not allowed.
fn is_restricted(name: &str, value: &Value) -> bool {
    let items = |list: Option<&Value>| list.and_then(Value::as_array).cloned().unwrap_or_default();
    let text = |holder: &Value, field: &str| holder.get(field).and_then(Value::as_str).unwrap_or_default().to_owned();
    match name {
        "readOnlyRootFilesystem"
        | "runAsGroup"
        | "fsGroup"
        | "fsGroupChangePolicy"
        | "supplementalGroups"
        | "supplementalGroupsPolicy"
        | "seLinuxChangePolicy" => true,
        "runAsNonRoot" => *value == true,
        "privileged" | "allowPrivilegeEscalation" => *value == false,
        "runAsUser" => value.as_i64() > Some(0),
        "procMount" => value == "Default",
        "seccompProfile" | "appArmorProfile" => matches!(&*text(value, "type"), "RuntimeDefault" | "Localhost"),
        "seLinuxOptions" => value.as_object().is_some_and(|options| options.keys().all(|key| key == "level")),
        "capabilities" => {
            items(value.get("add")).iter().all(|added| added == "NET_BIND_SERVICE")
                && value.get("drop").is_none_or(|dropped| items(Some(dropped)).contains(&"ALL".into()))
        }
        "sysctls" => items(Some(value)).iter().all(|it| SAFE_SYSCTLS.split(' ').any(|safe| safe == text(it, "name"))),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(settings: Value) -> Vec<String> {
        faults("p", &serde_json::from_value(settings).unwrap(), &["api"]).into_iter().map(|it| it.field).collect()
    }

    #[test]
    fn nothing_that_leaves_the_restricted_level_passes_in_either_context() {
        let both = [
            ("runAsUser", json!(0)),
            ("runAsNonRoot", json!(false)),
            ("seccompProfile", json!({"type": "Unconfined"})),
            ("appArmorProfile", json!({"type": "Unconfined"})),
            ("seLinuxOptions", json!({"type": "spc_t"})),
            ("windowsOptions", json!({"hostProcess": true})),
        ];
        let container = [
            ("privileged", json!(true)),
            ("allowPrivilegeEscalation", json!(true)),
            ("procMount", json!("Unmasked")),
            ("capabilities", json!({"add": ["NET_ADMIN"]})),
            ("capabilities", json!({"drop": []})),
        ];
        let pod = [("sysctls", json!([{"name": "net.core.rmem_max", "value": "1"}]))];
        for (context, own) in [("securityContext", &container[..]), ("podSecurityContext", &pod)] {
            for (name, value) in both.iter().chain(own) {
                assert_eq!(fields(json!({context: {*name: value}})), [format!("p.{context}.{name}")]);
            }
        }
    }

    #[test]
    fn neither_token_is_reachable_and_no_volume_leads_to_the_node() {
        let settings = json!({
            "extraEnv": [
                {"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}},
                {"name": "TUNNEL_TOKEN", "value": "x"},
                {"name": "COPY", "value": "$(TUNNEL_TOKEN)"},
                {"name": "API", "valueFrom": {"secretKeyRef": {"name": "api", "key": "k"}}},
            ],
            "extraVolumes": [
                {"name": "node", "hostPath": {"path": "/"}},
                {"name": "api", "secret": {"secretName": "api"}},
                {"name": CA_VOLUME, "emptyDir": {}},
            ],
            "extraVolumeMounts": [{"name": TABLE_VOLUME, "mountPath": "/table"}],
        });
        let expected =
            "extraEnv[1] extraEnv[2] extraEnv[3] extraVolumes[0] extraVolumes[1] extraVolumes[2] extraVolumeMounts[0]";
        assert_eq!(fields(settings), Vec::from_iter(expected.split(' ').map(|field| format!("p.{field}"))));
    }
}
