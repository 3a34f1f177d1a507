//! The ONNX operators that take several of the IR's to spell. `cargo xtask conformance` tries many more cases.

mod defaults;
mod random;
mod recurrences;

use std::fmt::Write;

use tenure_runtime::graph::Constant;
use tenure_runtime::{Cpu, Options, Tensor};
use tenure_tests::{Named, assert_close, run, tensor};

use crate::model;

/// Runs `nodes`, which make `y`, with `operands` as weights and then as inputs.
#[track_caller]
fn check(operands: &[&str], nodes: &str, shape: &[usize], expected: &[i16]) {
    let body = format!("{{ {nodes}  real = Cast<to = 1>(y) }}");
    let constant = model(&format!("g () => (real) <{}> {body}", operands.join(", ")));
    let ports: Vec<_> = operands
        .iter()
        .map(|operand| operand.split(" =").next().unwrap())
        .collect();
    let variable = model(&format!("g ({}) => (real) {body}", ports.join(", ")));
    let input = |weight: tenure_runtime::graph::Value<'_>| {
        let Some(Constant::Bytes(data)) = weight.weight() else {
            panic!("{weight:?}")
        };
        let shape = weight.tensor_type().fixed_shape().unwrap();
        (
            weight.name().into(),
            Tensor::from_bytes(weight.dtype(), &shape, data.bytes()).unwrap(),
        )
    };
    let inputs: Named = constant
        .graph()
        .values()
        .take(operands.len())
        .map(input)
        .collect();
    let expected = vec![(
        "real".into(),
        tensor(
            shape,
            &expected.iter().copied().map(f32::from).collect::<Vec<_>>(),
        ),
    )];
    for (model, inputs) in [(constant, Named::new()), (variable, inputs)] {
        let compiled = model.compile(Cpu::default(), &Options::new()).unwrap();
        assert_close(&run(&compiled, &inputs).unwrap(), &expected, 1e-6, nodes);
    }
}

const X: &str = "float[2,3] x = {1, 2, 3, 4, 5, 6}";

#[test]
fn axes_and_shapes_may_be_data() {
    let last = "int64[1] a = {-1}";
    check(
        &[X, last],
        "y = ReduceSum<keepdims = 0>(x, a)",
        &[2],
        &[6, 15],
    );
    check(
        &[X, last],
        "y = CumSum<reverse = 1, exclusive = 1>(x, a)",
        &[2, 3],
        &[5, 3, 0, 11, 6, 0],
    );
    check(
        &[X, last, "int64[1] end = {-9}"],
        "y = Slice(x, a, end, a, a)",
        &[2, 3],
        &[3, 2, 1, 6, 5, 4],
    );
    check(
        &[X, "int64[2] a = {-1, 1}"],
        "y = Unsqueeze(x, a)",
        &[2, 1, 3, 1],
        &[1, 2, 3, 4, 5, 6],
    );
    check(
        &[X, "int64[3] s = {0, -1, 3}"],
        "y = Reshape(x, s)",
        &[2, 1, 3],
        &[1, 2, 3, 4, 5, 6],
    );
    check(
        &["int8[2,1] x = {1, 2}", "int64[2] n = {2, 2}"],
        "y = Tile(x, n)",
        &[4, 2],
        &[1, 1, 2, 2, 1, 1, 2, 2],
    );
    check(
        &["float a = {7}", "float b = {1.5}", "float c = {-2}"],
        "y = Range(a, b, c)",
        &[3],
        &[7, 5, 3],
    );
}

#[test]
fn padding_crops_before_it_repeats() {
    let operands = ["int32[4] x = {1, 2, 3, 4}", "int64[2] pads = {2, -1}"];
    let modes = [
        ("constant", [0, 0]),
        ("edge", [1, 1]),
        ("reflect", [3, 2]),
        ("wrap", [2, 3]),
    ];
    for (mode, [first, second]) in modes {
        check(
            &operands,
            &format!("y = Pad<mode = \"{mode}\">(x, pads)"),
            &[5],
            &[first, second, 1, 2, 3],
        );
    }
    let strings = "text = Cast<to = 8>(x)  nine = Constant<value_string = \"9\">()  y = Pad(text, pads, nine)";
    check(&operands, strings, &[5], &[9, 9, 1, 2, 3]);
}

#[test]
fn resizing_follows_its_modes() {
    let x = "float[2] x = {0, 12}";
    let twice = "float[1] s = {2}";
    check(&[x, twice], "y = Resize(x, , s)", &[4], &[0, 0, 12, 12]);
    check(
        &[x, twice],
        "y = Resize<mode = \"linear\">(x, , s)",
        &[4],
        &[0, 3, 9, 12],
    );
    let corners = "y = Resize<mode = \"linear\", coordinate_transformation_mode = \"align_corners\">(x, , , n)";
    check(
        &["uint8[2] x = {0, 10}", "int64[1] n = {4}"],
        corners,
        &[4],
        &[0, 3, 7, 10],
    );
    let smooth = "y = Resize<mode = \"linear\", antialias = 1>(x, , , n)";
    check(
        &["float[4] x = {8, 0, 0, 16}", "int64[1] n = {2}"],
        smooth,
        &[2],
        &[4, 8],
    );
}

#[test]
fn a_transposed_convolution_spreads_each_element() {
    let operands = ["float[1,1,2] x = {1, 10}", "float[1,1,3] w = {1, 2, 3}"];
    let spread = |attributes, expected: &[i16]| {
        check(
            &operands,
            &format!("y = ConvTranspose<{attributes}>(x, w)"),
            &[1, 1, expected.len()],
            expected,
        );
    };
    spread("strides = [2]", &[1, 2, 13, 20, 30]);
    spread("dilations = [2]", &[1, 10, 2, 20, 3, 30]);
    spread(
        "strides = [3], dilations = [2], pads = [1, 0], output_padding = [1]",
        &[0, 2, 10, 3, 20, 0, 30, 0],
    );
}

#[test]
fn elements_are_found_and_picked_along_any_axis() {
    let x = "int32[3,2] x = {5, 1, 7, 9, 7, 2}";
    check(
        &[x],
        "y = ArgMax<select_last_index = 1, keepdims = 0>(x)",
        &[2],
        &[2, 1],
    );
    check(
        &[x, "int64[1] k = {2}"],
        "y, at = TopK<axis = 0, largest = 0>(x, k)",
        &[2, 2],
        &[5, 1, 7, 2],
    );
    check(
        &[x, "int64[2,1] at = {-1, 0}"],
        "y = GatherElements(x, at)",
        &[2, 1],
        &[7, 5],
    );
    check(
        &[x, "int64 k = {-1}"],
        "y = Trilu<upper = 0>(x, k)",
        &[3, 2],
        &[0, 0, 7, 0, 7, 2],
    );
    check(
        &[x, "int32 by = {-4}"],
        "y = Mod(x, by)",
        &[3, 2],
        &[-3, -3, -1, -3, -1, -2],
    );
}

#[test]
fn a_scan_may_run_backwards_along_any_axis() {
    let scan =
        "total, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = b (sum, column) => (next, next) { next = Add(sum, column) }>(start, x)";
    check(
        &[X, "float[2] start = {0, 10}"],
        scan,
        &[2, 3],
        &[6, 5, 3, 25, 21, 16],
    );
}

#[test]
fn quantisation_by_tensor_and_by_block() {
    let blocks = [
        X,
        "float[2,2] s = {0.5, 2, 0.01, 4}",
        "int8[2,2] z = {1, 0, 0, -3}",
    ];
    check(
        &blocks,
        "y = QuantizeLinear<block_size = 2>(x, s, z)",
        &[2, 3],
        &[3, 5, 2, 127, 127, -1],
    );
    let linear = "q, scale, zero = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, zero)
        wide = Cast<to = 1>(sums)  scaled = Mul(wide, scale)  y = Add(scaled, bias)";
    let operands = [
        "float[1,2] x = {-110, 400}",
        "int8[2,2] w = {1, -2, 3, 4}",
        "float[2] bias = {1, 2}",
    ];
    check(&operands, linear, &[1, 2], &[1091, 1822]);
}

#[test]
fn bits_are_combined_and_shifted_within_their_type() {
    let operands = ["int8[4] x = {-128, -3, 5, 64}", "int8[4] n = {7, 9, -1, 1}"];
    for (node, expected) in [
        ("BitShift<direction = \"RIGHT\">(x, n)", [-1, -1, 0, 32]),
        ("BitShift<direction = \"LEFT\">(x, n)", [0, 0, 0, -128]),
        ("BitwiseXor(x, n)", [-121, -12, -6, 65]),
        ("BitwiseNot(x)", [127, 2, -6, -65]),
    ] {
        check(&operands, &format!("y = {node}"), &[4], &expected);
    }
    let floats = ["float[3] x = {-7, 7, 1e9}", "float[3] by = {3, -3, 7}"];
    check(&floats, "y = Mod(x, by)", &[3], &[2, -2, 6]);
}

#[test]
fn one_position_is_marked_or_updated() {
    let hot = [
        "int64[3] at = {-1, 5, 0}",
        "int64 depth = {2}",
        "float[2] values = {3, 7}",
    ];
    check(
        &hot,
        "y = OneHot<axis = 0>(at, depth, values)",
        &[2, 3],
        &[3, 3, 7, 7, 3, 3],
    );
    check(&[X], "y = EyeLike<k = 1>(x)", &[2, 3], &[0, 1, 0, 0, 0, 1]);
    check(
        &[X],
        "y = Hardmax<axis = 0>(x)",
        &[2, 3],
        &[0, 0, 0, 1, 1, 1],
    );
    let updates = [
        "int32[2] x = {-4, 9}",
        "int64[2] at = {0, -2}",
        "int32[2] put = {-1, 0}",
    ];
    check(
        &updates,
        "y = ScatterElements<reduction = \"mean\">(x, at, put)",
        &[2],
        &[-2, 9],
    );
}

#[test]
fn spectra_have_exact_zeros() {
    let signal = "float[1,6,1] x = {1, 2, 3, 4, 0, 8}";
    let four = "int64 n = {4}";
    check(
        &[signal, four],
        "y = DFT<onesided = 1>(x, n)",
        &[1, 3, 2],
        &[10, 0, -2, 2, -2, 0],
    );
    let there_and_back = "f = DFT<onesided = 1>(x, n)  y = DFT<onesided = 1, inverse = 1>(f, n)";
    check(&[signal, four], there_and_back, &[1, 4, 1], &[1, 2, 3, 4]);
    check(
        &[
            signal,
            "int64 step = {2}",
            "float[4] window = {1, 1, 1, 0.5}",
        ],
        "y = STFT(x, step, window)",
        &[1, 2, 3, 2],
        &[8, 0, -2, 0, 0, 0, 11, 0, 3, 0, -5, 0],
    );
}

#[test]
fn equations_multiply_sum_and_take_diagonals() {
    let square = "float[2,2] s = {1, 2, 3, 4}";
    let einsum = |equation, operands| format!("y = Einsum<equation = \"{equation}\">({operands})");
    check(&[X], &einsum("ba", "x"), &[3, 2], &[1, 4, 2, 5, 3, 6]);
    check(&[square], &einsum("ii", "s"), &[], &[5]);
    check(
        &[X, square],
        &einsum("ii, i... -> ...", "s, x"),
        &[3],
        &[17, 22, 27],
    );
    check(
        &[X, square],
        &einsum("ij,jk,lk->i", "s, x, x"),
        &[2],
        &[264, 574],
    );
}

#[test]
fn a_grid_reads_beyond_the_image_as_its_padding_says() {
    let operands = [
        "float[1,1,2,2] x = {0, 8, 16, 40}",
        "float[1,1,3,2] grid = {0, 0, 2, -1, -1, 4}",
    ];
    for (padding, expected) in [
        ("zeros", [16, 4, 0]),
        ("border", [16, 8, 16]),
        ("reflection", [16, 4, 8]),
    ] {
        let node =
            format!("y = GridSample<align_corners = 1, padding_mode = \"{padding}\">(x, grid)");
        check(&operands, &node, &[1, 1, 1, 3], &expected);
    }
}

#[test]
fn a_loss_passes_over_ignored_targets() {
    let operands = [
        X,
        "int64[2] targets = {-100, 1}",
        "float[3] weights = {1, 3, 1}",
    ];
    for (reduction, expected) in [("sum", -15), ("mean", -5)] {
        let attributes = format!("ignore_index = -100, reduction = \"{reduction}\"");
        let node = format!("y = NegativeLogLikelihoodLoss<{attributes}>(x, targets, weights)");
        check(&operands, &node, &[], &[expected]);
    }
}

#[test]
fn unknown_operators_are_blamed_before_the_shapes_that_follow_from_them() {
    let text = "<ir_version: 10, opset_import: [\"\" : 21]>
        g (float[2] x) => (y) <float[3] a, float[2] b> { a = First(x)  b = Second(x)  y = Add(a, b) }";
    let error = tenure_runtime::Model::from_text(text)
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("unknown operators: First, Second"),
        "{error}"
    );
}

#[test]
fn the_documented_table_is_current() {
    let mut table = String::from("| Operator | From opset | Refused |\n|---|---|---|\n");
    for operator in tenure_runtime::onnx::operators() {
        writeln!(
            table,
            "| {} | {} | {} |",
            operator.name, operator.since, operator.refuses
        )
        .unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operators.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let (prose, documented) = page.split_at(page.find("| Operator | From opset |").unwrap());
    if std::env::var_os("TENURE_UPDATE_DOCS").is_some() {
        return std::fs::write(path, [prose, &table].concat()).unwrap();
    }
    assert!(
        documented == table,
        "run this test with TENURE_UPDATE_DOCS=1"
    );
}
