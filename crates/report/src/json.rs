//! A plan as JSON, and back.

use serde::{Deserialize, Serialize};
use tenure_graph::Target;
use tenure_plan::{Count, ParseError, Plan, Saved, SavedBuffer};

use crate::escape::is_active;
use crate::listing::{describe, describe_count};

/// A plan's sizes and counts. The methods of [`Plan`] with these names say what they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "as in `Plan`")]
pub struct Figures {
    pub arena_bytes: u64,
    pub lower_bound_bytes: u64,
    pub unpacked_bytes: u64,
    pub weight_bytes: u64,
    pub state_bytes: u64,
    pub total_bytes: u64,
    pub reuse: String,
    pub reuse_reason: String,
    pub order: String,
    pub barriers: usize,
    pub barrier_floor: usize,
}

impl Figures {
    /// The figures of `plan`.
    pub fn of(plan: &Plan) -> Self {
        Self {
            arena_bytes: plan.arena_bytes(),
            lower_bound_bytes: plan.lower_bound_bytes(),
            unpacked_bytes: plan.unpacked_bytes(),
            weight_bytes: plan.weight_bytes(),
            state_bytes: plan.state_bytes(),
            total_bytes: plan.total_bytes(),
            reuse: plan.reuse.to_string(),
            reuse_reason: plan.reason.to_string(),
            order: plan.order.to_string(),
            barriers: plan.barriers(),
            barrier_floor: plan.barrier_floor,
        }
    }
}

/// All that there is to say of a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The buffers.
    pub buffers: Vec<BufferJson>,
    /// The commands, in order.
    pub commands: Vec<CommandJson>,
}

/// A buffer, alive from command `first` to command `last`, both included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "as in `Buffer` and `Interval`")]
pub struct BufferJson {
    pub name: String,
    pub arena: usize,
    pub offset: u64,
    pub size: u64,
    pub first: u32,
    pub last: u32,
    /// The values that take the buffer over in place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_place: Vec<String>,
}

/// A value whose size is known only at run time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountedJson {
    /// Its name.
    pub name: String,
    /// Its type and shape.
    #[serde(rename = "type")]
    pub tensor: String,
}

/// A command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandJson {
    /// Its place in source order.
    pub source: u32,
    /// What it does.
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

impl PlanJson {
    /// Describes `plan`, which was made for `target`.
    pub fn of(plan: &Plan, target: &dyn Target) -> Self {
        let buffer = |(saved, buffer): (SavedBuffer, &tenure_plan::Buffer)| {
            let SavedBuffer {
                name,
                arena,
                offset,
                size,
                first,
                last,
            } = saved;
            let in_place = buffer
                .interval
                .values
                .iter()
                .skip(1)
                .map(|&value| plan.graph.value(value).name().into())
                .collect();
            BufferJson {
                name,
                arena,
                offset,
                size,
                first,
                last,
                in_place,
            }
        };
        let counts = |counts: &[Count]| {
            counts
                .iter()
                .map(|&count| describe_count(plan, count))
                .collect()
        };
        let command = |command: &tenure_plan::Command| CommandJson {
            source: command.source,
            text: describe(plan, command.action),
            starts_wave: command.starts_wave,
            before: counts(&command.counts.before),
            after: counts(&command.counts.after),
        };
        Self {
            figures: Figures::of(plan),
            arenas: plan.arenas.clone(),
            unsupported: plan
                .refusals(target)
                .into_iter()
                .map(|refusal| refusal.op)
                .collect(),
            counted: plan
                .counted()
                .map(|value| CountedJson {
                    name: value.name().into(),
                    tensor: value.tensor_type().to_string(),
                })
                .collect(),
            buffers: plan
                .saved()
                .buffers
                .into_iter()
                .zip(&plan.buffers)
                .map(buffer)
                .collect(),
            commands: plan.commands.iter().map(command).collect(),
        }
    }

    /// The decisions that [`restore`](tenure_plan::restore) takes.
    pub fn saved(&self) -> Result<Saved, ParseError> {
        let buffer = |BufferJson {
                          name,
                          arena,
                          offset,
                          size,
                          first,
                          last,
                          ..
                      }| SavedBuffer {
            name,
            arena,
            offset,
            size,
            first,
            last,
        };
        Ok(Saved {
            reuse: self.figures.reuse.parse()?,
            order: self.figures.order.parse()?,
            commands: self.commands.iter().map(|command| command.source).collect(),
            buffers: self.buffers.iter().cloned().map(buffer).collect(),
            arenas: self.arenas.clone(),
        })
    }
}

/// Indented JSON in which nothing is left that a terminal would act on.
pub fn to_json(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string_pretty(value)
        .map(|json| escaped(&json, |c| is_active(c) && c != '\n') + "\n")
}

/// `json` with the characters that `needs_escape` as `\u` escapes. They must occur only within strings.
pub(crate) fn escaped(json: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(json.len());
    json.chars().for_each(|c| {
        if needs_escape(c) {
            text += &format!("\\u{:04x}", c as u32)
        } else {
            text.push(c)
        }
    });
    text
}
