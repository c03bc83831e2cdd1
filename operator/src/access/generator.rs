//! Keeps a CloudflareAccessApplication for each route with `cfgate.io/access-policies`.
//!
//! That object does the rest, as one that a person wrote would. The route requires it from its first moment, and so
//! answers 503 until it is in place.

use std::time::Duration;

use flaregate_shared::api::{CloudflareAccessApplication, to_compact_json};
use flaregate_shared::model::login::{generated_key, is_generated};
use flaregate_shared::routing::Binding;
use flaregate_shared::{Key, Kind, Object};
use futures::future::BoxFuture;
use kube::ResourceExt;
use serde_json::json;

use crate::base::Failure;
use crate::cluster::Verb;
use crate::control::{Controller, Next, Pass, Summary};

/// For a snapshot that was behind.
const CATCH_UP: Duration = Duration::from_secs(1);

pub struct Generator;

enum Step {
    Create(CloudflareAccessApplication),
    Update(CloudflareAccessApplication),
    Delete(CloudflareAccessApplication),
}

impl Controller for Generator {
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>> {
        Box::pin(async move {
            let Some(step) = plan(&pass) else { return Ok(Next::OnChange) };
            let applied = apply(&pass, step).await;
            if let Err(failure) = &applied {
                pass.warn("LoginNotGenerated", &failure.message).await;
            }
            applied.map(|()| Next::OnChange)
        })
    }

    /// The application's own plan says what that comes to at Cloudflare.
    fn summarize(&self, pass: Pass) -> BoxFuture<'_, Result<Summary, Failure>> {
        let projected = plan(&pass).map(|step| match step {
            Step::Create(application) | Step::Update(application) => application,
            Step::Delete(mut application) => {
                application.metadata.deletion_timestamp = Some(pass.time());
                application
            }
        });
        if let Some(application) = projected {
            let mut snapshot = pass.context.cache.write();
            snapshot.remove(Kind::AccessApplication, &Key::of(&application.metadata));
            snapshot.insert(Object::AccessApplication(application.into()));
        }
        Box::pin(async { Ok(Summary::default()) })
    }
}

fn plan(pass: &Pass) -> Option<Step> {
    let snapshot = pass.context.cache.read();
    let (route, stored) =
        (snapshot.route_of(pass.kind, &pass.key), snapshot.application(&generated_key(pass.kind, &pass.key)));
    // Its removal brings another pass.
    if stored.is_some_and(|stored| stored.metadata.deletion_timestamp.is_some()) {
        return None;
    }
    let Some((route, login)) = route.and_then(|route| Some((route, route.login.as_ref()?))) else {
        // A slip in the annotation closes the route, and must not cost it its application too.
        let is_slip = route.is_some_and(|route| matches!(route.options.access_required, Some(Err(_))));
        let is_ours = |it: &CloudflareAccessApplication| {
            it.owner_references().iter().any(|owner| owner.kind == pass.kind.name() && *owner.name == *pass.key.name)
        };
        return stored.filter(|stored| !is_slip && is_ours(stored)).map(|stored| Step::Delete((**stored).clone()));
    };
    let mut wanted = login.application(route.kind, &route.key)?;
    // It does not block the route's deletion, for which the operator would need more rights on routes.
    let owner = json!({
        "apiVersion": snapshot.resource(pass.kind).api_version,
        "kind": pass.kind.name(),
        "name": route.key.name,
        "uid": route.metadata.uid,
        "controller": true,
    });
    wanted.metadata.owner_references = serde_json::from_value(json!([owner])).ok();
    let Some(stored) = stored else {
        wanted.metadata.finalizers = Kind::AccessApplication.finalizer().map(|name| vec![name.to_owned()]);
        return (!Binding::of(route, &snapshot).tunnels().is_empty()).then_some(Step::Create(wanted));
    };
    let is_current = is_generated(stored)
        && (&stored.spec.policy_refs, &stored.spec.public_paths)
            == (&wanted.spec.policy_refs, &wanted.spec.public_paths)
        && application_type(stored) == application_type(&wanted)
        && stored.metadata.owner_references == wanted.metadata.owner_references;
    (!is_current).then(|| {
        let mut updated = CloudflareAccessApplication { spec: wanted.spec, ..(**stored).clone() };
        updated.metadata.owner_references = wanted.metadata.owner_references;
        Step::Update(updated)
    })
}

/// Admission fills in the settings of one that has none.
fn application_type(application: &CloudflareAccessApplication) -> String {
    application.spec.application.clone().unwrap_or_default().application_type
}

async fn apply(pass: &Pass, step: Step) -> Result<(), Failure> {
    let cluster = &pass.context.cluster;
    let (key, verb) = match step {
        // The snapshot keeps a route that went with its CRD. Kubernetes would collect its application at once.
        Step::Create(_) if cluster.uninstalled_since(pass.kind).await?.is_some() => return Ok(()),
        Step::Create(application) => (Key::of(&application.metadata), Verb::Create(to_compact_json(&application))),
        Step::Update(application) => (Key::of(&application.metadata), Verb::Replace(to_compact_json(&application))),
        Step::Delete(application) => {
            (Key::of(&application.metadata), Verb::Delete { uid: application.uid(), version: None })
        }
    };
    match cluster.call(&Kind::AccessApplication.resource(), &key, verb).await {
        Err(error) if error.cause.is_about_the_object() => {
            pass.look_again(CATCH_UP);
            Ok(())
        }
        answer => Ok(answer.map(drop)?),
    }
}
