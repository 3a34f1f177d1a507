//! The options that decide a plan. A saved plan records them.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tenure_runtime::{Cpu, Options, Order, Reuse, Size, rewrite};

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
    /// Allow a dimension any length up to N, under one plan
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
    /// The most that arenas and state may take, such as 8MiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub budget: Option<u64>,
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
    /// Plan the operators as written, with only shapes and constants folded
    #[arg(long)]
    pub no_rewrite: bool,
}

impl Settings {
    pub fn options(&self) -> Options {
        let mut options = Options::new()
            .reuse(self.reuse)
            .order(self.order)
            .fuse(!self.no_rewrite);
        options = options
            .arena_inputs(self.arena_inputs)
            .caller_outputs(self.caller_outputs);
        options = self.dim.iter().fold(options, |options, (name, length)| {
            options.dim(name, *length)
        });
        options = self
            .max
            .iter()
            .fold(options, |options, (name, most)| options.max(name, *most));
        (options.rewrite.states, options.rewrite.keep) = (self.state.clone(), self.keep.clone());
        options.plan.budget = self.budget;
        options
    }

    /// Whether all that these settings state, `saved` states too.
    pub fn agrees_with(&self, saved: &Self) -> bool {
        let [own, saved, default] =
            [self, saved, &Self::default()].map(|settings| serde_json::json!(settings));
        let agrees = |(key, value): (&String, &serde_json::Value)| match (
            value.as_array(),
            saved[key].as_array(),
        ) {
            (Some(items), Some(saved)) => {
                HashSet::<_>::from_iter(items).is_subset(&saved.iter().collect())
            }
            _ => *value == default[key] || *value == saved[key],
        };
        own.as_object().into_iter().flatten().all(agrees)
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

fn length(text: &str) -> Result<(String, u64), String> {
    let (name, number) = text.rsplit_once('=').ok_or("expected NAME=N")?;
    Ok((
        name.into(),
        number
            .trim()
            .parse()
            .map_err(|_| format!("`{number}` is not a length"))?,
    ))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(input, output)| (input.into(), output.into()))
        .ok_or("expected INPUT=OUTPUT")
}

/// A variable that is set to nothing counts as not set.
fn reuse(text: &str) -> Result<Reuse, tenure_runtime::plan::ParseError> {
    if text.is_empty() {
        Ok(Reuse::Auto)
    } else {
        text.parse()
    }
}

pub(crate) fn size(text: &str) -> Result<u64, tenure_runtime::plan::ParseError> {
    text.parse().map(|Size(bytes)| bytes)
}

fn alignment(text: &str) -> Result<u64, String> {
    size(text)
        .ok()
        .filter(|bytes| bytes.is_power_of_two())
        .ok_or_else(|| format!("`{text}` is not a power of two"))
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
