//! The back end as the planner sees it.

use tenure_graph::{Hazards, Limits, Node, Packing, Target};

use crate::kernels::{self, Tuning};
use crate::limits::ALIGNMENT;
use tenure_graph::{Costs, Op, WindowKind};

/// A wgpu device as far as plans depend on it. It needs no adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The largest buffer, and so the largest arena.
    pub buffer_bytes: u64,
    /// The largest binding, and so the largest tensor.
    pub binding_bytes: u64,
    /// What the offsets of buffers are multiples of: 256, or a larger power of two.
    pub alignment: u64,
}

impl Profile {
    /// That of a device with these limits, which are rounded down to the alignment.
    pub fn new(limits: &wgpu::Limits) -> Self {
        let buffer_bytes = limits.max_buffer_size / ALIGNMENT * ALIGNMENT;
        let binding_bytes = limits.max_storage_buffer_binding_size / ALIGNMENT * ALIGNMENT;
        Self {
            buffer_bytes,
            binding_bytes: binding_bytes.min(buffer_bytes),
            alignment: ALIGNMENT,
        }
    }
}

impl Default for Profile {
    /// wgpu's default limits, which every WebGPU device meets.
    fn default() -> Self {
        Self::new(&wgpu::Limits::default())
    }
}

impl Target for Profile {
    fn name(&self) -> &str {
        "wgpu"
    }

    fn alignment(&self) -> u64 {
        self.alignment
    }

    fn limits(&self) -> Limits {
        Limits {
            arena: Some(self.buffer_bytes),
            tensor: Some(self.binding_bytes),
        }
    }

    // wgpu tracks whole buffers, whatever ranges are bound.
    fn hazards(&self) -> Hazards {
        Hazards::ByArena
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        // The session carries out loads, through the staging buffer.
        if node.is_view() || node.op().is_control() || matches!(node.op(), Op::Load(_)) {
            return Ok(());
        }
        match kernels::generate(node, Tuning::Hardware) {
            Ok(_) => Ok(()),
            Err(refusal) => Err(refusal.to_string()),
        }
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        kernels::packing(node, operand)
    }

    // A copy goes through its result's view, whatever that is. Other kernels store whole vectors.
    fn writes_windows(&self, node: Node<'_>) -> WindowKind {
        match node.op() {
            Op::Duplicate(_) => WindowKind::Strided,
            _ => WindowKind::None,
        }
    }

    // These are for a modest GPU, on which one dispatch takes as long as millions of multiply-adds.
    fn costs(&self, _: Node<'_>) -> Option<Costs> {
        Some(Costs {
            launch: 10_000.0,
            multiply_add: 0.002,
            cached_byte: 0.01,
            uncached_byte: 0.01,
            cache_bytes: 0,
            weight_byte: 0.01,
            block_rows: 64.0,
            lanes: 16,
            least_scratch: None,
        })
    }

    fn most_slowdown(&self) -> f64 {
        5.0
    }
}
