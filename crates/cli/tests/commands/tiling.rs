//! Budgets that take tiles, as the command shows and saves them.

use super::Shell;

const MODEL: &str = "@tiling/deconv_second_buffer";

fn arena(shell: &Shell, options: &str) -> u64 {
    let plan = shell
        .run(&format!("plan {MODEL} --format json {options}"))
        .json();
    assert_eq!(plan["extra_work"], 0.0);
    plan["arena_bytes"].as_u64().unwrap()
}

#[test]
fn a_budget_under_the_least_names_the_least_and_its_tensors() {
    let shell = Shell::new();
    let least = arena(&shell, "--budget min");
    assert!(least < arena(&shell, "--no-tiling") / 16);
    assert_eq!(arena(&shell, &format!("--budget {least}")), least);

    let refused = shell.run(&format!("plan {MODEL} --budget 1KiB"));
    refused.fails(3, &format!("({least} bytes)"));
    refused.fails(3, "`large`");
    shell
        .run(&format!("plan {MODEL} --budget 1MiB --no-tiling"))
        .fails(3, "4.00 MiB");
}

#[test]
fn a_saved_plan_keeps_its_tiles() {
    let shell = Shell::new();
    for options in [
        "--budget min",
        "--budget 1MiB",
        "--no-tiling",
        "--order auto",
    ] {
        assert_eq!(
            shell
                .run(&format!(
                    "plan {MODEL} --format json -o plan.json {options}"
                ))
                .status,
            0
        );
        assert!(
            shell
                .run(&format!("check {MODEL} plan.json"))
                .out
                .starts_with("ok"),
            "{options}"
        );
    }

    shell.run(&format!(
        "plan {MODEL} --format json -o plan.json --budget min"
    ));
    let run = shell.run(&format!("run {MODEL} --plan plan.json --format json"));
    assert_eq!(run.json()["arena_bytes"], arena(&shell, "--budget min"));
}

#[test]
fn a_saved_plan_that_does_not_mention_tiling_has_whole_tensors() {
    let shell = Shell::new();
    let mut plan = shell
        .run(&format!("plan {MODEL} --format json --no-tiling"))
        .json();
    plan["options"]
        .as_object_mut()
        .unwrap()
        .remove("no_tiling")
        .unwrap();
    plan.as_object_mut().unwrap().remove("extra_work").unwrap();
    std::fs::write(shell.path("plan.json"), plan.to_string()).unwrap();
    assert!(
        shell
            .run(&format!("check {MODEL} plan.json"))
            .out
            .starts_with("ok")
    );
}

#[test]
fn the_tradeoff_runs_from_whole_tensors_to_the_least() {
    let shell = Shell::new();
    let front = shell
        .run(&format!("plan {MODEL} --tradeoff --format json"))
        .json();
    let plans = front["tradeoff"].as_array().unwrap();
    assert_eq!(plans[0]["budget_bytes"], arena(&shell, "--no-tiling"));
    assert_eq!(
        plans[plans.len() - 1]["budget_bytes"],
        arena(&shell, "--budget min")
    );

    for format in ["svg", "html"] {
        let picture = shell.run(&format!("plan {MODEL} --tradeoff --format {format}"));
        assert_eq!(picture.out.matches("<circle").count(), plans.len());
    }
    shell
        .run(&format!("plan {MODEL} --tradeoff --format csv"))
        .fails(2, "--tradeoff");
}
