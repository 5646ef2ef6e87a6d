//! The envelopes as prost messages, with only the fields on the way to a trace.
//!
//! Sub-messages are left as `Bytes`, which point into the record, so nothing is copied and each
//! level is decoded only if it is reached.

use crate::wire::{self, Fault, Span, WireType};
use prost::encoding::{encode_key, encode_varint};
use prost::{Message, bytes::Bytes};
use std::ops::Deref;

#[derive(Message)]
pub struct Event {
    #[prost(double, tag = "1")]
    pub wall_time: f64,
    #[prost(int64, tag = "2")]
    pub step: i64,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub summary: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "8")]
    pub tagged_run_metadata: Vec<Bytes>,
}

#[derive(Message)]
pub struct Tagged {
    #[prost(bytes = "bytes", tag = "1")]
    pub tag: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub run_metadata: Bytes,
}

#[derive(Message)]
pub struct Summary {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub value: Vec<Bytes>,
}

#[derive(Message)]
pub struct Value {
    #[prost(bytes = "bytes", tag = "1")]
    pub tag: Bytes,
    #[prost(bytes = "bytes", tag = "8")]
    pub tensor: Bytes,
    #[prost(bytes = "bytes", tag = "9")]
    pub metadata: Bytes,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(bytes = "bytes", repeated, tag = "8")]
    pub string_val: Vec<Bytes>,
}

#[derive(Message)]
pub struct Metadata {
    #[prost(bytes = "bytes", tag = "1")]
    pub plugin_data: Bytes,
}

#[derive(Message)]
pub struct Plugin {
    #[prost(bytes = "bytes", tag = "1")]
    pub plugin_name: Bytes,
}

#[derive(Message)]
pub struct RunMetadata {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub step_stats: Vec<Bytes>,
}

/// A message whose `Bytes` point into a span's buffer. They must not be cloned out of it.
pub struct Decoded<'a, M> {
    message: M,
    span: Span<'a>,
}

impl<M> Deref for Decoded<'_, M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.message
    }
}

impl<'a, M> Decoded<'a, M> {
    /// Where one of its fields lies.
    pub fn span(&self, field: &Bytes) -> Span<'a> {
        let start = match field.is_empty() {
            true => self.span.end,
            false => field.as_ptr().addr() - self.span.buffer.as_ptr().addr(),
        };
        self.span.part(start, start + field.len())
    }

    /// Decodes one of its fields.
    pub fn child<C: Message + Default>(&self, field: &Bytes) -> Result<Decoded<'a, C>, Fault> {
        decode(self.span(field))
    }
}

/// Decodes one level. prost and Google's runtimes disagree on what is valid, and prost does not
/// say where a fault lies. So our own reader judges each field, and prost is given the sound ones.
#[inline]
pub fn decode<M: Message + Default>(span: Span<'_>) -> Result<Decoded<'_, M>, Fault> {
    let mut message = M::default();
    for field in span.fields(0) {
        let field = field?;
        let bytes = span.part(field.tag_at, field.payload.end).bytes();
        // SAFETY: the `Bytes` made of this live only in `message`, which `Decoded` ties to the
        // buffer's lifetime. This private module's one user only reads them.
        let bytes: &'static [u8] = unsafe { std::mem::transmute(bytes) };
        // To Google's runtimes, what prost refuses here is an unknown field of the wrong wire type,
        // or a number with bits past the 64th to drop.
        if message.merge(Bytes::from_static(bytes)).is_err()
            && let (WireType::Varint, Ok((number, _))) =
                (field.wire_type, wire::varint(span.buffer, field.value_at))
        {
            let mut shortened = Vec::new();
            encode_key(field.number, field.wire_type, &mut shortened);
            encode_varint(number, &mut shortened);
            message.merge(&shortened[..]).ok();
        }
    }
    Ok(Decoded { message, span })
}
