//! `tenure pack`, as a user runs it.

use std::process::Command;

const CHAIN: &str = "id,lower,upper,size\na,0,2,1024\nb,1,3,256\nc,2,4,1024\n";
/// Never more than 4 bytes are alive, but no layout takes fewer than 5.
const KNOT: &str =
    "id,lower,upper,size\na,0,1,2\nb,0,2,2\nc,1,3,1\nd,1,4,1\ne,2,4,1\nf,2,3,1\ng,3,5,2\nh,4,5,2\n";

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
    /// What is in `out.csv` afterwards.
    file: Option<String>,
}

fn pack(input: impl AsRef<[u8]>, arguments: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.csv"), input).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_tenure"))
        .current_dir(&folder)
        .args(["pack", "in.csv"])
        .args(arguments)
        .output()
        .unwrap();
    Outcome {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        file: std::fs::read_to_string(folder.path().join("out.csv")).ok(),
    }
}

#[test]
fn rows_go_to_standard_output_or_a_file() {
    let printed = pack(CHAIN, &[]);
    assert_eq!(
        printed.stdout,
        "id,lower,upper,size,offset\na,0,2,1024,256\nb,1,3,256,0\nc,2,4,1024,256\n"
    );
    assert_eq!(
        printed.stderr,
        "packed 3 buffers in 1280 bytes (1.25 KiB), at the lower bound: optimal\n"
    );
    let saved = pack(
        CHAIN,
        &[
            "-o",
            "out.csv",
            "--threads",
            "2",
            "--time-limit",
            "60",
            "--capacity",
            "2KiB",
        ],
    );
    assert_eq!(
        (saved.status, saved.stdout.as_str(), saved.file),
        (Some(0), "", Some(printed.stdout))
    );
}

#[test]
fn other_formats_describe_the_same_layout() {
    let json: serde_json::Value =
        serde_json::from_str(&pack(KNOT, &["--format", "json"]).stdout).unwrap();
    assert_eq!(
        (
            &json["arena_bytes"],
            &json["lower_bound_bytes"],
            &json["optimal"]
        ),
        (&5.into(), &4.into(), &true.into())
    );
    assert_eq!(json["buffers"][7]["id"], "h");
    assert!(
        pack(KNOT, &["--format", "text"])
            .stdout
            .contains("8 buffers in 5 bytes")
    );
    assert!(pack(KNOT, &["--format", "svg"]).stdout.contains("<svg"));
}

#[test]
fn a_missed_capacity_says_whether_it_is_proved() {
    for (input, arguments, message) in [
        (
            CHAIN,
            &["--capacity", "1KiB"][..],
            "(proved): the buffers alive at time 1 need 1280\n  `a` (line 2): 1.00 KiB",
        ),
        (
            KNOT,
            &["--capacity", "4"],
            "(proved): every layout was ruled out",
        ),
        (
            KNOT,
            &["--capacity", "4", "--time-limit", "0"],
            "not proved",
        ),
    ] {
        let outcome = pack(input, &[arguments, &["-o", "out.csv"]].concat());
        assert_eq!((outcome.status, outcome.file), (Some(3), None));
        assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
    }
}

#[test]
fn buffers_share_the_bytes_that_their_windows_leave() {
    let rows = "id,lower,upper,size,gaps\na,0,4,4,2-4@0:2\nb,2,6,4,2-4@2:4\n";
    assert_eq!(
        pack(rows, &[]).stderr,
        "packed 2 buffers in 4 bytes (4 B), at the lower bound: optimal\n"
    );
    assert_eq!(pack(rows, &["--capacity", "4"]).status, Some(0));
    assert!(
        pack(rows, &["--format", "text"])
            .stdout
            .contains("packing saves 50.0%")
    );

    let crowded = pack(format!("{rows}c,3,4,1,\n"), &["--capacity", "4"]).stderr;
    assert!(
        crowded.contains("at time 3 need 5\n  `a` (line 2): 2 B"),
        "{crowded}"
    );
}

#[test]
fn bad_files_and_bad_calls_differ_in_status() {
    for (input, arguments, status, message) in [
        (
            &b"id,lower,upper,size\na,3,1,8\n"[..],
            &[][..],
            1,
            "in `in.csv`: buffer `a` (line 2) ends at 1",
        ),
        (
            b"id,lower,upper,size\ncaf\xe9,0,1,8\n",
            &[],
            1,
            "line 2: the text is not UTF-8",
        ),
        (
            CHAIN.as_bytes(),
            &["--time-limit", "nan"],
            2,
            "expected seconds",
        ),
        (CHAIN.as_bytes(), &["--threads", "0"], 2, "--threads"),
    ] {
        let outcome = pack(input, arguments);
        assert_eq!(outcome.status, Some(status));
        assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
    }
}
