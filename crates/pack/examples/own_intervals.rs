//! Packs buffers with known lifetimes into one block.

use tenure_pack::{Buffer, Options, Problem, pack};

fn main() -> Result<(), tenure_pack::PackError> {
    let problem = Problem::new(vec![
        Buffer::new(0..8, 256).pinned(0),
        Buffer::new(0..3, 4096).aligned(256),
        Buffer::new(2..6, 1024).aligned(256),
        Buffer::new(3..8, 3000).with_gap(5..7),
        Buffer::new(5..7, 4000),
    ]);
    let solution = pack(&problem, &Options::default())?;
    println!(
        "{} bytes; the lower bound is {}; optimal: {}",
        solution.total(),
        solution.lower_bound,
        solution.optimal
    );
    for (buffer, place) in problem.buffers.iter().zip(&solution.placements) {
        println!(
            "{:>5} bytes at {:>5} during {}..{}",
            buffer.size, place.offset, buffer.lower, buffer.upper
        );
    }

    if let Err(refusal) = pack(
        &problem,
        &Options {
            capacity: Some(4096),
            ..Options::default()
        },
    ) {
        println!("{refusal}");
    }
    Ok(())
}
