//! Keeps users' names text, whatever reads the report.

/// Whether a terminal or a viewer would act on `c` and not show it.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with control characters spelled out, as in `\n` and `\u{1b}`.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| {
        if is_active(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    });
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

/// The end of `text`, which is where exported names differ, in at most `width` characters.
pub(crate) fn tail(text: &str, width: usize) -> String {
    let count = text.chars().count();
    if count <= width {
        text.into()
    } else {
        ['…']
            .into_iter()
            .chain(text.chars().skip(count + 1 - width))
            .collect()
    }
}
