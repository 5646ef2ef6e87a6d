//! Turns text and JSON dumps into wire bytes.
//!
//! These parsers take what Google's printers write and its common variations. They give `None`
//! for all else, valid or not, and the Python package's parsers then give the result or the
//! error. So each error is worded, and each rare form is handled, in one place.
//!
//! prost-reflect's parsers build a tree of dynamic values first, know no old field names, and
//! cannot list the names that they skip.

mod encoder;
mod json;
mod text;

pub use json::parse_json;
pub use text::parse_text;

/// A message that was parsed.
#[derive(Debug, PartialEq, Eq)]
pub struct Parsed {
    /// Its valid encoding, with the fields in ascending order.
    pub bytes: Vec<u8>,
    /// Each field that is not in the schema, as `Message.field`.
    pub unknown: std::collections::BTreeSet<String>,
}
