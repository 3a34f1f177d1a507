use crate::{check, import_at, refuses, types};

#[test]
fn the_table_is_sorted_for_its_binary_search() {
    assert!(tenure_onnx::operators().is_sorted_by(|a, b| a.name < b.name));
}

#[test]
fn shape_arithmetic_stays_symbolic() {
    check(
        "g (float[b, s, 12] x) => (y, z, steps) <int64[2] heads = {3, -1}, int64 one = {1}, float start = {0}, float unit = {1}> {
           lead = Shape<end = -1>(x)
           shape = Concat<axis = 0>(lead, heads)
           y = Reshape(x, shape)
           z = Flatten<axis = 2>(x)
           length = Gather(lead, one)
           limit = Cast<to = 1>(length)
           steps = Range(start, limit, unit)
         }",
        "f32[b, s, 3, 4] f32[b*s, 12] f32[s]",
    );
}

#[test]
fn operands_that_are_data_fix_only_the_rank() {
    for (node, rank) in [
        ("Unsqueeze(x, a)", 5),
        ("ReduceSum<keepdims = 0>(x, a)", 1),
        ("Reshape(x, a)", 2),
        ("Slice(x, a, a, a, a)", 3),
    ] {
        let graph = import_at(
            21,
            &format!("g (float[2, 3, 4] x, int64[2] a) => (y) {{ y = {node} }}"),
        )
        .unwrap();
        let shape = graph.results().next().unwrap().shape();
        assert!(
            shape.len() == rank && shape.iter().all(tenure_graph::Dim::is_run_time),
            "{node}: {shape:?}"
        );
    }
}

#[test]
fn older_opsets_give_axes_and_bounds_as_attributes() {
    let text = "g (float[4, 1, 6] x) => (a, b, c, d, e) {
      a = Slice<starts = [1], ends = [-2], axes = [2]>(x)
      b = Squeeze<axes = [1]>(x)
      c, rest = Split<split = [1, 3]>(x)
      d = Pad<pads = [1, 0, 0, 2, 0, -1], value = 2.0>(x)
      e, where = TopK<k = 2>(x)
    }";
    assert_eq!(
        types(&import_at(9, text).unwrap()),
        "f32[4, 1, 3] f32[4, 6] f32[1, 1, 6] f32[7, 1, 5] f32[4, 1, 2]"
    );
}

#[test]
fn images_keep_symbolic_sizes() {
    check(
        "g (float[1, 2, h, 10] x, float[2, 3, 4, 4] w) => (y, z) <float[4] scales = {1, 1, 2, 0.7}> {
           y = Resize<mode = \"linear\">(x, , scales)
           z = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)
         }",
        "f32[1, 2, 2*h, 7] f32[1, 3, 2*h, 20]",
    );
}

#[test]
fn wrong_shapes_and_axes_are_named() {
    let refuses = |node, list, expected| {
        refuses(
            &format!("g (float[2, 3] x) => (y) <int64[2] a = {{{list}}}> {{ y = {node} }}"),
            expected,
        );
    };
    refuses(
        "Reshape(x, a)",
        "4, -1",
        "to become [4, 1], its element count 6 must equal 4",
    );
    refuses(
        "Reshape(x, a)",
        "-1, -1",
        "the number of lengths that are -1",
    );
    refuses(
        "Squeeze(x, a)",
        "0, 1",
        "the length of a removed axis: 2 must equal 1",
    );
    refuses("Unsqueeze(x, a)", "0, -4", "the number of distinct axes");
    refuses("ReduceSum(x, a)", "0, 2", "rank 2 has no axis 2");
    refuses(
        "Expand(x, a)",
        "2, 4",
        "do not broadcast: 4 must be 1 or equal 3",
    );
    refuses("Slice(x, a, a, , a)", "0, 1", "a step is zero");
    refuses("Tile(x, a)", "1, -1", "a length is negative");
}

#[test]
fn lengths_that_are_computed_in_floating_point_stay_known() {
    let shape_after = |nodes: &str| {
        let text = format!(
            "g (float[h, 49] x) => (y) <float half = {{0.5}}, float three = {{3}}, float most = {{0.7}}> {{
               shape = Shape(x)  lengths = Cast<to = 1>(shape)  h, w = Split<num_outputs = 2>(lengths)
               {nodes}
               whole = Cast<to = 7>(real)  y = ConstantOfShape(whole)
             }}"
        );
        import_at(21, &text)
            .unwrap()
            .results()
            .next()
            .unwrap()
            .shape()
    };
    let at = |nodes, h| {
        shape_after(nodes)
            .iter()
            .map(|dim| dim.eval(&[h]).unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(at("real = Mul(lengths, half)", 9), [4, 24]);
    assert_eq!(
        at(
            "third = Div(h, three)  up = Ceil(third)  side = Pow(w, half)  real = Concat<axis = 0>(up, side)",
            10
        ),
        [4, 7]
    );
    // Here rounding decides the result, so only a run can.
    assert!(shape_after("real = Mul(h, most)")[0].is_run_time());
    assert!(shape_after("third = Div(h, three)  real = Mul(third, three)")[0].is_run_time());
}
