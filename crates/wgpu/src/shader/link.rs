//! Joins WGSL items into one module.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

static LIBRARY: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let files = [
        include_str!("../wgsl/library/basics.wgsl"),
        include_str!("../wgsl/library/exact.wgsl"),
        include_str!("../wgsl/library/floats.wgsl"),
        include_str!("../wgsl/library/integers.wgsl"),
        include_str!("../wgsl/library/lanes.wgsl"),
        include_str!("../wgsl/library/means.wgsl"),
        include_str!("../wgsl/library/specials.wgsl"),
        include_str!("../wgsl/library/spreads.wgsl"),
    ];
    files.into_iter().flat_map(items).collect()
});

/// The declarations of a file, by name. A blank line ends one, so none may contain a blank line.
pub fn items(file: &str) -> impl Iterator<Item = (&str, &str)> {
    file.split("\n\n").filter_map(|item| {
        let mut words = words(item)
            .skip_while(|word| !["fn", "const", "alias", "struct", "workgroup"].contains(word));
        Some((words.nth(1)?, item))
    })
}

fn code(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(|line| {
        line.split_once("//")
            .map_or(line, |(code, _)| code)
            .trim_end()
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_gap = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    code(text)
        .flat_map(move |line| line.split(is_gap))
        .filter(|word| !word.is_empty())
}

/// The items that `roots` need, from `own` or else the library. Leaving out the rest keeps compiling quick.
pub fn reachable<'a>(
    roots: &'a [String],
    own: &'a HashMap<String, String>,
) -> Vec<(&'a str, &'a str)> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = roots
        .iter()
        .map(String::as_str)
        .filter(|&root| seen.insert(root))
        .collect();
    while let Some(name) = pending.pop() {
        if let Some(item) = own
            .get(name)
            .map(String::as_str)
            .or_else(|| LIBRARY.get(name).copied())
        {
            pending.extend(words(item).filter(|&word| seen.insert(word)));
            found.push((name, item));
        }
    }
    found
}

/// Writes `item`, with each `for (var i = 0; i < CONSTANT; i++)` unrolled.
///
/// An array stays in registers only if all its indices are constants, and the counter that wgpu adds to each
/// loop keeps drivers from unrolling it themselves.
pub fn unroll(item: &str, constants: &HashMap<&str, i64>, module: &mut String) {
    write_lines(
        &code(item)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>(),
        constants,
        module,
    );
}

fn write_lines(mut lines: &[&str], constants: &HashMap<&str, i64>, module: &mut String) {
    let indent = |line: &str| line.len() - line.trim_start().len();
    while let Some((line, rest)) = lines.split_first() {
        lines = rest;
        let Some((counter, trips)) = counted_loop(line, constants) else {
            module.extend([line.trim_start(), "\n"]);
            continue;
        };
        let end = rest
            .iter()
            .position(|other| indent(other) == indent(line))
            .expect("a loop is closed");
        for trip in 0..trips {
            *module += &format!("{{ const {counter} = {trip}i;\n");
            write_lines(&rest[..=end], constants, module);
        }
        lines = &rest[end + 1..];
    }
}

fn counted_loop<'a>(line: &'a str, constants: &HashMap<&str, i64>) -> Option<(&'a str, i64)> {
    let (counter, rest) = line
        .trim_start()
        .strip_prefix("for (var ")?
        .split_once(" = 0; ")?;
    let (limit, _) = rest
        .strip_prefix(counter)?
        .strip_prefix(" < ")?
        .split_once("; ")?;
    Some((counter, *constants.get(limit)?))
}
