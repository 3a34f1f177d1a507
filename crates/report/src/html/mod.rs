//! One page to explore a layout in, with nothing to fetch.

use serde_json::{Value, json};
use tenure_plan::Size;

use crate::escape::{is_active, markup};
use crate::json::escaped;
use crate::labels::Labels;
use crate::svg::{COLOURS, share_colour};
use crate::{Block, Diagram, printable};

/// The map of offsets against time and the curve of live bytes, with waves, zoom, search and details on hover.
pub fn html(diagram: &Diagram) -> String {
    // Times count from the first, so that large ones keep their precision in JavaScript.
    let span = diagram.span();
    let origin = span.start;
    let labels = diagram.labels();
    let blocks: Vec<_> = diagram
        .blocks
        .iter()
        .map(|block| row(block, origin, &labels))
        .collect();
    let curve: Vec<_> = diagram
        .curve()
        .iter()
        .map(|level| (level.time - origin, level.alive))
        .collect();
    let commands: Vec<_> = diagram
        .commands
        .iter()
        .map(|text| printable(text))
        .collect();
    let data = json!({
        "origin": origin.to_string(),
        "length": span.end - origin,
        "floors": diagram.floors(),
        "blocks": blocks,
        "curve": curve,
        "commands": commands,
        "waves": diagram.waves,
        "colours": COLOURS,
    });

    format!(
        include_str!("page.html"),
        title = markup(&diagram.title),
        caption = markup(&diagram.caption),
        shares = shares(diagram),
        data = escaped(&data.to_string(), is_unsafe_in_script),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
    )
}

/// A bar of the weights, the state and the arena, to one scale, with a legend.
fn shares(diagram: &Diagram) -> String {
    if diagram.shares.is_empty() {
        return String::new();
    }
    let mut bar = String::new();
    let mut legend = format!("<b>total {}</b>", Size(diagram.total()));
    for &(name, bytes) in &diagram.shares {
        let colour = share_colour(name);
        bar += &format!("<span style=\"flex:{bytes};background:{colour}\"></span>");
        legend += &format!(
            " <i style=\"background:{colour}\"></i>{name} {}",
            Size(bytes)
        );
    }
    format!("<div id=\"total\"><div>{bar}</div>{legend}</div>")
}

/// A block as the page's script reads it: an array, since there may be very many.
fn row(block: &Block, origin: u64, labels: &Labels<'_>) -> Value {
    let shorter: Vec<_> = labels
        .shorter_forms(&block.name)
        .iter()
        .map(|form| printable(form))
        .collect();
    let texts = [
        printable(&block.name),
        printable(&block.detail),
        printable(&block.later_names.join(" ")),
    ];
    let start = block.time.start - origin;
    let end = block.time.end - origin;
    json!([
        texts,
        block.arena,
        block.bytes.start,
        block.size(),
        start,
        end,
        shorter
    ])
}

/// A name such as `</script>` must not end the element that holds the data.
fn is_unsafe_in_script(c: char) -> bool {
    is_active(c) || matches!(c, '<' | '>' | '&')
}
