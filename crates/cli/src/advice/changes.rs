//! Options that can be added to a command line, and which of them are worth a plan.

use tenure_report::printable;
use tenure_runtime::CheckedPlan;
use tenure_runtime::graph::{Graph, Op};

use super::pairs;
use crate::settings::{Budget, Settings};

/// Only the user knows how long an output gets. This stands in, to show what a bound does.
const TRIAL_LENGTH: u64 = 1000;

#[derive(Clone, PartialEq)]
enum Addition {
    State(String, String),
    /// The last position of this output.
    TakeLast(String),
    /// On this axis of an output, as `OUTPUT:AXIS`.
    Bound(String),
    CallerOutputs,
    LeastBudget,
    LeastTotal,
}

impl Addition {
    fn words(&self) -> Vec<String> {
        match self {
            Self::State(input, output) => vec!["--state".into(), format!("{input}={output}")],
            Self::TakeLast(output) => vec!["--take".into(), last_position(output)],
            Self::Bound(axis) => vec!["--max".into(), format!("{axis}={TRIAL_LENGTH}")],
            Self::CallerOutputs => vec!["--caller-outputs".into()],
            Self::LeastBudget => vec!["--budget".into(), "min".into()],
            Self::LeastTotal => vec!["--total-budget".into(), "min".into()],
        }
    }

    fn apply(&self, settings: &mut Settings) {
        match self {
            Self::State(input, output) => settings.state.push((input.clone(), output.clone())),
            Self::TakeLast(output) => settings.take.push(last_position(output)),
            Self::Bound(axis) => settings.max.push((axis.clone(), TRIAL_LENGTH)),
            Self::CallerOutputs => settings.caller_outputs = true,
            Self::LeastBudget => settings.budget = Some(Budget::Min),
            Self::LeastTotal => settings.total_budget = Some(Budget::Min),
        }
    }

    fn effect(&self) -> &'static str {
        match self {
            Self::State(..) => "the caller holds no cache",
            Self::TakeLast(_) => "only the last position is computed",
            Self::Bound(_) => "a longer output fails, so give your own longest",
            Self::CallerOutputs => "the caller holds the outputs",
            Self::LeastBudget => "runs may take longer",
            Self::LeastTotal => "each run reads weights from the file",
        }
    }
}

fn last_position(output: &str) -> String {
    format!("{output}[:,-1:]")
}

/// Options to add to those that were given.
#[derive(Clone)]
pub(super) struct Change(Vec<Addition>);

impl Change {
    /// The least in place of each budget that is a size.
    pub fn least_budgets(settings: &Settings) -> Self {
        let mut additions = Vec::new();
        if let Some(Budget::Bytes(_)) = settings.budget {
            additions.push(Addition::LeastBudget);
        }
        if let Some(Budget::Bytes(_)) = settings.total_budget {
            additions.push(Addition::LeastTotal);
        }
        Self(additions)
    }

    pub fn and(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0].concat())
    }

    pub fn is_budget(&self) -> bool {
        matches!(self.0[..], [Addition::LeastBudget | Addition::LeastTotal])
    }

    pub fn replaces_budget(&self, settings: &Settings) -> bool {
        match self.0[..] {
            [Addition::LeastBudget] => settings.budget.is_some() || settings.total_budget.is_some(),
            [Addition::LeastTotal] => settings.total_budget.is_some(),
            _ => false,
        }
    }

    pub fn applied_to(&self, settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        for addition in &self.0 {
            addition.apply(&mut settings);
        }
        settings
    }

    /// Quoted for a POSIX shell. `None` if there is nothing to add, or a name would not survive being shown and pasted.
    pub fn for_a_shell(&self) -> Option<String> {
        let mut quoted = Vec::new();
        for addition in &self.0 {
            for (place, word) in addition.words().into_iter().enumerate() {
                if word != printable(&word)
                    || word.contains('`')
                    || place > 0 && word.starts_with('-')
                {
                    return None;
                }
                quoted.push(shlex::try_quote(&word).ok()?.into_owned());
            }
        }
        (!quoted.is_empty()).then(|| quoted.join(" "))
    }

    /// What else it changes, for the user to weigh.
    pub fn effects(&self) -> Vec<&'static str> {
        let mut effects: Vec<_> = self.0.iter().map(Addition::effect).collect();
        effects.dedup();
        effects
    }
}

/// `graph` is the model's own, and `plan` the one that `settings` give.
pub(super) fn worth_trying(graph: &Graph, settings: &Settings, plan: &CheckedPlan) -> Vec<Change> {
    let caches = pairs::caches(graph, &plan.graph).into_iter();
    let states = Change(
        caches
            .map(|(input, output)| Addition::State(input, output))
            .collect(),
    );
    let mut changes = vec![
        states.clone(),
        Change(vec![Addition::LeastBudget]),
        open_axes(&plan.graph),
    ];
    // To take one output drops the others, so a decoder's caches must be states first.
    if let Some(scores) = token_scores(&plan.graph, graph).filter(|_| settings.take.is_empty()) {
        changes.push(states.and(&Change(vec![Addition::TakeLast(scores.into())])));
    }
    if !settings.caller_outputs && states.0.is_empty() {
        changes.push(Change(vec![Addition::CallerOutputs]));
    }
    if plan.weight_bytes() >= plan.arena_bytes() / 4 {
        changes.push(Change(vec![Addition::LeastTotal]));
    }
    changes
}

/// A bound on each axis of an output whose length depends on data, and has none.
fn open_axes(planned: &Graph) -> Change {
    let mut bounds = Vec::new();
    for output in planned.outputs() {
        let value = planned.value(output.value);
        if !value.is_counted() {
            continue;
        }
        for (axis, length) in value.shape().iter().enumerate() {
            if length.is_run_time() && length.upper_bound() > TRIAL_LENGTH as i64 {
                bounds.push(Addition::Bound(format!("{}:{axis}", output.name)));
            }
        }
    }
    Change(bounds)
}

/// An output of `[batch, positions, vocabulary]`, whose last axis is as long as a table that the model looks tokens up in.
/// `planned` must have room for more than one position.
fn token_scores<'g>(planned: &'g Graph, graph: &Graph) -> Option<&'g str> {
    let nodes = graph.nodes();
    let lookups = nodes
        .iter()
        .filter(|node| matches!(node.op(), Op::Gather(_)));
    let tables = lookups
        .map(|node| node.operand(0))
        .filter(|table| table.is_constant() && table.rank() >= 2);
    let vocabulary = tables.filter_map(|table| table.dim(0).as_const()).max()?;
    let scores = planned.outputs().iter().find(|output| {
        let value = planned.value(output.value);
        value.rank() == 3 && value.dim(1) != 1 && value.dim(2) == vocabulary
    })?;
    Some(&scores.name)
}
