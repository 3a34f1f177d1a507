//! Offsets against time, as a picture.

use std::fmt::Write;

use tenure_plan::Size;

use crate::escape::{markup, tail};
use crate::labels::Labels;
use crate::{Block, Diagram};

const LEFT: f64 = 80.0;
const TOP: f64 = 60.0;
const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 340.0;
const CHARACTER_WIDTH: f64 = 6.7;

/// Neighbours in time get colours that differ.
pub(crate) const COLOURS: [&str; 8] = [
    "#8ec1e8", "#f4b679", "#96d3a0", "#e9a0b4", "#bfb0e6", "#e8d579", "#84d2d0", "#d3b299",
];

/// Each buffer as a rectangle, with the live bytes as a line over them.
pub fn svg(diagram: &Diagram) -> String {
    let canvas = Canvas {
        span: diagram.span(),
        floors: diagram.floors(),
        labels: diagram.labels(),
    };
    let height = if diagram.shares.is_empty() { 440 } else { 490 };
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 960 {height}\" font-family=\"monospace\" font-size=\"11\">\n\
         <rect width=\"960\" height=\"{height}\" fill=\"#fff\"/>\n\
         <text x=\"{LEFT}\" y=\"24\" font-size=\"15\" font-weight=\"bold\">{}</text>\n\
         <text x=\"{LEFT}\" y=\"44\" fill=\"#555\">{}; the line is the bytes alive</text>\n\
         <rect x=\"{LEFT}\" y=\"{TOP}\" width=\"{WIDTH}\" height=\"{HEIGHT}\" fill=\"#f4f4f4\"/>\n",
        markup(&tail(&diagram.title, 90)),
        markup(&diagram.caption),
    );
    for (block, colour) in diagram.blocks.iter().zip(COLOURS.iter().cycle()) {
        canvas.block(&mut svg, block, colour);
    }
    for &floor in canvas.floors.iter().take(diagram.arenas.len()).skip(1) {
        _ = writeln!(
            svg,
            "<path d=\"M{LEFT} {:.1}h{WIDTH}\" stroke=\"#555\" stroke-dasharray=\"4 3\"/>",
            canvas.y(floor)
        );
    }

    let mut curve = String::new();
    for level in diagram.curve() {
        _ = write!(
            curve,
            "H{:.1}V{:.1}",
            canvas.x(level.time),
            canvas.y(level.alive)
        );
    }
    _ = writeln!(
        svg,
        "<path d=\"M{LEFT} {}{curve}\" fill=\"none\" stroke=\"#222\"/>",
        TOP + HEIGHT
    );

    let unit = if diagram.commands.is_empty() {
        "time"
    } else {
        "command"
    };
    canvas.axes(&mut svg, unit);
    if !diagram.shares.is_empty() {
        total_bar(&mut svg, diagram);
    }
    svg + "</svg>\n"
}

/// The arena beside the weights and the state, to one scale, with a legend.
fn total_bar(svg: &mut String, diagram: &Diagram) {
    const BAR_TOP: f64 = TOP + HEIGHT + 46.0;
    const LEGEND_WIDTH: f64 = 170.0;
    let total = diagram.total();
    let baseline = BAR_TOP + 31.0;
    _ = writeln!(
        svg,
        "<text x=\"{LEFT}\" y=\"{baseline}\" font-weight=\"bold\">total {}</text>",
        Size(total)
    );

    let mut x = LEFT;
    let mut legend = LEFT + LEGEND_WIDTH;
    for &(name, bytes) in &diagram.shares {
        let colour = share_colour(name);
        let width = WIDTH * bytes as f64 / total.max(1) as f64;
        _ = writeln!(
            svg,
            "<path d=\"M{x:.1} {BAR_TOP}h{:.1}v14H{x:.1}zM{legend} {baseline}h9v-9h-9z\" fill=\"{colour}\"/>\n\
             <text x=\"{}\" y=\"{baseline}\">{name} {}</text>",
            width.max(1.0),
            legend + 14.0,
            Size(bytes)
        );
        x += width;
        legend += LEGEND_WIDTH;
    }
}

pub(crate) fn share_colour(name: &str) -> &'static str {
    match name {
        "weights" => "#b8b8b8",
        "state" => "#f08a24",
        _ => "#2f7cc0",
    }
}

/// Maps times and stacked offsets to points. Offset zero is at the bottom.
struct Canvas<'d> {
    span: std::ops::Range<u64>,
    floors: Vec<u64>,
    labels: Labels<'d>,
}

impl Canvas<'_> {
    fn top(&self) -> u64 {
        self.floors.last().copied().unwrap_or(0)
    }

    fn x(&self, time: u64) -> f64 {
        LEFT + WIDTH * (time - self.span.start) as f64 / (self.span.end - self.span.start) as f64
    }

    fn y(&self, byte: u64) -> f64 {
        TOP + HEIGHT * (1.0 - byte as f64 / self.top().max(1) as f64)
    }

    fn block(&self, svg: &mut String, block: &Block, colour: &str) {
        let floor = self.floors[block.arena];
        let x = self.x(block.time.start);
        let y = self.y(floor + block.bytes.end);
        let width = self.x(block.time.end) - x;
        let height = self.y(floor + block.bytes.start) - y;

        // An outline would hide a thin block.
        let outline = if width.min(height) > 4.0 {
            " stroke=\"#fff\""
        } else {
            ""
        };
        let size = Size(block.size());
        let about = format!(
            "{size} at {}: {} {}",
            block.bytes.start, block.name, block.detail
        );
        let about = markup(about.trim_end());
        _ = writeln!(
            svg,
            "<rect x=\"{x:.2}\" y=\"{y:.2}\" width=\"{:.2}\" height=\"{:.2}\" fill=\"{colour}\"{outline}><title>{about}</title></rect>",
            width.max(0.25),
            height.max(0.25),
        );

        let room = ((width - 6.0) / CHARACTER_WIDTH) as usize;
        if height >= 14.0 && room >= block.name.chars().count().min(8) {
            _ = writeln!(
                svg,
                "<text x=\"{:.1}\" y=\"{:.1}\">{}</text>",
                x + 3.0,
                y + height / 2.0 + 4.0,
                markup(&self.labels.shorten(&block.name, room.max(1)))
            );
        }
    }

    fn axes(&self, svg: &mut String, unit: &str) {
        // Multiples of a power of two are round in every unit of bytes.
        let step = self.top().div_ceil(6).max(1).next_power_of_two();
        for byte in (0..=self.top() / step).map(|tick| tick * step) {
            let y = self.y(byte);
            _ = writeln!(
                svg,
                "<path d=\"M{LEFT} {y:.1}h-3\" stroke=\"#555\"/><text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{}</text>",
                LEFT - 6.0,
                y + 4.0,
                Size(byte)
            );
        }

        let step = decimal_step((self.span.end - self.span.start).div_ceil(6));
        for time in (self.span.start.div_ceil(step)..=self.span.end / step).map(|tick| tick * step)
        {
            let x = self.x(time);
            let anchor = if x > LEFT + WIDTH - 60.0 {
                "end"
            } else {
                "middle"
            };
            _ = writeln!(
                svg,
                "<text x=\"{x:.1}\" y=\"{}\" text-anchor=\"{anchor}\">{time}</text>",
                TOP + HEIGHT + 15.0
            );
        }
        _ = writeln!(
            svg,
            "<text x=\"{}\" y=\"{}\" text-anchor=\"middle\" fill=\"#555\">{unit}</text>",
            LEFT + WIDTH / 2.0,
            TOP + HEIGHT + 32.0
        );
    }
}

/// The first of 1, 2, 5, 10, 20 and so on that is at least `least`.
fn decimal_step(least: u64) -> u64 {
    let power = 10_u64.pow(least.max(1).ilog10());
    let steps = [1, 2, 5, 10].map(|factor| power.saturating_mul(factor));
    steps
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(least)
}
