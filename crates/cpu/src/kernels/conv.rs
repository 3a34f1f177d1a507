//! Convolution: for each group, the product of its windows and its packed filters.

use tenure_backend::View;
use tenure_graph::ops::{Conv, Pool};
use tenure_graph::{AxisOrder, DType, Dim, Node, Packing};

use super::pack::Arrangement;
use super::patches::Patches;
use super::pool::Pooler;
use super::window::{AXES, Image, Windows, spatial};
use super::winograd::{self, Winograd};
use super::{Kernel, Lengths, depthwise, is_single, most, most_of, refuse_if};
use crate::call::Call;
use crate::product::{Buffers, Epilogue, Left, Right, Workspace, multiply};
use crate::simd::WIDTH;
use crate::tensor::{Source, Tensor};
use crate::threads::{Block, Grid, Task};
use crate::{Fault, Outcome};

impl Kernel for Conv {
    fn run(&self, call: Call<'_>) -> Outcome {
        let mut image = call.operands.tensor(0);
        let strides = call.operands.packing(0).map(|_| channels_last(image.shape));
        image.strides = strides
            .as_ref()
            .map_or(image.strides, |strides| &strides[..image.rank()]);
        let convolution = Convolution::new(self, image, &call)?;
        if let Some(pool) = &self.pool {
            return convolution.run_pooled(pool, call);
        }
        match convolution.as_winograd() {
            Some(winograd) => convolution.run_winograd(&winograd, call),
            None => convolution.run(call),
        }
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        let filters = node.operand(1);
        refuse_if(!is_single(filters.dtype()), "f64")?;
        refuse_if(self.windows.len() > AXES, "more than three spatial axes")?;
        refuse_if(
            self.pool.is_some() && node.operand(0).dtype() != DType::F32,
            "16-bit floats when it also pools",
        )?;
        let is_sized =
            filters.tensor_type().max_elements().is_some() && !filters.elements().is_run_time();
        refuse_if(!is_sized, "filters whose size is not known before the run")
    }

    fn depth(&self, operands: &mut dyn Iterator<Item = View<'_>>) -> usize {
        operands
            .nth(1)
            .map_or(0, |filters| filters.shape[1..].iter().product())
    }

    fn scratch(&self, node: Node<'_>) -> Lengths {
        let (image, filters, result) = (
            node.operand(0),
            node.operand(1).shape(),
            node.result(0).shape(),
        );
        let arrangement = node
            .operand(1)
            .packing()
            .map_or_else(|| arrangement(self, node), Arrangement::of);
        let is_ready = image.dtype() == DType::F32 && has_channels_together(node);
        let is_direct = matches!(arrangement, Arrangement::Filters { channels_inner, .. }
            if is_ready && Patches::is_direct(filters[1].lower_bound().max(0) as usize, channels_inner));
        let is_whole = filters[0]
            .as_const()
            .is_some_and(|outputs| ((outputs / self.groups) as usize).is_multiple_of(WIDTH));
        let rows = if self.pool.is_some() {
            usize::MAX
        } else {
            most(&result[0]).saturating_mul(most_of(&result[2..]))
        };
        let are_wide = node.operand(1).dtype() == DType::F32;
        let buffers = buffers(
            self,
            arrangement,
            image.dtype(),
            is_direct,
            is_whole && are_wide,
        );
        let direct = buffers.lengths(rows, most_of(&filters[1..]), most(&filters[0]));
        // A count that is not fixed may turn out to suit.
        let [outputs, channels] = [0, 1].map(|axis| {
            filters[axis]
                .as_const()
                .map_or(2 * WIDTH, |count| count as usize)
        });
        if !(are_wide && is_ready && winograd::suits(self, channels, outputs)) {
            return direct.into_iter().collect();
        }
        let [_, height, width] = spatial(&result.iter().map(most).collect::<Vec<_>>(), 1);
        let fast = winograd::lengths(height, width, most(&filters[1]));
        direct
            .into_iter()
            .zip(fast)
            .map(|(direct, fast)| direct.max(fast))
            .collect()
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        match operand {
            0 if repays_rearranging(node) => {
                Arrangement::ChannelsLast.packing(node.operand(0), true)
            }
            1 => arrangement(self, node).packing(node.operand(1), true),
            _ => None,
        }
    }
}

/// Whether the image should be made channels-last first, as after a reshape or a channel shuffle.
///
/// An input is left alone: its copy would add to the arena, where an activation's soon replaces its source.
pub(super) fn repays_rearranging(node: Node<'_>) -> bool {
    let image = node.operand(0);
    let is_planned =
        !image.shape().iter().any(Dim::is_run_time) && image.tensor_type().max_elements().is_some();
    // Once the filters are packed, lowering has settled the matter.
    let is_open = node.operand(1).packing().is_none() && image.root().producer().is_some();
    is_planned
        && is_open
        && image.dim(1).lower_bound() >= WIDTH as i64
        && image.layout().strides[1] != 1
}

pub(super) fn has_channels_together(node: Node<'_>) -> bool {
    let image = node.operand(0);
    image.packing().is_some() || image.layout().strides[1] == 1 || repays_rearranging(node)
}

/// The strides of a dense channels-last image.
pub(super) fn channels_last(shape: &[usize]) -> [isize; 2 + AXES] {
    let (mut strides, mut step) = ([0; 2 + AXES], 1);
    for axis in AxisOrder::ChannelsLast.axes(shape.len()).into_iter().rev() {
        (strides[axis], step) = (step, step * shape[axis] as isize);
    }
    strides
}

/// Lays the filters out as the image is, so that a window is read in long runs.
fn arrangement(op: &Conv, node: Node<'_>) -> Arrangement {
    let filters = node.operand(1);
    if op.groups > 1 && filters.dim(0) == op.groups && filters.dim(1) == 1 {
        return Arrangement::Depthwise;
    }
    let channels_inner = has_channels_together(node) && filters.dim(1) != 1;
    Arrangement::Filters {
        groups: op.groups as usize,
        channels_inner,
    }
}

fn buffers(
    op: &Conv,
    arrangement: Arrangement,
    dtype: DType,
    is_direct: bool,
    has_ready_panels: bool,
) -> Buffers {
    let (is_product, is_half) = (arrangement != Arrangement::Depthwise, dtype != DType::F32);
    Buffers {
        rows: is_product && !is_direct,
        panel: is_product && !has_ready_panels,
        sums: is_half || op.pool.is_some(),
    }
}

struct Convolution<'a> {
    op: &'a Conv,
    image: Image<'a>,
    filters: Source<'a>,
    arrangement: Arrangement,
    epilogue: Epilogue<'a>,
    /// The inputs and the outputs of one group.
    channels: usize,
    outputs: usize,
}

impl<'a> Convolution<'a> {
    fn new(op: &'a Conv, x: Tensor<'a>, call: &Call<'a>) -> Result<Self, Fault> {
        let filters = call.operands.tensor(1);
        Ok(Self {
            op,
            image: Image::new(
                x,
                Windows::new(&op.windows, spatial(x.shape, 1), None, call.symbols)?,
            ),
            filters: filters.source,
            arrangement: Arrangement::of(
                call.operands.packing(1).expect("the packing is required"),
            ),
            epilogue: Epilogue::new(&op.epilogue, &call.operands, call.result.order()),
            channels: filters.shape[1],
            outputs: filters.shape[0] / op.groups as usize,
        })
    }

    /// The pixels of all images, the products in one sum, and the output channels of all groups.
    fn size(&self) -> [usize; 3] {
        let pixels = self.image.tensor.shape[0] * self.image.windows.count();
        [
            pixels,
            self.patches(0, 0).depth(),
            self.outputs * self.op.groups as usize,
        ]
    }

    fn work(&self) -> usize {
        let [pixels, depth, columns] = self.size();
        pixels
            .saturating_mul(columns)
            .saturating_mul(depth.max(WIDTH))
    }

    fn run(&self, mut call: Call<'_>) -> Outcome {
        let ([pixels, depth, columns], buffers) = (self.size(), self.buffers());
        let grid = buffers.grid(
            [1, pixels, columns],
            call.result.dtype.bytes(),
            call.team.threads_for(self.work()),
        );
        call.team.share(
            call.result.bytes,
            grid,
            self.work(),
            &|task, mut scratch| {
                let [rows, panel, sums] = buffers
                    .lengths(pixels, depth, columns)
                    .map(|length| scratch.take(length));
                self.epilogue.produce(
                    task.block,
                    (task.row * columns + task.column, columns),
                    sums,
                    &mut |out| {
                        self.compute((task.row, task.column), out, &mut Workspace { rows, panel });
                    },
                )
            },
        )
    }

    fn as_winograd(&self) -> Option<Winograd<'_>> {
        let suits = self.filters.dtype == DType::F32
            && !self.patches(0, 0).need_buffer()
            && winograd::suits(self.op, self.channels, self.outputs);
        suits.then(|| Winograd::new(&self.image, self.filters.bytes))?
    }

    fn run_winograd(&self, winograd: &Winograd<'_>, mut call: Call<'_>) -> Outcome {
        let grid = winograd.grid(
            call.result.shape[0],
            self.outputs,
            call.team.threads_for(self.work()),
        );
        call.team.share(
            call.result.bytes,
            grid,
            self.work(),
            &|Task {
                  layer,
                  row,
                  column,
                  block,
              },
              mut scratch| {
                let [terms, panel, sums] = winograd.lengths().map(|length| scratch.take(length));
                let first = (layer * grid.rows + row) * grid.columns + column;
                self.epilogue
                    .produce(block, (first, grid.columns), &mut [], &mut |out| {
                        winograd.compute(
                            [layer, row, column],
                            self.epilogue.finish(column),
                            out,
                            [terms, panel, sums],
                        );
                    })
            },
        )
    }

    fn run_pooled(&self, pool: &Pool, mut call: Call<'_>) -> Outcome {
        let pooler = Pooler::new(pool, self.image.windows.places(), &call)?;
        let ([pixels, depth, columns], buffers, layers) =
            (self.size(), self.buffers(), call.result.shape[0]);
        let (most_rows, block_columns) = buffers.limits();
        // Few bands, of whole rows, since the pixels between two are computed for both.
        let (rows, [.., width]) = (pooler.windows.count(), pooler.windows.places());
        let bands = call.team.threads_for(self.work()).div_ceil(layers);
        let block_rows =
            rows.div_ceil(bands)
                .next_multiple_of(if rows > width { width } else { 1 });
        let grid = Grid {
            layers,
            rows,
            columns,
            element: size_of::<f32>(),
            block_rows,
            block_columns,
        };
        call.team.share(
            call.result.bytes,
            grid,
            self.work(),
            &|mut task, mut scratch| {
                let [rows, panel, sums] = buffers
                    .lengths(pixels, depth, columns)
                    .map(|length| scratch.take(length));
                let first = task.layer * self.image.windows.count();
                pooler.consume(
                    (task.row, &mut task.block.cast()),
                    (most_rows, sums),
                    &mut |pixel, out| {
                        self.compute(
                            (first + pixel, task.column),
                            out,
                            &mut Workspace { rows, panel },
                        );
                        self.epilogue.activate(out)
                    },
                )
            },
        )
    }

    fn patches(&self, first: usize, group: usize) -> Patches<'_> {
        let channels_inner = matches!(
            self.arrangement,
            Arrangement::Filters {
                channels_inner: true,
                ..
            }
        );
        Patches {
            image: &self.image,
            first,
            first_channel: group * self.channels,
            channels: self.channels,
            channels_inner,
        }
    }

    fn buffers(&self) -> Buffers {
        let is_direct = !self.patches(0, 0).need_buffer();
        let has_ready_panels =
            self.outputs.is_multiple_of(WIDTH) && self.filters.dtype == DType::F32;
        buffers(
            self.op,
            self.arrangement,
            self.image.tensor.source.dtype,
            is_direct,
            has_ready_panels,
        )
    }

    /// Fills `out` with the pixels from `pixel` on, and the output channels from `first` on.
    fn compute(
        &self,
        (pixel, first): (usize, usize),
        out: &mut Block<'_, f32>,
        workspace: &mut Workspace<'_>,
    ) {
        let finish = self.epilogue.finish(first);
        if self.arrangement == Arrangement::Depthwise {
            return depthwise::convolve(&self.image, self.filters, (pixel, first), finish, out);
        }
        let (columns, end) = (self.outputs, first + out.columns());
        for group in first / columns..end.div_ceil(columns) {
            let (patches, start) = (self.patches(pixel, group), first.max(group * columns));
            let depth = patches.depth();
            let right = Right::Packed {
                source: self.filters,
                offset: group * columns * depth,
                depth,
                columns,
            };
            let mut out = out.part(start - first..end.min((group + 1) * columns) - first);
            multiply(
                &patches,
                (&right, start - group * columns),
                finish.from(start - first),
                &mut out,
                workspace,
            );
        }
    }
}
