//! Reads TensorFlow's and JAX's traces. This crate knows nothing of Python.
//!
//! Bytes move through the modules in this order: [`records`] finds and checksums records and the
//! traces in them, [`message`] checks each once and reads single fields, and [`formats`] fills the
//! batches of [`columns`] or the rows that [`reduce`] turns into totals.
//! [`text`] turns text and JSON into wire bytes and back.
//!
//! ```
//! use prost::Message;
//! use tfwire_core::message::schema::types::{NAMED_DEVICE, named_device};
//! use tfwire_core::message::{validate::validate, view::View, wire::Span};
//!
//! let device = tfwire_schema::NamedDevice { name: "/gpu:0".into(), properties: None };
//! let bytes = device.encode_to_vec();
//! validate(&NAMED_DEVICE, Span::new(&bytes)).unwrap();
//! let view = View::<{ named_device::SLOTS }>::new(&NAMED_DEVICE, Span::new(&bytes));
//! assert_eq!(view.bytes(named_device::NAME), b"/gpu:0");
//! ```

mod cache;
pub mod columns;
pub mod formats;
#[rustfmt::skip]
pub mod generated;
pub mod message;
pub mod parallel;
pub mod records;
pub mod reduce;
pub mod text;

pub use prost::bytes::Bytes;
