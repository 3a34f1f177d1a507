//! Reports that say what to do.

use std::fs;

use super::Shell;

const DECODER: &str = r#"<opset_import: ["" : 21]>
decoder (int64[1,new] ids, float[1,old,8] "past it's.key", float[1,old,8] "past it's.value")
    => (float[1,new,512] scores, float[1,all,8] "next it's.key", float[1,all,8] "next it's.value")
    <int64[2] shape = {512, 8}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] most = {100}> {
  table = ConstantOfShape <value = float[1] {1}> (shape)
  "/embed/tokens/Gather_output_0" = Gather(table, ids)
  count = Shape <start = 1> (ids)
  few = Min(count, most)
  positions = Slice(table, zero, few)
  x = Add("/embed/tokens/Gather_output_0", positions)
  "next it's.key" = Concat <axis = 1> ("past it's.key", x)
  "next it's.value" = Concat <axis = 1> ("past it's.value", x)
  head = Transpose(table)
  scores = MatMul(x, head)
}"#;
const PLAN: &str = "plan model.onnxtxt --dim new=64 --max old=1000";

fn with_decoder() -> Shell {
    let shell = Shell::new();
    fs::write(shell.0.path().join("model.onnxtxt"), DECODER).unwrap();
    shell
}

/// Pastes each suggestion of `report` after `line`, and returns them.
fn follow(shell: &Shell, line: &str, report: &str) -> Vec<String> {
    let mut followed = Vec::new();
    for suggestion in report
        .lines()
        .filter_map(|text| text.trim().strip_prefix("with `"))
    {
        let (options, rest) = suggestion.split_once('`').unwrap();
        let promised = rest.split(['(', ')']).nth(1).unwrap();
        let plan = shell
            .script(&format!("tenure {line} {options} --format json"))
            .json();
        assert_eq!(
            format!("{} bytes", plan["total_bytes"]),
            promised,
            "{options}"
        );
        followed.push(options.into());
    }
    followed
}

#[test]
fn each_suggestion_gives_the_bytes_that_it_promises() {
    let shell = with_decoder();
    let report = shell.run(PLAN).out;
    let followed = follow(&shell, PLAN, &report);
    assert!(followed[0].ends_with("--take 'scores[:,-1:]'"), "{report}");
    assert!(followed[1] == "--state 'past *=next *'", "{report}");
    let explanation = shell
        .run("explain model.onnxtxt scores --dim new=64 --max old=1000")
        .out;
    assert_eq!(follow(&shell, PLAN, &explanation), followed);
}

#[test]
fn counted_values_get_a_bound_that_plans_them() {
    let shell = Shell::new();
    let model = r#"<opset_import: ["" : 21]>
ramp (float n) => (float[?] y) <float zero = {0}, float one = {1}> {
  steps = Range(zero, n, one)
  y = Softmax(steps)
}"#;
    fs::write(shell.0.path().join("model.onnxtxt"), model).unwrap();
    let report = shell.run("plan model.onnxtxt").out;
    assert!(report.contains("counted values are planned"), "{report}");
    assert_eq!(
        follow(&shell, "plan model.onnxtxt", &report),
        ["--max 'y:0=1000'"]
    );
}

#[test]
fn a_failed_budget_says_what_would_fit_and_draws_the_nearest_plan() {
    let shell = with_decoder();
    let line = format!("{PLAN} --budget 100KiB");
    let failed = shell.run(&format!("{line} --format svg -o plan.svg"));
    failed.fails(3, "but the budget is 100 KiB");
    let followed = follow(&shell, &line, &failed.err);
    assert!(
        followed[0].ends_with("--take 'scores[:,-1:]'"),
        "{}",
        failed.err
    );
    assert_eq!(followed.last().unwrap(), "--budget min");

    let picture = fs::read_to_string(shell.0.path().join("plan.svg")).unwrap();
    assert!(picture.contains("decoder (over budget)") && picture.contains("weights "));
}

#[test]
fn a_length_that_the_model_cannot_take_is_named_by_its_input() {
    let shell = with_decoder();
    let cause = "axis 1 of `ids` (`new`) must be at most 100, but it is 101";
    shell
        .run("run model.onnxtxt --dim new=101 --dim old=1")
        .fails(1, cause);
    let bounded = shell.run("run model.onnxtxt --max new=101 --dim old=1");
    bounded.fails(1, cause);
    bounded.fails(
        1,
        "`new` is bounded at 101, but the model runs with at most 100",
    );
    assert_eq!(
        shell
            .run("plan model.onnxtxt --max new=100 --dim old=1")
            .err,
        ""
    );
}

#[test]
fn a_table_of_positions_limits_a_decoder() {
    let model = r#"<opset_import: ["" : 21]>
    g (float[new,2] x, float[old] past) => (y) <int64[2] shape = {100, 2}, int64 one = {1}> {
      table = ConstantOfShape (shape)
      xs = Shape <end = 1> (x)  count = Squeeze(xs)  ps = Shape(past)  start = Squeeze(ps)
      end = Add(start, count)  positions = Range(start, end, one)
      found = Gather(table, positions)  y = Add(x, found)
    }"#;
    let shell = Shell::new();
    fs::write(shell.0.path().join("model.onnxtxt"), model).unwrap();
    let notes = |options| shell.run(&format!("plan model.onnxtxt {options}")).err;
    assert_eq!(notes("--dim new=1 --max old=99"), "");
    let note = notes("--dim new=1 --max old=100");
    assert!(note.contains("`old` is bounded at 100, but the model runs with at most 99"));
    let note = notes("--max new=8 --max old=200");
    assert!(note.contains("`old` is bounded at 200, but the model runs with at most 100"));
    shell
        .run("run model.onnxtxt --dim new=1 --dim old=100")
        .fails(
            1,
            "axis 0 of `past` (`old`) must be at most 99, but it is 100",
        );
}

#[test]
fn explain_takes_names_as_reports_show_them() {
    let shell = with_decoder();
    let explain = |name: &str| {
        shell.run(&format!(
            "explain model.onnxtxt {name} --dim new=4 --dim old=1 --no-rewrite"
        ))
    };
    for name in [
        "…tokens…",
        "...Gather_output_0",
        "`/embed/tokens/Gather_output_0`",
    ] {
        assert!(
            explain(name)
                .out
                .starts_with("`/embed/tokens/Gather_output_0`: f32"),
            "{name}"
        );
    }
    explain("next…").fails(2, "stands for 2 tensors");
    explain("…absent").fails(1, "has no tensor");
}
