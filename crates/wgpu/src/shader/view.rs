//! Tensors as kernels index them.

use tenure_graph::{AxisOrder, DType, Dim, Value};

/// One axis of a tensor, counted in elements.
#[derive(Clone, Debug)]
pub struct Axis {
    pub length: Dim,
    pub stride: Dim,
}

impl Axis {
    pub fn new(length: impl Into<Dim>, stride: impl Into<Dim>) -> Self {
        Self {
            length: length.into(),
            stride: stride.into(),
        }
    }
}

/// How many positions some axes have together.
pub fn count(axes: &[Axis]) -> Dim {
    axes.iter().map(|axis| &axis.length).product()
}

/// The same lengths, with a step along one axis only.
pub fn only_along(axes: &[Axis], chosen: usize, stride: &Dim) -> Vec<Axis> {
    let mut axes: Vec<_> = axes.iter().map(|axis| Axis::new(&axis.length, 0)).collect();
    axes[chosen].stride = stride.clone();
    axes
}

/// The axes of a value that owns its bytes, from the slowest in memory to the fastest.
pub fn memory_order(value: Value<'_>) -> Vec<usize> {
    let orders = [
        AxisOrder::RowMajor,
        AxisOrder::ChannelsLast,
        AxisOrder::HeadsTogether,
    ];
    let order = orders.into_iter().find(|&order| value.is_dense_in(order));
    order
        .unwrap_or(AxisOrder::RowMajor)
        .axes(value.rank())
        .to_vec()
}

/// Where `axis` stands in `order`.
pub fn position_in(order: &[usize], axis: usize) -> usize {
    order.iter().take_while(|&&other| other != axis).count()
}

/// An operand or the result.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Its storage, among the kernel's.
    pub slot: usize,
    pub dtype: DType,
    pub offset: Dim,
    pub axes: Vec<Axis>,
}

impl Tensor {
    pub fn new(slot: usize, value: Value<'_>) -> Self {
        let layout = value.layout();
        let axes = value
            .shape()
            .into_iter()
            .zip(layout.strides)
            .map(|(length, stride)| Axis { length, stride });
        Self {
            slot,
            dtype: value.dtype(),
            offset: layout.offset,
            axes: axes.collect(),
        }
    }

    /// Repeated to `shape`, by NumPy's rule.
    pub fn broadcast(self, shape: &[Dim]) -> Self {
        let (added, aligned) = shape.split_at(shape.len() - self.axes.len());
        let mut axes: Vec<_> = added.iter().map(|length| Axis::new(length, 0)).collect();
        for (own, length) in self.axes.iter().zip(aligned) {
            if own.length == *length {
                axes.push(own.clone());
            } else {
                // Whether its own length is 1 may be known only in a run.
                let stride = own.length.equals(1).select(0, &own.stride);
                axes.push(Axis::new(length, stride));
            }
        }
        Self { axes, ..self }
    }

    /// As a stack of matrices, repeated to the `leading` lengths.
    pub fn stacked(self, leading: &[Dim]) -> Self {
        let mut shape = leading.to_vec();
        for axis in &self.axes[self.axes.len() - 2..] {
            shape.push(axis.length.clone());
        }
        self.broadcast(&shape)
    }

    /// The axes of an image but for its channels: the batch, and then the spatial ones.
    pub fn pixels(&self) -> Vec<Axis> {
        [&self.axes[..1], &self.axes[2..]].concat()
    }

    /// With these of its axes, in this order.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self {
            axes: order.iter().map(|&axis| self.axes[axis].clone()).collect(),
            ..self.clone()
        }
    }

    /// As unsigned integers of the same width, for kernels that only move elements.
    pub fn bits(self) -> Self {
        let dtype = match self.dtype.bytes() {
            1 => DType::U8,
            2 => DType::U16,
            4 => DType::U32,
            _ => DType::U64,
        };
        Self { dtype, ..self }
    }

    /// With one index for each stretch of axes between `cuts`.
    pub fn cut(&self, cuts: &[usize]) -> View {
        let ends = [&[0], cuts, &[self.axes.len()]].concat();
        self.view(
            ends.windows(2)
                .map(|ends| self.axes[ends[0]..ends[1]].to_vec()),
        )
    }

    /// With one index for all its axes.
    pub fn flat(&self) -> View {
        self.cut(&[])
    }

    /// Its storage, with an index for each list of axes.
    pub fn view(&self, indices: impl IntoIterator<Item = Vec<Axis>>) -> View {
        let indices = indices.into_iter().map(merged).collect();
        View {
            slot: self.slot,
            dtype: self.dtype,
            offset: self.offset.clone(),
            indices,
        }
    }
}

/// Joins the axes that can be walked as one, so that an index needs fewer divisions.
fn merged(axes: Vec<Axis>) -> Vec<Axis> {
    let mut runs: Vec<Axis> = Vec::new();
    for axis in axes {
        if axis.length == 1 {
            continue;
        }
        match runs.last_mut() {
            Some(run) if run.stride == &axis.stride * &axis.length => {
                *run = Axis::new(&run.length * axis.length, axis.stride);
            }
            _ => runs.push(axis),
        }
    }
    runs
}

/// A tensor with a fixed number of indices, each of which counts through some axes in row-major order.
///
/// This is what lets one kernel take any rank and any strides.
#[derive(Clone, Debug)]
pub struct View {
    pub slot: usize,
    pub dtype: DType,
    pub offset: Dim,
    pub indices: Vec<Vec<Axis>>,
}

impl View {
    /// How many values an index takes.
    pub fn length(&self, index: usize) -> Dim {
        count(&self.indices[index])
    }

    /// Whether consecutive values of an index start out adjacent in memory.
    pub fn is_adjacent(&self, index: usize) -> bool {
        self.indices[index]
            .last()
            .is_some_and(|axis| axis.stride == 1)
    }

    /// Whether the last index walks through whole, aligned groups of four elements.
    pub fn has_quads(&self) -> bool {
        let mut axes = self.indices.iter().flatten().rev();
        self.is_adjacent(self.last_index())
            && axes.next().is_some_and(|axis| is_multiple(&axis.length, 4))
            && axes.all(|axis| is_multiple(&axis.stride, 4))
            && is_multiple(&self.offset, 4)
    }

    pub fn last_index(&self) -> usize {
        self.indices.len() - 1
    }
}

/// Whether `dim` is a multiple of `factor` in every run.
pub fn is_multiple(dim: &Dim, factor: i64) -> bool {
    dim.floor_div(factor) * factor == *dim
}
