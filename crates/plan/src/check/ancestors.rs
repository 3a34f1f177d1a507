//! Rule 5a: every command that touches a tenant is an ancestor of each heir's writer.
//!
//! A table of all ancestors would take quadratic memory, and a graph search for each pair cubic
//! time. So the commands are cut into batches. For one batch at a time, a sweep finds which of its
//! commands are ancestors of each later command. The answer is exact, in linear memory.

use super::history::{Breach, History, Tenant};

const WORDS: usize = 8;
/// The commands in one batch.
const BATCH: usize = WORDS * 64;

/// Finds a toucher that is not an ancestor, given the `parents` of each command.
pub(super) fn first_breach<'a>(history: &'a History, parents: &[Vec<usize>]) -> Option<Breach<'a>> {
    for (batch, questions) in questions_by_batch(history, parents.len())
        .iter()
        .enumerate()
    {
        let base = batch * BATCH;

        // The sweep need go no further than the last writer that is asked about.
        let heirs = questions
            .iter()
            .flat_map(|question| history.heirs(question.old));
        let Some(last) = heirs.map(Tenant::written_at).max() else {
            continue;
        };
        let ancestors = sweep(&parents[..=last], base);

        for &Question { old, touchers } in questions {
            for heir in history.heirs(old) {
                // A writer that precedes the batch has no ancestors in it.
                let known = match heir.written_at().checked_sub(base) {
                    Some(index) => ancestors[index],
                    None => BatchSet::default(),
                };
                if let Some(index) = touchers.first_not_in(&known) {
                    let toucher = base + index;
                    return Some(Breach { old, heir, toucher });
                }
            }
        }
    }
    None
}

/// Asks whether `touchers`, those of `old` in one batch, are ancestors of all its heirs' writers.
#[derive(Clone)]
struct Question<'a> {
    old: &'a Tenant,
    touchers: BatchSet,
}

fn questions_by_batch(history: &History, commands: usize) -> Vec<Vec<Question<'_>>> {
    let mut questions = vec![Vec::new(); commands.div_ceil(BATCH)];
    for old in &history.tenants {
        if old.heirs.is_empty() {
            continue;
        }
        for in_batch in old.touchers.chunk_by(|a, b| a / BATCH == b / BATCH) {
            let mut touchers = BatchSet::default();
            for at in in_batch {
                touchers.insert(at % BATCH);
            }
            questions[in_batch[0] / BATCH].push(Question { old, touchers });
        }
    }
    questions
}

/// For each command from `base` on, its ancestors in the batch that starts there.
fn sweep(parents: &[Vec<usize>], base: usize) -> Vec<BatchSet> {
    let mut ancestors: Vec<BatchSet> = Vec::with_capacity(parents.len().saturating_sub(base));
    for (index, earlier) in parents.iter().skip(base).enumerate() {
        // A command counts as its own ancestor, which is what lets it run in place.
        let mut set = BatchSet::default();
        if index < BATCH {
            set.insert(index);
        }
        for &parent in earlier {
            if parent >= base {
                set.insert_all(&ancestors[parent - base]);
            }
        }
        ancestors.push(set);
    }
    ancestors
}

/// A set of the commands in one batch, by their index within it.
#[derive(Clone, Copy, Default)]
struct BatchSet([u64; WORDS]);

impl BatchSet {
    fn insert(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    fn insert_all(&mut self, other: &Self) {
        for word in 0..WORDS {
            self.0[word] |= other.0[word];
        }
    }

    fn first_not_in(&self, other: &Self) -> Option<usize> {
        for word in 0..WORDS {
            let missing = self.0[word] & !other.0[word];
            if missing != 0 {
                return Some(word * 64 + missing.trailing_zeros() as usize);
            }
        }
        None
    }
}
