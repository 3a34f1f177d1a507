//! Batches of commands, and the two buffers through which all bytes reach and leave the device in a run.
//!
//! `Queue::write_buffer` would be simpler, but it makes a staging buffer for each call.

use std::mem;

use tenure_backend::Error;
use wgpu::{Buffer, BufferUsages, COPY_BUFFER_ALIGNMENT as WORD, CommandEncoder, MapMode};

use crate::device::{Device, failed};

/// A longer transfer takes several batches.
const MAX_STAGING_BYTES: u64 = 64 << 20;

/// Leaves room for the counters of many iterations of a loop in one batch.
const MIN_STAGING_BYTES: u64 = 4 << 10;

/// Bytes to bring back from a buffer, at any offset.
pub(crate) struct Fetch<'a> {
    pub from: &'a Buffer,
    pub offset: u64,
    pub to: &'a mut [u8],
}

/// Bytes that will be in the inbox, from `start` on, once the batch has run.
struct Awaited<'a> {
    start: usize,
    to: &'a mut [u8],
}

/// Commands that have not been submitted yet.
#[derive(Debug)]
pub(crate) struct Batch {
    encoder: Option<CommandEncoder>,
    /// Counts the batches, from 1.
    pub number: u64,
    /// What the kernels' parameters will be for the whole batch.
    pub parameters: Vec<u8>,
    /// The device's copy of `parameters`, which kernels bind.
    pub uniforms: Buffer,
    /// The parameters, then the uploads. It is mapped whenever the device is not running a batch.
    outbox: Buffer,
    /// The bytes of the outbox that this batch has filled.
    sent: u64,
    /// The downloads. It is mapped only while they are copied out.
    inbox: Buffer,
}

impl Batch {
    /// With room for these parameters, and for tensors of these sizes to pass at once, as far as is sensible.
    pub fn new(
        device: &Device,
        parameter_bytes: u64,
        uploads: &[u64],
        downloads: &[u64],
    ) -> Result<Self, Error> {
        let most = MAX_STAGING_BYTES.min(device.profile.buffer_bytes);
        let outbox_bytes = (parameter_bytes + staged_bytes(uploads).max(MIN_STAGING_BYTES))
            .min(most)
            // Without a word to spare, an upload would make no progress.
            .max(parameter_bytes + WORD);
        let inbox_bytes = staged_bytes(downloads).max(WORD).min(most);

        let uniform = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let outgoing = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
        let incoming = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        Ok(Self {
            encoder: None,
            number: 1,
            parameters: vec![0; parameter_bytes as usize],
            uniforms: device.buffer("parameters", parameter_bytes, uniform)?,
            outbox: device.buffer("outbox", outbox_bytes, outgoing)?,
            sent: parameter_bytes,
            inbox: device.buffer("inbox", inbox_bytes, incoming)?,
        })
    }

    /// The encoder of this batch, which the first call starts.
    pub fn encoder(&mut self, device: &Device) -> &mut CommandEncoder {
        let encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => self.start(device),
        };
        self.encoder.insert(encoder)
    }

    fn start(&self, device: &Device) -> CommandEncoder {
        let mut encoder = device.raw.create_command_encoder(&Default::default());
        // The outbox is read only on submission, so this copies parameters that are not set yet.
        if !self.parameters.is_empty() {
            let bytes = self.uniforms.size();
            encoder.copy_buffer_to_buffer(&self.outbox, 0, &self.uniforms, 0, bytes);
        }
        encoder
    }

    /// Writes `bytes` at a multiple of four, and anything at all up to the next such multiple.
    pub fn send(
        &mut self,
        device: &Device,
        to: &Buffer,
        mut offset: u64,
        mut bytes: &[u8],
    ) -> Result<(), Error> {
        while !bytes.is_empty() {
            if self.sent == self.outbox.size() {
                self.submit(device)?;
            }
            let start = self.sent;
            let free = (self.outbox.size() - start) as usize;
            let (chunk, rest) = bytes.split_at(bytes.len().min(free));
            self.stage(start, chunk)?;

            let length = (chunk.len() as u64).next_multiple_of(WORD);
            let outbox = self.outbox.clone();
            self.encoder(device)
                .copy_buffer_to_buffer(&outbox, start, to, offset, length);
            self.sent += length;
            offset += length;
            bytes = rest;
        }
        Ok(())
    }

    /// Runs the batch, and then fetches.
    pub fn fetch<'a>(
        &mut self,
        device: &Device,
        fetches: impl IntoIterator<Item = Fetch<'a>>,
    ) -> Result<(), Error> {
        let inbox = self.inbox.clone();
        let mut awaited = Vec::new();
        let mut used = 0;
        for Fetch {
            from,
            mut offset,
            mut to,
        } in fetches
        {
            while !to.is_empty() {
                if used == inbox.size() {
                    self.receive(device, mem::take(&mut awaited))?;
                    used = 0;
                }
                // wgpu copies whole words, so the bytes before `offset` in its word come too.
                let skipped = offset % WORD;
                let free = (inbox.size() - used - skipped) as usize;
                let (chunk, rest) = to.split_at_mut(to.len().min(free));
                let length = (skipped + chunk.len() as u64).next_multiple_of(WORD);
                let encoder = self.encoder(device);
                encoder.copy_buffer_to_buffer(from, offset - skipped, &inbox, used, length);

                offset += chunk.len() as u64;
                awaited.push(Awaited {
                    start: (used + skipped) as usize,
                    to: chunk,
                });
                used += length;
                to = rest;
            }
        }
        self.receive(device, awaited)
    }

    /// Runs the batch, and waits for it.
    pub fn submit(&mut self, device: &Device) -> Result<(), Error> {
        self.receive(device, Vec::new())
    }

    /// Runs the batch, waits for it, and hands out what it has put in the inbox.
    fn receive(&mut self, device: &Device, awaited: Vec<Awaited<'_>>) -> Result<(), Error> {
        let Some(encoder) = self.encoder.take() else {
            return Ok(());
        };
        self.number += 1;
        self.sent = self.parameters.len() as u64;
        self.stage(0, &self.parameters)?;
        self.outbox.unmap();

        let outbox = (&self.outbox, MapMode::Write);
        if awaited.is_empty() {
            return device.complete(encoder.finish(), &[outbox]);
        }
        device.complete(encoder.finish(), &[outbox, (&self.inbox, MapMode::Read)])?;

        let received = self.inbox.get_mapped_range(..).map_err(failed)?;
        for Awaited { start, to } in awaited {
            to.copy_from_slice(&received[start..start + to.len()]);
        }
        drop(received);
        self.inbox.unmap();
        Ok(())
    }

    fn stage(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        if !bytes.is_empty() {
            let mut outbox = self.outbox.get_mapped_range_mut(..).map_err(failed)?;
            outbox
                .slice(offset as usize..offset as usize + bytes.len())
                .copy_from_slice(bytes);
        }
        Ok(())
    }
}

/// What transfers of these sizes take of a staging buffer, if each starts anywhere in a word.
fn staged_bytes(sizes: &[u64]) -> u64 {
    sizes
        .iter()
        .map(|size| (size + WORD).next_multiple_of(WORD))
        .sum()
}
