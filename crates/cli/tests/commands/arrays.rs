//! Arrays are read as NumPy writes them, and damaged ones are refused.

use std::path::Path;

use super::Shell;

#[test]
fn arrays_are_read_as_numpy_writes_them() {
    // From `numpy.savez_compressed`, with `columns` in Fortran order and `big` big-endian.
    let arrays =
        tenure::npz::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/numpy.npz")).unwrap();
    let array = |name| {
        arrays
            .iter()
            .find(|(known, _)| known == name)
            .unwrap()
            .1
            .view()
    };
    assert_eq!(
        (array("columns").shape(), array("columns").slice().unwrap()),
        (&[2, 3, 2][..], &(0..12).collect::<Vec<i32>>()[..])
    );
    assert_eq!(
        (array("scalar").shape(), array("scalar").slice().unwrap()),
        (&[][..], &[true][..])
    );
    assert_eq!(array("big").slice::<f32>().unwrap(), [1.5, -2.0]);
    assert_eq!(array("words").as_strings().unwrap(), ["é", "two"]);
    assert_eq!(array("bytes").as_strings().unwrap(), ["a", "bc"]);
}

#[test]
fn strings_are_read_in_either_order_of_axes_and_bytes() {
    let shell = Shell::new();
    let stored = ["a\0\0", "d\0\0", "b\0b", "é\0\0", "\0\0\0", "fff"].concat();
    let data: Vec<u8> = stored
        .chars()
        .flat_map(|character| u32::from(character).to_be_bytes())
        .collect();
    shell.array(
        "words",
        "'descr': '>U3', 'fortran_order': True, 'shape': (2, 3)",
        &data,
    );
    let arrays = tenure::npz::read(&shell.path("in.npz")).unwrap();
    assert_eq!(
        arrays[0].1.view().as_strings().unwrap(),
        ["a", "b\0b", "", "d", "é", "fff"]
    );
}

#[test]
fn damaged_array_headers_are_refused() {
    let shell = Shell::new();
    let short = |text: &str| {
        [
            b"\x93NUMPY\x01\x00",
            &(text.len() as u16).to_le_bytes()[..],
            text.as_bytes(),
        ]
        .concat()
    };
    let huge = "{'descr': '<f4', 'fortran_order': False, 'shape': (1000000, 1000000)}";
    for array in [
        b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(),
        short(&"[".repeat(1500)),
        short(huge),
        b"text".into(),
    ] {
        let mut archive = zip::ZipWriter::new(std::fs::File::create(shell.path("in.npz")).unwrap());
        archive
            .start_file("count.npy", zip::write::SimpleFileOptions::default())
            .unwrap();
        std::io::Write::write_all(&mut archive, &array).unwrap();
        archive.finish().unwrap();
        shell
            .run("run @sizes/counter --inputs in.npz")
            .fails(1, "array `count`");
    }
}
