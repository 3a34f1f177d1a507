//! The movable items of an instance, with every relation among them listed.

use std::collections::BTreeMap;

use crate::extents::{Extent, Extents};
use crate::greedy::peaks;
use crate::instance::{Instance, Item, Span};
use crate::lists::Lists;

/// What the search knows of one item.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub item: Item,
    /// Its index in the instance.
    pub origin: usize,
    /// Its size, rounded up to the common alignment.
    pub padded: u64,
    pub hull: Span,
    /// Its hull, extended to the start of every neighbour.
    pub reach: Span,
    /// Equal for pieces that differ in nothing but size.
    pub shape: u32,
    /// The highest load during its life.
    pub contention: u64,
}

/// The fixed part of a search. Pinned items appear only as the bytes that they take.
pub(crate) struct Model {
    pub(super) pieces: Vec<Piece>,
    pub(super) spans: Lists<Span>,
    /// For each piece, those that it conflicts with.
    pub(super) neighbours: Lists<u32>,
    /// For each piece, the pinned bytes that it must avoid.
    pub(super) obstacles: Lists<Extent>,
    /// For each section, the pieces alive in it, shortest first.
    pub(super) members: Lists<u32>,
    /// For each section, its pinned bytes, padded.
    pub(super) pinned: Lists<Extent>,
    pub(super) sections: usize,
    /// The common alignment.
    pub(super) unit: u64,
    /// Divides every height worth asking for.
    pub(super) grain: u64,
    /// See [`Instance::is_plain`].
    pub(super) is_plain: bool,
}

impl Model {
    /// Past this [`cost`](Self::cost), a model takes too much memory and a descent too long.
    pub const MAX_COST: u64 = 1 << 24;

    /// About the work that [`new`](Self::new) takes, and that one descent to a layout takes.
    pub fn cost(instance: &Instance) -> u64 {
        let movable = instance.movable().count() as u64;
        let pairs = movable.saturating_mul(instance.spans.values().len() as u64);
        pairs.saturating_add(
            instance
                .spans
                .values()
                .iter()
                .map(|span| 2 * u64::from(span.len()))
                .sum(),
        )
    }

    pub fn new(instance: &Instance) -> Self {
        let unit = crate::bounds::common_alignment(instance);
        let mut pieces = pieces(instance, unit);
        let spans: Lists<Span> = pieces
            .iter()
            .map(|piece| instance.spans[piece.origin].iter().copied())
            .collect();
        let (neighbours, obstacles) = relations(instance, &pieces);
        for index in 0..pieces.len() {
            let starts = neighbours[index]
                .iter()
                .map(|&other| pieces[other as usize].hull.start + 1);
            pieces[index].reach.end = starts.fold(pieces[index].hull.end, u32::max);
        }
        let sections = instance.loads.len();
        let mut by_length: Vec<u32> = (0..pieces.len() as u32).collect();
        by_length.sort_by_key(|&piece| pieces[piece as usize].hull.len());
        let memberships = by_length.iter().flat_map(|&piece| {
            spans[piece as usize]
                .iter()
                .flat_map(move |span| span.range().map(move |section| (section, piece)))
        });
        let members = Lists::grouped(sections, memberships);
        let pinned = pinned_by_section(instance, &members, unit);
        Self {
            pieces,
            spans,
            neighbours,
            obstacles,
            members,
            pinned,
            sections,
            unit,
            grain: crate::bounds::grain(instance),
            is_plain: instance.is_plain(),
        }
    }

    /// The lowest offset from `offset` up that is aligned and clear of pinned items.
    pub(super) fn settle(&self, piece: usize, offset: u64) -> u64 {
        let (item, obstacles) = (&self.pieces[piece].item, &self.obstacles[piece]);
        let mut offset = item.align(offset);
        for obstacle in &obstacles[obstacles.partition_point(|obstacle| obstacle.end <= offset)..] {
            if offset + item.size <= obstacle.start {
                break;
            }
            offset = offset.max(item.align(obstacle.end));
        }
        offset
    }

    /// Whether two pieces, one directly on the other, could always trade places.
    pub(super) fn can_swap(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.pieces[a], &self.pieces[b]);
        a.shape == b.shape
            && [a, b]
                .iter()
                .all(|piece| piece.item.size.is_multiple_of(piece.item.alignment))
    }

    /// Where the highest movable item ends, given the offsets of the whole instance.
    pub fn height(&self, offsets: &[u64]) -> u64 {
        self.pieces
            .iter()
            .map(|piece| offsets[piece.origin] + piece.item.size)
            .max()
            .unwrap_or(0)
    }
}

fn pieces(instance: &Instance, unit: u64) -> Vec<Piece> {
    let peak = peaks(&instance.loads);
    let mut shapes = BTreeMap::new();
    let piece = |origin: usize| {
        let (item, hull, next) = (
            instance.items[origin],
            instance.hull(origin),
            shapes.len() as u32,
        );
        // Listed conflicts can differ between items that live at the same times.
        let identity = instance.conflicts.is_some().then_some(origin);
        let shape = *shapes
            .entry((&instance.spans[origin], item.alignment, identity))
            .or_insert(next);
        Piece {
            item,
            origin,
            padded: item.size.next_multiple_of(unit),
            hull,
            reach: hull,
            shape,
            contention: peak(hull),
        }
    };
    instance.movable().map(piece).collect()
}

/// The neighbours and the obstacles of each piece.
fn relations(instance: &Instance, pieces: &[Piece]) -> (Lists<u32>, Lists<Extent>) {
    let mut piece_of = vec![None; instance.len()];
    (0..)
        .zip(pieces)
        .for_each(|(index, piece)| piece_of[piece.origin] = Some(index));
    let mut hulls: Vec<(usize, Span)> = (0..instance.len())
        .map(|item| (item, instance.hull(item)))
        .collect();
    hulls.sort_by_key(|&(item, _)| instance.items[item].pin);
    let is_plain = instance.is_plain();
    let (mut neighbours, mut obstacles, mut rivals) =
        (Lists::default(), Lists::default(), Vec::new());
    for piece in pieces {
        if let Some(conflicts) = &instance.conflicts {
            rivals.extend(conflicts[piece.origin].iter().map(|&other| other as usize));
        } else {
            let near = hulls
                .iter()
                .filter(|(other, hull)| hull.overlaps(piece.hull) && *other != piece.origin)
                .map(|&(other, _)| other);
            rivals.extend(
                near.filter(|&other| is_plain || instance.in_conflict(piece.origin, other)),
            );
        }
        neighbours.push(rivals.iter().filter_map(|&other| piece_of[other]));
        let mut taken = Extents::default();
        for item in rivals.drain(..).map(|other| instance.items[other]) {
            item.pin
                .into_iter()
                .for_each(|pin| taken.insert(item.at(pin)));
        }
        obstacles.push(taken.0);
    }
    (neighbours, obstacles)
}

fn pinned_by_section(instance: &Instance, members: &Lists<u32>, unit: u64) -> Lists<Extent> {
    let mut taken = vec![Extents::default(); instance.loads.len()];
    for (start, index) in instance.pinned() {
        let extent = Extent {
            start,
            end: start + instance.items[index].size.next_multiple_of(unit),
        };
        let sections = instance.spans[index].iter().flat_map(|span| span.range());
        sections
            .filter(|&section| !members[section].is_empty())
            .for_each(|section| taken[section].insert(extent));
    }
    taken.into_iter().map(|extents| extents.0).collect()
}
