//! `tenure explain`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tenure_report::printable;
use tenure_runtime::graph::Value;
use tenure_runtime::{Model, rewrite};

use crate::output::deliver_text;
use crate::settings::Settings;
use crate::{device, progress};

/// Tell why a tensor lives that long, whose bytes it took, and why it does not run in place
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  tenure explain model.onnx /layer.0/Add_output_0 --dim batch=1")]
pub(crate) struct Explain {
    /// An .onnx or .onnxtxt file
    model: PathBuf,
    /// A tensor's name in the model
    tensor: String,
    #[command(flatten)]
    settings: Settings,
}

impl Explain {
    pub fn execute(self) -> Result<()> {
        let model = progress::during("loading", || Model::load(&self.model))?;
        let target = device::target(&self.settings)?;
        let plan = progress::during("planning", || {
            model.plan(&*target, &self.settings.options())
        })?;
        let names = || model.graph().values().map(Value::name);
        let explanation = match tenure_report::explain(&plan, &*target, &self.tensor) {
            Some(explanation) => explanation,
            None if names().any(|name| name == self.tensor) => format!(
                "`{}` takes no bytes of its own: it was fused into a later command, folded, found to be another\n\
                 tensor over again, or is not needed. Add --keep to see what holding it would cost.\n",
                printable(&self.tensor)
            ),
            None => return Err(rewrite::Error::unknown("tensor", &self.tensor, names()).into()),
        };
        deliver_text(None, &explanation)
    }
}
