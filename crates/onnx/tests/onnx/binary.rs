use tenure_graph::Constant;
use tenure_onnx::from_bytes;

use crate::wire::{field, model, model_of_weight, number, tensor, varint};
use crate::{assert_refused, types, weight};

const FLOAT: i64 = 1;

#[test]
fn raw_weights_are_not_copied() {
    let bytes = model_of_weight(FLOAT, &[256], &field(9, [7; 1024]));
    let file = bytes.as_ptr_range();
    let graph = from_bytes(bytes).unwrap();
    assert_eq!(weight(&graph), [7; 1024]);
    assert!(file.contains(&weight(&graph).as_ptr()));
}

#[test]
fn listed_elements_are_narrowed_to_their_type() {
    let listed = |element_type, tag, first, second| {
        let graph = from_bytes(model_of_weight(
            element_type,
            &[2],
            &[number(tag, first), number(tag, second)].concat(),
        ));
        graph
            .map(|graph| (types(&graph), weight(&graph).to_vec()))
            .unwrap()
    };
    assert_eq!(listed(3, 5, -1, 7), ("i8[2]".into(), vec![255, 7]));
    assert_eq!(
        listed(10, 5, 0x3c00, 0xc000),
        ("f16[2]".into(), vec![0, 0x3c, 0, 0xc0])
    );
    assert_eq!(
        listed(12, 11, 1, 1 << 31),
        ("u32[2]".into(), vec![1, 0, 0, 0, 0, 0, 0, 0x80])
    );
}

#[test]
fn a_weight_must_match_its_shape_and_type() {
    let refuses = |element_type, shape: &[i64], expected| {
        assert_refused(
            from_bytes(model_of_weight(element_type, shape, &field(9, [2; 4]))),
            expected,
        );
    };
    refuses(
        FLOAT,
        &[2],
        "tensor `w` of type f32[2]: its data has length 4, but must have 8",
    );
    refuses(FLOAT, &[-1, -1], "a dimension is negative");
    refuses(FLOAT, &[1 << 40, 1 << 40], "does not fit in 64 bits");
    refuses(FLOAT, &[1; 13], "it has 13 axes, and the limit is 12");
    refuses(8, &[4], "be of its type");
    refuses(9, &[4], "a bool must be 0 or 1, not 2");
    refuses(23, &[8], "the element type float4e2m1 is not supported");
    refuses(99, &[1], "there is no element type 99");
}

#[test]
fn long_lists_give_the_same_elements_from_any_position() {
    let numbers: Vec<i16> = (0..5000).map(|at: i32| (at * 7919) as i16).collect();
    let expected: &[u8] = bytemuck::cast_slice(&numbers);
    let packed = |numbers: &[i16]| {
        field(
            5,
            numbers
                .iter()
                .flat_map(|&it| varint(it as u64))
                .collect::<Vec<_>>(),
        )
    };
    let in_parts = [
        packed(&numbers[..3000]),
        number(5, numbers[3000].into()),
        packed(&numbers[3001..]),
    ]
    .concat();
    for list in [packed(&numbers), in_parts] {
        let graph = from_bytes(model_of_weight(5, &[5000], &list)).unwrap();
        let Some(Constant::Bytes(data)) = graph.results().next().unwrap().weight() else {
            panic!()
        };
        for range in [0..10_000, 1..2, 2047..2049, 3001..9999] {
            assert_eq!(
                data.slice(range.clone()).unwrap().to_vec().unwrap(),
                expected[range]
            );
        }
    }
    let floats = from_bytes(model_of_weight(FLOAT, &[2500], &field(4, expected))).unwrap();
    assert_eq!(weight(&floats), expected);
    assert_refused(
        from_bytes(model_of_weight(5, &[6000], &field(5, [0x80; 6000]))),
        "a number does not end",
    );
}

#[test]
fn the_last_initializer_of_a_name_counts() {
    let initializer = |byte| field(5, tensor("w", 2, &[2], &field(9, [byte; 2])));
    let graph = [initializer(1), initializer(2), field(12, field(1, "w"))].concat();
    assert_eq!(weight(&from_bytes(model(&graph)).unwrap()), [2, 2]);
}

#[test]
fn an_initializer_that_nothing_reads_may_be_of_any_kind() {
    const FLOAT4: i64 = 23;
    let external = |key, value| {
        [
            field(13, [field(1, key), field(2, value)].concat()),
            number(14, 1),
        ]
        .concat()
    };
    let unusable = [
        field(5, tensor("u", FLOAT4, &[2], &field(9, [0x21]))),
        field(5, tensor("u", FLOAT, &[2], &field(9, [0; 3]))),
        field(5, tensor("u", FLOAT, &[2], &external("location", "absent"))),
        field(5, tensor("u", FLOAT, &[2], &external("offset", "x"))),
        field(
            15,
            [
                field(1, tensor("u", FLOAT, &[1], &field(9, [0; 4]))),
                number(3, 2),
            ]
            .concat(),
        ),
    ];
    for unused in unusable {
        let weights = [field(5, tensor("w", 2, &[2], &field(9, [3, 4]))), unused].concat();
        let with_output =
            |name| from_bytes(model(&[&weights[..], &field(12, field(1, name))].concat()));
        assert_eq!(weight(&with_output("w").unwrap()), [3, 4]);
        assert_refused(with_output("u"), "tensor `u`");
    }
    crate::check(
        "g (float[2] x) => (y) <float4e2m1[2] u = {1, -2}> { y = Neg(x) }",
        "f32[2]",
    );
    crate::refuses(
        "g () => (u) <float4e2m1[2] u = {1, -2}> {}",
        "the element type float4e2m1 is not supported",
    );
}

#[test]
fn the_parts_of_a_graph_are_merged() {
    let initializer = field(5, tensor("w", 2, &[2], &field(9, [3, 4])));
    let bytes = [model(&initializer), field(7, field(12, field(1, "w")))].concat();
    assert_eq!(weight(&from_bytes(bytes).unwrap()), [3, 4]);
}

#[test]
fn every_truncation_is_refused() {
    let bytes = model_of_weight(FLOAT, &[2], &field(9, [0; 8]));
    for length in 1..bytes.len() {
        assert_refused(from_bytes(bytes[..length].to_vec()), "truncated");
    }
}

#[test]
fn other_files_are_named() {
    let files: [(&[u8], &str); 7] = [
        (b"", "an empty file"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 90387606\n",
            "a Git LFS pointer",
        ),
        (b"PK\x03\x04\x00\x00\x08\x08", "PyTorch"),
        (b"GGUF\x03\x00\x00\x00", "GGUF"),
        (b"\x1c\x00\x00\x00TFL3\x14\x00", "TensorFlow Lite"),
        (b"\x02\x01\0\0\0\0\0\0{\"a\":{}}", "safetensors"),
        (b"<ir_version: 10> g () => () {}", "`.onnxtxt`"),
    ];
    for (bytes, format) in files {
        assert_refused(from_bytes(bytes.to_vec()), format);
    }
}

#[test]
fn deep_subgraphs_do_not_exhaust_the_stack() {
    let nest = |graph: Vec<u8>, _| {
        field(
            1,
            [
                field(4, "If"),
                field(5, [number(20, 5), field(6, graph)].concat()),
            ]
            .concat(),
        )
    };
    assert_refused(
        from_bytes(model(&(0..2000).fold(Vec::new(), nest))),
        "more than 48 levels of nesting",
    );
}
