//! A model's file and its external data, held so that every import and every weight sees the same bytes.

use std::fmt;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure_graph::{Data, Graph};

use crate::buffer::Buffer;
use crate::external::Folder;
use crate::file::Opener;
use crate::syntax::Arenas;
use crate::{Error, Result, binary, file, import, text};

/// An ONNX model that has been opened, and can be imported any number of times.
#[derive(Clone)]
pub struct ModelFile {
    data: Data,
    origin: Origin,
    /// See [`ModelFile::with_inputs`].
    inputs: Vec<String>,
}

#[derive(Clone)]
enum Origin {
    Path { path: PathBuf, folder: Arc<Folder> },
    Bytes(Arc<Buffer>),
}

impl ModelFile {
    /// Opens a file: text if its name ends in `.onnxtxt`, else binary.
    ///
    /// Weights stay in their files until something reads them. If a file has been written to by then, that read
    /// fails with [`ReadError::Changed`](tenure_graph::ReadError::Changed).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), file::open)
    }

    pub(crate) fn open_with(path: &Path, open: Opener) -> Result<Self> {
        let data = open(path).map_err(|source| Error::Io {
            path: path.into(),
            source,
        })?;
        Ok(Self {
            data,
            inputs: Vec::new(),
            origin: Origin::Path {
                path: path.into(),
                folder: Arc::new(Folder::of(path, open)),
            },
        })
    }

    /// A binary model in memory. It cannot have external data.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        let buffer = Arc::new(Buffer::new(bytes));
        Self {
            data: Data::from_reader(buffer.clone()),
            inputs: Vec::new(),
            origin: Origin::Bytes(buffer),
        }
    }

    /// Makes its imports take these names as optional inputs, where the file lists them as inputs with an
    /// initializer, even if they would be weights otherwise. Other names are passed over.
    pub fn with_inputs(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.inputs.extend(names.into_iter().map(Into::into));
        self
    }

    /// The graph, with these dimensions fixed from the start. Only a [guessed](Graph::is_guessed) one needs any.
    pub fn import(&self, dims: &[(&str, i64)]) -> Result<Graph> {
        let Origin::Path { path, folder } = &self.origin else {
            let _span = tracing::info_span!("import").entered();
            return self.import_binary(None, dims);
        };
        let _span = tracing::info_span!("import", path = %path.display()).entered();
        if self.has_extension("onnxtxt") {
            return self.import_text(folder, dims);
        }
        let graph = self.import_binary(Some(folder), dims);
        // In a mapped file, reading a weight's header also maps the pages around it.
        self.data.release();
        graph
    }

    fn import_binary(&self, folder: Option<&Folder>, dims: &[(&str, i64)]) -> Result<Graph> {
        let arenas = Arenas::default();
        let model = binary::decode(&self.data, &arenas)?;
        import::import(&model, folder, dims, &self.inputs)
    }

    fn import_text(&self, folder: &Folder, dims: &[(&str, i64)]) -> Result<Graph> {
        let bytes = self.data.to_vec()?;
        let arenas = Arenas::default();
        let model = text::parse(str::from_utf8(&bytes)?, &arenas)?;
        import::import(&model, Some(folder), dims, &self.inputs)
    }

    /// The file, then each file of external data that an import has found. There are none for bytes.
    pub fn paths(&self) -> Vec<PathBuf> {
        match &self.origin {
            Origin::Path { path, folder } => {
                [path.clone()].into_iter().chain(folder.paths()).collect()
            }
            Origin::Bytes(_) => Vec::new(),
        }
    }

    /// Its bytes, for the reader of another format.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// Whether it is a file whose name ends in `.extension`, in any case.
    pub fn has_extension(&self, extension: &str) -> bool {
        let Origin::Path { path, .. } = &self.origin else {
            return false;
        };
        path.extension()
            .is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    /// Whether it was made [from bytes](ModelFile::from_bytes).
    pub fn is_in_memory(&self) -> bool {
        matches!(self.origin, Origin::Bytes(_))
    }

    /// Lets the next compilation free the [bytes](ModelFile::from_bytes) of each weight as it takes them. After
    /// that, reading them fails with [`ReadError::Gone`](tenure_graph::ReadError::Gone). A file stays as it is.
    pub fn give_up(&self) {
        if let Origin::Bytes(buffer) = &self.origin {
            buffer.give_up();
        }
    }
}

impl fmt::Debug for ModelFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Path { path, .. } => write!(f, "ModelFile({})", path.display()),
            Origin::Bytes(_) => write!(f, "ModelFile({} bytes)", self.data.len()),
        }
    }
}
