//! Non-maximum suppression.

use fearless_simd::prelude::*;

use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{Line, WIDTH, load, splat, vectorize};
use crate::team::{Grid, Scratch, ScratchSize};
use crate::tensor::Tensor;

/// How many candidates are put in order first. Each later batch is as large as all before it, so a run that soon
/// has enough boxes sorts few.
const FIRST_BATCH: usize = 256;

/// For each image and class, the boxes that overlap no better box that is kept.
///
/// The operands are `f32`: boxes `[images, boxes, 4]`, scores `[images, classes, boxes]`, the intersection over
/// union above which a box is suppressed, and optionally the score that a box must exceed. Each row of the `i64`
/// result gets the positions of the kept boxes, best first, and then -1. Ties go to the earlier, and a score of NaN
/// is never kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct NonMaxSuppression {
    /// Whether a box is its centre and then its sides, and not two opposite corners.
    pub centred: bool,
    /// How many candidates the scratch has room for. If there are more, the scores are read once for each roomful.
    pub candidates: usize,
    /// How many kept boxes the scratch has room for. Any more are read again for each comparison.
    pub kept: usize,
}

impl Kernel for NonMaxSuppression {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let classes = result.shape[1];
        let most = result.shape[2];
        let grid = Grid {
            layers: 1,
            rows: result.shape[0] * classes,
            columns: most,
            element: size_of::<i64>(),
            block_rows: 1,
            block_columns: most,
        };
        let work = (grid.rows * operands[1].shape[2]).saturating_mul(WIDTH);
        team.share(result.bytes, grid, work, &|mut task, scratch| {
            let class = Class {
                method: self,
                boxes: &operands[0],
                scores: &operands[1],
                image: task.row / classes,
                class: task.row % classes,
                overlap: operands[2].scalar(),
                least_score: operands.get(3).map(Tensor::scalar),
            };
            class.select(bytemuck::cast_slice_mut(task.block.row(0)), scratch);
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        ScratchSize::of(&[self.candidate_floats(), self.kept_floats()])
    }
}

impl NonMaxSuppression {
    /// Twice the room, so that half can be thrown out whenever it is full.
    fn candidate_floats(&self) -> usize {
        2 * self.candidates.max(1) * size_of::<Rank>() / size_of::<f32>()
    }

    fn kept_floats(&self) -> usize {
        self.kept.div_ceil(WIDTH) * size_of::<Group>() / size_of::<f32>()
    }
}

/// A score above a position, such that the better candidate has the lower number.
type Rank = u64;

fn rank(score: f32, position: usize) -> Rank {
    // Adding zero makes the two zeros one.
    let bits = (score + 0.0).to_bits();
    let falling = if bits >> 31 == 0 {
        (u32::MAX >> 1) - bits
    } else {
        bits
    };
    u64::from(falling) << 32 | position as u64
}

fn position(rank: Rank) -> usize {
    rank as u32 as usize
}

#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
    area: f32,
}

/// Kept boxes, one in each lane. A lane of zeros overlaps nothing.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Group {
    low: [Line; 2],
    high: [Line; 2],
    area: Line,
}

impl Group {
    /// Lane 0 starts the group afresh.
    fn put(&mut self, lane: usize, rectangle: Rectangle) {
        if lane == 0 {
            *self = bytemuck::Zeroable::zeroed();
        }
        for axis in 0..2 {
            self.low[axis][lane] = rectangle.low[axis];
            self.high[axis][lane] = rectangle.high[axis];
        }
        self.area[lane] = rectangle.area;
    }

    /// Whether any of its boxes has an intersection over union with `other` above `overlap`.
    #[inline(always)]
    fn suppresses<S: Simd>(&self, simd: S, other: Rectangle, overlap: f32) -> bool {
        let zero = splat(simd, 0.0);
        let mut shared = splat(simd, 1.0);
        for axis in 0..2 {
            let low = load(simd, &self.low[axis]).max(splat(simd, other.low[axis]));
            let high = load(simd, &self.high[axis]).min(splat(simd, other.high[axis]));
            shared *= (high - low).max(zero);
        }
        let meets = shared.simd_gt(zero);
        // Most groups touch nothing, and are spared the division.
        if !meets.any_true() {
            return false;
        }
        let union = load(simd, &self.area) + splat(simd, other.area) - shared;
        (meets & (shared / union).simd_gt(splat(simd, overlap))).any_true()
    }
}

/// The boxes of one image, with their scores for one class.
struct Class<'a> {
    method: &'a NonMaxSuppression,
    boxes: &'a Tensor<'a>,
    scores: &'a Tensor<'a>,
    image: usize,
    class: usize,
    overlap: f32,
    least_score: Option<f32>,
}

impl Class<'_> {
    fn select(&self, out: &mut [i64], mut scratch: Scratch<'_>) {
        let room = bytemuck::cast_slice_mut(scratch.take(self.method.candidate_floats()));
        let groups: &mut [Group] =
            bytemuck::cast_slice_mut(scratch.take(self.method.kept_floats()));
        out.fill(-1);

        let mut kept = 0;
        let mut last_seen = None;
        loop {
            let (candidates, has_more) = self.best_after(last_seen, room);
            let mut sorted = 0;
            for at in 0..candidates.len() {
                if at == sorted {
                    sorted += sort_start(&mut candidates[at..], at.max(FIRST_BATCH));
                }
                let position = position(candidates[at]);
                let rectangle = self.rectangle(position);
                if self.is_suppressed(rectangle, &out[..kept], groups) {
                    continue;
                }
                if let Some(group) = groups.get_mut(kept / WIDTH) {
                    group.put(kept % WIDTH, rectangle);
                }
                out[kept] = position as i64;
                kept += 1;
                if kept == out.len() {
                    return;
                }
            }
            if !has_more {
                return;
            }
            last_seen = candidates.last().copied();
        }
    }

    /// The best candidates that are worse than `last_seen`, in any order, and whether others had no room.
    fn best_after<'r>(
        &self,
        last_seen: Option<Rank>,
        room: &'r mut [Rank],
    ) -> (&'r mut [Rank], bool) {
        let scores = self.scores;
        let start = scores.offset
            + self.image as isize * scores.strides[0]
            + self.class as isize * scores.strides[1];
        let mut count = 0;
        let mut best_dropped = Rank::MAX;
        for position in 0..scores.shape[2] {
            let score: f32 = scores
                .source
                .get(start + position as isize * scores.strides[2]);
            let passes = match self.least_score {
                Some(least) => score > least,
                None => !score.is_nan(),
            };
            let rank = rank(score, position);
            if !passes || Some(rank) <= last_seen || rank > best_dropped {
                continue;
            }
            room[count] = rank;
            count += 1;
            if count == room.len() {
                count /= 2;
                best_dropped = *room.select_nth_unstable(count).1;
            }
        }
        (&mut room[..count], best_dropped != Rank::MAX)
    }

    fn rectangle(&self, position: usize) -> Rectangle {
        let boxes = self.boxes;
        let start = boxes.offset
            + self.image as isize * boxes.strides[0]
            + position as isize * boxes.strides[1];
        let mut numbers = [0.0_f32; 4];
        boxes.source.read(start, boxes.strides[2], &mut numbers);

        let mut low = [0.0; 2];
        let mut high = [0.0; 2];
        for axis in 0..2 {
            let first = numbers[axis];
            let second = numbers[axis + 2];
            [low[axis], high[axis]] = if self.method.centred {
                [first - second / 2.0, first + second / 2.0]
            } else if first < second {
                [first, second]
            } else {
                [second, first]
            };
        }
        let area = (high[0] - low[0]) * (high[1] - low[1]);
        Rectangle { low, high, area }
    }

    fn is_suppressed(&self, rectangle: Rectangle, kept: &[i64], groups: &[Group]) -> bool {
        let held = kept.len().min(groups.len() * WIDTH);
        if any_suppresses(&groups[..held.div_ceil(WIDTH)], rectangle, self.overlap) {
            return true;
        }
        for positions in kept[held..].chunks(WIDTH) {
            let mut group: Group = bytemuck::Zeroable::zeroed();
            for (lane, &position) in positions.iter().enumerate() {
                group.put(lane, self.rectangle(position as usize));
            }
            if any_suppresses(&[group], rectangle, self.overlap) {
                return true;
            }
        }
        false
    }
}

fn any_suppresses(groups: &[Group], rectangle: Rectangle, overlap: f32) -> bool {
    vectorize!(simd => {
        for group in groups {
            if group.suppresses(simd, rectangle, overlap) {
                return true;
            }
        }
        false
    })
}

/// Puts the best `count` at the start, in order. Returns how many that is.
fn sort_start(candidates: &mut [Rank], count: usize) -> usize {
    let count = count.min(candidates.len());
    if count < candidates.len() {
        candidates.select_nth_unstable(count);
    }
    candidates[..count].sort_unstable();
    count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DType, OneThread, Output, Team};

    const COUNT: usize = 100;

    fn select(method: NonMaxSuppression) -> [i64; COUNT] {
        // A row of squares, each of which overlaps only its neighbours.
        let boxes: [[f32; 4]; COUNT] =
            core::array::from_fn(|at| [0.0, at as f32, 2.0, at as f32 + 2.0]);
        let scores: [f32; COUNT] = core::array::from_fn(|at| (at * 37 % 41) as f32);
        let mut kept = [0; COUNT];
        let mut scratch = [0xff_u8; 8192];
        let outcome = method.run(Arguments {
            operands: &[
                Tensor::new(
                    DType::F32,
                    bytemuck::cast_slice(&boxes),
                    &[1, COUNT, 4],
                    &[0, 4, 1],
                ),
                Tensor::new(
                    DType::F32,
                    bytemuck::cast_slice(&scores),
                    &[1, 1, COUNT],
                    &[0, 0, 1],
                ),
                Tensor::new(DType::F32, bytemuck::bytes_of(&0.25_f32), &[], &[]),
            ],
            result: Output {
                dtype: DType::I64,
                shape: &[1, 1, COUNT],
                strides: &[0, 0, 1],
                bytes: bytemuck::cast_slice_mut(&mut kept),
            },
            team: Team::new(&OneThread, &mut scratch[..method.scratch().bytes(1)]),
        });
        assert_eq!(outcome, Ok(()));
        kept
    }

    #[test]
    fn little_scratch_changes_no_result() {
        let roomy = NonMaxSuppression {
            centred: false,
            candidates: COUNT,
            kept: COUNT,
        };
        let expected = select(roomy);
        assert!(expected[2 * WIDTH] >= 0 && expected[COUNT / 2] < 0);
        for (candidates, kept) in [(0, 0), (3, WIDTH), (COUNT / 2, 1)] {
            let cramped = NonMaxSuppression {
                candidates,
                kept,
                ..roomy
            };
            assert_eq!(select(cramped), expected);
        }
    }
}
