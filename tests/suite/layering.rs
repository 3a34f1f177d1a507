//! Each crate depends only on those that `docs/architecture.md` allows it.

use std::path::Path;

#[test]
fn crates_keep_to_their_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let map = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    for folder in std::fs::read_dir(root.join("crates")).unwrap() {
        let manifest = std::fs::read_to_string(folder.unwrap().path().join("Cargo.toml")).unwrap();
        let name = manifest.split('"').nth(1).unwrap();
        let row = map
            .lines()
            .find(|line| line.starts_with(&format!("| `{name}` |")))
            .unwrap_or_else(|| panic!("{name} has no row"));
        let allowed: Vec<_> = row
            .split('|')
            .nth(3)
            .unwrap()
            .split(',')
            .map(str::trim)
            .collect();
        let section = manifest
            .split("[dependencies]")
            .nth(1)
            .unwrap()
            .split("\n[")
            .next()
            .unwrap();
        let keys = section
            .lines()
            .filter_map(|line| line.split(['.', ' ']).next());
        for own in keys.filter_map(|key| {
            key.strip_prefix("tenure-")
                .or((key == "ctx-arena").then_some(key))
        }) {
            assert!(allowed.contains(&own), "{name} may not depend on {own}");
        }
    }
}
