//! Reads TensorFlow's StepStats traces. This crate knows nothing of Python.
//!
//! Bytes move through the modules in this order: [`framing`] finds and checksums records,
//! [`envelope`] finds the StepStats in them, [`validate`] checks each once, and then [`view`]
//! reads single fields or [`stepstats`] fills the batches of [`columns`]. [`dumps`] turns text
//! and JSON into wire bytes.
//!
//! ```
//! use prost::Message;
//! use tfwire_core::schema::types::{NAMED_DEVICE, named_device};
//! use tfwire_core::{proto, validate::validate, view::View, wire::Span};
//!
//! let device = proto::NamedDevice { name: "/gpu:0".into(), properties: None };
//! let bytes = device.encode_to_vec();
//! validate(&NAMED_DEVICE, Span::new(&bytes)).unwrap();
//! let view = View::<{ named_device::SLOTS }>::new(&NAMED_DEVICE, Span::new(&bytes));
//! assert_eq!(view.bytes(named_device::NAME), b"/gpu:0");
//! ```

pub mod checksum;
pub mod columns;
pub mod dumps;
pub mod envelope;
pub mod framing;
mod ordered;
pub mod profile;
pub mod schema;
pub mod stepstats;
pub mod validate;
pub mod view;
pub mod wire;

/// prost's owned types, for building messages from Rust. They drop unknown fields.
#[allow(missing_docs, clippy::all)]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
    include!(concat!(env!("OUT_DIR"), "/tensorflow.profiler.rs"));
}
