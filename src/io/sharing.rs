//! Work that many callers share: done once, or let through a few at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;

/// Calls of one kind in flight at once. Each holds buffers and a socket.
const AT_ONCE: usize = 40;

/// A call that takes longer is waiting rather than working, and stops holding others up.
const SLOW: Duration = Duration::from_secs(1);

/// A value for each key, made by whoever asks first while the others wait.
pub struct Once<K, V>(RefCell<HashMap<K, Rc<OnceCell<V>>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Once<K, V> {
    pub async fn get<F: Future<Output = V>>(&self, key: K, make: impl FnOnce() -> F) -> V {
        self.cell(key).get_or_init(|| Box::pin(make())).await.clone()
    }

    /// As [`Self::get`], but an error is not kept.
    pub async fn try_get<E, F: Future<Output = Result<V, E>>>(&self, key: K, make: impl FnOnce() -> F) -> Result<V, E> {
        self.cell(key).get_or_try_init(|| Box::pin(make())).await.cloned()
    }

    pub fn peek(&self, key: &K) -> Option<V> {
        self.0.borrow().get(key)?.get().cloned()
    }

    pub fn forget(&self, is_stale: impl Fn(&V) -> bool) {
        self.0.borrow_mut().retain(|_, cell| cell.get().map_or(Rc::strong_count(cell) > 1, |value| !is_stale(value)));
    }

    fn cell(&self, key: K) -> Rc<OnceCell<V>> {
        Rc::clone(self.0.borrow_mut().entry(key).or_default())
    }
}

/// Lets `WIDTH` calls through at once.
pub struct Gate<const WIDTH: usize = AT_ONCE>(Semaphore);

impl<const WIDTH: usize> Default for Gate<WIDTH> {
    fn default() -> Self {
        Self(Semaphore::new(WIDTH))
    }
}

impl<const WIDTH: usize> Gate<WIDTH> {
    pub async fn pass<F: Future>(&self, call: impl FnOnce() -> F) -> F::Output {
        self.pass_after(async {}, call).await
    }

    /// `wait` comes once the gate is open, and does not count as slowness.
    pub async fn pass_after<F: Future>(&self, wait: impl Future<Output = ()>, call: impl FnOnce() -> F) -> F::Output {
        let permit = self.0.acquire().await;
        wait.await;
        let mut work = Box::pin(call());
        if let Ok(done) = timeout(SLOW, &mut work).await {
            return done;
        }
        drop(permit);
        work.await
    }
}
