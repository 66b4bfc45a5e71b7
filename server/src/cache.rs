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

    /// Callers that race all get the same value.
    pub fn get_or_insert(&self, key: String, value: V, size: usize) -> V {
        let (kept, _) = self.0.entry(key).or_insert((Arc::new(value.clone()), size)).into_value();
        kept.downcast_ref().cloned().unwrap_or(value)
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
