//! YAML as kubectl reads it, with the line of every field.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{Spanned, UserMessageFormatter};

// What aliases may add to a file, beyond what a file of its size can hold without them.
const ALIASED_VALUES: usize = 100_000;
const ALIASED_TEXT: usize = 8 << 20;

/// One object of a file.
pub struct YamlDocument {
    pub value: Value,
    lines: Lines,
}

/// Where a value stands in its file, and where each of its fields or items does.
#[derive(Default)]
struct Lines {
    line: u64,
    children: Vec<(String, Lines)>,
}

pub struct SyntaxError {
    pub line: u64,
    pub message: String,
}

/// The objects of a YAML or JSON stream, with lists unpacked, up to the first syntax error.
pub fn read(input: &[u8]) -> (Vec<YamlDocument>, Option<SyntaxError>) {
    let mut documents = Vec::new();
    let error = read_each(input, |document| documents.push(document)).err();
    (documents, error)
}

/// [`read`] with one object in memory at a time.
pub fn read_each(input: &[u8], mut take: impl FnMut(YamlDocument)) -> Result<(), SyntaxError> {
    let (most_values, most_text) = (input.len() / 2 + ALIASED_VALUES, 2 * input.len() + ALIASED_TEXT);
    let options = serde_saphyr::options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        emit_comments: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIASED_VALUES },
        // `kubectl get -o yaml` puts a whole cluster in one document. Depth keeps its limit.
        budget: serde_saphyr::budget! {
            max_documents: 1_000_000,
            max_nodes: 10_000_000,
            max_events: 20_000_000,
            max_total_scalar_bytes: most_text,
        },
    };
    // The parser's limits start again with each document.
    let (mut values, mut text, mut rest) = (0, 0, input);
    for parsed in serde_saphyr::read_with_options::<_, Spanned<YamlDocument>>(&mut rest, options) {
        let parsed = parsed.map_err(|error| SyntaxError::new(&error, input))?;
        let document = at(parsed.referenced.line(), parsed.value);
        measure(&document.value, &mut values, &mut text);
        if values > most_values || text > most_text {
            let message = format!(
                "aliases add more than {ALIASED_VALUES} values or {} MiB of text to the file. Fix: write out what they repeat",
                ALIASED_TEXT >> 20
            );
            return Err(SyntaxError { line: document.lines.line, message });
        }
        document.unpack().into_iter().for_each(&mut take);
    }
    Ok(())
}

impl SyntaxError {
    fn new(error: &serde_saphyr::Error, input: &[u8]) -> Self {
        // From memory, reading fails only for the encoding.
        if let (serde_saphyr::Error::IOError { .. }, Err(cause)) = (error, str::from_utf8(input)) {
            let line = 1 + input.iter().take(cause.valid_up_to()).filter(|byte| **byte == b'\n').count() as u64;
            return Self { line, message: "the file is not UTF-8 from this line on. Fix: save it as UTF-8".to_owned() };
        }
        let line = error.location().map_or(1, |location| location.line());
        Self { line, message: error.render_with_formatter(&UserMessageFormatter) }
    }
}

fn measure(value: &Value, values: &mut usize, text: &mut usize) {
    *values += 1;
    match value {
        Value::String(own) => *text += own.len(),
        Value::Array(items) => items.iter().for_each(|item| measure(item, values, text)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            *text += name.len();
            measure(field, values, text);
        }),
        _ => {}
    }
}

fn at(line: u64, mut document: YamlDocument) -> YamlDocument {
    document.lines.line = line;
    document
}

impl YamlDocument {
    pub fn empty(line: u64) -> Self {
        Self { value: Value::Null, lines: Lines { line, ..Lines::default() } }
    }

    fn unpack(mut self) -> Vec<Self> {
        let is_list = self.value.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
        let Some(items) = self.value.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) else {
            return vec![self];
        };
        let lines = self.lines.children.into_iter().find(|(name, _)| name == "items").unwrap_or_default().1.children;
        items.drain(..).zip(lines).map(|(value, (_, lines))| Self { value, lines }).collect()
    }

    /// The line and value of a field such as `spec.zones[0].name`, or of its nearest ancestor that was written.
    pub fn locate(&self, field: &str) -> (u64, &Value) {
        let (mut lines, mut value, mut rest) = (&self.lines, &self.value, field);
        while let Some((name, tail)) = first_step(rest) {
            let child = value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?));
            let Some(((_, child_lines), child)) = lines.children.iter().rfind(|(own, _)| own == name).zip(child) else {
                break;
            };
            (lines, value, rest) = (child_lines, child, tail);
        }
        (lines.line, value)
    }
}

fn first_step(path: &str) -> Option<(&str, &str)> {
    let path = path.trim_start_matches('.');
    match path.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').map(|(name, rest)| (name.trim_matches('"'), rest)),
        None if path.is_empty() => None,
        None => path.split_at_checked(path.find(['.', '[']).unwrap_or(path.len())),
    }
}

impl<'de> Deserialize<'de> for YamlDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DocumentVisitor)
    }
}

struct DocumentVisitor;

fn scalar<E>(value: impl Into<Value>) -> Result<YamlDocument, E> {
    Ok(YamlDocument { value: value.into(), lines: Lines::default() })
}

impl<'de> Visitor<'de> for DocumentVisitor {
    type Value = YamlDocument;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<YamlDocument, E> {
        scalar(())
    }

    fn visit_none<E>(self) -> Result<YamlDocument, E> {
        scalar(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<YamlDocument, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<YamlDocument, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<YamlDocument, E> {
        scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<YamlDocument, E> {
        // kubectl sends 300.0 as 300.
        let whole = value as i64;
        if whole as f64 == value { scalar(whole) } else { scalar(value) }
    }

    fn visit_str<E>(self, value: &str) -> Result<YamlDocument, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<YamlDocument, A::Error> {
        let (mut items, mut lines) = (Vec::new(), Lines::default());
        while let Some(item) = sequence.next_element::<Spanned<YamlDocument>>()? {
            let item = at(item.referenced.line(), item.value);
            lines.children.push((items.len().to_string(), item.lines));
            items.push(item.value);
        }
        Ok(YamlDocument { value: Value::Array(items), lines })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<YamlDocument, A::Error> {
        let (mut fields, mut lines) = (Map::new(), Lines::default());
        while let Some((key, field)) = mapping.next_entry::<Spanned<YamlDocument>, YamlDocument>()? {
            let field = at(key.referenced.line(), field);
            let name = match key.value.value {
                Value::String(name) => name,
                other => other.to_string(),
            };
            lines.children.push((name.clone(), field.lines));
            fields.insert(name, field.value);
        }
        Ok(YamlDocument { value: Value::Object(fields), lines })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const TWO_OBJECTS: &str = "\
kind: A
---
# nothing but a comment
---
kind: List
items:
- kind: B
  metadata:
    annotations:
      cfgate.io/ttl: '5'
  spec:
    zones:
    - &first {name: a}
    - <<: *first
      proxied: no
";

    #[test]
    fn a_field_is_found_on_its_line_or_on_its_nearest_ancestors() {
        let (documents, _) = read(TWO_OBJECTS.as_bytes());
        assert_eq!(documents.len(), 2);
        let list_item = &documents[1];
        assert_eq!(list_item.locate("").0, 7);
        assert_eq!(list_item.locate("metadata.annotations[cfgate.io/ttl]"), (10, &json!("5")));
        assert_eq!(list_item.locate("spec.zones[1].proxied"), (15, &json!(false)));
        assert_eq!(list_item.locate("spec.zones[1].name").1, "a");
        assert_eq!(list_item.locate("spec.ownership.txtRecord").0, 11);
    }

    #[test]
    fn windows_files_read_like_any_other() {
        let windows = format!("\u{feff}{}", TWO_OBJECTS.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [windows.as_bytes(), &utf16] {
            assert_eq!(read(bytes).0[1].locate("spec.zones[1].proxied"), (15, &json!(false)));
        }
    }

    #[test]
    fn a_syntax_error_has_a_line_and_spares_the_objects_before_it() {
        let (documents, error) = read("kind: A\n---\nkind: B\nkind: C\n".as_bytes());
        assert_eq!((documents.len(), error.unwrap().line), (1, 4));
    }

    #[test]
    fn deep_nesting_and_alias_bombs_are_refused() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
        let bomb = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
        let small = |levels| format!("---\na0: &a0 {{x: y}}\n{}", (1..levels).map(level).collect::<String>());
        let wide = format!("---\na: &a {}\nb: [{}]\n", "x".repeat(100_000), "*a,".repeat(9));
        let deep = format!("a0: &a0 {}\n{}", "x".repeat(100_000), (1..4).map(level).collect::<String>());
        for yaml in [bomb, "[".repeat(100_000), small(5).repeat(1000), wide.repeat(20), deep] {
            let (documents, error) = read(yaml.as_bytes());
            assert!(error.is_some() && documents.len() < 15, "{} of {:.60}", documents.len(), yaml);
        }
        assert!(read(small(2).repeat(1000).as_bytes()).1.is_none());
    }

    #[test]
    fn a_file_in_another_encoding_is_named_as_such_with_its_line() {
        let error = read(b"kind: A\nnote: caf\xe9\n").1.unwrap();
        assert!(error.line == 2 && error.message.contains("not UTF-8"), "{}: {}", error.line, error.message);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn any_text_and_any_path_get_an_answer(yaml in r"([a1é:\-\[\]{}&*!? \n]|---\n){0,30}", path in r"[a1é.\[\]]{0,8}") {
            for document in read(yaml.as_bytes()).0 {
                prop_assert!(document.locate(&path).0 >= 1);
            }
        }
    }
}
