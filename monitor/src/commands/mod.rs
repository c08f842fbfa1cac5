//! The commands, which join the stages together.

pub mod doctor;
pub mod report;
pub mod run;
mod source;
pub mod top;
pub mod trace;
