//! Lists in messages.

use std::fmt::Display;

/// The items, with a comma between each two.
pub(crate) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}
