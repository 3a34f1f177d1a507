//! Records the waves of one session.

use tenure_backend::{Backend, Call, Download, Error, Wave, Wiring};

use crate::device::Device;
use crate::dispatch::{self, Dispatch, FaultRecord};
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::staging::{Batch, Fetch};

/// A batch ends after this many passes, so that a long loop takes bounded memory and can be cancelled.
const MAX_PASSES: usize = 1024;

/// The bind groups and staging buffers of one session.
#[derive(Debug)]
pub struct Queue {
    pub(crate) batch: Batch,
    /// By call. One whose result never has elements has none.
    dispatches: Vec<Option<Dispatch>>,
    /// By call: the number of the last batch that it was in.
    recorded: Vec<u64>,
    /// The calls that may have failed since the last `finish`, in the order of their first launch.
    suspects: Vec<usize>,
    /// By call: whether it is among those.
    is_suspect: Vec<bool>,
    /// Since the last `finish`.
    passes: usize,
}

impl Queue {
    pub(crate) fn new<B>(device: &Device, wiring: &Wiring<'_, B>) -> Result<Self, Error>
    where
        B: Backend<Memory = Memory, Kernel = Kernel>,
    {
        let mut count = 0;
        let mut parameter_bytes = 0;
        let mut downloads = wiring.downloads.to_vec();
        for call in wiring.calls.calls() {
            let code = &call.kernel().code;
            count = count.max(call.index() + 1);
            parameter_bytes += dispatch::parameter_bytes(code);
            if code.can_fail {
                downloads.push(size_of::<FaultRecord>() as u64);
            }
        }
        let batch = Batch::new(device, parameter_bytes, wiring.uploads, &downloads)?;

        let mut dispatches = Vec::new();
        dispatches.resize_with(count, || None);
        let mut offset = 0;
        for call in wiring.calls.calls() {
            dispatches[call.index()] = Dispatch::new(device, &call, &batch.uniforms, offset)?;
            offset += dispatch::parameter_bytes(&call.kernel().code);
        }

        Ok(Self {
            batch,
            dispatches,
            recorded: vec![0; count],
            suspects: Vec::new(),
            is_suspect: vec![false; count],
            passes: 0,
        })
    }

    /// Records a wave as a pass of its own. wgpu then merges all the barriers that it needs into one.
    pub(crate) fn launch<B>(&mut self, device: &Device, wave: &Wave<'_, B>) -> Result<(), Error>
    where
        B: Backend<Kernel = Kernel>,
    {
        self.passes += 1;
        if self.passes.is_multiple_of(MAX_PASSES) {
            self.batch.submit(device)?;
        }
        // This may submit the batch, which cannot be done once the pass has begun.
        for call in wave.calls() {
            self.set_parameters(device, &call, wave.symbols())?;
        }

        let number = self.batch.number;
        let encoder = self.batch.encoder(device);
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for call in wave.calls() {
            let index = call.index();
            let Some(dispatch) = &self.dispatches[index] else {
                continue;
            };
            let groups = &call.kernel().code.groups;
            let grid = dispatch.grid(groups, wave.symbols(), device.max_groups)?;
            dispatch.record(&mut pass, grid);

            self.recorded[index] = number;
            if dispatch.fault.is_some() && !self.is_suspect[index] {
                self.is_suspect[index] = true;
                self.suspects.push(index);
            }
        }
        Ok(())
    }

    /// Runs all that is recorded, and downloads. Fails with the fault of the earliest call that has one.
    pub(crate) fn finish(
        &mut self,
        device: &Device,
        downloads: &mut [Download<'_, Memory>],
    ) -> Result<(), Error> {
        self.passes = 0;
        let mut suspects = Vec::new();
        for call in self.suspects.drain(..) {
            self.is_suspect[call] = false;
            if let Some(dispatch) = &self.dispatches[call]
                && let Some(fault) = &dispatch.fault
            {
                suspects.push((dispatch, fault));
            }
        }

        let mut records = vec![FaultRecord::default(); suspects.len()];
        let faults = suspects.iter().zip(&mut records);
        let faults = faults.map(|(&(_, from), record)| Fetch {
            from,
            offset: 0,
            to: bytemuck::bytes_of_mut(record),
        });
        let outputs = downloads.iter_mut().map(|Download { from, to, .. }| Fetch {
            from: &from.memory.buffer,
            offset: from.offset,
            to,
        });
        self.batch.fetch(device, faults.chain(outputs))?;

        let mut results = suspects.iter().zip(records);
        let Some(error) = results.find_map(|((dispatch, _), record)| dispatch.failure(record))
        else {
            return Ok(());
        };
        // The session stays usable, so the next run must not find these records.
        for (_, fault) in suspects {
            self.batch.encoder(device).clear_buffer(fault, 0, None);
        }
        self.batch.submit(device)?;
        Err(error)
    }

    fn set_parameters<B>(
        &mut self,
        device: &Device,
        call: &Call<'_, '_, B>,
        symbols: &[i64],
    ) -> Result<(), Error>
    where
        B: Backend<Kernel = Kernel>,
    {
        let Some(dispatch) = &self.dispatches[call.index()] else {
            return Ok(());
        };
        let mut start = dispatch.parameter_offset as usize;
        for parameter in &call.kernel().code.parameters {
            let bytes = dispatch.evaluate(parameter, symbols)?.to_le_bytes();
            let end = start + bytes.len();
            // In a loop, an earlier iteration may still be waiting for the old value.
            let is_waiting = self.recorded[call.index()] == self.batch.number;
            if is_waiting && self.batch.parameters[start..end] != bytes {
                self.batch.submit(device)?;
            }
            self.batch.parameters[start..end].copy_from_slice(&bytes);
            start = end;
        }
        Ok(())
    }
}
