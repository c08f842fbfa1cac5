//! The records that cross the kernel boundary.

use core::ops::{BitOr, BitOrAssign};

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The most payload in one ring record. Longer spans are split.
pub const CHUNK_LEN: usize = 16 << 10;
/// The most that is kept of any one frame.
pub const MAX_KEPT: u32 = 8 << 20;
/// The number of byte counters for connections that are not Kafka.
pub const METERS: u32 = 1024;

/// Bits of the TCP header's flags byte.
pub mod tcp {
    pub const FIN: u8 = 0x01;
    pub const SYN: u8 = 0x02;
    pub const RST: u8 = 0x04;
    pub const ACK: u8 = 0x10;
}

/// A connection's addresses in network order, IPv4 as mapped IPv6, and its ports in host order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Flow {
    pub client: [u32; 4],
    pub broker: [u32; 4],
    pub client_port: u16,
    pub broker_port: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct SpanFlags(u16);

impl SpanFlags {
    pub const NONE: Self = Self(0);
    pub const FROM_BROKER: Self = Self(1);
    /// The handshake completed: `offset` and `ack` are where the two streams begin.
    pub const OPENED: Self = Self(1 << 1);
    pub const FIN: Self = Self(1 << 2);
    pub const RESET: Self = Self(1 << 3);
    pub const SEGMENT_START: Self = Self(1 << 4);
    pub const SEGMENT_END: Self = Self(1 << 5);
    /// The filter believes that a frame starts at `offset`.
    pub const FRAME_START: Self = Self(1 << 6);
    /// The filter knows where frames start, so what it omitted was bodies and folded frames.
    pub const SURE: Self = Self(1 << 7);
    /// The rest of the frame in which this span ends is omitted.
    pub const CUT: Self = Self(1 << 8);
    /// An earlier span of this stream did not fit the ring, so do not wait for it.
    pub const AFTER_LOSS: Self = Self(1 << 9);
    /// The frame at `offset` may be a bare SASL token.
    pub const LOGIN: Self = Self(1 << 10);
    /// The connection has counters in the fold table.
    pub const FOLDS: Self = Self(1 << 11);
    /// A connection that was only metered looks like Kafka after all.
    pub const RESUMED: Self = Self(1 << 12);
    /// What was omitted is beyond a capture file's snap length.
    pub const TRUNCATED: Self = Self(1 << 13);

    pub const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    #[must_use]
    pub const fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    #[must_use]
    pub const fn without(self, flags: Self) -> Self {
        Self(self.0 & !flags.0)
    }

    /// Those of a span's flags that hold for one piece of it.
    #[must_use]
    pub const fn of_piece(self, first: bool, last: bool) -> Self {
        const AT_START: u16 = SpanFlags::SEGMENT_START.0 | SpanFlags::FRAME_START.0;
        const AT_END: u16 = SpanFlags::SEGMENT_END.0 | SpanFlags::CUT.0;
        self.without(Self(AT_START).when(!first))
            .without(Self(AT_END).when(!last))
    }
}

impl BitOr for SpanFlags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for SpanFlags {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Starts each ring record; the span's bytes follow.
///
/// Offsets are TCP sequence numbers widened to 64 bits, so they never wrap.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SpanHeader {
    /// Never reused, unlike `flow`.
    pub connection: u64,
    pub time: u64,
    /// The bytes from here up to `offset` were left out on purpose.
    pub omitted_from: u64,
    pub offset: u64,
    /// How much of the opposite stream the sender had received.
    pub ack: u64,
    pub flow: Flow,
    pub flags: SpanFlags,
    /// Tells apart the places (interface and direction) where a packet can be seen.
    pub vantage: u16,
}

const _: () = assert!(size_of::<SpanHeader>() == 80);

/// Fixed when the filter is loaded.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Config {
    pub ring_bytes: u32,
    pub sample: u32,
    pub max_request_bytes: u32,
    /// Not zero to ship bodies whole.
    pub whole_frames: u32,
}

/// One bit for each TCP port.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct PortSet([u8; 8192]);

impl PortSet {
    pub const EMPTY: Self = Self([0; 8192]);

    /// Which end of a packet is the broker: `Some(true)` for its source. If both ports are
    /// watched the lower one wins, so that both directions agree.
    #[inline(always)]
    pub fn broker_is_source(&self, source: u16, destination: u16) -> Option<bool> {
        let watched = |port: u16| self.0[usize::from(port / 8)] & (1 << (port % 8)) != 0;
        match (watched(source), watched(destination)) {
            (false, false) => None,
            (true, true) => Some(source < destination),
            (from_broker, _) => Some(from_broker),
        }
    }
}

impl FromIterator<u16> for PortSet {
    fn from_iter<I: IntoIterator<Item = u16>>(ports: I) -> Self {
        let mut set = Self::EMPTY;
        for port in ports {
            set.0[usize::from(port / 8)] |= 1 << (port % 8);
        }
        set
    }
}

/// For the client's and the broker's stream: an offset at which the filter guessed that a frame
/// starts, and the daemon knows that one does. Unlike a position, this does not go stale.
pub type Hint = [u64; 2];

/// Indexes of the filter's own counters.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Counter {
    RingFull,
    IpFragment,
    /// A table refused a connection.
    OutOfMemory,
    /// Requests offered for folding: the fold table is worth reading.
    FoldActivity,
    /// Entries added to the fold table: it must be read whole.
    FoldEntries,
    Connections,
}

impl Counter {
    pub const COUNT: u32 = Self::Connections as u32 + 1;
}
