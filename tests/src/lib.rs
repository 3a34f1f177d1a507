//! What the tests share: the cases on disk, one generator of graphs, and one of programs with regions.

#![forbid(unsafe_code)]

pub mod cases;
pub mod external;
pub mod graphs;
pub mod heavy;
pub mod networks;
pub mod programs;

use tenure_runtime::{Backend, Compiled, DType, Error, Reuse, Session, Tensor, TensorView};

/// Tensors by name.
pub type Named = Vec<(String, Tensor)>;

/// The modes that a plan can have.
pub const MODES: [Reuse; 4] = [Reuse::None, Reuse::Guarded, Reuse::Waves, Reuse::Tight];

/// Borrows tensors for a run.
pub fn views(tensors: &Named) -> Vec<(&str, TensorView<'_>)> {
    tensors
        .iter()
        .map(|(name, tensor)| (name.as_str(), tensor.view()))
        .collect()
}

/// Panics unless the elements fill the shape.
pub fn tensor<T: tenure_runtime::graph::Element>(shape: &[usize], elements: &[T]) -> Tensor {
    TensorView::new(shape, elements)
        .to_tensor()
        .expect("the elements fill the shape")
}

/// Runs once in a new session, with dead bytes poisoned, and confirms that nothing counted is left alive.
pub fn run<B: Backend>(compiled: &Compiled<B>, inputs: &Named) -> Result<Named, Error> {
    let mut session = compiled.session()?;
    session.poison_dead_bytes(true);
    let outputs = run_in(&mut session, inputs);
    assert_eq!(
        (session.counted().live, session.counted().live_bytes),
        (0, 0)
    );
    outputs
}

/// Runs once, giving the session buffers for whatever it leaves to the caller, and copies the outputs.
pub fn run_in<B: Backend>(session: &mut Session<'_, B>, inputs: &Named) -> Result<Named, Error> {
    let plan = session.program().plan().clone();
    let mut outside = Named::new();
    for output in plan.graph.outputs() {
        if let tenure_runtime::plan::Home::Output(_) = plan.homes[output.value.index()] {
            outside.push((
                output.name.clone(),
                Tensor::with_room_for(plan.graph.value(output.value))?,
            ));
        }
    }
    let mut buffers: Vec<_> = outside
        .iter_mut()
        .map(|(name, tensor)| (name.as_str(), tensor.as_buffer()))
        .collect();
    let outputs = session.run_into(&views(inputs), &mut buffers)?;

    let mut copies = Named::new();
    for name in outputs.names() {
        let view = match outside.iter().find(|(known, _)| known == name) {
            Some((_, buffer)) => buffer.view().start(outputs.shape(name)?),
            None => outputs.get(name)?,
        };
        copies.push((name.into(), view.to_tensor()?));
    }
    Ok(copies)
}

/// As [`run_in`], for tensors that may name states too. The states' next values follow the outputs.
pub fn run_with_states<B: Backend>(
    session: &mut Session<'_, B>,
    tensors: &Named,
) -> Result<Named, Error> {
    let graph = session.program().plan().graph.clone();
    let mut inputs = Named::new();
    for (name, tensor) in views(tensors) {
        if graph.find_state_before(name).is_some() {
            session.set_state(name, &tensor)?;
        } else {
            inputs.push((name.into(), tensor.to_tensor()?));
        }
    }
    let mut results = run_in(session, &inputs)?;
    for state in graph.states() {
        let name = &state.after.name;
        // An importer may add a state that the file does not have.
        if tensors
            .iter()
            .any(|(given, _)| given == graph.value(state.before).name())
        {
            results.push((name.clone(), session.state(name)?));
        }
    }
    Ok(results)
}

/// All that two tensors must share to be the same.
#[derive(Debug, PartialEq)]
struct Contents<'a> {
    name: &'a str,
    dtype: DType,
    shape: Vec<usize>,
    bytes: Option<Vec<u8>>,
    strings: Option<Vec<String>>,
}

/// In the order of their names.
fn contents(tensors: &Named) -> Vec<Contents<'_>> {
    let mut contents = Vec::new();
    for (name, view) in views(tensors) {
        contents.push(Contents {
            name,
            dtype: view.dtype(),
            shape: view.shape().to_vec(),
            bytes: view.as_bytes().map(Vec::from),
            strings: view.as_strings().map(Vec::from),
        });
    }
    contents.sort_by_key(|tensor| tensor.name);
    contents
}

/// Panics unless both have the same names, types, shapes and bits.
#[track_caller]
pub fn assert_same(found: &Named, expected: &Named, context: &str) {
    assert_eq!(contents(found), contents(expected), "{context}");
}

/// Panics unless the `f32` tensors agree to `tolerance` of the largest finite element, NaNs and infinities too.
/// Tensors of other types must be the same.
#[track_caller]
pub fn assert_close(found: &Named, expected: &Named, tolerance: f32, context: &str) {
    assert_eq!(found.len(), expected.len(), "{context}");
    for ((name, found), (_, expected)) in views(found).into_iter().zip(views(expected)) {
        assert_eq!(found.shape(), expected.shape(), "`{name}` of {context}");
        if expected.dtype() != DType::F32 {
            assert_eq!(
                found.as_bytes(),
                expected.as_bytes(),
                "`{name}` of {context}"
            );
            continue;
        }
        let found = found.slice::<f32>().expect("f32");
        let expected = expected.slice::<f32>().expect("f32");
        let scale = expected
            .iter()
            .filter(|x| x.is_finite())
            .fold(0.0_f32, |most, x| most.max(x.abs()));
        for (at, (a, b)) in found.iter().zip(expected).enumerate() {
            assert!(
                a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance * scale,
                "`{name}`[{at}] is {a}, not {b}, in {context}"
            );
        }
    }
}

/// Compiles the README's example.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
