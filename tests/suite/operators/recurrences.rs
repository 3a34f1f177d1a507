//! Recurrent layers as streams. The cases in `cases/recurrent` hold their results to ONNX Runtime's.

use tenure_runtime::graph::Op;
use tenure_runtime::{Cpu, Model, Options, TensorView};
use tenure_tests::{assert_close, cases, run, tensor};

use crate::model;

fn lstm(steps: &str) -> Model {
    model(&format!(
        "g (float[{steps},1,1] x, float[1,1,1] h, float[1,1,1] c) => (y, next_h, next_c)
        <float[1,4,1] w = {{0.5, -1, 2, 1}}, float[1,4,1] r = {{1, 0.25, -0.5, 2}}, float[1,3] p = {{1, -1, 0.5}}> {{
            y, next_h, next_c = LSTM<hidden_size = 1>(x, w, r, , , h, c, p) }}"
    ))
}

#[test]
fn chunks_of_any_length_continue_from_the_states() {
    let signal = [0.5_f32, -1.0, 2.0, 0.25, 1.0, -0.75];
    let whole = lstm("6").compile(Cpu::default(), &Options::new()).unwrap();
    let inputs = vec![
        ("x".into(), tensor(&[6, 1, 1], &signal)),
        ("h".into(), tensor(&[1, 1, 1], &[0_f32])),
        ("c".into(), tensor(&[1, 1, 1], &[0_f32])),
    ];
    let mut expected = run(&whole, &inputs).unwrap();
    expected.retain(|(name, _)| name == "y");

    let options = Options::new()
        .max("n", 3)
        .state("h", "next_h")
        .state("c", "next_c");
    let compiled = lstm("n").compile(Cpu::default(), &options).unwrap();
    let mut session = compiled.session().unwrap();
    let mut found = Vec::new();
    for chunk in [&signal[..1], &signal[1..4], &[], &signal[4..]] {
        let outputs = session
            .run(&[("x", TensorView::new(&[chunk.len(), 1, 1], chunk))])
            .unwrap();
        found.extend_from_slice(outputs.slice::<f32>("y").unwrap());
    }
    assert_eq!(session.counted().peak_bytes, 0);
    assert_close(
        &vec![("y".into(), tensor(&[6, 1, 1, 1], &found))],
        &expected,
        1e-6,
        "in chunks",
    );
}

#[test]
fn weights_of_eight_bits_give_what_their_floats_do() {
    let quantized = Model::from_text(
        "<ir_version: 10, opset_import: [\"\" : 21, \"com.microsoft\" : 1]>
        g (float[2,1,1] x, float[1,1,1] h, float[1,1,1] c) => (y, next_h, next_c)
        <int8[1,1,4] w = {2, -1, 5, 3}, float[1] ws = {0.5}, int8[1] wz = {1},
         uint8[1,1,4] r = {1, 2, 0, 8}, float[1,4] rs = {1, 0.25, 0.25, 0.5}, uint8[1,4] rz = {0, 1, 2, 4},
         float[1,3] p = {1, -1, 0.5}> {
            y, next_h, next_c = com.microsoft.DynamicQuantizeLSTM<hidden_size = 1>(x, w, r, , , h, c, p, ws, wz, rs, rz) }",
    );
    let inputs = vec![
        ("x".into(), tensor(&[2, 1, 1], &[0.5_f32, -1.0])),
        ("h".into(), tensor(&[1, 1, 1], &[0.25_f32])),
        ("c".into(), tensor(&[1, 1, 1], &[1_f32])),
    ];
    let results = |model: Model| {
        run(
            &model.compile(Cpu::default(), &Options::new()).unwrap(),
            &inputs,
        )
        .unwrap()
    };
    assert_close(
        &results(quantized.unwrap()),
        &results(lstm("2")),
        1e-6,
        "in 8 bits",
    );
}

#[test]
fn few_steps_take_no_loop() {
    let has_loop = |model: Model| {
        model
            .graph()
            .nodes()
            .iter()
            .any(|node| matches!(node.op(), Op::Loop(_)))
    };
    assert!(!has_loop(lstm("1")));
    assert!(!has_loop(lstm("6")));
    assert!(has_loop(lstm("100")));
    assert!(has_loop(lstm("n")));
}

#[test]
fn a_length_past_the_sequence_fails_the_run() {
    let model = cases::model("recurrent/gru_both_ways");
    let compiled = model
        .compile(Cpu::default(), &Options::new().max("steps", 4))
        .unwrap();
    for lengths in [[3, 1], [1, -1]] {
        let inputs = vec![
            ("x".into(), tensor(&[2, 2, 1], &[0_f32; 4])),
            ("lengths".into(), tensor::<i32>(&[2], &lengths)),
        ];
        let error = run(&compiled, &inputs).unwrap_err().to_string();
        assert!(error.contains("sequence lengths out of range"), "{error}");
    }
}

#[test]
fn a_chunk_that_does_not_suit_the_rate_fails_only_that_run() {
    let model = cases::model("recurrent/voice_detector");
    let compiled = model
        .compile(Cpu::default(), &Options::new().dim("samples", 4))
        .unwrap();
    let at = |rate: i64| {
        let inputs = vec![
            ("audio".into(), tensor(&[1, 1, 4], &[1_f32; 4])),
            ("rate".into(), tensor(&[], &[rate])),
            ("h".into(), tensor(&[1, 1, 1], &[0_f32])),
            ("c".into(), tensor(&[1, 1, 1], &[0_f32])),
        ];
        run(&compiled, &inputs)
    };
    assert!(at(16_000).is_ok());
    let error = at(8_000).unwrap_err().to_string();
    assert!(
        error.contains("LSTM: its input must have three axes"),
        "{error}"
    );
}
