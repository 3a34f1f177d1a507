use std::sync::{Arc, Barrier};

use tenure_backend::{
    Elements, ElementsMut, Error, Fault, Invocation, Program, Session, TensorView,
};
use tenure_cpu::Cpu;
use tenure_graph::ops::Opaque;
use tenure_graph::{Builder, DType, TensorType};
use tenure_plan::{Options, Reuse};

const LENGTH: usize = 1 << 15;

/// `Step(x) + Step(x)`, whose two steps are one wave.
fn two_branches(cpu: Cpu) -> Result<Arc<Program<Cpu>>, Error> {
    let mut b = Builder::new("branches");
    let x = b.input("x", DType::U8, [LENGTH]).unwrap();
    let step = Opaque::new("Step", [TensorType::new(DType::U8, [LENGTH])]);
    let [left, right] = [step.clone(), step].map(|step| b.apply(step, &[x]).unwrap());
    let y = b.add(left, right).unwrap();
    b.output("y", y).unwrap();
    let options = Options {
        reuse: Reuse::Guarded,
        ..Options::default()
    };
    Program::new(tenure_plan::plan(b.finish(), &cpu, &options).unwrap(), cpu).map(Arc::new)
}

fn copy(mut call: Invocation<'_>) -> Result<(), Fault> {
    let Elements::Bytes(x) = call.operands.get(0).data else {
        panic!("the operator takes bytes")
    };
    let ElementsMut::Bytes(y) = call.results.next().unwrap().data else {
        panic!("the operator gives bytes")
    };
    y.copy_from_slice(x);
    if x[0] == 0 {
        Err(Fault::Other("zero".into()))
    } else {
        Ok(())
    }
}

fn run(program: &Arc<Program<Cpu>>, x: u8) -> Result<Vec<u8>, Error> {
    let mut session = Session::new(program.clone())?;
    Ok(session
        .run(&[("x", TensorView::new(&[LENGTH], &[x; LENGTH]))])?
        .slice("y")?
        .to_vec())
}

#[test]
fn the_small_commands_of_a_wave_run_at_once() {
    // Neither step can end unless the other has begun.
    let both = Barrier::new(2);
    let cpu = Cpu::new(2).with_kernel("Step", move |call| {
        both.wait();
        copy(call)
    });
    let program = two_branches(cpu).unwrap();
    assert!(matches!(
        run(&program, 0),
        Err(Error::Kernel {
            fault: Fault::Other(_),
            ..
        })
    ));
    assert_eq!(run(&program, 3).unwrap(), [6; LENGTH]);
}

#[test]
fn one_cpu_serves_many_threads() {
    let program = &two_branches(Cpu::new(2).with_kernel("Step", copy)).unwrap();
    std::thread::scope(|scope| {
        for x in 1..5 {
            scope.spawn(move || {
                for _ in 0..8 {
                    assert_eq!(run(program, x).unwrap(), [2 * x; LENGTH]);
                }
            });
        }
    });
}

#[test]
fn an_operator_without_a_kernel_is_refused_by_name() {
    assert!(
        matches!(two_branches(Cpu::default()), Err(Error::Unsupported { op, .. }) if op == "Step")
    );
}
