//! Listing records, and what a batch does to them.

use anyhow::{Context, Result, ensure};
use flaregate_operator::cloudflare::{Batch, Call, Deletion, DnsRecord};

use crate::scratch::{Scratch, refused};

const NO_SUCH_RECORD: i64 = 81044;
const NAME_TAKEN: [i64; 2] = [81053, 81054];
const TUNNEL_DOMAIN: &str = "00000000-0000-4000-8000-000000000000.cfargotunnel.com";

fn record(kind: &str, name: &str, content: &str) -> DnsRecord {
    let [kind, name, content] = [kind, name, content].map(str::to_owned);
    DnsRecord { id: String::new(), name, kind, content, ttl: 1, proxied: false, comment: None }
}

fn posting<'a>(records: impl IntoIterator<Item = &'a DnsRecord>) -> Batch<'a> {
    Batch { posts: records.into_iter().collect(), ..Batch::default() }
}

async fn create(scratch: &Scratch, record: DnsRecord) -> Result<DnsRecord> {
    scratch.write(posting([&record])).await?.pop().context("the answer lacks the new record")
}

pub async fn pages_add_up_to_the_whole_zone(scratch: &Scratch) -> Result<()> {
    let records: Vec<_> = (0..12).map(|n| record("TXT", &scratch.host(&format!("page{n}")), "text")).collect();
    let created = scratch.write(posting(&records)).await?;
    ensure!(created.len() == records.len(), "the answer has {} of the new records", created.len());
    let call = Call::get("dns_records", &["zones", &scratch.zone_id, "dns_records"]);
    for listed in [scratch.api.list(call, 5).await?, scratch.api.dns_records(&scratch.zone_id).await?] {
        let missing = created.iter().find(|new| !listed.iter().any(|found: &DnsRecord| found.id == new.id));
        ensure!(missing.is_none(), "a list lacks {missing:?}");
    }
    let (used, _) = scratch.api.record_usage(&scratch.zone_id).await?;
    ensure!(used >= created.len(), "the zone's usage counts only {used} records");
    Ok(())
}

pub async fn a_refused_batch_changes_nothing(scratch: &Scratch) -> Result<()> {
    let (part, host) = (scratch.name("atomic"), scratch.host("atomic"));
    create(scratch, record("A", &host, "203.0.113.7")).await?;
    let bystander = create(scratch, record("TXT", &host, "text")).await?;
    let before = scratch.records(&part).await?;
    let claim = record("TXT", &format!("_cfgate.{host}"), "claim");

    let clash = record("CNAME", &host, TUNNEL_DOMAIN);
    let batch = Batch { deletes: vec![Deletion { id: &bystander.id }], ..posting([&claim, &clash]) };
    refused("a CNAME beside an A record", scratch.write(batch).await, &NAME_TAKEN)?;
    let gone = hex::encode(rand::random::<[u8; 16]>());
    let batch = Batch { deletes: vec![Deletion { id: &gone }], ..posting([&claim]) };
    refused("deleting an unknown id", scratch.write(batch).await, &[NO_SUCH_RECORD])?;

    let after = scratch.records(&part).await?;
    ensure!(after == before, "{before:?} became {after:?}");
    Ok(())
}

pub async fn one_batch_frees_a_name_and_takes_it_with_another_type(scratch: &Scratch) -> Result<()> {
    let old = create(scratch, record("A", &scratch.host("retype"), "203.0.113.7")).await?;
    let new = record("CNAME", &old.name, TUNNEL_DOMAIN);
    scratch.write(Batch { deletes: vec![Deletion { id: &old.id }], ..posting([&new]) }).await?;
    let found = scratch.records(&old.name).await?;
    ensure!(matches!(&found[..], [only] if only.kind == "CNAME"), "the name has {found:?}");
    Ok(())
}

pub async fn markers_survive_and_values_are_only_respelt(scratch: &Scratch) -> Result<()> {
    let host = scratch.host("spelling");
    let owner = "cfgate/owner=11111111-1111-1111-1111-111111111111/22222222-2222-2222-2222-222222222222";
    let comment = Some(format!("{owner},op=Zm9v-mFy_w"));
    let claim = format!("heritage=cfgate,{owner},cfgate/resource=CloudflareDNS/edge/main");
    let wildcard = record("CNAME", &format!("*.{host}"), TUNNEL_DOMAIN);
    let sent = [
        DnsRecord { proxied: true, comment: comment.clone(), ..wildcard },
        record("TXT", &format!("_cfgate.*.{host}"), &claim),
        DnsRecord { ttl: 300, ..record("AAAA", &host, "2001:db8:0:0:0:0:0:1") },
    ];
    scratch.write(posting(&sent)).await?;

    let found = scratch.records(&host).await?;
    let read = |sent: &DnsRecord| {
        let same = found.iter().find(|found| found.kind == sent.kind && found.name == sent.name);
        same.with_context(|| format!("{} is not among {found:?}", sent.name))
    };
    let (cname, txt, address) = (read(&sent[0])?, read(&sent[1])?, read(&sent[2])?);
    let is_target = cname.content.trim_end_matches('.').eq_ignore_ascii_case(TUNNEL_DOMAIN);
    ensure!(is_target && cname.proxied && cname.ttl == 1 && cname.comment == comment, "{cname:?}");
    ensure!(txt.content.replace("\" \"", "").trim_matches('"') == claim, "{txt:?}");
    ensure!(address.content == "2001:db8::1" && address.ttl == 300, "{address:?}");
    Ok(())
}

pub async fn a_patch_keeps_the_id_and_what_it_leaves_out(scratch: &Scratch) -> Result<()> {
    let new = DnsRecord { comment: Some("kept".into()), ..record("A", &scratch.host("patch"), "203.0.113.7") };
    let expected = DnsRecord { content: "203.0.113.8".into(), ..create(scratch, new).await? };
    let patch = DnsRecord { comment: None, ..expected.clone() };
    scratch.write(Batch { patches: vec![&patch], ..Batch::default() }).await?;
    let found = scratch.records(&patch.name).await?;
    ensure!(found == [expected], "the name has {found:?}");
    Ok(())
}
