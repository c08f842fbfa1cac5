//! One cap on the memory of many connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The bytes that are left.
#[derive(Clone)]
pub struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    pub fn left(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn lease(&self) -> Lease {
        Lease {
            budget: self.clone(),
            bytes: 0,
        }
    }
}

/// A share of a budget, given back on drop.
pub struct Lease {
    budget: Budget,
    bytes: usize,
}

impl Lease {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns false, and changes nothing, if the budget does not have that much.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let take = |left: usize| (left + self.bytes).checked_sub(bytes);
        let granted = self.budget.0.fetch_update(Relaxed, Relaxed, take).is_ok();
        if granted {
            self.bytes = bytes;
        }
        granted
    }

    pub fn grow(&mut self, bytes: usize) -> bool {
        self.resize(self.bytes + bytes)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.resize(0);
    }
}
