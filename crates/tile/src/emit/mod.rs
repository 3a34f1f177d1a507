//! Builds the nodes that take the place of a run.

mod blocks;
mod combine;
pub(crate) mod loads;
mod rows;
mod stream;

use std::collections::HashMap;

use tenure_graph::ops::{Duplicate, Need, Piece, Reach, Room};
use tenure_graph::{
    Builder, DType, Dim, Error, Graph, Node, Shape, Substitution, TensorType, ValueId, Values,
};
use tenure_rewrite::Splice;

use self::combine::Reducer;
use self::rows::{Rows, Sweep};
use self::stream::{Band, Stream};
use crate::run::{Form, Member};
use crate::search::Cut;
use crate::span::ceil_div;
use crate::storage::Storage;

/// The edit that replaces the members of `cut`, where its sink is.
pub(crate) fn splice<'g>(graph: &'g Graph, cut: &'g Cut) -> Splice<'g> {
    let mut operands = Vec::new();
    let mut results = Vec::new();
    for member in cut.members.iter().rev() {
        let node = graph.node(member.node);
        for (index, operand) in node.operands().enumerate() {
            if source(cut, member, index).is_none() {
                operands.push(operand.id());
            }
        }
        if member.is_kept {
            results.push(node.result(0).id());
        }
    }

    let old_operands = operands.clone();
    let build =
        move |builder: &mut Builder, symbols: &Substitution<'_>, new_operands: &[ValueId]| {
            let outside = old_operands
                .iter()
                .copied()
                .zip(new_operands.iter().copied());
            Emitter::new(builder, graph, cut, symbols, outside.collect())?.emit(builder)
        };
    Splice {
        at: cut.members[0].node,
        operands,
        results,
        build: Box::new(build),
    }
}

/// The member of `cut` that computes an operand of `member`, unless it comes from outside.
fn source(cut: &Cut, member: &Member, operand: usize) -> Option<usize> {
    member.operands[operand]
        .member
        .filter(|&source| source < cut.members.len())
}

/// All of a new `room`, once `value` is copied to it.
fn room_holding(
    builder: &mut Builder,
    room: Room,
    name: &str,
    value: ValueId,
) -> Result<ValueId, Error> {
    let room = builder.apply(room, &[])?;
    builder.suggest_name(room, name)?;
    let copy = builder.apply_into(Duplicate::Dense, &[value], room)?;
    builder.join(room, &[copy])
}

struct Emitter<'a> {
    graph: &'a Graph,
    cut: &'a Cut,
    symbols: &'a Substitution<'a>,
    /// The new graph's value for each that the run reads from outside.
    outside: HashMap<ValueId, ValueId>,
    /// By member. A sink that reduces has none.
    streams: Vec<Option<Stream>>,
    reducer: Option<Reducer>,
    /// The iterations before the sink's first part, in which only the members that lead it compute.
    warm_up: i64,
}

/// What one iteration leaves.
struct Iteration {
    /// By member: what it wrote to its rooms.
    writes: Vec<Values>,
    /// The result so far of a sink that reduces.
    so_far: Option<ValueId>,
}

impl<'a> Emitter<'a> {
    fn new(
        builder: &mut Builder,
        graph: &'a Graph,
        cut: &'a Cut,
        symbols: &'a Substitution<'a>,
        outside: HashMap<ValueId, ValueId>,
    ) -> Result<Self, Error> {
        let mut emitter = Self {
            graph,
            cut,
            symbols,
            outside,
            streams: Vec::new(),
            reducer: None,
            warm_up: 0,
        };
        for member in cut.members.iter() {
            let node = graph.node(member.node);
            let axis = member.direction.axis;
            let storage = Storage::of(member, cut.step);
            emitter.warm_up = emitter
                .warm_up
                .max(ceil_div(member.pace.lead, storage.rows));
            if let Some(combine) = member.direction.combine {
                emitter.streams.push(None);
                emitter.reducer = Some(Reducer {
                    op: symbols.op(node.op()),
                    combine,
                    axis,
                    length: emitter.length(member),
                    operand: symbols.tensor_type(node.operand(0)),
                });
                continue;
            }

            let result = node.result(0);
            let room = Room {
                tensor: symbols.tensor_type(result),
                axis,
                order: result.axis_order(),
            };
            builder.label(node.name());
            let stream = Stream::new(builder, result.name(), room, storage, member.pace.lead)?;
            emitter.streams.push(Some(stream));
        }
        Ok(emitter)
    }

    /// Builds the run, and returns what is read after it, earliest first.
    fn emit(&self, builder: &mut Builder) -> Result<Values, Error> {
        let mut start = None;
        if let Some(reducer) = &self.reducer {
            builder.label(self.node(0).name());
            start = reducer.start(builder)?;
        }
        let members = &self.cut.members;
        let mut wholes = if members[members.len() - 1].form == Form::Unrolled {
            self.unroll(builder, start)?
        } else {
            self.repeat(builder, start)?
        };

        let mut results = Values::new();
        for (index, member) in members
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, member)| member.is_kept)
        {
            let node = self.node(index);
            if node.is_view() {
                let mut operands = Values::new();
                for (at, operand) in node.operands().enumerate() {
                    operands.push(match source(self.cut, member, at) {
                        Some(source) => wholes[&source],
                        None => self.outside[&operand.id()],
                    });
                }
                builder.label(node.name());
                wholes.insert(index, builder.apply(self.symbols.op(node.op()), &operands)?);
            }
            results.push(wholes[&index]);
        }
        Ok(results)
    }

    /// Builds each part in turn. Returns the whole results by member.
    fn unroll(
        &self,
        builder: &mut Builder,
        mut so_far: Option<ValueId>,
    ) -> Result<HashMap<usize, ValueId>, Error> {
        let mut parts = vec![Values::new(); self.streams.len()];
        for index in 0..self.trips().upper_bound() {
            let iteration = self.iterate(builder, &index.into(), so_far)?;
            so_far = iteration.so_far;
            for (parts, writes) in parts.iter_mut().zip(iteration.writes) {
                parts.extend(writes);
            }
        }

        let mut wholes = HashMap::from_iter(so_far.map(|result| (0, result)));
        for (index, stream) in self.streams.iter().enumerate() {
            if let Some(whole) = stream.as_ref().and_then(|stream| stream.whole) {
                wholes.insert(index, builder.join(whole, &parts[index])?);
            }
        }
        Ok(wholes)
    }

    /// Builds one loop over the parts. Returns the whole results by member.
    fn repeat(
        &self,
        builder: &mut Builder,
        start: Option<ValueId>,
    ) -> Result<HashMap<usize, ValueId>, Error> {
        let mut rooms = Values::new();
        // By member: which of the rooms holds its whole result.
        let mut places = HashMap::new();
        let mut total = None;
        if let Some(start) = start {
            let room = self.room_with(builder, start)?;
            places.insert(0, rooms.len());
            rooms.push(room);
            total = Some(room);
        }
        for (index, stream) in self.streams.iter().enumerate() {
            let Some(stream) = stream else { continue };
            if stream.whole.is_some() {
                places.insert(index, rooms.len());
            }
            rooms.extend(stream.rooms());
        }

        let first = self.node(self.streams.len() - 1);
        builder.label(&format!("{} to {}", first.name(), self.node(0).name()));
        let filled = builder.tiles(self.trips(), &rooms, |builder, index| {
            let iteration = self.iterate(builder, &index, total)?;
            let mut writes: Values = iteration.writes.into_iter().flatten().collect();
            if let Some((total, next)) = total.zip(iteration.so_far) {
                writes.push(builder.apply_into(Duplicate::Dense, &[next], total)?);
            }
            Ok::<_, Error>(writes)
        })?;
        Ok(places
            .into_iter()
            .map(|(member, place)| (member, filled[place]))
            .collect())
    }

    /// Room that holds a copy of `value`, for the iterations to update.
    fn room_with(&self, builder: &mut Builder, value: ValueId) -> Result<ValueId, Error> {
        let result = self.node(0).result(0);
        let room = Room {
            tensor: self.symbols.tensor_type(result),
            axis: 0,
            order: result.axis_order(),
        };
        room_holding(builder, room, result.name(), value)
    }

    /// Enough iterations to finish the sink, and all else that is read after the run.
    fn trips(&self) -> Dim {
        let mut trips = Dim::ZERO;
        for member in self.cut.members.iter().filter(|member| member.is_kept) {
            let rows = member.pace.rate.rows(self.cut.step);
            trips = trips
                .maximum((self.length(member) - member.pace.lead).ceil_div(rows) + self.warm_up);
        }
        trips
    }

    /// Builds iteration `number`: the next part of each member, the earliest first.
    fn iterate(
        &self,
        builder: &mut Builder,
        number: &Dim,
        so_far: Option<ValueId>,
    ) -> Result<Iteration, Error> {
        let mut iteration = Iteration {
            writes: vec![Values::new(); self.streams.len()],
            so_far,
        };
        let mut bands = HashMap::new();
        for (index, member) in self.cut.members.iter().enumerate().rev() {
            let node = self.node(index);
            builder.label(node.name());
            let rows = member.pace.rate.rows(self.cut.step);
            let sweep = Sweep {
                length: self.length(member),
                step: rows,
                granule: member.pace.granule,
                position: (number - self.warm_up) * rows + member.pace.lead,
            };
            let part = sweep.part(builder);
            let (operands, piece) = self.operands(builder, index, &part, &bands)?;

            if let Some(stream) = &self.streams[index] {
                let op = builder.restricted(self.symbols.op(node.op()), &piece, &operands);
                let writes = &mut iteration.writes[index];
                bands.insert(
                    index,
                    stream.produce(builder, (op, &operands), (&sweep, &part), writes)?,
                );
            } else if let Some(reducer) = &self.reducer {
                let next = reducer.add(builder, so_far, &operands, &part)?;
                builder.suggest_name(next, node.result(0).name())?;
                iteration.so_far = Some(next);
            }
        }
        Ok(iteration)
    }

    /// What member `index` reads for `part`, and how its operator must change.
    fn operands(
        &self,
        builder: &mut Builder,
        index: usize,
        part: &Rows,
        bands: &HashMap<usize, Band>,
    ) -> Result<(Values, Piece), Error> {
        let member = &self.cut.members[index];
        let node = self.node(index);
        let mut piece = Piece {
            axis: member.direction.axis,
            start: part.start.clone(),
            length: part.count.clone(),
            origin: Dim::ZERO,
            padding: None,
        };
        let mut operands = Values::new();
        let mut starts = Vec::new();
        for (at, need) in member.direction.needs.iter().enumerate() {
            let old = node.operand(at);
            let (axis, reach) = match need {
                Need::Whole => {
                    operands.push(self.outside[&old.id()]);
                    starts.push(Dim::ZERO);
                    continue;
                }
                Need::Part { axis, reach } => (*axis, reach.map(|dim| self.symbols.apply(dim))),
                Need::Positions { .. } => (0, Reach::SAME),
            };
            let reading = rows::reading(builder, part, &reach, &self.symbols.apply(&old.dim(axis)));
            let mut value = self.read(builder, (index, at), (axis, &reading.rows), bands)?;
            if let Need::Positions { of } = need {
                let scalar = TensorType::new(DType::I64, Shape::new());
                let origin = builder.tensor_of(&starts[*of..=*of], scalar)?;
                value = builder.sub(value, origin)?;
            }
            operands.push(value);
            starts.push(reading.rows.start);
            piece.padding = piece.padding.or(reading.padding);
        }
        piece.origin = starts.swap_remove(0);
        Ok((operands, piece))
    }

    /// Some rows of one operand of a member, from wherever they are kept.
    fn read(
        &self,
        builder: &mut Builder,
        (index, operand): (usize, usize),
        (axis, rows): (usize, &Rows),
        bands: &HashMap<usize, Band>,
    ) -> Result<ValueId, Error> {
        let Some(source) = source(self.cut, &self.cut.members[index], operand) else {
            let whole = self.outside[&self.node(index).operand(operand).id()];
            return Band::whole(whole).read(builder, axis, rows);
        };
        let stream = self.streams[source]
            .as_ref()
            .expect("only the sink has no stream");
        let mut readers = self.cut.members[source].readers.iter();
        let is_far = readers.any(|reader| {
            reader.member == index && reader.operand == operand && stream.storage.is_far(reader)
        });
        if is_far {
            stream.read_ring(builder, rows)
        } else {
            bands[&source].read(builder, axis, rows)
        }
    }

    fn node(&self, member: usize) -> Node<'a> {
        self.graph.node(self.cut.members[member].node)
    }

    fn length(&self, member: &Member) -> Dim {
        self.symbols
            .apply(&member.direction.length(self.graph.node(member.node)))
    }
}
