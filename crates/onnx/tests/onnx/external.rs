use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use tenure_onnx::load;

use crate::assert_refused;
use crate::wire::{field, model_of_weight, number, weight};

/// A model whose weight is four bytes of external data.
fn model(entries: &[(&str, &str)]) -> Vec<u8> {
    let entries =
        entries.iter().flat_map(|(key, value)| field(13, [field(1, key), field(2, value)].concat()));
    model_of_weight(2, &[4], &entries.chain(number(14, 1)).collect::<Vec<u8>>())
}

/// A folder that holds `secret`, and in `model/` a model with these entries and `data`.
fn folder(entries: &[(&str, &str)]) -> (TempDir, PathBuf) {
    let root = tempdir().unwrap();
    fs::create_dir(root.path().join("model")).unwrap();
    fs::write(root.path().join("secret"), b"1234").unwrap();
    fs::write(root.path().join("model/data"), b"abcdef").unwrap();
    let path = root.path().join("model/model.onnx");
    fs::write(&path, model(entries)).unwrap();
    (root, path)
}

#[test]
fn data_is_read_beside_the_model_also_after_a_release() {
    let (_root, path) = folder(&[("location", "./data"), ("offset", "1")]);
    let graph = load(path).unwrap();
    if let Some(tenure_graph::Constant::Bytes(data)) = graph.results().next().unwrap().weight() {
        data.release();
    }
    assert_eq!(weight(&graph), b"bcde");
}

#[test]
fn what_is_wrong_with_the_data_is_named() {
    let refuses = |entries: &[_], expected| assert_refused(load(&folder(entries).1), expected);
    refuses(&[("location", "absent")], "tensor `w`: its data file `absent` is missing");
    refuses(&[("location", "../secret")], "without `..`");
    refuses(&[("location", ".")], "not a regular file");
    refuses(&[("location", "data"), ("offset", "3")], "it has 6 bytes, but 4 are needed from offset 3");
    refuses(&[("location", "data"), ("offset", "18446744073709551615")], "is truncated");
    refuses(&[("location", "data"), ("offset", "-1")], "`-1`, is no byte count");
    refuses(&[("location", "data"), ("length", "5")], "its data has length 5, but must have 4");
    assert_refused(tenure_onnx::from_bytes(model(&[("location", "data")])), "loaded from a path");
    assert_refused(load(Path::new("no such model.onnx")), "cannot read `no such model.onnx`");
}

#[test]
fn an_absolute_path_is_refused() {
    let (root, path) = folder(&[]);
    fs::write(&path, model(&[("location", root.path().join("secret").to_str().unwrap())])).unwrap();
    assert_refused(load(path), "must be relative");
}

#[test]
fn a_pointer_in_place_of_the_data_is_named() {
    let (_root, path) = folder(&[("location", "data")]);
    fs::write(path.with_file_name("data"), "version https://git-lfs.github.com/spec/v1\n").unwrap();
    assert_refused(load(path), "`data` is a Git LFS pointer");
}

#[cfg(unix)]
#[test]
fn links_lead_only_to_the_folder_that_the_model_resolves_to() {
    use std::os::unix::fs::symlink;
    let (root, _) = folder(&[("location", "weights")]);
    let snapshot = root.path().join("snapshot");
    fs::create_dir(&snapshot).unwrap();
    symlink("../model/model.onnx", snapshot.join("model.onnx")).unwrap();
    symlink("../model/data", snapshot.join("weights")).unwrap();
    assert_eq!(weight(&load(snapshot.join("model.onnx")).unwrap()), b"abcd");

    fs::remove_file(snapshot.join("weights")).unwrap();
    symlink("../secret", snapshot.join("weights")).unwrap();
    assert_refused(load(snapshot.join("model.onnx")), "leads out of the model's folder");
}
