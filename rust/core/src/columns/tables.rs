//! The four tables, and the rows that one node gives to each.

use super::Step;
use super::batch::{Batch, Type};
use super::labels::{Meaning, meaning};
use super::lanes::Lane;
use crate::schema::Kind;
use crate::schema::types::{
    ALLOCATION_RECORD, ALLOCATOR_MEMORY_USED, NODE_EXEC_STATS, NODE_OUTPUT, TENSOR_DESCRIPTION,
    TENSOR_SHAPE_PROTO_DIM, allocation_description as buffer, allocation_record as record,
    allocator_memory_used as used, memory_stats, node_exec_stats as node, node_output as output,
    tensor_description as tensor, tensor_shape_proto as shape, tensor_shape_proto_dim as dim,
};
use crate::view::View;
use crate::wire::Span;
use std::borrow::Cow;

type Node<'a> = View<'a, { node::SLOTS }>;
type Output<'a> = View<'a, { output::SLOTS }>;
type Tensor<'a> = View<'a, { tensor::SLOTS }>;
type Buffer<'a> = View<'a, { buffer::SLOTS }>;
type Used<'a> = View<'a, { used::SLOTS }>;

/// Declares a table's columns, and an enum that gives their positions.
macro_rules! table {
    ($list:ident, $positions:ident: $($position:ident $name:literal $kind:ident),*) => {
        const $list: &[(&str, Type)] = &[
            ("source", Type::Text), ("record", Type::Int64), ("step", Type::Int64),
            ("tag", Type::Text), ("device", Type::Text), ("row", Type::Int64),
            ("node_name", Type::Text), $(($name, Type::$kind)),*
        ];
        #[allow(dead_code)]
        enum $positions { NodeName = 6, $($position),* }
    };
}

table!(NODES, N: Label "timeline_label" Text, Name "name" Text, Op "op" Text, Kind "kind" Text,
    Duplicate "duplicate" Bool, Start "start_ns" Int64, Duration "duration_ns" Int64,
    Compute "compute_ns" Int64, Scheduled "scheduled_ns" Int64, Thread "thread_id" UInt32,
    Output "output_bytes" Int64, Allocated "allocated_bytes" Int64, Temp "temp_bytes" Int64,
    Persistent "persistent_bytes" Int64, Transfer "transfer_bytes" Int64);
table!(OUTPUTS, O: Slot "slot" Int32, Dtype "dtype" Text, Shape "shape" Int64List,
    Requested "requested_bytes" Int64, Allocated "allocated_bytes" Int64,
    Allocator "allocator" Text);
table!(MEMORY, M: Allocator "allocator" Text, Total "total_bytes" Int64, Peak "peak_bytes" Int64,
    Live "live_bytes" Int64, InUse "bytes_in_use" Int64);
table!(ALLOCATIONS, A: Allocator "allocator" Text, Time "time_ns" Int64, Bytes "bytes" Int64);

/// One of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// A row per NodeExecStats.
    Nodes,
    /// A row per NodeOutput.
    Outputs,
    /// A row per AllocatorMemoryUsed.
    Memory,
    /// A row per AllocationRecord.
    Allocations,
}

/// Where a node stands.
pub(super) struct Place<'a> {
    pub step: &'a Step<'a>,
    pub device: &'a [u8],
    pub lane: Lane,
    pub duplicate: bool,
    pub row: i64,
}

impl Table {
    /// The table with this lower-case name.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "nodes" => Some(Self::Nodes),
            "outputs" => Some(Self::Outputs),
            "memory" => Some(Self::Memory),
            "allocations" => Some(Self::Allocations),
            _ => None,
        }
    }

    pub(super) fn columns(self) -> &'static [(&'static str, Type)] {
        match self {
            Self::Nodes => NODES,
            Self::Outputs => OUTPUTS,
            Self::Memory => MEMORY,
            Self::Allocations => ALLOCATIONS,
        }
    }

    /// Appends a node's rows after the first `skip`. False if the batch filled up before the last.
    #[inline]
    pub(super) fn append(self, batch: &mut Batch, place: &Place, span: Span, skip: usize) -> bool {
        let node = Node::new(&NODE_EXEC_STATS, span);
        let mut rows = Rows { batch, place, node: &node };
        let memory = || node.each(node::MEMORY).map(|span| Used::new(&ALLOCATOR_MEMORY_USED, span));
        match self {
            Self::Nodes => rows.append(|batch| node_row(batch, place, &node)),
            Self::Outputs => (node.each(node::OUTPUT).skip(skip))
                .all(|span| rows.append(|batch| output_row(batch, span))),
            Self::Memory => {
                memory().skip(skip).all(|used| rows.append(|batch| memory_row(batch, &used)))
            }
            Self::Allocations => {
                let records = memory().flat_map(|used| {
                    let allocator = used.bytes(used::ALLOCATOR_NAME);
                    used.each(used::ALLOCATION_RECORDS).map(move |span| (allocator, span))
                });
                (records.skip(skip))
                    .all(|(name, span)| rows.append(|batch| allocation_row(batch, name, span)))
            }
        }
    }
}

struct Rows<'a> {
    batch: &'a mut Batch,
    place: &'a Place<'a>,
    node: &'a Node<'a>,
}

impl Rows<'_> {
    /// Appends the columns that all tables share and then `rest`, unless the batch is full.
    #[inline(always)]
    fn append(&mut self, rest: impl FnOnce(&mut Batch)) -> bool {
        let Self { batch, place, node } = self;
        if batch.is_full() {
            return false;
        }
        batch.text(0, || Some(place.step.source.as_bytes()));
        batch.int(1, || Some(place.step.record));
        batch.int(2, || Some(place.step.step));
        batch.text(3, || place.step.tag.map(str::as_bytes));
        batch.text(4, || Some(place.device));
        batch.int(5, || Some(place.row));
        batch.text(N::NodeName as usize, || Some(node.bytes(node::NODE_NAME)));
        rest(batch);
        batch.end_row();
        true
    }
}

fn total(values: impl Iterator<Item = i64>) -> Option<i64> {
    values.map(i128::from).sum::<i128>().try_into().ok()
}

fn requested_bytes(span: Span) -> i64 {
    Output::new(&NODE_OUTPUT, span).child(output::TENSOR_DESCRIPTION, |tensor: &Tensor| {
        tensor.child(tensor::ALLOCATION_DESCRIPTION, |b: &Buffer| b.int(buffer::REQUESTED_BYTES))
    })
}

#[inline(always)]
fn node_row(batch: &mut Batch, place: &Place, node: &Node) {
    let label = node.bytes(node::TIMELINE_LABEL);
    batch.text(N::Label as usize, || Some(label));
    let derived = [N::Name, N::Op, N::Kind, N::Transfer];
    let meaning = match derived.into_iter().any(|column| batch.wants(column as usize)) {
        true => meaning(place.lane, node.bytes(node::NODE_NAME), label),
        false => Meaning::default(),
    };
    batch.text(N::Name as usize, || meaning.name);
    batch.text(N::Op as usize, || meaning.op);
    batch.text(N::Kind as usize, || Some(meaning.kind.as_bytes()));
    batch.int(N::Transfer as usize, || meaning.transfer_bytes);
    batch.flag(N::Duplicate as usize, place.duplicate);

    // Rows with and without nanoseconds share a step, so each row picks its own unit.
    let start_nanos = node.int(node::ALL_START_NANOS);
    let unit = if start_nanos == 0 { 1000 } else { 1 };
    let ticks = |micros, nanos| node.int(if start_nanos == 0 { micros } else { nanos });
    batch.int(N::Start as usize, || match start_nanos {
        0 => node.int(node::ALL_START_MICROS).checked_mul(unit),
        nanos => Some(nanos),
    });
    batch.int(N::Duration as usize, || {
        ticks(node::ALL_END_REL_MICROS, node::ALL_END_REL_NANOS).checked_mul(unit)
    });
    batch.int(N::Compute as usize, || {
        let start = ticks(node::OP_START_REL_MICROS, node::OP_START_REL_NANOS);
        ticks(node::OP_END_REL_MICROS, node::OP_END_REL_NANOS).checked_sub(start)?.checked_mul(unit)
    });
    batch.int(N::Scheduled as usize, || {
        ticks(node::SCHEDULED_MICROS, node::SCHEDULED_NANOS).checked_mul(unit)
    });
    batch.int(N::Thread as usize, || Some(node.int(node::THREAD_ID)));

    batch.int(N::Output as usize, || total(node.each(node::OUTPUT).map(requested_bytes)));
    batch.int(N::Allocated as usize, || {
        let memory = node.each(node::MEMORY).map(|span| Used::new(&ALLOCATOR_MEMORY_USED, span));
        total(memory.map(|used| used.int(used::TOTAL_BYTES)))
    });
    let memory_stat = |slot| {
        Some(node.child(node::MEMORY_STATS, |s: &View<{ memory_stats::SLOTS }>| s.int(slot)))
    };
    batch.int(N::Temp as usize, || memory_stat(memory_stats::TEMP_MEMORY_SIZE));
    batch.int(N::Persistent as usize, || memory_stat(memory_stats::PERSISTENT_MEMORY_SIZE));
}

/// The name of a DataType, or its number if it has none.
fn dtype_name(number: i32) -> Cow<'static, str> {
    let name = match TENSOR_DESCRIPTION.fields[tensor::DTYPE].kind {
        Kind::Enum(values) => values.iter().find(|(_, value)| *value == number),
        _ => None,
    };
    name.map_or_else(|| number.to_string().into(), |(name, _)| (*name).into())
}

fn output_row(batch: &mut Batch, span: Span) {
    let output = Output::new(&NODE_OUTPUT, span);
    batch.int(O::Slot as usize, || Some(output.int(output::SLOT)));
    output.child(output::TENSOR_DESCRIPTION, |tensor: &Tensor| {
        let dtype = dtype_name(tensor.int(tensor::DTYPE) as i32);
        batch.text(O::Dtype as usize, || Some(dtype.as_bytes()));
        tensor.child(tensor::SHAPE, |shape: &View<{ shape::SLOTS }>| {
            let is_known = shape.int(shape::UNKNOWN_RANK) == 0;
            let sizes = (shape.each(shape::DIM)).map(|span| {
                View::<{ dim::SLOTS }>::new(&TENSOR_SHAPE_PROTO_DIM, span).int(dim::SIZE)
            });
            batch.ints(O::Shape as usize, is_known.then_some(sizes));
        });
        tensor.child(tensor::ALLOCATION_DESCRIPTION, |buffer: &Buffer| {
            batch.int(O::Requested as usize, || Some(buffer.int(buffer::REQUESTED_BYTES)));
            batch.int(O::Allocated as usize, || Some(buffer.int(buffer::ALLOCATED_BYTES)));
            batch.text(O::Allocator as usize, || Some(buffer.bytes(buffer::ALLOCATOR_NAME)));
        });
    });
}

fn memory_row(batch: &mut Batch, used: &Used) {
    batch.text(M::Allocator as usize, || Some(used.bytes(used::ALLOCATOR_NAME)));
    batch.int(M::Total as usize, || Some(used.int(used::TOTAL_BYTES)));
    batch.int(M::Peak as usize, || Some(used.int(used::PEAK_BYTES)));
    batch.int(M::Live as usize, || Some(used.int(used::LIVE_BYTES)));
    batch.int(M::InUse as usize, || Some(used.int(used::ALLOCATOR_BYTES_IN_USE)));
}

fn allocation_row(batch: &mut Batch, allocator: &[u8], span: Span) {
    let record = View::<{ record::SLOTS }>::new(&ALLOCATION_RECORD, span);
    batch.text(A::Allocator as usize, || Some(allocator));
    batch.int(A::Time as usize, || record.int(record::ALLOC_MICROS).checked_mul(1000));
    batch.int(A::Bytes as usize, || Some(record.int(record::ALLOC_BYTES)));
}
