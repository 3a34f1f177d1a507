//! The rules of a layout, written as plainly as they can be.

use tenure_pack::{Buffer, Problem, Solution};

fn alive(buffer: &Buffer, time: u64) -> bool {
    (buffer.lower..buffer.upper).contains(&time)
        && !buffer.gaps.iter().any(|gap| gap.contains(&time))
}

/// The bytes that a buffer at `offset` holds at `time`, as bits. They must lie below 128.
pub fn held(buffer: &Buffer, offset: u64, time: u64) -> u128 {
    (0..buffer.size)
        .filter(|&byte| holds(buffer, byte, time))
        .map(|byte| 1 << (offset + byte))
        .sum()
}

fn holds(buffer: &Buffer, byte: u64, time: u64) -> bool {
    alive(buffer, time)
        && buffer
            .partial_gaps
            .iter()
            .all(|gap| !gap.time.contains(&time) || gap.bytes.contains(&byte))
}

/// Whether two buffers at these offsets ever hold the same byte.
fn collide(a: &Buffer, a_offset: u64, b: &Buffer, b_offset: u64) -> bool {
    let mut shared = a_offset.max(b_offset)..(a_offset + a.size).min(b_offset + b.size);
    shared.any(|byte| {
        (a.lower..a.upper)
            .any(|time| holds(a, byte - a_offset, time) && holds(b, byte - b_offset, time))
    })
}

/// For each pair of buffers, whether they may not share a byte, partial gaps aside.
pub fn conflicts(problem: &Problem) -> Vec<Vec<bool>> {
    let buffers = &problem.buffers;
    let steps = problem.guard.as_ref().map_or(0, |guard| guard.steps);
    let mut ancestors = vec![vec![false; steps]; steps];
    let mut edges = problem
        .guard
        .as_ref()
        .map_or(Vec::new(), |guard| guard.edges.clone());
    edges.sort_by_key(|edge| edge.1);
    for (from, to) in edges {
        let mut inherited = ancestors[from as usize].clone();
        inherited[from as usize] = true;
        for (known, new) in ancestors[to as usize].iter_mut().zip(inherited) {
            *known |= new;
        }
    }
    let conflict = |a: usize, b: usize| match &problem.guard {
        _ if a == b || buffers[a].size == 0 || buffers[b].size == 0 => false,
        Some(guard) => {
            let before = |a: usize, b: usize| {
                guard.touches[a]
                    .iter()
                    .all(|&step| ancestors[buffers[b].lower as usize][step as usize])
            };
            !before(a, b) && !before(b, a)
        }
        None => (buffers[a].lower.max(buffers[b].lower)..buffers[a].upper.min(buffers[b].upper))
            .any(|time| alive(&buffers[a], time) && alive(&buffers[b], time)),
    };
    (0..buffers.len())
        .map(|a| (0..buffers.len()).map(|b| conflict(a, b)).collect())
        .collect()
}

#[track_caller]
pub fn assert_valid(problem: &Problem, solution: &Solution) {
    let conflicts = conflicts(problem);
    let placements = &solution.placements;
    let end = |index: usize| placements[index].offset + problem.buffers[index].size;
    let mut arenas = vec![0; solution.arenas.len()];
    for (a, buffer) in problem.buffers.iter().enumerate() {
        let placement = placements[a];
        assert_eq!(placement.offset % buffer.alignment, 0);
        assert!(
            buffer
                .pin
                .is_none_or(|pin| (placement.arena, placement.offset) == (0, pin))
        );
        assert!(end(a) <= problem.max_arena_size.unwrap_or(u64::MAX));
        arenas[placement.arena] = end(a).max(arenas[placement.arena]);
        for b in (0..a).filter(|&b| conflicts[a][b] && placements[b].arena == placement.arena) {
            let is_apart = end(a) <= placements[b].offset || end(b) <= placement.offset;
            let interlocks = || {
                problem.guard.is_none()
                    && !collide(
                        buffer,
                        placement.offset,
                        &problem.buffers[b],
                        placements[b].offset,
                    )
            };
            assert!(is_apart || interlocks(), "{a} meets {b} in {problem:?}");
        }
    }
    assert_eq!(arenas, solution.arenas);
    assert!(solution.lower_bound <= solution.total());
    for separation in &problem.separations {
        for (index, set) in separation.sets.iter().enumerate() {
            for &other in separation.sets[..index].iter().flatten() {
                assert!(
                    set.iter()
                        .all(|&buffer| placements[buffer].arena != placements[other].arena)
                );
            }
        }
    }
}

/// The lowest single arena. Some order of first fit gives it, so all orders are tried.
pub fn lowest_height(problem: &Problem) -> u64 {
    let mut offsets: Vec<Option<u64>> = problem.buffers.iter().map(|buffer| buffer.pin).collect();
    let mut best = u64::MAX;
    try_orders(
        &problem.buffers,
        &conflicts(problem),
        &mut offsets,
        0,
        &mut best,
    );
    best
}

/// It is enough to try the orders in which offsets rise.
fn try_orders(
    buffers: &[Buffer],
    conflicts: &[Vec<bool>],
    offsets: &mut [Option<u64>],
    last: u64,
    best: &mut u64,
) {
    let height = buffers
        .iter()
        .zip(&*offsets)
        .map(|(buffer, offset)| offset.unwrap_or(last) + buffer.size)
        .max()
        .unwrap_or(0);
    if height >= *best {
        return;
    }
    if offsets.iter().all(Option::is_some) {
        *best = height;
    }
    for (index, buffer) in buffers.iter().enumerate() {
        if offsets[index].is_some() {
            continue;
        }
        let mut offset = 0;
        let meets = |other: usize, offset: u64| {
            offsets[other].filter(|&start| {
                conflicts[index][other]
                    && start < offset + buffer.size
                    && offset < start + buffers[other].size
            })
        };
        while let Some(end) =
            (0..buffers.len()).find_map(|other| Some(meets(other, offset)? + buffers[other].size))
        {
            offset = end.next_multiple_of(buffer.alignment);
        }
        if offset >= last {
            offsets[index] = Some(offset);
            try_orders(buffers, conflicts, offsets, offset, best);
            offsets[index] = None;
        }
    }
}
