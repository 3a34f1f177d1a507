//! The movable items of an instance, with every relation among them listed.

use std::collections::BTreeMap;

use crate::bounds;
use crate::extents::{Extent, Extents};
use crate::greedy::peaks;
use crate::instance::{Instance, Span};
use crate::item::Item;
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
    /// Its hull, extended to the start of every neighbour. So the extended hulls of two neighbours
    /// overlap even if a guard makes them conflict while their lifetimes are apart.
    pub extended_hull: Span,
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
        let spans = instance.spans.values();
        let pairs = movable.saturating_mul(spans.len() as u64);
        let memberships: u64 = spans.iter().map(|span| u64::from(span.len())).sum();
        pairs.saturating_add(2 * memberships)
    }

    pub fn new(instance: &Instance) -> Self {
        let unit = bounds::common_alignment(instance);
        let mut pieces = pieces(instance, unit);
        let spans: Lists<Span> = pieces
            .iter()
            .map(|piece| instance.spans[piece.origin].iter().copied())
            .collect();
        let (neighbours, obstacles) = relations(instance, &pieces);
        for index in 0..pieces.len() {
            let mut end = pieces[index].hull.end;
            for &other in &neighbours[index] {
                end = end.max(pieces[other as usize].hull.start + 1);
            }
            pieces[index].extended_hull.end = end;
        }

        let sections = instance.loads.len();
        let members = members_by_section(sections, &pieces, &spans);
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
            grain: bounds::grain(instance),
            is_plain: instance.is_plain(),
        }
    }

    /// The lowest offset from `offset` up that is aligned and clear of pinned items.
    pub(super) fn settle(&self, piece: usize, offset: u64) -> u64 {
        let item = &self.pieces[piece].item;
        let obstacles = &self.obstacles[piece];
        let mut offset = item.align(offset);
        let first_above = obstacles.partition_point(|obstacle| obstacle.end <= offset);
        for obstacle in &obstacles[first_above..] {
            if offset + item.size <= obstacle.start {
                break;
            }
            offset = offset.max(item.align(obstacle.end));
        }
        offset
    }

    /// Whether two pieces, one directly on the other, could always trade places.
    ///
    /// Equal shapes have the same neighbours, and with no padding the pair fills the same bytes either way.
    pub(super) fn can_swap(&self, a: usize, b: usize) -> bool {
        let a = &self.pieces[a];
        let b = &self.pieces[b];
        a.shape == b.shape
            && a.item.size.is_multiple_of(a.item.alignment)
            && b.item.size.is_multiple_of(b.item.alignment)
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
    let mut pieces = Vec::new();
    for origin in instance.movable() {
        let item = instance.items[origin];
        let hull = instance.hull(origin);

        // Listed conflicts can differ between items that live at the same times.
        let identity = instance.conflicts.is_some().then_some(origin);
        let unused = shapes.len() as u32;
        let shape = *shapes
            .entry((&instance.spans[origin], item.alignment, identity))
            .or_insert(unused);

        pieces.push(Piece {
            item,
            origin,
            padded: item.size.next_multiple_of(unit),
            hull,
            extended_hull: hull,
            shape,
            contention: peak(hull),
        });
    }
    pieces
}

/// The neighbours and the obstacles of each piece.
fn relations(instance: &Instance, pieces: &[Piece]) -> (Lists<u32>, Lists<Extent>) {
    let mut piece_of = vec![None; instance.len()];
    for (index, piece) in (0..).zip(pieces) {
        piece_of[piece.origin] = Some(index);
    }
    let mut hulls: Vec<(usize, Span)> = (0..instance.len())
        .map(|item| (item, instance.hull(item)))
        .collect();
    // Extents are cheapest to merge from the lowest up.
    hulls.sort_by_key(|&(item, _)| instance.items[item].pin());
    let is_plain = instance.is_plain();

    let mut neighbours = Lists::default();
    let mut obstacles = Lists::default();
    let mut rivals = Vec::new();
    for piece in pieces {
        if let Some(conflicts) = &instance.conflicts {
            rivals.extend(conflicts[piece.origin].iter().map(|&other| other as usize));
        } else {
            for &(other, hull) in &hulls {
                let is_near = hull.overlaps(piece.hull) && other != piece.origin;
                if is_near && (is_plain || instance.in_conflict(piece.origin, other)) {
                    rivals.push(other);
                }
            }
        }
        neighbours.push(rivals.iter().filter_map(|&other| piece_of[other]));

        let mut taken = Extents::default();
        for other in rivals.drain(..) {
            let item = instance.items[other];
            if let Some(pin) = item.pin() {
                taken.insert(item.at(pin));
            }
        }
        obstacles.push(taken.0);
    }
    (neighbours, obstacles)
}

fn members_by_section(sections: usize, pieces: &[Piece], spans: &Lists<Span>) -> Lists<u32> {
    // Short pieces have few neighbours to lift them, so a scan for one still at the floor ends sooner.
    let mut by_length: Vec<u32> = (0..pieces.len() as u32).collect();
    by_length.sort_by_key(|&piece| pieces[piece as usize].hull.len());
    let memberships = by_length.iter().flat_map(|&piece| {
        let sections = spans[piece as usize].iter().flat_map(|span| span.range());
        sections.map(move |section| (section, piece))
    });
    Lists::grouped(sections, memberships)
}

fn pinned_by_section(instance: &Instance, members: &Lists<u32>, unit: u64) -> Lists<Extent> {
    let mut taken = vec![Extents::default(); instance.loads.len()];
    for (start, index) in instance.pinned() {
        let extent = Extent {
            start,
            end: start + instance.items[index].size.next_multiple_of(unit),
        };
        for section in instance.spans[index].iter().flat_map(|span| span.range()) {
            if !members[section].is_empty() {
                taken[section].insert(extent);
            }
        }
    }
    taken.into_iter().map(|extents| extents.0).collect()
}
