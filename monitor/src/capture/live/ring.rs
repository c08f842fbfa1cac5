//! The daemon's end of the ring buffer.

use std::time::Duration;

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use kafkatap_ebpf::SpanHeader;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use zerocopy::FromBytes;

use crate::stream::Span;

/// The kernel puts this before each record, and aligns records to it.
const RECORD_HEADER_LEN: usize = 8;

pub struct Ring {
    ring: RingBuf<MapData>,
    wakeups: Epoll,
    bytes: usize,
}

impl Ring {
    pub(super) fn new(ring: RingBuf<MapData>, bytes: u32) -> Result<Self> {
        // Edge-triggered: the ring is readable nearly always, but the filter wakes its reader
        // only when that is worth the cost.
        let wakeups = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let on_wakeup = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0);
        wakeups.add(&ring, on_wakeup)?;
        Ok(Self {
            ring,
            wakeups,
            bytes: bytes as usize,
        })
    }

    /// Sleeps until the ring is filling up, a signal comes or the time is over.
    pub fn wait(&self, timeout: Duration) {
        let timeout = EpollTimeout::try_from(timeout).unwrap_or(EpollTimeout::MAX);
        let _ = self.wakeups.wait(&mut [EpollEvent::empty()], timeout);
    }

    /// Reads until the ring is empty or has gone round once, so at least all that it held at the
    /// start. Returns what share of the ring that was, which is 1 if there may be more.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(Span<'_>)) -> f64 {
        let mut read = 0;
        while read < self.bytes
            && let Some(record) = self.ring.next()
        {
            read += RECORD_HEADER_LEN + record.len().next_multiple_of(RECORD_HEADER_LEN);
            if let Ok((header, bytes)) = SpanHeader::ref_from_prefix(&record) {
                take(Span { header, bytes });
            }
        }
        (read as f64 / self.bytes as f64).min(1.0)
    }
}
