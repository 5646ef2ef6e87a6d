//! The work on an XSpace profile that is done once for each event.
//!
//! What a name or a stat means is decided once for each *shape*, a set of like events, and the
//! caller does that. A shape's number, to the caller, is that of its family. It passes its
//! decisions back in between the stages:
//!
//! 1. [`Outline::new`] finds the lines and decodes the metadata.
//! 2. [`Outline::read`] decodes and checks the events, and finds their shapes.
//! 3. [`Events::link`] takes each shape's [`role`], and finds each event's cause and self time.
//! 4. [`Linked::divide`] takes the steps' roots, and gives each event a step.
//! 5. [`Rows::new`] takes the labels of the variants, lines and steps, and [`Rows::fill`] fills tables.

mod clocks;
mod descent;
mod event;
mod families;
pub mod hlo;
mod ids;
mod layouts;
mod links;
mod memory;
mod metadata;
mod outline;
mod pairing;
mod reading;
mod rows;
mod shapes;
mod steps;
mod texts;
mod times;
mod variants;

pub use crate::generated::shape as role;
pub use clocks::Correction;
pub use event::Value;
pub use links::{Causes, Linked};
pub use outline::{Line, Outline, Plane};
pub use reading::{Events, Run, Selected};
pub use rows::{Cells, Labels, Rows};
pub use shapes::{Shape, Vocabulary};
pub use steps::{Divided, Extent, Roots, Window};
pub use texts::Texts;
pub use variants::{Call, Variant};

/// Stands for no event, shape or step.
const NONE: u32 = u32::MAX;
