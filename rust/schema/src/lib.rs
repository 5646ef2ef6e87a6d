//! prost's owned types for the whole schema. They drop unknown fields.
//!
//! No wheel needs this crate, so an install does not wait for a protobuf compiler to be built.
#![allow(clippy::all)]

include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
