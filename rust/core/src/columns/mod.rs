//! Column batches, which any format fills in the same way.
//!
//! A batch leaves as Arrow, or for the analyses as plain numbers, with each text interned.

mod batch;
mod copies;
mod names;
pub mod parquet;
mod request;
mod values;

pub use batch::{Batch, Batches, MAX_ROWS, MAX_TEXT_BYTES, Shared};
pub(crate) use names::Interned;
pub use names::Names;
pub use request::{Column, Request, Selection, Table, Type};
pub use values::NULL;
