//! The conditions under which a rule takes a request. A gRPC method becomes a path here, and keeps its own precedence.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::http::ValueMatch;
use super::kind::RouteProtocol;
use super::path::{InvalidPath, PathMatch};
use super::re2;
use crate::finding::{OrReport, quoted};
use crate::{Finding, Rule};

#[derive(Debug)]
pub struct Match {
    /// None if the path is invalid, which makes the rule unusable.
    pub path: Option<PathMatch>,
    /// The path's value as it was written.
    pub written: String,
    pub method: Option<String>,
    /// Names in lower case.
    pub headers: Vec<(String, ValueMatch)>,
    pub query: Vec<(String, ValueMatch)>,
    /// The lengths of the gRPC service and method, if either is given.
    grpc: Option<(usize, usize)>,
    /// What its path's expression takes in cloudflared. This and the next are worked out once, away from any lock.
    pub(crate) bytes_in_go: usize,
    /// What each of its [patterns](Self::patterns) costs the proxy.
    costs: Vec<usize>,
    tier: Tier,
}

/// Within one hostname, every match of one tier is tried before any of the next.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Tier {
    Closure,
    Own,
    /// Of an Ingress's rule without a host.
    AnyHost,
    /// Of an Ingress's default backend.
    Default,
    Remainder,
}

/// Less takes a request first.
pub(crate) type Rank = (Tier, u8, Reverse<[usize; 5]>);

/// The fields that a later Gateway API has added.
type Unknown = BTreeMap<String, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MatchSpec {
    path: Option<PathSpec>,
    method: Option<MethodSpec>,
    headers: Option<Vec<ValueSpec>>,
    query_params: Option<Vec<ValueSpec>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
struct PathSpec {
    r#type: Option<String>,
    value: Option<String>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum MethodSpec {
    Http(String),
    Grpc(GrpcSpec),
    Other(IgnoredAny),
}

#[derive(Deserialize)]
struct GrpcSpec {
    r#type: Option<String>,
    service: Option<String>,
    method: Option<String>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
struct ValueSpec {
    r#type: Option<String>,
    name: String,
    /// A later type of match may have none.
    #[serde(default)]
    value: String,
    #[serde(flatten)]
    unknown: Unknown,
}

impl MatchSpec {
    /// The first field that a match of this protocol does not have, as far as we know.
    fn unknown_field(&self, protocol: RouteProtocol) -> Option<String> {
        let first =
            |parent: &str, unknown: &Unknown| Some(format!("{parent}{}", unknown.keys().next()?.escape_debug()));
        let in_list = |name: &str, list: &Option<Vec<ValueSpec>>| {
            list.iter()
                .flatten()
                .enumerate()
                .find_map(|(index, item)| first(&format!("{name}[{index}]."), &item.unknown))
        };
        let misplaced = match (protocol, &self.method) {
            (RouteProtocol::Http | RouteProtocol::Tcp, None | Some(MethodSpec::Http(_))) => None,
            (RouteProtocol::Grpc, _) if self.path.is_some() => Some("path".to_owned()),
            (RouteProtocol::Grpc, _) if self.query_params.is_some() => Some("queryParams".to_owned()),
            (RouteProtocol::Grpc, None) => None,
            (RouteProtocol::Grpc, Some(MethodSpec::Grpc(grpc))) => first("method.", &grpc.unknown),
            (_, Some(_)) => Some("method".to_owned()),
        };
        let in_path = self.path.as_ref().and_then(|path| first("path.", &path.unknown));
        let in_lists = in_list("headers", &self.headers).or_else(|| in_list("queryParams", &self.query_params));
        first("", &self.unknown).or(misplaced).or(in_path).or(in_lists)
    }
}

impl Match {
    /// It takes every request, ahead of every prefix.
    pub(crate) const EVERYTHING: Self = Self {
        path: None,
        written: String::new(),
        method: None,
        headers: Vec::new(),
        query: Vec::new(),
        grpc: None,
        bytes_in_go: 0,
        costs: Vec::new(),
        tier: Tier::Own,
    };

    /// The same requests, ahead of every other match. It closes a hostname for matches that are too many to keep.
    pub(crate) const CLOSURE: Self = {
        let mut closure = Self::EVERYTHING;
        closure.tier = Tier::Closure;
        closure
    };

    /// The same requests, at the lowest precedence.
    pub(crate) const REMAINDER: Self = Self {
        path: Some(PathMatch::ANY),
        written: String::new(),
        method: None,
        headers: Vec::new(),
        query: Vec::new(),
        grpc: None,
        bytes_in_go: 0,
        costs: Vec::new(),
        tier: Tier::Remainder,
    };

    pub(super) fn new(field: &str, protocol: RouteProtocol, spec: MatchSpec, faults: &mut Vec<Finding>) -> Self {
        // Such a field may narrow the match or widen it. So its rule is not served, and a denial covers every request.
        if let Some(name) = spec.unknown_field(protocol) {
            let problem = "flaregate does not know this field, and so cannot tell which requests match";
            faults.push(Finding::new(Rule::RouteValue, format!("{field}.{name}"), problem, "remove it"));
            return Self::EVERYTHING;
        }
        let (method, grpc) = match spec.method {
            Some(MethodSpec::Http(method)) => (Some(method), None),
            Some(MethodSpec::Grpc(grpc)) => (None, Some(grpc).filter(|grpc| grpc.lengths() != (0, 0))),
            Some(MethodSpec::Other(IgnoredAny)) | None => (None, None),
        };
        let path = spec.path.unwrap_or_default();
        let written = path.value.unwrap_or_else(|| "/".to_owned());
        let parsed = match &grpc {
            Some(grpc) => grpc.path(field),
            None => PathMatch::parse(path.r#type.as_deref().unwrap_or("PathPrefix"), &written)
                .map_err(|error| path_fault(format!("{field}.path.value"), &written, &error)),
        };
        let path = parsed.or_report(faults);
        let matched = Self {
            bytes_in_go: bytes_in_go(path.as_ref()),
            costs: Vec::new(),
            tier: Tier::Own,
            path,
            written,
            method,
            headers: conditions(field, "headers", spec.headers, str::to_ascii_lowercase, faults),
            query: conditions(field, "queryParams", spec.query_params, str::to_owned, faults),
            grpc: grpc.map(|grpc| grpc.lengths()),
        };
        Self { costs: matched.patterns().map(re2::cost_in_proxy).collect(), ..matched }
    }

    /// On a plain path alone, which is written at `field.path`.
    pub(super) fn of_path(field: &str, match_type: &str, written: &str, tier: Tier, faults: &mut Vec<Finding>) -> Self {
        let path = PathMatch::parse(match_type, written);
        let path = path.map_err(|error| path_fault(format!("{field}.path"), written, &error)).or_report(faults);
        Self { bytes_in_go: bytes_in_go(path.as_ref()), path, written: written.to_owned(), tier, ..Self::REMAINDER }
    }

    /// Whether it leaves no request to the matches after it.
    pub(crate) fn takes_remainder(&self) -> bool {
        let [(_, class, lengths), (_, last_class, last_lengths)] = [self.rank(), Self::REMAINDER.rank()];
        (class, lengths) == (last_class, last_lengths)
    }

    /// Gateway API's precedence within one hostname. An invalid path outranks every prefix, for a denial to cover it.
    pub(crate) fn rank(&self) -> Rank {
        let (pattern_class, _) = PathMatch::Regex(String::new()).rank();
        let (class, first, second) = match (self.grpc, self.path.as_ref().map(PathMatch::rank)) {
            (Some((service, method)), _) => (pattern_class, service, method),
            (None, Some((class, Reverse(length)))) => (class, length, 0),
            (None, None) => (pattern_class, 0, 0),
        };
        (self.tier, class, Reverse([first, second, self.method.is_some().into(), self.headers.len(), self.query.len()]))
    }

    /// Of two matches on one hostname, the one that takes a request sorts first.
    pub fn by_precedence(&self, other: &Self) -> std::cmp::Ordering {
        self.rank().cmp(&other.rank())
    }

    /// Its regular expressions.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        let of_values = self.headers.iter().chain(&self.query).filter_map(|(_, value)| match value {
            ValueMatch::Regex(pattern) => Some(pattern),
            ValueMatch::Exact(_) => None,
        });
        let of_path = if let Some(PathMatch::Regex(pattern)) = &self.path { Some(pattern) } else { None };
        of_values.chain(of_path).map(String::as_str)
    }

    /// Each of them with what it costs the proxy.
    pub(crate) fn costs(&self) -> impl Iterator<Item = (&str, usize)> {
        self.patterns().zip(self.costs.iter().copied())
    }

    /// The least that it takes in the proxy's table, for each hostname.
    pub(crate) fn text_bytes(&self) -> usize {
        let conditions = self.headers.iter().chain(&self.query);
        let texts =
            conditions.map(|(name, ValueMatch::Exact(value) | ValueMatch::Regex(value))| name.len() + value.len());
        let path = self
            .path
            .as_ref()
            .map_or(0, |(PathMatch::Exact(it) | PathMatch::Prefix(it) | PathMatch::Regex(it))| it.len());
        path + texts.sum::<usize>()
    }

    /// Whether both ask the same of a request, apart from its path.
    pub(crate) fn has_conditions_of(&self, other: &Self) -> bool {
        let same = |own: &[(String, ValueMatch)], theirs: &[(String, ValueMatch)]| {
            own.len() == theirs.len() && own.iter().all(|condition| theirs.contains(condition))
        };
        (self.tier, &self.method) == (other.tier, &other.method)
            && same(&self.headers, &other.headers)
            && same(&self.query, &other.query)
    }
}

impl GrpcSpec {
    fn parts(&self) -> [Option<&str>; 2] {
        [&self.service, &self.method].map(crate::api::given)
    }

    fn lengths(&self) -> (usize, usize) {
        self.parts().map(|part| part.map_or(0, str::len)).into()
    }

    fn path(&self, field: &str) -> Result<PathMatch, Finding> {
        let fault = |text: &str, error: InvalidPath| path_fault(format!("{field}.method"), text, &error);
        match (self.r#type.as_deref().unwrap_or("Exact"), self.parts()) {
            ("Exact", [Some(service), Some(method)]) => Ok(PathMatch::Exact(format!("/{service}/{method}"))),
            ("Exact", [Some(service), None]) => Ok(PathMatch::Prefix(format!("/{service}"))),
            ("Exact", [None, method]) => Ok(PathMatch::Regex(format!("^/[^/]+/{}$", re2::quote(method.unwrap_or(""))))),
            ("RegularExpression", parts) => {
                let [service, method] = parts.map(|part| {
                    let pattern = part.unwrap_or("[^/]+");
                    re2::check(pattern).map_err(|error| fault(pattern, error.into()))?;
                    Ok::<_, Finding>(without_anchors(pattern))
                });
                let whole = format!("^/(?:{})/(?:{})$", service?, method?);
                re2::check(&whole).map_err(|error| fault(&whole, error.into()))?;
                Ok(PathMatch::Regex(whole))
            }
            (other, _) => Err(fault("type", InvalidPath::UnknownType(other.to_owned()))),
        }
    }
}

/// A pattern for one segment goes into the middle of a path's, where its own anchors could never match.
fn without_anchors(pattern: &str) -> &str {
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    pattern.strip_suffix('$').filter(|rest| !rest.ends_with('\\')).unwrap_or(pattern)
}

fn bytes_in_go(path: Option<&PathMatch>) -> usize {
    path.and_then(PathMatch::pattern).map_or(0, |pattern| re2::bytes_in_go(&pattern))
}

fn path_fault(field: String, written: &str, error: &InvalidPath) -> Finding {
    let (rule, fix) = match error {
        InvalidPath::Regex(_) => (Rule::RouteRegex, "correct the pattern, or use PathPrefix or Exact"),
        _ => (Rule::RoutePath, "write a plain path such as /api"),
    };
    Finding::new(rule, field, format!("{} {error}", quoted(written)), fix)
}

/// Of several conditions on one name, Gateway API counts the first alone.
fn conditions(
    parent: &str,
    list: &str,
    specs: Option<Vec<ValueSpec>>,
    spell: fn(&str) -> String,
    faults: &mut Vec<Finding>,
) -> Vec<(String, ValueMatch)> {
    let mut conditions: Vec<(String, ValueMatch)> = Vec::new();
    for (index, ValueSpec { r#type, name, value, .. }) in specs.into_iter().flatten().enumerate() {
        let name = spell(&name);
        if conditions.iter().any(|(earlier, _)| *earlier == name) {
            continue;
        }
        let fault = |rule: Rule, error: InvalidPath| {
            let problem = format!("{} {error}", quoted(&value));
            Finding::new(rule, format!("{parent}.{list}[{index}]"), problem, "correct it, or use the type Exact")
        };
        let condition = match r#type.as_deref().unwrap_or("Exact") {
            "Exact" => Ok(ValueMatch::Exact(value)),
            "RegularExpression" => match re2::check(&value) {
                Ok(()) => Ok(ValueMatch::Regex(value)),
                Err(error) => Err(fault(Rule::RouteRegex, error.into())),
            },
            other => Err(fault(Rule::RouteValue, InvalidPath::UnknownType(other.to_owned()))),
        };
        conditions.extend(condition.or_report(faults).map(|condition| (name, condition)));
    }
    conditions
}
