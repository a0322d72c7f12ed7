use std::sync::Arc;
use std::thread;

use super::*;

/// A kind whose indices no other test here takes.
const SOME_KIND: usize = yonder_lock_t::KIND;
static TABLE: Table<Arc<u64>> = Table::new();

#[test]
fn a_closed_object_goes_with_its_last_holder_and_its_handle_never_returns() {
    let object = Arc::new(7);
    let (id, ()) = TABLE.insert(SOME_KIND, object.clone(), |_| ()).unwrap();
    let (first, second) = (TABLE.hold(SOME_KIND, id).unwrap(), TABLE.hold(SOME_KIND, id).unwrap());
    assert!(TABLE.take(SOME_KIND, id).is_err());
    first.close().unwrap();
    assert!(second.close().is_err() && TABLE.hold(SOME_KIND, id).is_err());
    drop(first);
    assert_eq!((**second, Arc::strong_count(&object)), (7, 2));
    drop(second);
    assert_eq!(Arc::strong_count(&object), 1);

    let (next, ()) = TABLE.insert(SOME_KIND, object, |_| ()).unwrap();
    assert!(next & INDEX == id & INDEX && TABLE.hold(SOME_KIND, id).is_err());
    // Not even the closed state's own bits, with no kind, open it.
    assert!((INDEX_BITS..64).all(|bit| TABLE.hold(SOME_KIND, next ^ 1 << bit).is_err()));
    TABLE.take(SOME_KIND, next).unwrap();
    assert!(TABLE.hold(SOME_KIND, next & !KIND).is_err());
}

#[test]
fn threads_fill_many_chunks_and_each_finds_its_own() {
    let fill = |thread: u64| {
        let values = || (0..3000).map(|count| thread << 32 | count);
        let insert = |value| TABLE.insert(SOME_KIND, Arc::new(value), |_| ()).unwrap().0;
        let ids: Vec<_> = values().map(insert).collect();
        assert!(ids.into_iter().map(|id| *TABLE.take(SOME_KIND, id).unwrap()).eq(values()));
    };
    thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || fill(thread))));
}

#[test]
fn a_closer_waits_for_a_marked_thread() {
    prepare();
    marks::enrol();
    let Some(mark) = marks::set(77) else {
        assert!(std::env::var_os("CI").is_none(), "this kernel refuses membarrier");
        return eprintln!("SKIPPED: this kernel refuses membarrier");
    };
    assert!(marks::set(78).is_none());
    let closer = thread::spawn(|| marks::wait_until_clear(77).unwrap());
    for _ in 0..20 {
        thread::spawn(|| marks::wait_until_clear(78).unwrap()).join().unwrap();
    }
    assert!(!closer.is_finished());
    drop(mark);
    closer.join().unwrap();
}
