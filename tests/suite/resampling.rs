//! Resizing and transposed convolution read the right elements, on every back end.

use tenure_runtime::{Backend, Compiled, Cpu, Model, Options};
use tenure_tests::{Named, run_in, tensor};

use crate::{model, seeds};

/// Inputs, and the elements of the only output.
type Trial = (Named, Vec<f32>);

/// Panics unless every back end gives exactly the expected elements, or NaN where that is expected.
#[track_caller]
fn check(text: &str, options: &Options, trials: &[Trial]) {
    let model = model(text);
    check_on(
        &model.compile(Cpu::default(), options).unwrap(),
        trials,
        &format!("{text} on the CPU"),
    );
    check_on_gpu(&model, options, trials, text);
}

#[cfg(feature = "wgpu")]
#[track_caller]
fn check_on_gpu(model: &Model, options: &Options, trials: &[Trial], text: &str) {
    use tenure_runtime::gpu::Tuning;
    let Some(gpu) = crate::gpu::gpu() else { return };
    // While both are alive, they share the pipelines that no tuning changes.
    let tuned = [Tuning::Hardware, Tuning::Software]
        .map(|it| model.compile(gpu.clone().tuned(it), options));
    for compiled in &tuned {
        check_on(
            compiled.as_ref().unwrap(),
            trials,
            &format!("{text} on wgpu"),
        );
    }
}

#[cfg(not(feature = "wgpu"))]
fn check_on_gpu(_: &Model, _: &Options, _: &[Trial], _: &str) {}

#[track_caller]
fn check_on<B: Backend>(compiled: &Compiled<B>, trials: &[Trial], context: &str) {
    let mut session = compiled.session().unwrap();
    for (number, (inputs, expected)) in trials.iter().enumerate() {
        let outputs = run_in(&mut session, inputs).unwrap();
        let view = outputs[0].1.view();
        let found = view.slice::<f32>().unwrap();
        assert_eq!(found.len(), expected.len(), "trial {number} of {context}");
        for (at, (a, b)) in found.iter().zip(expected).enumerate() {
            assert!(
                a == b || a.is_nan() && b.is_nan(),
                "[{at}] is {a}, not {b}, in trial {number} of {context}"
            );
        }
    }
}

/// An input whose elements are their own positions.
fn ramp(name: &str, length: i64) -> Named {
    let elements: Vec<_> = (0..length).map(|at| at as f32).collect();
    vec![(name.into(), tensor(&[elements.len()], &elements))]
}

/// Where element `at` lies when `from` elements become `to`, as a numerator and a denominator.
fn position(transform: &str, at: i64, from: i64, to: i64) -> (i64, i64) {
    match transform {
        "asymmetric" => (at * from, to),
        "align_corners" => (at * (from - 1), (to - 1).max(1)),
        "tf_half_pixel_for_nn" => ((2 * at + 1) * from, 2 * to),
        "pytorch_half_pixel" if to == 1 => (0, 1),
        _ => ((2 * at + 1) * from - to, 2 * to),
    }
}

fn nearest(rounding: &str, (above, below): (i64, i64)) -> i64 {
    let rest = above.rem_euclid(below);
    let goes_up = match rounding {
        "floor" => false,
        "ceil" => rest > 0,
        "round_prefer_floor" => 2 * rest > below,
        _ => 2 * rest >= below,
    };
    above.div_euclid(below) + i64::from(goes_up)
}

#[test]
fn ties_go_the_way_of_the_nearest_mode() {
    let transforms = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "tf_half_pixel_for_nn",
        "align_corners",
        "asymmetric",
    ];
    for transform in transforms {
        for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] {
            let text = format!(
                r#"g (float[n] x, float[m] like) => (y) {{
                  size = Shape(like)
                  y = Resize<coordinate_transformation_mode = "{transform}", nearest_mode = "{rounding}">(x, , , size)
                }}"#
            );
            let mut trials = Vec::new();
            for from in [1, 2, 6, 14, 26, 30] {
                for to in [1, 2, 7, 11, 19, 22, 23, 41, 46] {
                    let source = |at| {
                        nearest(rounding, position(transform, at, from, to)).clamp(0, from - 1)
                    };
                    let inputs = ramp("x", from)
                        .into_iter()
                        .chain(ramp("like", to))
                        .collect();
                    trials.push((inputs, (0..to).map(|at| source(at) as f32).collect()));
                }
            }
            check(&text, &Options::new().max("n", 30).max("m", 46), &trials);
        }
    }
}

#[test]
fn positions_are_exact_far_along_an_axis() {
    // Some lie nearer to a tie than `f32` can tell.
    let from = 3001_i64;
    let to = 40_003_i64;
    let text = format!(
        "g (float[{from}] x) => (y) <int64[1] size = {{{to}}}> {{ y = Resize(x, , , size) }}"
    );
    let source =
        |at| nearest("round_prefer_floor", position("half_pixel", at, from, to)).clamp(0, from - 1);
    check(
        &text,
        &Options::new(),
        &[(
            ramp("x", from),
            (0..to).map(|at| source(at) as f32).collect(),
        )],
    );
}

#[test]
fn a_scale_gives_one_result_for_a_named_and_a_numbered_axis() {
    // The lengths are ONNX Runtime's. The first product is rounded down to `f32`, and the second up.
    for (scale, from, to) in [
        (1.3_f32, 90, 116),
        (0.7, 10, 7),
        (1.2, 35, 42),
        (1.5, 7, 10),
        (0.004, 1000, 4),
    ] {
        let expected: Vec<_> = (0..to).map(|at| (at as f32 / scale).floor()).collect();
        for (length, options) in [
            (from.to_string(), Options::new()),
            ("n".into(), Options::new().max("n", 1000)),
            ("n".into(), Options::new().dim("n", from as u64)),
        ] {
            let text = format!(
                r#"g (float[{length}] x) => (y) <float[1] scale = {{{scale}}}> {{
                  y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , scale)
                }}"#
            );
            check(&text, &options, &[(ramp("x", from), expected.clone())]);
        }
    }
}

#[test]
fn interpolation_at_an_element_ignores_its_neighbours() {
    for mode in ["linear", "cubic"] {
        let text = format!(
            r#"g (float[8] x) => (y) <int64[1] size = {{50}}, int64[2] at = {{21, 35}}> {{
              wide = Resize<mode = "{mode}", coordinate_transformation_mode = "align_corners">(x, , , size)
              y = Gather(wide, at)
            }}"#
        );
        let x = [0.0, 1.0, f32::NAN, 3.0, f32::INFINITY, 5.0, f32::NAN, 7.0];
        check(
            &text,
            &Options::new(),
            &[(vec![("x".into(), tensor(&[8], &x))], vec![3.0, 5.0])],
        );
    }
}

/// One spatial axis of a transposed convolution.
#[derive(Clone, Copy)]
struct Spread {
    from: usize,
    size: usize,
    stride: usize,
    dilation: usize,
    before: usize,
    after: usize,
    extra: usize,
}

impl Spread {
    fn random(random: &mut fastrand::Rng, longest: usize) -> Self {
        let from = random.usize(1..=longest);
        let size = random.usize(1..=4);
        let stride = random.usize(1..=4);
        let dilation = random.usize(1..=3);
        let room = (from - 1) * stride + (size - 1) * dilation;
        let before = random.usize(..=room.min(5));
        let after = random.usize(..=(room - before).min(3));
        Self {
            from,
            size,
            stride,
            dilation,
            before,
            after,
            extra: random.usize(..stride),
        }
    }

    fn to(&self) -> usize {
        (self.from - 1) * self.stride + (self.size - 1) * self.dilation + 1 + self.extra
            - self.before
            - self.after
    }
}

/// The pixel of the result on which a tap of a pixel lands, all counted in row-major order.
fn landing(spreads: &[Spread], pixel: usize, tap: usize) -> Option<usize> {
    let Some((last, outer)) = spreads.split_last() else {
        return Some(0);
    };
    let place = (pixel % last.from * last.stride + tap % last.size * last.dilation)
        .checked_sub(last.before)?;
    let line = landing(outer, pixel / last.from, tap / last.size)?;
    (place < last.to()).then(|| line * last.to() + place)
}

/// A transposed convolution of two images. `channels` and `outputs` are those of one group.
struct Transposed {
    spreads: Vec<Spread>,
    groups: usize,
    channels: usize,
    outputs: usize,
}

impl Transposed {
    fn list(&self, field: fn(&Spread) -> usize) -> Vec<usize> {
        self.spreads.iter().map(field).collect()
    }

    fn count(&self, field: fn(&Spread) -> usize) -> usize {
        self.spreads.iter().map(field).product()
    }

    /// Of the images, the filters and the bias.
    fn shapes(&self) -> [Vec<usize>; 3] {
        [
            [
                vec![2, self.groups * self.channels],
                self.list(|it| it.from),
            ]
            .concat(),
            [
                vec![self.groups * self.channels, self.outputs],
                self.list(|it| it.size),
            ]
            .concat(),
            vec![self.groups * self.outputs],
        ]
    }

    /// A model that computes it in the ONNX type `kind`. `stored` is the order of the image's axes in memory.
    fn text(&self, kind: u8, stored: &[usize]) -> String {
        let [image, filters, bias] = self.shapes();
        let back: Vec<_> = (0..stored.len())
            .map(|axis| stored.iter().position(|&at| at == axis).unwrap())
            .collect();
        format!(
            "g (float{image:?} x, float{filters:?} w, float{bias:?} b) => (y) {{
              turned = Transpose<perm = {stored:?}>(x)  laid = Cast<to = {kind}>(turned)
              negated = Neg(laid)  copied = Neg(negated)  image = Transpose<perm = {back:?}>(copied)
              filters = Cast<to = {kind}>(w)  bias = Cast<to = {kind}>(b)
              spread = ConvTranspose<group = {}, strides = {:?}, dilations = {:?}, pads = {:?}, output_padding = {:?}>
                (image, filters, bias)
              y = Cast<to = 1>(spread)
            }}",
            self.groups,
            self.list(|it| it.stride),
            self.list(|it| it.dilation),
            [self.list(|it| it.before), self.list(|it| it.after)].concat(),
            self.list(|it| it.extra),
        )
    }

    /// By its definition.
    fn apply(&self, [images, filters, bias]: &[Vec<f32>; 3]) -> Vec<f32> {
        let places = self.count(Spread::to);
        let taps = self.count(|it| it.size);
        let mut result: Vec<_> = (0..2 * bias.len() * places)
            .map(|at| bias[at / places % bias.len()])
            .collect();
        for (plane, pixels) in images.chunks(self.count(|it| it.from)).enumerate() {
            let channel = plane % (self.groups * self.channels);
            let first_plane = plane / self.channels * self.outputs;
            for (pixel, value) in pixels.iter().enumerate() {
                for tap in 0..taps {
                    let Some(place) = landing(&self.spreads, pixel, tap) else {
                        continue;
                    };
                    for output in 0..self.outputs {
                        let weight = filters[(channel * self.outputs + output) * taps + tap];
                        result[(first_plane + output) * places + place] += value * weight;
                    }
                }
            }
        }
        result
    }

    /// Small whole numbers, whose sums are exact. `odd` replaces one element of the operand `spoiled`.
    fn trial(&self, random: &mut fastrand::Rng, spoiled: usize, odd: f32) -> Trial {
        let shapes = self.shapes();
        let mut operands: [Vec<f32>; 3] = shapes.each_ref().map(|shape| {
            (0..shape.iter().product())
                .map(|_| random.i8(-2..=2).into())
                .collect()
        });
        let at = random.usize(..operands[spoiled].len());
        operands[spoiled][at] = odd;
        let input = |at: usize| {
            (
                ["x", "w", "b"][at].to_owned(),
                tensor(&shapes[at], &operands[at]),
            )
        };
        ((0..3).map(input).collect(), self.apply(&operands))
    }

    #[track_caller]
    fn check(&self, random: &mut fastrand::Rng, kind: u8) {
        let mut stored: Vec<_> = (0..self.spreads.len() + 2).collect();
        if random.bool() {
            stored[1..].rotate_left(1);
        }
        let trials = [
            (0, 1.0),
            (0, f32::NAN),
            (0, f32::INFINITY),
            (1, f32::NAN),
            (1, f32::NEG_INFINITY),
        ]
        .map(|(spoiled, odd)| self.trial(random, spoiled, odd));
        check(&self.text(kind, &stored), &Options::new(), &trials);
    }
}

const FLOAT: u8 = 1;
const FLOAT16: u8 = 10;

#[test]
fn a_transposed_convolution_multiplies_only_what_its_taps_touch() {
    for seed in seeds(18) {
        let mut random = fastrand::Rng::with_seed(seed);
        let rank = 1 + seed as usize % 3;
        let spreads = (0..rank)
            .map(|_| Spread::random(&mut random, [70, 9, 3][rank - 1]))
            .collect();
        let groupings = [
            (1, 3, 5),
            (5, 1, 1),
            (2, 4, 8),
            (1, 8, 1),
            (3, 2, 2),
            (1, 1, 1),
        ];
        let (groups, channels, outputs) = groupings[seed as usize / 3 % 6];
        let kind = if seed % 4 == 3 { FLOAT16 } else { FLOAT };
        Transposed {
            spreads,
            groups,
            channels,
            outputs,
        }
        .check(&mut random, kind);
    }
}

#[test]
fn a_transposed_convolution_may_outgrow_a_task() {
    let mut random = fastrand::Rng::with_seed(1);
    let spread = |from| Spread {
        from,
        size: 3,
        stride: 2,
        dilation: 1,
        before: 1,
        after: 0,
        extra: 1,
    };
    let deep = Transposed {
        spreads: vec![spread(5)],
        groups: 1,
        channels: 401,
        outputs: 100,
    };
    deep.check(&mut random, FLOAT);
    let wide = Transposed {
        spreads: vec![spread(13), spread(14)],
        groups: 1,
        channels: 1,
        outputs: 90,
    };
    wide.check(&mut random, FLOAT16);
}
