//! The login that a route's annotations ask for, and the application that the operator generates for it.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use ring::digest::{SHA256, digest};

use super::annotations::{self, ACCESS_POLICIES, ACCESS_POLICY, ACCESS_REQUIRED, Annotation, PUBLIC_PATHS, field_of};
use crate::api::{
    ApplicationSettings, BROWSER_SSH, CloudflareAccessApplication, CloudflareAccessApplicationSpec, PolicyRef,
    TargetKind, TargetRef,
};
use crate::finding::quoted;
use crate::{Finding, Key, Kind, Rule};

/// Of policies, and of public paths. An application's schema takes no more.
const MOST_ITEMS: usize = 16;
const LONGEST_PUBLIC_PATH: usize = 255;
const LONGEST_STEM: usize = 200;

/// What `cfgate.io/access-policies` and `cfgate.io/public-paths` say.
#[derive(Debug)]
pub struct Login {
    pub policies: Vec<Key>,
    /// With a fault in one path, none is opened.
    pub public_paths: Result<Vec<String>, Finding>,
    /// From `cfgate.io/browser-ssh`.
    pub is_browser_ssh: bool,
}

/// The application that must protect a route, and the login from which it is generated, if it is. Whatever looks like a
/// wish for a login, and is none, is an error that still demands protection.
pub(super) fn requirement(kind: Kind, metadata: &ObjectMeta) -> (Option<Result<Key, Finding>>, Option<Login>) {
    let fault = |annotation: Annotation, problem: &str, fix: &str| {
        (Some(Err(Finding::new(Rule::AnnotationValue, annotation.field(), problem, fix))), None)
    };
    let named = ACCESS_REQUIRED.qualified_reference(metadata).transpose();
    // An empty value counts here, since it is what a template leaves of a setting that nobody filled in.
    let has_policies = metadata.annotations.as_ref().is_some_and(|all| all.contains_key(ACCESS_POLICIES.key));
    match (near_miss(metadata), named, has_policies) {
        (Some(finding), ..) => (Some(Err(finding)), None),
        (_, Some(_), true) => {
            fault(ACCESS_POLICIES, "it is set together with cfgate.io/access-required", "keep one of the two")
        }
        (_, None, false) if PUBLIC_PATHS.get(metadata).is_some() => fault(
            PUBLIC_PATHS,
            "it makes exceptions to a login, and the route asks for none",
            "add cfgate.io/access-policies, or remove it",
        ),
        (_, named, false) => (named, None),
        (_, None, true) => match policies(metadata) {
            Ok(policies) => {
                let public_paths = public_paths(PUBLIC_PATHS.items(metadata), |_| PUBLIC_PATHS.field());
                (
                    Some(Ok(generated_key(kind, &Key::of(metadata)))),
                    Some(Login { policies, public_paths, is_browser_ssh: false }),
                )
            }
            Err(problem) => fault(ACCESS_POLICIES, &problem, "list policies as name or namespace/name, with commas"),
        },
    }
}

fn policies(metadata: &ObjectMeta) -> Result<Vec<Key>, String> {
    let mut policies = Vec::new();
    for item in ACCESS_POLICIES.items(metadata).take(MOST_ITEMS + 1) {
        let policy =
            annotations::resolved(metadata, item).ok_or_else(|| format!("{} names no policy", quoted(item)))?;
        if policies.contains(&policy) {
            return Err(format!("it lists {policy} twice"));
        }
        policies.push(policy);
    }
    match policies.len() {
        0 => Err("it is empty".to_owned()),
        1..=MOST_ITEMS => Ok(policies),
        _ => Err(format!("it lists more than {MOST_ITEMS} policies")),
    }
}

/// The first annotation or label that is nearly one of the annotations that protect.
pub(crate) fn near_miss(metadata: &ObjectMeta) -> Option<Finding> {
    let annotations = metadata.annotations.iter().flatten().map(|(key, _)| (key, false));
    let mut keys = annotations.chain(metadata.labels.iter().flatten().map(|(key, _)| (key, true)));
    keys.find_map(|(key, is_label)| {
        let meant = meant_by(key)?;
        let (field, problem) = match is_label {
            true => (format!("metadata.labels[{key}]"), "a label protects nothing"),
            false if *key == meant.key || *key == ACCESS_POLICY.key => return None,
            false => (field_of(key), "it is unknown, and so protects nothing"),
        };
        Some(Finding::new(Rule::ProtectionMisspelt, field, problem, format!("write the annotation {}", meant.key)))
    })
}

/// Nothing else is read from a stored route's labels, and they would be a fifth of its size.
pub(crate) fn keep_only_near_misses(labels: &mut Option<BTreeMap<String, String>>) {
    labels.take_if(|labels| {
        labels.retain(|key, _| meant_by(key).is_some());
        labels.is_empty()
    });
}

fn meant_by(key: &str) -> Option<Annotation> {
    [ACCESS_REQUIRED, ACCESS_POLICIES].into_iter().find(|known| resembles(key, known.key))
}

/// Another tool's prefix makes a key that tool's, however like ours its name is.
fn resembles(key: &str, known: &str) -> bool {
    let (key, is_near) = (key.to_ascii_lowercase(), |a: &str, b: &str, most| strsim::damerau_levenshtein(a, b) <= most);
    let (prefix, name) = key.split_once('/').unwrap_or(("cfgate.io", &key));
    let own_name = known.trim_start_matches(annotations::PREFIX);
    name.len().abs_diff(own_name.len()) <= 2
        && is_near(name, own_name, 2)
        && (prefix.contains("cfgate") || prefix.contains("flaregate") || is_near(prefix, "cfgate.io", 2))
        || key.len().abs_diff(known.len()) <= 1 && is_near(&key, known, 1)
}

/// Prefixes of whole segments, sorted, and without a final slash. `field` names the one at a position.
pub fn public_paths<'a>(
    written: impl Iterator<Item = &'a str>,
    field: impl Fn(usize) -> String,
) -> Result<Vec<String>, Finding> {
    let mut paths = Vec::new();
    for (index, text) in written.enumerate() {
        let path = text.trim().trim_end_matches('/');
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~:@+=".contains(c);
        let why = if index == MOST_ITEMS {
            format!("is one more than the {MOST_ITEMS} that are allowed")
        } else if path.is_empty() {
            "would open the whole host".to_owned()
        } else if !path.starts_with('/') || path.split('/').skip(1).any(|segment| matches!(segment, "" | "." | "..")) {
            "does not start with \"/\", or has an empty or a dot segment".to_owned()
        } else if !path.chars().all(is_plain) || path.len() > LONGEST_PUBLIC_PATH {
            format!("has a character other than letters, digits and /-._~:@+=, or more than {LONGEST_PUBLIC_PATH}")
        } else {
            paths.push(path.to_owned());
            continue;
        };
        let fix = "write a plain prefix such as /hooks, which also opens all that is below it";
        return Err(Finding::new(Rule::PublicPath, field(index), format!("the path {} {why}", quoted(text)), fix));
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// The hash keeps it apart from the names that people choose.
pub fn generated_key(kind: Kind, route: &Key) -> Key {
    let hash = hex::encode(digest(&SHA256, format!("{kind}/{}", route.name).as_bytes()));
    let stem = route.name.get(..LONGEST_STEM).unwrap_or(&route.name).trim_end_matches(['-', '.']);
    route.resolve(None, &format!("{stem}-access-{}", hash.get(..8).unwrap_or_default()))
}

impl Login {
    /// The application for `route`. None if no application can target its kind.
    pub fn application(&self, kind: Kind, route: &Key) -> Option<CloudflareAccessApplication> {
        let policy_refs = self.policies.iter().map(|policy| PolicyRef {
            name: policy.name.to_string(),
            namespace: policy.namespace.to_string(),
            precedence: None,
        });
        let spec = CloudflareAccessApplicationSpec {
            target_ref: Some(target(kind, &route.name)?),
            application: self.is_browser_ssh.then(browser_ssh),
            policy_refs: policy_refs.collect(),
            public_paths: self.public_paths.clone().unwrap_or_default(),
            ..CloudflareAccessApplicationSpec::default()
        };
        let mut application = CloudflareAccessApplication::new(&generated_key(kind, route).name, spec);
        application.metadata.namespace = Some(route.namespace.to_string());
        Some(application)
    }
}

/// Whether an application asks for no more than an annotation on its route could. It then acts with that route's grants
/// and its tunnel's credentials, whoever wrote it.
pub fn is_generated(application: &CloudflareAccessApplication) -> bool {
    let (key, spec) = (Key::of(&application.metadata), &application.spec);
    spec.target_ref.as_ref().is_some_and(|written| {
        key.name.contains("-access-")
            && Some(written) == target(written.kind.into(), &written.name).as_ref()
            && key == generated_key(written.kind.into(), &key.resolve(None, &written.name))
    }) && spec.target_refs.is_empty()
        && spec.cloudflare_ref.is_none()
        && spec.application.as_ref().is_none_or(|it| *it == ApplicationSettings::default() || *it == browser_ssh())
}

fn browser_ssh() -> ApplicationSettings {
    ApplicationSettings { application_type: BROWSER_SSH.to_owned(), ..ApplicationSettings::default() }
}

fn target(kind: Kind, route: &str) -> Option<TargetRef> {
    let (group, name) = (kind.group().to_owned(), route.to_owned());
    Some(TargetRef { group, kind: target_kind(kind)?, name, namespace: None, section_name: None })
}

/// How an application names a kind of route. None for one that cannot have a login.
pub fn target_kind(kind: Kind) -> Option<TargetKind> {
    const OF_ROUTES: [(Kind, Option<TargetKind>); Kind::ROUTES.len()] = [
        (Kind::HttpRoute, Some(TargetKind::HttpRoute)),
        (Kind::GrpcRoute, None),
        (Kind::TcpRoute, Some(TargetKind::TcpRoute)),
        (Kind::Ingress, Some(TargetKind::Ingress)),
    ];
    OF_ROUTES.into_iter().find(|(route, _)| *route == kind)?.1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::labels::is_object_name;

    fn asked(metadata: Value) -> (Option<Result<Key, Finding>>, Option<Login>) {
        let metadata = ObjectMeta { namespace: Some("team".into()), ..serde_json::from_value(metadata).unwrap() };
        requirement(Kind::HttpRoute, &metadata)
    }

    #[test]
    fn a_list_may_be_typed_with_spaces_line_breaks_and_a_final_comma() {
        let annotations = json!({ACCESS_POLICIES.key: " infra/staff,\r\n own ,", PUBLIC_PATHS.key: "/z/, /hooks\n"});
        let login = asked(json!({"annotations": annotations})).1.unwrap();
        assert_eq!(login.policies, [Key::new("infra", "staff"), Key::new("team", "own")]);
        assert_eq!(login.public_paths.unwrap(), ["/hooks", "/z"]);
    }

    #[test]
    fn whatever_looks_like_a_wish_for_a_login_closes_the_route_and_other_tools_keys_do_not() {
        let is_closed = |metadata| matches!(asked(metadata).0, Some(Err(_)));
        for key in [
            "cfgate.io/acces-required",
            "cfgate.io/accessRequired",
            "CFGATE.IO/access-policies",
            "cfgate.io/access-policys",
            "cfgate.com/access_policies",
            "flaregate.io/access-policies",
            "cfgate.io.access-required",
            "access-required",
            PUBLIC_PATHS.key,
        ] {
            assert!(is_closed(json!({"annotations": {key: "a/b"}})), "{key}");
        }
        assert!(is_closed(json!({"labels": {ACCESS_POLICIES.key: "staff"}})));
        for value in ["", " , ", "a b", "a/b/c", "a,a", "Staff"] {
            assert!(is_closed(json!({"annotations": {ACCESS_POLICIES.key: value}})), "{value}");
        }
        assert!(is_closed(json!({"annotations": {ACCESS_POLICIES.key: "a", ACCESS_REQUIRED.key: "a/b"}})));
        for key in [ACCESS_POLICY.key, "example.com/access-required", "cfgate.io/dns-sync", "access"] {
            assert_eq!(asked(json!({"annotations": {key: "a/b"}})).0, None, "{key}");
        }
    }

    #[test]
    fn a_public_path_is_a_plain_prefix_short_of_the_whole_host() {
        for path in ["/", "", "hooks", "/a//b", "/a/..", "/./a", "/a/*", "/a%2f", "/a?b", "/a b", "/a\\b", "/a;b", "/é"]
        {
            assert!(public_paths([path].into_iter(), |_| String::new()).is_err(), "{path}");
        }
        assert!(public_paths(["/.well-known/acme-challenge"; 16].into_iter(), |_| String::new()).is_ok());
        assert!(public_paths(["/a"; 17].into_iter(), |_| String::new()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_route_gets_an_application_of_its_own_that_is_recognised(name in "[a-z]([.-]?[a-z]){0,125}") {
            let login = Login { policies: vec![Key::new("infra", "staff")], public_paths: Ok(Vec::new()), is_browser_ssh: false };
            let [mut own, other] = [&name, &format!("{name}x")].map(|name| login.application(Kind::HttpRoute, &Key::new("team", name)).unwrap());
            prop_assert!(is_object_name(own.metadata.name.as_deref().unwrap()) && is_generated(&own));
            prop_assert_ne!(&own.metadata.name, &other.metadata.name);
            own.spec.target_ref = other.spec.target_ref;
            prop_assert!(!is_generated(&own));
        }
    }
}
