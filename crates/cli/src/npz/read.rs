//! Reads arrays as NumPy writes them: compressed or not, in either order of axes and of bytes.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use tenure_runtime::Tensor;
use tenure_runtime::graph::MAX_RANK;
use zip::ZipArchive;

use super::CHARACTER_BYTES;

/// Far more than the header of any array of plain elements takes.
const MAX_HEADER_BYTES: usize = 4096;
const ENDS_EARLY: &str = "its data ends early";

/// Every array of the file, with its name.
pub fn read(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let file = File::open(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).with_context(|| {
        format!(
            "`{}` is not an .npz file, as `numpy.savez` writes them",
            path.display()
        )
    })?;
    (0..archive.len())
        .map(|index| named_array(&mut archive, index))
        .collect::<Result<_>>()
        .with_context(|| format!("cannot read `{}`", path.display()))
}

fn named_array(
    archive: &mut ZipArchive<BufReader<File>>,
    index: usize,
) -> Result<(String, Tensor)> {
    let mut entry = archive.by_index(index)?;
    let name = entry.name()?;
    let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
    let size = entry.size();
    let tensor = array(&mut entry, size).with_context(|| format!("array `{name}`"))?;
    Ok((name, tensor))
}

fn array(entry: &mut impl Read, entry_bytes: u64) -> Result<Tensor> {
    let header = header(entry)?;
    let npyz::DType::Plain(code) = header.dtype() else {
        bail!("it holds records, and a tensor holds plain elements")
    };
    ensure!(
        !code.uses_pickled_array(),
        "it holds pickled Python objects; for strings, save it with `dtype=str`"
    );
    ensure!(
        header.shape().len() <= MAX_RANK,
        "it has more than {MAX_RANK} axes"
    );
    let shape: Vec<usize> = header
        .shape()
        .iter()
        .map(|&length| length.try_into())
        .collect::<Result<_, _>>()?;
    let width = code.num_bytes().context("its elements are too wide")?;
    let Some(count) = count_within(&shape, width, entry_bytes) else {
        bail!("its data is too short for its shape {shape:?}")
    };

    let array = Array {
        shape,
        count,
        width,
        order: header.order(),
        endianness: code.endianness(),
    };
    let mut data = BufReader::new(entry);
    let tensor = if matches!(code.type_char(), TypeChar::UnicodeStr | TypeChar::ByteStr) {
        array.read_strings(&mut data, code.type_char())?
    } else {
        let kind = format!("{}{width}", code.type_char().to_str());
        let (dtype, _) = super::CODES
            .iter()
            .find(|(_, known)| *known == kind)
            .with_context(|| format!("no tensor has NumPy's type `{code}`"))?;
        let mut tensor = Tensor::zeros(*dtype, &array.shape)?;
        tensor
            .edit_bytes(|bytes| array.read_plain(&mut data, bytes))
            .context(ENDS_EARLY)?;
        tensor
    };
    // Reading to the end is what makes the archive verify its checksum.
    ensure!(
        data.read(&mut [0])? == 0,
        "it has more data than its shape {:?} takes",
        array.shape
    );
    Ok(tensor)
}

/// The number of elements of `shape`, if that many of `width` fit in `bytes`. A header may claim any shape.
fn count_within(shape: &[usize], width: usize, bytes: u64) -> Option<usize> {
    let mut count = 1_usize;
    for &length in shape {
        count = count.checked_mul(length)?;
    }
    let needed = count.checked_mul(width.max(1))?;
    (needed as u64 <= bytes).then_some(count)
}

/// How the elements of an array are stored. Each is read straight to its place, so that none is held twice.
struct Array {
    shape: Vec<usize>,
    count: usize,
    /// The bytes of one element.
    width: usize,
    order: Order,
    endianness: Endianness,
}

impl Array {
    fn read_plain(&self, data: &mut impl Read, bytes: &mut [u8]) -> io::Result<()> {
        if self.order == Order::C {
            data.read_exact(bytes)?;
        } else {
            for stored in 0..self.count {
                data.read_exact(&mut bytes[self.row_major(stored) * self.width..][..self.width])?;
            }
        }
        if self.endianness == Endianness::Big {
            for element in bytes.chunks_mut(self.width) {
                element.reverse();
            }
        }
        Ok(())
    }

    fn read_strings(&self, data: &mut impl Read, kind: TypeChar) -> Result<Tensor> {
        // The header may claim any count, so the list grows only with the data that is there.
        let mut strings = Vec::new();
        for _ in 0..self.count {
            strings.push(self.read_string(data, kind)?);
        }
        if self.order == Order::Fortran {
            self.rearrange(&mut strings);
        }
        Ok(Tensor::from_strings(&self.shape, strings))
    }

    /// One string, without the zeros that pad it.
    fn read_string(&self, data: &mut impl Read, kind: TypeChar) -> Result<String> {
        const NOT_UNICODE: &str = "a string is not valid Unicode";
        let unit = if kind == TypeChar::UnicodeStr {
            CHARACTER_BYTES
        } else {
            1
        };
        let mut text = Vec::new();
        // Zeros count only once something follows them.
        let mut zeros = 0;
        for _ in 0..self.width / unit {
            let mut bytes = [0; CHARACTER_BYTES];
            data.read_exact(&mut bytes[..unit]).context(ENDS_EARLY)?;
            if self.endianness == Endianness::Big {
                bytes[..unit].reverse();
            }
            let code = u32::from_le_bytes(bytes);
            if code == 0 {
                zeros += 1;
                continue;
            }
            text.resize(text.len() + std::mem::take(&mut zeros), 0);
            if kind == TypeChar::UnicodeStr {
                let character = char::from_u32(code).context(NOT_UNICODE)?;
                text.extend_from_slice(character.encode_utf8(&mut bytes).as_bytes());
            } else {
                text.push(bytes[0]);
            }
        }
        text.shrink_to_fit();
        String::from_utf8(text).ok().context(NOT_UNICODE)
    }

    /// Moves strings from column-major to row-major order, one cycle of the permutation after another.
    fn rearrange(&self, strings: &mut [String]) {
        let mut is_placed = vec![false; strings.len()];
        for start in 0..strings.len() {
            let mut at = start;
            while !is_placed[start] {
                at = self.row_major(at);
                strings.swap(start, at);
                is_placed[at] = true;
            }
        }
    }

    /// The row-major index of the element with this column-major index.
    fn row_major(&self, stored: usize) -> usize {
        let mut rest = stored;
        let mut index = 0;
        for &length in &self.shape {
            index = index * length + rest % length;
            rest /= length;
        }
        index
    }
}

/// The parser allocates whatever length a header claims and backtracks over brackets, so both are checked first.
fn header(entry: &mut impl Read) -> Result<NpyHeader> {
    let mut start = [0; 12];
    let is_array = entry.read_exact(&mut start).is_ok() && start.starts_with(b"\x93NUMPY");
    ensure!(is_array, "it is not an .npy array");

    // The header's length takes two bytes in version 1, and four in later ones.
    let [.., version, _, a, b, c, d] = start;
    let end = if version == 1 {
        10 + u16::from_le_bytes([a, b]) as usize
    } else {
        12 + u32::from_le_bytes([a, b, c, d]) as usize
    };
    ensure!(
        (start.len()..=MAX_HEADER_BYTES).contains(&end),
        "its header is damaged"
    );
    let mut header = start.to_vec();
    header.resize(end, 0);
    entry
        .read_exact(&mut header[start.len()..])
        .context("its header ends early")?;
    let brackets = header[start.len()..]
        .iter()
        .filter(|byte| b"([{".contains(byte))
        .count();
    ensure!(brackets <= 2, "it holds records, or its header is damaged");
    Ok(NpyHeader::from_reader(&header[..])?)
}
