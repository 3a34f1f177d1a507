//! Windows, and loops over the parts of tensors.

use super::base::Builder;
use super::draft::Draft;
use super::scope::Prologue;
use crate::dim::{Dim, Interval, SymbolKind};
use crate::error::Error;
use crate::ids::{Origin, ValueId, Values};
use crate::node::Node;
use crate::ops::{Cut, Duplicate, Join, Narrow, Op, Piece, Tiles};
use crate::refusal::Refusal;
use crate::requirement::{Relation, Requirement};

impl Builder {
    /// `length` positions of an axis of `x`, from `start` on.
    pub fn narrow(
        &mut self,
        x: ValueId,
        axis: usize,
        start: impl Into<Dim>,
        length: impl Into<Dim>,
    ) -> Result<ValueId, Error> {
        let narrow = Narrow {
            axis,
            start: start.into(),
            length: length.into(),
        };
        let value = self.visible(x)?;
        if axis < value.rank() && narrow.start == 0 && narrow.length == value.dim(axis) {
            return Ok(x);
        }
        // Loading computes a slice of a weight without the rest of it.
        if value.is_constant()
            && narrow.start.as_const().is_some()
            && narrow.length.as_const().is_some()
        {
            return self.slice(
                x,
                axis,
                Cut::range(&narrow.start, &narrow.start + narrow.length),
            );
        }
        self.apply(narrow, &[x])
    }

    /// Adds a node that writes its one result to `window`, a view of a [`Room`](crate::ops::Room) that none of
    /// `operands` lies in. The room must be of this region, or be one that these [tiles](Builder::tiles) fill.
    pub fn apply_into(
        &mut self,
        op: impl Into<Op>,
        operands: &[ValueId],
        window: ValueId,
    ) -> Result<ValueId, Error> {
        let mut op = op.into();
        let mut drafts = self.results_of(&mut op, operands)?;
        if drafts.first().is_some_and(|draft| draft.view_of.is_some()) {
            let view = self.add_node(op, operands, drafts, Vec::new())?[0];
            return self.apply_into(Duplicate::Dense, &[view], window);
        }

        let place = self.visible(window)?;
        let room = place.root().id();
        let wanted = place.tensor_type();
        let layout = place.layout();
        let is_apart = operands
            .iter()
            .all(|&operand| self.value(operand).root().id() != room);
        let draft = match &mut drafts[..] {
            [draft]
                if draft.tensor.dtype == wanted.dtype && draft.tensor.rank() == wanted.rank() =>
            {
                draft
            }
            _ => {
                return Err(self.refuse(
                    &op.name(),
                    operands,
                    Refusal::WindowType(Box::new(wanted)),
                ));
            }
        };
        if !is_apart {
            return Err(self.refuse(&op.name(), operands, Refusal::ReadsItsRoom));
        }
        if !self.may_write(room) {
            return Err(self.refuse(&op.name(), operands, Refusal::NotWritable));
        }

        for (left, right) in std::mem::take(&mut draft.tensor.shape)
            .into_iter()
            .zip(&wanted.shape)
        {
            self.require(Requirement::new(left, Relation::Equal, right.clone()))?;
        }
        draft.tensor = wanted;
        draft.layout = layout;
        draft.view_of = Some(room);
        draft.constant = false;
        draft.counted = false;
        let result = self.add_node(op, operands, drafts, Vec::new())?[0];
        if let Some(node) = self.graph.nodes.last_mut() {
            node.window = Some(window);
        }
        Ok(result)
    }

    /// All of `room`, once these `parts` of it are written.
    pub fn join(&mut self, room: ValueId, parts: &[ValueId]) -> Result<ValueId, Error> {
        let operands = [&[room], parts].concat();
        let Some(Op::Room(declared)) = self.visible(room)?.producer().map(Node::op) else {
            return Err(self.refuse("Join", &operands, Refusal::NotSideBySide));
        };
        let join = Join {
            axis: declared.axis,
        };
        self.apply(join, &operands)
    }

    /// `op` as it must be to compute `piece` from `operands`, the parts that this [needs](Node::needs).
    pub fn restricted(&self, mut op: Op, piece: &Piece, operands: &[ValueId]) -> Op {
        op.restrict(piece, &self.infos(operands));
        op
    }

    /// Runs `body` `trips` times, and returns `rooms` as it leaves them. `body` is given the iteration's number,
    /// and returns the windows that it writes.
    pub fn tiles<E: From<Error>>(
        &mut self,
        trips: Dim,
        rooms: &[ValueId],
        body: impl FnOnce(&mut Self, Dim) -> Result<Values, E>,
    ) -> Result<Values, E> {
        let mut drafts = Vec::new();
        let mut roots = Values::new();
        for &room in rooms {
            let root = self.visible(room)?.root().id();
            let is_writable = self.may_write(root);
            roots.push(root);
            let value = self.value(room);
            let root = value.root();
            if !is_writable || value.shape() != root.shape() || value.layout() != root.layout() {
                return Err(self.refuse("Tiles", rooms, Refusal::NotWritable).into());
            }
            let mut draft = Draft::owner(root.name(), root.tensor_type(), Origin::Parameter);
            draft.layout = root.layout();
            draft.view_of = Some(root.id());
            drafts.push(draft);
        }
        if trips.is_run_time() && trips.upper_bound() == i64::MAX {
            return Err(self.refuse("Tiles", rooms, Refusal::SizeFromData).into());
        }

        let name = format!("tile{}", self.graph.symbols.len());
        let last = trips.upper_bound().saturating_sub(1).max(0);
        let index = self.new_symbol(name, Interval::new(0, last), SymbolKind::Tile);
        let mut prologue = Prologue::default();
        let region = self.in_region(|builder| {
            builder.scope().prologue = Some(Prologue {
                rooms: roots,
                first_symbol: index.index(),
                ..Prologue::default()
            });
            let writes = body(builder, index.clone().into())?;
            prologue = builder.scope().prologue.take().unwrap_or_default();
            Ok::<_, E>(writes)
        })?;

        let tiles = Tiles {
            trips,
            index,
            definitions: prologue.definitions,
            requirements: prologue.requirements,
        };
        Ok(self.add_node(Op::from(tiles), rooms, drafts, vec![region])?)
    }

    /// A name for `value`, which the caller knows to lie in `0..=most` in every iteration of [`Builder::tiles`].
    ///
    /// Shapes that are built on it stay simple, and have that bound. A run in which it does not hold fails.
    /// Elsewhere than in such a region, it is `value` itself.
    pub fn define(&mut self, value: Dim, most: i64) -> Dim {
        let high = value.upper_bound().min(most);
        let bounds = Interval::new(value.lower_bound().max(0).min(high), high);
        let is_simple = value.as_const().is_some()
            || value.as_symbol().is_some() && value.upper_bound() <= most;
        let Some(prologue) = &self.scope().prologue else {
            return value;
        };
        if is_simple || !prologue.can_evaluate(&value) {
            return value;
        }
        let key = (value, most);
        if let Some(known) = prologue.known.get(&key) {
            return known.clone();
        }

        let name = format!("rows{}", self.graph.symbols.len());
        let symbol = self.new_symbol(name, bounds, SymbolKind::Tile);
        let dim = Dim::from(symbol.clone());
        if let Some(prologue) = &mut self.scope().prologue {
            prologue.definitions.push((symbol, key.0.clone()));
            prologue.known.insert(key, dim.clone());
        }
        dim
    }

    /// Whether `root` is a room that is alive in this region from its first write on.
    fn may_write(&mut self, root: ValueId) -> bool {
        let is_room = self.value(root).is_room();
        let home = self.notes[root.index()].scope;
        let scope = self.scope();
        let is_filled_here = scope
            .prologue
            .as_ref()
            .is_some_and(|prologue| prologue.rooms.contains(&root));
        is_room && (home == scope.id || is_filled_here)
    }
}
