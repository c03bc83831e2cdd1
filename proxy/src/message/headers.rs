//! A message's headers, kept as the lines of HTTP/1.1, so that those which nothing changes pass on in one copy.

use http::{HeaderMap, HeaderName, HeaderValue};

/// A map holds three times as many, but hyper panics if it cannot add one of its own.
const MOST_IN_A_MAP: usize = 8192;

/// Names are compared without regard to case. Only the parser and `http`'s checked types can add a line.
#[derive(Clone, Debug, Default)]
pub(crate) struct Headers {
    /// Lines of the form `Name: value\r\n`. Those that were removed stay here, unlisted.
    text: Vec<u8>,
    lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug)]
struct Line {
    start: usize,
    colon: usize,
    end: usize,
}

impl Line {
    fn at(start: usize, name: &[u8], value: &[u8]) -> Self {
        Self { start, colon: start + name.len(), end: start + name.len() + value.len() + ": \r\n".len() }
    }

    fn name(self, text: &[u8]) -> &[u8] {
        text.get(self.start..self.colon).unwrap_or_default()
    }

    fn value(self, text: &[u8]) -> &[u8] {
        text.get(self.colon + 2..self.end - 2).unwrap_or_default()
    }

    #[inline]
    fn is_named(self, text: &[u8], name: &str) -> bool {
        self.colon - self.start == name.len() && self.name(text).eq_ignore_ascii_case(name.as_bytes())
    }
}

impl Headers {
    /// `head` ends with the blank line after `parsed`, which came from it.
    pub(crate) fn parsed(head: &[u8], parsed: &[httparse::Header<'_>]) -> Self {
        Self::verbatim(head, parsed).unwrap_or_else(|| {
            let mut headers = Self::default();
            for header in parsed {
                // A folded value becomes one line.
                let parts = header.value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
                headers.push(header.name.as_bytes(), Vec::from_iter(parts).join(&b' ').trim_ascii());
            }
            headers
        })
    }

    /// None unless every line is already in the form in which it is sent on.
    fn verbatim(head: &[u8], parsed: &[httparse::Header<'_>]) -> Option<Self> {
        let text = head.get(head.element_offset(parsed.first()?.name.as_bytes().first()?)?..)?.strip_suffix(b"\r\n")?;
        let (mut lines, mut end) = (Vec::with_capacity(parsed.len()), 0);
        for header in parsed {
            let line = Line::at(end, header.name.as_bytes(), header.value);
            if text.get(line.colon..line.colon + 2)? != b": " || text.get(line.end - 2..line.end)? != b"\r\n" {
                return None;
            }
            end = line.end;
            lines.push(line);
        }
        // Any more would be in a folded value.
        let line_ends = memchr::memchr_iter(b'\n', text).count();
        (end == text.len() && line_ends == lines.len()).then(|| Self { text: text.to_vec(), lines })
    }

    pub(crate) fn get(&self, name: impl AsRef<str>) -> Option<&[u8]> {
        self.all(name.as_ref()).next()
    }

    pub(crate) fn all(&self, name: impl AsRef<str>) -> impl DoubleEndedIterator<Item = &[u8]> {
        let named = self.lines.iter().filter(move |line| line.is_named(&self.text, name.as_ref()));
        named.map(|line| line.value(&self.text))
    }

    pub(crate) fn value(&self, name: impl AsRef<str>) -> Option<HeaderValue> {
        HeaderValue::from_bytes(self.get(name)?).ok()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.lines.iter().map(|line| line.name(&self.text))
    }

    /// Names in title case are what a backend gets from cloudflared, and some old ones know no other.
    pub(crate) fn append(&mut self, name: &HeaderName, value: &HeaderValue) {
        let (start, name) = (self.text.len(), name.as_str().as_bytes());
        self.push(name, value.as_bytes());
        let written = self.text.get_mut(start..start + name.len()).unwrap_or_default();
        written.split_mut(|&byte| byte == b'-').filter_map(<[u8]>::first_mut).for_each(u8::make_ascii_uppercase);
    }

    pub(crate) fn set(&mut self, name: &HeaderName, value: &HeaderValue) {
        self.remove(name);
        self.append(name, value);
    }

    #[inline]
    pub(crate) fn remove(&mut self, name: impl AsRef<str>) {
        self.lines.retain(|line| !line.is_named(&self.text, name.as_ref()));
    }

    pub(crate) fn retain(&mut self, keeps_name: impl Fn(&[u8]) -> bool) {
        self.lines.retain(|line| keeps_name(line.name(&self.text)));
    }

    fn push(&mut self, name: &[u8], value: &[u8]) {
        self.lines.push(Line::at(self.text.len(), name, value));
        self.text.extend_from_slice(name);
        self.text.extend_from_slice(b": ");
        self.text.extend_from_slice(value);
        self.text.extend_from_slice(b"\r\n");
    }

    /// At least as many bytes as [`Self::write`] adds.
    pub(crate) fn most_bytes(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn write(&self, output: &mut Vec<u8>, left_out: Option<&str>) {
        let mut run = 0..0;
        for line in self.lines.iter().filter(|line| left_out.is_none_or(|name| !line.is_named(&self.text, name))) {
            if line.start != run.end {
                output.extend_from_slice(self.text.get(run).unwrap_or_default());
                run = line.start..line.end;
            }
            run.end = line.end;
        }
        output.extend_from_slice(self.text.get(run).unwrap_or_default());
    }

    /// None if there are more headers, or longer names, than a map can hold.
    pub(crate) fn to_map(&self) -> Option<HeaderMap> {
        let mut map = (self.lines.len() <= MOST_IN_A_MAP).then(|| HeaderMap::with_capacity(self.lines.len()))?;
        for line in &self.lines {
            let name = HeaderName::from_bytes(line.name(&self.text)).ok()?;
            map.try_append(name, HeaderValue::from_bytes(line.value(&self.text)).ok()?).ok()?;
        }
        Some(map)
    }
}

impl From<&HeaderMap> for Headers {
    fn from(map: &HeaderMap) -> Self {
        let end = map.iter().fold(0, |end, (name, value)| Line::at(end, name.as_ref(), value.as_bytes()).end);
        let mut headers = Self { text: Vec::with_capacity(end), lines: Vec::with_capacity(map.len()) };
        map.iter().for_each(|(name, value)| headers.append(name, value));
        headers
    }
}

impl<const N: usize> From<[(HeaderName, HeaderValue); N]> for Headers {
    fn from(pairs: [(HeaderName, HeaderValue); N]) -> Self {
        let mut headers = Self::default();
        pairs.iter().for_each(|(name, value)| headers.append(name, value));
        headers
    }
}
