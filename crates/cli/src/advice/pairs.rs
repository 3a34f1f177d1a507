//! Finds the outputs that a caller would feed back as inputs.

use std::collections::{BTreeMap, HashSet};

use tenure_runtime::graph::{Graph, Value};
use tenure_runtime::rewrite::starred;

/// Past this many inputs times outputs, none are sought.
const MAX_PAIRS: usize = 1 << 18;

/// Values for `--state`, for the inputs and outputs that `planned` still has, and that look like a cache.
///
/// Such a pair has floats of one rank, and names that end alike, as `past.0.key` and `present.0.key` do. One pattern
/// stands for all whose names start in the same way.
pub(super) fn caches(model: &Graph, planned: &Graph) -> Vec<(String, String)> {
    if model.inputs().len().saturating_mul(model.outputs().len()) > MAX_PAIRS {
        return Vec::new();
    }
    let mut groups: BTreeMap<(&str, &str), Vec<(&str, &str)>> = BTreeMap::new();
    let mut paired = HashSet::new();
    for input in model
        .inputs()
        .filter(|input| planned.find_input(input.name()).is_some())
    {
        let outputs = model
            .outputs()
            .iter()
            .filter(|output| could_follow(input, model.value(output.value)));
        let shared = outputs.map(|output| (shared_end(input.name(), &output.name), &*output.name));
        if let Some((length @ 1.., output)) = shared.max_by_key(|&(length, _)| length)
            && paired.insert(output)
        {
            let starts = (
                &input.name()[..input.name().len() - length],
                &output[..output.len() - length],
            );
            groups
                .entry(starts)
                .or_default()
                .push((input.name(), output));
        }
    }

    let mut states = Vec::new();
    for ((input_start, output_start), pairs) in groups {
        let pattern = format!("{input_start}*");
        let matches = model
            .inputs()
            .filter(|input| starred(&pattern, input.name()).is_some());
        if pairs.len() > 1 && matches.count() == pairs.len() {
            states.push((pattern, format!("{output_start}*")));
        } else {
            states.extend(
                pairs
                    .into_iter()
                    .map(|(input, output)| (input.into(), output.into())),
            );
        }
    }
    // The option is split at its first `=`.
    states.retain(|(input, _)| !input.contains('='));
    states
}

/// Whether `output` has the type of `input`, with at least one length of its own making.
fn could_follow(input: Value<'_>, output: Value<'_>) -> bool {
    let mut axes = input.shape().into_iter().zip(output.shape());
    let is_alike = input.dtype().is_float()
        && input.dtype() == output.dtype()
        && input.rank() == output.rank();
    is_alike && axes.any(|(before, after)| before != after && before.as_const().is_none())
}

/// How many bytes two names end with alike, in whole words.
fn shared_end(a: &str, b: &str) -> usize {
    let is_separator = |c: char| !c.is_alphanumeric();
    let words = a.rsplit(is_separator).zip(b.rsplit(is_separator));
    let length: usize = words
        .take_while(|(a, b)| a == b)
        .map(|(word, _)| word.len() + 1)
        .sum();
    let length = length.saturating_sub(1).min(a.len());
    match a.get(a.len() - length..) {
        Some(end) if b.ends_with(end) => length,
        _ => 0,
    }
}
