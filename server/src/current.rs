//! A value that a reload of the configuration replaces.

use std::sync::Arc;

use tokio::sync::watch;

/// Its clones share the value. What [`Self::get`] has returned stays as it was.
pub struct Current<T>(watch::Sender<Arc<T>>);

impl<T> Clone for Current<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Current<T> {
    pub fn new(value: impl Into<Arc<T>>) -> Self {
        Self(watch::Sender::new(value.into()))
    }

    pub fn get(&self) -> Arc<T> {
        self.0.borrow().clone()
    }

    pub fn set(&self, value: impl Into<Arc<T>>) {
        self.0.send_replace(value.into());
    }

    pub fn watch(&self) -> watch::Receiver<Arc<T>> {
        self.0.subscribe()
    }

    /// Works with the value until that is replaced, and then with the next. The work must be safe to cut short.
    pub async fn run_for_ever<F: Future<Output = ()>>(&self, work: impl Fn(Arc<T>) -> F) {
        let mut values = self.watch();
        loop {
            let value = values.borrow_and_update().clone();
            tokio::select! {
                () = work(value) => drop(values.changed().await),
                _ = values.changed() => {}
            }
        }
    }
}
