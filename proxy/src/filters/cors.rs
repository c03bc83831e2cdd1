//! Cross-origin requests: which origins may read a response, and the answer to a preflight.

use flaregate_shared::proxy as wire;
use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::message::{Head, hop};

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
    pub(crate) fn preflight(&self, head: &Head) -> Option<HeaderMap> {
        let origin = head.headers.get(ORIGIN).filter(|_| head.method == Method::OPTIONS)?;
        head.headers.get(ACCESS_CONTROL_REQUEST_METHOD)?;
        let vary = HeaderValue::from_static("Origin, Access-Control-Request-Method, Access-Control-Request-Headers");
        let mut answer = HeaderMap::from_iter([(VARY, vary)]);
        if self.allows(origin) {
            // A wildcard is answered with what was asked for, which holds with credentials too.
            let asked = |name| HeaderValue::from_bytes(&hop::joined(&head.headers, &name)).ok();
            self.methods.write(&mut answer, ACCESS_CONTROL_ALLOW_METHODS, |_| asked(ACCESS_CONTROL_REQUEST_METHOD));
            self.headers.write(&mut answer, ACCESS_CONTROL_ALLOW_HEADERS, |_| asked(ACCESS_CONTROL_REQUEST_HEADERS));
            answer.insert(ACCESS_CONTROL_MAX_AGE, self.max_age.clone());
        }
        Some(answer)
    }

    /// Says whether `origin` may read this response, in place of whatever the backend said.
    pub(crate) fn share(&self, headers: &mut HeaderMap, origin: Option<&HeaderValue>) {
        for name in [ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_EXPOSE_HEADERS] {
            headers.remove(name);
        }
        if !hop::has_token(headers, &VARY, "origin") {
            headers.append(VARY, HeaderValue::from_static("Origin"));
        }
        let Some(origin) = origin.filter(|origin| self.allows(origin)) else { return };
        self.exposed.write(headers, ACCESS_CONTROL_EXPOSE_HEADERS, |headers| {
            // With credentials a browser reads "*" as a name, so the names are spelled out.
            let names = || headers.keys().map(HeaderName::as_str).collect::<Vec<_>>().join(", ");
            if self.credentials { names().try_into().ok() } else { Some(HeaderValue::from_static("*")) }
        });
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        if self.credentials {
            headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        }
    }

    fn allows(&self, origin: &HeaderValue) -> bool {
        let Ok(origin) = origin.to_str().map(canonical) else { return false };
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

    fn write(
        &self,
        headers: &mut HeaderMap,
        name: HeaderName,
        wildcard: impl FnOnce(&HeaderMap) -> Option<HeaderValue>,
    ) {
        let value = match self {
            Self::Empty => None,
            Self::Wildcard => wildcard(headers),
            Self::Of(value) => Some(value.clone()),
        };
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            headers.insert(name, value);
        }
    }
}
