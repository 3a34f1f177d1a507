//! `tenure explain`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use tenure_runtime::Model;

use crate::output::deliver_text;
use crate::planned::Planned;
use crate::progress;
use crate::settings::Settings;

/// Tell why a tensor lives that long, whose bytes it took, and why it does not run in place
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  tenure explain model.onnx /layer.0/Add_output_0 --dim batch=1")]
pub(crate) struct Explain {
    /// An .onnx, .onnxtxt or .tflite file
    model: PathBuf,
    /// A tensor's name in the model
    tensor: String,
    #[command(flatten)]
    settings: Settings,
}

impl Explain {
    pub fn execute(self) -> Result<()> {
        let model = progress::during("loading", || Model::load(&self.model))?;
        let explanation = progress::during("planning", || {
            let planned = Planned::new(Arc::new(model), self.settings)?;
            anyhow::Ok(planned.explain(&self.tensor)? + &planned.advice()?)
        })?;
        deliver_text(None, &explanation)
    }
}
