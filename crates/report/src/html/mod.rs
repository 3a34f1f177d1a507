//! One page to explore a layout in, with nothing to fetch.

use serde_json::json;

use crate::escape::{is_active, markup};
use crate::json::escaped;
use crate::svg::COLOURS;
use crate::{Diagram, printable};

/// The map of offsets against time and the curve of live bytes, with waves, zoom, search and details on hover.
pub fn html(diagram: &Diagram) -> String {
    // Times count from the first, so that large ones keep their precision in JavaScript.
    let (span, floors) = (diagram.span(), diagram.floors());
    let block = |block: &crate::Block| {
        let (start, end) = (block.time.start - span.start, block.time.end - span.start);
        let texts =
            [&block.name, &block.detail, &block.later_names.join(" ")].map(|text| printable(text));
        json!([
            texts,
            block.arena,
            block.bytes.start,
            block.size(),
            start,
            end
        ])
    };
    let data = json!({
        "origin": span.start.to_string(),
        "length": span.end - span.start,
        "floors": floors,
        "blocks": diagram.blocks.iter().map(block).collect::<Vec<_>>(),
        "curve": diagram.curve().iter().map(|&(time, alive)| (time - span.start, alive)).collect::<Vec<_>>(),
        "commands": diagram.commands.iter().map(|command| printable(command)).collect::<Vec<_>>(),
        "waves": diagram.waves,
        "colours": COLOURS,
    });
    format!(
        include_str!("page.html"),
        title = markup(&diagram.title),
        caption = markup(&diagram.caption),
        data = escaped(&data.to_string(), |c| is_active(c)
            || matches!(c, '<' | '>' | '&')),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
    )
}
