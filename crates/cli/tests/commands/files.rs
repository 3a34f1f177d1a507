//! No way of naming the output loses a file, or leaves one behind.

use std::os::unix::fs::{PermissionsExt, symlink};

use tenure_runtime::TensorView;

use super::Shell;

const ROWS: &str = "id,lower,upper,size\na,0,1,8\n";
const PACKED: &str = "id,lower,upper,size,offset\na,0,1,8,0\n";

fn shell() -> Shell {
    let shell = Shell::new();
    shell.model("g (float[2] x) => (float[2] y) { y = Add(x, x) }");
    shell.inputs(&[("x", TensorView::new(&[2], &[1_f32, 2.0]))]);
    shell.write("rows.csv", ROWS);
    shell
}

fn text(shell: &Shell, name: &str) -> String {
    String::from_utf8(shell.read(name)).unwrap()
}

#[test]
fn a_log_behind_a_descriptor_is_added_to() {
    let shell = shell();
    symlink("/dev/stdout", shell.path("to-stdout")).unwrap();
    symlink("/dev/fd/3", shell.path("to-three")).unwrap();
    let mut redirections = vec![
        "/dev/stdout >> log",
        "/dev/stderr 2>> log",
        "/dev/fd/1 >> log",
        "/dev/fd/3 3>> log",
        "to-stdout >> log",
        "to-three 3>> log",
        "log >> log",
    ];
    if cfg!(target_os = "linux") {
        redirections.extend(["/proc/self/fd/1 >> log", "/proc/self/fd/7 7>> log"]);
    }
    let plan = shell.run("plan m.onnxtxt").out;
    for redirection in redirections {
        shell.write("log", "earlier\n");
        assert_eq!(
            shell
                .script(&format!("tenure plan m.onnxtxt -o {redirection}"))
                .status,
            0
        );
        assert_eq!(
            text(&shell, "log"),
            format!("earlier\n{plan}"),
            "{redirection}"
        );
    }

    shell.script("{ echo before; tenure pack rows.csv -o /dev/stdout; echo after; } > log");
    assert_eq!(text(&shell, "log"), format!("before\n{PACKED}after\n"));
    assert_eq!(
        shell
            .script("tenure pack rows.csv -o /dev/fd/3 3< log")
            .status,
        1
    );
    assert_eq!(text(&shell, "log"), format!("before\n{PACKED}after\n"));
}

#[test]
fn what_the_command_reads_is_never_written() {
    let shell = shell();
    shell.run("plan m.onnxtxt --format json -o plan.json");
    symlink("m.onnxtxt", shell.path("soft")).unwrap();
    symlink(".", shell.path("here")).unwrap();
    std::fs::hard_link(shell.path("m.onnxtxt"), shell.path("hard")).unwrap();
    let contents = || ["m.onnxtxt", "in.npz", "plan.json", "rows.csv"].map(|name| shell.read(name));
    let before = contents();
    for line in [
        "plan m.onnxtxt -o m.onnxtxt",
        "plan m.onnxtxt -o here/./m.onnxtxt",
        "plan m.onnxtxt -o soft",
        "plan m.onnxtxt -o hard",
        "plan m.onnxtxt -o /dev/fd/3 3>> m.onnxtxt",
        "run m.onnxtxt --outputs m.onnxtxt",
        "run m.onnxtxt --inputs in.npz --outputs in.npz",
        "run m.onnxtxt --plan plan.json --outputs plan.json",
        "pack rows.csv -o rows.csv",
        "pack here/rows.csv --format svg -o rows.csv",
    ] {
        shell
            .script(&format!("tenure {line}"))
            .fails(2, "which this command reads");
        assert_eq!(contents(), before, "{line}");
    }
}

#[test]
fn external_data_is_never_written() {
    let shell = Shell::new();
    shell.model(
        r#"g (uint8[4] x) => (uint8[4] y) <uint8[4] w = ["location": "w"], uint8[4] unused = ["location": "unused"]> {
             y = Add(x, w)
           }"#,
    );
    for name in ["w", "unused"] {
        shell.write(name, "data");
    }
    for name in ["w", "unused"] {
        shell
            .run(&format!("plan m.onnxtxt -o {name}"))
            .fails(2, "which this command reads");
        shell
            .run(&format!("run m.onnxtxt --outputs {name}"))
            .fails(2, "which this command reads");
        assert_eq!(shell.read(name), b"data");
    }
}

#[test]
fn a_state_file_may_be_read_and_then_replaced() {
    let shell = Shell::new();
    shell.model("g (float[2] now) => (float[2] next) { next = Add(now, now) }");
    shell.inputs(&[("now", TensorView::new(&[2], &[1_f32, 2.0]))]);
    std::fs::rename(shell.path("in.npz"), shell.path("out.npz")).unwrap();
    shell.run("run m.onnxtxt --state now=next --inputs out.npz --outputs out.npz");
    assert_eq!(shell.floats("next"), [2.0, 4.0]);
}

#[test]
fn an_archive_on_standard_output_has_it_to_itself() {
    let shell = shell();
    let run = "tenure run m.onnxtxt --inputs in.npz --format json --outputs";
    shell.script(&format!("{run} plain.npz"));
    for redirection in [
        "/dev/stdout > out.npz",
        "/dev/stdout | cat > out.npz",
        "/dev/fd/3 3>&1 | cat > out.npz",
    ] {
        let outcome = shell.script(&format!("{run} {redirection}"));
        assert_eq!(
            shell.read("out.npz"),
            shell.read("plain.npz"),
            "{redirection}"
        );
        assert!(
            outcome.err.contains("median_ms"),
            "{redirection}: {}",
            outcome.err
        );
    }
    assert_eq!(
        shell.script(&format!("{run} /dev/null > /dev/null")).err,
        ""
    );

    shell.model("g (float[100000] x) => (float[100000] y) { y = Add(x, x) }");
    let cut_short = shell.script("tenure run m.onnxtxt --outputs /dev/stdout | true");
    assert_eq!(
        cut_short.err,
        "note: no --inputs, so running on seeded inputs\n"
    );
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_links() {
    let shell = shell();
    let mode = |name| shell.path(name).metadata().unwrap().permissions().mode() & 0o777;
    symlink("out.csv", shell.path("link")).unwrap();
    shell.script("umask 027; tenure pack rows.csv -o link");
    assert_eq!(mode("out.csv"), 0o640);

    shell.script(
        "echo earlier > out.csv; chmod 604 out.csv; umask 077; tenure pack rows.csv -o link",
    );
    assert_eq!(mode("out.csv"), 0o604);
    assert_eq!(text(&shell, "out.csv"), PACKED);
    assert!(shell.path("link").is_symlink());
}

/// Passing the limit on a file's size raises a signal in the middle of writing, every time.
#[test]
#[cfg(target_os = "linux")]
fn a_signal_leaves_the_folder_as_it_was() {
    let shell = Shell::new();
    shell.model("g (float[100000] x) => (float[100000] y) { y = Add(x, x) }");
    shell.write("out.npz", "earlier");
    let outcome =
        shell.script("ulimit -c 0; ulimit -f 16; tenure run m.onnxtxt --outputs out.npz; exit $?");
    assert_ne!(outcome.status, 0);
    assert_eq!(shell.read("out.npz"), b"earlier");
    assert_eq!(std::fs::read_dir(&shell.0).unwrap().count(), 2);
}
