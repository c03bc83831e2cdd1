//! Label selectors as kubectl takes them.

use kube::core::{Expression, Selector};

use crate::model::labels::{is_label_key, is_label_value};

pub fn parse(text: &str) -> Result<Selector, String> {
    let mut in_set = false;
    let terms = text.split(|c: char| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let terms = terms.map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|term| expression(term).ok_or_else(|| format!("{term:?} is not like a=b, a!=b, a, !a or a in (b,c)")))
        .collect()
}

fn expression(term: &str) -> Option<Expression> {
    let key = |text: &str| is_label_key(text.trim()).then(|| text.trim().to_owned());
    let value = |text: &str| is_label_value(text.trim()).then(|| text.trim().to_owned());
    if let Some((head, set)) = term.split_once('(') {
        let values = set.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>()?;
        match head.trim().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        }
    } else if let Some((name, other)) = term.split_once("!=") {
        Some(Expression::NotEqual(key(name)?, value(other)?))
    } else if let Some((name, wanted)) = term.split_once("==").or(term.split_once('=')) {
        Some(Expression::Equal(key(name)?, value(wanted)?))
    } else if let Some(name) = term.strip_prefix('!') {
        key(name).map(Expression::DoesNotExist)
    } else {
        key(term).map(Expression::Exists)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_kubectl_reads() {
        let selector = parse("a=b, c != d,e,!f,g in (h, i),j notin (k)").unwrap();
        assert_eq!(selector.to_string(), "a=b,c!=d,e,!f,g in (h,i),j notin (k)");
        assert!(parse("").unwrap().selects_all());
        for text in ["a b", "=b", "a in b", "a on (b)", "a in (b"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
