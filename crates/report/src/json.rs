//! A plan as JSON, and back.

use serde::{Deserialize, Serialize};
use tenure_graph::Target;
use tenure_plan::{Command, Count, ParseError, Plan, Saved, SavedBuffer};

use crate::escape::is_active;
use crate::listing::{describe, describe_count};

/// A plan's sizes and counts. The methods of [`Plan`] with these names say what they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "as in `Plan`")]
pub struct Figures {
    pub arena_bytes: u64,
    pub lower_bound_bytes: u64,
    pub unpacked_bytes: u64,
    pub weight_bytes: u64,
    #[serde(default)]
    pub streamed_bytes: u64,
    pub state_bytes: u64,
    pub total_bytes: u64,
    pub reuse: String,
    pub reuse_reason: String,
    pub order: String,
    pub barriers: usize,
    pub barrier_floor: usize,
    /// As in [`Graph::extra_work`](tenure_graph::Graph::extra_work).
    #[serde(default)]
    pub extra_work: f64,
}

impl Figures {
    /// The figures of `plan`.
    pub fn of(plan: &Plan) -> Self {
        Self {
            arena_bytes: plan.arena_bytes(),
            lower_bound_bytes: plan.lower_bound_bytes(),
            unpacked_bytes: plan.unpacked_bytes(),
            weight_bytes: plan.weight_bytes(),
            streamed_bytes: plan.streamed_bytes(),
            state_bytes: plan.state_bytes(),
            total_bytes: plan.total_bytes(),
            reuse: plan.reuse.to_string(),
            reuse_reason: plan.reason.to_string(),
            order: plan.order.to_string(),
            barriers: plan.barriers(),
            barrier_floor: plan.barrier_floor,
            extra_work: plan.graph.extra_work(),
        }
    }
}

/// All that there is to say of a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanJson {
    /// Its sizes and counts.
    #[serde(flatten)]
    pub figures: Figures,
    /// The size of each arena.
    pub arenas: Vec<u64>,
    /// The operators that are planned but that the target cannot run.
    pub unsupported: Vec<String>,
    /// The values that `arena_bytes` leaves out.
    pub counted: Vec<CountedJson>,
    /// The buffers, by first command.
    pub buffers: Vec<SavedBuffer>,
    /// The commands, in order.
    pub commands: Vec<CommandJson>,
}

/// A value whose size is known only at run time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountedJson {
    /// The name that the graph gives it.
    pub name: String,
    /// Its type and shape.
    #[serde(rename = "type")]
    pub tensor: String,
}

/// A command. Only `source` is read back; the rest describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandJson {
    /// Its place in source order.
    pub source: u32,
    /// What it does, as the listing says it.
    pub text: String,
    /// Whether it waits for all earlier commands.
    pub starts_wave: bool,
    /// The retains and releases that precede it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<String>,
    /// Those that follow it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
}

impl CommandJson {
    fn of(plan: &Plan, command: &Command) -> Self {
        let count = |&count: &Count| describe_count(plan, count);
        Self {
            source: command.source,
            text: describe(plan, command.action),
            starts_wave: command.starts_wave,
            before: command.counts.before.iter().map(count).collect(),
            after: command.counts.after.iter().map(count).collect(),
        }
    }
}

impl PlanJson {
    /// Describes `plan`, which was made for `target`.
    pub fn of(plan: &Plan, target: &dyn Target) -> Self {
        let refusals = plan.refusals(target).into_iter();
        let counted = plan.counted().map(|value| CountedJson {
            name: value.name().into(),
            tensor: value.tensor_type().to_string(),
        });
        let commands = plan.commands.iter().map(|it| CommandJson::of(plan, it));
        Self {
            figures: Figures::of(plan),
            arenas: plan.arenas.clone(),
            unsupported: refusals.map(|refusal| refusal.op).collect(),
            counted: counted.collect(),
            buffers: plan.saved().buffers,
            commands: commands.collect(),
        }
    }

    /// The decisions that [`restore`](tenure_plan::restore) takes. Fails on an unknown mode or order.
    pub fn saved(&self) -> Result<Saved, ParseError> {
        Ok(Saved {
            reuse: self.figures.reuse.parse()?,
            order: self.figures.order.parse()?,
            commands: self.commands.iter().map(|command| command.source).collect(),
            buffers: self.buffers.clone(),
            arenas: self.arenas.clone(),
        })
    }
}

/// Indented JSON in which nothing is left that a terminal would act on.
pub fn to_json(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string_pretty(value)?;
    // A bare newline is indentation: those within strings are escaped already.
    Ok(escaped(&json, |c| is_active(c) && c != '\n') + "\n")
}

/// `json` with the characters that `needs_escape` as `\u` escapes. They must occur only within strings.
pub(crate) fn escaped(json: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if needs_escape(c) {
            text += &format!("\\u{:04x}", c as u32);
        } else {
            text.push(c);
        }
    }
    text
}
