//! What the replay saw, for rules 5 and 6 to judge. Nothing here refuses a plan.

use super::memory::{Labels, Place};
use crate::Plan;

/// An index into [`History::tenants`].
pub(super) type TenantId = usize;

/// One write, and all that follows from it until its bytes are taken.
pub(super) struct Tenant {
    pub name: String,
    pub place: Place,
    /// The command that wrote it, unless it was there from the start.
    pub writer: Option<usize>,
    /// Every command that touches it, in order.
    pub touchers: Vec<usize>,
    /// The later tenants that took some of its bytes by reuse.
    pub heirs: Vec<TenantId>,
    /// The first that took any, by reuse or not. Until then it is intact.
    pub evicted_by: Option<TenantId>,
}

impl Tenant {
    /// The command that wrote it. What was there from the start counts as written by the first.
    pub fn written_at(&self) -> usize {
        self.writer.unwrap_or(0)
    }
}

/// A reuse that comes too soon: `heir` took bytes of `old` while command `toucher` may need them.
pub(super) struct Breach<'a> {
    pub old: &'a Tenant,
    pub heir: &'a Tenant,
    pub toucher: usize,
}

pub(super) struct History {
    /// In the order of their writes.
    pub tenants: Vec<Tenant>,
    /// By command: the tenants that it reads.
    pub reads: Vec<Vec<TenantId>>,
    /// By buffer: the last command that needs it.
    pub last_uses: Vec<Option<usize>>,
    /// By command: the earlier ones that it must follow wherever the bytes lie, apart from fences.
    depends_on: Vec<Vec<usize>>,
    /// The tenant that each byte holds now.
    occupants: Labels,
}

impl History {
    pub fn new(plan: &Plan) -> Self {
        Self {
            tenants: Vec::new(),
            reads: vec![Vec::new(); plan.commands.len()],
            last_uses: vec![None; plan.buffers.len()],
            depends_on: vec![Vec::new(); plan.commands.len()],
            occupants: Labels::default(),
        }
    }

    /// Records that command `at` reads a tenant, and so depends on its writer.
    pub fn record_read(&mut self, id: TenantId, at: usize) {
        let tenant = &mut self.tenants[id];
        if tenant.touchers.last() != Some(&at) {
            tenant.touchers.push(at);
        }
        if let Some(writer) = tenant.writer
            && writer < at
        {
            self.depends_on[at].push(writer);
        }
        self.reads[at].push(id);
    }

    /// Records a write, which evicts every tenant that it overlaps.
    ///
    /// The graph itself says to write over the tenant that the write `updates`, so that is no reuse:
    /// it makes the writer depend on all that touched the old.
    pub fn record_write(
        &mut self,
        name: String,
        place: Place,
        writer: Option<usize>,
        updates: Option<TenantId>,
    ) -> TenantId {
        let id = self.tenants.len();
        let tenant = Tenant {
            name,
            place,
            writer,
            touchers: writer.into_iter().collect(),
            heirs: Vec::new(),
            evicted_by: None,
        };
        let at = tenant.written_at();

        for span in self.occupants.cover(&tenant.place, id) {
            let old = &mut self.tenants[span.label];
            old.evicted_by.get_or_insert(id);
            if updates == Some(span.label) {
                let earlier = old.touchers.iter().filter(|&&toucher| toucher < at);
                self.depends_on[at].extend(earlier);
            } else {
                old.heirs.push(id);
            }
        }
        self.tenants.push(tenant);
        id
    }

    pub fn heirs<'a>(&'a self, old: &'a Tenant) -> impl Iterator<Item = &'a Tenant> {
        old.heirs.iter().map(|&id| &self.tenants[id])
    }
}

/// The order that the commands would need even if no bytes were shared.
pub(super) struct Dependencies {
    /// By command: the earlier ones that it must follow, fences included.
    pub parents: Vec<Vec<usize>>,
    /// By command: the first command of its wave, with no more barriers than `parents` force.
    pub floor_wave_starts: Vec<usize>,
}

impl Dependencies {
    pub fn new(plan: &Plan, history: &History) -> Self {
        let mut parents = history.depends_on.clone();
        let mut last_fence = None;
        for (at, command) in plan.commands.iter().enumerate() {
            if command.action.is_fence() {
                // What came before the last fence is an ancestor through that fence.
                parents[at] = (last_fence.unwrap_or(0)..at).collect();
                last_fence = Some(at);
            } else if let Some(fence) = last_fence {
                parents[at].push(fence);
            }
        }

        let mut floor_wave_starts = Vec::with_capacity(parents.len());
        let mut wave_start = 0;
        for (at, earlier) in parents.iter().enumerate() {
            if earlier.iter().any(|&parent| parent >= wave_start) {
                wave_start = at;
            }
            floor_wave_starts.push(wave_start);
        }
        Self {
            parents,
            floor_wave_starts,
        }
    }
}
