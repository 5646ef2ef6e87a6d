//! The schema as static tables.

use crate::message::ordered::Ordered;
use crate::message::wire::WireType;

/// A `static` for each message, and beside it a module with its fields' slot numbers.
#[allow(missing_docs)]
pub mod types {
    use super::{Field, Kind, Label, MessageType, Ordered};
    use crate::message::ordered::layouts;

    include!("generated/types.rs");
}

/// The type of a field's values.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Kind {
    Double,
    Float,
    Int64,
    Uint64,
    Int32,
    Uint32,
    Fixed64,
    Bool,
    String,
    Bytes,
    Enum(&'static [(&'static str, i32)]),
    Message(&'static MessageType),
}

impl Kind {
    /// How one value is encoded.
    #[inline]
    pub fn wire_type(self) -> WireType {
        match self {
            Self::Double | Self::Fixed64 => WireType::SixtyFourBit,
            Self::Float => WireType::ThirtyTwoBit,
            Self::String | Self::Bytes | Self::Message(_) => WireType::LengthDelimited,
            _ => WireType::Varint,
        }
    }
}

/// How many values a field holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// One value; zero and absent are the same.
    Implicit,
    /// One value, which is set or not.
    Explicit,
    /// A list.
    Repeated,
    /// A list of key and value entries.
    Map,
}

/// One field of a message.
pub struct Field {
    /// The name in the `.proto` file.
    pub name: &'static str,
    /// The lowerCamelCase name.
    pub json_name: &'static str,
    /// The number on the wire.
    pub number: u32,
    /// The position in [`MessageType::fields`].
    pub slot: usize,
    /// The type of its values.
    pub kind: Kind,
    /// How many values it holds.
    pub label: Label,
    /// A bit for the slot of each other member of its oneof.
    pub rivals: u64,
    /// False in proto2 files, where Google's runtimes take any bytes for a string.
    pub checks_utf8: bool,
}

impl Field {
    /// Whether this is a list or a map.
    #[inline]
    pub fn is_repeated(&self) -> bool {
        matches!(self.label, Label::Repeated | Label::Map)
    }

    /// Whether many values may share one length-delimited run.
    #[inline]
    pub fn is_packable(&self) -> bool {
        self.is_repeated() && self.kind.wire_type() != WireType::LengthDelimited
    }
}

/// One message of the schema.
pub struct MessageType {
    /// The name without the package.
    pub name: &'static str,
    /// The position in [`types::ALL`].
    pub id: usize,
    /// The fields, by ascending number.
    pub fields: &'static [Field],
    slots: &'static [u8],
    pub(crate) ordered: Option<Ordered>,
}

impl MessageType {
    /// The field that a tag addresses. As in Google's runtimes, a known number under the wrong
    /// wire type is an unknown field.
    #[inline]
    pub fn field(&self, number: u32, wire_type: WireType) -> Option<&'static Field> {
        let field = self.fields.get(*self.slots.get(number as usize)? as usize)?;
        let fits = wire_type == field.kind.wire_type()
            || wire_type == WireType::LengthDelimited && field.is_packable();
        fits.then_some(field)
    }
}
