//! What a plan computes in parts, in the model's own names.

use tenure_graph::ops::Tiles;
use tenure_graph::{Node, Op, Value};
use tenure_plan::{Home, Plan, Size};

/// How the plan is tiled, as a count of runs and a remark. `None` if every tensor is computed at once.
pub(crate) fn summary(plan: &Plan) -> Option<(usize, String)> {
    let runs = plan.graph.tiled_runs();
    if runs == 0 {
        return None;
    }
    let remark = match plan.graph.extra_work() {
        0.0 => "runs of nodes that work in parts".into(),
        share => format!(
            "runs of nodes that work in parts, for {:.0}% more multiply-adds",
            100.0 * share
        ),
    };
    Some((runs, remark))
}

/// The text of the command that opens a loop over tiles.
pub(crate) fn opening(node: Node<'_>, tiles: &Tiles) -> String {
    let bound = if tiles.trips.as_const().is_some() {
        ""
    } else {
        "up to "
    };
    format!(
        "in {bound}{} parts: {}",
        tiles.trips.upper_bound(),
        node.name()
    )
}

/// The type of `value`, with the most that each length can be where it changes from part to part.
pub(crate) fn type_of(value: Value<'_>) -> String {
    let mut tensor = value.tensor_type();
    for dim in &mut tensor.shape {
        let mut varies = false;
        dim.for_each_symbol(&mut |symbol| varies |= !symbol.is_input() && !symbol.is_run_time());
        if varies {
            *dim = dim.upper_bound().into();
        }
    }
    tensor.to_string()
}

/// What there is to say about how the tensor that `value` belongs to is computed in parts, a sentence for each fact.
pub(crate) fn explanation(plan: &Plan, value: Value<'_>) -> Vec<String> {
    let graph = &plan.graph;
    let name = value.name();
    let makes_it = |node: &Node<'_>| node.is_kernel() && node.result(0).name() == name;

    let mut facts = Vec::new();
    for node in graph.nodes() {
        if let Op::Tiles(tiles) = node.op()
            && graph.nodes_in(&node.regions()[0]).iter().any(makes_it)
        {
            facts.push(format!("computed {}", opening(node, tiles)));
        }
    }
    let makers = graph.nodes().into_iter().filter(makes_it).count();
    if facts.is_empty() && makers > 1 {
        facts.push(format!(
            "computed by {makers} commands, a part or a copy each"
        ));
    }

    let stores = [
        ("halo", "its last rows, for the next part"),
        ("ring", "its rows for a reader that lags"),
    ];
    for (suffix, purpose) in stores {
        let wanted = format!("{name}/{suffix}");
        for room in graph
            .values()
            .filter(|room| room.is_room() && room.name() == wanted)
        {
            if let Home::Arena(id) = plan.homes[room.id().index()] {
                let size = Size(plan.buffers[id.index()].interval.size);
                facts.push(format!("`{wanted}` keeps {purpose}, in {size}"));
            }
        }
    }
    facts
}
