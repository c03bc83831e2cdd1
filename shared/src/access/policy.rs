//! The rules and service tokens of a CloudflareAccessPolicy in parsed form.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use isocountry::CountryCode;

use crate::api::{AccessRule, ListRule, ServiceToken, given};
use crate::finding::{OrReport, quoted};
use crate::model::duration;
use crate::{Finding, Hostname, Rule};

const LONGEST_OVERLAP: Duration = Duration::from_hours(720);
/// Codes that Cloudflare has beyond ISO 3166: Tor, Kosovo and unknown.
const CLOUDFLARE_COUNTRIES: [&str; 3] = ["T1", "XK", "XX"];

/// One rule at Cloudflare, where a list in our rule becomes one rule for each element.
#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    Ip(IpNet),
    IpList(String),
    Country(String),
    Everyone,
    AnyServiceToken,
    ServiceTokenId(String),
    /// The name of an entry of the policy's own `serviceTokens`.
    DeclaredToken(String),
    Email(String),
    EmailList(String),
    EmailDomain(String),
    OidcClaim {
        provider: String,
        name: String,
        value: String,
    },
    GsuiteGroup {
        provider: String,
        email: String,
    },
    Group(String),
    GithubOrganization {
        provider: String,
        name: String,
        team: Option<String>,
    },
    OktaGroup {
        provider: String,
        name: String,
    },
    EntraGroup {
        provider: String,
        id: String,
    },
    LoginMethod(String),
}

impl Selector {
    /// Whether it asks who has logged in.
    pub(crate) fn is_identity(&self) -> bool {
        !matches!(self, Self::Ip(_) | Self::IpList(_) | Self::Country(_) | Self::Everyone) && !self.is_service_token()
    }

    pub(crate) fn is_service_token(&self) -> bool {
        matches!(self, Self::AnyServiceToken | Self::ServiceTokenId(_) | Self::DeclaredToken(_))
    }
}

/// The valid selectors of the rule at `field`. What is invalid goes to `faults`.
pub fn selectors(rule: &AccessRule, field: &str, tokens: &[ServiceToken], faults: &mut Vec<Finding>) -> Vec<Selector> {
    let mut parser = RuleParser { field, keys: Vec::new(), parsed: Vec::new() };
    parser.each("ip", "ranges", rule.ip.as_ref().map(|ip| &ip.ranges), network);
    parser.one("ipList", rule.ip_list.as_ref(), |list| list_id(list).map(Selector::IpList));
    parser.each("country", "codes", rule.country.as_ref().map(|country| &country.codes), country);
    parser.one("everyone", rule.everyone, |on| only_true(on, Selector::Everyone));
    parser.one("anyValidServiceToken", rule.any_valid_service_token, |on| only_true(on, Selector::AnyServiceToken));
    parser.one("serviceToken", rule.service_token.as_ref(), |token| {
        match (given(&token.token_id), given(&token.name)) {
            (Some(id), _) => Ok(Selector::ServiceTokenId(id.to_owned())),
            (None, Some(name)) if tokens.iter().any(|declared| declared.name == name) => {
                Ok(Selector::DeclaredToken(name.to_owned()))
            }
            (None, Some(name)) => Err((
                Rule::UndeclaredToken,
                format!("{} is not in spec.serviceTokens", quoted(name)),
                "declare a token of that name, or give tokenId",
            )),
            (None, None) => Err((Rule::AccessRuleValue, "it names no token".to_owned(), "set name or tokenId")),
        }
    });
    parser.each("email", "addresses", rule.email.as_ref().map(|email| &email.addresses), email);
    parser.one("emailList", rule.email_list.as_ref(), |list| list_id(list).map(Selector::EmailList));
    parser.one("emailDomain", rule.email_domain.as_ref(), |rule| email_domain(rule.domain.trim()));
    parser.one("oidcClaim", rule.oidc_claim.as_ref(), |claim| {
        let (provider, name, value) =
            (claim.identity_provider_id.clone(), claim.claim_name.clone(), claim.claim_value.clone());
        Ok(Selector::OidcClaim { provider, name, value })
    });
    parser.one("gsuiteGroup", rule.gsuite_group.as_ref(), |group| {
        if !is_email(group.email.trim()) {
            return invalid(&group.email, "email address", "set email to the group's whole address");
        }
        Ok(Selector::GsuiteGroup { provider: group.identity_provider_id.clone(), email: group.email.clone() })
    });
    parser.one("group", rule.group.as_ref(), |group| Ok(Selector::Group(group.id.clone())));
    parser.one("githubOrganization", rule.github_organization.as_ref(), |rule| {
        if rule.name.contains(['/', '@']) {
            return invalid(&rule.name, "organisation", "give the bare name, and a team in team");
        }
        // A blank team must not read as none, which would admit the whole organisation.
        let team = rule.team.as_deref().map(|team| filled(team, "team")).transpose()?;
        let (provider, name) = (filled(&rule.identity_provider_id, "id")?, filled(&rule.name, "organisation")?);
        Ok(Selector::GithubOrganization { provider, name, team })
    });
    parser.one("oktaGroup", rule.okta_group.as_ref(), |rule| {
        Ok(Selector::OktaGroup {
            provider: filled(&rule.identity_provider_id, "id")?,
            name: filled(&rule.name, "group")?,
        })
    });
    parser.one("entraGroup", rule.entra_group.as_ref(), |rule| {
        Ok(Selector::EntraGroup { provider: filled(&rule.identity_provider_id, "id")?, id: filled(&rule.id, "id")? })
    });
    parser.one("loginMethod", rule.login_method.as_ref(), |rule| {
        filled(&rule.identity_provider_id, "id").map(Selector::LoginMethod)
    });

    let RuleParser { keys, parsed, .. } = parser;
    match keys.len() {
        0 => faults.push(Finding::new(
            Rule::AccessRuleKeys,
            field,
            "the rule is empty",
            "set one key, such as email or ip",
        )),
        1 => {}
        _ => {
            let problem = format!("one rule sets {}", keys.join(" and "));
            faults.push(Finding::new(Rule::AccessRuleKeys, field, problem, "give each key a list item of its own"));
        }
    }
    parsed.into_iter().filter_map(|selector| selector.or_report(faults)).collect()
}

/// A selector, or the rule broken, the problem and the fix.
type Parsed<T = Selector> = Result<T, (Rule, String, &'static str)>;

struct RuleParser<'a> {
    field: &'a str,
    keys: Vec<&'static str>,
    parsed: Vec<Result<Selector, Finding>>,
}

impl RuleParser<'_> {
    fn one<T>(&mut self, key: &'static str, value: Option<T>, parse: impl FnOnce(T) -> Parsed) {
        if let Some(value) = value {
            self.keys.push(key);
            self.push(key, parse(value));
        }
    }

    fn each(&mut self, key: &'static str, list: &str, values: Option<&Vec<String>>, parse: fn(&str) -> Parsed) {
        self.keys.extend(values.map(|_| key));
        for (index, value) in values.into_iter().flatten().enumerate() {
            self.push(&format!("{key}.{list}[{index}]"), parse(value.trim()));
        }
    }

    fn push(&mut self, path: &str, parsed: Parsed) {
        let field = format!("{}.{path}", self.field);
        self.parsed.push(parsed.map_err(|(rule, problem, fix)| Finding::new(rule, field, problem, fix)));
    }
}

fn invalid<T>(text: &str, what: &str, fix: &'static str) -> Parsed<T> {
    Err((Rule::AccessRuleValue, format!("{} is no {what}", quoted(text)), fix))
}

fn filled(text: &str, what: &str) -> Parsed<String> {
    if text.trim().is_empty() { invalid(text, what, "fill it in") } else { Ok(text.trim().to_owned()) }
}

fn network(text: &str) -> Parsed {
    let network = text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    network.map_or_else(
        || invalid(text, "CIDR", "write a range such as 192.0.2.0/24 or 2001:db8::/32"),
        |net| Ok(Selector::Ip(net.trunc())),
    )
}

fn country(text: &str) -> Parsed {
    let code = text.to_ascii_uppercase();
    match code.as_str() {
        known if CountryCode::for_alpha2(known).is_ok() || CLOUDFLARE_COUNTRIES.contains(&known) => {
            Ok(Selector::Country(code))
        }
        "UK" => invalid(text, "country code", "write GB"),
        _ => invalid(text, "country code", "write two letters from ISO 3166-1, such as DE"),
    }
}

pub(crate) fn is_email(text: &str) -> bool {
    text.split_once('@').is_some_and(|(user, domain)| {
        !user.is_empty() && !text.contains(|c: char| c.is_whitespace() || c == ',') && Hostname::exact(domain).is_ok()
    })
}

fn email(text: &str) -> Parsed {
    if is_email(text) {
        Ok(Selector::Email(text.to_lowercase()))
    } else {
        invalid(text, "email address", "write one whole address, or use emailDomain for a domain")
    }
}

fn email_domain(text: &str) -> Parsed {
    let domain = Hostname::exact(text.strip_prefix('@').unwrap_or(text));
    domain.map_or_else(
        |_| invalid(text, "domain", "write one such as example.com"),
        |name| Ok(Selector::EmailDomain(name.to_string())),
    )
}

fn list_id(list: &ListRule) -> Parsed<String> {
    let missing = || (Rule::AccessRuleValue, "it has no id, and lists are not looked up by name".to_owned(), "set id");
    given(&list.id).map(str::to_owned).ok_or_else(missing)
}

fn only_true(on: bool, selector: Selector) -> Parsed {
    on.then_some(selector).ok_or_else(|| (Rule::AccessRuleValue, "false selects nobody".to_owned(), "remove the rule"))
}

/// The lifetime and the rotation overlap of the token at `field`.
pub fn token_lifetime(token: &ServiceToken, field: &str) -> Result<(Duration, Duration), Vec<Finding>> {
    let mut faults = Vec::new();
    let mut read = |name: &str, text: &str, valid: fn(&Duration) -> bool, fix: &str| {
        let problem = || format!("{} is out of range", quoted(text));
        let time = duration::parse(text).ok().filter(valid);
        time.ok_or_else(|| Finding::new(Rule::ServiceToken, format!("{field}.{name}"), problem(), fix))
            .or_report(&mut faults)
    };
    let lifetime = read("duration", &token.duration, |time| !time.is_zero(), "give hours above zero, such as 8760h");
    let overlap = read("rotationOverlap", &token.rotation_overlap, |time| *time <= LONGEST_OVERLAP, "give 0h to 720h");
    lifetime.zip(overlap).ok_or(faults)
}
