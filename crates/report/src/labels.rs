//! Shortens names to the parts that tell them apart, and finds a name again from that.

use std::collections::{HashMap, HashSet};

use crate::escape::tail;

const GAP: char = '…';

/// A name has at most this many segments. The last takes all the rest.
const MAX_SEGMENTS: usize = 24;

/// In how many of the names that are shown together each segment occurs.
pub(crate) struct Labels<'n>(HashMap<&'n str, usize>);

impl<'n> Labels<'n> {
    pub fn new(names: impl IntoIterator<Item = &'n str>) -> Self {
        let mut counts = HashMap::new();
        for name in names.into_iter().collect::<HashSet<_>>() {
            for segment in segments(name).into_iter().collect::<HashSet<_>>() {
                *counts.entry(segment).or_default() += 1;
            }
        }
        Self(counts)
    }

    /// `name` in at most `width` characters.
    pub fn shorten(&self, name: &str, width: usize) -> String {
        let fits = |text: &str| text.chars().count() <= width;
        if fits(name) {
            return name.into();
        }
        let forms = self.shorter_forms(name);
        match forms.iter().find(|form| fits(form)) {
            Some(form) => form.clone(),
            None => tail(forms.last().map_or(name, String::as_str), width),
        }
    }

    /// Ever shorter forms of `name`. Each leaves out one more segment: the one that the most names have.
    pub fn shorter_forms(&self, name: &str) -> Vec<String> {
        let segments = segments(name);
        let mut order: Vec<usize> = (0..segments.len()).collect();
        order.sort_by_key(|&index| {
            // A numbered segment, such as a layer's, is what names that are otherwise alike differ in.
            let segment = segments[index];
            let count = self.0.get(segment).copied().unwrap_or(0);
            let is_numbered =
                segment.contains(|c: char| c.is_ascii_digit()) && !segment.starts_with("_output_");
            std::cmp::Reverse(if is_numbered { count.isqrt() } else { count })
        });
        order.pop();

        let mut is_kept = vec![true; segments.len()];
        let mut forms = Vec::new();
        for index in order {
            is_kept[index] = false;
            let mut form = String::new();
            for (segment, &is_kept) in segments.iter().zip(&is_kept) {
                if !is_kept && !form.ends_with(GAP) {
                    form.push(GAP);
                } else if is_kept && form.ends_with(GAP) {
                    form += segment.trim_start_matches(['/', ';']);
                } else if is_kept {
                    form += segment;
                }
            }
            forms.push(form);
        }
        forms
    }
}

/// The parts of a path, each with the separator before it. Exporters end a name with its place among a node's results.
fn segments(name: &str) -> Vec<&str> {
    let mut starts: Vec<usize> = name
        .match_indices(['/', ';'])
        .map(|(start, _)| start)
        .collect();
    starts.extend(name.rfind("_output_"));
    starts.push(0);
    starts.sort_unstable();
    starts.dedup();
    starts.truncate(MAX_SEGMENTS);
    starts.push(name.len());
    starts
        .windows(2)
        .map(|pair| &name[pair[0]..pair[1]])
        .collect()
}

/// Whether `label` is `name` with `…`, or three dots, for what it leaves out.
pub(crate) fn stands_for(label: &str, name: &str) -> bool {
    let label = label.replace("...", &GAP.to_string());
    let mut pieces = label.split(GAP);
    let (Some(first), Some(last)) = (pieces.next(), pieces.next_back()) else {
        return label == name;
    };
    let Some(mut rest) = name
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last))
    else {
        return false;
    };
    for piece in pieces {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_keeps_what_tells_a_name_from_the_others() {
        let mut names = Vec::new();
        for layer in 0..6 {
            for part in ["query", "key", "value"] {
                names.push(format!(
                    "/encoder/layer.{layer}/attention/{part}/MatMul_output_0"
                ));
            }
        }
        let labels = Labels::new(names.iter().map(String::as_str));
        assert_eq!(labels.shorten(&names[9], 16), "…layer.3…query…");
        for name in &names {
            for width in 1..60 {
                let label = labels.shorten(name, width);
                assert!(
                    label.chars().count() <= width && stands_for(&label, name),
                    "{label}"
                );
            }
            let label = labels.shorten(name, 16);
            assert_eq!(
                names
                    .iter()
                    .filter(|other| stands_for(&label, other))
                    .count(),
                1
            );
        }
    }
}
