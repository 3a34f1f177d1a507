//! Batches of commands, and the two buffers through which all bytes reach and leave the device in a run.
//!
//! `Queue::write_buffer` would be simpler, but it makes a staging buffer for each call.

use std::ops::Range;

use tenure_backend::Error;
use wgpu::{Buffer, BufferUsages, COPY_BUFFER_ALIGNMENT as WORD, CommandEncoder, MapMode};

use crate::device::{Device, failed};

/// A longer transfer goes in pieces.
const MAX_STAGING_BYTES: u64 = 64 << 20;

/// Leaves room for the counters of many iterations of a loop in one batch.
const MIN_STAGING_BYTES: u64 = 4 << 10;

/// Bytes to fetch: from a buffer, at any offset.
pub(crate) type Fetch<'a> = (&'a Buffer, u64, &'a mut [u8]);

/// Commands that have not been submitted yet.
#[derive(Debug)]
pub(crate) struct Batch {
    encoder: Option<CommandEncoder>,
    /// Counts the batches, from 1.
    pub number: u64,
    /// What the kernels' parameters will be for the whole batch.
    pub parameters: Vec<u8>,
    pub uniforms: Buffer,
    /// The parameters, then the uploads. It is mapped whenever the device is not running a batch.
    outbox: Buffer,
    sent: u64,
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
        let room = |sizes: &[u64]| {
            sizes
                .iter()
                .map(|size| (size + WORD).next_multiple_of(WORD))
                .sum::<u64>()
        };
        let outbox = (parameter_bytes + room(uploads).max(MIN_STAGING_BYTES))
            .min(most)
            .max(parameter_bytes + WORD);
        let inbox = room(downloads).max(WORD).min(most);
        Ok(Self {
            encoder: None,
            number: 1,
            parameters: vec![0; parameter_bytes as usize],
            uniforms: device.buffer(
                "parameters",
                parameter_bytes,
                BufferUsages::UNIFORM | BufferUsages::COPY_DST,
            )?,
            outbox: device.buffer(
                "outbox",
                outbox,
                BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            )?,
            sent: parameter_bytes,
            inbox: device.buffer(
                "inbox",
                inbox,
                BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            )?,
        })
    }

    pub fn encoder(&mut self, device: &Device) -> &mut CommandEncoder {
        self.encoder.get_or_insert_with(|| {
            let mut encoder = device.raw.create_command_encoder(&Default::default());
            // The outbox is read only on submission, so this copies parameters that are not set yet.
            if !self.parameters.is_empty() {
                encoder.copy_buffer_to_buffer(
                    &self.outbox,
                    0,
                    &self.uniforms,
                    0,
                    self.uniforms.size(),
                );
            }
            encoder
        })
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
            let piece;
            (piece, bytes) =
                bytes.split_at(bytes.len().min((self.outbox.size() - self.sent) as usize));
            self.stage(self.sent, piece)?;
            let (outbox, start, length) = (self.outbox.clone(), self.sent, padded(piece));
            self.encoder(device)
                .copy_buffer_to_buffer(&outbox, start, to, offset, length);
            (self.sent, offset) = (start + length, offset + length);
        }
        Ok(())
    }

    /// Runs the batch, and then fetches.
    pub fn fetch<'a>(
        &mut self,
        device: &Device,
        fetches: impl Iterator<Item = Fetch<'a>>,
    ) -> Result<(), Error> {
        let (mut awaited, mut used, inbox) = (Vec::new(), 0, self.inbox.clone());
        for (from, mut offset, mut to) in fetches {
            while !to.is_empty() {
                if used == inbox.size() {
                    self.receive(device, &mut awaited)?;
                    used = 0;
                }
                let (skipped, piece) = (offset % WORD, std::mem::take(&mut to));
                let (piece, rest) =
                    piece.split_at_mut(piece.len().min((inbox.size() - used - skipped) as usize));
                let length = (skipped + piece.len() as u64).next_multiple_of(WORD);
                self.encoder(device).copy_buffer_to_buffer(
                    from,
                    offset - skipped,
                    &inbox,
                    used,
                    length,
                );
                let start = (used + skipped) as usize;
                (used, offset, to) = (used + length, offset + piece.len() as u64, rest);
                awaited.push((start..start + piece.len(), piece));
            }
        }
        if awaited.is_empty() {
            self.submit(device)
        } else {
            self.receive(device, &mut awaited)
        }
    }

    /// Runs the batch, and waits for it.
    pub fn submit(&mut self, device: &Device) -> Result<(), Error> {
        self.complete(device, false)
    }

    fn receive(
        &mut self,
        device: &Device,
        awaited: &mut Vec<(Range<usize>, &mut [u8])>,
    ) -> Result<(), Error> {
        self.complete(device, true)?;
        let received = self.inbox.get_mapped_range(..).map_err(failed)?;
        awaited
            .drain(..)
            .for_each(|(range, to)| to.copy_from_slice(&received[range]));
        drop(received);
        self.inbox.unmap();
        Ok(())
    }

    fn complete(&mut self, device: &Device, receives: bool) -> Result<(), Error> {
        let Some(encoder) = self.encoder.take() else {
            return Ok(());
        };
        (self.number, self.sent) = (self.number + 1, self.parameters.len() as u64);
        self.stage(0, &self.parameters)?;
        self.outbox.unmap();
        let staging = [(&self.outbox, MapMode::Write), (&self.inbox, MapMode::Read)];
        device.complete(encoder.finish(), &staging[..1 + usize::from(receives)])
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

fn padded(bytes: &[u8]) -> u64 {
    (bytes.len() as u64).next_multiple_of(WORD)
}
