//! The counted store: on its own, and as it holds a run to the budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure_runtime::backend::{self, Elements, ElementsMut, Fault, ObjectKind, Store, StoreError};
use tenure_runtime::graph::ops::{Aliasing, Opaque};
use tenure_runtime::graph::{self, Next, TensorType};
use tenure_runtime::{Builder, Cpu, DType, Error, Model, Options, Session, TensorView};
use tenure_tests::{MODES, cases};

use crate::model;

#[test]
fn stale_and_foreign_handles_are_errors() {
    let store = Store::<String>::new(None);
    let other = Store::<String>::new(None);
    let old = store.insert("old".into()).unwrap();
    store.release(old).unwrap();
    let new = store.insert("new".into()).unwrap();
    assert_eq!(
        [store.retain(old), store.release(old), other.release(new)],
        [Err(StoreError::StaleHandle); 3]
    );
    assert_eq!(store.read(new, String::clone).unwrap(), "new");
}

#[test]
fn freed_blocks_are_recycled_and_the_limit_holds() {
    let store = Store::new(Some(100));
    let first = store.insert("x".repeat(60)).unwrap();
    assert_eq!(
        store.insert("y".repeat(60)),
        Err(StoreError::OverBudget {
            needed: 120,
            limit: 100
        })
    );
    let address = store.read(first, |text| text.as_ptr()).unwrap();
    store.release(first).unwrap();
    let recycled = store.recycle(|text| text.capacity() >= 50).unwrap();
    assert_eq!((recycled.as_ptr(), recycled.len()), (address, 0));
    let stats = store.stats();
    assert_eq!(
        (stats.live, stats.live_bytes, stats.peak, stats.peak_bytes),
        (0, 0, 1, 60)
    );
}

#[test]
fn threads_share_values_and_every_count_ends_at_zero() {
    let store = Store::new(None);
    let shared = store.insert("shared".to_string()).unwrap();
    let work = |thread: usize| {
        let keep = |round: usize| {
            store.retain(shared).unwrap();
            let own = store.insert(format!("{thread} {round}")).unwrap();
            assert_eq!(
                store.read(own, String::clone).unwrap(),
                format!("{thread} {round}")
            );
            store.release(shared).unwrap();
            own
        };
        (0..500).map(keep).collect::<Vec<_>>()
    };
    let handles: Vec<_> = std::thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|thread| scope.spawn(move || work(thread)))
            .map(|it| it.join().unwrap())
            .concat()
    });
    assert_eq!(store.stats().live, 2001);
    for handle in handles.into_iter().chain([shared]) {
        store.release(handle).unwrap();
    }
    assert_eq!((store.stats().live, store.stats().live_bytes), (0, 0));
}

const BUDGET: u64 = 1 << 20;

fn session(model: &Model, options: &Options) -> Session<'static, Cpu> {
    model
        .compile(Cpu::default(), options)
        .unwrap()
        .session()
        .unwrap()
}

/// What a run on one string of `length` says that it needs, if it is refused.
fn refusal(session: &mut Session<'_, Cpu>, length: usize) -> Option<u64> {
    let outcome = session
        .run(&[("x", TensorView::of_strings(&[1], &["7".repeat(length)]))])
        .map(drop);
    assert_eq!(session.counted().live_bytes, 0);
    match outcome {
        Ok(()) => None,
        Err(Error::Backend(backend::Error::Store(StoreError::OverBudget { needed, .. }))) => {
            Some(needed)
        }
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn every_kernel_stops_at_the_first_string_past_the_budget() {
    let makers = [
        "y = Identity(wide)",
        "y = Concat<axis = 0>(wide, x)",
        "y = Gather(x, zeros)",
        "y = GatherND(x, places)",
        "y = ScatterND(blank, places, wide)",
        "y = Where(all, x, empty)",
        "y = StringConcat(wide, x)",
    ];
    let models = makers.map(|maker| {
        model(&format!(
            "g (string[1] x) => (string[?] y)
               <int64[1] n = {{200}}, int64[2] column = {{200, 1}}, string[1] empty = {{\"\"}}, int64 first = {{0}},
                int64 end = {{200}}, int64 step = {{1}}> {{
               wide = Expand(x, n)  blank = Expand(empty, n)  each = Range(first, end, step)  zeros = Sub(each, each)
               all = Equal(each, each)  apart = Reshape(each, column)  same = Reshape(zeros, column)
               places = Identity({places})  {maker}
             }}",
            places = if maker.contains("Scatter") { "apart" } else { "same" }
        ))
    });
    for model in models.iter().chain([&cases::model("budget/string_expand")]) {
        for (reuse, fuse) in MODES
            .into_iter()
            .flat_map(|reuse| [(reuse, true), (reuse, false)])
        {
            let mut session = session(
                model,
                &Options::new().budget(BUDGET).reuse(reuse).fuse(fuse),
            );
            let needed = refusal(&mut session, 25_000).unwrap();
            assert!(
                needed < BUDGET + 51_000,
                "{needed} bytes were written by {}",
                model.graph()
            );
            assert_eq!(refusal(&mut session, 10), None);
        }
    }
}

#[test]
fn text_that_only_a_formula_sees_counts_while_it_exists() {
    let compare = model(
        "g (string[1] x) => (bool[50] y) <int64[1] n = {50}> {
           wide = Expand(x, n)  two = StringConcat(wide, x)  four = StringConcat(two, two)  y = Equal(four, x)
         }",
    );
    let mut session = session(&compare, &Options::new().budget(BUDGET));
    assert!(refusal(&mut session, 400_000).is_some_and(|needed| needed < 3 * BUDGET));
    assert_eq!(refusal(&mut session, 2_000), None);
}

#[test]
fn a_short_string_counts_as_the_block_that_the_allocator_gives_it() {
    let mut session = session(&cases::model("budget/string_expand"), &Options::new());
    assert_eq!(refusal(&mut session, 1), None);
    assert!(session.counted().peak_bytes >= 4000 * (size_of::<String>() as u64 + 32));
}

#[test]
fn an_error_quotes_only_the_start_of_a_long_string() {
    let mut session = session(
        &model("g (string[1] x) => (int32[1] y) { y = Cast<to = 6>(x) }"),
        &Options::new(),
    );
    let error = session
        .run(&[("x", TensorView::of_strings(&[1], &["é".repeat(100_000)]))])
        .unwrap_err();
    assert!(error.to_string().len() < 300 && error.to_string().contains("éé…"));
}

#[test]
fn a_stack_of_strings_grows_where_it_is() {
    let stacking = model(
        "g (int64 n) => (string[?] y) {
           y = Loop(n, \"\") <body = step (int64 i, bool go) => (bool again, string row) {
             again = Identity(go)  row = Cast<to = 8>(i)
           }>
         }",
    );
    let mut session = session(&stacking, &Options::new());
    for trips in [300, 0, 7, 300] {
        let outputs = session
            .run(&[("n", TensorView::new(&[], &[trips]))])
            .unwrap();
        let expected: Vec<_> = (0..trips).map(|index: i64| index.to_string()).collect();
        assert_eq!(outputs.get("y").unwrap().as_strings().unwrap(), expected);
    }
    assert_eq!(
        session.counted().peak,
        2,
        "the stack and one row, but never a copy of the stack"
    );
}

#[test]
fn strings_that_are_cut_from_a_growing_list_leave_the_books() {
    let sliding = model(
        "g (string[1] x) => (string[?] y) <int64 n = {100}, int64[1] zero = {0}, int64[1] one = {1}> {
           y = Loop(n, \"\", x) <body = step (int64 i, bool go, string[?] p) => (bool again, string[?] q) {
             again = Identity(go)  head = Slice(p, zero, one)  q = Concat<axis = 0>(head, x, x)
           }>
         }",
    );
    let mut session = session(&sliding, &Options::new().budget(BUDGET));
    assert_eq!(refusal(&mut session, 100_000), None);
    let outputs = session
        .run(&[("x", TensorView::of_strings(&[1], &["a".into()]))])
        .unwrap();
    assert_eq!(outputs.get("y").unwrap().as_strings().unwrap(), ["a"; 3]);
}

/// An object that counts how often it is asked for its size.
#[derive(Debug, Default)]
struct Weighed(AtomicUsize);

impl ObjectKind for Weighed {
    fn bytes(&self) -> u64 {
        self.0.fetch_add(1, Relaxed);
        100
    }
}

#[test]
fn a_growing_value_is_measured_in_linear_time() {
    let mut b = Builder::new("list");
    let x = b.input("x", DType::Object(0), [1]).unwrap();
    let append = |b: &mut Builder, step: graph::Iteration| {
        let carried = [b.concat(&[step.carried[0], x], 0)?].into_iter().collect();
        Ok::<_, graph::Error>(Next {
            condition: step.condition,
            carried,
            rows: Default::default(),
        })
    };
    let list = b.repeat(Some(255.into()), None, &[x], append).unwrap()[0];
    b.output("y", list).unwrap();

    let mut session = session(&b.finish().into(), &Options::new());
    let object = Arc::new(Weighed::default());
    session
        .run(&[(
            "x",
            TensorView::of_objects(0, &[1], &[Some(object.clone())]),
        )])
        .unwrap();
    assert!(object.0.load(Relaxed) <= 2 * 256, "{object:?}");
    assert_eq!(session.counted().peak_bytes, 256 * (100 + 16));
}

/// A graph whose one kernel, `Split`, may overwrite a counted list of `n` zeros and has two counted results.
fn splitting() -> Model {
    let mut b = Builder::new("split");
    let n = b.input("n", DType::I64, [1]).unwrap();
    let list = TensorType::new(DType::U8, b.dims_of(n).unwrap());
    let zeros = b
        .zeros(list.clone())
        .and_then(|zeros| b.add(zeros, zeros))
        .unwrap();
    let split = Opaque::new("Split", [list.clone(), list]).with(Aliasing::Overwrites(0));
    let parts = b.apply_all(split, &[zeros]).unwrap();
    let sum = b.add(parts[0], parts[1]).unwrap();
    b.output("y", sum).unwrap();
    b.finish().into()
}

#[test]
fn only_the_first_result_takes_over_a_block_and_a_panic_leaves_none_behind() {
    let calls = AtomicUsize::new(0);
    let cpu = Cpu::default().with_kernel("Split", move |call| {
        assert!(calls.fetch_add(1, Relaxed) > 0, "as the test intends");
        assert!(matches!(call.operands.get(0).data, Elements::InResult));
        for (result, number) in call.results.zip(1..) {
            let ElementsMut::Bytes(bytes) = result.data else {
                return Err(Fault::Other("not bytes".into()));
            };
            bytes.fill(number);
        }
        Ok(())
    });
    let mut session = splitting()
        .compile(cpu, &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let mut run = || {
        let outputs = session
            .run(&[("n", TensorView::new(&[1], &[2_i64]))])
            .unwrap();
        outputs.slice::<u8>("y").unwrap().to_vec()
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut run)).is_err());
    assert_eq!(run(), [3, 3]);
    assert_eq!(session.counted().live, 0);
}
