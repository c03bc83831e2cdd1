//! `flaregate-operator plan`: what each controller's planner would do at Cloudflare now.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use flaregate_shared::api::{CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel};
use flaregate_shared::model::annotations;
use flaregate_shared::routing::Document;
use flaregate_shared::{Key, Object};
use serde_json::{Value, json};

use super::report::{Outlook, Report, Section};
use super::{Format, overlay, planes};
use crate::access::{self, Action, Change};
use crate::cli::Cli;
use crate::cloudflare::DnsRecord;
use crate::control::{Context, Failure, Managed, Pass};
use crate::planes::{Preview, owner_of};
use crate::tunnel::{Remote, configuration, identity};
use crate::{dns, tunnel};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Plan as if these manifests were applied: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,

    /// Namespace of the manifests that name none
    #[arg(short, long, default_value = "default")]
    pub namespace: String,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

pub async fn run(cli: &Cli, args: &Args) -> anyhow::Result<ExitCode> {
    let context = super::context(cli, overlay::read(&args.files, &args.namespace)?).await?;
    let mut report = Report::default();
    // Tunnels come first: records and documents depend on which tunnel each object gets.
    let mut tunnels = outlooks(&context, tunnel_itself).await;
    for ((_, outlook), (_, document)) in tunnels.iter_mut().zip(outlooks(&context, tunnel_document).await) {
        if outlook.error.is_none() && outlook.problems.is_empty() {
            outlook.changes.extend(document.changes);
            (outlook.problems, outlook.error) = (document.problems, document.error);
        }
    }
    report.add::<CloudflareTunnel>(tunnels);
    report.objects.extend(plane_documents(&context).await);
    report.add::<CloudflareDns>(outlooks(&context, records).await);
    report.add::<CloudflareAccessPolicy>(outlooks(&context, policy).await);
    report.add::<CloudflareAccessApplication>(outlooks(&context, application).await);

    match args.output {
        Format::Text => writeln!(std::io::stdout(), "{report}")?,
        Format::Json => writeln!(std::io::stdout(), "{:#}", json!(report))?,
    }
    let is_complete = report.objects.iter().all(|section| section.outlook.error.is_none());
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Report {
    fn add<K: Managed>(&mut self, outlooks: Vec<(Key, Outlook)>) {
        let eventful = outlooks.into_iter().filter(|(_, outlook)| !outlook.is_empty());
        self.objects.extend(eventful.map(|(key, outlook)| Section {
            kind: K::KIND.name(),
            name: key.to_string(),
            outlook,
        }));
    }
}

async fn outlooks<K: Managed>(
    context: &Context,
    preview: impl AsyncFn(&Pass<'_, K>) -> Result<Outlook, Failure>,
) -> Vec<(Key, Outlook)> {
    let objects: Vec<Arc<K>> =
        context.cache.read().all(K::KIND).filter_map(|(_, object)| K::from_object(object).cloned()).collect();
    let mut outlooks = Vec::new();
    for object in objects {
        let pass = Pass::new(context, object);
        let metadata = pass.object.meta();
        let outlook = match annotations::orphans(metadata) {
            Ok(true) if metadata.deletion_timestamp.is_some() => Ok(Outlook::default()),
            Err(misspelt) if metadata.deletion_timestamp.is_some() => Err(misspelt.into()),
            _ => preview(&pass).await,
        };
        outlooks.push((
            pass.key,
            outlook.unwrap_or_else(|failure| Outlook { error: Some(failure.message), ..Outlook::default() }),
        ));
    }
    outlooks
}

fn change(action: Action, kind: &'static str, name: &str, id: Option<&str>) -> Change {
    Change {
        action,
        kind,
        name: name.to_owned(),
        id: id.map(str::to_owned),
        before: None,
        after: None,
        needs_withdrawal: false,
    }
}

/// Also gives the object, in the snapshot, the status that its pass would, for the plans that follow.
async fn tunnel_itself(pass: &Pass<'_, CloudflareTunnel>) -> Result<Outlook, Failure> {
    let mut outlook = Outlook::default();
    if pass.object.metadata.deletion_timestamp.is_some() {
        let doomed = tunnel::cleanup::preview(pass).await?;
        outlook.changes.extend(doomed.map(|found| change(Action::Delete, "tunnel", &found.name, Some(&found.id))));
        return Ok(outlook);
    }
    let session = tunnel::connect(pass).await?;
    let id = match identity::preview(pass, &session).await? {
        identity::Plan::Keep(found) | identity::Plan::Recover(found) => Some(found.id),
        identity::Plan::Adopt(found) => {
            let adoption = change(Action::Update, "tunnel", &found.name, Some(&found.id));
            outlook.changes.push(Change { after: Some(json!({"adoptedBy": pass.key.to_string()})), ..adoption });
            Some(found.id)
        }
        identity::Plan::Create => {
            outlook.changes.push(change(Action::Create, "tunnel", &pass.object.spec.tunnel.name, None));
            None
        }
        identity::Plan::Refuse(refusal) => {
            outlook.problems.push(refusal.explain(pass, &session.account_id).message);
            return Ok(outlook);
        }
    };
    let mut projected = (*pass.object).clone();
    let status = projected.status.get_or_insert_default();
    (status.tunnel_domain, status.tunnel_id, status.account_id) =
        (id.as_deref().map(identity::domain), id, Some(session.account_id));
    pass.context.cache.write().insert(Object::Tunnel(Arc::new(projected)));
    Ok(outlook)
}

async fn tunnel_document(pass: &Pass<'_, CloudflareTunnel>) -> Result<Outlook, Failure> {
    if pass.object.metadata.deletion_timestamp.is_some() {
        return Ok(Outlook::default());
    }
    let session = tunnel::connect(pass).await?;
    let id = pass.object.tunnel_id();
    let remote = Remote { api: session.api, account: session.account_id, id: id.unwrap_or_default().to_owned() };
    let preview = configuration::preview(pass, &remote, pass.object.spec.ca_pool().is_some()).await?;

    let denials = preview
        .verdicts
        .denials()
        .map(|((route, host), why)| format!("HTTPRoute {route} answers 503 on {host}: {why}"));
    let overload =
        preview.after.excess.iter().map(|excess| format!("the whole tunnel answers 503, because it needs {excess}"));
    let written = document_change(&pass.object.spec.tunnel.name, id, &preview.before, &preview.after.document);
    Ok(Outlook { changes: Vec::from_iter(written), problems: overload.chain(denials).collect(), error: None })
}

fn document_change(name: &str, id: Option<&str>, before: &Value, after: &Document) -> Option<Change> {
    let action = if before.is_null() { Action::Create } else { Action::Update };
    (!configuration::is_same(before, after)).then(|| Change {
        before: configuration::managed(before).filter(|_| action == Action::Update),
        after: Some(json!(after)),
        ..change(action, "configuration", name, id)
    })
}

/// All that a shared or a dedicated plane writes at Cloudflare is the one rule that leads to its proxy.
async fn plane_documents(context: &Context) -> Vec<Section> {
    let all = planes::all(&context.cache.read());
    let mut sections = Vec::new();
    for (plane, (kind, key)) in all.iter().filter_map(|plane| Some((plane, owner_of(plane)?))) {
        let mut outlook = Outlook::default();
        match planes::preview(context, plane).await {
            Ok(found) => outlook.changes.extend(found.and_then(|Preview { remote, document }| {
                document_change(&remote.id, Some(&remote.id), &document, &Document::proxied([]))
            })),
            Err(failure) if failure.reason.is_some() => outlook.problems.push(failure.message),
            Err(failure) => outlook.error = Some(failure.message),
        }
        sections.extend((!outlook.is_empty()).then(|| Section { kind: kind.name(), name: key.to_string(), outlook }));
    }
    sections
}

async fn records(pass: &Pass<'_, CloudflareDns>) -> Result<Outlook, Failure> {
    let plan = dns::preview(pass).await?;
    let settings = |record: &DnsRecord| -> Value {
        json!({"content": record.content, "proxied": record.proxied, "ttl": record.ttl, "comment": record.comment})
    };
    let changes = plan.items.iter().flat_map(dns::Item::edits).map(|edit| {
        let (action, record) = match edit {
            dns::Edit::Create { after } => (Action::Create, after),
            dns::Edit::Update { before, .. } => (Action::Update, before),
            dns::Edit::Delete { before } => (Action::Delete, before),
        };
        let name = format!("{} {}", record.kind, record.name);
        let id = edit.before().map(|before| before.id.as_str());
        Change {
            before: edit.before().map(settings),
            after: edit.after().map(settings),
            ..change(action, "record", &name, id)
        }
    });
    let stuck = plan.items.iter().filter(|item| item.change.is_none());
    let problems = stuck.filter_map(|item| Some(format!("{}: {}", item.hostname, item.error()?)));
    Ok(Outlook { changes: changes.collect(), problems: problems.collect(), error: None })
}

async fn policy(pass: &Pass<'_, CloudflareAccessPolicy>) -> Result<Outlook, Failure> {
    let plan = access::policy::preview(pass).await?;
    let problems = plan.tokens.iter().filter_map(|token| Some(token.fault.as_ref()?.message.clone()));
    Ok(Outlook { changes: plan.changes(), problems: problems.collect(), error: None })
}

async fn application(pass: &Pass<'_, CloudflareAccessApplication>) -> Result<Outlook, Failure> {
    let plan = access::application::preview(pass).await?;
    Ok(Outlook {
        changes: plan.changes(),
        problems: plan.refusals().map(|refusal| refusal.message.clone()).collect(),
        error: None,
    })
}
