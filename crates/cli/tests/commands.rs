//! The command, as scripts use it.

#[cfg(unix)]
#[path = "commands/advice.rs"]
mod advice;
#[path = "commands/arrays.rs"]
mod arrays;
#[path = "commands/devices.rs"]
mod devices;
#[cfg(unix)]
#[path = "commands/files.rs"]
mod files;
#[cfg(target_os = "linux")]
#[path = "commands/memory.rs"]
mod memory;
#[path = "commands/streaming.rs"]
mod streaming;
#[path = "commands/tiling.rs"]
mod tiling;
#[path = "commands/verdicts.rs"]
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value as Json;
use tenure_runtime::TensorView;

struct Outcome {
    status: i32,
    out: String,
    err: String,
}

impl Outcome {
    fn json(&self) -> Json {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}", self.err))
    }

    #[track_caller]
    fn fails(&self, status: i32, cause: &str) {
        assert!(
            self.status == status && self.out.is_empty() && self.err.contains(cause),
            "{}: {}",
            self.status,
            self.err
        );
    }
}

/// A folder of its own, in which `@name` is one of the cases.
struct Shell(tempfile::TempDir);

fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/cases/{name}.onnxtxt"))
}

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenure"));
        command.args(
            line.split(' ')
                .map(|word| word.strip_prefix('@').map_or(word.into(), case)),
        );
        command
            .current_dir(&self.0)
            .env_remove("TENURE_REUSE")
            .env_remove("RUST_LOG");
        command
    }

    fn run(&self, line: &str) -> Outcome {
        finish(&mut self.command(line))
    }

    /// Runs a script of `sh`, in which `tenure` is the command.
    #[cfg(unix)]
    fn script(&self, script: &str) -> Outcome {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            &format!("tenure() {{ \"$0\" \"$@\"; }}\n{script}"),
            env!("CARGO_BIN_EXE_tenure"),
        ]);
        finish(
            command
                .current_dir(&self.0)
                .env_remove("TENURE_REUSE")
                .env_remove("RUST_LOG"),
        )
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Writes `in.npz` with one array, whose header has these `fields`.
    fn array(&self, name: &str, fields: &str, data: &[u8]) {
        let header = format!("{{{fields}}}\n");
        let array = [
            b"\x93NUMPY\x01\x00",
            &(header.len() as u16).to_le_bytes()[..],
            header.as_bytes(),
            data,
        ];
        let mut archive = zip::ZipWriter::new(std::fs::File::create(self.path("in.npz")).unwrap());
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options).unwrap();
        std::io::Write::write_all(&mut archive, &array.concat()).unwrap();
        archive.finish().unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn model(&self, graph: &str) {
        self.write(
            "m.onnxtxt",
            format!("<ir_version: 10, opset_import: [\"\" : 21]>\n{graph}"),
        );
    }

    fn inputs(&self, tensors: &[(&str, TensorView<'_>)]) {
        tenure::npz::write(&self.path("in.npz"), tensors).unwrap();
    }

    fn output(&self, name: &str) -> tenure_runtime::Tensor {
        tenure::npz::read(&self.path("out.npz"))
            .unwrap()
            .into_iter()
            .find(|(known, _)| known == name)
            .unwrap()
            .1
    }

    fn floats(&self, name: &str) -> Vec<f32> {
        self.output(name).view().slice().unwrap().to_vec()
    }
}

fn finish(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let out = String::from_utf8(output.stdout).unwrap();
    let err = String::from_utf8(output.stderr).unwrap();
    Outcome {
        status: output.status.code().unwrap(),
        out,
        err,
    }
}

const TWO_CHAINS: &str =
    "plan @reuse/two_chains --align 256 --caller-outputs --no-rewrite --format json";

#[test]
fn the_reuse_mode_comes_from_the_option_or_the_environment() {
    let shell = Shell::new();
    let layout = |plan: Json| {
        (
            plan["arena_bytes"].clone(),
            plan["buffers"][0]["offset"].clone(),
            plan["buffers"][1]["offset"].clone(),
        )
    };
    assert_eq!(
        layout(shell.run(TWO_CHAINS).json()),
        (512.into(), 0.into(), 256.into())
    );
    assert_eq!(
        layout(shell.run(&format!("{TWO_CHAINS} --reuse tight")).json()),
        (256.into(), 0.into(), 0.into())
    );
    assert_eq!(
        finish(shell.command(TWO_CHAINS).env("TENURE_REUSE", "tight")).json()["arena_bytes"],
        256
    );
}

#[test]
fn failures_have_their_exit_status_and_cause() {
    let shell = Shell::new();
    shell.write("cut.onnx", b"\x08\x0a\x3a\x7f\x0a");
    shell.run("plan nowhere.onnx").fails(1, "nowhere.onnx");
    shell.run("plan cut.onnx").fails(1, "truncated");
    shell
        .run("plan @sizes/one_symbol_twice")
        .fails(1, "--dim N=");
    shell
        .run("plan @sizes/counter --reuse sometimes")
        .fails(2, "guarded");
    shell
        .run("plan @sizes/counter --align 24")
        .fails(2, "power of two");
    shell
        .run("plan @sizes/one_symbol_twice --dim N=1 --max N=2")
        .fails(2, "twice");
    shell
        .run("plan @sizes/sixteen_gib --budget 1GiB")
        .fails(3, "`y` 16.0 GiB");
    shell
        .run("explain @sizes/counter sqare")
        .fails(1, "`square`");
}

#[test]
fn run_takes_dimensions_from_its_inputs() {
    let shell = Shell::new();
    let pair = TensorView::new(&[2], &[1_f32, 2.0]);
    shell.inputs(&[("right", pair.clone()), ("left", pair.clone())]);
    for options in [
        "--repeat 2",
        "--caller-outputs --arena-inputs",
        "--caller-outputs --max N=9",
    ] {
        let report = shell
            .run(&format!(
                "run @sizes/one_symbol_twice --inputs in.npz --outputs out.npz --format json {options}"
            ))
            .json();
        assert!(
            ["load_ms", "median_ms", "dynamic_peak_bytes", "total_bytes"]
                .iter()
                .all(|key| report[key].is_number())
        );
        assert_eq!(shell.floats("y"), [2.0, 4.0]);
    }
    shell.inputs(&[
        ("left", pair),
        ("right", TensorView::new(&[3], &[0_f32; 3])),
    ]);
    shell
        .run("run @sizes/one_symbol_twice --inputs in.npz")
        .fails(1, "`N` is 2 in `left`, but 3 in `right`");
}

#[test]
fn a_failed_run_leaves_the_output_file_as_it_was() {
    let shell = Shell::new();
    shell.model(
        "g (int64[1] at) => (float[1] y) <float[2] table = {1, 2}> { y = Gather(table, at) }",
    );
    shell.write("out.npz", "earlier");
    let line = "run m.onnxtxt --inputs in.npz --outputs out.npz";
    for (tensor, cause) in [
        (
            ("at", TensorView::new(&[1], &[2_i64])),
            "index 2 is out of range",
        ),
        (
            ("at", TensorView::new(&[1], &[0_f64])),
            "f64, but must have i64",
        ),
        (("at", TensorView::new(&[2], &[0_i64; 2])), "shape [2]"),
        (("ta", TensorView::new(&[1], &[0_i64])), "no input `ta`"),
    ] {
        shell.inputs(&[tensor]);
        shell.run(line).fails(1, cause);
    }
    assert_eq!(shell.read("out.npz"), b"earlier");
    assert_eq!(std::fs::read_dir(&shell.0).unwrap().count(), 3);
}

#[test]
fn repeats_carry_the_state() {
    let shell = Shell::new();
    shell.inputs(&[("step", TensorView::new(&[1], &[1_f32]))]);
    shell.run("run @sizes/counter --state count=next --inputs in.npz --outputs out.npz --repeat 3");
    assert_eq!(
        (shell.floats("y"), shell.floats("next")),
        (vec![12.0], vec![3.0])
    );
}

#[test]
fn strings_go_in_and_out() {
    let shell = Shell::new();
    shell.model("g (string[2] a) => (string[2] y) { y = StringConcat(a, a) }");
    shell.inputs(&[(
        "a",
        TensorView::of_strings(&[2], &["ü".into(), String::new()]),
    )]);
    let report = shell
        .run("run m.onnxtxt --inputs in.npz --outputs out.npz --format json")
        .json();
    assert_eq!(shell.output("y").view().as_strings().unwrap(), ["üü", ""]);
    assert!(report["dynamic_peak_bytes"].as_u64() > Some(0));
}

#[test]
fn summaries_cover_outputs_and_states() {
    let shell = Shell::new();
    shell.model(
        "g (float[10] x, uint64[1] big, int64[p] past, int64[9] new) => (float[10] y, uint64[1] z, int64[?] all) {
           y = Identity(x)
           z = Identity(big)
           all = Concat<axis = 0>(past, new)
         }",
    );
    shell.inputs(&[
        (
            "x",
            TensorView::new(
                &[10],
                &[f32::NAN, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0],
            ),
        ),
        ("big", TensorView::new(&[1], &[u64::MAX])),
        (
            "new",
            TensorView::new(&[9], &[-4_i64, 0, 0, 0, 0, 0, 0, 0, 13]),
        ),
    ]);
    let report = shell
        .run("run m.onnxtxt --inputs in.npz --state past=all --max p=20 --format json")
        .json();
    let summaries = [0, 1, 2].map(|index| report["outputs"][index]["summary"].as_str().unwrap());
    assert_eq!(
        summaries,
        [
            "from 1 to 9, mean 5, 1 NaN",
            "[18446744073709551615]",
            "from -4 to 13, mean 1"
        ]
    );
}

#[test]
fn a_length_for_a_loose_name_counts_for_all_that_bear_it() {
    let shell = Shell::new();
    shell.model(
        r#"g (float["None"] a, float["None"] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }"#,
    );
    assert_eq!(
        shell.run("run m.onnxtxt --dim None=3 --format json").json()["outputs"][0]["type"],
        "f32[6]"
    );

    shell.inputs(&[
        ("a", TensorView::new(&[1], &[1_f32])),
        ("b", TensorView::new(&[2], &[2_f32, 3.0])),
    ]);
    shell.run("run m.onnxtxt --max None=3 --inputs in.npz --outputs out.npz");
    assert_eq!(shell.floats("y"), [1.0, 2.0, 3.0]);
}

#[test]
fn run_needs_no_files() {
    let outcome = Shell::new().run("run @sizes/one_symbol_twice --profile");
    assert!(
        outcome.err.contains("seeded inputs") && outcome.err.contains("`N` as 1"),
        "{}",
        outcome.err
    );
    assert!(
        outcome.out.contains("f32[1]") && outcome.out.contains("100.0%"),
        "{}",
        outcome.out
    );
}

#[test]
fn a_saved_plan_is_checked_and_used() {
    let shell = Shell::new();
    let mut plan = shell.run(TWO_CHAINS).json();
    let check = |plan: &Json| {
        shell.write("plan.json", format!("\u{feff}{plan}"));
        shell.run("check @reuse/two_chains plan.json")
    };
    assert!(check(&plan).out.starts_with("ok"));
    assert_eq!(
        shell
            .run("run @reuse/two_chains --plan plan.json --format json")
            .json()["reuse_reason"],
        "as saved"
    );
    shell
        .run("run @reuse/two_chains --plan plan.json --reuse tight")
        .fails(2, "its own options");

    shell.write(
        "other.onnxtxt",
        std::fs::read_to_string(case("reuse/two_chains"))
            .unwrap()
            .replace("Add(d", "Sub(d"),
    );
    shell
        .run("check other.onnxtxt plan.json")
        .fails(1, "another graph");
    plan["buffers"][1]["offset"] = 0.into();
    check(&plan).fails(1, "puts `sum1` over `sum0`");
    plan["commands"][0]["source"] = 1.into();
    check(&plan).fails(1, "command 0");
    plan["format_version"] = 99.into();
    check(&plan).fails(1, "format version 99");
}

/// The file must never be edited: it stands for the plans that users have saved in format version 1.
#[test]
fn a_plan_in_the_first_format_opens() {
    let shell = Shell::new();
    let mut plan: Json = serde_json::from_str(include_str!("plan-v1.json")).unwrap();
    shell.write("m.onnxtxt", include_str!("plan-v1.onnxtxt"));
    shell.write("plan.json", plan.to_string());
    assert_eq!(shell.run("check m.onnxtxt plan.json").status, 0);

    plan["lowering"] = "from another release".into();
    shell.write("plan.json", plan.to_string());
    let outcome = shell.run("run m.onnxtxt --plan plan.json --format json");
    assert!(
        outcome.err.contains("planned again") && outcome.json()["reuse"] == "tight",
        "{}",
        outcome.err
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome = finish(
        Shell::new()
            .command("plan @reuse/two_chains")
            .stdout(Stdio::from(writer)),
    );
    assert_eq!((outcome.status, &*outcome.err), (0, ""));
}

#[test]
fn there_is_no_colour_off_a_terminal_and_spans_go_to_standard_error() {
    let outcome = Shell::new().run("plan @reuse/two_chains -v");
    assert!(
        !outcome.out.contains('\u{1b}') && outcome.err.contains("check"),
        "{}",
        outcome.err
    );
}

#[test]
#[cfg(feature = "wgpu")]
fn wgpu_plans_without_an_adapter_and_runs_on_one() {
    let shell = Shell::new();
    let planned = shell.run("plan @reuse/two_chains --backend wgpu --format json -o plan.json");
    assert_eq!(planned.status, 0, "{}", planned.err);
    shell
        .run("plan @reuse/two_chains --backend wgpu --align 64")
        .fails(2, "at least 256");
    shell
        .run("run @reuse/two_chains --backend wgpu --adapter nonesuch")
        .fails(1, "no device");

    let devices = shell.run("devices --format json").json();
    let ran = shell.run("run @reuse/two_chains --plan plan.json --format json");
    if devices[0].is_null() {
        assert!(
            std::env::var_os("TENURE_REQUIRE_GPU").is_none(),
            "there is no adapter"
        );
        return ran.fails(1, "no device");
    }
    assert!(devices[0]["binding_bytes"].as_u64().unwrap() >= 128 << 20);
    assert_eq!(ran.json()["barriers"], ran.json()["barrier_floor"]);
}
