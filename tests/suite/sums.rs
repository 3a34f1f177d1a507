//! Axes that are named as sums.

use tenure_runtime::{Cpu, Error, Model, Options, Session, TensorView};

use crate::model;

/// A cache, and a mask over all of it. The file calls the mask's axis `mask`, and the result's `present`.
fn decoder(mask: &str, present: &str) -> Model {
    model(&format!(
        r#"g (float[seq] new, float["{mask}"] mask, float[past] cache) => (float["{present}"] all, float[?] y) {{
             all = Concat<axis = 0>(cache, new)
             y = Mul(all, mask)
           }}"#
    ))
}

fn session(model: &Model, options: Options) -> Session<'static, Cpu> {
    let compiled = model.compile(Cpu::default(), &options.state("cache", "all"));
    compiled.unwrap().session().unwrap()
}

fn step(session: &mut Session<'_, Cpu>, new: usize, mask: usize) -> Result<Vec<f32>, Error> {
    let tokens = vec![new as f32; new];
    let ones = vec![1_f32; mask];
    let outputs = session.run(&[
        ("new", TensorView::new(&[new], &tokens)),
        ("mask", TensorView::new(&[mask], &ones)),
    ])?;
    Ok(outputs.slice("y")?.to_vec())
}

#[test]
fn a_bounded_sum_holds_for_any_split() {
    // The second name lies: the axis grows by `seq`.
    for name in ["past + seq", "past + 1"] {
        let mut session = session(&decoder(name, name), Options::new().max(name, 6));
        assert_eq!(session.program().plan().state_bytes(), 6 * 4);
        assert_eq!(step(&mut session, 6, 6).unwrap(), [6.0; 6]);

        session.reset_state().unwrap();
        step(&mut session, 3, 3).unwrap();
        step(&mut session, 2, 5).unwrap();
        assert_eq!(
            step(&mut session, 2, 7).unwrap_err().to_string(),
            "the dimension `seq + past` is 7 in `cache`, but the plan is for at most 6"
        );
        let error = step(&mut session, 1, 1).unwrap_err().to_string();
        assert!(error.starts_with("`mask` has shape [1]"), "{error}");
        assert_eq!(
            step(&mut session, 1, 6).unwrap(),
            [3.0, 3.0, 3.0, 2.0, 2.0, 1.0]
        );
    }
}

#[test]
fn a_prompt_may_fill_the_whole_context() {
    let model = decoder("past + seq", "past + seq");
    for options in [
        Options::new().max("past + seq", 6).dim("seq", 6),
        Options::new().dim("past + seq", 6).dim("seq", 6),
        Options::new().max("past", 0).dim("seq", 6),
        Options::new().dim("past", 0).dim("seq", 6),
        Options::new().max("past", 0).max("seq", 6),
    ] {
        let mut session = session(&model, options);
        assert_eq!(session.program().plan().state_bytes(), 6 * 4);
        assert_eq!(step(&mut session, 6, 6).unwrap(), [6.0; 6]);
        assert_eq!(session.state_shape("cache").unwrap(), [6]);

        session.truncate_caches(1).unwrap();
        assert_eq!(
            step(&mut session, 6, 6).unwrap_err().to_string(),
            "the dimension `past` is 1 in `cache`, but the plan is for at most 0"
        );
        session.reset_state().unwrap();
        assert_eq!(step(&mut session, 6, 6).unwrap(), [6.0; 6]);
    }
}

#[test]
fn a_fixed_length_bounds_a_state_that_grows_along_it() {
    let options = Options::new().dim("past", 2).dim("seq", 1);
    let mut session = session(&decoder("past + seq", "past + seq"), options);
    for length in 1..=3 {
        assert_eq!(step(&mut session, 1, length).unwrap(), vec![1.0; length]);
    }
    assert_eq!(
        step(&mut session, 1, 4).unwrap_err().to_string(),
        "the dimension `past` is 3 in `cache`, but the plan is for at most 2"
    );
}

#[test]
fn a_window_that_slides_keeps_its_fixed_length() {
    let model = model(
        "g (float[seq] new, float[past] cache) => (float[?] all) <int64[1] start = {-3}, int64[1] end = {99}> {
           joined = Concat<axis = 0>(cache, new)
           all = Slice(joined, start, end)
         }",
    );
    let session = session(&model, Options::new().dim("past", 3).dim("seq", 1));
    assert_eq!(session.state_shape("cache").unwrap(), [3]);
}

#[test]
fn a_sum_takes_its_bound_from_its_terms() {
    for present in ["past + seq", "total"] {
        let options = Options::new().max("past", 4).max("seq", 2);
        let mut session = session(&decoder("past + seq", present), options);
        for length in [2, 4, 6] {
            assert_eq!(step(&mut session, 2, length).unwrap(), vec![2.0; length]);
        }
    }
}

#[test]
fn a_name_that_the_graph_does_not_confirm_may_lie() {
    let options = Options::new().max("past + 1", 6).max("seq", 3);
    let mut session = session(&decoder("past + 1", "total"), options);
    assert_eq!(step(&mut session, 3, 3).unwrap(), [3.0; 3]);
}

#[test]
fn lengths_that_are_all_fixed_need_not_add_up() {
    let options = Options::new().dim("past + seq", 1).dim("past", 2);
    let model = decoder("past + seq", "past + seq");
    let plan = model.plan(&Cpu::default(), &options.dim("seq", 3)).unwrap();
    assert_eq!(plan.graph.input(1).unwrap().dim(0), 1);
}

#[test]
fn a_fixed_sum_fixes_its_last_term() {
    let model = decoder("past + seq", "past + seq");
    let options = Options::new().dim("seq+past", 5);
    let plan = model.plan(&Cpu::default(), &options.clone().dim("seq", 2));
    assert_eq!(plan.unwrap().graph.input(2).unwrap().dim(0), 3);

    let error = model.plan(&Cpu::default(), &options.dim("seq", 6));
    assert_eq!(
        error.unwrap_err().to_string(),
        "the dimension `seq+past` cannot be 5: its fixed terms add up to 6"
    );
}
