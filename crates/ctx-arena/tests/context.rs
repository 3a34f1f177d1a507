//! The context through its public calls.

use ctx_arena::{ALIGNMENT, Context, Data, Error, Mode, TensorSpec};

fn matrix() -> TensorSpec<'static> {
    TensorSpec {
        name: "m",
        dtype: 7,
        shape: &[2, 3],
        strides: &[3, 1],
        data_bytes: 24,
        ..Default::default()
    }
}

#[test]
fn a_record_reads_back() {
    let mut context = Context::new(1024, Mode::NoAlloc).unwrap();
    let root = context.new_tensor(&matrix()).unwrap();
    let view = context
        .new_tensor(&TensorSpec {
            name: "näme",
            offset: 3,
            links: &[root],
            ..matrix()
        })
        .unwrap();
    context.set_external(root, 42).unwrap();
    context.rename(root, "root").unwrap();

    let tensor = context.tensor(view).unwrap();
    assert_eq!((tensor.name(), tensor.dtype, tensor.offset), ("näme", 7, 3));
    assert_eq!(
        (tensor.shape, tensor.strides, tensor.data),
        (&[2, 3][..], &[3, 1][..], Data::Unplaced)
    );
    let linked = context.tensor(tensor.links().next().unwrap()).unwrap();
    assert_eq!((linked.name(), linked.data), ("root", Data::External(42)));
    assert_eq!(context.data_mut(view), Err(Error::DataElsewhere));
}

#[test]
fn the_stated_size_holds_exactly_that_many_tensors_at_any_alignment() {
    for mode in [Mode::NoAlloc, Mode::WithData] {
        for skew in 0..ALIGNMENT {
            let each = matrix().footprint(mode);
            let mut block = vec![0; skew + Context::bytes_for(10, each)];
            let mut context = Context::in_block(&mut block[skew..], mode);
            let made = std::iter::from_fn(|| context.new_tensor(&matrix()).ok()).count();
            assert_eq!((made, context.used()), (10, 10 * each.bytes()));
        }
    }
}

#[test]
fn a_full_context_says_by_how_much_and_stays_usable() {
    let mut context = Context::new(64, Mode::WithData).unwrap();
    let needed = matrix().footprint(Mode::WithData).bytes();
    assert_eq!(
        context.new_tensor(&matrix()),
        Err(Error::Full {
            needed,
            available: 64
        })
    );
    let huge = TensorSpec {
        data_bytes: usize::MAX,
        ..matrix()
    };
    assert_eq!(
        context.new_tensor(&huge),
        Err(Error::Full {
            needed: usize::MAX,
            available: 64
        })
    );

    context.alloc(&[1_u8]).unwrap();
    let words = context.alloc(&[5_u64, 6]).unwrap();
    assert_eq!(
        (context.get(words).unwrap(), context.used()),
        (&[5, 6][..], 24)
    );
}

#[test]
fn inline_data_is_aligned_and_starts_as_zeros_after_a_reset() {
    let mut context = Context::new(512, Mode::WithData).unwrap();
    for _ in 0..2 {
        let tensor = context.new_tensor(&matrix()).unwrap();
        let data = context.data_mut(tensor).unwrap();
        assert_eq!(
            (data.as_ptr().addr() % ALIGNMENT, &*data),
            (0, &[0; 24][..])
        );
        data.fill(9);
        assert_eq!(context.tensor(tensor).unwrap().data, Data::Inline(&[9; 24]));
        context.reset();
    }
}

#[test]
fn stale_and_foreign_handles_are_refused() {
    let mut one = Context::new(512, Mode::NoAlloc).unwrap();
    let mut other = Context::new(512, Mode::NoAlloc).unwrap();
    let old = one.new_tensor(&matrix()).unwrap();
    other.new_tensor(&matrix()).unwrap();
    assert_eq!(other.tensor(old).unwrap_err(), Error::StaleHandle);
    assert_eq!(
        other.new_tensor(&TensorSpec {
            links: &[old],
            ..matrix()
        }),
        Err(Error::StaleHandle)
    );

    one.reset();
    one.new_tensor(&matrix()).unwrap();
    assert_eq!(one.tensor(old).unwrap_err(), Error::StaleHandle);
}

#[test]
fn handles_survive_relocation() {
    let mut context = Context::new(160, Mode::NoAlloc).unwrap();
    let tensor = context.new_tensor(&matrix()).unwrap();
    context.relocate(4096).unwrap();
    assert_eq!(
        (context.tensor(tensor).unwrap().name(), context.capacity()),
        ("m", 4096)
    );
    assert!(matches!(
        context.relocate(8),
        Err(Error::Full { available: 8, .. })
    ));
}
