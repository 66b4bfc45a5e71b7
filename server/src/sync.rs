//! Locks around plain data, which a panic elsewhere cannot leave half changed.

pub use sandbox_client::lock;
