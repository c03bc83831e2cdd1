//! API tokens, and what each may see and do.

use std::sync::Arc;

use http::{HeaderMap, header::AUTHORIZATION};
use serde::Serialize;
use serde_json::json;

use super::{
    Account, ApiError, Cloudflare, World, Zone,
    accounts::ZoneState,
    reply::{Answer, Reply},
};

/// A write permission includes its read permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    AccountSettingsRead,
    ZoneRead,
    DnsRead,
    DnsWrite,
    TunnelRead,
    TunnelWrite,
    /// Applications, reusable policies and tags.
    AccessAppsRead,
    AccessAppsWrite,
    ServiceTokensRead,
    ServiceTokensWrite,
    /// The source of the team name.
    OrganizationsRead,
}

impl Permission {
    /// The fewest permissions that allow every call.
    pub const ALL: [Self; 7] = [
        Self::AccountSettingsRead,
        Self::ZoneRead,
        Self::DnsWrite,
        Self::TunnelWrite,
        Self::AccessAppsWrite,
        Self::ServiceTokensWrite,
        Self::OrganizationsRead,
    ];

    fn includes(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::DnsWrite, Self::DnsRead)
                    | (Self::TunnelWrite, Self::TunnelRead)
                    | (Self::AccessAppsWrite, Self::AccessAppsRead)
                    | (Self::ServiceTokensWrite, Self::ServiceTokensRead)
            )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenStatus {
    Active,
    Disabled,
    Expired,
}

/// A token to issue with [`Account::add_token`]. It starts with every permission on the whole account.
#[derive(Clone, Debug)]
pub struct Token {
    id: String,
    secret: Option<String>,
    /// The user whose rate limit it spends; `None` for an account-owned token, which has its own.
    user: Option<String>,
    prefixed: bool,
    status: TokenStatus,
    permissions: Vec<Permission>,
    accounts: Vec<String>,
    /// `None` is every zone of its accounts.
    zones: Option<Vec<String>>,
}

impl Token {
    /// A user token. All made this way belong to one user and share a rate limit.
    pub fn user() -> Self {
        Self::of_user("owner")
    }

    fn of_user(user: &str) -> Self {
        Self { user: Some(user.to_owned()), ..Self::account_owned() }
    }

    pub fn account_owned() -> Self {
        Self {
            id: String::new(),
            secret: None,
            user: None,
            prefixed: true,
            status: TokenStatus::Active,
            permissions: Permission::ALL.to_vec(),
            accounts: Vec::new(),
            zones: None,
        }
    }

    /// The older form: 40 characters that do not tell the token's kind.
    pub fn unprefixed(self) -> Self {
        Self { prefixed: false, ..self }
    }

    /// A secret of the test's choosing, in any form.
    pub fn secret(self, secret: &str) -> Self {
        Self { secret: Some(secret.to_owned()), ..self }
    }

    pub fn status(self, status: TokenStatus) -> Self {
        Self { status, ..self }
    }

    pub fn permissions(self, permissions: impl IntoIterator<Item = Permission>) -> Self {
        Self { permissions: permissions.into_iter().collect(), ..self }
    }

    /// Drops whatever grants `permission`.
    pub fn without(mut self, permission: Permission) -> Self {
        self.permissions.retain(|held| !held.includes(permission));
        self
    }

    pub fn only_zones<'a>(self, zones: impl IntoIterator<Item = &'a Zone>) -> Self {
        Self { zones: Some(zones.into_iter().map(|zone| zone.id.clone()).collect()), ..self }
    }

    /// Whose rate limit the token spends.
    pub(super) fn payer(&self) -> &str {
        self.user.as_deref().unwrap_or(&self.id)
    }
}

impl Account {
    /// The secret of a new user token with every permission on this account.
    pub fn token(&self) -> String {
        self.add_token(Token::user())
    }

    /// Issues `token` for this account and returns its secret.
    pub fn add_token(&self, mut token: Token) -> String {
        let mut world = self.cloudflare.world();
        token.id = world.ids.hex(32);
        token.accounts.push(self.id.clone());
        let secret = token.secret.take().unwrap_or_else(|| match (token.prefixed, &token.user) {
            (false, _) => world.ids.hex(40),
            (true, Some(_)) => format!("cfut_{}", world.ids.hex(48)),
            (true, None) => format!("cfat_{}", world.ids.hex(48)),
        });
        world.tokens.insert(secret.clone(), Arc::new(token));
        secret
    }
}

impl Cloudflare {
    /// Changes an issued token: `edit_token(&secret, |token| token.without(Permission::DnsRead))`.
    pub fn edit_token(&self, secret: &str, edit: impl FnOnce(Token) -> Token) {
        let token = Token::clone(self.world().tokens.get(secret).expect("the token was issued"));
        let edited = Arc::new(edit(token));
        self.world().tokens.insert(secret.to_owned(), edited);
    }

    pub fn revoke_token(&self, secret: &str) {
        self.world().tokens.remove(secret).expect("the token was issued");
    }
}

pub(super) enum Caller {
    Dashboard,
    Token(Arc<Token>),
    /// Has the form of a token, but is none.
    Unknown,
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

impl World {
    pub(super) fn identify(&self, headers: &HeaderMap) -> Result<Caller, ApiError> {
        let secret = bearer(headers).unwrap_or_default();
        match self.tokens.get(secret) {
            Some(token) => Ok(Caller::Token(token.clone())),
            None if looks_like_a_token(secret) => Ok(Caller::Unknown),
            None => Err(ApiError::new(400, 6111, "Invalid format for Authorization header")
                .wrapped(6003, "Invalid request headers")),
        }
    }
}

fn looks_like_a_token(secret: &str) -> bool {
    let length = if secret.starts_with("cfut_") || secret.starts_with("cfat_") { 53 } else { 40 };
    secret.len() == length && secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

impl Caller {
    fn satisfies(&self, test: impl FnOnce(&Token) -> bool) -> bool {
        match self {
            Self::Dashboard => true,
            Self::Token(token) => token.status == TokenStatus::Active && test(token),
            Self::Unknown => false,
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.satisfies(|_| true)
    }

    pub(crate) fn is_account_owned(&self) -> bool {
        matches!(self, Self::Token(token) if token.user.is_none())
    }

    pub fn may(&self, permission: Permission, account_id: &str) -> bool {
        self.satisfies(|token| {
            token.accounts.iter().any(|id| id == account_id)
                && token.permissions.iter().any(|held| held.includes(permission))
        })
    }

    pub fn require(&self, permission: Permission, account_id: &str) -> Result<(), ApiError> {
        if self.may(permission, account_id) { Ok(()) } else { Err(forbidden()) }
    }

    pub fn sees(&self, zone: &ZoneState) -> bool {
        !zone.removed
            && self.satisfies(|token| token.zones.as_ref().is_none_or(|zones| zones.contains(&zone.id)))
            && (self.may(Permission::ZoneRead, &zone.account_id) || self.may(Permission::DnsRead, &zone.account_id))
    }

    /// Each kind of token is known only to its own endpoint: the account's, or with `None` the user's.
    pub fn verify(&self, account_id: Option<&str>) -> Answer {
        let belongs = |token: &Token| match account_id {
            None => token.user.is_some(),
            Some(account_id) => token.user.is_none() && token.accounts == [account_id],
        };
        match self {
            Self::Token(token) if belongs(token) => Reply::ok(json!({"id": token.id, "status": token.status})),
            _ => Err(ApiError::new(401, 1000, "Invalid API Token")),
        }
    }
}

pub(super) fn forbidden() -> ApiError {
    ApiError::new(403, 10000, "Authentication error")
}

pub(super) fn invisible_zone() -> ApiError {
    ApiError::new(403, 9109, "Unauthorized to access requested resource")
}
