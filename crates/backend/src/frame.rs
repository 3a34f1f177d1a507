//! The numbers of one run: its symbols, and each value's view under them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use tenure_graph::{DType, Dim, Requirement, ValueId};

use crate::Error;
use crate::host::{HostMemory, Raw};
use crate::tables::{Slot, Tables, ValueSpec};
use tenure_graph::ops::Tiles;

/// Where a tensor's elements lie within its storage, counted in elements. All of them are in bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View<'a> {
    /// On a device an element of it takes [`Target::element_bytes`](tenure_graph::Target::element_bytes).
    pub dtype: DType,
    /// The length of each axis in this run, outermost first.
    pub shape: &'a [usize],
    /// The distance between neighbours along each axis: zero where it is broadcast, negative where it is reversed.
    pub strides: &'a [isize],
    /// The position of the element whose indices are all zero.
    pub offset: usize,
}

impl View<'_> {
    /// The product of the lengths, which a run has confirmed not to overflow.
    pub fn elements(&self) -> usize {
        if self.shape.contains(&0) {
            0
        } else {
            self.shape.iter().product()
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Extent {
    offset: usize,
    /// One past the furthest element; zero if there are none.
    reach: usize,
    /// The epoch for which this was evaluated.
    epoch: u64,
}

#[derive(Debug)]
pub(crate) struct Frame {
    /// The symbols, then the lengths that are derived from them.
    symbols: Vec<i64>,
    /// Advances when a symbol of the inputs changes. Most views depend on no other, and so outlast a run.
    input_epoch: u64,
    /// Advances when any symbol changes.
    run_time_epoch: u64,
    lengths: Vec<usize>,
    strides: Vec<isize>,
    extents: Vec<Extent>,
    /// By slot: how many bytes, strings or objects it has room for.
    pub room: Vec<u64>,
    /// By slot, on the host.
    pub raws: Vec<Raw>,
    /// By call: whether the wave has yet to hand it out.
    pub pending: Vec<AtomicBool>,
}

impl Frame {
    pub fn new(tables: &Tables) -> Self {
        let axes = tables.values.last().map_or(0, |last| last.axes().end);
        Self {
            symbols: tables.graph.symbol_values(|_| 0),
            // New extents have epoch zero, so each is evaluated on first use.
            input_epoch: 1,
            run_time_epoch: 1,
            lengths: vec![0; axes],
            strides: vec![0; axes],
            extents: vec![Extent::default(); tables.values.len()],
            room: vec![0; tables.slots],
            raws: vec![Raw::NONE; tables.slots],
            pending: tables
                .calls
                .iter()
                .map(|_| AtomicBool::new(false))
                .collect(),
        }
    }

    pub fn symbols(&self) -> &[i64] {
        &self.symbols
    }

    pub fn set_symbol(&mut self, tables: &Tables, index: usize, value: i64) {
        if self.symbols[index] == value {
            return;
        }
        tables
            .graph
            .set_symbol_value(&mut self.symbols, index, value);
        self.run_time_epoch += 1;
        if !tables.graph.symbols()[index].is_run_time() {
            self.input_epoch += 1;
        }
    }

    /// Sets the symbols of iteration `index` of `tiles`, and confirms what its region requires of them.
    pub fn enter_tile(
        &mut self,
        tables: &Tables,
        node: &str,
        tiles: &Tiles,
        index: i64,
    ) -> Result<(), Error> {
        self.set_symbol(tables, tiles.index.index(), index);
        for (symbol, definition) in &tiles.definitions {
            // Buffers and scratch are sized for the symbol's range.
            let Some(value) = definition
                .eval(&self.symbols)
                .filter(|&value| symbol.allows(value))
            else {
                return Err(Error::WrongPlan(format!(
                    "in `{node}`, {definition} leaves the range of a tile"
                )));
            };
            self.set_symbol(tables, symbol.index(), value);
        }
        for (node, requirement) in &tiles.requirements {
            self.require(node, requirement)?;
        }
        Ok(())
    }

    pub fn place(&mut self, slot: Slot, raw: Raw) {
        self.room[slot] = raw.len() as u64;
        self.raws[slot] = raw;
    }

    /// Gives `slot` the `bytes` at `offset` of a block. Only a block on the `host` has an address.
    pub fn place_block(&mut self, slot: Slot, host: Option<&HostMemory>, offset: u64, bytes: u64) {
        self.room[slot] = bytes;
        self.raws[slot] = match host {
            Some(host) => host.raw(offset, bytes),
            None => Raw::NONE,
        };
    }

    /// A value's storage on the host, up to the reach of its view.
    pub fn raw(&self, tables: &Tables, id: ValueId) -> Raw {
        let spec = tables.value(id);
        let raw = spec.slot.map_or(Raw::NONE, |slot| self.raws[slot]);
        if spec.packed {
            raw
        } else {
            raw.head(self.reach(id) * spec.unit as usize, spec.dtype)
        }
    }

    /// The view as it was last evaluated.
    pub fn view<'a>(&'a self, tables: &Tables, id: ValueId) -> View<'a> {
        let spec = tables.value(id);
        let axes = spec.axes();
        let offset = self.extents[id.index()].offset;
        View {
            dtype: spec.dtype,
            shape: &self.lengths[axes.clone()],
            strides: &self.strides[axes],
            offset,
        }
    }

    /// One past the furthest element of the view as it was last evaluated; zero if it is empty.
    pub fn reach(&self, id: ValueId) -> usize {
        self.extents[id.index()].reach
    }

    /// Brings a value's view up to date, and returns its reach.
    pub fn evaluate(&mut self, tables: &Tables, id: ValueId) -> Result<usize, Error> {
        let spec = tables.value(id);
        let epoch = if spec.run_time {
            self.run_time_epoch
        } else {
            self.input_epoch
        };
        if self.extents[id.index()].epoch != epoch {
            let Some(extent) = self.measure(spec, epoch) else {
                return Err(self.misshapen(tables, id));
            };
            self.extents[id.index()] = extent;
        }
        Ok(self.reach(id))
    }

    /// As `evaluate`, and confirms that the view lies inside its storage.
    pub fn confirm(&mut self, tables: &Tables, id: ValueId) -> Result<usize, Error> {
        let reach = self.evaluate(tables, id)?;
        let spec = tables.value(id);
        let room = spec.slot.map_or(0, |slot| self.room[slot]);
        if spec.packed || reach as u64 * spec.unit <= room {
            Ok(reach)
        } else {
            Err(self.misshapen(tables, id))
        }
    }

    /// Confirms a call's views. Returns whether it has anything to compute.
    pub fn prepare(&mut self, tables: &Tables, call: usize) -> Result<bool, Error> {
        let spec = &tables.calls[call];
        for &operand in &spec.operands {
            self.confirm(tables, operand)?;
        }
        let mut has_work = false;
        for &result in &spec.results {
            has_work |= self.confirm(tables, result)? > 0;
        }
        self.pending[call].store(has_work, Ordering::Relaxed);
        Ok(has_work)
    }

    pub fn require(&self, node: &str, requirement: &Requirement) -> Result<(), Error> {
        if requirement.holds(&self.symbols) {
            return Ok(());
        }
        let symbols = self.describe([&requirement.left, &requirement.right]);
        Err(Error::Requirement {
            node: node.into(),
            requirement: requirement.to_string(),
            symbols,
        })
    }

    /// Evaluates the lengths and strides of a view. `None` if it is negative, or too large to address.
    fn measure(&mut self, spec: &ValueSpec, epoch: u64) -> Option<Extent> {
        let lengths = &mut self.lengths[spec.axes()];
        let strides = &mut self.strides[spec.axes()];
        let evaluate = |dim: &Dim| isize::try_from(dim.eval(&self.symbols)?).ok();

        // Kernels multiply lengths freely, those of an empty tensor too, so their product must not overflow.
        let unit = isize::try_from(spec.unit).ok()?;
        let mut bytes = unit;
        for (length, dim) in lengths.iter_mut().zip(&spec.shape) {
            let value = evaluate(dim)?;
            *length = value.try_into().ok()?;
            bytes = bytes.checked_mul(value.max(1))?;
        }

        // An empty view addresses nothing, so its offset and strides need not make sense.
        if lengths.contains(&0) {
            for (stride, dim) in strides.iter_mut().zip(&spec.layout.strides) {
                *stride = evaluate(dim).unwrap_or(0);
            }
            return Some(Extent {
                offset: 0,
                reach: 0,
                epoch,
            });
        }

        let offset = evaluate(&spec.layout.offset)?;
        let mut nearest = offset;
        let mut furthest = offset;
        for ((stride, dim), &length) in strides.iter_mut().zip(&spec.layout.strides).zip(&*lengths)
        {
            *stride = evaluate(dim)?;
            let span = stride.checked_mul(length as isize - 1)?;
            if span < 0 {
                nearest = nearest.checked_add(span)?;
            } else {
                furthest = furthest.checked_add(span)?;
            }
        }
        let reach = furthest.checked_add(1)?;
        if nearest < 0 || reach.checked_mul(unit).is_none() {
            return None;
        }
        Some(Extent {
            offset: offset as usize,
            reach: reach as usize,
            epoch,
        })
    }

    fn misshapen(&self, tables: &Tables, id: ValueId) -> Error {
        let value = tables.graph.value(id);
        let spec = tables.value(id);
        let symbols = self.describe(spec.shape.iter().chain([&spec.layout.offset]));
        Error::Shape {
            name: value.name().into(),
            tensor: value.tensor_type().to_string(),
            symbols,
        }
    }

    /// The values of the symbols in `dims`, as text.
    fn describe<'a>(&self, dims: impl IntoIterator<Item = &'a Dim>) -> String {
        let mut found = BTreeSet::new();
        for dim in dims {
            dim.for_each_symbol(&mut |symbol| _ = found.insert(symbol.clone()));
        }
        let values: Vec<_> = found
            .iter()
            .map(|symbol| format!("{} is {}", symbol.name(), self.symbols[symbol.index()]))
            .collect();
        if values.is_empty() {
            "it is written".into()
        } else {
            values.join(" and ")
        }
    }
}
