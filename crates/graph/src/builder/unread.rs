//! Work that no output depends on.

use super::base::Builder;

impl Builder {
    /// Runs `build`, whose nodes are [unread](crate::Node::is_unread): they and their checks count only if a
    /// caller asks to keep such a value. If it fails, the graph is left without them.
    ///
    /// No output may depend on what it builds.
    pub fn unread<T, E>(&mut self, build: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let nodes = self.scope().region.nodes.len();
        // Later nodes must not rely on a check or a reading that may be dropped.
        let required = std::mem::take(&mut self.scope().required);
        let read = std::mem::take(&mut self.scope().read);
        let counts = std::mem::take(&mut self.scope().counts);
        let was_unread = std::mem::replace(&mut self.is_unread, true);

        let built = build(self);

        self.is_unread = was_unread;
        self.scope().required = required;
        self.scope().read = read;
        self.scope().counts = counts;
        if built.is_err() {
            self.scope().region.nodes.truncate(nodes);
        }
        built
    }
}
