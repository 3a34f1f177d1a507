//! Normalisation over the pixels of each channel, between convolutions.

use std::fmt::Write;

use tenure_runtime::{Compiled, Cpu, Model, Options, Reuse, Tiling};
use tenure_tests::{assert_close, run, tensor};

use crate::model;

const CHANNELS: usize = 16;
const MAX_PIXELS: usize = 20_000;

/// Makes `@y` from `@x`.
const SPELLED_OUT: &str =
    "@m = ReduceMean(@x, last)  @d = Sub(@x, @m)  @q = Mul(@d, @d)  @v = ReduceMean(@q, last)
    @e = Add(@v, epsilon)  @s = Sqrt(@e)  @y = Div(@d, @s)";
const OPERATOR: &str = "@y = InstanceNormalization(@x, scale, bias)";

/// The sum of three branches, each of three residual blocks. The file takes turns between the branches.
fn vocoder(norm: &str) -> Model {
    let mut nodes = String::from("start = Conv<pads = [1, 1]>(input, w)\n");
    let branches = ["a", "b", "c"];
    let mut streams = branches.map(|_| String::from("start"));
    for block in 0..3 {
        for (branch, stream) in branches.iter().zip(&streams) {
            let name = format!("{branch}{block}");
            let mut norm = norm.replace("@x", stream).replace('@', &name);
            let mut normalised = format!("{name}y");
            // Exporters normalise the start once for all branches.
            if block == 0 && *branch != "a" {
                norm.clear();
                normalised = "a0y".into();
            }
            let activation = format!("{name}t = Tanh({normalised})");
            writeln!(
                nodes,
                "{norm}  {activation}  {name}x = Conv<pads = [1, 1]>({name}t, w)"
            )
            .unwrap();
        }
        for (branch, stream) in branches.iter().zip(&mut streams) {
            let name = format!("{branch}{block}");
            let norm = norm
                .replace("@x", &format!("{name}x"))
                .replace('@', &format!("{name}_"));
            let conv = format!("{name}c = Conv<pads = [1, 1]>({name}_y, w)");
            writeln!(nodes, "{norm}  {conv}  {name}h = Add({name}c, {stream})").unwrap();
            *stream = format!("{name}h");
        }
    }
    let weights = list(
        waves(CHANNELS * CHANNELS * 3)
            .iter()
            .map(|it| it / 8.0)
            .collect(),
    );
    let vector = list(waves(CHANNELS));
    model(&format!(
        "g (float[1, {CHANNELS}, n] input) => (y)
        <float[{CHANNELS}, {CHANNELS}, 3] w = {{{weights}}}, float[{CHANNELS}] scale = {{{vector}}},
         float[{CHANNELS}] bias = {{{vector}}}, int64[1] last = {{2}}, float epsilon = {{0.001}}> {{
            {nodes}  y = Sum(a2h, b2h, c2h)
        }}"
    ))
}

pub fn waves(count: usize) -> Vec<f32> {
    (0..count)
        .map(|at| (at * at % 101) as f32 / 50.0 - 1.0)
        .collect()
}

/// As the text format writes the elements of a weight.
pub fn list(numbers: Vec<f32>) -> String {
    format!("{numbers:?}").replace(['[', ']'], "")
}

/// `model` as written, and rewritten to its smallest plan, which must rearrange no image.
pub fn plain_and_fused(model: &Model, options: Options) -> (Compiled<Cpu>, Compiled<Cpu>) {
    let plain = model
        .compile(Cpu::new(1), &options.clone().fuse(false))
        .unwrap();
    let fused = model
        .compile(Cpu::new(2), &options.tiling(Tiling::Smallest))
        .unwrap();
    assert!(
        fused
            .plan()
            .graph
            .values()
            .all(|value| value.packing().is_none() || value.is_constant())
    );
    (plain, fused)
}

#[test]
fn rewriting_changes_no_result_and_rearranges_no_image() {
    for norm in [SPELLED_OUT, OPERATOR] {
        let model = vocoder(norm);
        let options = Options::new().max("n", MAX_PIXELS as u64);
        let (plain, fused) = plain_and_fused(&model, options);

        for pixels in [9, 700] {
            let input = tensor(&[1, CHANNELS, pixels], &waves(CHANNELS * pixels));
            let inputs = vec![("input".into(), input)];
            let expected = run(&plain, &inputs).unwrap();
            assert_close(&run(&fused, &inputs).unwrap(), &expected, 1e-4, norm);
        }
    }
}

#[test]
fn a_spelled_out_one_is_cut_into_bands_with_its_convolution() {
    let model = vocoder(SPELLED_OUT);
    let images = |tiling: Tiling| {
        let options = Options::new().max("n", MAX_PIXELS as u64).tiling(tiling);
        let options = options.reuse(Reuse::Tight);
        let bytes = model.plan(&Cpu::new(1), &options).unwrap().arena_bytes();
        bytes as usize / (CHANNELS * MAX_PIXELS * size_of::<f32>())
    };
    assert_eq!(images(Tiling::Off), 5);
    assert_eq!(images(Tiling::Smallest), 4);
}
