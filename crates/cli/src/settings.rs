//! The options that decide a plan. A saved plan records them.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tenure_runtime::plan::ParseError;
use tenure_runtime::{Cpu, Options, Order, Reuse, Size, Tiling, rewrite};

use crate::memory::{self, Memory};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BackendName {
    #[default]
    Cpu,
    Wgpu,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Args, Serialize, Deserialize)]
#[command(next_help_heading = "Plan options", about = None, long_about = None)]
#[serde(default)]
pub(crate) struct Settings {
    /// Fix a dimension. One without a name is called INPUT:AXIS
    #[arg(long, value_name = "NAME=N", value_parser = length)]
    pub dim: Vec<(String, u64)>,
    /// Allow a dimension any length up to N, under one plan. One that depends on data is called OUTPUT:AXIS
    #[arg(long, value_name = "NAME=N", value_parser = length)]
    pub max: Vec<(String, u64)>,
    /// When bytes may be reused: auto, none, guarded, waves or tight
    #[arg(long, value_name = "MODE", env = "TENURE_REUSE", default_value_t, value_parser = reuse)]
    #[serde(serialize_with = "as_text", deserialize_with = "from_text")]
    pub reuse: Reuse,
    /// The order of commands: auto, source, memory or barriers
    #[arg(long, default_value_t)]
    #[serde(serialize_with = "as_text", deserialize_with = "from_text")]
    pub order: Order,
    /// What runs the model
    #[arg(long, value_enum, default_value_t)]
    pub backend: BackendName,
    /// Threads for the CPU's kernels, each with its own scratch [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=Cpu::MAX_THREADS as i64))]
    pub threads: Option<u16>,
    /// Align buffers to this power of two [default: 64 on the CPU, 256 on wgpu]
    #[arg(long, value_name = "N", value_parser = alignment)]
    pub align: Option<u64>,
    /// The most that arenas and state may take, such as 8MiB; or `min` for the least that they can
    #[arg(long, value_name = "SIZE|min", value_parser = budget)]
    pub budget: Option<Budget>,
    /// The most that arenas, state and weights may take, or `min`. Weights that do not fit are read in each run
    #[arg(long, value_name = "SIZE|min", value_parser = budget)]
    pub total_budget: Option<Budget>,
    /// A memory for a part of the arena. Repeat it, fastest first; the bytes that are used most go in the fastest
    #[arg(long, value_name = "NAME=SIZE")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<Memory>,
    /// Hold every tensor whole
    #[arg(long)]
    #[serde(default = "before_tiling")]
    pub no_tiling: bool,
    /// Put inputs inside the arena
    #[arg(long)]
    pub arena_inputs: bool,
    /// Put outputs outside the arena
    #[arg(long)]
    pub caller_outputs: bool,
    /// Feed an output back as state; `*` matches alike on both sides
    #[arg(long, value_name = "INPUT=OUTPUT", value_parser = pair)]
    pub state: Vec<(String, String)>,
    /// Keep an intermediate value readable after the run
    #[arg(long, value_name = "NAME")]
    pub keep: Vec<String>,
    /// Compute only this output, or this part of it in NumPy's syntax, such as `logits[:,-1:]`
    #[arg(long, value_name = "NAME[SLICES]")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub take: Vec<String>,
    /// Plan the operators as written, with only shapes and constants folded
    #[arg(long)]
    pub no_rewrite: bool,
}

/// In a saved plan it is a number, or the word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Budget {
    Min,
    #[serde(untagged)]
    Bytes(u64),
}

impl Settings {
    pub fn options(&self) -> Options {
        let mut options = Options::new()
            .reuse(self.reuse)
            .order(self.order)
            .fuse(!self.no_rewrite)
            .arena_inputs(self.arena_inputs)
            .caller_outputs(self.caller_outputs);
        for (name, length) in &self.dim {
            options = options.dim(name, *length);
        }
        for (name, most) in &self.max {
            options = options.max(name, *most);
        }
        options.rewrite.states = self.state.clone();
        options.memories = memory::capacities(&self.memory);
        options.rewrite.keep = self.keep.clone();
        options.rewrite.take = self.take.clone();
        if let Some(Budget::Bytes(bytes)) = self.budget {
            options.plan.budget = Some(bytes);
        }
        match self.total_budget {
            Some(Budget::Bytes(bytes)) => options = options.total_budget(bytes),
            Some(Budget::Min) => options = options.least_total(),
            None => {}
        }
        let wants_least = self.budget == Some(Budget::Min);
        if self.no_tiling || self.no_rewrite {
            options.tiling = Tiling::Off;
            // With whole tensors, the tightest layout is all that is left to ask for.
            if wants_least && self.reuse == Reuse::Auto {
                options.plan.reuse = Reuse::Tight;
            }
        } else if wants_least {
            options.tiling = Tiling::Smallest;
        }
        options
    }

    /// Whether all that these settings state, `saved` states too.
    pub fn agrees_with(&self, saved: &Self) -> bool {
        // Comparing the saved form covers every option, those that are added later too.
        let own = serde_json::json!(self);
        let saved = serde_json::json!(saved);
        let default = serde_json::json!(Self::default());
        let mut options = own.as_object().into_iter().flatten();
        options.all(|(key, value)| *value == default[key] || is_within(value, &saved[key]))
    }

    /// Tells whether an input of the model is fed back.
    pub fn state_matcher(&self) -> impl Fn(&str) -> bool {
        let inputs = self.state.iter().map(|(input, _)| input.as_str());
        let (patterns, names): (HashSet<_>, HashSet<_>) =
            inputs.partition(|input| input.contains('*'));
        move |input| {
            names.contains(input)
                || patterns
                    .iter()
                    .any(|pattern| rewrite::starred(pattern, input).is_some())
        }
    }

    /// The length or bound that was given for each dimension.
    pub fn lengths(&self) -> HashMap<&str, u64> {
        self.max
            .iter()
            .chain(&self.dim)
            .map(|(name, length)| (name.as_str(), *length))
            .collect()
    }
}

/// Whether an option is as it was saved, or lists nothing but what was saved.
fn is_within(given: &serde_json::Value, saved: &serde_json::Value) -> bool {
    match (given.as_array(), saved.as_array()) {
        (Some(given), Some(saved)) => {
            let saved: HashSet<_> = saved.iter().collect();
            given.iter().all(|item| saved.contains(item))
        }
        _ => given == saved,
    }
}

/// Why the text of an option was refused. The argument parser adds the option's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadValue {
    #[error("expected NAME=N")]
    NamedLength,
    #[error("`{0}` is not a length")]
    Length(String),
    #[error("expected INPUT=OUTPUT")]
    Pair,
    #[error("`{0}` is not a power of two")]
    Alignment(String),
    #[error("expected seconds, such as 10 or 0.5")]
    Seconds,
}

fn length(text: &str) -> Result<(String, u64), BadValue> {
    let (name, number) = text.rsplit_once('=').ok_or(BadValue::NamedLength)?;
    match number.trim().parse() {
        Ok(length) => Ok((name.into(), length)),
        Err(_) => Err(BadValue::Length(number.into())),
    }
}

fn pair(text: &str) -> Result<(String, String), BadValue> {
    let (input, output) = text.split_once('=').ok_or(BadValue::Pair)?;
    Ok((input.into(), output.into()))
}

/// A variable that is set to nothing counts as not set.
fn reuse(text: &str) -> Result<Reuse, ParseError> {
    if text.is_empty() {
        Ok(Reuse::Auto)
    } else {
        text.parse()
    }
}

pub(crate) fn size(text: &str) -> Result<u64, ParseError> {
    text.parse().map(|Size(bytes)| bytes)
}

fn budget(text: &str) -> Result<Budget, tenure_runtime::plan::ParseError> {
    if text.trim().eq_ignore_ascii_case("min") {
        Ok(Budget::Min)
    } else {
        size(text).map(Budget::Bytes)
    }
}

/// A saved plan that does not mention tiling has whole tensors.
fn before_tiling() -> bool {
    true
}

fn alignment(text: &str) -> Result<u64, BadValue> {
    match size(text) {
        Ok(bytes) if bytes.is_power_of_two() => Ok(bytes),
        _ => Err(BadValue::Alignment(text.into())),
    }
}

fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)?
        .parse()
        .map_err(serde::de::Error::custom)
}
