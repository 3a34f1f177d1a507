//! Reads arrays as NumPy writes them: compressed or not, in either order of axes and of bytes.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use tenure_runtime::Tensor;
use tenure_runtime::graph::MAX_RANK;

/// Far more than the header of any array of plain elements takes.
const MAX_HEADER_BYTES: usize = 4096;

/// Every array of the file, with its name.
pub fn read(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let file = File::open(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    let mut archive = zip::ZipArchive::new(BufReader::new(file))
        .with_context(|| format!("`{}` is not an .npz file, as `numpy.savez` writes them", path.display()))?;
    let count = archive.len();
    let named = |index| {
        let mut entry = archive.by_index(index)?;
        let name = entry.name()?;
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let size = entry.size();
        let tensor = array(&mut entry, size).with_context(|| format!("array `{name}`"))?;
        Ok((name, tensor))
    };
    (0..count).map(named).collect::<Result<_>>().with_context(|| format!("cannot read `{}`", path.display()))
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
    ensure!(header.shape().len() <= MAX_RANK, "it has more than {MAX_RANK} axes");
    let shape: Vec<usize> =
        header.shape().iter().map(|&length| length.try_into()).collect::<Result<_, _>>()?;
    let width = code.num_bytes().context("its elements are too wide")?;
    let count = shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length));
    let count = count
        .filter(|&count| count.checked_mul(width.max(1)).is_some_and(|bytes| bytes as u64 <= entry_bytes));
    let count = count.with_context(|| format!("its data is too short for its shape {shape:?}"))?;

    let unit = if code.type_char() == TypeChar::UnicodeStr { 4 } else { width.max(1) };
    let mut fill = |bytes: &mut [u8]| {
        entry.read_exact(bytes).context("its data ends early")?;
        // Reading to the end is what makes the archive verify its checksum.
        ensure!(entry.read(&mut [0])? == 0, "it has more data than its shape {shape:?} takes");
        if code.endianness() == Endianness::Big {
            bytes.chunks_mut(unit).for_each(<[u8]>::reverse);
        }
        if header.order() == Order::Fortran {
            to_row_major(bytes, &shape, width);
        }
        Ok(())
    };
    if matches!(code.type_char(), TypeChar::UnicodeStr | TypeChar::ByteStr) {
        let mut bytes = Tensor::zeros(tenure_runtime::DType::U8, &[count * width])?;
        bytes.edit_bytes(fill)?;
        let bytes = bytes.view().as_bytes().unwrap_or_default();
        let strings = (0..count).map(|index| text(&bytes[index * width..][..width], code.type_char()));
        return Ok(Tensor::from_strings(&shape, strings.collect::<Result<_>>()?));
    }
    let kind = format!("{}{width}", code.type_char().to_str());
    let (dtype, _) = super::CODES
        .iter()
        .find(|(_, known)| *known == kind)
        .with_context(|| format!("no tensor has NumPy's type `{code}`"))?;
    let mut tensor = Tensor::zeros(*dtype, &shape)?;
    tensor.edit_bytes(&mut fill)?;
    Ok(tensor)
}

/// The parser allocates whatever length a header claims and backtracks over brackets, so both are checked first.
fn header(entry: &mut impl Read) -> Result<NpyHeader> {
    let mut start = [0; 12];
    entry
        .read_exact(&mut start)
        .ok()
        .filter(|()| start.starts_with(b"\x93NUMPY"))
        .context("it is not an .npy array")?;
    let [.., version, _, a, b, c, d] = start;
    let end = if version == 1 {
        10 + u16::from_le_bytes([a, b]) as usize
    } else {
        12 + u32::from_le_bytes([a, b, c, d]) as usize
    };
    ensure!((start.len()..=MAX_HEADER_BYTES).contains(&end), "its header is damaged");
    let mut header = start.to_vec();
    header.resize(end, 0);
    entry.read_exact(&mut header[start.len()..]).context("its header ends early")?;
    let brackets = header[start.len()..].iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 2, "it holds records, or its header is damaged");
    Ok(NpyHeader::from_reader(&header[..])?)
}

/// One string, without the zeros that pad it.
fn text(element: &[u8], kind: TypeChar) -> Result<String> {
    let padded = match kind {
        TypeChar::ByteStr => String::from_utf8(element.into()).ok(),
        _ => element.as_chunks().0.iter().map(|&point| char::from_u32(u32::from_le_bytes(point))).collect(),
    };
    Ok(padded.context("a string is not valid Unicode")?.trim_end_matches('\0').into())
}

fn to_row_major(bytes: &mut [u8], shape: &[usize], width: usize) {
    let column_major = bytes.to_vec();
    for (position, element) in bytes.chunks_mut(width.max(1)).enumerate() {
        // Peeling indices off from the last axis and stacking them up again reverses the axes.
        let (_, source) = shape
            .iter()
            .rfold((position, 0), |(rest, source), &length| (rest / length, source * length + rest % length));
        element.copy_from_slice(&column_major[source * width..][..width]);
    }
}
