use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use tenure_onnx::{ModelFile, load};

use crate::wire::{field, model_of_weight, number};
use crate::{assert_refused, weight};

/// A model whose weight is four bytes of external data.
fn model(entries: &[(&str, &str)]) -> Vec<u8> {
    let entries = entries
        .iter()
        .flat_map(|(key, value)| field(13, [field(1, key), field(2, value)].concat()));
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
    refuses(
        &[("location", "absent")],
        "tensor `w`: its data file `absent` is missing",
    );
    refuses(&[("location", "../secret")], "without `..`");
    refuses(&[("location", ".")], "not a regular file");
    refuses(
        &[("location", "data"), ("offset", "3")],
        "it has 6 bytes, but 4 are needed from offset 3",
    );
    refuses(
        &[("location", "data"), ("offset", "18446744073709551615")],
        "is truncated",
    );
    refuses(
        &[("location", "data"), ("offset", "-1")],
        "`-1`, is no byte count",
    );
    refuses(
        &[("location", "data"), ("length", "5")],
        "its data has length 5, but must have 4",
    );
    assert_refused(
        tenure_onnx::from_bytes(model(&[("location", "data")])),
        "loaded from a path",
    );
    assert_refused(
        load(Path::new("no such model.onnx")),
        "cannot read `no such model.onnx`",
    );
}

#[test]
fn an_absolute_path_is_refused() {
    let (root, path) = folder(&[]);
    fs::write(
        &path,
        model(&[("location", root.path().join("secret").to_str().unwrap())]),
    )
    .unwrap();
    assert_refused(load(path), "must be relative");
}

#[test]
fn a_pointer_in_place_of_the_data_is_named() {
    let (_root, path) = folder(&[("location", "data")]);
    fs::write(
        path.with_file_name("data"),
        "version https://git-lfs.github.com/spec/v1\n",
    )
    .unwrap();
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
    assert_refused(
        load(snapshot.join("model.onnx")),
        "leads out of the model's folder",
    );
}

#[test]
fn a_length_of_zero_is_that_of_the_tensor() {
    let (_root, path) = folder(&[("location", "data"), ("offset", "2"), ("length", "0")]);
    assert_eq!(weight(&load(path).unwrap()), b"cdef");
}

#[test]
fn a_model_names_its_files() {
    let (_root, path) = folder(&[("location", "data")]);
    let file = ModelFile::open(&path).unwrap();
    file.import(&[]).unwrap();
    assert_eq!(
        file.paths(),
        [
            path.clone(),
            path.with_file_name("data").canonicalize().unwrap()
        ]
    );
}

#[cfg(unix)]
mod hugging_face {
    use std::os::unix::fs::symlink;

    use super::*;

    const SNAPSHOT: &str = "models--a--b/snapshots/1/onnx";

    /// Puts a file in the snapshot as `name`: in the shared store under a hash of `digit`s, or else in the
    /// repository's own blobs.
    fn add(cache: &Path, name: &str, bytes: &[u8], digit: Option<&str>) {
        let blob = cache.join("models--a--b/blobs").join(name);
        for folder in [
            blob.parent().unwrap(),
            &cache.join(SNAPSHOT),
            &cache.join("blobs"),
        ] {
            fs::create_dir_all(folder).unwrap();
        }
        fs::write(cache.join("blobs/.huggingface-shared-blobs"), "1\n").unwrap();
        if let Some(digit) = digit {
            let stored = format!("blobs/{}/{}", digit.repeat(2), digit.repeat(64));
            fs::create_dir_all(cache.join(&stored).parent().unwrap()).unwrap();
            fs::write(cache.join(&stored), bytes).unwrap();
            symlink(format!("../../{stored}"), &blob).unwrap();
        } else {
            fs::write(&blob, bytes).unwrap();
        }
        symlink(
            format!("../../../blobs/{name}"),
            cache.join(SNAPSHOT).join(name),
        )
        .unwrap();
    }

    #[test]
    fn data_is_found_wherever_the_cache_keeps_it_and_the_model() {
        for model_place in [None, Some("a")] {
            for data_place in [None, Some("b")] {
                let cache = tempdir().unwrap();
                add(
                    cache.path(),
                    "model.onnx",
                    &model(&[("location", "data")]),
                    model_place,
                );
                add(cache.path(), "data", b"abcd", data_place);
                let path = cache.path().join(SNAPSHOT).join("model.onnx");
                assert_eq!(weight(&load(&path).unwrap()), b"abcd");

                let elsewhere = tempdir().unwrap();
                symlink(&path, elsewhere.path().join("link.onnx")).unwrap();
                assert_eq!(
                    weight(&load(elsewhere.path().join("link.onnx")).unwrap()),
                    b"abcd"
                );
            }
        }
    }

    #[test]
    fn nothing_is_read_but_the_blobs_of_the_repository() {
        let root = tempdir().unwrap();
        let cache = root.path();
        add(
            cache,
            "model.onnx",
            &model(&[("location", "data")]),
            Some("a"),
        );
        add(cache, "data", b"abcd", Some("b"));
        let path = cache.join(SNAPSHOT).join("model.onnx");
        let relink = |link: &Path, target: &Path| {
            fs::remove_file(link).unwrap();
            symlink(target, link).unwrap();
        };
        let blob = cache.join("models--a--b/blobs/data");
        let stored = blob.canonicalize().unwrap();

        fs::write(cache.join("token"), b"1234").unwrap();
        relink(&blob, &cache.join("token"));
        assert_refused(load(&path), "leads out of the model's folder");

        relink(&blob, &stored);
        fs::remove_file(cache.join("blobs/.huggingface-shared-blobs")).unwrap();
        assert_refused(load(&path), "leads out of the model's folder");

        fs::write(cache.join("blobs/.huggingface-shared-blobs"), "1\n").unwrap();
        relink(&path.with_file_name("data"), &stored);
        assert_refused(load(&path), "leads out of the model's folder");

        // Another repository's file, which the store happens to keep beside the model.
        let neighbour = format!("aa{}", "c".repeat(62));
        fs::write(cache.join("blobs/aa").join(&neighbour), b"1234").unwrap();
        fs::write(&path, model(&[("location", &neighbour)])).unwrap();
        assert_refused(load(&path), "is missing");
    }
}
