//! Convolution: for each group, the product of its windows and its packed filters.

use tenure_backend::View;
use tenure_graph::ops::Conv;
use tenure_graph::{DType, Node, Packing};

use super::pack::Arrangement;
use super::patches::Patches;
use super::pool::Pooler;
use super::window::{AXES, Image, Windows, spatial};
use super::{Kernel, Lengths, depthwise, is_single, lies_ready, most, most_of, refuse_if};
use crate::Outcome;
use crate::call::Call;
use crate::product::{Buffers, Epilogue, Finish, Left, Right, Workspace, multiply};
use crate::simd::WIDTH;
use crate::tensor::Source;
use crate::threads::{Block, Grid};

impl Kernel for Conv {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let convolution = Convolution::new(self, &call)?;
        let (images, outputs, dtype) = (call.result.shape[0], call.result.shape[1], call.result.dtype);
        let (pixels, depth) = (convolution.image.windows.count(), convolution.patches(0, 0).depth());
        let (work, buffers) =
            ((images * pixels * outputs).saturating_mul(depth.max(WIDTH)), convolution.buffers(self));
        let (threads, lengths) =
            (call.team.threads_for(work), buffers.lengths(images * pixels, depth, outputs));
        let epilogue = Epilogue::new(&self.epilogue, &call.operands, call.result.order());
        let Some(pool) = &self.pool else {
            let grid = buffers.grid([1, images * pixels, outputs], dtype.bytes(), threads);
            return call.team.share(call.result.bytes, grid, work, &|task, mut scratch| {
                let [rows, panel, sums] = lengths.map(|length| scratch.take(length));
                let (corner, finish) = ((task.row, task.column), epilogue.finish(task.column));
                epilogue.produce(task.block, (task.row * outputs + task.column, outputs), sums, &mut |out| {
                    convolution.compute(corner, finish, out, &mut Workspace { rows, panel });
                })
            });
        };
        let pooler = Pooler::new(pool, convolution.image.windows.places(), &call)?;
        let (most_rows, block_columns) = buffers.limits();
        // Few bands, of whole rows, since the pixels between two are computed for both.
        let (rows, [.., width]) = (pooler.windows.count(), pooler.windows.places());
        let block_rows =
            rows.div_ceil(threads.div_ceil(images)).next_multiple_of(if rows > width { width } else { 1 });
        let grid = Grid {
            layers: images,
            rows,
            columns: outputs,
            element: dtype.bytes(),
            block_rows,
            block_columns,
        };
        call.team.share(call.result.bytes, grid, work, &|mut task, mut scratch| {
            let [rows, panel, sums] = lengths.map(|length| scratch.take(length));
            let finish = epilogue.finish(task.column);
            pooler.consume((task.row, &mut task.block.cast()), (most_rows, sums), &mut |pixel, out| {
                convolution.compute(
                    (task.layer * pixels + pixel, task.column),
                    finish,
                    out,
                    &mut Workspace { rows, panel },
                );
                epilogue.activate(out)
            })
        })
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        let filters = node.operand(1);
        refuse_if(!is_single(filters.dtype()), "f64")?;
        refuse_if(self.windows.len() > AXES, "more than three spatial axes")?;
        refuse_if(self.pool.is_some() && filters.dtype() != DType::F32, "16-bit floats when it also pools")?;
        let is_sized = filters.tensor_type().max_elements().is_some() && !filters.elements().is_run_time();
        refuse_if(!is_sized, "filters whose size is not known before the run")
    }

    fn depth(&self, operands: &mut dyn Iterator<Item = View<'_>>) -> usize {
        operands.nth(1).map_or(0, |filters| filters.shape[1..].iter().product())
    }

    fn scratch(&self, node: Node<'_>) -> Lengths {
        let (image, filters, result) = (node.operand(0), node.operand(1).shape(), node.result(0).shape());
        let arrangement = node.operand(1).packing().map_or_else(|| arrangement(self, node), Arrangement::of);
        let is_direct = matches!(arrangement, Arrangement::Filters { channels_inner, .. }
            if lies_ready(image, 1) && Patches::is_direct(filters[1].lower_bound().max(0) as usize, channels_inner));
        let is_whole = filters[0]
            .as_const()
            .is_some_and(|outputs| ((outputs / self.groups) as usize).is_multiple_of(WIDTH));
        let rows = if self.pool.is_some() {
            usize::MAX
        } else {
            most(&result[0]).saturating_mul(most_of(&result[2..]))
        };
        let buffers = buffers(self, arrangement, image.dtype(), is_direct, is_whole);
        buffers.lengths(rows, most_of(&filters[1..]), most(&filters[0])).into_iter().collect()
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        arrangement(self, node).packing(node.operand(1), true).filter(|_| operand == 1)
    }
}

/// Lays the filters out as the image is, so that a window is read in long runs.
fn arrangement(op: &Conv, node: Node<'_>) -> Arrangement {
    let (image, filters) = (node.operand(0), node.operand(1));
    if op.groups > 1 && filters.dim(0) == op.groups && filters.dim(1) == 1 {
        return Arrangement::Depthwise;
    }
    let channels_inner = image.layout().strides[1] == 1 && filters.dim(1) != 1;
    Arrangement::Filters { groups: op.groups as usize, channels_inner }
}

fn buffers(
    op: &Conv,
    arrangement: Arrangement,
    dtype: DType,
    is_direct: bool,
    has_whole_panels: bool,
) -> Buffers {
    let (is_product, is_half) = (arrangement != Arrangement::Depthwise, dtype != DType::F32);
    Buffers {
        rows: is_product && !is_direct,
        panel: is_product && (is_half || !has_whole_panels),
        sums: is_half || op.pool.is_some(),
    }
}

struct Convolution<'a> {
    image: Image<'a>,
    filters: Source<'a>,
    arrangement: Arrangement,
    /// The inputs and the outputs of one group.
    channels: usize,
    outputs: usize,
}

impl<'a> Convolution<'a> {
    fn new(op: &Conv, call: &Call<'a>) -> Result<Self, crate::Fault> {
        let (x, filters) = (call.operands.tensor(0), call.operands.tensor(1));
        let image = Image::new(x, Windows::new(&op.windows, spatial(x.shape, 1), None, call.symbols)?);
        // Only filters without elements are left unpacked.
        let empty = Arrangement::Filters { groups: op.groups as usize, channels_inner: false };
        let arrangement = call.operands.packing(1).map_or(empty, Arrangement::of);
        let (channels, outputs) = (filters.shape[1], filters.shape[0] / op.groups as usize);
        Ok(Self { image, filters: filters.source, arrangement, channels, outputs })
    }

    fn patches(&self, first: usize, group: usize) -> Patches<'_> {
        let channels_inner = matches!(self.arrangement, Arrangement::Filters { channels_inner: true, .. });
        Patches {
            image: &self.image,
            first,
            first_channel: group * self.channels,
            channels: self.channels,
            channels_inner,
        }
    }

    fn buffers(&self, op: &Conv) -> Buffers {
        let is_direct = !self.patches(0, 0).need_buffer();
        buffers(op, self.arrangement, self.filters.dtype, is_direct, self.outputs.is_multiple_of(WIDTH))
    }

    /// Fills `out` with the pixels from `pixel` on, and the output channels from `first` on.
    fn compute(
        &self,
        (pixel, first): (usize, usize),
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
        workspace: &mut Workspace<'_>,
    ) {
        if self.arrangement == Arrangement::Depthwise {
            return depthwise::convolve(&self.image, self.filters, (pixel, first), finish, out);
        }
        let (columns, end) = (self.outputs, first + out.columns());
        for group in first / columns..end.div_ceil(columns) {
            let (patches, start) = (self.patches(pixel, group), first.max(group * columns));
            let depth = patches.depth();
            let right =
                Right::Packed { source: self.filters, offset: group * columns * depth, depth, columns };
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
