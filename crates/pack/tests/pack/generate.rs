//! Seeded random problems.

use fastrand::Rng;
use tenure_pack::{Buffer, Guard, Problem, Separation};

pub fn plain(random: &mut Rng, count: usize, times: u64) -> Problem {
    let buffer = |_| {
        let lower = random.u64(0..times);
        let longest = if random.u8(0..4) == 0 { times } else { 4 };
        Buffer::new(
            lower..times.min(lower + random.u64(1..=longest)),
            random.u64(1..12),
        )
    };
    Problem::new((0..count).map(buffer).collect())
}

/// Adds alignments, gaps and empty buffers.
pub fn roughen(random: &mut Rng, problem: &mut Problem) {
    for buffer in &mut problem.buffers {
        buffer.alignment = [1, 1, 2, 3, 4, 8][random.usize(0..6)];
        while random.u8(0..4) == 0 {
            let start = random.u64(buffer.lower..=buffer.upper);
            buffer.gaps.push(start..random.u64(start..=buffer.upper));
        }
        if random.u8(0..20) == 0 {
            buffer.size = 0;
        }
    }
}

/// Adds partial gaps, which may overlap.
pub fn narrow(random: &mut Rng, problem: &mut Problem) {
    for buffer in problem.buffers.iter_mut().filter(|buffer| buffer.size > 0) {
        for _ in 0..random.u8(0..4) {
            let start = random.u64(buffer.lower..buffer.upper);
            let from = random.u64(0..buffer.size);
            let gap = start..random.u64(start + 1..=buffer.upper);
            *buffer = buffer
                .clone()
                .with_partial_gap(gap, from..random.u64(from + 1..=buffer.size));
        }
    }
}

/// Pins a few buffers at offsets that cannot collide.
pub fn pin(random: &mut Rng, problem: &mut Problem) {
    let mut top = 0;
    for _ in 0..2 {
        let index = random.usize(0..problem.buffers.len());
        let buffer = &mut problem.buffers[index];
        let offset = (top + random.u64(0..10)).next_multiple_of(buffer.alignment);
        buffer.pin = Some(offset);
        top = offset + buffer.size;
    }
}

/// Step `s` writes buffer `s` and reads the buffers of its parents.
pub fn dataflow(parents: &[Vec<u32>], mut size: impl FnMut() -> u64) -> Problem {
    let steps = parents.len();
    let mut guard = Guard {
        steps,
        edges: Vec::new(),
        touches: (0..steps as u32).map(|step| vec![step]).collect(),
    };
    for (step, parents) in (0..).zip(parents) {
        for &parent in parents {
            guard.edges.push((parent, step));
            guard.touches[parent as usize].push(step);
        }
    }
    let lifetimes = guard
        .touches
        .iter()
        .map(|touches| u64::from(touches[0])..u64::from(touches[touches.len() - 1]) + 1);
    let buffers = lifetimes
        .map(|lifetime| Buffer::new(lifetime, size()))
        .collect();
    Problem {
        buffers,
        guard: Some(guard),
        ..Problem::default()
    }
}

pub fn guarded(random: &mut Rng, steps: u32, reach: u32) -> Problem {
    let parents = |step: u32| {
        (0..random.u32(1..3).min(step))
            .map(|_| random.u32(step.saturating_sub(reach)..step))
            .collect()
    };
    let parents: Vec<Vec<u32>> = (0..steps).map(parents).collect();
    dataflow(&parents, || random.u64(1..12))
}

pub fn separate(random: &mut Rng, problem: &mut Problem) {
    let mut free: Vec<usize> = (0..problem.buffers.len())
        .filter(|&index| problem.buffers[index].pin.is_none())
        .collect();
    for _ in 0..random.usize(1..4) {
        random.shuffle(&mut free);
        let sets = free
            .chunks(random.usize(1..3))
            .take(random.usize(2..4))
            .map(<[_]>::to_vec)
            .collect();
        problem.separations.push(Separation { sets });
    }
}

/// Cuts a full rectangle into buffers from the bottom up, so that `height` is known to be enough.
pub fn tiled(random: &mut Rng, times: usize, height: u64) -> Problem {
    let mut levels = vec![0; times];
    let mut buffers = Vec::new();
    while let Some(lowest) = levels
        .iter()
        .copied()
        .min()
        .filter(|&lowest| lowest < height)
    {
        let start = levels.iter().position(|&level| level == lowest).unwrap();
        let room = levels[start..]
            .iter()
            .take_while(|&&level| level == lowest)
            .count();
        let end = start + random.usize(1..=times / 2).min(room);
        let neighbour = levels
            .get(end)
            .filter(|&&level| level > lowest && random.bool());
        let top = neighbour
            .copied()
            .unwrap_or(height.min(lowest + random.u64(1..=height / 3)));
        levels[start..end].fill(top);
        buffers.push(Buffer::new(start as u64..end as u64, top - lowest));
    }
    random.shuffle(&mut buffers);
    Problem::new(buffers)
}

/// A source, `branches` chains of `length` steps written level by level, and a join.
pub fn fan(branches: u32, length: u32, size: impl FnMut() -> u64) -> Problem {
    let last = branches * length;
    let chains = (1..=last).map(|step| vec![step.saturating_sub(branches)]);
    let parents: Vec<Vec<u32>> = [vec![]]
        .into_iter()
        .chain(chains)
        .chain([(last + 1 - branches..=last).collect()])
        .collect();
    dataflow(&parents, size)
}

/// Never more than 4 bytes are alive, but no layout takes fewer than 5.
pub fn knot() -> Problem {
    let rows = [
        (0..1, 2),
        (0..2, 2),
        (1..3, 1),
        (1..4, 1),
        (2..4, 1),
        (2..3, 1),
        (3..5, 2),
        (4..5, 2),
    ];
    Problem::new(
        rows.into_iter()
            .map(|(lifetime, size)| Buffer::new(lifetime, size))
            .collect(),
    )
}
