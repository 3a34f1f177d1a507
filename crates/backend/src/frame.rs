//! The numbers of one run: its symbols, and each value's view under them.

use std::sync::atomic::{AtomicBool, Ordering};

use tenure_graph::{DType, Dim, Requirement, ValueId};

use crate::Error;
use crate::host::Raw;
use crate::tables::{Tables, ValueSpec};

/// Where a tensor's elements lie within its storage, counted in elements. All of them are in bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View<'a> {
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: &'a [usize],
    /// The step along each axis.
    pub strides: &'a [isize],
    /// The position of the first element.
    pub offset: usize,
}

impl View<'_> {
    /// The number of elements.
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
    /// When an input's symbol last changed, and when any did.
    epochs: [u64; 2],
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
        let axes = tables
            .values
            .last()
            .map_or(0, |last| last.first_axis + last.shape.len());
        Self {
            symbols: tables.graph.symbol_values(|_| 0),
            epochs: [1; 2],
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
        if self.symbols[index] != value {
            tables
                .graph
                .set_symbol_value(&mut self.symbols, index, value);
            self.epochs[1] += 1;
            self.epochs[0] += u64::from(!tables.graph.symbols()[index].is_run_time());
        }
    }

    pub fn place(&mut self, slot: usize, raw: Raw) {
        (self.room[slot], self.raws[slot]) = (raw.len() as u64, raw);
    }

    /// The view as it was last evaluated.
    pub fn view<'a>(&'a self, tables: &Tables, id: ValueId) -> View<'a> {
        let spec = tables.value(id);
        let axes = spec.first_axis..spec.first_axis + spec.shape.len();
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
        let epoch = self.epochs[usize::from(spec.run_time)];
        if self.extents[id.index()].epoch != epoch {
            let (offset, reach) = self
                .measure(spec)
                .ok_or_else(|| self.misshapen(tables, id))?;
            self.extents[id.index()] = Extent {
                offset,
                reach,
                epoch,
            };
        }
        Ok(self.reach(id))
    }

    /// As `evaluate`, and confirms that the view lies inside its storage.
    pub fn confirm(&mut self, tables: &Tables, id: ValueId) -> Result<usize, Error> {
        let (reach, spec) = (self.evaluate(tables, id)?, tables.value(id));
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
        spec.operands
            .iter()
            .try_for_each(|&operand| self.confirm(tables, operand).map(drop))?;
        let has_work = spec.results.iter().try_fold(false, |any, &id| {
            Ok::<_, Error>(any | (self.confirm(tables, id)? > 0))
        })?;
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

    fn measure(&mut self, spec: &ValueSpec) -> Option<(usize, usize)> {
        let axes = spec.first_axis..spec.first_axis + spec.shape.len();
        let (lengths, strides) = (&mut self.lengths[axes.clone()], &mut self.strides[axes]);
        for (length, dim) in lengths.iter_mut().zip(&spec.shape) {
            *length = dim.eval(&self.symbols)?.try_into().ok()?;
        }
        // Kernels multiply lengths freely, those of an empty tensor too.
        let unit = isize::try_from(spec.unit).ok()?;
        lengths.iter().try_fold(unit, |bytes, &length| {
            bytes.checked_mul(length.max(1).try_into().ok()?)
        })?;
        let evaluate = |dim: &Dim| isize::try_from(dim.eval(&self.symbols)?).ok();
        if lengths.contains(&0) {
            strides
                .iter_mut()
                .zip(&spec.layout.strides)
                .for_each(|(stride, dim)| *stride = evaluate(dim).unwrap_or(0));
            return Some((0, 0));
        }
        let offset = evaluate(&spec.layout.offset)?;
        let (mut nearest, mut furthest) = (offset, offset);
        for ((stride, dim), &length) in strides.iter_mut().zip(&spec.layout.strides).zip(&*lengths)
        {
            *stride = evaluate(dim)?;
            let end = if *stride < 0 {
                &mut nearest
            } else {
                &mut furthest
            };
            *end = end.checked_add(stride.checked_mul(length as isize - 1)?)?;
        }
        furthest.checked_add(1)?.checked_mul(unit)?;
        (nearest >= 0).then_some((offset as usize, furthest as usize + 1))
    }

    fn misshapen(&self, tables: &Tables, id: ValueId) -> Error {
        let (value, spec) = (tables.graph.value(id), tables.value(id));
        let symbols = self.describe(spec.shape.iter().chain([&spec.layout.offset]));
        Error::Shape {
            name: value.name().into(),
            tensor: value.tensor_type().to_string(),
            symbols,
        }
    }

    /// The values of the symbols in `dims`, as text.
    fn describe<'a>(&self, dims: impl IntoIterator<Item = &'a Dim>) -> String {
        let mut found = std::collections::BTreeSet::new();
        dims.into_iter()
            .for_each(|dim| dim.for_each_symbol(&mut |symbol| _ = found.insert(symbol.clone())));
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
