//! The limit on an object's size. It counts values and not bytes, since each value takes memory however short it is.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::{Finding, Rule};

/// Every scalar, list and map counts as one.
pub const MOST_VALUES: usize = 50_000;

/// How many values something has. Counting them keeps none.
#[derive(Clone, Copy, Default)]
pub struct Size(pub usize);

impl Size {
    /// `field` is the part of the object that was counted.
    pub fn fault(self, field: &str) -> Option<Finding> {
        let problem = format!("it holds {} values, over the limit of {MOST_VALUES}", self.0);
        (self.0 > MOST_VALUES).then(|| Finding::new(Rule::TooLarge, field, problem, "split it into several objects"))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(1))
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?))*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Size {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self(count)) = items.next_element()? {
            self.0 += count;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, Self(count))) = fields.next_entry()? {
            self.0 += count;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Kind, Object};

    #[test]
    fn text_and_parsed_json_count_the_same() {
        let value = json!({"a": [1, -1, 0.5, null, true, "x,{["], "b": {}});
        let counts = [Size::deserialize(&value).unwrap(), serde_json::from_str(&value.to_string()).unwrap()];
        assert_eq!(counts.map(|size| size.0), [9, 9]);
    }

    #[test]
    fn a_route_over_the_limit_keeps_its_hosts_and_its_login_and_another_kind_is_not_decoded() {
        let metadata = json!({"name": "r", "annotations": {"cfgate.io/access-required": "a/b"}});
        let spec = json!({"hostnames": ["a.com"], "rules": vec![json!({}); MOST_VALUES]});
        let manifest = json!({"metadata": metadata, "spec": spec});
        let Ok(Object::Route(route)) = Object::decode(Kind::HttpRoute, &manifest) else { panic!("it is a route") };
        assert!(route.options.access_required.is_some() && route.hostnames.len() == 1 && route.rules.len() == 1);
        assert_eq!(Vec::from_iter(route.faults().map(|fault| fault.rule)), [Rule::TooLarge]);
        assert!(Object::decode(Kind::Gateway, &manifest).unwrap_err().problem.contains("limit of 50000"));
    }
}
