//! The commands, which join the stages together.

pub mod doctor;
pub mod run;
pub mod trace;
