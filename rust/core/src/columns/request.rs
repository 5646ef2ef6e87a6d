//! What a caller asks for. Which columns a table has, and their order and types, are the caller's.

use arrow_schema::{DataType, Field, Schema, SchemaRef};

/// Declares an enum whose variants have names.
macro_rules! named {
    ($(#[$doc:meta])* $enum:ident: $($variant:ident $name:literal),* $(,)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum $enum { $($variant),* }

        impl $enum {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The variant with this name.
            pub fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            /// Its name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

named! {
    /// A table.
    Table: Nodes "nodes", Outputs "outputs", Memory "memory", Allocations "allocations",
    Steps "steps", Stats "stats",
}

named! {
    /// The type of a column.
    Type: Text "string", Int64 "int64", Int32 "int32", UInt32 "uint32", Float64 "double",
    Bool "bool", Int64List "list",
}

named! {
    /// A column of any table.
    Column: Source "source", Record "record", Step "step", Tag "tag", Run "run", Device "device",
    Row "row", NodeName "node_name",
    TimelineLabel "timeline_label", Name "name", Op "op", Kind "kind", Duplicate "duplicate",
    StartNs "start_ns", DurationNs "duration_ns", ComputeNs "compute_ns",
    ScheduledNs "scheduled_ns", ThreadId "thread_id", OutputBytes "output_bytes",
    AllocatedBytes "allocated_bytes", TempBytes "temp_bytes", PersistentBytes "persistent_bytes",
    TransferBytes "transfer_bytes", Line "line", SelfNs "self_ns", Category "category",
    Module "module", HloOp "hlo_op", SourceFile "source_file", SourceLine "source_line",
    Flops "flops", BytesAccessed "bytes_accessed", CorrelationId "correlation_id",
    Inputs "inputs", Details "details",
    Slot "slot", Dtype "dtype", Shape "shape", RequestedBytes "requested_bytes",
    Allocator "allocator", TotalBytes "total_bytes", PeakBytes "peak_bytes",
    LiveBytes "live_bytes", BytesInUse "bytes_in_use", TimeNs "time_ns", Bytes "bytes",
    WallTime "wall_time", WallNs "wall_ns", Rows "rows", Rule "rule",
    Key "key", IntValue "int_value", FloatValue "float_value", TextValue "text_value",
}

impl Type {
    pub(super) fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Int64 => DataType::Int64,
            Self::Int32 => DataType::Int32,
            Self::UInt32 => DataType::UInt32,
            Self::Float64 => DataType::Float64,
            Self::Bool => DataType::Boolean,
            Self::Int64List => DataType::new_list(DataType::Int64, true),
        }
    }
}

/// Some columns of a table, each at most once.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The table.
    pub table: Table,
    /// The columns, in the order wanted.
    pub columns: Vec<(Column, Type)>,
}

impl Selection {
    /// The schema of its batches.
    pub fn schema(&self) -> SchemaRef {
        let field =
            |(column, kind): &(Column, Type)| Field::new(column.name(), kind.data_type(), true);
        Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()).into()
    }
}

/// The tables that are wanted, each at most once.
pub type Request = [Selection];
