//! Kernels that write into part of a larger tensor, and what the checker proves of them.

use tenure_runtime::graph::ops::{Duplicate, Room};
use tenure_runtime::graph::{self, AxisOrder, TensorType};
use tenure_runtime::tile::{Allowance, Front};
use tenure_runtime::{Builder, Compiled, Cpu, DType, Model, Options, Reuse, plan, rewrite};
use tenure_tests::{assert_close, assert_same, run};

use crate::model;
use crate::tiling::{TOLERANCE, TWO_LAYERS, seeded, whole};

const JOINED: &str =
    "g (float[64] x) => (float[128] y) { a = Exp(x)  b = Tanh(x)  y = Concat<axis = 0>(a, b) }";

#[test]
fn a_concatenation_copies_nothing() {
    let compiled = model(JOINED)
        .compile(Cpu::default(), &Options::new())
        .unwrap();
    assert_eq!(compiled.plan().arena_bytes(), 512);
    assert_eq!(compiled.plan().commands.len(), 3);
    let inputs = vec![seeded("x", &[64])];
    let expected = run(&whole(&model(JOINED), &Options::new()), &inputs).unwrap();
    assert_same(&run(&compiled, &inputs).unwrap(), &expected, JOINED);
}

#[test]
fn convolutions_write_their_channels_side_by_side() {
    let graph = "g (float[2,16,9,12] x, float[32,16,3,3] a, float[5,16,1,1] b, float[16,3,3,3] c,
                    float[16,1,3,3] d) => (float[2,61,1,1] y) {
        left = Conv<pads = [1,1,1,1]>(x, a)
        middle = Conv(x, b)
        right = ConvTranspose<pads = [1,1,1,1]>(x, c)
        depthwise = Conv<pads = [1,1,1,1], group = 16>(x, d)
        unpooled = Conv<pads = [1,1,0,0]>(x, b)
        pooled = MaxPool<kernel_shape = [2,2]>(unpooled)
        joined = Concat<axis = 1>(left, middle, right, depthwise, pooled)
        y = GlobalMaxPool(joined)
    }";
    let shapes: [(&str, &[usize]); 5] = [
        ("x", &[2, 16, 9, 12]),
        ("a", &[32, 16, 3, 3]),
        ("b", &[5, 16, 1, 1]),
        ("c", &[16, 3, 3, 3]),
        ("d", &[16, 1, 3, 3]),
    ];
    let inputs = shapes.map(|(name, shape)| seeded(name, shape)).into();
    let cpu = Cpu::new(2);
    let model = model(graph);
    let front = Front::new(
        &rewrite::specialise(model.graph(), &Default::default()).unwrap(),
        &cpu,
        Allowance::FREE,
    )
    .unwrap();
    let placed = front.build(&front.points()[0], &cpu).unwrap();
    assert_eq!(
        placed.to_string().matches("into joined").count(),
        5,
        "{placed}"
    );
    assert!(!placed.to_string().contains("Concat"));

    let compiled =
        Compiled::new(plan::plan(placed, &cpu, &Default::default()).unwrap(), cpu).unwrap();
    let expected = run(&whole(&model, &Options::new()), &inputs).unwrap();
    assert_close(
        &run(&compiled, &inputs).unwrap(),
        &expected,
        TOLERANCE,
        graph,
    );
}

/// A graph that fills a room of 8 rows in 4 parts of `rows` each, and returns it.
fn filled_in_parts(rows: i64) -> Model {
    let mut b = Builder::new("parts");
    let x = b.input("x", DType::F32, [8]).unwrap();
    let room = Room {
        tensor: TensorType::new(DType::F32, [8]),
        axis: 0,
        order: AxisOrder::RowMajor,
    };
    let room = b.apply(room, &[]).unwrap();
    let filled = b.tiles(4.into(), &[room], |b, index| {
        let part = b.narrow(x, 0, &index * 2, rows)?;
        let window = b.narrow(room, 0, &index * 2, rows)?;
        let written = b.apply_into(Duplicate::Dense, &[part], window)?;
        Ok::<_, graph::Error>([written].into_iter().collect())
    });
    b.output("y", filled.unwrap()[0]).unwrap();
    b.finish().into()
}

#[test]
fn the_checker_refuses_a_read_of_rows_that_nothing_wrote() {
    let options = Options::new().fuse(false);
    let compiled = filled_in_parts(2)
        .compile(Cpu::default(), &options)
        .unwrap();
    let inputs = vec![seeded("x", &[8])];
    assert_eq!(
        run(&compiled, &inputs).unwrap()[0].1.view().as_bytes(),
        inputs[0].1.view().as_bytes()
    );

    let error = filled_in_parts(1)
        .plan(&Cpu::default(), &options)
        .unwrap_err()
        .to_string();
    assert!(error.contains("[0..8]"), "{error}");
}

#[test]
fn the_checker_refuses_a_halo_that_is_saved_before_it_is_restored() {
    let options = Options::new()
        .dim("h", 64)
        .budget(24 << 10)
        .reuse(Reuse::Tight);
    let mut plan = model(TWO_LAYERS)
        .plan(&Cpu::default(), &options)
        .unwrap()
        .into_inner();
    let position = |name: &str| {
        let mut nodes = plan
            .commands
            .iter()
            .map(|command| Some(plan.graph.node(command.action.node()?)));
        nodes
            .position(|node| {
                node.is_some_and(|node| node.is_kernel() && node.result(0).name() == name)
            })
            .unwrap()
    };
    let restore = position("wide/restored");
    let save = position("wide/halo");
    plan.commands.swap(restore, save);
    // With a barrier before each command, the order is all that is wrong.
    for command in &mut plan.commands {
        command.starts_wave = true;
    }
    if let Err(plan::CheckError::Barriers { floor, .. }) =
        plan::check(plan.clone(), &Cpu::default())
    {
        plan.barrier_floor = floor;
    }
    let error = plan::check(plan, &Cpu::default()).unwrap_err().to_string();
    assert!(error.contains("out of order"), "{error}");
}
