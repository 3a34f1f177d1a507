//! One call of a session, bound to its buffers for good.

use std::num::NonZeroU64;
use std::sync::Arc;

use tenure_backend::{Backend, Call, Error, Fault, MemoryRange};
use tenure_graph::{Dim, Node};
use wgpu::{BindGroupEntry, Buffer, BufferBinding};

use crate::device::Device;
use crate::kernel::Kernel;
use crate::limits::ALIGNMENT;
use crate::memory::{Memory, STORAGE, VECTOR_BYTES};
use crate::pipeline::Pipeline;
use crate::refusal::Refusal;
use crate::shader::{
    Code, FAULT_BINDING, FIRST_TENSOR_BINDING, PARAMETERS_BINDING, Parameter, Placement, RESULT,
};

/// What `fail` in `basics.wgsl` writes: the kind of fault, the two words of an index, and a length.
pub(crate) type FaultRecord = [u32; 4];

// The kinds of fault, as the WGSL numbers them. Any other is a loop that was cut short.
const NO_FAULT: u32 = 0;
const INDEX_OUT_OF_RANGE: u32 = 1;
const DIVISION_BY_ZERO: u32 = 2;

#[derive(Debug)]
pub(crate) struct Dispatch {
    pipeline: Arc<Pipeline>,
    bindings: wgpu::BindGroup,
    /// Where its parameters start among those of the session, in bytes.
    pub parameter_offset: u64,
    /// Its own, since one that kernels shared would put a barrier between them.
    pub fault: Option<Buffer>,
    node_name: String,
}

/// The bytes that the parameters of `code` take among those of a session.
pub(crate) fn parameter_bytes(code: &Code) -> u64 {
    ((code.parameters.len() * size_of::<i32>()) as u64).next_multiple_of(ALIGNMENT)
}

impl Dispatch {
    /// `None` if the result never has elements. `uniforms` holds the parameters of the whole session.
    pub fn new<B>(
        device: &Device,
        call: &Call<'_, '_, B>,
        uniforms: &Buffer,
        parameter_offset: u64,
    ) -> Result<Option<Self>, Error>
    where
        B: Backend<Memory = Memory, Kernel = Kernel>,
    {
        let kernel = call.kernel();
        let node = call.node();
        let Some((placement, ranges)) = place(call) else {
            return Ok(None);
        };

        let mut entries = Vec::new();
        if let Some(size) = NonZeroU64::new(parameter_bytes(&kernel.code)) {
            let parameters = BufferBinding {
                buffer: uniforms,
                offset: parameter_offset,
                size: Some(size),
            };
            entries.push(entry(PARAMETERS_BINDING, parameters));
        }
        for (binding, range) in (FIRST_TENSOR_BINDING..).zip(ranges) {
            entries.push(entry(binding, bind(device, node, range)?));
        }
        let mut fault = None;
        if kernel.code.can_fail {
            let buffer =
                fault.insert(device.buffer("fault", size_of::<FaultRecord>() as u64, STORAGE)?);
            entries.push(entry(FAULT_BINDING, buffer.as_entire_buffer_binding()));
        }

        let pipeline = kernel.pipeline(device, &placement, &node.op().name())?;
        let bindings = device.raw.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(node.name()),
            layout: &pipeline.layout,
            entries: &entries,
        });
        Ok(Some(Self {
            pipeline,
            bindings,
            parameter_offset,
            fault,
            node_name: node.name().into(),
        }))
    }

    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>, [x, y, z]: [u32; 3]) {
        pass.set_pipeline(&self.pipeline.raw);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(x, y, z);
    }

    /// The value of one parameter in this run.
    pub fn evaluate(&self, parameter: &Parameter, symbols: &[i64]) -> Result<i32, Error> {
        match parameter {
            Parameter::Whole(dim) => self.evaluate_whole(dim, symbols),
            Parameter::Word(dim, shift) => match dim.eval(symbols) {
                Some(value) => Ok((value >> shift) as i32),
                None => Err(self.overflow(dim)),
            },
        }
    }

    fn evaluate_whole(&self, dim: &Dim, symbols: &[i64]) -> Result<i32, Error> {
        match dim.eval(symbols).map(i32::try_from) {
            Some(Ok(value)) => Ok(value),
            _ => Err(self.overflow(dim)),
        }
    }

    /// The workgroups of this run, folded into as many dimensions as `limit` makes necessary.
    pub fn grid(&self, groups: &Dim, symbols: &[i64], limit: u32) -> Result<[u32; 3], Error> {
        let groups = self.evaluate_whole(groups, symbols)?.max(1) as u32;
        let rows = groups.div_ceil(limit);
        let layers = rows.div_ceil(limit);
        if layers > limit {
            let reason =
                format!("it needs {groups} workgroups, but the limit is {limit} a dimension");
            return Err(self.error(Fault::Other(reason)));
        }
        Ok([groups.div_ceil(rows), rows.div_ceil(layers), layers])
    }

    /// The error that its fault record tells of, if any.
    pub fn failure(&self, [kind, low, high, length]: FaultRecord) -> Option<Error> {
        let fault = match kind {
            NO_FAULT => return None,
            INDEX_OUT_OF_RANGE => Fault::IndexOutOfRange {
                index: i64::from(high as i32) << 32 | i64::from(low),
                length: length as usize,
            },
            DIVISION_BY_ZERO => Fault::DivisionByZero,
            _ => Fault::Other(
                "the driver cut a loop short, as llvmpipe does after 65,535 iterations".into(),
            ),
        };
        Some(self.error(fault))
    }

    fn overflow(&self, dim: &Dim) -> Error {
        let reason = format!("{dim} does not fit the device's integers");
        self.error(Fault::Other(reason))
    }

    fn error(&self, fault: Fault) -> Error {
        Error::Kernel {
            node: self.node_name.clone(),
            fault,
        }
    }
}

/// Gives each range one binding, the result's first. WebGPU forbids two writable bindings that overlap.
fn place<'a, B>(call: &Call<'_, 'a, B>) -> Option<(Placement, Vec<MemoryRange<'a, Memory>>)>
where
    B: Backend<Memory = Memory, Kernel = Kernel>,
{
    let code = &call.kernel().code;
    let result = with_bytes(call.results().next()?.region)?;
    let mut ranges = vec![result];
    let mut bindings = vec![None; code.slots.len()];
    bindings[RESULT] = Some(RESULT);

    for (operand, &slot) in call.operands().zip(&code.slot_of) {
        let Some(range) = with_bytes(operand.region) else {
            continue;
        };
        let same = ranges.iter().position(|other| {
            other.memory.buffer == range.memory.buffer && other.offset == range.offset
        });
        if let Some(binding) = same {
            ranges[binding].bytes = ranges[binding].bytes.max(range.bytes);
            bindings[slot] = Some(binding);
        } else {
            bindings[slot] = Some(ranges.len());
            ranges.push(range);
        }
    }

    // Within a dispatch, wgpu lets a buffer be either read-only or writable, whatever the ranges.
    let writable = ranges
        .iter()
        .map(|range| range.memory.buffer == result.memory.buffer)
        .collect();
    Some((Placement { bindings, writable }, ranges))
}

/// A binding cannot be empty.
fn with_bytes(range: Option<MemoryRange<'_, Memory>>) -> Option<MemoryRange<'_, Memory>> {
    range.filter(|range| range.bytes > 0)
}

fn bind<'a>(
    device: &Device,
    node: Node<'_>,
    range: MemoryRange<'a, Memory>,
) -> Result<BufferBinding<'a>, Error> {
    if !range.offset.is_multiple_of(ALIGNMENT) {
        let reason = format!("wgpu needs buffers aligned to {ALIGNMENT} bytes");
        return Err(Error::WrongPlan(reason));
    }
    let bytes = range.bytes;
    let limit = device.profile.binding_bytes;
    if bytes > limit {
        return Err(Refusal::BindingTooLarge { bytes, limit }.at(node));
    }
    Ok(BufferBinding {
        buffer: &range.memory.buffer,
        offset: range.offset,
        size: NonZeroU64::new(bytes.next_multiple_of(VECTOR_BYTES)),
    })
}

fn entry(binding: u32, range: BufferBinding<'_>) -> BindGroupEntry<'_> {
    BindGroupEntry {
        binding,
        resource: wgpu::BindingResource::Buffer(range),
    }
}
