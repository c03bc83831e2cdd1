//! Cross-origin requests: which origins may read a response, and the answer to a preflight.

use std::collections::BTreeSet;

use flaregate_shared::proxy as wire;
use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderName, HeaderValue, Method};

use crate::message::{Head, Headers, hop};

const DEFAULT_MAX_AGE: u32 = 5;

pub(crate) struct Cors {
    /// As [`canonical`] spells them.
    origins: Vec<String>,
    methods: List,
    headers: List,
    exposed: List,
    credentials: bool,
    max_age: HeaderValue,
}

enum List {
    Empty,
    Wildcard,
    Of(HeaderValue),
}

impl Cors {
    pub(crate) fn compile(cors: &wire::Cors) -> Result<Self, String> {
        Ok(Self {
            origins: cors.allow_origins.iter().map(|origin| canonical(origin)).collect(),
            methods: List::compile(&cors.allow_methods)?,
            headers: List::compile(&cors.allow_headers)?,
            exposed: List::compile(&cors.expose_headers)?,
            credentials: cors.allow_credentials,
            max_age: cors.max_age.unwrap_or(DEFAULT_MAX_AGE).into(),
        })
    }

    /// The headers that only a preflight's answer has, if this is one. [`Self::share`] adds the rest.
    pub(crate) fn preflight(&self, head: &Head) -> Option<Headers> {
        let origin = head.headers.get(ORIGIN).filter(|_| head.method == Method::OPTIONS)?;
        head.headers.get(ACCESS_CONTROL_REQUEST_METHOD)?;
        let vary = HeaderValue::from_static("Origin, Access-Control-Request-Method, Access-Control-Request-Headers");
        let mut answer = Headers::from([(VARY, vary)]);
        if self.allows(origin) {
            // A wildcard is answered with what was asked for, which holds with credentials too.
            let asked = |name| HeaderValue::from_bytes(&hop::joined(&head.headers, &name)).ok();
            self.methods.write(&mut answer, ACCESS_CONTROL_ALLOW_METHODS, |_| asked(ACCESS_CONTROL_REQUEST_METHOD));
            self.headers.write(&mut answer, ACCESS_CONTROL_ALLOW_HEADERS, |_| asked(ACCESS_CONTROL_REQUEST_HEADERS));
            answer.set(&ACCESS_CONTROL_MAX_AGE, &self.max_age);
        }
        Some(answer)
    }

    /// Says whether `origin` may read this response, in place of whatever the backend said.
    pub(crate) fn share(&self, headers: &mut Headers, origin: Option<&HeaderValue>) {
        for name in [ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_EXPOSE_HEADERS] {
            headers.remove(name);
        }
        if !hop::has_token(headers, "vary", "origin") {
            headers.append(&VARY, &HeaderValue::from_static("Origin"));
        }
        let Some(origin) = origin.filter(|origin| self.allows(origin.as_bytes())) else { return };
        self.exposed.write(headers, ACCESS_CONTROL_EXPOSE_HEADERS, |headers| {
            // With credentials a browser reads "*" as a name, so the names are spelled out.
            let names = || {
                let names = BTreeSet::from_iter(headers.names().map(<[u8]>::to_ascii_lowercase));
                Vec::from_iter(names).join(b", ".as_slice())
            };
            if self.credentials { names().try_into().ok() } else { Some(HeaderValue::from_static("*")) }
        });
        headers.set(&ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        if self.credentials {
            headers.set(&ACCESS_CONTROL_ALLOW_CREDENTIALS, &HeaderValue::from_static("true"));
        }
    }

    fn allows(&self, origin: &[u8]) -> bool {
        let Some(origin) = str::from_utf8(origin).ok().filter(|origin| origin.is_ascii()).map(canonical) else {
            return false;
        };
        self.origins.iter().any(|allowed| match allowed.split_once('*') {
            None => *allowed == origin,
            Some(("", "")) => true,
            Some((scheme, suffix)) => {
                let labels = origin.strip_prefix(scheme).and_then(|rest| rest.strip_suffix(suffix));
                let in_a_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
                labels.is_some_and(|labels| !labels.is_empty() && labels.bytes().all(in_a_name))
            }
        })
    }
}

/// In lower case, and without the port that the scheme implies.
fn canonical(origin: &str) -> String {
    let origin = origin.to_ascii_lowercase();
    let implied = if origin.starts_with("https:") { ":443" } else { ":80" };
    origin.strip_suffix(implied).unwrap_or(&origin).to_owned()
}

impl List {
    fn compile(items: &[String]) -> Result<Self, String> {
        if items.is_empty() {
            Ok(Self::Empty)
        } else if items.iter().any(|item| item == "*") {
            Ok(Self::Wildcard)
        } else {
            items.join(", ").try_into().map(Self::Of).map_err(|_| format!("{items:?} does not fit in a header"))
        }
    }

    fn write(&self, headers: &mut Headers, name: HeaderName, wildcard: impl FnOnce(&Headers) -> Option<HeaderValue>) {
        let value = match self {
            Self::Empty => None,
            Self::Wildcard => wildcard(headers),
            Self::Of(value) => Some(value.clone()),
        };
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            headers.set(&name, &value);
        }
    }
}
