//! Cuts text into lines and records.

pub(super) fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// Each line with the text that follows it. Like the parser, it takes LF, CRLF or CR as an end.
pub(super) fn lines(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        text = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or("");
        Some((line, text))
    })
}
