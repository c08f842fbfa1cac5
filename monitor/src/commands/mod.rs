//! The commands, which join the stages together.

pub mod run;
pub mod trace;
