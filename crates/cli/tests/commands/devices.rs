//! Several memories, and exports. `cargo xtask firmware` builds and runs those.

use std::fs;

use super::Shell;

const MODEL: &str = "@tiling/deconv_second_buffer";

#[test]
fn a_plan_is_tiled_until_it_fits_the_memories() {
    let shell = Shell::new();
    let options = "--memory fast=40KiB --memory slow=1MiB";
    let plan = shell
        .run(&format!("plan {MODEL} --format json {options}"))
        .json();
    let arenas: Vec<u64> = serde_json::from_value(plan["arenas"].clone()).unwrap();
    assert!(
        matches!(arenas[..], [1..=40_960, 1..=1_048_576]),
        "{arenas:?}"
    );
    assert!(
        shell
            .run(&format!("plan {MODEL} {options}"))
            .out
            .contains("of 40.0 KiB")
    );

    let outputs = |options| {
        shell
            .run(&format!("run {MODEL} --format json {options}"))
            .json()["outputs"]
            .clone()
    };
    assert_eq!(outputs(options), outputs("--no-tiling"));
    assert_eq!(
        outputs("--memory none=0 --memory all=64MiB --memory spare=1KiB"),
        outputs("--no-tiling")
    );
    shell.run(&format!(
        "plan {MODEL} --format json -o plan.json {options}"
    ));
    assert!(
        shell
            .run(&format!("check {MODEL} plan.json"))
            .out
            .starts_with("ok")
    );

    shell
        .run(&format!("plan {MODEL} --memory a=1KiB --memory b=2KiB"))
        .fails(3, "1.00 KiB and 2.00 KiB");
    shell
        .run(&format!("plan {MODEL} --memory a=1MiB --memory a=2MiB"))
        .fails(2, "two memories are called `a`");
}

#[test]
fn pack_names_the_memory_of_each_buffer() {
    let shell = Shell::new();
    let path = shell.0.path().join("buffers.csv");
    fs::write(&path, "id,lower,upper,size\nlong,0,4,64\nshort,1,2,64\n").unwrap();
    let packed = shell
        .run("pack buffers.csv --memory =tcm=64 --memory ram=1KiB")
        .out;
    assert_eq!(
        packed,
        "id,lower,upper,size,offset,memory\nlong,0,4,64,0,ram\nshort,1,2,64,0,'=tcm\n"
    );
    shell
        .run("pack buffers.csv --memory a=64 --memory b=63")
        .fails(3, "need 128");

    fs::write(&path, packed).unwrap();
    shell
        .run("pack buffers.csv --memory =tcm=64 --memory ram=1KiB")
        .fails(1, "an offset in `ram`");
}

#[test]
fn an_export_has_loops_and_replaces_only_an_earlier_one() {
    let shell = Shell::new();
    let read = |path: &str| fs::read_to_string(shell.0.path().join(path)).unwrap();
    for _ in 0..2 {
        assert_eq!(
            shell
                .run(&format!("export {MODEL} --budget min --name net -o out"))
                .status,
            0
        );
    }
    let plan = shell
        .run(&format!("plan {MODEL} --budget min --format json"))
        .json();
    assert!(read("out/c/net.h").contains(&format!(
        "#define NET_ARENA_BYTES {}\n",
        plan["arena_bytes"]
    )));
    assert!(read("out/src/steps.rs").contains("for part in 0.."));
    assert!(read("out/kernels/src/lib.rs").contains("#![no_std]"));

    fs::write(shell.0.path().join("Cargo.toml"), "mine").unwrap();
    shell
        .run(&format!("export {MODEL} --name net -o ."))
        .fails(2, "no part of an earlier export");
    assert_eq!(read("Cargo.toml"), "mine");
    shell
        .run(&format!("export {MODEL} --name my-net -o other"))
        .fails(2, "letters, digits and underscores");
    shell
        .run("export @control/loop_makes_strings --name net -o other")
        .fails(1, "is counted");
    assert!(!shell.0.path().join("other").exists());
}

#[test]
fn the_names_of_a_model_stay_text() {
    let shell = Shell::new();
    let name = r#""*/ \" ??/ /* {x}""#;
    let model = format!(
        r#"<opset_import: ["" : 21]> g (float[2] x) => (float[2] {name}) {{ {name} = Neg(x) }}"#
    );
    fs::write(shell.0.path().join("model.onnxtxt"), model).unwrap();
    assert_eq!(
        shell.run("export model.onnxtxt --name net -o out").status,
        0
    );

    let read = |path: &str| fs::read_to_string(shell.0.path().join(path)).unwrap();
    assert!(
        read("out/c/net.h").contains(r#"NET_OUTPUT_0_NAME "\052/ \042 \077\077/ /\052 \173x\175""#)
    );
    assert!(read("out/src/lib.rs").contains(&format!("OUTPUT_0_NAME: &str = {name};")));
}
