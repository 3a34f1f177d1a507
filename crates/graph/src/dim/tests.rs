use super::expression::Dim;
use super::interval::Interval;
use super::symbol::{Symbol, SymbolKind};

fn symbol(index: usize, name: &str, most: i64) -> Dim {
    Symbol::new(
        index,
        name.into(),
        Interval::new(0, most),
        SymbolKind::Input,
    )
    .into()
}

#[test]
fn equal_polynomials_are_equal() {
    let past = symbol(0, "past", i64::MAX);
    let seq = symbol(1, "seq", i64::MAX);
    let total = &past + &seq;
    assert_eq!(&total * &total - &past * &past, (&past * 2 + &seq) * &seq);
    assert_eq!((&total * &seq * 768).floor_div(&total * 12), &seq * 64);
    assert_eq!((&seq + 3).floor_div(2), (&seq + 1).floor_div(2) + 1);
    assert_eq!(total.minimum(i64::MAX), total);
    assert_eq!((total * 2 - 1).to_string(), "2*past + 2*seq - 1");
}

#[test]
fn bounds_simplify_and_need_not_be_monotone() {
    let seq = symbol(0, "seq", 256);
    assert_eq!(seq.minimum(512), seq);
    assert_eq!((Dim::from(512) - &seq).upper_bound(), 512);
    assert_eq!((&seq - (&seq - 1).maximum(0)).upper_bound(), 1);
    assert_eq!(seq.equals(-1), 0);
}

#[test]
fn overflow_and_runaway_growth_are_invalid() {
    assert!(!(Dim::from(i64::MAX) + 1).is_valid());
    assert!(!Dim::from(i64::MIN).floor_div(-1).is_valid());
    let sum: Dim = (0..8).map(|index| symbol(index, "n", i64::MAX)).sum();
    assert!(!(0..64).fold(sum, |dim, _| &dim * &dim).is_valid());
}

/// A random expression, and its value by plain arithmetic.
fn random(rng: &mut fastrand::Rng, values: &[i64; 3], depth: u32) -> (Dim, i64) {
    if depth == 0 {
        let index = rng.usize(..3);
        let constant = rng.i64(-4..9);
        let leaf = (symbol(index, "n", [6, 6, i64::MAX][index]), values[index]);
        return if rng.bool() {
            leaf
        } else {
            (constant.into(), constant)
        };
    }
    let left_depth = rng.u32(..depth);
    let (a, x) = random(rng, values, left_depth);
    let right_depth = rng.u32(..depth);
    let (b, y) = random(rng, values, right_depth);
    match rng.u8(..9) {
        0 => (a - b, x - y),
        1 => (a * b, x * y),
        2 => (a.minimum(b), x.min(y)),
        3 => (a.maximum(b), x.max(y)),
        4 if y != 0 => (a.floor_div(b), (x as f64 / y as f64).floor() as i64),
        5 => (a.less(b), (x < y).into()),
        6 => (a.select(b, 3), if x != 0 { y } else { 3 }),
        7 => (a.equals(b), (x == y).into()),
        _ => (a + b, x + y),
    }
}

#[test]
fn simplifying_keeps_the_value_and_bounds_hold() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let values = [rng.i64(0..=6), rng.i64(0..=6), rng.i64(0..40)];
        let (dim, value) = random(&mut rng, &values, 4);
        assert_eq!(dim.eval(&values), Some(value), "{dim} at {values:?}");
        assert!(
            (dim.lower_bound()..=dim.upper_bound()).contains(&value),
            "{dim} at {values:?}"
        );
        assert_eq!(
            dim.substitute(&|symbol| values[symbol.index()].into()),
            value,
            "{dim} at {values:?}"
        );
    }
}

#[test]
fn nested_quotients_and_clamps_collapse() {
    let n = symbol(0, "n", i64::MAX);
    assert_eq!(n.ceil_div(2).ceil_div(2).ceil_div(3), n.ceil_div(12));
    assert_eq!(((&n - 2).maximum(0) - 2).maximum(0), (&n - 4).maximum(0));
    assert_eq!((&n - n.floor_div(7) * 7).bounds(), Interval::new(0, 6));
    assert_eq!(
        (n.ceil_div(4) * 2 - n.ceil_div(2)).bounds(),
        Interval::new(0, 1)
    );
}

#[test]
fn a_product_in_single_precision_rounds_as_that_does() {
    let n = symbol(0, "n", 90);
    assert_eq!(n.times_f32(1.3).bounds(), Interval::new(0, 116));
    assert_eq!(n.times_f32(0.7).eval(&[10]), Some(7));
    assert_eq!(
        symbol(0, "n", i64::MAX).times_f32(0.5).upper_bound(),
        i64::MAX
    );
}

/// A long chain of steps that each use earlier results, named wherever they grow large.
#[test]
fn derived_values_keep_the_value_and_bounds_hold() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..100 {
        let mut b = crate::Builder::new("g");
        let length = rng.i64(0..=500);
        let mut chain = vec![(
            b.bounded_symbol("n", [500, i64::MAX][rng.usize(..2)]),
            length,
        )];
        for _ in 0..40 {
            let mut recent = || chain[chain.len().saturating_sub(rng.usize(1..4))].clone();
            let (p, x) = recent();
            let (q, y) = recent();
            let k = rng.i64(1..8);
            let (mut dim, value) = match rng.u8(..7) {
                0 => ((p + k).floor_div(3), (x + k).div_euclid(3)),
                1 => (p - q.floor_div(k) * k, x - y.div_euclid(k) * k),
                2 => ((p - k).maximum(0), (x - k).max(0)),
                3 => ((p + k).minimum(300), (x + k).min(300)),
                4 => (p.ceil_div(2) * 2 - q, (x + 1).div_euclid(2) * 2 - y),
                5 => (p.minimum(q + k), x.min(y + k)),
                _ => (p + q, x + y),
            };
            b.derivations().shorten(&mut dim);
            chain.push((dim, value));
        }
        let graph = b.finish();
        let mut values = graph.symbol_values(|_| 0);
        graph.set_symbol_value(&mut values, 0, length);
        for (dim, value) in chain {
            assert_eq!(
                [dim.eval(&values), dim.eval(&[length])],
                [Some(value); 2],
                "{dim} at {length}"
            );
            assert_eq!(dim.substitute(&|_| length.into()), value);
            assert!(
                (dim.lower_bound()..=dim.upper_bound()).contains(&value),
                "{dim} at {length}"
            );
        }
    }
}

#[test]
fn a_long_chain_of_derived_values_needs_no_deep_stack() {
    let mut b = crate::Builder::new("g");
    let mut dim = b.symbol("n");
    for _ in 0..10_000 {
        dim = (&dim - 5).select(&dim, &dim + 1);
        b.derivations().shorten(&mut dim);
    }
    drop(b);
    assert_eq!(dim.eval(&[5]), Some(6));
}
