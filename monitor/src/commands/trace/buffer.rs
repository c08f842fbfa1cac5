//! Output that is being put together. `write!` would take most of the time of reading a file.

use std::fmt::{Display, Write};
use std::net::SocketAddr;

#[derive(Default)]
pub struct Buffer(pub String);

impl Buffer {
    #[inline]
    pub fn put(&mut self, text: &str) -> &mut Self {
        self.0.push_str(text);
        self
    }

    pub fn display(&mut self, value: impl Display) -> &mut Self {
        let _ = write!(self.0, "{value}");
        self
    }

    #[inline]
    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(value))
    }

    /// `value` divided by ten to the power of `decimals`.
    #[inline]
    pub fn decimal(&mut self, value: u64, decimals: u32) -> &mut Self {
        let unit = 10u64.pow(decimals);
        self.integer(value / unit).put(".");
        self.put(&itoa::Buffer::new().format(unit + value % unit)[1..])
    }

    pub fn address(&mut self, address: SocketAddr) -> &mut Self {
        let SocketAddr::V4(address) = address else {
            return self.display(address);
        };
        for (octet, separator) in address.ip().octets().into_iter().zip(['.', '.', '.', ':']) {
            self.integer(octet).0.push(separator);
        }
        self.integer(address.port())
    }

    pub fn spaces(&mut self, count: usize) -> &mut Self {
        const SPACES: &str = "                                                                ";
        self.put(&SPACES[..count.min(SPACES.len())])
    }
}
