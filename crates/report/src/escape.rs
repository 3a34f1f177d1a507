//! Keeps users' names text, whatever reads the report.

/// Whether a terminal or a viewer would act on `c` and not show it.
pub(crate) fn is_active(c: char) -> bool {
    // Line separators, the marks that reverse text, and the two characters that XML forbids.
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with control characters spelled out, as in `\n` and `\u{1b}`.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` for the content or an attribute of an XML or HTML element.
pub(crate) fn markup(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// The end of `text`, in at most `width` characters.
pub(crate) fn tail(text: &str, width: usize) -> String {
    let count = text.chars().count();
    if count <= width {
        return text.into();
    }
    let end: String = text.chars().skip(count + 1 - width).collect();
    format!("…{end}")
}
