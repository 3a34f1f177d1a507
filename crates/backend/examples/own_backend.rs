//! A whole back end, for one operator. Planning, memory, bounded shapes, state and control flow come with it.

use std::sync::Arc;

use tenure_backend::{
    Elements, ElementsMut, Error, Failure, HostBackend, HostWave, Program, Session, TensorView,
};
use tenure_graph::{Builder, DType, Node, Op, Target, Term, Unary};

#[derive(Clone)]
struct Scalar;

fn kernel(node: Node<'_>) -> Result<fn(f32) -> f32, String> {
    let Op::Map(map) = node.op() else {
        return Err("it has only elementwise kernels".into());
    };
    match (map.0.as_single(), node.operand(0).dtype()) {
        (Some(Term::Unary(Unary::Sqrt, _)), DType::F32) if node.operand(0).is_dense() => {
            Ok(f32::sqrt)
        }
        _ => Err("it has only the square root of row-major f32".into()),
    }
}

/// What the planner needs to know.
impl Target for Scalar {
    fn name(&self) -> &str {
        "scalar"
    }

    fn alignment(&self) -> u64 {
        4
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        kernel(node).map(drop)
    }
}

impl HostBackend for Scalar {
    type Kernel = fn(f32) -> f32;

    fn compile(&self, node: Node<'_>) -> Result<Self::Kernel, Error> {
        kernel(node).map_err(|reason| Error::unsupported(self.name(), node, reason))
    }

    fn run(&self, wave: HostWave<'_, Self::Kernel>) -> Result<(), Failure> {
        for (function, mut call) in
            (0..wave.len()).filter_map(|call| Some((wave.kernel(call), wave.take(call)?)))
        {
            let operand = call.operands.get(0);
            let Some(ElementsMut::Bytes(result)) = call.results.next().map(|result| result.data)
            else {
                continue;
            };
            let result: &mut [f32] = bytemuck::cast_slice_mut(result);
            // When the plan runs the kernel in place, the operand is in the result already.
            if let Elements::Bytes(bytes) = operand.data {
                result.copy_from_slice(&bytemuck::cast_slice(bytes)[operand.view.offset..]);
            }
            result.iter_mut().for_each(|x| *x = function(*x));
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut b = Builder::new("fourth_root");
    let length = b.bounded_symbol("length", 100);
    let x = b.input("x", DType::F32, [length])?;
    let root = b.sqrt(x)?;
    let y = b.sqrt(root)?;
    b.output("y", y)?;

    let plan = tenure_plan::plan(b.finish(), &Scalar, &Default::default())?;
    println!("up to 100 numbers in {} bytes", plan.arena_bytes());
    let mut session = Session::new(Arc::new(Program::new(plan, Scalar)?))?;
    let outputs = session.run(&[("x", TensorView::new(&[2], &[16.0_f32, 81.0]))])?;
    println!("{:?}", outputs.slice::<f32>("y")?);
    Ok(())
}
