//! Reads the fields of FlatBuffers tables, each after the verifier has passed it.
//!
//! One verifier sees every read, so a file whose tables all point to the same large vector soon passes its limit.

use std::ops::Range;

use bytemuck::Pod;
use flatbuffers::{SIZE_UOFFSET, Verifier, VerifierOptions, field_index_to_field_offset};

use crate::error::{Error, Result};

/// Each field that is read counts its table again, so an honest file seems up to this many times its size.
const APPARENT_GROWTH: usize = 64;

/// The position of a table.
#[derive(Clone, Copy, Debug)]
pub struct Table(usize);

pub struct Reader<'a> {
    bytes: &'a [u8],
    verifier: Verifier<'a, 'a>,
}

/// The verifier's limits for a file of `size` bytes.
pub fn limits(size: usize) -> VerifierOptions {
    VerifierOptions {
        max_tables: usize::MAX,
        max_apparent_size: size.saturating_mul(APPARENT_GROWTH),
        ..VerifierOptions::default()
    }
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], limits: &'a VerifierOptions) -> Self {
        Self {
            bytes,
            verifier: Verifier::new(limits, bytes),
        }
    }

    pub fn root(&mut self) -> Result<Table> {
        self.follow(0).map(Table)
    }

    /// A number, or `None` if it has its default.
    pub fn scalar<T: Pod>(&mut self, table: Table, field: u16) -> Result<Option<T>> {
        let Some(start) = self.field(table, field)? else {
            return Ok(None);
        };
        self.verifier.range_in_buffer(start, size_of::<T>())?;
        Ok(Some(bytemuck::pod_read_unaligned(
            &self.bytes[start..][..size_of::<T>()],
        )))
    }

    /// A number whose default is zero.
    pub fn number<T: Pod>(&mut self, table: Table, field: u16) -> Result<T> {
        Ok(self.scalar(table, field)?.unwrap_or(T::zeroed()))
    }

    pub fn table(&mut self, table: Table, field: u16) -> Result<Option<Table>> {
        match self.field(table, field)? {
            Some(position) => Ok(Some(Table(self.follow(position)?))),
            None => Ok(None),
        }
    }

    pub fn tables(&mut self, table: Table, field: u16) -> Result<Vec<Table>> {
        let offsets = self.vector(table, field, SIZE_UOFFSET)?;
        let positions = offsets.step_by(SIZE_UOFFSET);
        positions
            .map(|position| self.follow(position).map(Table))
            .collect()
    }

    pub fn numbers<T: Pod>(&mut self, table: Table, field: u16) -> Result<Vec<T>> {
        let range = self.vector(table, field, size_of::<T>())?;
        Ok(bytemuck::pod_collect_to_vec(&self.bytes[range]))
    }

    pub fn text(&mut self, table: Table, field: u16) -> Result<String> {
        let range = self.vector(table, field, 1)?;
        Ok(String::from_utf8_lossy(&self.bytes[range]).into_owned())
    }

    /// Where the elements of a vector lie, each of `width` bytes. One that is absent is empty.
    pub fn vector(&mut self, table: Table, field: u16, width: usize) -> Result<Range<usize>> {
        let Some(position) = self.field(table, field)? else {
            return Ok(0..0);
        };
        let header = self.follow(position)?;
        let size = (self.verifier.get_uoffset(header)? as usize).saturating_mul(width);
        let start = header + SIZE_UOFFSET;
        self.verifier.range_in_buffer(start, size)?;
        Ok(start..start + size)
    }

    fn field(&mut self, table: Table, field: u16) -> Result<Option<usize>> {
        let mut fields = self.verifier.visit_table(table.0)?;
        let position = fields.deref(field_index_to_field_offset(field))?;
        fields.finish();
        Ok(position)
    }

    fn follow(&mut self, position: usize) -> Result<usize> {
        let offset = self.verifier.get_uoffset(position)? as usize;
        let target = position.checked_add(offset);
        target.ok_or_else(|| Error::Damaged("an offset overflows".into()))
    }
}
