//! Each crate depends only on those that `docs/architecture.md` allows it.

use std::fs;
use std::path::Path;

#[test]
fn crates_keep_to_their_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let map = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    for folder in fs::read_dir(root.join("crates")).unwrap() {
        let manifest = fs::read_to_string(folder.unwrap().path().join("Cargo.toml")).unwrap();
        let name = manifest.split('"').nth(1).unwrap();
        let allowed = allowed_dependencies(&map, name);
        for own in own_dependencies(&manifest) {
            assert!(allowed.contains(&own), "{name} may not depend on {own}");
        }
    }
}

/// The last column of the crate's row in the table.
fn allowed_dependencies<'a>(map: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!("| `{name}` |");
    let Some(row) = map.lines().find(|line| line.starts_with(&start)) else {
        panic!("{name} has no row");
    };
    let column = row.split('|').nth(3).unwrap();
    column.split(',').map(str::trim).collect()
}

/// The crates of this workspace under `[dependencies]`, named as the table does.
fn own_dependencies(manifest: &str) -> Vec<&str> {
    let (_, rest) = manifest.split_once("[dependencies]").unwrap();
    let section = rest.split("\n[").next().unwrap();
    let mut own = Vec::new();
    for line in section.lines() {
        let key = line.split(['.', ' ']).next().unwrap();
        if let Some(name) = key.strip_prefix("tenure-") {
            own.push(name);
        } else if key == "ctx-arena" {
            own.push(key);
        }
    }
    own
}
