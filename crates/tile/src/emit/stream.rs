//! Keeps a member's rows for its readers: as the newest part, behind a halo, in a ring, or whole.

use tenure_graph::ops::{Duplicate, Room};
use tenure_graph::{AxisOrder, Builder, Dim, Error, Op, TensorType, ValueId, Values};

use super::rows::{Rows, Sweep};
use crate::storage::Storage;

/// A member's result, and the rooms that outlast an iteration.
pub(super) struct Stream {
    pub name: String,
    tensor: TensorType,
    axis: usize,
    order: AxisOrder,
    pub storage: Storage,
    pub whole: Option<ValueId>,
    halo: Option<ValueId>,
    ring: Option<ValueId>,
    /// The row that lies at the start of the ring, give or take whole turns.
    ring_origin: i64,
}

/// A tensor that holds the rows of a longer one from `first` on.
#[derive(Clone)]
pub(super) struct Band {
    pub value: ValueId,
    pub first: Dim,
}

impl Band {
    /// A band that is all of `value`.
    pub fn whole(value: ValueId) -> Self {
        Self {
            value,
            first: Dim::ZERO,
        }
    }

    pub fn read(&self, builder: &mut Builder, axis: usize, rows: &Rows) -> Result<ValueId, Error> {
        rows_of(
            builder,
            self.value,
            axis,
            &rows.start - &self.first,
            &rows.count,
        )
    }
}

impl Stream {
    /// Makes the rooms that `storage` asks for. Parts start at `lead`, give or take whole steps.
    pub fn new(
        builder: &mut Builder,
        name: &str,
        room: Room,
        storage: Storage,
        lead: i64,
    ) -> Result<Self, Error> {
        let mut stream = Self {
            name: name.into(),
            tensor: room.tensor,
            axis: room.axis,
            order: room.order,
            storage,
            whole: None,
            halo: None,
            ring: None,
            ring_origin: lead,
        };
        if storage.is_whole {
            let length = stream.tensor.shape[stream.axis].clone();
            stream.whole = Some(stream.room(builder, length, "")?);
        }
        if storage.halo > 0 {
            stream.halo = Some(stream.room(builder, storage.halo.into(), "/halo")?);
        }
        if storage.ring > 0 {
            stream.ring = Some(stream.room(builder, storage.ring.into(), "/ring")?);
        }
        Ok(stream)
    }

    /// The rooms that the iterations write.
    pub fn rooms(&self) -> impl Iterator<Item = ValueId> + use<> {
        [self.whole, self.halo, self.ring].into_iter().flatten()
    }

    /// Computes this iteration's `part` as `op` of `operands`, and returns the band that near readers use.
    /// Each write to one of [`Stream::rooms`] is added to `writes`.
    pub fn produce(
        &self,
        builder: &mut Builder,
        (op, operands): (Op, &[ValueId]),
        (sweep, part): (&Sweep, &Rows),
        writes: &mut Values,
    ) -> Result<Band, Error> {
        if let Some(whole) = self.whole {
            let window = builder.narrow(whole, self.axis, &part.start, &part.count)?;
            writes.push(self.compute_into(builder, op, operands, window)?);
            return Ok(Band::whole(whole));
        }

        let band = match self.halo {
            Some(halo) => {
                let (held, kept) = sweep.halo_rows(builder, self.storage.halo);
                let band = self.behind_halo(builder, (op, operands), halo, &held, &part.count)?;
                let newest = rows_of(builder, band, self.axis, &held + &part.count - &kept, &kept)?;
                let window = rows_of(builder, halo, self.axis, Dim::ZERO, &kept)?;
                writes.push(self.copy_into(builder, newest, window, "/halo")?);
                Band {
                    value: band,
                    first: &part.start - held,
                }
            }
            None => {
                let value = builder.apply(op, operands)?;
                builder.suggest_name(value, &self.name)?;
                Band {
                    value,
                    first: part.start.clone(),
                }
            }
        };

        if let Some(ring) = self.ring {
            let newest = band.read(builder, self.axis, part)?;
            let place = self.place_in_ring(builder, &part.start);
            let window = rows_of(builder, ring, self.axis, place, &part.count)?;
            writes.push(self.copy_into(builder, newest, window, "/ring")?);
        }
        Ok(band)
    }

    /// Copies `rows` out of the ring. They may wrap round its end.
    pub fn read_ring(&self, builder: &mut Builder, rows: &Rows) -> Result<ValueId, Error> {
        let ring = self.ring.expect("a stream with a far reader has a ring");
        let place = self.place_in_ring(builder, &rows.start);
        let to_the_end = rows.count.minimum(Dim::from(self.storage.ring) - &place);
        let to_the_end = builder.define(to_the_end, rows.count.upper_bound());

        let first = rows_of(builder, ring, self.axis, place, &to_the_end)?;
        let second = rows_of(
            builder,
            ring,
            self.axis,
            Dim::ZERO,
            &(&rows.count - to_the_end),
        )?;
        let delayed = builder.concat(&[first, second], self.axis)?;
        builder.suggest_name(delayed, &format!("{}/delayed", self.name))?;
        Ok(delayed)
    }

    /// The `held` rows of the halo, and after them `count` new ones.
    fn behind_halo(
        &self,
        builder: &mut Builder,
        (op, operands): (Op, &[ValueId]),
        halo: ValueId,
        held: &Dim,
        count: &Dim,
    ) -> Result<ValueId, Error> {
        let room = self.room(builder, held + count, "")?;
        let back = builder.narrow(room, self.axis, held, count)?;
        let new = self.compute_into(builder, op, operands, back)?;

        let saved = rows_of(builder, halo, self.axis, Dim::ZERO, held)?;
        let front = builder.narrow(room, self.axis, 0, held)?;
        let old = self.copy_into(builder, saved, front, "/restored")?;
        let band = builder.join(room, &[old, new])?;
        builder.suggest_name(band, &self.name)?;
        Ok(band)
    }

    fn compute_into(
        &self,
        builder: &mut Builder,
        op: Op,
        operands: &[ValueId],
        window: ValueId,
    ) -> Result<ValueId, Error> {
        let part = builder.apply_into(op, operands, window)?;
        builder.suggest_name(part, &self.name)?;
        Ok(part)
    }

    fn copy_into(
        &self,
        builder: &mut Builder,
        rows: ValueId,
        window: ValueId,
        suffix: &str,
    ) -> Result<ValueId, Error> {
        let copy = builder.apply_into(Duplicate::Dense, &[rows], window)?;
        builder.suggest_name(copy, &format!("{}{suffix}", self.name))?;
        Ok(copy)
    }

    fn place_in_ring(&self, builder: &mut Builder, row: &Dim) -> Dim {
        let rows = self.storage.ring;
        let distance = row - self.ring_origin;
        builder.define(&distance - distance.floor_div(rows) * rows, rows - 1)
    }

    fn room(&self, builder: &mut Builder, rows: Dim, suffix: &str) -> Result<ValueId, Error> {
        let mut tensor = self.tensor.clone();
        tensor.shape[self.axis] = rows;
        let room = Room {
            tensor,
            axis: self.axis,
            order: self.order,
        };
        let room = builder.apply(room, &[])?;
        builder.suggest_name(room, &format!("{}{suffix}", self.name))?;
        Ok(room)
    }
}

/// A view of some rows of `x`, which reports call by the name of `x`.
fn rows_of(
    builder: &mut Builder,
    x: ValueId,
    axis: usize,
    start: Dim,
    count: &Dim,
) -> Result<ValueId, Error> {
    let rows = builder.narrow(x, axis, start, count)?;
    let name = builder.value(x).name().to_owned();
    builder.suggest_name(rows, &name)?;
    Ok(rows)
}
