//! The work on an XSpace profile that is done once for each event.
//!
//! What a name or a stat means is decided once for each *shape*, a set of like events, and the
//! caller does that. It passes its decisions back in between the stages:
//!
//! 1. [`Outline::new`] finds the lines and decodes the metadata.
//! 2. [`Outline::read`] decodes and checks the events, and finds their shapes.
//! 3. [`Events::link`] takes each shape's [`role`], and finds each event's cause and self time.
//! 4. [`Linked::divide`] takes the steps' roots, and gives each event a step.
//! 5. [`Rows::new`] takes the labels of the variants, lines and steps, and [`Rows::fill`] fills tables.

mod event;
pub mod hlo;
mod links;
mod outline;
mod parallel;
mod reading;
mod rows;
mod shapes;
mod steps;
mod texts;
mod times;
mod variants;

pub use event::Value;
pub use links::{Causes, Linked};
pub use outline::{Line, Outline, Plane};
pub use prost::bytes::Bytes;
pub use reading::{Events, Run, Selected};
pub use rows::{Cells, Labels, Rows};
pub use shapes::{Shape, Vocabulary};
pub use steps::{Divided, Extent, Roots, Window};
pub use texts::Texts;
pub use variants::{Call, Variant};

/// Stands for no event, shape or step.
const NONE: u32 = u32::MAX;

/// What the events of a shape do, as bits. `tfwire._schema.profile` describes each.
#[allow(missing_docs)]
pub mod role {
    /// The lowest two bits are a scope, and an event has the highest of its own and its causes'.
    pub const SCOPE: u32 = 3;
    pub const INPUT: u32 = 2;
    pub const COMPILE: u32 = 3;
    pub const WORK: u32 = 1 << 2;
    pub const DEVICE: u32 = 1 << 3;
    pub const FLAT: u32 = 1 << 4;
    pub const DUPLICATE: u32 = 1 << 5;
    pub const OPENS_REGION: u32 = 1 << 6;
    pub const CLOSES_REGION: u32 = 1 << 7;
    pub const ENDS_OP: u32 = 1 << 8;
    pub const CONTROL_FLOW: u32 = 1 << 9;
    pub const CALL: u32 = 1 << 10;
    pub const NAMED_BY_CALL: u32 = 1 << 11;
    pub const ENCLOSES: u32 = 1 << 12;
    pub const ENCLOSED: u32 = 1 << 13;
    pub const CORRELATED: u32 = 1 << 14;
    pub const IN_RUN: u32 = 1 << 15;
    pub const IN_GRAPH: u32 = 1 << 16;
    pub const ALLOCATES: u32 = 1 << 17;
    pub const FREES: u32 = 1 << 18;
}
