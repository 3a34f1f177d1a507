//! What the tasks need beyond Rust. It is fetched on first use, into `target/xtask`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask lies in the checkout")
}

/// The folder that Cargo builds into.
pub fn target() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), PathBuf::from)
}

/// A path for something that is kept between runs.
pub fn cache(name: &str) -> PathBuf {
    target().join("xtask").join(name)
}

/// Runs `command`, which must succeed.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command
        .status()
        .with_context(|| format!("cannot start `{program}`"))?;
    ensure!(status.success(), "`{program}` failed: {status}");
    Ok(())
}

/// Cargo, in the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// A Python with `packages`, in an environment called `name`; or the one that `variable` names.
pub fn python_with(name: &str, variable: &str, packages: &[&str]) -> Result<PathBuf> {
    if let Some(python) = env::var_os(variable) {
        return Ok(python.into());
    }
    let folder = cache(name);
    let python = folder.join(if cfg!(windows) {
        "Scripts/python"
    } else {
        "bin/python"
    });

    // Written last, so an installation that was cut short is made again.
    let stamp = folder.join("packages");
    if std::fs::read_to_string(&stamp).ok() != Some(packages.join(" ")) {
        run(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet"])
            .args(packages))?;
        std::fs::write(stamp, packages.join(" "))?;
    }
    Ok(python)
}

/// The Python that has the peers.
pub fn python() -> Result<PathBuf> {
    python_with(
        "python",
        "TENURE_PYTHON",
        &["numpy", "onnx", "onnxruntime", "huggingface_hub"],
    )
}

/// `python` about to run one of the scripts in `xtask/python`.
pub fn script(python: &Path, name: &str) -> Command {
    let mut command = Command::new(python);
    command.arg(root().join("xtask/python").join(name));
    command
}

/// Fetches or exports the reference models called `names`, and returns their folder.
pub fn models(names: &[&str]) -> Result<PathBuf> {
    let folder = env::var_os("TENURE_MODELS").map_or_else(|| cache("models"), PathBuf::from);
    for name in names {
        if folder.join(format!("{name}.onnx")).exists() {
            continue;
        }
        let python = exporter_of(name)?;
        run(script(&python, "make_models.py").arg(&folder).arg(name))?;
    }
    Ok(folder)
}

/// The Python that can make a model. The exporters want different versions of Transformers.
fn exporter_of(model: &str) -> Result<PathBuf> {
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| model.starts_with(prefix));
    if is_among(&["smollm2_genai"]) {
        let packages = [
            "torch",
            "transformers",
            "onnx_ir",
            "onnxruntime",
            "onnxruntime-genai",
        ];
        python_with("genai", "TENURE_GENAI_PYTHON", &packages)
    } else if is_among(&["smollm2", "whisper/", "minilm_o2"]) {
        let packages = ["optimum-onnx", "onnx_ir", "onnxruntime", "accelerate"];
        python_with("optimum", "TENURE_OPTIMUM_PYTHON", &packages)
    } else if is_among(&["minilm", "piper", "kokoro"]) {
        python()
    } else {
        let packages = [
            "torch",
            "torchvision",
            "timm",
            "transformers",
            "onnx",
            "onnxscript",
            "onnxruntime",
        ];
        python_with("export", "TENURE_EXPORT_PYTHON", &packages)
    }
}

/// Builds the `tenure` command for release with `arguments` for Cargo, and returns its path.
pub fn tenure(arguments: &[&str]) -> Result<PathBuf> {
    run(cargo()
        .args(["build", "--quiet", "--release", "--package", "tenure"])
        .args(arguments))?;
    Ok(target().join("release/tenure"))
}
