//! Counters that stand in for requests when shipping each one is too dear.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::records::Flow;

/// When to fold a request.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Folding(u32);

impl Folding {
    /// If its kind was seen before, but for one in `Config::sample`.
    pub const SAMPLED: Self = Self(0);
    /// If its kind was seen before.
    pub const REPEATS: Self = Self(1);
    pub const ALWAYS: Self = Self(2);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FoldKey {
    pub connection: u64,
    pub api_key: i16,
    pub api_version: i16,
    padding: u32,
}

/// Requests that were counted in place of being shipped. The counts only grow.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Fold {
    pub requests: u64,
    pub bytes: u64,
    pub flow: Flow,
    /// Requests folded since one was last shipped.
    streak: u32,
}

impl FoldKey {
    #[inline(always)]
    pub fn new(connection: u64, api_key: i16, api_version: i16) -> Self {
        Self {
            connection,
            api_key,
            api_version,
            padding: 0,
        }
    }
}

impl Fold {
    /// The counters for the first request of its kind, which has been counted in them only if it
    /// cannot be shipped.
    #[inline(always)]
    pub fn first(flow: Flow, size: u32, folding: Folding) -> Self {
        let counted = u64::from(folding == Folding::ALWAYS);
        Self {
            requests: counted,
            bytes: counted * (u64::from(size) + 4),
            flow,
            streak: 0,
        }
    }

    /// Counts a request and returns true, unless it is its turn to be shipped.
    #[inline(always)]
    pub fn offer(&mut self, size: u32, folding: Folding, sample: u32) -> bool {
        self.streak = self.streak.saturating_add(1);
        if folding == Folding::SAMPLED && self.streak >= sample {
            self.streak = 0;
            return false;
        }
        self.requests += 1;
        self.bytes += u64::from(size) + 4;
        true
    }
}
