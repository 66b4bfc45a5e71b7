//! Values that are kept in memory for a while, within a bound.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;

/// A value and its size. All caches hold this one type, since the library takes seconds to compile for each.
type Entry = (Arc<dyn Any + Send + Sync>, usize);

/// When it is full, it drops what has gone unused for longest.
pub struct Cache<V>(moka::sync::Cache<String, Entry>, PhantomData<V>);

impl<V: Clone + Send + Sync + 'static> Cache<V> {
    /// `capacity` bounds the sum of the sizes. `kept_for` counts from when a value is inserted.
    pub fn new(capacity: u64, kept_for: Duration) -> Self {
        Self(new_entries(capacity, kept_for), PhantomData)
    }

    pub fn get(&self, key: &str) -> Option<V> {
        self.0.get(key)?.0.downcast_ref().cloned()
    }

    pub fn insert(&self, key: String, value: V, size: usize) {
        self.0.insert(key, (Arc::new(value), size));
    }

    /// Of callers that race, one makes the value, and all get it.
    pub fn get_or_make<E>(&self, key: String, size: usize, make: impl Fn() -> Result<V, E>) -> Result<V, E> {
        let mut failure = None;
        let entry: &mut dyn FnMut() -> Option<Entry> =
            &mut || Some((Arc::new(make().map_err(|error| failure = Some(error)).ok()?), size));
        let kept = self.0.optionally_get_with(key, entry).and_then(|(value, _)| value.downcast_ref().cloned());
        // An error cannot be shared, so one who has waited for another's failure tries for their own.
        kept.map(Ok).or(failure.map(Err)).unwrap_or_else(make)
    }

    pub fn remove(&self, key: &str) -> Option<V> {
        self.0.remove(key)?.0.downcast_ref().cloned()
    }

    /// Frees their memory, which otherwise waits for the cache's next use.
    pub fn drop_expired(&self) {
        self.0.run_pending_tasks();
    }
}

fn new_entries(capacity: u64, kept_for: Duration) -> moka::sync::Cache<String, Entry> {
    let size = |_: &String, (_, size): &Entry| u32::try_from(*size).unwrap_or(u32::MAX);
    let builder = moka::sync::Cache::builder().max_capacity(capacity).weigher(size);
    builder.time_to_live(kept_for).eviction_policy(EvictionPolicy::lru()).build()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn callers_that_race_make_one_value_and_a_failure_is_tried_once() {
        const CALLERS: usize = 8;
        let cache = Cache::new(10, Duration::from_hours(1));
        let arrived = AtomicUsize::new(0);
        let tries = AtomicUsize::new(0);
        let make = || {
            while arrived.load(SeqCst) < CALLERS {
                std::thread::yield_now();
            }
            Ok::<_, usize>(tries.fetch_add(1, SeqCst))
        };
        let call = || {
            arrived.fetch_add(1, SeqCst);
            assert_eq!(cache.get_or_make("key".into(), 1, make), Ok(0));
        };
        std::thread::scope(|scope| (0..CALLERS).for_each(|_| drop(scope.spawn(call))));
        assert_eq!(cache.get_or_make("other".into(), 1, || Err(tries.fetch_add(1, SeqCst))), Err(1));
    }

    #[test]
    fn a_value_is_made_once_and_an_error_is_not_kept() {
        let cache = Cache::new(10, Duration::from_hours(1));
        for (made, given) in [(Err("first"), Err("first")), (Ok(1), Ok(1)), (Ok(2), Ok(1)), (Err("late"), Ok(1))] {
            assert_eq!(cache.get_or_make("key".into(), 1, || made), given);
        }
        assert_eq!((cache.remove("key"), cache.get("key")), (Some(1), None));
    }

    #[test]
    fn the_sizes_are_bounded_and_the_newest_value_stays() {
        let cache = Cache::new(10, Duration::from_hours(1));
        for key in ["old", "new"] {
            cache.insert(key.into(), (), 6);
            cache.drop_expired();
        }
        assert_eq!((cache.get("old"), cache.get("new")), (None, Some(())));
    }
}
