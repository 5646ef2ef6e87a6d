//! The rows that one node gives to each table.

use super::devices::Device;
use super::labels::meaning;
use crate::columns::{Batch, Column, Table};
use crate::message::schema::Kind;
use crate::message::schema::types::{
    ALLOCATION_RECORD, ALLOCATOR_MEMORY_USED, NODE_OUTPUT, TENSOR_DESCRIPTION,
    TENSOR_SHAPE_PROTO_DIM, allocation_description as buffer, allocation_record as record,
    allocator_memory_used as used, memory_stats, node_exec_stats as node, node_output as output,
    tensor_description as tensor, tensor_shape_proto as shape, tensor_shape_proto_dim as dim,
};
use crate::message::view::View;
use crate::message::wire::Span;
use std::borrow::Cow;

/// `nodes` is filled a column at a time, from as many nodes as stay in the fastest cache.
pub(super) const CHUNK_NODES: usize = 64;

pub(super) type Node<'a> = View<'a, { node::SLOTS }>;
type Output<'a> = View<'a, { output::SLOTS }>;
type Tensor<'a> = View<'a, { tensor::SLOTS }>;
type Buffer<'a> = View<'a, { buffer::SLOTS }>;
type Used<'a> = View<'a, { used::SLOTS }>;

/// Where a node stands.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub device: Device,
    pub row: i64,
}

/// Appends a node's rows after the first `skip`. False if the batch filled up before the last.
#[inline(always)]
pub(super) fn append(
    table: Table,
    batch: &mut Batch,
    place: &Place,
    node: &Node,
    skip: usize,
) -> bool {
    let mut rows = Rows { batch, place, node, skip };
    match table {
        Table::Outputs => node.each(node::OUTPUT).all(|span| {
            rows.append(|batch| Output::with(&NODE_OUTPUT, span, |own| output_row(batch, own)))
        }),
        Table::Memory => (node.each(node::MEMORY))
            .all(|span| rows.append(|batch| with_used(span, |used| memory_row(batch, used)))),
        Table::Allocations => node.each(node::MEMORY).all(|span| {
            with_used(span, |used| {
                let name = used.bytes(used::ALLOCATOR_NAME);
                (used.each(used::ALLOCATION_RECORDS))
                    .all(|span| rows.append(|batch| allocation_row(batch, name, span)))
            })
        }),
        Table::Nodes | Table::Steps | Table::Stats => true,
    }
}

#[inline(always)]
fn with_used<T>(span: Span, read: impl FnOnce(&Used) -> T) -> T {
    Used::with(&ALLOCATOR_MEMORY_USED, span, read)
}

struct Rows<'a> {
    batch: &'a mut Batch,
    place: &'a Place,
    node: &'a Node<'a>,
    /// How many are still to be passed over.
    skip: usize,
}

impl Rows<'_> {
    /// Appends the node's own key and then `rest`, unless the batch is full.
    #[inline(always)]
    fn append(&mut self, rest: impl FnOnce(&mut Batch)) -> bool {
        let Self { batch, place, node, skip } = self;
        if *skip > 0 {
            *skip -= 1;
            return true;
        }
        if batch.is_full() {
            return false;
        }
        batch.int(Column::Row, || Some(place.row));
        batch.text(Column::NodeName, || Some(node.bytes(node::NODE_NAME)));
        rest(batch);
        batch.end_row();
        true
    }
}

fn total(values: impl Iterator<Item = i64>) -> Option<i64> {
    values.map(i128::from).sum::<i128>().try_into().ok()
}

fn requested_bytes(span: Span) -> i64 {
    Output::with(&NODE_OUTPUT, span, |output| {
        output.child(output::TENSOR_DESCRIPTION, |tensor: &Tensor| {
            tensor
                .child(tensor::ALLOCATION_DESCRIPTION, |b: &Buffer| b.int(buffer::REQUESTED_BYTES))
        })
    })
}

#[inline(always)]
fn has_nanos(node: &Node) -> bool {
    !node.is_zero(node::ALL_START_NANOS)
}

/// Rows with and without nanoseconds share a step, so each picks its own unit.
#[inline(always)]
fn nanoseconds(node: &Node, micros: usize, nanos: usize) -> Option<i64> {
    if has_nanos(node) { Some(node.int(nanos)) } else { node.int(micros).checked_mul(1000) }
}

#[inline(always)]
pub(super) fn start(node: &Node) -> Option<i64> {
    nanoseconds(node, node::ALL_START_MICROS, node::ALL_START_NANOS)
}

#[inline(always)]
pub(super) fn duration(node: &Node) -> Option<i64> {
    nanoseconds(node, node::ALL_END_REL_MICROS, node::ALL_END_REL_NANOS)
}

#[inline(always)]
pub(super) fn scheduled(node: &Node) -> Option<i64> {
    nanoseconds(node, node::SCHEDULED_MICROS, node::SCHEDULED_NANOS)
}

#[inline(always)]
pub(super) fn allocated_bytes(node: &Node) -> Option<i64> {
    total(node.each(node::MEMORY).map(|span| with_used(span, |used| used.int(used::TOTAL_BYTES))))
}

fn append_meanings(batch: &mut Batch, place: &Place, nodes: &[Node]) {
    let read = |node| {
        let label = Node::bytes(node, node::TIMELINE_LABEL);
        (meaning(place.device, node.bytes(node::NODE_NAME), label), label)
    };
    let found: Vec<_> = nodes.iter().map(read).collect();
    batch.all_texts(Column::Name, found.iter().map(|(meaning, _)| meaning.name));
    batch.all_texts(Column::Op, found.iter().map(|(meaning, _)| meaning.op));
    batch.all_texts(Column::Kind, found.iter().map(|(meaning, _)| Some(meaning.kind.as_bytes())));
    batch.all_texts(
        Column::Category,
        found.iter().map(|(meaning, _)| meaning.category.map(str::as_bytes)),
    );
    batch.all_texts(Column::Inputs, found.iter().map(|(meaning, _)| meaning.inputs));
    batch.all_texts(
        Column::Details,
        found.iter().map(|(meaning, label)| (meaning.kind != "op").then_some(*label)),
    );
    batch.all_ints(Column::TransferBytes, found.iter().map(|(meaning, _)| meaning.transfer_bytes));
}

/// The texts are gone through twice, so they are found first.
#[inline(always)]
fn append_texts<'a>(
    batch: &mut Batch,
    column: Column,
    nodes: &[Node<'a>],
    text: impl Fn(&Node<'a>) -> &'a [u8],
) {
    if batch.wants(column) {
        let mut texts = [&[][..]; CHUNK_NODES];
        texts.iter_mut().zip(nodes).for_each(|(own, node)| *own = text(node));
        batch.all_texts(column, texts[..nodes.len()].iter().copied().map(Some));
    }
}

/// Appends a row of `nodes` for each. `place` is the first one's.
#[inline(never)]
pub(super) fn append_nodes(batch: &mut Batch, place: &Place, nodes: &[Node]) {
    use Column::{Category, Details, Inputs, Kind, Name, Op, TransferBytes};
    batch.all_ints(Column::Row, (place.row..place.row + nodes.len() as i64).map(Some));
    append_texts(batch, Column::NodeName, nodes, |node| node.bytes(node::NODE_NAME));
    append_texts(batch, Column::TimelineLabel, nodes, |node| node.bytes(node::TIMELINE_LABEL));
    if [Name, Op, Kind, TransferBytes, Category, Inputs, Details].iter().any(|c| batch.wants(*c)) {
        append_meanings(batch, place, nodes);
    }

    batch.all_ints(Column::StartNs, nodes.iter().map(start));
    batch.all_ints(Column::DurationNs, nodes.iter().map(duration));
    batch.all_ints(Column::SelfNs, nodes.iter().map(duration));
    batch.all_ints(
        Column::ComputeNs,
        nodes.iter().map(|node| {
            let (begin, end, unit) = match has_nanos(node) {
                true => (node::OP_START_REL_NANOS, node::OP_END_REL_NANOS, 1),
                false => (node::OP_START_REL_MICROS, node::OP_END_REL_MICROS, 1000),
            };
            node.int(end).checked_sub(node.int(begin))?.checked_mul(unit)
        }),
    );
    batch.all_ints(Column::ScheduledNs, nodes.iter().map(scheduled));
    batch.all_ints(
        Column::ThreadId,
        nodes.iter().map(|node| Some((node.int(node::THREAD_ID) as u32).into())),
    );

    batch.all_ints(
        Column::OutputBytes,
        nodes.iter().map(|node| total(node.each(node::OUTPUT).map(requested_bytes))),
    );
    batch.all_ints(Column::AllocatedBytes, nodes.iter().map(allocated_bytes));
    for (column, slot) in [
        (Column::TempBytes, memory_stats::TEMP_MEMORY_SIZE),
        (Column::PersistentBytes, memory_stats::PERSISTENT_MEMORY_SIZE),
    ] {
        batch.all_ints(
            column,
            nodes.iter().map(|node| {
                Some(
                    node.child(node::MEMORY_STATS, |s: &View<{ memory_stats::SLOTS }>| s.int(slot)),
                )
            }),
        );
    }
    batch.end_rows(nodes.len());
}

/// The name of a DataType, or its number if it has none.
fn dtype_name(number: i32) -> Cow<'static, str> {
    let name = match TENSOR_DESCRIPTION.fields[tensor::DTYPE].kind {
        Kind::Enum(values) => values.iter().find(|(_, value)| *value == number),
        _ => None,
    };
    name.map_or_else(|| number.to_string().into(), |(name, _)| (*name).into())
}

fn output_row(batch: &mut Batch, output: &Output) {
    batch.int(Column::Slot, || Some((output.int(output::SLOT) as i32).into()));
    output.child(output::TENSOR_DESCRIPTION, |tensor: &Tensor| {
        let dtype = dtype_name(tensor.int(tensor::DTYPE) as i32);
        batch.text(Column::Dtype, || Some(dtype.as_bytes()));
        tensor.child(tensor::SHAPE, |shape: &View<{ shape::SLOTS }>| {
            let is_known = shape.int(shape::UNKNOWN_RANK) == 0;
            let sizes = (shape.each(shape::DIM)).map(|span| {
                View::<{ dim::SLOTS }>::with(&TENSOR_SHAPE_PROTO_DIM, span, |own| {
                    own.int(dim::SIZE)
                })
            });
            batch.ints(Column::Shape, is_known.then_some(sizes));
        });
        tensor.child(tensor::ALLOCATION_DESCRIPTION, |buffer: &Buffer| {
            batch.int(Column::RequestedBytes, || Some(buffer.int(buffer::REQUESTED_BYTES)));
            batch.int(Column::AllocatedBytes, || Some(buffer.int(buffer::ALLOCATED_BYTES)));
            batch.text(Column::Allocator, || Some(buffer.bytes(buffer::ALLOCATOR_NAME)));
        });
    });
}

fn memory_row(batch: &mut Batch, used: &Used) {
    batch.text(Column::Allocator, || Some(used.bytes(used::ALLOCATOR_NAME)));
    batch.int(Column::TotalBytes, || Some(used.int(used::TOTAL_BYTES)));
    batch.int(Column::PeakBytes, || Some(used.int(used::PEAK_BYTES)));
    batch.int(Column::LiveBytes, || Some(used.int(used::LIVE_BYTES)));
    batch.int(Column::BytesInUse, || Some(used.int(used::ALLOCATOR_BYTES_IN_USE)));
}

fn allocation_row(batch: &mut Batch, allocator: &[u8], span: Span) {
    batch.text(Column::Allocator, || Some(allocator));
    View::<{ record::SLOTS }>::with(&ALLOCATION_RECORD, span, |record| {
        batch.int(Column::TimeNs, || record.int(record::ALLOC_MICROS).checked_mul(1000));
        batch.int(Column::Bytes, || Some(record.int(record::ALLOC_BYTES)));
    });
}
