//! Several memories of given sizes.

use tenure_pack::{Buffer, Options, PackError, Problem, Solution, pack, pack_into};

fn fill(buffers: &[Buffer], capacities: &[u64], uses: &[f64]) -> Result<Solution, PackError> {
    let solution = pack_into(
        &Problem::new(buffers.into()),
        capacities,
        uses,
        &Options::default(),
    )?;
    for (index, (buffer, place)) in buffers.iter().zip(&solution.placements).enumerate() {
        assert!(place.offset + buffer.size <= solution.arenas[place.arena]);
        assert!(solution.arenas[place.arena] <= capacities[place.arena]);
        assert_eq!(place.offset % buffer.alignment, 0);
        for (other, other_place) in buffers.iter().zip(&solution.placements).take(index) {
            let meet_in_time = buffer.lower.max(other.lower) < buffer.upper.min(other.upper);
            let ends = (place.offset + buffer.size).min(other_place.offset + other.size);
            let meet_in_space =
                place.arena == other_place.arena && place.offset.max(other_place.offset) < ends;
            assert!(!(meet_in_time && meet_in_space), "{buffer:?} and {other:?}");
        }
    }
    Ok(solution)
}

fn memories(solution: &Solution) -> Vec<usize> {
    solution
        .placements
        .iter()
        .map(|place| place.arena)
        .collect()
}

#[test]
fn the_most_used_bytes_get_the_fastest_memory() {
    let buffers = vec![Buffer::new(0..4, 100); 3];
    let solution = fill(&buffers, &[100, 100, 100], &[2.0, 9.0, 5.0]).unwrap();
    assert_eq!(memories(&solution), [2, 0, 1]);
    assert_eq!(fill(&buffers, &[300, 300], &[]).unwrap().arenas, [300, 0]);
}

#[test]
fn of_equals_those_that_give_their_bytes_back_soonest_win() {
    let buffers = [
        Buffer::new(0..4, 100),
        Buffer::new(0..2, 100),
        Buffer::new(2..4, 100),
    ];
    assert_eq!(
        memories(&fill(&buffers, &[100, 100], &[]).unwrap()),
        [1, 0, 0]
    );
}

#[test]
fn a_buffer_that_fits_only_the_fastest_memory_gets_it() {
    let buffers = [Buffer::new(0..2, 10), Buffer::new(0..2, 100).aligned(3)];
    assert_eq!(
        memories(&fill(&buffers, &[100, 10], &[9.0, 1.0]).unwrap()),
        [1, 0]
    );
}

#[test]
fn what_cannot_fit_is_refused_with_the_cause() {
    let buffers = vec![Buffer::new(0..2, 60); 3];
    let refusal = |capacities| fill(&buffers, capacities, &[]).unwrap_err();
    assert!(matches!(
        refusal(&[100, 70]),
        PackError::PeakOverCapacity { needed: 180, .. }
    ));
    assert!(matches!(
        refusal(&[50, 50, 50, 50]),
        PackError::BufferTooLarge { limit: 50, .. }
    ));
    assert_eq!(
        refusal(&[100, 100]),
        PackError::NoPlaceInMemories { proved: true }
    );
}

#[test]
fn random_problems_fit_wherever_the_last_memory_could_hold_them_alone() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut buffers = Vec::new();
        for _ in 0..random.usize(0..12) {
            let lower = random.u64(0..8);
            buffers.push(
                Buffer::new(lower..lower + random.u64(0..5), random.u64(0..40))
                    .aligned(random.u64(1..5)),
            );
        }
        let uses: Vec<f64> = buffers.iter().map(|_| random.f64()).collect();
        let alone = pack(&Problem::new(buffers.clone()), &Options::default())
            .unwrap()
            .total();
        fill(
            &buffers,
            &[random.u64(0..60), random.u64(0..60), alone],
            &uses,
        )
        .unwrap();
        // These may not fit, but what comes back must be valid.
        _ = fill(&buffers, &[alone / 2 + 8, alone / 2], &uses);
    }
}
