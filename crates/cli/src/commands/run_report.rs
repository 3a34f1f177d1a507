//! What `tenure run` prints.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use tenure_report::{Figures, Table};
use tenure_runtime::{Backend, CheckedPlan, Session, Size, TensorView};

use crate::output::{deliver, deliver_text};

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    figures: Figures,
    load_ms: f64,
    median_ms: f64,
    dynamic_peak_bytes: u64,
    dynamic_peak_count: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outputs: Vec<Described>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    profile: Vec<OperatorTime>,
    #[serde(skip)]
    pub times: Vec<Duration>,
}

#[derive(Serialize)]
struct Described {
    name: String,
    #[serde(rename = "type")]
    tensor: String,
    summary: String,
}

#[derive(Default, Serialize)]
struct OperatorTime {
    op: String,
    commands: usize,
    /// For one run.
    ms: f64,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

impl Report {
    pub fn new(plan: &CheckedPlan, load: Duration) -> Self {
        Self {
            figures: Figures::of(plan),
            load_ms: milliseconds(load),
            median_ms: 0.0,
            dynamic_peak_bytes: 0,
            dynamic_peak_count: 0,
            outputs: Vec::new(),
            profile: Vec::new(),
            times: Vec::new(),
        }
    }

    pub fn describe(&mut self, results: &[(&str, TensorView<'_>)]) {
        let describe = |(name, tensor): &(&str, TensorView<'_>)| Described {
            name: name.to_string(),
            tensor: format!("{}{:?}", tensor.dtype(), tensor.shape()),
            summary: summary(tensor),
        };
        self.outputs.extend(results.iter().map(describe));
    }

    pub fn finish<B: Backend>(mut self, session: &Session<'_, B>, format: Format) -> Result<()> {
        let runs = self.times.len();
        self.times.sort();
        self.median_ms = milliseconds((self.times[(runs - 1) / 2] + self.times[runs / 2]) / 2);
        (self.dynamic_peak_bytes, self.dynamic_peak_count) =
            (session.counted().peak_bytes, session.counted().peak);
        let mut by_operator: BTreeMap<String, OperatorTime> = BTreeMap::new();
        for (node, time) in session.profile() {
            let entry = by_operator.entry(node.op().name()).or_default();
            (entry.commands, entry.ms) = (entry.commands + 1, entry.ms + milliseconds(time) / runs as f64);
        }
        self.profile = by_operator.into_iter().map(|(op, time)| OperatorTime { op, ..time }).collect();
        self.profile.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        match format {
            Format::Json => deliver(None, tenure_report::to_json(&self)?.as_bytes()),
            Format::Text => deliver_text(None, &self.text()),
        }
    }

    fn text(&self) -> String {
        let Figures { total_bytes, weight_bytes, arena_bytes, state_bytes, .. } = self.figures;
        let [total, weights, arena, state] = [total_bytes, weight_bytes, arena_bytes, state_bytes].map(Size);
        let mut figures = Table::new("<><");
        figures.row(&[&"total", &total, &format!("weights {weights} + arena {arena} + state {state}")]);
        if self.dynamic_peak_count > 0 {
            let note = format!(
                "at the peak, in {} values sized at run time; not in the total",
                self.dynamic_peak_count
            );
            figures.row(&[&"counted", &Size(self.dynamic_peak_bytes), &note]);
        }
        figures.row(&[&"load", &format!("{:.1} ms", self.load_ms)]);
        let median =
            if self.times.len() > 1 { format!("the median of {}", self.times.len()) } else { String::new() };
        figures.row(&[&"run", &format!("{:.3} ms", self.median_ms), &median]);

        let mut outputs = Table::with_heading("<<<", &["output", "type", "values"]);
        self.outputs.iter().for_each(|output| outputs.row(&[&output.name, &output.tensor, &output.summary]));
        let mut profile = Table::with_heading(">>><", &["ms", "share", "commands", "operator"]);
        let whole: f64 = self.profile.iter().map(|time| time.ms).sum();
        for OperatorTime { op, commands, ms } in &self.profile {
            profile.row(&[
                &format!("{ms:.3}"),
                &format!("{:.1}%", 100.0 * ms / whole.max(f64::MIN_POSITIVE)),
                commands,
                op,
            ]);
        }
        let tables = [(figures, 1), (outputs, self.outputs.len()), (profile, self.profile.len())];
        tables
            .iter()
            .filter(|(_, rows)| *rows > 0)
            .map(|(table, _)| table.to_string())
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// All elements of a small tensor, or the range and the mean of a large one.
fn summary(tensor: &TensorView<'_>) -> String {
    const SHOWN: usize = 8;
    if let Some(strings) = tensor.as_strings() {
        return format!(
            "{:?}{}",
            &strings[..strings.len().min(SHOWN)],
            if strings.len() > SHOWN { " and more" } else { "" }
        );
    }
    let dtype = tensor.dtype();
    let elements = tensor.as_bytes().unwrap_or_default().chunks(dtype.bytes().max(1));
    let number = |element: &[u8]| {
        let unsigned = || element.try_into().map_or(f64::NAN, |bytes| u64::from_le_bytes(bytes) as f64);
        dtype
            .read_float(element)
            .or(dtype.read_integer(element).map(|integer| integer as f64))
            .unwrap_or_else(unsigned)
    };
    if elements.len() <= SHOWN {
        let text = |element| {
            dtype
                .read_integer(element)
                .map_or_else(|| (number(element) as f32).to_string(), |integer| integer.to_string())
        };
        return format!("[{}]", elements.map(text).collect::<Vec<_>>().join(", "));
    }
    let numbers = elements.clone().map(number).filter(|number| !number.is_nan());
    let (least, most) = numbers
        .clone()
        .fold((f64::NAN, f64::NAN), |(least, most), number| (number.min(least), number.max(most)));
    let (count, sum) = (numbers.clone().count(), numbers.sum::<f64>());
    let missing =
        if count < elements.len() { format!(", {} NaN", elements.len() - count) } else { String::new() };
    let integers = elements.clone().map(|element| dtype.read_integer(element));
    let range = match (integers.clone().min().flatten(), integers.max().flatten()) {
        (Some(least), Some(most)) => format!("from {least} to {most}"),
        _ => format!("from {} to {}", least as f32, most as f32),
    };
    format!("{range}, mean {}{missing}", (sum / count as f64) as f32)
}
