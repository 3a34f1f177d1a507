//! Random numbers are fresh in each run and iteration, and the same in every new session.

use std::collections::HashSet;

use tenure_runtime::{Cpu, Options, Session};

use crate::model;

fn session(graph: &str, options: &Options) -> Session<'static, Cpu> {
    let compiled = model(graph).compile(Cpu::default(), options).unwrap();
    compiled.session().unwrap()
}

fn draw(session: &mut Session<'_, Cpu>) -> Vec<f32> {
    session.run(&[]).unwrap().slice::<f32>("y").unwrap().into()
}

fn mean(numbers: &[f32], function: impl Fn(f64) -> f64) -> f64 {
    numbers.iter().map(|&x| function(x.into())).sum::<f64>() / numbers.len() as f64
}

#[test]
fn numbers_follow_their_distribution() {
    let options = Options::new();
    let normal = "g () => (y) { y = RandomNormal<shape = [100, 200], mean = 3.0, scale = 2.0>() }";
    let normal = draw(&mut session(normal, &options));
    // The moments of a standard normal number, within about five of their standard errors.
    for (power, moment, error) in [
        (1, 0.0, 0.04),
        (2, 1.0, 0.05),
        (3, 0.0, 0.14),
        (4, 3.0, 0.35),
    ] {
        let found = mean(&normal, |x| ((x - 3.0) / 2.0).powi(power));
        assert!((found - moment).abs() < error, "moment {power} is {found}");
    }

    let uniform = "g () => (y) { y = RandomUniform<shape = [20000], low = -1.0, high = 3.0>() }";
    let uniform = draw(&mut session(uniform, &options));
    assert!(uniform.iter().all(|x| (-1.0..=3.0).contains(x)));
    assert!((mean(&uniform, |x| f64::from(x < 0.0)) - 0.25).abs() < 0.015);

    let classes = "g () => (y) <float[1,3] logits = {0, -1000, 1.0986123}> {
        drawn = Multinomial<sample_size = 20000>(logits)  y = Cast<to = 1>(drawn) }";
    let classes = draw(&mut session(classes, &options));
    assert!(classes.iter().all(|&class| class == 0.0 || class == 2.0));
    assert!((mean(&classes, |class| class / 2.0) - 0.75).abs() < 0.015);

    let coins = "g () => (y) <float p = {0.1}, int64[1] n = {20000}> { all = Expand(p, n)  y = Bernoulli(all) }";
    assert!((mean(&draw(&mut session(coins, &options)), |x| x) - 0.1).abs() < 0.01);
}

#[test]
fn each_run_is_fresh_and_each_session_the_same() {
    let graph =
        "g () => (y) <float[4] like = {0, 0, 0, 0}> { y = RandomNormalLike<seed = 7.0>(like) }";
    let mut first = session(graph, &Options::new());
    let runs = [draw(&mut first), draw(&mut first)];
    assert_ne!(runs[0], runs[1]);

    let mut second = session(graph, &Options::new().fuse(false));
    assert_eq!([draw(&mut second), draw(&mut second)], runs);
    first.reset_state().unwrap();
    assert_eq!(draw(&mut first), runs[0]);
    assert_ne!(
        draw(&mut session(&graph.replace('7', "8"), &Options::new())),
        runs[0]
    );
}

#[test]
fn nodes_and_iterations_draw_their_own_numbers() {
    let graph = "g () => (y) <int64 trips = {3}> {
        y = Loop(trips) <body = b (i, goes_on) => (goes_on, row) {
            a = RandomUniform<shape = [2, 2]>()  b = RandomUniform<shape = [2, 2]>()  row = Concat<axis = 0>(a, b)
        }> }";
    let numbers = draw(&mut session(graph, &Options::new()));
    let distinct: HashSet<_> = numbers.iter().map(|number| number.to_bits()).collect();
    assert_eq!(distinct.len(), 24);
}
