//! A plane's metadata, as prost messages with only the fields that are used.

use prost::{Message, Oneof, bytes::Bytes};

/// An XPlane without its lines.
#[derive(Message)]
pub struct Names {
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(message, repeated, tag = 4)]
    pub events: Vec<EventEntry>,
    #[prost(message, repeated, tag = 5)]
    pub stat_names: Vec<StatEntry>,
    #[prost(message, repeated, tag = 6)]
    pub stats: Vec<XStat>,
}

#[derive(Message)]
pub struct EventEntry {
    #[prost(int64, tag = 1)]
    pub key: i64,
    #[prost(message, required, tag = 2)]
    pub value: XEventMetadata,
}

#[derive(Message)]
pub struct StatEntry {
    #[prost(int64, tag = 1)]
    pub key: i64,
    #[prost(message, required, tag = 2)]
    pub value: XStatMetadata,
}

#[derive(Message)]
pub struct XEventMetadata {
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub display_name: String,
    #[prost(message, repeated, tag = 5)]
    pub stats: Vec<XStat>,
}

#[derive(Message)]
pub struct XStatMetadata {
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Message)]
pub struct XStat {
    #[prost(int64, tag = 1)]
    pub metadata_id: i64,
    #[prost(oneof = "StatValue", tags = "2, 3, 4, 5, 6, 7")]
    pub value: Option<StatValue>,
}

#[derive(Oneof)]
pub enum StatValue {
    #[prost(double, tag = 2)]
    Double(f64),
    #[prost(uint64, tag = 3)]
    Uint64(u64),
    #[prost(int64, tag = 4)]
    Int64(i64),
    #[prost(string, tag = 5)]
    Str(String),
    #[prost(bytes = "bytes", tag = 6)]
    Bytes(Bytes),
    #[prost(uint64, tag = 7)]
    Ref(u64),
}
