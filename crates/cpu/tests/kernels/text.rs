use tenure_backend::{Error, Fault, Program, Session, Tensor, TensorView};
use tenure_cpu::Cpu;
use tenure_graph::ops::{Duplicate, ScatterNd};
use tenure_graph::{Binary, Builder, DType, ValueId};

type Built = Result<ValueId, tenure_graph::Error>;

fn run(x: TensorView<'_>, build: impl Fn(&mut Builder, ValueId) -> Built) -> Result<Tensor, Error> {
    let mut b = Builder::new("text");
    let input = b.input("x", x.dtype(), x.shape().to_vec()).unwrap();
    let y = build(&mut b, input).unwrap();
    b.output("y", y).unwrap();
    let plan = tenure_plan::plan(b.finish(), &Cpu::default(), &Default::default()).unwrap();
    Session::new(Program::new(plan, Cpu::default())?.into())?
        .run(&[("x", x)])?
        .get("y")?
        .to_tensor()
}

fn on_text(
    words: &[&str],
    build: impl Fn(&mut Builder, ValueId) -> Built,
) -> Result<Tensor, Error> {
    let words: Vec<_> = words.iter().map(ToString::to_string).collect();
    run(TensorView::of_strings(&[words.len()], &words), build)
}

#[test]
fn numbers_are_written_with_eight_digits() {
    let text = |x: TensorView<'_>| {
        run(x, |b, x| b.cast(x, DType::String))
            .unwrap()
            .view()
            .as_strings()
            .unwrap()
            .join(" ")
    };
    let x = [
        -0.0,
        0.1,
        1.0 / 3.0,
        1e7,
        123_456_789.0,
        1e-4,
        f32::NEG_INFINITY,
        f32::NAN,
    ];
    assert_eq!(
        text(TensorView::new(&[8], &x)),
        "-0 0.1 0.33333334 10000000 1.2345679e+08 9.9999997e-05 -INF NaN"
    );
    assert_eq!(text(TensorView::new(&[2], &[1e-4, 1e100])), "0.0001 1e+100");
    assert_eq!(
        text(TensorView::new(&[1], &[u64::MAX])),
        "18446744073709551615"
    );
    assert_eq!(text(TensorView::new(&[2], &[true, false])), "1 0");
}

#[test]
fn text_is_read_as_a_number_or_refused() {
    let floats = on_text(&["1.5", " 2", "1e3", "-INF"], |b, x| b.cast(x, DType::F32)).unwrap();
    assert_eq!(
        floats.view().slice::<f32>().unwrap(),
        [1.5, 2.0, 1000.0, f32::NEG_INFINITY]
    );
    let integers = on_text(&["-9007199254740993", "+5", "2.9"], |b, x| {
        b.cast(x, DType::I64)
    })
    .unwrap();
    assert_eq!(
        integers.view().slice::<i64>().unwrap(),
        [-9_007_199_254_740_993, 5, 2]
    );
    for (text, dtype) in [
        ("", DType::F32),
        ("12ab", DType::F64),
        ("nan", DType::I32),
        ("1e30", DType::I64),
    ] {
        let Err(Error::Kernel { fault, .. }) = on_text(&[text], |b, x| b.cast(x, dtype)) else {
            panic!("{text}")
        };
        assert_eq!(
            fault,
            Fault::NotANumber {
                text: text.into(),
                dtype
            }
        );
    }
}

#[test]
fn strings_are_joined_compared_and_moved() {
    let result = on_text(&["a", "b", "c"], |b, x| {
        let indices = b.weight("indices", [3], vec![2_i64, 1, 0])?;
        let reversed = b.gather(x, indices, 0)?;
        let same = b.binary(Binary::Equal, x, reversed)?;
        let joined = b.binary(Binary::Join, x, reversed)?;
        let chosen = b.select(same, x, joined)?;
        let both = b.concat(&[chosen, x], 0)?;
        let places = b.weight("places", [3, 1], vec![5_i64, 4, 3])?;
        let updated = b.apply(ScatterNd { combine: None }, &[both, places, joined])?;
        b.apply(Duplicate::Dense, &[updated])
    });
    assert_eq!(
        result.unwrap().view().as_strings().unwrap(),
        ["ac", "b", "ca", "ca", "bb", "ac"]
    );
}
