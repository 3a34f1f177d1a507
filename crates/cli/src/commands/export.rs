//! `tenure export`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tenure_export::Name;
use tenure_runtime::{Model, Size};

use crate::failure::{WrongCall, note};
use crate::output::{cannot_write, deliver, protect};
use crate::settings::{BackendName, Settings};
use crate::{advice, device, progress};

/// Write a model as a `no_std` Rust crate, with a C library around it
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  tenure export person_detect.tflite --budget min --name person -o person"
)]
pub(crate) struct Export {
    /// An .onnx, .onnxtxt or .tflite file
    model: PathBuf,
    /// The crate's name, and the prefix of the C names
    #[arg(long)]
    name: Name,
    /// The folder to write to. Only the files of an earlier export are replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

impl Export {
    pub fn execute(self) -> Result<()> {
        let is_plain_cpu =
            self.settings.backend == BackendName::Cpu && self.settings.threads.unwrap_or(1) == 1;
        ensure!(
            is_plain_cpu,
            WrongCall("an exported model runs on one thread of a CPU".into())
        );
        device::check_memories(&self.settings)?;
        let model = progress::during("loading", || Model::load(&self.model))?;
        let cpu = device::cpu(&self.settings);
        let plan = progress::during("planning", || advice::plan(&model, &cpu, &self.settings))?;
        let files = progress::during("exporting", || {
            tenure_export::export(&plan, cpu, &self.name)
        })?;

        let is_earlier_export = is_generated(&self.output.join("Cargo.toml"));
        for file in &files {
            let path = self.output.join(&file.path);
            protect(model.files(), Some(&path))?;
            let message = format!(
                "`{}` exists, and is no part of an earlier export",
                path.display()
            );
            ensure!(is_earlier_export || !path.exists(), WrongCall(message));
        }
        // The manifest comes first, so that an export that was cut short is still known as one.
        for file in &files {
            let path = self.output.join(&file.path);
            // Leaving what is the same spares Cargo from building the kernels again.
            if fs::read(&path).is_ok_and(|bytes| bytes == file.bytes) {
                continue;
            }
            let folder = path.parent().unwrap_or(&self.output);
            fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
            deliver(Some(&path), &file.bytes)?;
        }
        note(&format!(
            "exported `{}`: an arena of {}, {} of state and {} of weights",
            self.name,
            Size(plan.arena_bytes()),
            Size(plan.state_bytes()),
            Size(plan.weight_bytes()),
        ));
        Ok(())
    }
}

fn is_generated(manifest: &Path) -> bool {
    fs::read_to_string(manifest).is_ok_and(|text| text.contains(tenure_export::NOTICE))
}
