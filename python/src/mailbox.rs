//! A queue on which Python's threads wait.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, PoisonError},
    time::Duration,
};

use pyo3::Python;

use crate::lock;

pub(crate) struct Mailbox<T> {
    state: Mutex<State<T>>,
    filled: Condvar,
}

struct State<T> {
    items: VecDeque<T>,
    waiting: usize,
}

impl<T: Send> Mailbox<T> {
    pub(crate) fn new() -> Self {
        let (items, filled) = (VecDeque::new(), Condvar::new());
        let state = Mutex::new(State { items, waiting: 0 });
        Self { state, filled }
    }

    pub(crate) fn push(&self, item: T) {
        lock(&self.state).items.push_back(item);
        self.filled.notify_one();
    }

    /// Gives the item back unless a thread is waiting that will take it.
    pub(crate) fn offer(&self, item: T) -> Result<(), T> {
        let mut state = lock(&self.state);
        if state.waiting <= state.items.len() {
            return Err(item);
        }
        state.items.push_back(item);
        drop(state);
        self.filled.notify_one();
        Ok(())
    }

    /// Lets other Python threads run while it waits.
    pub(crate) fn pop(&self, py: Python<'_>, limit: Duration) -> Option<T> {
        py.detach(|| {
            let mut state = lock(&self.state);
            state.waiting += 1;
            let woken = (self.filled).wait_timeout_while(state, limit, |it| it.items.is_empty());
            let (mut state, _) = woken.unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
            state.items.pop_front()
        })
    }

    pub(crate) fn take_all(&self) -> VecDeque<T> {
        std::mem::take(&mut lock(&self.state).items)
    }
}
