//! The front of memory against estimated time, as a table and as a picture.

use std::fmt::Write;

use serde::Serialize;
use tenure_plan::{Size, TotalTradeoff, Tradeoff};

use crate::escape::{markup, tail};
use crate::table::Table;

const LEFT: f64 = 80.0;
const TOP: f64 = 60.0;
const WIDTH: f64 = 840.0;
const HEIGHT: f64 = 320.0;
/// The height of one picture, with its title and its axes.
const PANEL: usize = 440;

/// What less memory costs in time.
#[derive(Clone, Copy, Debug)]
pub struct Fronts<'a> {
    /// For the arena and state. The first has whole tensors.
    pub arena: &'a [Tradeoff],
    /// With the weights too. It is empty if none can be streamed.
    pub total: &'a [TotalTradeoff],
}

/// One front, as it is shown.
struct Curve {
    heading: [&'static str; 4],
    caption: &'static str,
    note: &'static str,
    rows: Vec<Row>,
}

struct Row {
    bytes: u64,
    time: f64,
    /// What it pays for its size.
    price: String,
    /// The option that asks for it.
    option: String,
}

impl Row {
    fn cells(&self) -> [String; 4] {
        [
            Size(self.bytes).to_string(),
            format!("{:.2}", self.time),
            self.price.clone(),
            self.option.clone(),
        ]
    }
}

impl Fronts<'_> {
    fn curves(self) -> Vec<Curve> {
        let arena_row = |(index, plan): (usize, &Tradeoff)| Row {
            bytes: plan.budget,
            time: plan.time,
            price: format!("{:.0}%", 100.0 * plan.extra_work),
            option: match index {
                0 => "--no-tiling".into(),
                _ => format!("--budget {}", plan.budget),
            },
        };
        let mut curves = vec![Curve {
            heading: ["memory", "estimated time", "extra work", "option"],
            caption: "estimated time over that with whole tensors, against memory",
            note: "Time is over that with whole tensors, and extra work is the multiply-adds that are done twice.",
            rows: self.arena.iter().enumerate().map(arena_row).collect(),
        }];

        let total_row = |plan: &TotalTradeoff| Row {
            bytes: plan.total_budget,
            time: plan.time,
            price: Size(plan.streamed_bytes).to_string(),
            option: format!("--total-budget {}", plan.total_budget),
        };
        if !self.total.is_empty() {
            curves.push(Curve {
                heading: ["total", "estimated time", "streamed", "option"],
                caption: "estimated time over that with resident weights, against all memory",
                note: "The total has the weights in it. What is streamed is read in each run, here from the system's cache.",
                rows: self.total.iter().map(total_row).collect(),
            });
        }
        curves
    }
}

/// One row for each plan, with the option that asks for it.
pub fn tradeoff_table(fronts: Fronts<'_>) -> String {
    let mut tables = Vec::new();
    for curve in fronts.curves() {
        let mut table = Table::with_heading(">>><", &curve.heading);
        for row in &curve.rows {
            let [memory, time, price, option] = row.cells();
            table.row(&[&memory, &time, &price, &option]);
        }
        tables.push(format!("{table}\n{}\n", curve.note));
    }
    tables.join("\n")
}

/// The same as one object, whose keys `tradeoff` and `total_tradeoff` list the plans.
pub fn tradeoff_json(fronts: Fronts<'_>) -> impl Serialize + use<> {
    #[derive(Serialize)]
    struct ArenaRow {
        budget_bytes: u64,
        relative_time: f64,
        extra_work: f64,
    }
    #[derive(Serialize)]
    struct TotalRow {
        total_budget_bytes: u64,
        weight_bytes: u64,
        streamed_bytes: u64,
        relative_time: f64,
    }
    #[derive(Serialize)]
    struct Object {
        tradeoff: Vec<ArenaRow>,
        total_tradeoff: Vec<TotalRow>,
    }
    let arena_row = |plan: &Tradeoff| ArenaRow {
        budget_bytes: plan.budget,
        relative_time: plan.time,
        extra_work: plan.extra_work,
    };
    let total_row = |plan: &TotalTradeoff| TotalRow {
        total_budget_bytes: plan.total_budget,
        weight_bytes: plan.weight_bytes,
        streamed_bytes: plan.streamed_bytes,
        relative_time: plan.time,
    };
    Object {
        tradeoff: fronts.arena.iter().map(arena_row).collect(),
        total_tradeoff: fronts.total.iter().map(total_row).collect(),
    }
}

/// Time against memory, which halves from one line to the next. `title` is the model's name.
pub fn tradeoff_svg(title: &str, fronts: Fronts<'_>) -> String {
    let curves = fronts.curves();
    let height = PANEL * curves.len();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 960 {height}\" font-family=\"monospace\" font-size=\"11\">\n\
         <rect width=\"960\" height=\"{height}\" fill=\"#fff\"/>\n\
         <text x=\"{LEFT}\" y=\"24\" font-size=\"15\" font-weight=\"bold\">{}</text>\n",
        markup(&tail(title, 90)),
    );
    for (index, curve) in curves.iter().enumerate() {
        _ = writeln!(svg, "<g transform=\"translate(0 {})\">", PANEL * index);
        draw(curve, &mut svg);
        svg += "</g>\n";
    }
    svg + "</svg>\n"
}

fn draw(curve: &Curve, svg: &mut String) {
    _ = writeln!(
        svg,
        "<text x=\"{LEFT}\" y=\"44\" fill=\"#555\">{}</text>\n\
         <rect x=\"{LEFT}\" y=\"{TOP}\" width=\"{WIDTH}\" height=\"{HEIGHT}\" fill=\"#f4f4f4\"/>",
        curve.caption
    );
    let scales = Scales::of(&curve.rows);
    scales.draw_axes(svg);

    let mut line = String::new();
    let mut dots = String::new();
    for row in &curve.rows {
        let x = scales.x(row.bytes);
        let y = scales.y(row.time);
        let [memory, time, _, option] = row.cells();
        _ = write!(line, "{x:.1},{y:.1} ");
        _ = writeln!(
            dots,
            "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"4\" fill=\"#2a6fb0\"><title>{memory}, {time}: {option}</title></circle>"
        );
    }
    _ = write!(
        svg,
        "<polyline points=\"{}\" fill=\"none\" stroke=\"#2a6fb0\"/>\n{dots}",
        line.trim_end()
    );
}

/// The pictures above the tables, as one page.
pub fn tradeoff_html(title: &str, fronts: Fronts<'_>) -> String {
    let mut tables = String::new();
    for curve in fronts.curves() {
        let heading = curve.heading.join("</th><th>");
        _ = writeln!(tables, "<table>\n<tr><th>{heading}</th></tr>");
        for row in &curve.rows {
            _ = writeln!(
                tables,
                "<tr><td>{}</td></tr>",
                row.cells().join("</td><td>")
            );
        }
        _ = writeln!(tables, "</table>\n<p>{}</p>", curve.note);
    }
    format!(
        include_str!("html/tradeoff.html"),
        title = markup(title),
        picture = tradeoff_svg(title, fronts),
        tables = tables,
    )
}

/// The ends of both axes: powers of two for memory, and tenths for time.
struct Scales {
    least_power: u32,
    most_power: u32,
    least_tenths: i64,
    most_tenths: i64,
}

impl Scales {
    fn of(rows: &[Row]) -> Self {
        let powers = rows.iter().map(|row| row.bytes.max(1).ilog2());
        let tenths = rows.iter().map(|row| (10.0 * row.time).floor() as i64);
        Self {
            least_power: powers.clone().min().unwrap_or(0),
            most_power: powers.max().unwrap_or(0).min(62) + 1,
            least_tenths: tenths.clone().min().unwrap_or(10).min(9),
            most_tenths: tenths.max().unwrap_or(10) + 1,
        }
    }

    fn x(&self, bytes: u64) -> f64 {
        let doublings = (bytes.max(1) as f64).log2() - f64::from(self.least_power);
        LEFT + WIDTH * doublings / f64::from(self.most_power - self.least_power)
    }

    fn y(&self, time: f64) -> f64 {
        let range = (self.most_tenths - self.least_tenths) as f64;
        TOP + HEIGHT * (self.most_tenths as f64 - 10.0 * time) / range
    }

    fn draw_axes(&self, svg: &mut String) {
        const MOST_LINES: usize = 10;
        let powers = self.least_power..=self.most_power;
        for power in powers.clone().step_by(powers.count().div_ceil(MOST_LINES)) {
            let x = self.x(1 << power);
            _ = writeln!(svg, "<path d=\"M{x:.1} {TOP}v{HEIGHT}\" stroke=\"#ddd\"/>");
            let below = TOP + HEIGHT + 15.0;
            _ = writeln!(
                svg,
                "<text x=\"{x:.1}\" y=\"{below}\" text-anchor=\"middle\">{}</text>",
                Size(1 << power)
            );
        }

        let spacing = ((self.most_tenths - self.least_tenths) as usize).div_ceil(MOST_LINES);
        for tenths in (self.least_tenths..=self.most_tenths).step_by(spacing) {
            let time = tenths as f64 / 10.0;
            let y = self.y(time);
            _ = writeln!(svg, "<path d=\"M{LEFT} {y:.1}h{WIDTH}\" stroke=\"#ddd\"/>");
            let beside = LEFT - 6.0;
            _ = writeln!(
                svg,
                "<text x=\"{beside}\" y=\"{:.1}\" text-anchor=\"end\">{time:.1}</text>",
                y + 4.0
            );
        }
    }
}
