//! Reports, as snapshots.

use tenure_report::Diagram;
use tenure_runtime::graph::Aligned;
use tenure_runtime::{Builder, CheckedPlan, DType, Model, Options, plan};

use crate::{model, plain};

const TARGET: Aligned = Aligned(64);

fn block() -> CheckedPlan {
    let block = model(
        "block (float[32,16] x, float[16,64] up, float[64,16] down) => (float[32,16] y) {
           skip = Neg(x)  wide = MatMul(skip, up)  active = Relu(wide)  flipped = Transpose(active)
           narrow = MatMul(active, down)  side = Relu(skip)  sum = Add(narrow, side)  y = Add(sum, skip)
         }",
    );
    block.plan(&TARGET, &Options::new().fuse(false)).unwrap()
}

#[test]
fn summary() {
    insta::assert_snapshot!(plain(&tenure_report::summary(&block(), &TARGET)));
}

#[test]
fn svg() {
    insta::assert_snapshot!(tenure_report::svg(&Diagram::of_plan(&block())));
}

#[test]
fn dot() {
    insta::assert_snapshot!(tenure_report::dot(&block()));
}

#[test]
fn explanations() {
    let explain = |name| plain(&tenure_report::explain(&block(), &TARGET, name).unwrap());
    insta::assert_snapshot!(
        ["x", "skip", "active", "narrow", "side", "y"]
            .map(explain)
            .join("\n")
    );
}

#[test]
fn comparison() {
    let graph = block().graph.clone();
    let plan = |reuse, order| {
        plan::plan(
            graph.clone(),
            &TARGET,
            &plan::Options {
                reuse,
                order,
                ..Default::default()
            },
        )
    };
    insta::assert_snapshot!(plain(
        &tenure_report::comparison(|reuse, order| plan(reuse, order).map(CheckedPlan::into_inner))
            .unwrap()
    ));
}

#[test]
fn names_stay_text_in_every_format() {
    let name = "</script><b x=\"\u{1b}[31m\u{9b}\n&lt;\\";
    let mut b = Builder::new(name);
    b.label(name);
    let length = b.bounded_symbol(name, 64);
    let x = b.input("x", DType::F32, [length]).unwrap();
    let y = b.neg(x).unwrap();
    b.output(name, y).unwrap();
    let plan = Model::from(b.finish())
        .plan(&TARGET, &Options::new())
        .unwrap();

    let diagram = Diagram::of_plan(&plan);
    let json = tenure_report::to_json(&tenure_report::PlanJson::of(&plan, &TARGET)).unwrap();
    let svg = tenure_report::svg(&diagram);
    let html = tenure_report::html(&diagram);
    let dot = tenure_report::dot(&plan);
    let texts = [
        tenure_report::summary(&plan, &TARGET),
        tenure_report::listing(&plan),
        tenure_report::explain(&plan, &TARGET, name).unwrap(),
    ];
    for report in texts.iter().chain([&json, &svg, &html, &dot]) {
        assert!(
            !report.contains("\u{1b}[31m")
                && !report.contains('\u{9b}')
                && !report.contains("\n&lt;"),
            "{report}"
        );
    }
    assert!(
        !svg.contains("<b ") && !html.contains("<b ") && html.matches("</script>").count() == 2
    );
    assert!(
        dot.contains(r#"</script><b x=\"\\u{1b}[31m\\u{9b}\\n&amp;lt;\\"#),
        "{dot}"
    );
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["buffers"][0]["name"],
        name
    );
}
