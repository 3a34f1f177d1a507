//! What `tenure plan --budget` says agrees with trying each offset of each buffer.

use fastrand::Rng;
use tenure_pack::Buffer;
use tenure_pack::csv::Table;

use super::Shell;

const OPTIONS: &str = "--align 1 --order source --no-rewrite";

/// Unknown operators whose results fragment the arena, with some of their types and lengths drawn at random.
fn graph(random: &mut Rng) -> String {
    let mut values = Vec::new();
    for (name, mut length) in [
        ('a', 2),
        ('b', 2),
        ('c', 1),
        ('d', 1),
        ('e', 1),
        ('f', 1),
        ('g', 2),
        ('h', 2),
    ] {
        let mut element = "int16";
        if random.u8(..4) == 0 {
            element = ["uint8", "int16", "float"][random.usize(..3)];
            length = random.u8(1..4);
        }
        values.push(format!("{element}[{length}] {name}"));
    }
    format!(
        r#"<ir_version: 10, opset_import: ["" : 21, "own" : 1]>
        knot (float[1] x) => ({}) <{}> {{
          a, b = own.Step(x)
          c, d = own.Step(b)
          e, f = own.Step(c)
          g = own.Step(d, e)
          h = own.Step(g)
        }}"#,
        values[7],
        values[..7].join(", ")
    )
}

/// Whether the buffers after those that have `offsets` can be placed too.
fn fits(buffers: &[Buffer], offsets: &mut Vec<u64>, height: u64) -> bool {
    let Some(buffer) = buffers.get(offsets.len()) else {
        return true;
    };
    for offset in (0..(height + 1).saturating_sub(buffer.size)).step_by(buffer.alignment as usize) {
        let collides = |(other, &start): (&Buffer, &u64)| {
            let meets = other.lower < buffer.upper && buffer.lower < other.upper;
            meets && start < offset + buffer.size && offset < start + other.size
        };
        if !buffers.iter().zip(&*offsets).any(collides) {
            offsets.push(offset);
            if fits(buffers, offsets, height) {
                return true;
            }
            offsets.pop();
        }
    }
    false
}

#[test]
fn a_budget_is_refused_exactly_when_nothing_fits() {
    let shell = Shell::new();
    let mut above_the_bound = 0;
    for seed in 0..40 {
        shell.write("m.onnxtxt", graph(&mut Rng::with_seed(seed)));
        let table = Table::read(
            &shell
                .run(&format!("plan m.onnxtxt {OPTIONS} --format csv"))
                .out,
        )
        .unwrap();
        let lowest = (1..)
            .find(|&height| fits(&table.problem().buffers, &mut Vec::new(), height))
            .unwrap();

        let within = |budget| {
            shell.run(&format!(
                "plan m.onnxtxt {OPTIONS} --format json --budget {budget}"
            ))
        };
        within(lowest - 1).fails(3, "it is proved");
        let plan = within(lowest).json();
        assert_eq!(plan["arena_bytes"], lowest, "seed {seed}");
        let bound = plan["lower_bound_bytes"].as_u64().unwrap();
        assert!(bound <= lowest, "seed {seed}");
        above_the_bound += u32::from(bound < lowest);
    }
    assert!(
        above_the_bound >= 5,
        "only {above_the_bound} cases needed a proof"
    );
}
