//! The quoting of TXT content.

pub(super) const STRING_LIMIT: usize = 255;
const WIRE_LIMIT: usize = 4_096;

/// The strings of `"one" "two"`, or unquoted content as one string. `None` if the quotes do not balance.
pub(super) fn strings(content: &str) -> Option<Vec<String>> {
    if !content.starts_with('"') {
        let bare_quotes = content.matches('"').count() - content.matches("\\\"").count();
        return bare_quotes.is_multiple_of(2).then(|| vec![content.to_owned()]);
    }
    let mut strings = Vec::new();
    let mut chars = content.chars();
    while let Some(opening) = chars.find(|c| *c != ' ') {
        if opening != '"' {
            return None;
        }
        let mut string = String::new();
        loop {
            match chars.next()? {
                '"' => break,
                '\\' => string.push(chars.next()?),
                other => string.push(other),
            }
        }
        strings.push(string);
    }
    Some(strings)
}

/// The content as sent, unless a string must be split. `None` if it is malformed or too large.
pub(super) fn stored(content: String) -> Option<String> {
    let strings = strings(&content).filter(|_| !content.is_empty())?;
    let on_the_wire: usize = strings.iter().map(|string| string.len() + string.len().div_ceil(STRING_LIMIT)).sum();
    let fits = strings.iter().all(|string| string.len() <= STRING_LIMIT);
    (on_the_wire <= WIRE_LIMIT).then(|| if fits { content } else { quoted(&strings.concat(), STRING_LIMIT) })
}

/// `text` as quoted strings of at most `limit` bytes each.
pub(super) fn quoted(mut text: &str, limit: usize) -> String {
    let mut strings = Vec::new();
    while !text.is_empty() || strings.is_empty() {
        let (string, rest) = text.split_at(text.floor_char_boundary(limit));
        strings.push(format!("\"{}\"", string.replace('\\', "\\\\").replace('"', "\\\"")));
        text = rest;
    }
    strings.join(" ")
}
