//! What an endpoint knows of the call it serves, and how it cuts a list into pages.

use std::{ops::RangeInclusive, str::FromStr};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    ApiError, Quirks,
    ids::Ids,
    reply::{Answer, Reply, json_array},
};

pub(super) struct Context<'a> {
    pub method: &'a str,
    pub query: Vec<(String, String)>,
    pub body: &'a [u8],
    pub now: Timestamp,
    pub quirks: Quirks,
    pub ids: &'a mut Ids,
}

pub(super) struct Paging {
    pub default: usize,
    pub allowed: RangeInclusive<usize>,
    pub reports_total_pages: bool,
}

impl Context<'_> {
    pub(crate) fn is_read(&self) -> bool {
        self.method == "GET"
    }

    /// A parameter is a single string: only its first occurrence counts.
    pub(crate) fn param(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn parsed_param<T: FromStr>(&self, name: &str) -> Result<Option<T>, ApiError> {
        self.param(name).map(|value| value.parse().map_err(|_| bad_param(name))).transpose()
    }

    /// The body, or the endpoint's own error for one that does not parse.
    pub fn json<T: DeserializeOwned>(&self, refuse: impl FnOnce(String) -> ApiError) -> Result<T, ApiError> {
        serde_json::from_slice(self.body).map_err(|error| refuse(error.to_string()))
    }

    pub fn page<T, S: AsRef<str>>(&self, paging: &Paging, items: Vec<T>, render: impl Fn(T) -> S) -> Answer {
        let page: usize = self.parsed_param("page")?.unwrap_or(1);
        let asked = self.parsed_param("per_page")?.unwrap_or(paging.default);
        if page == 0 {
            return Err(bad_param("page"));
        }
        if !paging.allowed.contains(&asked) {
            return Err(bad_param("per_page"));
        }
        let listing =
            |json: String| if json == "[]" && self.quirks.empty_lists_are_null { "null".to_owned() } else { json };
        if self.quirks.unpaged_lists {
            return Reply::raw(listing(json_array(items.into_iter().map(render))));
        }
        let per_page = asked.min(self.quirks.clamp_per_page.unwrap_or(usize::MAX));
        let total = items.len();
        let shown = items.into_iter().skip((page - 1).saturating_mul(per_page)).take(per_page);
        let mut info = json!({"page": page, "per_page": per_page, "count": shown.len(), "total_count": total});
        if paging.reports_total_pages && !self.quirks.omit_total_pages {
            info["total_pages"] = total.div_ceil(per_page).into();
        }
        Ok(Reply { status: 200, result: listing(json_array(shown.map(render))), result_info: Some(info) })
    }
}

pub(super) fn bad_param(name: &str) -> ApiError {
    ApiError::new(400, 1001, format!("Invalid value for query parameter {name}"))
}

pub(super) fn contains_ignoring_case(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}
