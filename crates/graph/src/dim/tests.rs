use super::*;

fn symbol(index: usize, name: &str, most: i64) -> Dim {
    Symbol::new(index, name.into(), (0, most), false).into()
}

#[test]
fn equal_polynomials_are_equal() {
    let (past, seq) = (symbol(0, "past", i64::MAX), symbol(1, "seq", i64::MAX));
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
        let (index, constant) = (rng.usize(..3), rng.i64(-4..9));
        let leaf = (symbol(index, "n", [6, 6, i64::MAX][index]), values[index]);
        return if rng.bool() { leaf } else { (constant.into(), constant) };
    }
    let [(a, x), (b, y)] = [0; 2].map(|_| {
        let depth = rng.u32(..depth);
        random(rng, values, depth)
    });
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
        assert!((dim.lower_bound()..=dim.upper_bound()).contains(&value), "{dim} at {values:?}");
        assert_eq!(dim.substitute(&|symbol| values[symbol.index()].into()), value, "{dim} at {values:?}");
    }
}
