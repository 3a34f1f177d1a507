//! Records the waves of one session.

use tenure_backend::{Call, Download, Error, Wave, Wiring};

use crate::Gpu;
use crate::device::Device;
use crate::dispatch::{self, Dispatch, FaultRecord};
use crate::staging::Batch;

/// A batch ends after this many passes, so that a long loop takes bounded memory and can be cancelled.
const MAX_PASSES: usize = 1024;

/// The bind groups and staging buffers of one session.
#[derive(Debug)]
pub struct Queue {
    pub(crate) batch: Batch,
    /// By call.
    dispatches: Vec<Option<Dispatch>>,
    /// By call: the number of the last batch that it was in.
    recorded: Vec<u64>,
    /// The calls that may have failed since the last `finish`, in the order of their first launch.
    suspects: Vec<usize>,
    /// By call: whether it is among those.
    is_suspect: Vec<bool>,
    passes: usize,
}

impl Queue {
    pub(crate) fn new(device: &Device, wiring: &Wiring<'_, Gpu>) -> Result<Self, Error> {
        let codes = || wiring.calls.calls().map(|call| &call.kernel().code);
        let records = codes()
            .filter(|code| code.can_fail)
            .map(|_| size_of::<FaultRecord>() as u64);
        let downloads: Vec<_> = wiring.downloads.iter().copied().chain(records).collect();
        let batch = Batch::new(
            device,
            codes().map(dispatch::parameter_bytes).sum(),
            wiring.uploads,
            &downloads,
        )?;

        let count = wiring
            .calls
            .calls()
            .map(|call| call.index() + 1)
            .max()
            .unwrap_or(0);
        let (mut dispatches, mut offset): (Vec<_>, _) = ((0..count).map(|_| None).collect(), 0);
        for call in wiring.calls.calls() {
            dispatches[call.index()] = Dispatch::new(device, &call, (&batch.uniforms, offset))?;
            offset += dispatch::parameter_bytes(&call.kernel().code);
        }
        let (recorded, is_suspect) = (vec![0; count], vec![false; count]);
        Ok(Self {
            batch,
            dispatches,
            recorded,
            suspects: Vec::new(),
            is_suspect,
            passes: 0,
        })
    }

    /// Records a wave as a pass of its own. wgpu then merges all the barriers that it needs into one.
    pub(crate) fn launch(&mut self, device: &Device, wave: &Wave<'_, Gpu>) -> Result<(), Error> {
        self.passes += 1;
        if self.passes.is_multiple_of(MAX_PASSES) {
            self.batch.submit(device)?;
        }
        wave.calls()
            .try_for_each(|call| self.set_parameters(device, &call, wave.symbols()))?;
        let number = self.batch.number;
        let mut pass = self
            .batch
            .encoder(device)
            .begin_compute_pass(&Default::default());
        for call in wave.calls() {
            let Some(dispatch) = &self.dispatches[call.index()] else {
                continue;
            };
            dispatch.record(
                &mut pass,
                dispatch::grid(&call, wave.symbols(), device.max_groups)?,
            );
            self.recorded[call.index()] = number;
            if dispatch.fault.is_some()
                && !std::mem::replace(&mut self.is_suspect[call.index()], true)
            {
                self.suspects.push(call.index());
            }
        }
        Ok(())
    }

    pub(crate) fn finish(
        &mut self,
        device: &Device,
        downloads: &mut [Download<'_, crate::Memory>],
    ) -> Result<(), Error> {
        self.passes = 0;
        self.suspects
            .iter()
            .for_each(|&call| self.is_suspect[call] = false);
        let suspects: Vec<_> = self
            .suspects
            .drain(..)
            .filter_map(|call| self.dispatches[call].as_ref())
            .collect();
        let mut records = vec![FaultRecord::default(); suspects.len()];
        let faults = suspects
            .iter()
            .filter_map(|dispatch| dispatch.fault.as_ref());
        let fetches = faults
            .clone()
            .zip(&mut records)
            .map(|(fault, record)| (fault, 0, bytemuck::bytes_of_mut(record)));
        let outputs = downloads
            .iter_mut()
            .map(|Download { from, to, .. }| (&from.memory.buffer, from.offset, &mut **to));
        self.batch.fetch(device, fetches.chain(outputs))?;

        let mut failures = suspects
            .iter()
            .zip(records)
            .filter_map(|(dispatch, record)| dispatch.failure(record));
        let Some(first) = failures.next() else {
            return Ok(());
        };
        faults.for_each(|fault| self.batch.encoder(device).clear_buffer(fault, 0, None));
        self.batch.submit(device).and(Err(first))
    }

    fn set_parameters(
        &mut self,
        device: &Device,
        call: &Call<'_, '_, Gpu>,
        symbols: &[i64],
    ) -> Result<(), Error> {
        let Some(dispatch) = &self.dispatches[call.index()] else {
            return Ok(());
        };
        let places = (dispatch.parameters as usize..).step_by(size_of::<i32>());
        for (at, parameter) in places.zip(&call.kernel().code.parameters) {
            let bytes = dispatch::evaluate(call, parameter, symbols)?.to_le_bytes();
            let place = at..at + bytes.len();
            // In a loop, an earlier iteration may still be waiting for the old value.
            if self.batch.parameters[place.clone()] != bytes
                && self.recorded[call.index()] == self.batch.number
            {
                self.batch.submit(device)?;
            }
            self.batch.parameters[place].copy_from_slice(&bytes);
        }
        Ok(())
    }
}
