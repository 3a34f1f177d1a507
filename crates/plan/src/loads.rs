//! What the runs of a plan read from the model's files.

use tenure_graph::ops::{Loop, Tiles};
use tenure_graph::{Graph, Node, Op, Region};

use crate::Plan;

impl Plan {
    /// The bytes that one run reads from the model's files, with each bounded length at its bound.
    ///
    /// Of two branches, the one that reads more counts. A loop whose count depends on data counts once.
    pub fn streamed_bytes(&self) -> u64 {
        let graph = &*self.graph;
        let mut walk = Walk {
            graph,
            symbols: graph.symbol_values(|symbol| symbol.limit().unwrap_or(0)),
        };
        walk.region(graph.body())
    }
}

struct Walk<'g> {
    graph: &'g Graph,
    symbols: Vec<i64>,
}

impl Walk<'_> {
    fn region(&mut self, region: &Region) -> u64 {
        let mut bytes = 0_u64;
        for &id in &region.nodes {
            bytes = bytes.saturating_add(self.node(self.graph.node(id)));
        }
        bytes
    }

    fn node(&mut self, node: Node<'_>) -> u64 {
        match node.op() {
            Op::Load(load) => {
                let elements = node.result(0).elements().eval(&self.symbols);
                count(elements).saturating_mul(load.dtype.bytes() as u64)
            }
            Op::Tiles(tiles) => self.tiles(tiles, &node.regions()[0]),
            Op::Loop(Loop { trips: Some(trips) }) if !trips.is_run_time() => {
                let trips = count(trips.eval(&self.symbols));
                self.region(&node.regions()[0]).saturating_mul(trips)
            }
            _ => {
                let regions = node.regions().iter();
                regions.map(|inner| self.region(inner)).max().unwrap_or(0)
            }
        }
    }

    /// Parts differ in size, so this goes through all of them.
    fn tiles(&mut self, tiles: &Tiles, body: &Region) -> u64 {
        let graph = self.graph;
        let is_load = |node: &Node<'_>| matches!(node.op(), Op::Load(_));
        if !graph.nodes_in(body).iter().any(is_load) {
            return 0;
        }
        let mut bytes = 0_u64;
        for index in 0..tiles.trips.eval(&self.symbols).unwrap_or(0) {
            graph.set_symbol_value(&mut self.symbols, tiles.index.index(), index);
            for (symbol, definition) in &tiles.definitions {
                let value = definition.eval(&self.symbols).unwrap_or(0);
                graph.set_symbol_value(&mut self.symbols, symbol.index(), value);
            }
            bytes = bytes.saturating_add(self.region(body));
        }
        bytes
    }
}

fn count(number: Option<i64>) -> u64 {
    number.unwrap_or(0).max(0) as u64
}
