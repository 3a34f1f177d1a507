//! What `tenure run` prints.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use tenure_report::{Figures, Table};
use tenure_runtime::{Backend, CheckedPlan, Session, Size};

use super::run_summary::Described;
use super::run_times::Times;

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
    pub outputs: Vec<Described>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    profile: Vec<OperatorTime>,
    #[serde(skip)]
    pub times: Times,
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

/// What each operator takes in one of `runs`, slowest first.
fn times_by_operator<B: Backend>(session: &Session<'_, B>, runs: f64) -> Vec<OperatorTime> {
    let mut by_operator: BTreeMap<String, OperatorTime> = BTreeMap::new();
    for (node, time) in session.profile() {
        let entry = by_operator.entry(node.op().name()).or_default();
        entry.commands += 1;
        entry.ms += milliseconds(time) / runs;
    }

    let mut times: Vec<_> = by_operator
        .into_iter()
        .map(|(op, time)| OperatorTime { op, ..time })
        .collect();
    times.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    times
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
            times: Times::default(),
        }
    }

    /// The report, as text with colours or as JSON.
    pub fn finish<B: Backend>(
        mut self,
        session: &Session<'_, B>,
        format: Format,
    ) -> Result<String> {
        self.median_ms = milliseconds(self.times.median());
        let counted = session.counted();
        self.dynamic_peak_bytes = counted.peak_bytes;
        self.dynamic_peak_count = counted.peak;
        self.profile = times_by_operator(session, self.times.count() as f64);
        match format {
            Format::Json => Ok(tenure_report::to_json(&self)?),
            Format::Text => Ok(self.text()),
        }
    }

    fn text(&self) -> String {
        let mut tables = vec![self.figures_table().to_string()];
        if !self.outputs.is_empty() {
            tables.push(self.outputs_table().to_string());
        }
        if !self.profile.is_empty() {
            tables.push(self.profile_table().to_string());
        }
        tables.join("\n")
    }

    fn figures_table(&self) -> Table {
        let total = Size(self.figures.total_bytes);
        let weights = Size(self.figures.weight_bytes);
        let arena = Size(self.figures.arena_bytes);
        let state = Size(self.figures.state_bytes);

        let mut figures = Table::new("<><");
        figures.row(&[
            &"total",
            &total,
            &format!("weights {weights} + arena {arena} + state {state}"),
        ]);
        if self.dynamic_peak_count > 0 {
            let note = format!(
                "at the peak, in {} values sized at run time; not in the total",
                self.dynamic_peak_count
            );
            figures.row(&[&"counted", &Size(self.dynamic_peak_bytes), &note]);
        }
        figures.row(&[&"load", &format!("{:.1} ms", self.load_ms)]);
        let runs = self.times.count();
        let median = if runs > 1 {
            format!("the median of {runs}")
        } else {
            String::new()
        };
        figures.row(&[&"run", &format!("{:.3} ms", self.median_ms), &median]);
        figures
    }

    fn outputs_table(&self) -> Table {
        let mut outputs = Table::with_heading("<<<", &["output", "type", "values"]);
        for output in &self.outputs {
            outputs.row(&[&output.name, &output.tensor, &output.summary]);
        }
        outputs
    }

    fn profile_table(&self) -> Table {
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
        profile
    }
}
