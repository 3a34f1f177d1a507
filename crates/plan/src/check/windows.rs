//! Rule 8: a room is touched in the graph's order, and every row read from it was written.
//!
//! - 8a. Each command finds as many writes to a room done as its node does in the graph.
//! - 8b. Each read of a room lies in rows that earlier writes cover.
//!
//! The replay treats a room as one block of bytes. Here its windows are followed row by row, through
//! every iteration of each loop over tiles, with each bounded length at its bound. By rule 8a that
//! walk may follow the graph, and need not follow the commands.

use std::collections::HashMap;
use std::ops::Range;

use tenure_graph::ops::Require;
use tenure_graph::{Dim, Graph, Node, NodeId, Op, Region, Relation, Value, ValueId};

use super::error::{CheckError, Mismatch, describe};
use crate::{Action, Plan};

pub(super) fn check(plan: &Plan) -> Result<(), CheckError> {
    let graph = &*plan.graph;
    if !graph.values().any(Value::is_room) {
        return Ok(());
    }
    require_graph_order(plan)?;

    let symbols = graph.symbol_values(|symbol| symbol.limit().unwrap_or(0));
    // No run has such lengths, so they say nothing about any.
    if !graph
        .requirements()
        .all(|(_, requirement)| requirement.holds(&symbols))
    {
        return Ok(());
    }
    if room_lengths_disagree(graph, &symbols) {
        return Ok(());
    }
    let mut walk = Walk {
        graph,
        accesses: graph
            .nodes()
            .into_iter()
            .map(|node| (node.id(), accesses(node)))
            .collect(),
        symbols,
        written: HashMap::new(),
    };
    walk.region(graph.body())?;
    for result in graph.results() {
        if let Some(access) = Access::of(result, Touch::Read) {
            walk.touch(&access, "return")?;
        }
    }
    Ok(())
}

/// Whether a length that is read from data, and that sizes a room, differs at these `symbols` from one that every
/// run requires it to match.
fn room_lengths_disagree(graph: &Graph, symbols: &[i64]) -> bool {
    let mut sizes_a_room = vec![false; graph.symbols().len()];
    let rooms = graph.values().filter(|value| value.is_room());
    for dim in rooms.flat_map(Value::shape) {
        dim.for_each_symbol(&mut |symbol| sizes_a_room[symbol.index()] = symbol.is_run_time());
    }

    for &id in &graph.body().nodes {
        if let Op::Require(Require(requirement)) = graph.node(id).op()
            && requirement.relation != Relation::AtMost
            && !requirement.holds(symbols)
        {
            let mut matters = false;
            for side in [&requirement.left, &requirement.right] {
                side.for_each_symbol(&mut |symbol| matters |= sizes_a_room[symbol.index()]);
            }
            if matters {
                return true;
            }
        }
    }
    false
}

/// Rule 8a. A window may be written again, so a read that moved past a write would find other rows.
fn require_graph_order(plan: &Plan) -> Result<(), CheckError> {
    let launches = plan
        .graph
        .nodes()
        .into_iter()
        .filter(|node| node.is_kernel());
    let expected = writes_before(launches);

    let mut commands = Vec::new();
    for (at, command) in plan.commands.iter().enumerate() {
        if let Action::Launch(id) = command.action {
            commands.push((at, plan.graph.node(id)));
        }
    }
    let found = writes_before(commands.iter().map(|&(_, node)| node));
    for (at, node) in commands {
        if found[&node.id()] != expected[&node.id()] {
            let command = describe(plan, at);
            return Err(CheckError::WindowOrder { command });
        }
    }
    Ok(())
}

/// For each of `nodes` and each room that it touches: how many of the nodes before it write that room.
fn writes_before<'g>(nodes: impl Iterator<Item = Node<'g>>) -> HashMap<NodeId, Vec<usize>> {
    let mut writes: HashMap<ValueId, usize> = HashMap::new();
    let mut seen = HashMap::new();
    for node in nodes {
        let rooms = node
            .operands()
            .chain(node.window())
            .map(Value::root)
            .filter(|root| root.is_room());
        let counts = rooms.map(|room| writes.get(&room.id()).copied().unwrap_or(0));
        seen.insert(node.id(), counts.collect());
        if let Some(window) = node.window() {
            *writes.entry(window.root().id()).or_default() += 1;
        }
    }
    seen
}

#[derive(Clone, Copy, PartialEq)]
enum Touch {
    Read,
    Write,
}

/// Some rows of a room, along the axis on which its windows lie.
struct Access<'g> {
    value: Value<'g>,
    touch: Touch,
    start: Dim,
    length: Dim,
    /// Whether `value` is those rows as they lie, and not some other view within them.
    is_exact: bool,
}

impl<'g> Access<'g> {
    /// The rows that `value` lies in, if it lies in a room.
    fn of(value: Value<'g>, touch: Touch) -> Option<Self> {
        let room = value.root();
        let Op::Room(declared) = room.producer()?.op() else {
            return None;
        };
        let mut views = Vec::new();
        let mut source = value;
        while let Some(node) = source
            .producer()
            .filter(|node| node.is_view() || node.window().is_some())
        {
            if node.is_view() {
                views.push(node);
            }
            source = node.window().unwrap_or_else(|| node.operand(0));
        }

        let mut access = Self {
            value,
            touch,
            start: Dim::ZERO,
            length: room.dim(declared.axis),
            is_exact: true,
        };
        for view in views.into_iter().rev() {
            match view.op() {
                Op::Join(_) => {}
                Op::Narrow(narrow) if access.is_exact && narrow.axis == declared.axis => {
                    access.start = access.start + &narrow.start;
                    access.length = narrow.length.clone();
                }
                _ => access.is_exact = false,
            }
        }
        Some(access)
    }
}

/// What `node` itself reads from rooms, and then what it writes to one.
fn accesses(node: Node<'_>) -> Vec<Access<'_>> {
    // A view reads nothing, and the region of tiles does all that they do to their rooms.
    if node.is_view() || matches!(node.op(), Op::Tiles(_)) {
        return Vec::new();
    }
    let reads = node
        .operands()
        .filter_map(|operand| Access::of(operand, Touch::Read));
    let write = node
        .window()
        .and_then(|window| Access::of(window, Touch::Write));
    reads.chain(write).collect()
}

struct Walk<'g> {
    graph: &'g Graph,
    accesses: HashMap<NodeId, Vec<Access<'g>>>,
    symbols: Vec<i64>,
    /// By room: the rows that hold something, as ranges that neither overlap nor touch.
    written: HashMap<ValueId, Vec<Range<i64>>>,
}

impl Walk<'_> {
    /// A room is written only in its own region, or by tiles there. So one pass through any other region will do.
    fn region(&mut self, region: &Region) -> Result<(), CheckError> {
        for node in region.nodes.iter().map(|&id| self.graph.node(id)) {
            let accesses = self.accesses.remove(&node.id()).unwrap_or_default();
            for access in &accesses {
                self.touch(access, node.name())?;
            }
            self.accesses.insert(node.id(), accesses);

            match node.op() {
                Op::Room(_) => _ = self.written.remove(&node.result(0).id()),
                Op::Tiles(tiles) => {
                    for index in 0..self.evaluate(&tiles.trips)? {
                        self.graph
                            .set_symbol_value(&mut self.symbols, tiles.index.index(), index);
                        for (symbol, definition) in &tiles.definitions {
                            let value = self.evaluate(definition)?;
                            self.graph
                                .set_symbol_value(&mut self.symbols, symbol.index(), value);
                        }
                        self.region(&node.regions()[0])?;
                    }
                }
                _ => node
                    .regions()
                    .iter()
                    .try_for_each(|inner| self.region(inner))?,
            }
        }
        Ok(())
    }

    /// Rule 8b for a read. A write adds its rows.
    fn touch(&mut self, access: &Access<'_>, node: &str) -> Result<(), CheckError> {
        let length = self.evaluate(&access.length)?;
        if length <= 0 || access.value.is_empty() {
            return Ok(());
        }
        let start = self.evaluate(&access.start)?;
        let mut rows = start..start.saturating_add(length);
        let room = access.value.root();
        let written = self.written.entry(room.id()).or_default();

        if access.touch == Touch::Read {
            if written
                .iter()
                .any(|range| range.start <= rows.start && rows.end <= range.end)
            {
                return Ok(());
            }
            return Err(CheckError::Unwritten {
                command: format!("node `{node}`"),
                value: format!("{}[{rows:?}]", room.name()),
            });
        }
        // A write to some other view may leave gaps in its rows, so it does not count.
        if access.is_exact {
            written.retain(|range| {
                let is_apart = range.end < rows.start || rows.end < range.start;
                if !is_apart {
                    rows = rows.start.min(range.start)..rows.end.max(range.end);
                }
                is_apart
            });
            written.push(rows);
        }
        Ok(())
    }

    fn evaluate(&self, dim: &Dim) -> Result<i64, CheckError> {
        Ok(dim.eval(&self.symbols).ok_or(Mismatch::TileOverflows)?)
    }
}
