//! Follows a part of a constant back to the stored weights that it is made from.

use smallvec::SmallVec;
use tenure_graph::ops::{Need, Needs, Piece, Positions, Reach};
use tenure_graph::{Constant, Data, Dim, Graph, Node, Shape, Substitution, Target, Value};

/// The most values that the source of one constant may go through.
const MAX_VALUES: usize = 64;

/// For each axis of a value, the positions that are wanted; `None` for all.
pub(crate) type Part = SmallVec<[Option<Positions>; 4]>;

/// All of `value`.
pub(crate) fn whole(value: Value<'_>) -> Part {
    Part::from_elem(None, value.rank())
}

/// How a run comes by a part of a value.
pub(crate) struct Source<'g> {
    pub value: Value<'g>,
    pub way: Way<'g>,
    /// The most bytes of what `way` gives.
    pub bytes: u64,
    /// What is then taken from that.
    pub rest: Part,
}

pub(crate) enum Way<'g> {
    /// It is in memory already.
    Given,
    /// From the file.
    Load(Part),
    /// By its node, restricted to each of the pieces.
    Compute {
        pieces: Vec<Piece>,
        operands: Vec<Source<'g>>,
    },
    /// By fetching only the rows of `table` that `indices` lists, and giving them this shape.
    Lookup {
        indices: Box<Source<'g>>,
        table: Box<Source<'g>>,
        shape: Shape,
    },
}

impl<'g> Source<'g> {
    /// Adds the values that it takes from memory. They are the same for every part of its value.
    pub fn list_given(&self, given: &mut Vec<Value<'g>>) {
        match &self.way {
            Way::Given => given.push(self.value),
            Way::Load(_) => {}
            Way::Compute { operands, .. } => {
                for operand in operands {
                    operand.list_given(given);
                }
            }
            Way::Lookup { indices, table, .. } => {
                indices.list_given(given);
                table.list_given(given);
            }
        }
    }
}

/// The constants that a run can make from the model's files.
pub(crate) struct Streamable {
    /// By value: how many values its source goes through, or zero if it has none.
    sizes: Vec<usize>,
}

impl Streamable {
    pub fn of(graph: &Graph) -> Self {
        let mut streamable = Self {
            sizes: vec![0; graph.values().len()],
        };
        // Ids rise from operands to results.
        for value in graph.values().filter(|value| value.root().is_constant()) {
            streamable.sizes[value.id().index()] = streamable.size(value);
        }
        streamable
    }

    pub fn has(&self, value: Value<'_>) -> bool {
        self.sizes[value.id().index()] > 0
    }

    fn size(&self, value: Value<'_>) -> usize {
        let root = value.root();
        let elements = root.tensor_type().max_elements().unwrap_or(0);
        let is_small =
            elements.saturating_mul(root.dtype().bytes() as u64) <= Data::SMALL_BYTES as u64;
        if is_small || !root.dtype().is_plain() || root.packing().is_some() {
            return 0;
        }
        let Some(node) = value.producer() else {
            let is_in_file =
                matches!(value.weight(), Some(Constant::Bytes(data)) if data.is_external());
            return usize::from(is_in_file);
        };
        let sizes = node.operands().map(|it| self.sizes[it.id().index()]);
        let below: usize = sizes.sum();
        if below == 0 || below >= MAX_VALUES || node.results().len() != 1 {
            return 0;
        }
        below + 1
    }
}

/// Finds sources. The parts that it takes and gives are in the symbols of the graph that is being built, if any is.
#[derive(Clone, Copy)]
pub(crate) struct Finder<'a> {
    streamable: &'a Streamable,
    target: &'a dyn Target,
    symbols: Option<&'a Substitution<'a>>,
    /// Within a lookup, how many positions it lists.
    listed: Option<&'a Dim>,
}

impl<'a> Finder<'a> {
    pub fn new(
        streamable: &'a Streamable,
        target: &'a dyn Target,
        symbols: Option<&'a Substitution<'a>>,
    ) -> Self {
        Self {
            streamable,
            target,
            symbols,
            listed: None,
        }
    }

    /// The source of `part` of `value`, from the file as far as that can be.
    pub fn find<'g>(self, value: Value<'g>, part: Part) -> Source<'g> {
        if !self.streamable.has(value) {
            return self.given(value, part);
        }
        let Some(node) = value.producer() else {
            return Source {
                value,
                bytes: self.bytes(value, &part),
                way: Way::Load(part),
                rest: whole(value),
            };
        };
        match self.lookup_axis(node) {
            Some(axis) => self.lookup(node, axis, part),
            None => self.computed(node, part),
        }
    }

    /// The source of `part` of a value that is in memory.
    pub fn given<'g>(self, value: Value<'g>, part: Part) -> Source<'g> {
        Source {
            value,
            way: Way::Given,
            bytes: 0,
            rest: part,
        }
    }

    /// The axis along which `node` looks rows up in a streamable table, unless reading all rows would be less.
    pub fn lookup_axis(self, node: Node<'_>) -> Option<usize> {
        let axis = node.op().looks_up()?;
        let table = node.operand(0);
        let count = node.operand(1).elements();
        let is_sparse = count.upper_bound() <= table.dim(axis).upper_bound();
        (self.streamable.has(table) && is_sparse && !count.is_run_time()).then_some(axis)
    }

    /// The source of `part` of the result of a node that has this [`Finder::lookup_axis`].
    pub fn lookup<'g>(self, node: Node<'g>, axis: usize, part: Part) -> Source<'g> {
        let table = node.operand(0);
        let indices = node.operand(1);
        let value = node.result(0);
        let count = self.dim(&indices.elements());
        let within = Finder {
            listed: Some(&count),
            ..self
        };
        let mut rows = whole(table);
        rows[axis] = Some(Positions::Listed);
        Source {
            value,
            way: Way::Lookup {
                indices: Box::new(self.find(indices, whole(indices))),
                table: Box::new(within.find(table, rows)),
                shape: value.shape().iter().map(|dim| self.dim(dim)).collect(),
            },
            bytes: self.bytes(value, &whole(value)),
            rest: part,
        }
    }

    /// Passes as many axes of `part` on to the operands as the node allows.
    fn computed<'g>(self, node: Node<'g>, mut rest: Part) -> Source<'g> {
        let value = node.result(0);
        let mut passed = whole(value);
        let mut pieces = Vec::new();
        let mut parts: Vec<Part> = node.operands().map(whole).collect();
        for axis in 0..value.rank() {
            let Some(needs) = node.needs(axis) else {
                continue;
            };
            let Some(positions) = rest[axis]
                .clone()
                .or_else(|| self.all_of_slice(node, axis, &needs))
            else {
                continue;
            };
            let Some(narrower) = self.narrowed(node, axis, &needs, &positions, &parts) else {
                continue;
            };
            parts = narrower;
            pieces.push(self.piece(axis, &positions));
            passed[axis] = Some(positions);
            rest[axis] = None;
        }

        let operands = node.operands().zip(parts);
        let operands = operands.map(|(operand, part)| self.find(operand, part));
        Source {
            value,
            way: Way::Compute {
                pieces,
                operands: operands.collect(),
            },
            bytes: self.bytes(value, &passed),
            rest,
        }
    }

    /// All of `axis` as a range, if the node takes only some of its operand along it. No more need then be read.
    fn all_of_slice(self, node: Node<'_>, axis: usize, needs: &Needs) -> Option<Positions> {
        let length = node.result(0).dim(axis);
        let Need::Part {
            axis: own,
            reach: Reach::Shifted(_),
        } = needs.first()?
        else {
            return None;
        };
        (node.operand(0).dim(*own) != length).then(|| Positions::Range {
            start: Dim::ZERO,
            length: self.dim(&length),
        })
    }

    /// `parts` of the operands, cut down to what `positions` along `axis` of the result need. `None` if that is more
    /// than a plain range or list of each.
    fn narrowed(
        self,
        node: Node<'_>,
        axis: usize,
        needs: &Needs,
        positions: &Positions,
        parts: &[Part],
    ) -> Option<Vec<Part>> {
        let mut parts = parts.to_vec();
        let mut is_any_cut = false;
        for ((operand, need), part) in node.operands().zip(needs).zip(&mut parts) {
            let (own, reach) = match need {
                Need::Whole => continue,
                Need::Part { axis, reach } => (*axis, reach),
                Need::Positions { .. } => return None,
            };
            let is_as_long = operand.dim(own) == node.result(0).dim(axis);
            let is_same = is_as_long && (*reach == Reach::SAME || *reach == Reach::Fixed);
            let reached = match positions {
                Positions::Range { start, length } => self.reached(reach, start, length)?,
                Positions::Listed if is_same => Positions::Listed,
                Positions::Listed => return None,
            };
            if part[own].replace(reached).is_some() {
                return None;
            }
            is_any_cut = true;
        }
        // Something must still confirm that the listed positions exist.
        (is_any_cut || *positions != Positions::Listed).then_some(parts)
    }

    /// The range of an operand that a range of a result reaches, if it is exact and known before the run.
    pub fn reached(self, reach: &Reach, start: &Dim, length: &Dim) -> Option<Positions> {
        let (start, length) = match reach {
            Reach::Fixed => (start.clone(), length.clone()),
            Reach::Shifted(offset) => (start + self.dim(offset), length.clone()),
            &Reach::Scaled { times, per } => {
                let scaled = |dim: &Dim| {
                    let granules = dim.floor_div(per);
                    (&granules * per == *dim).then(|| granules * times)
                };
                (scaled(start)?, scaled(length)?)
            }
            _ => return None,
        };
        if start.is_run_time() || length.is_run_time() {
            return None;
        }
        Some(Positions::Range { start, length })
    }

    fn piece(self, axis: usize, positions: &Positions) -> Piece {
        let start = match positions {
            Positions::Range { start, .. } => start.clone(),
            Positions::Listed => Dim::ZERO,
        };
        Piece {
            axis,
            start,
            length: self.length(positions),
            origin: Dim::ZERO,
            padding: None,
        }
    }

    fn length(self, positions: &Positions) -> Dim {
        match positions {
            Positions::Range { length, .. } => length.clone(),
            Positions::Listed => self.listed.expect("only a lookup lists positions").clone(),
        }
    }

    fn bytes(self, value: Value<'_>, part: &Part) -> u64 {
        let mut bytes = self.target.element_bytes(value.dtype());
        for (axis, positions) in part.iter().enumerate() {
            let length = match positions {
                Some(positions) => self.length(positions),
                None => value.dim(axis),
            };
            bytes = bytes.saturating_mul(length.upper_bound().max(0) as u64);
        }
        bytes
    }

    fn dim(self, dim: &Dim) -> Dim {
        match self.symbols {
            Some(symbols) => symbols.apply(dim),
            None => dim.clone(),
        }
    }
}
