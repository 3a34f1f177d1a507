//! A run allocates nothing, on any thread, from the first run on.

#![allow(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tenure_runtime::graph::ops::{Conv, Cut, Normalize, Pool, Pooling, Reduction, Window};
use tenure_runtime::graph::{Error, shape};
use tenure_runtime::{Builder, Cpu, DType, Model, Options, TensorView, Tiling};
use tenure_tests::heavy::{Heavy, MAX_TOKENS, TOKENS};
use tenure_tests::networks::{BATCH, HEIGHT, Network};
use tenure_tests::{cases, graphs, programs::Program, views};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The first thread to allocate is the test harness's, which goes on with its own business.
    static IS_HARNESS: Cell<bool> = const { Cell::new(false) };
}

// SAFETY: it passes each call on to the system's allocator. The provided methods go through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !IS_HARNESS.get() {
            IS_HARNESS.set(ALLOCATIONS.fetch_add(1, SeqCst) == 0);
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[track_caller]
fn assert_no_allocation(what: &str, work: impl FnOnce()) {
    IS_HARNESS.set(false);
    let before = ALLOCATIONS.load(SeqCst);
    work();
    assert_eq!(ALLOCATIONS.load(SeqCst) - before, 0, "{what}");
}

/// A convolution and attention over a growing cache, large enough for threads to share.
fn network() -> Result<Model, Error> {
    let mut b = Builder::new("network");
    let rows = b.symbol("rows");
    let past = b.symbol("past");
    let image = b.input("image", DType::F32, shape![1, 8, &rows, 32])?;
    let cache = b.input("cache", DType::F32, shape![past, 64])?;
    let filters = b.weight("filters", [64, 8, 3, 3], vec![0.01_f32; 4608])?;
    let matrix = b.weight("matrix", [64, 64], vec![0.01_f32; 4096])?;
    let x = b.apply(Conv::new(vec![Window::new(3, 1, 1); 2]), &[image, filters])?;
    let x = b.apply(
        Pool {
            pooling: Pooling::Max,
            windows: vec![Window::new(1, 1, 0), Window::new(2, 2, 0)],
            ceil: false,
        },
        &[x],
    )?;
    let x = b.transpose(x, &[0, 2, 3, 1])?;
    let x = b.reshape(x, shape![rows * 16, 64])?;
    let x = b.apply(
        Normalize {
            centered: true,
            epsilon: 1e-5,
        },
        &[x],
    )?;
    let queries = b.matmul(x, matrix).and_then(|product| b.gelu(product))?;
    let grown = b
        .reduce(Reduction::Mean, x, &[0])
        .and_then(|mean| b.concat(&[cache, mean], 0))?;
    let scores = b
        .transpose(grown, &[1, 0])
        .and_then(|keys| b.matmul(queries, keys))?;
    let y = b
        .softmax(scores, 1)
        .and_then(|weights| b.matmul(weights, grown))?;
    b.output("grown", grown)?;
    b.output("y", y)?;
    Ok(b.finish().into())
}

/// Layers whose lengths have no short formula.
fn deep() -> Result<Model, Error> {
    let mut b = Builder::new("deep");
    let length = b.symbol("n");
    let mut x = b.input("x", DType::F32, shape![1, 1, length])?;
    for _ in 0..50 {
        x = b.apply(
            Pool {
                pooling: Pooling::Max,
                windows: vec![Window::new(2, 2, 0)],
                ceil: false,
            },
            &[x],
        )?;
        x = b.concat(&[x, x], 2)?;
        x = b.slice(x, 2, Cut::range(1, i64::MAX))?;
    }
    b.output("y", x)?;
    Ok(b.finish().into())
}

/// One test, since tests that ran side by side would count each other's allocations.
#[test]
fn runs_do_not_allocate() {
    let cpu = Cpu::new(2);
    let options = Options::new()
        .max("rows", 4)
        .max("past", 199)
        .state("cache", "grown");
    let mut session = network()
        .unwrap()
        .compile(cpu.clone(), &options)
        .unwrap()
        .session()
        .unwrap();
    let pixels = vec![0.5_f32; 8 * 4 * 32];
    assert_no_allocation("200 runs with changing shapes", || {
        for rows in (0..200).map(|run| 1 + run * 3 % 4) {
            let outputs = session
                .run(&[(
                    "image",
                    TensorView::new(&[1, 8, rows, 32], &pixels[..8 * rows * 32]),
                )])
                .unwrap();
            assert_eq!(outputs.slice::<f32>("y").unwrap().len(), rows * 16 * 64);
        }
    });

    let mut session = deep()
        .unwrap()
        .compile(cpu.clone(), &Options::new().max("n", 512))
        .unwrap()
        .session()
        .unwrap();
    assert_no_allocation("lengths that are derived through many layers", || {
        for length in [512, 300, 511] {
            drop(
                session
                    .run(&[("x", TensorView::new(&[1, 1, length], &pixels[..length]))])
                    .unwrap(),
            );
        }
    });

    let mut tiled_runs = 0;
    for seed in 0..6 {
        let network = Network::new(seed);
        let options = Options::new()
            .dim(BATCH, 1)
            .max(HEIGHT, 64)
            .tiling(Tiling::Smallest);
        let compiled = network.model.compile(cpu.clone(), &options).unwrap();
        tiled_runs += compiled.plan().graph.tiled_runs();
        let mut session = compiled.session().unwrap();
        for inputs in [64, 1, 23].map(|height| network.inputs(1, height)) {
            let inputs = views(&inputs);
            assert_no_allocation("tiles", || drop(session.run(&inputs).unwrap()));
        }
    }
    assert!(tiled_runs >= 3, "{tiled_runs}");

    for seed in 0..4 {
        let options = Options::new().max(TOKENS, MAX_TOKENS as u64).least_total();
        let compiled = Heavy::new(seed)
            .model
            .compile(cpu.clone(), &options)
            .unwrap();
        assert!(compiled.plan().streamed_bytes() > 0);
        let mut session = compiled.session().unwrap();
        for inputs in [MAX_TOKENS, 1].map(Heavy::inputs) {
            let inputs = views(&inputs);
            assert_no_allocation("streamed weights", || drop(session.run(&inputs).unwrap()));
        }
    }

    for seed in 0..40 {
        let model = graphs::model(seed, false);
        let options = Options::new()
            .max(graphs::SYMBOL, graphs::MAX_LENGTH as u64)
            .fuse(seed % 2 == 0);
        let mut session = model
            .compile(cpu.clone(), &options)
            .unwrap()
            .session()
            .unwrap();
        for inputs in [3, 7, 0].map(|length| graphs::inputs(&model, length)) {
            let inputs = views(&inputs);
            assert_no_allocation("a random graph", || drop(session.run(&inputs).unwrap()));
        }

        let program = Program::new(seed, false);
        let mut session = program
            .model()
            .compile(cpu.clone(), &Options::new())
            .unwrap()
            .session()
            .unwrap();
        let (inputs, _) = program.trial(seed);
        let inputs = views(&inputs);
        assert_no_allocation("a random program of fixed-size tensors", || {
            drop(session.run(&inputs).unwrap())
        });
    }

    let mut session = cases::model("control/loop_swaps")
        .compile(cpu, &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let one = TensorView::new(&[1], &[1_f32]);
    assert_no_allocation("a loop whose trips are data", || {
        drop(
            session
                .run(&[
                    ("n", TensorView::new(&[], &[1000_i64])),
                    ("a0", one.clone()),
                    ("b0", one.clone()),
                ])
                .unwrap(),
        );
    });
}
