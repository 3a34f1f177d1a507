//! Convolution: for each group, the product of its windows and its packed filters.

use super::depthwise;
use super::few_outputs::FewOutputs;
use super::narrow_groups::{self, NarrowGroups};
use super::pack::Arrangement;
use super::pack::channels_last_strides;
use super::patches::Patches;
use super::pool::{Pool, Pooler};
use super::shallow::Shallow;
use super::taps::TAPS;
use super::window::{Image, SPATIAL_AXES, Slide, Window, Windows, spatial};
use super::winograd::{self, Extent, Origin, Winograd};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::product::{BoundEpilogue, Buffers, DEPTH, Epilogue, Finish, Left, Pass, Right};
use crate::product::{Rows, Segments, THIN_ROWS, Table, Workspace, multiply, multiply_thin};
use crate::simd::WIDTH;
use crate::slices::elements;
use crate::team::Team;
use crate::team::{Block, Grid, ScratchSize};
use crate::tensor::{Output, Source};

/// Convolves `[batch, channels, ...]` with filters `[outputs, channels / groups, ...]`, to a channels-last result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Conv {
    /// An image with fewer axes has [`Window::UNIT`] first.
    pub windows: [Window; SPATIAL_AXES],
    /// How many independent groups the channels form.
    pub groups: usize,
    /// Whether the image is in [`Arrangement::ChannelsLast`], whatever its strides say.
    pub packed_image: bool,
    /// [`Arrangement::Filters`] for a product, or [`Arrangement::Depthwise`]. The latter is for groups of one
    /// input and one output, and for [`Conv::NARROW_GROUPS`].
    pub filters: Arrangement,
    /// Its operands follow the image and the filters.
    pub epilogue: Epilogue,
    /// Pools `f32` pixels as they are computed, so that they are never all stored. It needs a buffer for sums.
    pub pool: Option<Pool>,
    /// With a buffer for rows, windows are gathered there. Without, they are read where they lie, which takes
    /// adjacent `f32` channels, filters with channels inner, and at least half of [`WIDTH`] channels a group.
    pub buffers: Buffers,
    /// Whether each weight meets its pixel where that lies, with no buffer for rows. It is for `f32` with any strides,
    /// one group, and windows of 1 to [`Conv::SHALLOW`] elements.
    pub shallow: bool,
    /// [`Conv::winograd_buffers`], to use Winograd's method on each image that is large enough. It is for `f32`
    /// with adjacent channels, one group, no pooling, and filters 3 wide and at most 3 high that move by 1.
    pub winograd: Option<Buffers>,
}

impl Conv {
    /// The most elements in the windows of a [shallow](Conv::shallow) convolution.
    pub const SHALLOW: usize = TAPS;

    /// The inputs and the outputs of the groups that [`Arrangement::Depthwise`] takes in `f32`, beside one of each.
    pub const NARROW_GROUPS: &[[usize; 2]] = &narrow_groups::SHAPES;

    /// Whether Winograd's method suits this many input and output channels.
    pub fn winograd_takes(channels: usize, outputs: usize) -> bool {
        // Half a vector of outputs costs no more by the direct method.
        channels >= WIDTH && channels.is_multiple_of(WIDTH) && outputs > WIDTH / 2
    }

    /// What Winograd's method needs for a result of at most this height and width, and these channels.
    pub fn winograd_buffers(
        &self,
        [height, width]: [usize; 2],
        channels: usize,
        outputs: usize,
    ) -> Buffers {
        let extent = Extent {
            height,
            width,
            channels,
            outputs,
            // For nothing else does a product of `f32` filters copy a panel.
            has_narrow_panel: self.buffers.panel > 0,
        };
        winograd::buffers(self.windows[1], self.windows[2], extent)
    }
}

impl Kernel for Conv {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            team,
        } = arguments;
        let mut image = operands[0];
        let strides;
        if self.packed_image {
            strides = channels_last_strides(image.shape);
            image.strides = &strides;
        }
        let filters = &operands[1];
        let convolution = Convolution {
            method: self,
            image: Image::new(image, Windows::new(&self.windows, spatial(image.shape, 1))),
            filters: filters.source,
            epilogue: BoundEpilogue::new(&self.epilogue, operands, result.order()),
            channels: filters.shape[1],
            outputs: filters.shape[0] / self.groups,
        };

        if let Some(pool) = &self.pool {
            return convolution.run_pooled(pool, result, team);
        }
        if let Some(buffers) = self.winograd
            && let Some(winograd) = convolution.as_winograd()
        {
            return convolution.run_winograd(&winograd, buffers, result, team);
        }
        convolution.run(result, team)
    }

    fn scratch(&self) -> ScratchSize {
        // A run takes one set of buffers or the other.
        let winograd = self.winograd.unwrap_or(Buffers::NONE);
        ScratchSize::of(&[
            self.buffers.rows.max(winograd.rows),
            self.buffers.panel.max(winograd.panel),
            self.buffers.sums.max(winograd.sums),
        ])
    }
}

/// A [`Conv`] with its operands.
struct Convolution<'a> {
    method: &'a Conv,
    image: Image<'a>,
    filters: Source<'a>,
    epilogue: BoundEpilogue<'a>,
    /// The inputs and the outputs of one group.
    channels: usize,
    outputs: usize,
}

impl Convolution<'_> {
    /// The pixels of all images, before any pooling.
    fn pixels(&self) -> usize {
        self.image.tensor.shape[0] * self.image.windows.count()
    }

    /// The output channels of all groups.
    fn columns(&self) -> usize {
        self.outputs * self.method.groups
    }

    fn work(&self) -> usize {
        // However short a sum is, it has to be started and stored.
        let depth = self.patches(0, 0).depth().max(WIDTH);
        self.pixels()
            .saturating_mul(self.columns())
            .saturating_mul(depth)
    }

    fn run(&self, result: Output<'_>, mut team: Team<'_>) -> Outcome {
        let buffers = self.method.buffers;
        let columns = self.columns();
        let grid = buffers.grid(
            1,
            self.pixels(),
            columns,
            result.dtype.bytes(),
            team.threads_for(self.work()),
        );
        let pitch = result.pixel_pitch();
        team.share_pitched(result.bytes, grid, pitch, self.work(), &|task, scratch| {
            let (mut workspace, sums) = buffers.take(scratch);
            let first = task.row * columns + task.column;
            self.epilogue
                .produce(task.block, first, columns, sums, &mut |out| {
                    self.compute(task.row, task.column, out, &mut workspace)
                })
        })
    }

    /// `None` where sizes that were only bounded turn out not to suit.
    fn as_winograd(&self) -> Option<Winograd<'_>> {
        if !self.has_channels_inner() || !Conv::winograd_takes(self.channels, self.outputs) {
            return None;
        }
        Winograd::new(&self.image, self.filters_of(0), self.filters.bytes)
    }

    fn run_winograd(
        &self,
        winograd: &Winograd<'_>,
        buffers: Buffers,
        result: Output<'_>,
        mut team: Team<'_>,
    ) -> Outcome {
        let grid = winograd.grid(result.shape[0], self.outputs, team.threads_for(self.work()));
        let pitch = result.pixel_pitch();
        team.share_pitched(result.bytes, grid, pitch, self.work(), &|task, scratch| {
            let (mut workspace, sums) = buffers.take(scratch);
            let origin = Origin {
                image: task.layer,
                pixel: task.row,
                column: task.column,
            };
            let finish = self.epilogue.finish(task.column);
            let first = (task.layer * grid.rows + task.row) * grid.columns + task.column;
            self.epilogue
                .produce(task.block, first, grid.columns, &mut [], &mut |out| {
                    winograd.compute(origin, finish, out, &mut workspace, sums)
                })
        })
    }

    fn run_pooled(&self, pool: &Pool, result: Output<'_>, mut team: Team<'_>) -> Outcome {
        let pooler = Pooler::new(pool, self.image.windows.places(), &result);
        let buffers = self.method.buffers;
        let layers = result.shape[0];
        let rows = pooler.windows.count();
        let [.., width] = pooler.windows.places();

        // Few bands, of whole rows, since the pixels between two are computed for both.
        let bands = team.threads_for(self.work()).div_ceil(layers);
        let block_rows =
            rows.div_ceil(bands)
                .next_multiple_of(if rows > width { width } else { 1 });
        let grid = Grid {
            layers,
            rows,
            columns: self.columns(),
            element: size_of::<f32>(),
            block_rows,
            block_columns: buffers.most_columns(),
        };

        let pitch = result.pixel_pitch();
        team.share_pitched(
            result.bytes,
            grid,
            pitch,
            self.work(),
            &|mut task, scratch| {
                let (mut workspace, sums) = buffers.take(scratch);
                let first = task.layer * self.image.windows.count();
                pooler.consume(
                    task.row,
                    &mut task.block.cast(),
                    buffers.most_rows(),
                    sums,
                    &mut |pixel, out| {
                        self.compute(first + pixel, task.column, out, &mut workspace);
                        self.epilogue.activate(out)
                    },
                )
            },
        )
    }

    fn has_channels_inner(&self) -> bool {
        matches!(
            self.method.filters,
            Arrangement::Filters {
                channels_inner: true,
                ..
            }
        )
    }

    fn patches(&self, first: usize, group: usize) -> Patches<'_> {
        Patches {
            image: &self.image,
            first,
            first_channel: group * self.channels,
            channels: self.channels,
            channels_inner: self.has_channels_inner(),
            gathers: self.method.buffers.rows > 0,
        }
    }

    /// Fills `out` with the pixels from `pixel` on, and the output channels from `first` on.
    fn compute(
        &self,
        pixel: usize,
        first: usize,
        out: &mut Block<'_, f32>,
        workspace: &mut Workspace<'_>,
    ) {
        let finish = self.epilogue.finish(first);
        if self.method.filters == Arrangement::Depthwise {
            return self.compute_narrow(pixel, first, finish, out);
        }
        if self.is_thin() {
            let starts = self.image.tensor.walk([0]);
            let left = Rows {
                source: self.image.tensor.source,
                starts: &starts,
                first: pixel,
                depth: self.channels,
                stride: self.image.channel_stride(),
                scale: 1.0,
            };
            return multiply_thin(&left, &self.filters_of(0), first, finish, out);
        }
        if self.method.groups == 1
            && self.has_channels_inner()
            && let Some(few) = FewOutputs::new(
                &self.image,
                self.filters,
                self.outputs,
                finish,
                workspace.panel,
            )
        {
            return few.convolve(pixel, out);
        }
        if self.method.shallow {
            let shallow = Shallow {
                image: &self.image,
                filters: self.filters_of(0),
                channels_inner: self.has_channels_inner(),
            };
            return shallow.convolve(pixel, first, finish, workspace.panel, out);
        }
        self.multiply(pixel, first, finish, out, workspace);
    }

    /// As [`Convolution::compute`], for the outputs of all groups at once.
    fn compute_narrow(
        &self,
        pixel: usize,
        first: usize,
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
    ) {
        let image = &self.image;
        let members = self.channels;
        if members == self.outputs && (members == 1 || depthwise::fills_vectors(image, members)) {
            return depthwise::convolve(image, self.filters, members, pixel, first, finish, out);
        }
        let groups = NarrowGroups {
            image,
            filters: elements(self.filters.bytes),
            groups: self.method.groups,
            shape: [self.channels, self.outputs],
        };
        groups.convolve(pixel, first, finish, out);
    }

    /// Whether it is a product of a few whole images of one pixel, as after a global pooling.
    fn is_thin(&self) -> bool {
        let is_point =
            |slide: &Slide| slide.size == 1 && slide.length == 1 && slide.before + slide.after == 0;
        self.image.tensor.shape[0] <= THIN_ROWS
            && self.method.groups == 1
            && self.image.windows.0.iter().all(is_point)
    }

    fn filters_of(&self, group: usize) -> Right<'_> {
        let depth = self.patches(0, group).depth();
        Right::Packed {
            source: self.filters,
            offset: group * self.outputs * depth,
            depth,
            columns: self.outputs,
        }
    }

    /// As [`Convolution::compute`], by a product for each group.
    fn multiply(
        &self,
        pixel: usize,
        first: usize,
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
        workspace: &mut Workspace<'_>,
    ) {
        // Tasks are cut without regard to groups, so a block may span several.
        let columns = self.outputs;
        let end = first + out.columns();
        let first_group = first / columns;
        let patches = self.patches(pixel, first_group);
        let depth = patches.depth();
        // The pixels of neighbouring groups lie together, so one table serves as many as its zeros are long for.
        let shares_tables =
            !patches.gathers && self.method.groups > 1 && patches.pass_end(0) == depth;
        let mut table = Table::new();
        let mut listed = first_group..first_group;

        for group in first_group..end.div_ceil(columns) {
            let patches = self.patches(pixel, group);
            let right = self.filters_of(group);
            let own = first.max(group * columns)..end.min((group + 1) * columns);
            let finish = finish.from(own.start - first);
            let mut out = out.part(own.start - first..own.end - first);
            let own = own.start - group * columns..own.end - group * columns;
            if !shares_tables {
                multiply(&patches, &right, own.start, finish, &mut out, workspace);
                continue;
            }

            if !listed.contains(&group) {
                table.clear();
                patches.point(out.rows(), 0..depth, &mut table);
                listed = group..group + DEPTH / self.channels;
            }
            let left = Segments {
                start: (group - listed.start) * self.channels,
                ..Segments::of(&table, out.rows(), depth)
            };
            let pass = Pass {
                left,
                right: &right,
                depths: 0..depth,
                columns: own,
                finish,
            };
            pass.multiply(workspace.panel, &mut out);
        }
    }
}
