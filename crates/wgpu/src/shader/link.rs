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
    let items = files.into_iter().flat_map(items);
    items.map(|item| (item.name, item.text)).collect()
});

/// The words that come right before the name in a declaration. `workgroup` ends `var<workgroup>`.
const KEYWORDS: [&str; 5] = ["fn", "const", "alias", "struct", "workgroup"];

/// One declaration at the top level of a module.
pub struct Item<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

/// The declarations of a file. A blank line ends one, so none may contain a blank line.
pub fn items(file: &str) -> impl Iterator<Item = Item<'_>> {
    file.split("\n\n").filter_map(item)
}

/// `None` if `text` is only a comment.
fn item(text: &str) -> Option<Item<'_>> {
    let mut words = words(text);
    words.find(|word| KEYWORDS.contains(word))?;
    let name = words.next()?;
    Some(Item { name, text })
}

fn without_comment(line: &str) -> &str {
    let end = line.find("//").unwrap_or(line.len());
    line[..end].trim_end()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .flat_map(|line| without_comment(line).split(ends_word))
        .filter(|word| !word.is_empty())
}

fn ends_word(character: char) -> bool {
    !character.is_ascii_alphanumeric() && character != '_'
}

/// The items that `roots` need, from `own` or else the library. Leaving out the rest keeps
/// compiling quick.
pub fn reachable<'a>(roots: &'a [String], own: &'a HashMap<String, String>) -> Vec<Item<'a>> {
    // The edges are the words of an item. A graph of them would mean reading the whole library for
    // each kernel, where this reads only what is reached.
    let mut seen = HashSet::new();
    let mut pending: Vec<_> = roots.iter().map(String::as_str).collect();
    pending.retain(|&root| seen.insert(root));

    let mut found = Vec::new();
    while let Some(name) = pending.pop() {
        let text = match (own.get(name), LIBRARY.get(name)) {
            (Some(text), _) => text.as_str(),
            (None, Some(text)) => text,
            // A local, or a word of the language.
            (None, None) => continue,
        };
        for word in words(text) {
            if seen.insert(word) {
                pending.push(word);
            }
        }
        found.push(Item { name, text });
    }
    found
}

/// Writes `item`, with each `for (var i = 0; i < CONSTANT; i++)` unrolled.
///
/// An array stays in registers only if all its indices are constants, and the counter that wgpu adds to each
/// loop keeps drivers from unrolling it themselves.
pub fn unroll(item: &str, constants: &HashMap<&str, i64>, module: &mut String) {
    let mut lines: Vec<_> = item.lines().map(without_comment).collect();
    lines.retain(|line| !line.is_empty());
    write_lines(&lines, constants, module);
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn write_lines(mut lines: &[&str], constants: &HashMap<&str, i64>, module: &mut String) {
    while let Some((line, rest)) = lines.split_first() {
        lines = rest;
        let Some((counter, trips)) = counted_loop(line, constants) else {
            module.extend([line.trim_start(), "\n"]);
            continue;
        };
        // The body keeps its closing brace, which then ends the block of each trip.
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

/// The counter and the number of trips, if `line` opens a loop up to one of the `constants`.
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
