//! Prints the graph that a model imports to: `cargo run -p tenure-onnx --example describe -- MODEL`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("give the path of a model")?;
    println!(
        "{}",
        tenure_onnx::load(path).map_err(|error| error.to_string())?
    );
    Ok(())
}
