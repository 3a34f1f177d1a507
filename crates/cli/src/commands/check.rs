//! `tenure check`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tenure_runtime::plan::Reason;
use tenure_runtime::{Model, Size};

use crate::output::deliver_text;
use crate::plan_file::PlanFile;
use crate::{device, progress};

/// Run the checker on a saved plan
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  tenure plan model.onnx --format json -o plan.json\n  tenure check model.onnx plan.json"
)]
pub(crate) struct Check {
    /// An .onnx, .onnxtxt or .tflite file
    model: PathBuf,
    /// A file from `tenure plan --format json`
    plan: PathBuf,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let file = PlanFile::read(&self.plan)?;
        let model = progress::during("loading", || Model::load(&self.model))?;
        let plan = file.restore(&model, &*device::target(file.settings())?)?;

        let buffers = plan.buffers.len();
        let arena = Size(plan.arena_bytes());
        let verdict = if plan.reason == Reason::Restored {
            "ok"
        } else {
            "the file's offsets no longer apply; in a new plan"
        };
        deliver_text(
            None,
            &format!(
                "{verdict}: {buffers} buffers in {arena} keep the promise of `{}`\n",
                plan.reuse
            ),
        )
    }
}
