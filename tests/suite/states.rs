//! States cost what they hold, in time and in memory.

use fastrand::Rng;
use tenure_runtime::graph::{Data, TensorType, shape};
use tenure_runtime::{Backend, Builder, Cpu, DType, Error, Model, Options, TensorView};

use crate::{model, seeds};

/// Sets a state of any shape within its room, grows it by one step, and reads it back.
fn grow_and_read_back<B: Backend>(backend: B) {
    // Rows that share a piece, rows that are far apart, and rows that are longer than a piece.
    for (outer, room, inner) in [(700, 5, 1), (3, 40, 7), (3, 300, 1000), (2, 3, 200_000)] {
        let model = model(&format!(
            "g (int32[2, n, p, {inner}] past, int32[2, n, 1, {inner}] new) => (int32[2, n, ?, {inner}] all) {{
               all = Concat<axis = 2>(past, new)
             }}"
        ));
        let options = Options::new()
            .state("past", "all")
            .max("n", outer as u64)
            .max("p", room as u64);
        let mut session = model
            .compile(backend.clone(), &options)
            .unwrap()
            .session()
            .unwrap();
        for seed in seeds(3) {
            let mut random = Rng::with_seed(seed);
            let heads = if seed == 0 {
                outer
            } else {
                random.usize(1..=outer)
            };
            let length = random.usize(1..room.min(20));
            let past: Vec<i32> = (1..).take(2 * heads * length * inner).collect();
            session
                .set_state("past", &TensorView::new(&[2, heads, length, inner], &past))
                .unwrap();
            assert!(session.state("past").unwrap().view().slice() == Some(&past[..]));

            let new = vec![-1; 2 * heads * inner];
            session
                .run(&[("new", TensorView::new(&[2, heads, 1, inner], &new))])
                .unwrap();
            let mut expected = Vec::new();
            for head in past.chunks(length * inner) {
                expected.extend_from_slice(head);
                expected.extend_from_slice(&new[..inner]);
            }
            let mut found = Vec::new();
            let take = |piece: &[u8]| {
                assert!(piece.len() <= 1 << 20);
                found.extend_from_slice(piece);
                Ok::<_, Error>(())
            };
            session.read_state("all", take).unwrap();
            assert_eq!(
                session.state_shape("all").unwrap(),
                [2, heads, length + 1, inner]
            );
            assert!(
                found == bytemuck::cast_slice::<i32, u8>(&expected),
                "{heads} x {length} x {inner}"
            );
        }
    }
}

#[test]
fn a_state_moves_in_pieces() {
    grow_and_read_back(Cpu::default());
}

#[test]
#[cfg(feature = "wgpu")]
fn a_state_moves_in_pieces_on_a_device() {
    if let Some(gpu) = crate::gpu::gpu() {
        grow_and_read_back(gpu);
    }
}

#[test]
fn a_filled_state_is_checked_as_a_given_one_is() {
    let model = model(
        "g (bool[p] past, bool[1] new) => (bool[?] all) { all = Concat<axis = 0>(past, new) }",
    );
    let options = Options::new().state("past", "all").max("p", 4);
    let mut session = model
        .compile(Cpu::default(), &options)
        .unwrap()
        .session()
        .unwrap();
    session
        .fill_state("past", &[3], |piece| piece.copy_from_slice(&[0, 1, 200]))
        .unwrap();
    let error = session
        .fill_state("past", &[5], |piece| piece.fill(0))
        .unwrap_err();
    assert!(error.to_string().contains("at most 4"), "{error}");
    assert_eq!(
        session.state("past").unwrap().view().slice(),
        Some(&[false, true, true][..])
    );
}

/// It runs itself again, in a process that the system allows the plan's total and 20 MiB.
#[test]
#[cfg(target_os = "linux")]
fn reading_a_state_back_does_not_take_its_room_again() {
    const IS_LIMITED: &str = "TENURE_TEST_IS_LIMITED";
    let options = Options::new().state("past", "present").max("p", 16383);
    let compiled = tenure_tests::cases::model("budget/state_read_back")
        .compile(Cpu::default(), &options)
        .unwrap();
    if std::env::var_os(IS_LIMITED).is_none() {
        let kib = (compiled.plan().total_bytes() >> 10) + 20 * 1024;
        let output = std::process::Command::new("sh")
            .args([
                "-c",
                &format!("ulimit -d {kib}; exec \"$0\" reading_a_state_back"),
            ])
            .arg(std::env::current_exe().unwrap())
            .env(IS_LIMITED, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("ok. 1 passed"), "{report}");
        return;
    }
    let mut session = compiled.session().unwrap();
    let token: Vec<f32> = (0..32 * 128).map(|index| index as f32).collect();
    session
        .run(&[("k", TensorView::new(&[1, 32, 1, 128], &token))])
        .unwrap();
    let state = session.state("present").unwrap();
    assert_eq!(state.view().slice(), Some(&token[..]));
    session.set_state("past", &state.view()).unwrap();
}

/// Any step that is quadratic in the number of ports makes this take minutes.
#[test]
fn thousands_of_states_inputs_outputs_and_kept_values() {
    const COUNT: usize = 5_000;
    let mut b = Builder::new("many");
    let mut options = Options::new();
    for index in 0..COUNT {
        let length = b.symbol(&format!("p{index}"));
        let past = b
            .input(&format!("past{index}"), DType::F32, shape![length])
            .unwrap();
        let x = b.input(&format!("x{index}"), DType::F32, [1]).unwrap();
        let twice = b.add(x, x).unwrap();
        b.name(twice, &format!("twice{index}")).unwrap();
        let all = b
            .apply(
                tenure_runtime::graph::ops::Concat { axis: 0 },
                &[past, twice],
            )
            .unwrap();
        b.output(&format!("all{index}"), all).unwrap();
        options = options
            .state(format!("past{index}"), format!("all{index}"))
            .max(format!("p{index}"), 2);
        options.rewrite.keep.push(format!("twice{index}"));
    }
    let compiled = Model::from(b.finish())
        .compile(Cpu::default(), &options)
        .unwrap();
    let mut session = compiled.session().unwrap();

    let numbers: Vec<_> = (0..COUNT).map(|index| [index as f32]).collect();
    let names: Vec<_> = (0..COUNT).map(|index| format!("x{index}")).collect();
    let mut inputs = Vec::new();
    for (index, number) in numbers.iter().enumerate().rev() {
        session
            .set_state(&format!("past{index}"), &TensorView::new(&[1], number))
            .unwrap();
        inputs.push((names[index].as_str(), TensorView::new(&[1], number)));
    }
    let outputs = session.run(&inputs).unwrap();
    for (index, [number]) in numbers.iter().enumerate() {
        assert_eq!(
            outputs.slice::<f32>(&format!("twice{index}")).unwrap(),
            [2.0 * number]
        );
    }
    drop(outputs);
    for (index, &[number]) in numbers.iter().enumerate() {
        let state = session.state(&format!("all{index}")).unwrap();
        assert_eq!(state.view().slice::<f32>().unwrap(), [number, 2.0 * number]);
    }
}

#[test]
fn a_state_may_start_as_other_than_zeros() {
    let mut b = Builder::new("doubling");
    let state = b
        .state("s", TensorType::new(DType::I32, [2]), None)
        .unwrap();
    let error = b.start_state(state, Data::new(vec![1_i32])).unwrap_err();
    assert!(
        error.to_string().contains("has 4 bytes, but must have 8"),
        "{error}"
    );
    b.start_state(state, Data::new(vec![1_i32, -3])).unwrap();
    let next = b.add(state, state).unwrap();
    b.update(state, "next", next).unwrap();

    let compiled = Model::from(b.finish()).compile(Cpu::default(), &Options::new());
    let mut session = compiled.unwrap().session().unwrap();
    for _ in 0..2 {
        session.run(&[]).unwrap();
        assert_eq!(
            session.state("s").unwrap().view().slice(),
            Some(&[2, -6][..])
        );
        session.reset_state().unwrap();
    }
}
