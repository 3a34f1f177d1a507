//! One call of a session, bound to its buffers for good.

use std::num::NonZeroU64;
use std::sync::Arc;

use tenure_backend::{Call, Error, Fault, MemoryRange};
use tenure_plan::Size;
use wgpu::{Buffer, BufferBinding, BufferUsages};

use crate::backend::GRAIN;
use crate::device::Device;
use crate::pipeline::Pipeline;
use crate::profile::ALIGNMENT;
use crate::shader::{
    Code, FAULT_BINDING, FIRST_TENSOR_BINDING, PARAMETERS_BINDING, Parameter, Placement, RESULT,
};
use crate::{Gpu, Memory};

/// What `fail` in `basics.wgsl` writes: the kind of fault, the two words of an index, and a length.
pub(crate) type FaultRecord = [u32; 4];

#[derive(Debug)]
pub(crate) struct Dispatch {
    pipeline: Arc<Pipeline>,
    bindings: wgpu::BindGroup,
    /// Where its parameters start among those of the session, in bytes.
    pub parameters: u64,
    /// Its own, since one that kernels shared would put a barrier between them.
    pub fault: Option<Buffer>,
    pub node: String,
}

/// The bytes that the parameters of `code` take among those of a session.
pub(crate) fn parameter_bytes(code: &Code) -> u64 {
    ((code.parameters.len() * size_of::<i32>()) as u64).next_multiple_of(ALIGNMENT)
}

impl Dispatch {
    /// `None` if the result never has elements. `parameters` is the session's buffer, and a place in it.
    pub fn new(
        device: &Device,
        call: &Call<'_, '_, Gpu>,
        parameters: (&Buffer, u64),
    ) -> Result<Option<Self>, Error> {
        let (kernel, node) = (call.kernel(), call.node());
        let Some((placement, regions)) = place(call) else {
            return Ok(None);
        };
        let tensors = regions
            .into_iter()
            .map(|region| bind(device, call, region))
            .collect::<Result<Vec<_>, _>>()?;
        let pipeline = kernel.pipeline(device, &placement, &node.op().name())?;
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let fault = kernel
            .code
            .can_fail
            .then(|| device.buffer("fault", size_of::<FaultRecord>() as u64, usage));
        let fault = fault.transpose()?;

        let (buffer, offset) = parameters;
        let uniform = NonZeroU64::new(parameter_bytes(&kernel.code)).map(|size| {
            (
                PARAMETERS_BINDING,
                BufferBinding {
                    buffer,
                    offset,
                    size: Some(size),
                },
            )
        });
        let record = fault
            .as_ref()
            .map(|fault| (FAULT_BINDING, fault.as_entire_buffer_binding()));
        let entries: Vec<_> = (uniform
            .into_iter()
            .chain(record)
            .chain((FIRST_TENSOR_BINDING..).zip(tensors)))
        .map(|(binding, range)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(range),
        })
        .collect();
        let descriptor = wgpu::BindGroupDescriptor {
            label: Some(node.name()),
            layout: &pipeline.layout,
            entries: &entries,
        };
        let bindings = device.raw.create_bind_group(&descriptor);
        Ok(Some(Self {
            pipeline,
            bindings,
            parameters: offset,
            fault,
            node: node.name().into(),
        }))
    }

    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>, [x, y, z]: [u32; 3]) {
        pass.set_pipeline(&self.pipeline.raw);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(x, y, z);
    }

    /// The error that its fault record tells of, if any.
    pub fn failure(&self, [kind, low, high, length]: FaultRecord) -> Option<Error> {
        let fault = match kind {
            0 => return None,
            1 => Fault::IndexOutOfRange {
                index: i64::from(high as i32) << 32 | i64::from(low),
                length: length as usize,
            },
            2 => Fault::DivisionByZero,
            _ => Fault::Other(
                "the driver cut a loop short, as llvmpipe does after 65,535 iterations".into(),
            ),
        };
        Some(Error::Kernel {
            node: self.node.clone(),
            fault,
        })
    }
}

/// Gives each region one binding, the result's first. WebGPU forbids two writable bindings that overlap.
fn place<'a>(call: &Call<'_, 'a, Gpu>) -> Option<(Placement, Vec<MemoryRange<'a, Memory>>)> {
    let code = &call.kernel().code;
    let result = call
        .results()
        .next()?
        .region
        .filter(|region| region.bytes > 0)?;
    let (mut bindings, mut regions) = (vec![None; code.slots.len()], vec![result]);
    bindings[RESULT] = Some(RESULT);
    for (operand, &slot) in call.operands().zip(&code.slot_of) {
        let Some(region) = operand.region.filter(|region| region.bytes > 0) else {
            continue;
        };
        let is_same = |other: &MemoryRange<'_, Memory>| {
            other.memory.buffer == region.memory.buffer && other.offset == region.offset
        };
        let binding = regions.iter().position(is_same).unwrap_or_else(|| {
            regions.push(region);
            regions.len() - 1
        });
        regions[binding].bytes = regions[binding].bytes.max(region.bytes);
        bindings[slot] = Some(binding);
    }
    let writable = regions
        .iter()
        .map(|region| region.memory.buffer == result.memory.buffer)
        .collect();
    Some((Placement { bindings, writable }, regions))
}

fn bind<'a>(
    device: &Device,
    call: &Call<'_, '_, Gpu>,
    region: MemoryRange<'a, Memory>,
) -> Result<BufferBinding<'a>, Error> {
    let MemoryRange {
        memory,
        offset,
        bytes,
    } = region;
    if !offset.is_multiple_of(ALIGNMENT) {
        return Err(Error::WrongPlan(format!(
            "wgpu needs buffers aligned to {ALIGNMENT} bytes"
        )));
    }
    if bytes > device.profile.binding_bytes {
        let reason = format!(
            "it binds {}, but the limit is {}",
            Size(bytes),
            Size(device.profile.binding_bytes)
        );
        return Err(Error::unsupported("wgpu", call.node(), reason));
    }
    Ok(BufferBinding {
        buffer: &memory.buffer,
        offset,
        size: NonZeroU64::new(bytes.next_multiple_of(GRAIN)),
    })
}

/// The value of one parameter in this run.
pub(crate) fn evaluate(
    call: &Call<'_, '_, Gpu>,
    parameter: &Parameter,
    symbols: &[i64],
) -> Result<i32, Error> {
    let (dim, value) = match parameter {
        Parameter::Whole(dim) => (
            dim,
            dim.eval(symbols).and_then(|value| value.try_into().ok()),
        ),
        Parameter::Word(dim, shift) => {
            (dim, dim.eval(symbols).map(|value| (value >> shift) as i32))
        }
    };
    value.ok_or_else(|| too_large(call, format!("{dim} does not fit the device's integers")))
}

/// The workgroups of a call in this run, folded into as many dimensions as the limit makes necessary.
pub(crate) fn grid(
    call: &Call<'_, '_, Gpu>,
    symbols: &[i64],
    limit: u32,
) -> Result<[u32; 3], Error> {
    let groups = evaluate(
        call,
        &Parameter::Whole(call.kernel().code.groups.clone()),
        symbols,
    )?
    .max(1) as u32;
    let rows = groups.div_ceil(limit);
    let layers = rows.div_ceil(limit);
    if layers > limit {
        return Err(too_large(
            call,
            format!("it needs {groups} workgroups, but the limit is {limit} a dimension"),
        ));
    }
    Ok([groups.div_ceil(rows), rows.div_ceil(layers), layers])
}

fn too_large(call: &Call<'_, '_, Gpu>, reason: String) -> Error {
    Error::Kernel {
        node: call.node().name().into(),
        fault: Fault::Other(reason),
    }
}
