//! Every buffer and command of a plan.

use tenure_graph::ops::{Load, Positions};
use tenure_graph::{Dim, Node, Op, Value};
use tenure_plan::{Action, BufferId, Count, Plan};

use crate::Table;
use crate::diagram::detail;
use crate::tiles;

/// The buffers with their places, the counted values, and the commands by wave.
pub fn listing(plan: &Plan) -> String {
    let mut buffers = Table::with_heading(
        ">>>><<",
        &["arena", "offset", "size", "alive", "buffer", "holds"],
    );
    for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
        let interval = &buffer.interval;
        let alive = format!("{}-{}", interval.first, interval.last);
        buffers.row(&[
            &buffer.arena,
            &buffer.offset,
            &interval.size,
            &alive,
            &plan.buffer_name(id),
            &detail(plan, interval),
        ]);
    }
    for value in plan.counted() {
        buffers.row(&[
            &"-",
            &"-",
            &"counted",
            &"-",
            &value.name(),
            &value.tensor_type(),
        ]);
    }
    format!("{buffers}\n{}", commands(plan))
}

fn commands(plan: &Plan) -> Table {
    let mut table = Table::with_heading(">><", &["step", "wave", "command"]);
    let mut depth = 0;
    let mut waves = 0;
    for (at, command) in plan.commands.iter().enumerate() {
        let action = command.action;
        count_rows(&mut table, plan, &command.counts.before, depth);
        if matches!(
            action,
            Action::Else(_) | Action::EndIf(_) | Action::EndLoop(_)
        ) {
            depth -= 1;
        }

        // Only waves of kernels are numbered, as only they count towards the barriers.
        let mut wave = String::new();
        if command.starts_wave && !action.is_fence() {
            wave = waves.to_string();
            waves += 1;
        }
        table.row(&[&at, &wave, &indented(&describe(plan, action), depth)]);

        if matches!(action, Action::If(_) | Action::Else(_) | Action::Loop(_)) {
            depth += 1;
        }
        count_rows(&mut table, plan, &command.counts.after, depth);
    }
    table
}

fn count_rows(table: &mut Table, plan: &Plan, counts: &[Count], depth: usize) {
    for &count in counts {
        table.row(&[&"", &"", &indented(&describe_count(plan, count), depth)]);
    }
}

fn indented(text: &str, depth: usize) -> String {
    "  ".repeat(depth) + text
}

pub(crate) fn describe_count(plan: &Plan, count: Count) -> String {
    match count {
        Count::Retain(value) => format!("retain {}", plan.graph.value(value).name()),
        Count::Release(value) => format!("release {}", plan.graph.value(value).name()),
    }
}

pub(crate) fn describe(plan: &Plan, action: Action) -> String {
    let Some(node) = action.node().map(|id| plan.graph.node(id)) else {
        return format!("return {}", names(plan.graph.results()));
    };
    let operands = names(node.operands());
    match (action, node.op()) {
        (Action::Loop(_), Op::Tiles(tiles)) => tiles::opening(node, tiles),
        (Action::EndLoop(_), Op::Tiles(_)) => "end parts".into(),
        (Action::If(_), _) => format!("if {operands}"),
        (Action::Else(_), _) => format!("{}; else", hand_overs(node, 0)),
        (Action::EndIf(_), _) => format!("{}; end if", hand_overs(node, 1)),
        (Action::Loop(_), _) => format!("loop with {} = {operands}", names(node.carried())),
        (Action::EndLoop(_), _) => format!(
            "{}; end loop as {}",
            hand_overs(node, 0),
            names(node.results())
        ),
        (_, Op::Require(require)) => format!("require {}", require.0),
        (_, Op::Commit(_)) => "commit: nothing can fail from here on".into(),
        (_, Op::Fail(fail)) => format!("fail: {}", fail.0),
        (_, Op::ReadDims(_)) => format!("read dimensions from {operands}"),
        (_, Op::Load(load)) => {
            format!("{} = Load{}", names(node.results()), block(load, &operands))
        }
        (_, op) => format!("{} = {}({operands})", names(node.results()), op.name()),
    }
}

/// What `load` reads of its weight, in NumPy's syntax. `indices` names its operand.
fn block(load: &Load, indices: &str) -> String {
    let mut axes = Vec::new();
    for axis in &load.axes {
        axes.push(match &axis.positions {
            Positions::Range { length, .. } if *length == Dim::from(axis.stored) => ":".into(),
            Positions::Range { start, length } => format!("{start}:{}", start + length),
            Positions::Listed => indices.to_owned(),
        });
    }
    format!("[{}]", axes.join(", "))
}

fn hand_overs(node: Node<'_>, region: usize) -> String {
    format!(
        "yield {} = {}",
        names(node.yields(region).map(|(_, to)| to)),
        names(node.yields(region).map(|(from, _)| from))
    )
}

fn names<'g>(values: impl Iterator<Item = Value<'g>>) -> String {
    values.map(Value::name).collect::<Vec<_>>().join(", ")
}
