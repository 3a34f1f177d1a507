//! The counted store on its own.

use tenure_runtime::backend::{Store, StoreError};

#[test]
fn stale_and_foreign_handles_are_errors() {
    let [store, other] = [0; 2].map(|_| Store::<String>::new(None));
    let old = store.insert("old".into()).unwrap();
    store.release(old).unwrap();
    let new = store.insert("new".into()).unwrap();
    assert_eq!(
        [store.retain(old), store.release(old), other.release(new)],
        [Err(StoreError::StaleHandle); 3]
    );
    assert_eq!(store.read(new, String::clone).unwrap(), "new");
}

#[test]
fn freed_blocks_are_recycled_and_the_limit_holds() {
    let store = Store::new(Some(100));
    let first = store.insert("x".repeat(60)).unwrap();
    assert_eq!(store.insert("y".repeat(60)), Err(StoreError::OverBudget { needed: 120, limit: 100 }));
    let address = store.read(first, |text| text.as_ptr()).unwrap();
    store.release(first).unwrap();
    let recycled = store.recycle(|text| text.capacity() >= 50).unwrap();
    assert_eq!((recycled.as_ptr(), recycled.len()), (address, 0));
    let stats = store.stats();
    assert_eq!((stats.live, stats.live_bytes, stats.peak, stats.peak_bytes), (0, 0, 1, 60));
}

#[test]
fn threads_share_values_and_every_count_ends_at_zero() {
    let store = Store::new(None);
    let shared = store.insert("shared".to_string()).unwrap();
    let work = |thread: usize| {
        let keep = |round: usize| {
            store.retain(shared).unwrap();
            let own = store.insert(format!("{thread} {round}")).unwrap();
            assert_eq!(store.read(own, String::clone).unwrap(), format!("{thread} {round}"));
            store.release(shared).unwrap();
            own
        };
        (0..500).map(keep).collect::<Vec<_>>()
    };
    let handles: Vec<_> = std::thread::scope(|scope| {
        [0, 1, 2, 3].map(|thread| scope.spawn(move || work(thread))).map(|it| it.join().unwrap()).concat()
    });
    assert_eq!(store.stats().live, 2001);
    handles.into_iter().chain([shared]).for_each(|handle| store.release(handle).unwrap());
    assert_eq!((store.stats().live, store.stats().live_bytes), (0, 0));
}
