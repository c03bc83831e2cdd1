//! Switches for behaviour that Cloudflare has shown in more than one form. A client must survive each.

use super::Cloudflare;

/// Everything is off by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks {
    pub txt_form: TxtForm,
    /// CNAME targets come back in upper case with a final dot.
    pub respelt_cname_targets: bool,
    /// A batch's results come in the reverse of the request's order.
    pub reversed_batch_results: bool,
    /// DNS validation errors (9xxx) come as 1004 with the cause in `error_chain`, and a duplicate as 81057.
    pub legacy_dns_errors: bool,
    /// Lists serve at most this many items a page, and echo that as `per_page`.
    pub clamp_per_page: Option<usize>,
    /// No list reports `total_pages`.
    pub omit_total_pages: bool,
    /// An empty list answers `"result": null`.
    pub empty_lists_are_null: bool,
    /// Lists ignore `page` and `per_page`, and have no `result_info`.
    pub unpaged_lists: bool,
    /// Access answers a missing permission with its code 1010 alone, outside any envelope.
    pub bare_access_denials: bool,
    /// A policy that is written without a `session_duration` gets `24h`, as the API's description has it.
    pub default_policy_session: bool,
    /// A tunnel that was never configured answers 404/1055, not version 0.
    pub unconfigured_tunnel_is_404: bool,
    /// Deleting a deleted tunnel answers 404, not 200.
    pub repeated_tunnel_delete_is_404: bool,
    /// Applications and policies leave out every `false` and `[]`.
    pub sparse_access_responses: bool,
    /// `GET /accounts` answers account-owned tokens with 400/1001.
    pub account_tokens_cannot_list_accounts: bool,
    /// `GET /zones` shows nothing to a token that has DNS rights but not Zone Read.
    pub listing_zones_needs_zone_read: bool,
    /// A missing permission answers 401, not 403.
    pub forbidden_is_401: bool,
    /// Each call made during a rate-limit block starts the block again.
    pub refused_calls_prolong_block: bool,
}

/// How the content of TXT records is returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TxtForm {
    #[default]
    AsSent,
    Quoted,
    /// As several short quoted strings.
    Split,
}

impl Quirks {
    /// Every respelling of an answer at once. Nothing that works by default is refused.
    pub const AWKWARD: Self = Self {
        txt_form: TxtForm::Split,
        respelt_cname_targets: true,
        reversed_batch_results: true,
        legacy_dns_errors: true,
        clamp_per_page: Some(5),
        omit_total_pages: true,
        empty_lists_are_null: true,
        unpaged_lists: false,
        bare_access_denials: true,
        default_policy_session: false,
        unconfigured_tunnel_is_404: true,
        repeated_tunnel_delete_is_404: true,
        sparse_access_responses: true,
        account_tokens_cannot_list_accounts: false,
        listing_zones_needs_zone_read: false,
        forbidden_is_401: true,
        refused_calls_prolong_block: true,
    };
}

impl Cloudflare {
    /// Takes effect at once, for what exists already too.
    pub fn set_quirks(&self, quirks: Quirks) {
        self.world().quirks = quirks;
    }
}
