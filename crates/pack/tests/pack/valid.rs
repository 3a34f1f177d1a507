//! Every layout keeps every constraint.

use fastrand::Rng;
use tenure_pack::{Effort, Options, pack};

use crate::{generate, oracle};

#[test]
fn random_problems_get_valid_layouts() {
    for seed in 0..240 {
        let random = &mut Rng::with_seed(seed);
        let count = if seed % 15 == 0 { 400 } else { random.u32(2..40) };
        let mut problem = if seed % 2 == 0 {
            generate::plain(random, count as usize, count.into())
        } else {
            generate::guarded(random, count, 6)
        };
        if random.bool() {
            generate::roughen(random, &mut problem);
        }
        if random.bool() {
            generate::pin(random, &mut problem);
        }
        if random.u8(0..3) == 0 {
            generate::separate(random, &mut problem);
        }
        problem.max_arena_size = (random.u8(0..3) == 0).then_some(60);
        let options = Options { effort: Effort(100_000), ..Options::default() };
        oracle::assert_valid(&problem, &pack(&problem, &options).unwrap());
    }
}
