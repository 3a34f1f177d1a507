//! The front of memory against estimated time, as a table and as a picture.

use std::fmt::Write;

use serde::Serialize;
use tenure_plan::{Size, Tradeoff};

use crate::escape::{markup, tail};
use crate::table::Table;

const LEFT: f64 = 80.0;
const TOP: f64 = 60.0;
const WIDTH: f64 = 840.0;
const HEIGHT: f64 = 320.0;

const HEADING: [&str; 4] = ["memory", "estimated time", "extra work", "option"];
const NOTE: &str = "Time is over that with whole tensors, and extra work is the multiply-adds that are done twice.";

/// One row for each of `plans`, of which the first has whole tensors, with the option that asks for it.
pub fn tradeoff_table(plans: &[Tradeoff]) -> String {
    let mut table = Table::with_heading(">>><", &HEADING);
    for (index, plan) in plans.iter().enumerate() {
        let [memory, time, work, option] = cells(index, plan);
        table.row(&[&memory, &time, &work, &option]);
    }
    format!("{table}\n{NOTE}\n")
}

/// The same as one object, whose key `tradeoff` lists the plans.
pub fn tradeoff_json(plans: &[Tradeoff]) -> impl Serialize + use<> {
    #[derive(Serialize)]
    struct Row {
        budget_bytes: u64,
        relative_time: f64,
        extra_work: f64,
    }
    #[derive(Serialize)]
    struct Object {
        tradeoff: Vec<Row>,
    }
    let row = |plan: &Tradeoff| Row {
        budget_bytes: plan.budget,
        relative_time: plan.time,
        extra_work: plan.extra_work,
    };
    Object {
        tradeoff: plans.iter().map(row).collect(),
    }
}

/// Time against memory, which halves from one line to the next. `title` is the model's name.
pub fn tradeoff_svg(title: &str, plans: &[Tradeoff]) -> String {
    let scales = Scales::of(plans);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 960 440\" font-family=\"monospace\" font-size=\"11\">\n\
         <rect width=\"960\" height=\"440\" fill=\"#fff\"/>\n\
         <text x=\"{LEFT}\" y=\"24\" font-size=\"15\" font-weight=\"bold\">{}</text>\n\
         <text x=\"{LEFT}\" y=\"44\" fill=\"#555\">estimated time over that with whole tensors, against memory</text>\n\
         <rect x=\"{LEFT}\" y=\"{TOP}\" width=\"{WIDTH}\" height=\"{HEIGHT}\" fill=\"#f4f4f4\"/>\n",
        markup(&tail(title, 90)),
    );
    scales.draw_axes(&mut svg);

    let mut line = String::new();
    let mut dots = String::new();
    for (index, plan) in plans.iter().enumerate() {
        let x = scales.x(plan.budget);
        let y = scales.y(plan.time);
        let [memory, time, _, option] = cells(index, plan);
        _ = write!(line, "{x:.1},{y:.1} ");
        _ = writeln!(
            dots,
            "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"4\" fill=\"#2a6fb0\"><title>{memory}, {time}: {option}</title></circle>"
        );
    }
    _ = writeln!(
        svg,
        "<polyline points=\"{}\" fill=\"none\" stroke=\"#2a6fb0\"/>",
        line.trim_end()
    );
    svg + &dots + "</svg>\n"
}

/// The picture above the table, as one page.
pub fn tradeoff_html(title: &str, plans: &[Tradeoff]) -> String {
    let mut rows = format!("<tr><th>{}</th></tr>\n", HEADING.join("</th><th>"));
    for (index, plan) in plans.iter().enumerate() {
        _ = writeln!(
            rows,
            "<tr><td>{}</td></tr>",
            cells(index, plan).join("</td><td>")
        );
    }
    format!(
        include_str!("html/tradeoff.html"),
        title = markup(title),
        picture = tradeoff_svg(title, plans),
        rows = rows,
        note = NOTE,
    )
}

fn cells(index: usize, plan: &Tradeoff) -> [String; 4] {
    let option = match index {
        0 => "--no-tiling".into(),
        _ => format!("--budget {}", plan.budget),
    };
    [
        Size(plan.budget).to_string(),
        format!("{:.2}", plan.time),
        format!("{:.0}%", 100.0 * plan.extra_work),
        option,
    ]
}

/// The ends of both axes: powers of two for memory, and tenths for time.
struct Scales {
    least_power: u32,
    most_power: u32,
    least_tenths: i64,
    most_tenths: i64,
}

impl Scales {
    fn of(plans: &[Tradeoff]) -> Self {
        let powers = plans.iter().map(|plan| plan.budget.max(1).ilog2());
        let tenths = plans.iter().map(|plan| (10.0 * plan.time).floor() as i64);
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
