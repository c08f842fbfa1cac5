//! How live capture is doing.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// Each interface, and whether the filter is attached to it.
    pub interfaces: Vec<(String, bool)>,
    pub sample: u32,
    /// The recent peak, from 0 to 1.
    pub ring_fill: f64,
    /// Each bounded table's name, use and capacity.
    pub tables: Vec<(&'static str, usize, usize)>,
}
