//! `tenure run` holds the plan's total, its inputs and a small constant. The system refuses it any more.

use tenure_runtime::{DType, Tensor, TensorView};

use super::{Shell, case};

const MIB: u64 = 1 << 20;
const SLACK: u64 = 20 * MIB;

/// Runs `m.onnxtxt` with no more memory than it is allowed beside `input_bytes`.
#[track_caller]
fn run_within(shell: &Shell, plan_options: &str, run_options: &str, input_bytes: u64) {
    let plan = shell
        .run(format!("plan m.onnxtxt --format json {plan_options}").trim())
        .json();
    let kib = (plan["total_bytes"].as_u64().unwrap() + input_bytes + SLACK) / 1024;
    let outcome = shell.script(&format!(
        "ulimit -d {kib}; tenure run m.onnxtxt {plan_options} {run_options}"
    ));
    assert_eq!(outcome.status, 0, "{run_options}: {}", outcome.err);
}

#[test]
fn a_state_of_one_token_does_not_take_its_room_again() {
    let shell = Shell::new();
    std::fs::copy(case("budget/state_read_back"), shell.path("m.onnxtxt")).unwrap();
    let token: Vec<f32> = (0..32 * 128).map(|index| index as f32).collect();
    let token_view = TensorView::new(&[1, 32, 1, 128], &token);
    for tokens in [0, 1] {
        let past = Tensor::zeros(DType::F32, &[1, 32, tokens, 128]).unwrap();
        shell.inputs(&[("past", past.view()), ("k", token_view.clone())]);
        run_within(
            &shell,
            "--state past=present --max p=16383",
            "--inputs in.npz --outputs out.npz",
            0,
        );
        let heads = token
            .chunks(128)
            .flat_map(|head| [&vec![0.0; tokens * 128], head].concat());
        assert_eq!(shell.floats("present"), heads.collect::<Vec<_>>());
    }
}

#[test]
fn a_full_state_is_seeded_written_and_summarised_in_pieces() {
    let shell = Shell::new();
    shell.model(
        "g (double[2, p, 512] past, double[2, 1, 512] k) => (double[2, ?, 512] present) {
           present = Concat<axis = 1>(past, k)
         }",
    );
    let options = "--state past=present --max p=3071";
    run_within(&shell, options, "--outputs out.npz", 0);
    assert_eq!(shell.output("present").view().shape(), [2, 3072, 512]);
    run_within(&shell, options, "", 0);
}

#[test]
fn outputs_beside_a_state_are_not_copied() {
    let shell = Shell::new();
    shell.model(
        "g (double[1024] now) => (double[4096, 1024] y, double[1024] next) <int64[2] shape = {4096, 1024}> {
           y = Expand(now, shape)
           next = Neg(now)
         }",
    );
    run_within(&shell, "--state now=next", "--outputs out.npz", 0);
}

#[test]
fn an_input_in_column_major_order_is_held_once() {
    let shell = Shell::new();
    shell.model(
        "g (double[2048, 2048] x) => (double[2048] y) <int64 at = {1}> { y = Gather(x, at) }",
    );
    let mut data = vec![0; 32 << 20];
    data[(1 + 2048 * 5) * 8..][..8].copy_from_slice(&7_f64.to_le_bytes());
    shell.array(
        "x",
        "'descr': '<f8', 'fortran_order': True, 'shape': (2048, 2048)",
        &data,
    );
    run_within(&shell, "", "--inputs in.npz --outputs out.npz", 32 * MIB);
    assert_eq!(
        shell.output("y").view().slice::<f64>().unwrap()[4..7],
        [0.0, 7.0, 0.0]
    );
}

#[test]
fn the_padding_of_strings_is_never_held() {
    let shell = Shell::new();
    shell.model("g (string[1024] a) => (string[1024] y) { y = Identity(a) }");
    let mut strings = vec![String::from("short"); 1024];
    strings[9] = "long".repeat(1536);
    shell.inputs(&[("a", TensorView::of_strings(&[1024], &strings))]);
    run_within(&shell, "", "--inputs in.npz --outputs out.npz", 0);
    assert_eq!(shell.output("y").view().as_strings().unwrap(), strings);
}
