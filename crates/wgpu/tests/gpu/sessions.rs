use tenure_backend::{Backend, Download, Error, MemoryRange, TensorView};
use tenure_graph::ops::Duplicate;
use tenure_graph::{Builder, DType, Graph, Target};
use tenure_plan::Reuse;
use tenure_wgpu::{Adapter, Gpu, Profile, wgpu};

use super::case::{Case, Lay, adapter, gpu, session};

fn lookup() -> Graph {
    let mut b = Builder::new("lookup");
    let count = b.bounded_symbol("count", 4);
    let indices = b.input("indices", DType::I64, [count]).unwrap();
    let table = b.weight("table", [3], vec![7_u8, 8, 9]).unwrap();
    let found = b.gather(table, indices, 0).unwrap();
    b.output("found", found).unwrap();
    b.finish()
}

fn small_device(limits: wgpu::Limits) -> Option<Result<Gpu, Error>> {
    adapter().map(|adapter| adapter.open_with(limits))
}

#[test]
fn a_session_survives_a_fault_and_changes_of_shape() {
    let Some(gpu) = gpu() else { return };
    let mut session = session(&lookup(), gpu, Reuse::Auto).unwrap();
    let mut run = |indices: &[i64]| {
        let outputs = session.run(&[("indices", TensorView::new(&[indices.len()], indices))])?;
        Ok::<_, Error>(outputs.slice::<u8>("found")?.to_vec())
    };
    assert_eq!(run(&[2, 0, -2]).unwrap(), [9, 7, 8]);
    assert!(
        run(&[3])
            .unwrap_err()
            .to_string()
            .contains("index 3 is out of range for an axis of length 3")
    );
    assert_eq!(run(&[]).unwrap(), []);
    assert_eq!(run(&[1, 1, 0, 2]).unwrap(), [8, 8, 7, 9]);
}

#[test]
fn sessions_share_a_device_between_threads() {
    let Some(gpu) = gpu() else { return };
    let first = session(&lookup(), gpu, Reuse::Auto).unwrap();
    std::thread::scope(|scope| {
        for index in 0..3_i64 {
            let mut session = tenure_backend::Session::new(first.program().clone()).unwrap();
            scope.spawn(move || {
                for _ in 0..20 {
                    let outputs = session
                        .run(&[("indices", TensorView::new(&[1], &[index]))])
                        .unwrap();
                    assert_eq!(outputs.slice::<u8>("found").unwrap(), [7 + index as u8]);
                }
            });
        }
    });
}

#[test]
fn long_dispatches_fold_and_long_transfers_go_in_pieces() {
    let limits = wgpu::Limits {
        max_compute_workgroups_per_dimension: 7,
        max_buffer_size: 1 << 16,
        ..Default::default()
    };
    let mut case = Case::new();
    for _ in 0..4 {
        let x = case.random(DType::F16, &[15_001], Lay::Dense);
        case.output(x);
    }
    case.compare(small_device(limits).map(Result::unwrap), |_, _| 0.0);
}

#[test]
fn bytes_are_written_and_read_at_any_offset() {
    let Some(gpu) = gpu() else { return };
    let mut memory = gpu.allocate(11).unwrap();
    gpu.write(&mut memory, 0, DType::U8, &[1; 11]).unwrap();
    gpu.write(&mut memory, 3, DType::U8, &[2, 3, 4]).unwrap();
    let mut to = [0; 9];
    gpu.read(Download {
        from: MemoryRange {
            memory: &memory,
            offset: 1,
            bytes: 9,
        },
        dtype: DType::U8,
        to: &mut to,
    })
    .unwrap();
    assert_eq!(to, [1, 1, 2, 3, 4, 1, 1, 1, 1]);
}

#[test]
fn a_lost_device_is_an_error() {
    let Some(gpu) = adapter().map(|adapter| adapter.open().unwrap()) else {
        return;
    };
    let mut running = session(&lookup(), gpu.clone(), Reuse::Auto).unwrap();
    gpu.device().destroy();
    let inputs = [("indices", TensorView::new(&[1], &[0_i64]))];
    for _ in 0..2 {
        let result = running.run(&inputs).map(drop);
        assert!(matches!(result, Err(Error::DeviceLost(_))), "{result:?}");
    }
    let result =
        session(&lookup(), gpu, Reuse::Auto).and_then(|mut session| session.run(&inputs).map(drop));
    assert!(matches!(result, Err(Error::DeviceLost(_))), "{result:?}");
}

#[test]
fn an_unsuitable_or_unknown_device_is_an_error() {
    let unknown = Adapter::find("no such adapter");
    assert!(matches!(unknown, Err(Error::NoDevice(_))), "{unknown:?}");
    let Some(weak) = small_device(wgpu::Limits::downlevel_defaults()) else {
        return;
    };
    assert!(
        weak.unwrap_err()
            .to_string()
            .contains("allows 4 storage buffers a kernel, but 8 are needed")
    );
}

#[test]
fn what_has_no_kernel_is_refused_without_a_device() {
    let mut b = Builder::new("refused");
    let doubles = b.input("doubles", DType::F64, [3]).unwrap();
    let parts: Vec<_> = (0..8)
        .map(|at| b.input(&format!("x{at}"), DType::F32, [3]).unwrap())
        .collect();
    let values = [
        b.apply(Duplicate::Fresh, &[doubles]),
        b.relu(doubles),
        b.concat(&parts, 0),
    ];
    let verdicts = values
        .map(|value| Profile::default().supports(b.value(value.unwrap()).producer().unwrap()));
    let refusals = [
        "WGSL cannot compute with f64",
        "it needs 9 storage buffers, and a kernel can bind 8",
    ];
    assert_eq!(
        verdicts,
        [Ok(()), Err(refusals[0].into()), Err(refusals[1].into())]
    );
}
