//! A CloudflareDNS in parsed form, and the record that each of its hostnames gets.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use super::{Content, routes_of, tunnel_reference};
use crate::api::{
    AUTO_TTL, CloudflareDns, CloudflareDnsSpec, DnsDefaults, ExplicitHostname, RecordType, given, is_usable_ttl,
};
use crate::finding::{OrReport, quoted};
use crate::model::hostname::LONGEST_HOSTNAME;
use crate::model::route::{Route, parse_hostname};
use crate::routing::Binding;
use crate::{Finding, Hostname, Rule, Snapshot};

const TUNNEL_TEMPLATE: &str = "{{ .TunnelDomain }}";
/// Stands for a target that is not known yet or is invalid, so that the entries can still be judged.
const UNKNOWN_TUNNEL: &str = "TUNNEL-ID.cfargotunnel.com";

#[derive(Clone, Debug, PartialEq)]
pub struct Zone {
    pub name: Hostname,
    pub id: Option<String>,
    pub proxied: Option<bool>,
}

/// A record with every setting inherited, as it is sent to Cloudflare.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub zone: Hostname,
    pub content: Content,
    pub proxied: bool,
    pub ttl: i32,
}

#[derive(Debug, Default, PartialEq)]
pub struct Wanted {
    /// A hostname that failed is still wanted, so it keeps whatever record it has.
    pub records: BTreeMap<Hostname, Result<Record, Finding>>,
    /// Explicit entries whose hostname is no DNS name, as written.
    pub unnamed: Vec<(String, Finding)>,
}

#[derive(Debug)]
pub struct Publication<'a> {
    dns: &'a CloudflareDns,
    pub zones: Vec<Zone>,
    /// In lower case.
    pub prefix: String,
    record_type: RecordType,
    target: Option<Content>,
    defaults: DnsDefaults,
}

impl<'a> Publication<'a> {
    /// Parses what concerns every record. With any such fault, nothing may be published.
    pub fn new(dns: &'a CloudflareDns, tunnel_domain: Option<&str>) -> Result<Self, Vec<Finding>> {
        let mut faults = Vec::new();
        let publication = Self::lenient(dns, tunnel_domain, &mut faults);
        if faults.is_empty() { Ok(publication) } else { Err(faults) }
    }

    /// Parses as much as is valid, for admission to go on and find the remaining faults.
    pub(crate) fn lenient(dns: &'a CloudflareDns, tunnel_domain: Option<&str>, faults: &mut Vec<Finding>) -> Self {
        let spec = &dns.spec;
        faults.extend(check_mode(spec).err());
        let (record_type, field, value) = match &spec.external_target {
            Some(target) => (target.record_type, "spec.externalTarget.value", target.value.as_str()),
            None => (RecordType::Cname, "spec.tunnelRef", tunnel_domain.unwrap_or(UNKNOWN_TUNNEL)),
        };
        let target = parse_content(record_type, value, field).or_report(faults);
        let zones = zones(spec, faults);
        let defaults = spec.defaults.unwrap_or_default();
        faults.extend(check_ttl(defaults.ttl, "spec.defaults.ttl").err());
        let prefix = txt_prefix(spec.txt_prefix()).or_report(faults).unwrap_or_default();
        Self { dns, zones, prefix, record_type, target, defaults }
    }

    /// What records point at unless their entry says otherwise.
    pub fn target(&self) -> Option<&Content> {
        self.target.as_ref()
    }

    /// The explicit entries, and the hostnames of routes that no entry lists.
    pub fn wanted(&self, snapshot: &Snapshot) -> Wanted {
        let mut wanted = self.explicit(&mut Vec::new());
        let tunnel = tunnel_reference(self.dns).map(|reference| reference.target);
        let mut discovered: BTreeMap<Hostname, (&Route, Result<Record, Finding>)> = BTreeMap::new();
        for route in routes_of(self.dns, snapshot) {
            for hostname in Binding::of(route, snapshot).accepted_hostnames(tunnel.as_ref()) {
                let Some(record) = self.route_record(route, hostname) else { continue };
                let (first, merged) = discovered.entry(hostname.clone()).or_insert_with(|| (route, record.clone()));
                match (&*merged, record) {
                    (Ok(earlier), Ok(record)) if *earlier != record => {
                        *merged = Err(Finding::new(
                            Rule::HostnameConflict,
                            "spec.source.gatewayRoutes",
                            format!(
                                "{} {} wants {hostname} as {earlier}, but {} as {record}",
                                first.kind, first.key, route.key
                            ),
                            "give both routes the same cfgate.io/ttl and cfgate.io/cloudflare-proxied",
                        ));
                    }
                    (Ok(_), Err(fault)) => *merged = Err(fault),
                    _ => {}
                }
            }
        }
        for (hostname, (_, record)) in discovered {
            wanted.records.entry(hostname).or_insert(record);
        }
        wanted
    }

    /// The records of the explicit entries. Each keeps its first fault; `faults` receives them all.
    pub(crate) fn explicit(&self, faults: &mut Vec<Finding>) -> Wanted {
        let mut wanted = Wanted::default();
        for (index, entry) in self.dns.spec.explicit().iter().enumerate() {
            let field = format!("spec.source.explicit[{index}]");
            let mut found = Vec::new();
            let hostname = parse_hostname(&entry.hostname, || format!("{field}.hostname")).or_report(&mut found);
            let record = self.explicit_record(entry, hostname.as_ref(), &field, &mut found);
            let outcome = found.first().cloned().map(Err).or(record.map(Ok));
            match (hostname.map(|name| wanted.records.entry(name)), outcome) {
                (None, Some(Err(fault))) => wanted.unnamed.push((entry.hostname.clone(), fault)),
                (Some(Entry::Vacant(slot)), Some(outcome)) => drop(slot.insert(outcome)),
                (Some(Entry::Occupied(mut slot)), Some(outcome)) => match (slot.get(), outcome) {
                    (Ok(earlier), Ok(record)) if *earlier != record => {
                        let problem = format!("{} is listed as {record} here, but as {earlier} before", slot.key());
                        let fault = Finding::new(Rule::HostnameConflict, field, problem, "keep one entry for it");
                        found.push(fault.clone());
                        *slot.get_mut() = Err(fault);
                    }
                    (Ok(_), Err(fault)) => *slot.get_mut() = Err(fault),
                    _ => {}
                },
                _ => {}
            }
            faults.append(&mut found);
        }
        wanted
    }

    fn explicit_record(
        &self,
        entry: &ExplicitHostname,
        hostname: Option<&Hostname>,
        field: &str,
        faults: &mut Vec<Finding>,
    ) -> Option<Record> {
        faults.extend(entry.ttl.and_then(|ttl| check_ttl(ttl, &format!("{field}.ttl")).err()));
        let content = match given(&entry.target) {
            Some(target) => self.explicit_target(target, &format!("{field}.target")).or_report(faults),
            None => self.target.clone(),
        };
        let field = format!("{field}.hostname");
        let zone = self.zone_for(hostname?, &field).or_report(faults)?;
        self.record(hostname?, zone, content?, (entry.proxied, entry.ttl), &field).or_report(faults)
    }

    fn explicit_target(&self, written: &str, field: &str) -> Result<Content, Finding> {
        if !written.contains("{{") && !written.contains("}}") {
            return parse_content(self.record_type, written, field);
        }
        let variable = written.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).map(str::trim);
        let (problem, fix) = match (variable, &self.target) {
            (Some(".TunnelDomain"), Some(tunnel)) if self.dns.spec.tunnel_ref.is_some() => return Ok(tunnel.clone()),
            (Some(".TunnelDomain"), _) => {
                ("needs a tunnel, and spec.tunnelRef is not set", "remove it to use externalTarget".to_owned())
            }
            _ => ("is no known template", format!("write exactly \"{TUNNEL_TEMPLATE}\", or a plain target")),
        };
        Err(Finding::new(Rule::TargetTemplate, field, format!("{} {problem}", quoted(written)), fix))
    }

    /// The record for one hostname of a route. None only while the object's own target is invalid.
    pub(crate) fn route_record(&self, route: &Route, hostname: &Hostname) -> Option<Result<Record, Finding>> {
        let target = self.target.clone()?;
        let field = "spec.source.gatewayRoutes";
        let blame = |fault: &Finding| Finding {
            field: format!("{} {} {}", route.kind, route.key, fault.field),
            ..fault.clone()
        };
        let settings = route
            .options
            .proxied
            .as_ref()
            .and_then(|proxied| Ok((*proxied, *route.options.ttl.as_ref()?)))
            .map_err(blame);
        Some(
            settings
                .and_then(|settings| self.record(hostname, self.zone_for(hostname, field)?, target, settings, field)),
        )
    }

    fn zone_for(&self, hostname: &Hostname, field: &str) -> Result<&Zone, Finding> {
        zone_of(&self.zones, hostname).ok_or_else(|| {
            let names: Vec<&str> = self.zones.iter().map(|zone| zone.name.as_str()).collect();
            let problem = format!("{hostname} is in none of the listed zones ({})", names.join(", "));
            Finding::new(
                Rule::HostnameOutsideZones,
                field,
                problem,
                "write the full name, or add its zone to spec.zones",
            )
            .about(hostname.as_str())
        })
    }

    fn record(
        &self,
        hostname: &Hostname,
        zone: &Zone,
        content: Content,
        (proxied, ttl): (Option<bool>, Option<i32>),
        field: &str,
    ) -> Result<Record, Finding> {
        if matches!(&content, Content::Cname(target) if target == hostname) {
            let problem = format!("the CNAME {hostname} would point at itself");
            return Err(Finding::new(Rule::RecordValue, field, problem, "give it another target"));
        }
        if self.dns.spec.creates_txt_records()
            && self.prefix.len() + ".".len() + hostname.as_str().len() > LONGEST_HOSTNAME
        {
            let problem =
                format!("the ownership record {}.{hostname} is longer than {LONGEST_HOSTNAME} characters", self.prefix);
            return Err(Finding::new(Rule::DnsName, field, problem, "use a shorter hostname"));
        }
        let proxied = proxied.or(zone.proxied).unwrap_or(self.defaults.proxied);
        // Cloudflare stores every proxied record as automatic, so any other TTL would be rewritten for ever.
        let ttl = if proxied { AUTO_TTL } else { ttl.unwrap_or(self.defaults.ttl) };
        Ok(Record { zone: zone.name.clone(), content, proxied, ttl })
    }
}

impl Record {
    /// What a route's annotations can change, in words.
    pub fn settings(&self) -> String {
        if self.proxied { "proxied".to_owned() } else { format!("not proxied, TTL {}", self.ttl) }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.content.record_type(), self.content, self.settings())
    }
}

/// The most specific zone that contains `hostname`.
pub fn zone_of<'a>(zones: &'a [Zone], hostname: &Hostname) -> Option<&'a Zone> {
    let containing = zones.iter().filter_map(|zone| Some((hostname.depth_in(&zone.name)?, zone)));
    containing.min_by_key(|(depth, _)| *depth).map(|(_, zone)| zone)
}

/// The valid zones of a spec, each once.
pub fn zones(spec: &CloudflareDnsSpec, faults: &mut Vec<Finding>) -> Vec<Zone> {
    let mut zones: Vec<Zone> = Vec::new();
    for (index, zone) in spec.zones.iter().enumerate() {
        let field = format!("spec.zones[{index}].name");
        match Hostname::exact(&zone.name) {
            Err(why) => {
                let problem = format!("{} is no zone name: {why}", quoted(&zone.name));
                faults.push(Finding::new(Rule::DnsName, field, problem, "write a name such as example.com"));
            }
            Ok(name) if zones.iter().any(|earlier| earlier.name == name) => {
                let problem = format!("the zone {name} is listed twice");
                faults.push(Finding::new(Rule::DuplicateZone, field, problem, "keep one entry for it"));
            }
            Ok(name) => {
                let id = given(&zone.id).map(|id| id.trim().to_ascii_lowercase());
                zones.push(Zone { name, id, proxied: zone.proxied });
            }
        }
    }
    zones
}

/// A TXT prefix in the form in which it starts a record's name.
pub fn txt_prefix(written: &str) -> Result<String, Finding> {
    // Parsed as the start of a name, since a prefix alone may be all digits.
    let name = Hostname::exact(&format!("{}.x", written.trim().strip_suffix('.').unwrap_or(written.trim())));
    name.map(|name| name.as_str().strip_suffix(".x").unwrap_or_default().to_owned()).map_err(|why| {
        let problem = format!("{} cannot start a DNS name: {why}", quoted(written));
        Finding::new(Rule::DnsName, "spec.ownership.txtRecord.prefix", problem, "write a label such as _cfgate")
    })
}

fn check_mode(spec: &CloudflareDnsSpec) -> Result<(), Finding> {
    let (field, problem, fix) = match (&spec.tunnel_ref, &spec.external_target, &spec.cloudflare) {
        (Some(_), Some(_), _) => (
            "spec.externalTarget",
            "it is set together with spec.tunnelRef",
            "keep exactly one of tunnelRef and externalTarget",
        ),
        (None, None, _) => (
            "spec.tunnelRef",
            "neither it nor spec.externalTarget is set, so records have nothing to point at",
            "set exactly one of tunnelRef and externalTarget",
        ),
        (None, Some(_), None) => (
            "spec.cloudflare",
            "it is missing, and with spec.externalTarget there is no tunnel to take credentials from",
            "set cloudflare.secretRef to a Secret with an API token",
        ),
        _ => return Ok(()),
    };
    Err(Finding::new(Rule::DnsTarget, field, problem, fix))
}

fn parse_content(record_type: RecordType, value: &str, field: &str) -> Result<Content, Finding> {
    Content::parse(record_type, value).map_err(|why| {
        let fitting = [RecordType::A, RecordType::Aaaa, RecordType::Cname].into_iter();
        let fix = match fitting.into_iter().find(|other| Content::parse(*other, value).is_ok()) {
            Some(other) => format!("correct the value, or use an externalTarget of type {other}"),
            None => "correct the value".to_owned(),
        };
        let problem = format!("{} is {why}, which a record of type {record_type} needs", quoted(value));
        Finding::new(Rule::RecordValue, field, problem, fix)
    })
}

fn check_ttl(ttl: i32, field: &str) -> Result<(), Finding> {
    is_usable_ttl(ttl).then_some(()).ok_or_else(|| {
        let problem = format!("Cloudflare takes no TTL of {ttl} seconds");
        Finding::new(Rule::Ttl, field, problem, "use 1 for automatic, or 60 to 86400")
    })
}
