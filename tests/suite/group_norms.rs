//! Group normalisation between convolutions.

use tenure_runtime::graph::Op;
use tenure_runtime::{Model, Options};
use tenure_tests::{assert_close, run, tensor};

use crate::instance_norms::{list, plain_and_fused, waves};
use crate::model;

/// Each makes `y` from `x`. The first is how PyTorch exports it.
const FORMS: [&str; 2] = [
    "r = Reshape(x, rows)  n = InstanceNormalization(r, by_group, by_group)  s = Shape(x)  y = Reshape(n, s)",
    "y = GroupNormalization<num_groups = GROUPS>(x, by_channel, by_channel)",
];

fn between_convolutions(form: &str, channels: usize, groups: usize) -> Model {
    let norm = form.replace("GROUPS", &groups.to_string());
    model(&format!(
        "g (float[b, 2, h, 7] input) => (out)
        <float[{channels}, 2, 1, 1] widen = {{{filters}}}, float[2, {channels}, 1, 1] narrow = {{{filters}}},
         float[{groups}] by_group = {{{by_group}}}, float[{channels}] by_channel = {{{by_channel}}},
         int64[3] rows = {{0, {groups}, -1}}> {{
            x = Conv(input, widen)  {norm}  t = Tanh(y)  out = Conv(t, narrow)
        }}",
        filters = list(waves(2 * channels)),
        by_group = list(waves(groups)),
        by_channel = list(waves(channels)),
    ))
}

#[test]
fn rewriting_changes_no_result_and_rearranges_no_image() {
    // Groups that fill a task, that leave a part of one over, and that are wider than one pass.
    for (channels, groups) in [(32, 8), (150, 50), (300, 2), (24, 1)] {
        for form in FORMS {
            let model = between_convolutions(form, channels, groups);
            let options = Options::new().max("b", 2).max("h", 12);
            let (plain, fused) = plain_and_fused(&model, options);

            let graph = &fused.plan().graph;
            assert!(
                graph
                    .nodes()
                    .iter()
                    .any(|node| matches!(node.op(), Op::NormalizeGroups(_))),
                "{form}"
            );

            for (batch, height) in [(1, 1), (2, 12)] {
                let input = tensor(&[batch, 2, height, 7], &waves(batch * 2 * height * 7));
                let inputs = vec![("input".into(), input)];
                let expected = run(&plain, &inputs).unwrap();
                assert_close(&run(&fused, &inputs).unwrap(), &expected, 1e-4, form);
            }
        }
    }
}
