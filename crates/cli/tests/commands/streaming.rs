//! Total budgets, as the command shows and saves them.

use super::Shell;

const WEIGHT_BYTES: u64 = 2 << 20;

/// With `m.onnxtxt`, whose two matrices lie in a file beside it.
fn shell() -> Shell {
    let shell = Shell::new();
    shell.model(
        r#"g (float[4, 512] x) => (y)
           <float[512, 512] a = ["location": "data"], float[512, 512] b = ["location": "data", "offset": "1048576"]> {
             h = MatMul(x, a)  r = Relu(h)  y = MatMul(r, b)
           }"#,
    );
    let numbers = (0..WEIGHT_BYTES / 4).map(|at| (at % 5) as f32 / 512.0);
    shell.write("data", Vec::from_iter(numbers.flat_map(f32::to_le_bytes)));
    shell
}

fn figure(shell: &Shell, options: &str, key: &str) -> u64 {
    let plan = shell.run(&format!("plan m.onnxtxt --format json {options}"));
    plan.json()[key].as_u64().unwrap()
}

#[test]
fn a_total_under_the_least_names_the_least() {
    let shell = shell();
    let least = figure(&shell, "--total-budget min", "total_bytes");
    assert!(least < WEIGHT_BYTES / 16);
    assert_eq!(
        figure(&shell, "--total-budget min", "streamed_bytes"),
        WEIGHT_BYTES
    );
    assert_eq!(figure(&shell, "--total-budget 3MiB", "streamed_bytes"), 0);
    shell
        .run(&format!("plan m.onnxtxt --total-budget {}", least - 1))
        .fails(3, &format!("({least} bytes)"));
}

#[test]
fn a_saved_plan_keeps_its_loads() {
    let shell = shell();
    shell.run("run m.onnxtxt --outputs out.npz");
    let expected = shell.floats("y");
    for total in ["min", "1.5MiB"] {
        shell.run(&format!(
            "plan m.onnxtxt --format json -o plan.json --total-budget {total}"
        ));
        assert!(shell.run("check m.onnxtxt plan.json").out.starts_with("ok"));

        let run = shell.run("run m.onnxtxt --plan plan.json --outputs out.npz --format json");
        assert!(!run.err.contains("planned again"), "{}", run.err);
        assert!(run.json()["streamed_bytes"].as_u64() >= Some(WEIGHT_BYTES / 2));
        for (found, expected) in shell.floats("y").iter().zip(&expected) {
            assert!((found - expected).abs() < 1e-3, "{found}, not {expected}");
        }
    }
}

#[test]
fn the_tradeoff_runs_from_resident_weights_to_the_least_total() {
    let shell = shell();
    let front = shell.run("plan m.onnxtxt --tradeoff --format json").json();
    let plans = front["total_tradeoff"].as_array().unwrap();
    assert_eq!(plans[0]["streamed_bytes"], 0);
    assert_eq!(
        plans[plans.len() - 1]["total_budget_bytes"],
        figure(&shell, "--total-budget min", "total_bytes")
    );
    let middle = &plans[plans.len() / 2];
    let option = format!("--total-budget {}", middle["total_budget_bytes"]);
    assert_eq!(
        middle["streamed_bytes"],
        figure(&shell, &option, "streamed_bytes")
    );
    assert!(shell.run("plan m.onnxtxt --tradeoff").out.contains(&option));

    let points = plans.len() + front["tradeoff"].as_array().unwrap().len();
    for format in ["svg", "html"] {
        let picture = shell.run(&format!("plan m.onnxtxt --tradeoff --format {format}"));
        assert_eq!(picture.out.matches("<circle").count(), points);
    }
}
