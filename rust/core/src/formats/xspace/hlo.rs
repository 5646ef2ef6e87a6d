//! The fields of XLA's HloProto that every instruction or buffer has.
//!
//! Text is declared as bytes, since one stray byte in a path must not cost a whole module. Shapes,
//! of which few are distinct, and the fields of single opcodes are left encoded for the caller.
#![allow(missing_docs)]

use crate::message::wire::Span;
use prost::Message;
use prost::bytes::Bytes;

/// The module in an HloProto. `None` if it does not parse.
pub fn module(proto: Bytes) -> Option<Module> {
    Some(WithModule::decode(proto).ok()?.module)
}

/// One of a computation's. They are many, so the caller takes them one at a time.
pub fn instruction(encoded: &Bytes) -> Option<Instruction> {
    Instruction::decode(encoded.clone()).ok()
}

/// An instruction without its name, origin and id, and those of its operands. Like ones are then
/// equal.
pub fn attributes(encoded: &[u8]) -> Vec<u8> {
    let (whole, mut kept) = (Span::new(encoded), Vec::new());
    for field in whole.fields(0).map_while(Result::ok) {
        if !matches!(field.number, 1 | 7 | 35 | 36) {
            kept.extend_from_slice(whole.part(field.tag_at, field.payload.end).bytes());
        }
    }
    kept
}

/// Where the compiler put each value of that module. `None` if that does not parse.
pub fn assignment(proto: Bytes) -> Option<Assignment> {
    Some(WithAssignment::decode(proto).ok()?.assignment)
}

#[derive(Message)]
struct WithModule {
    #[prost(message, required, tag = 1)]
    module: Module,
}

#[derive(Message)]
struct WithAssignment {
    #[prost(message, required, tag = 3)]
    assignment: Assignment,
}

#[derive(Message)]
pub struct Module {
    #[prost(message, repeated, tag = 3)]
    pub computations: Vec<Computation>,
    /// The shapes of its parameters and its result, as they are encoded.
    #[prost(bytes = "vec", tag = 4)]
    pub signature: Vec<u8>,
    #[prost(int64, tag = 6)]
    pub entry_id: i64,
    #[prost(message, required, tag = 7)]
    pub schedule: Schedule,
    /// Only a module that was partitioned over devices has these.
    #[prost(message, repeated, tag = 14)]
    pub parameter_shardings: Vec<Sharding>,
    #[prost(message, required, tag = 17)]
    pub frame_index: FrameIndex,
    /// The configurations that instructions share.
    #[prost(bytes = "vec", repeated, tag = 22)]
    pub payloads: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Sharding {
    /// 0 for a value that every device has whole.
    #[prost(int32, tag = 1)]
    pub kind: i32,
}

#[derive(Message)]
pub struct Computation {
    #[prost(bytes = "vec", tag = 1)]
    pub name: Vec<u8>,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub instructions: Vec<Bytes>,
    #[prost(int64, tag = 5)]
    pub id: i64,
    #[prost(int64, tag = 6)]
    pub root_id: i64,
}

#[derive(Message)]
pub struct Instruction {
    #[prost(bytes = "bytes", tag = 1)]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub opcode: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    pub shape: Bytes,
    #[prost(message, required, tag = 7)]
    pub metadata: Metadata,
    #[prost(bytes = "bytes", tag = 28)]
    pub custom_call_target: Bytes,
    #[prost(int64, tag = 35)]
    pub id: i64,
    #[prost(int64, repeated, tag = 36)]
    pub operand_ids: Vec<i64>,
    #[prost(int64, repeated, tag = 38)]
    pub called_computation_ids: Vec<i64>,
}

#[derive(Message)]
pub struct Metadata {
    #[prost(bytes = "bytes", tag = 1)]
    pub op_type: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub op_name: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    pub source_file: Bytes,
    #[prost(int32, tag = 4)]
    pub source_line: i32,
    #[prost(bytes = "bytes", tag = 12)]
    pub deduplicated_name: Bytes,
    #[prost(int32, tag = 15)]
    pub frame_id: i32,
}

#[derive(Message)]
pub struct Schedule {
    #[prost(message, repeated, tag = 1)]
    pub sequences: Vec<SequenceEntry>,
}

#[derive(Message)]
pub struct SequenceEntry {
    #[prost(int64, tag = 1)]
    pub computation_id: i64,
    #[prost(message, required, tag = 2)]
    pub sequence: Sequence,
}

#[derive(Message)]
pub struct Sequence {
    #[prost(int64, repeated, tag = 1)]
    pub instruction_ids: Vec<i64>,
}

/// Ids count from 1 in each of these lists.
#[derive(Message)]
pub struct FrameIndex {
    #[prost(bytes = "vec", repeated, tag = 1)]
    pub files: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = 2)]
    pub functions: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = 3)]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = 4)]
    pub frames: Vec<Frame>,
}

#[derive(Message)]
pub struct Location {
    #[prost(int32, tag = 1)]
    pub file_id: i32,
    #[prost(int32, tag = 2)]
    pub function_id: i32,
    #[prost(int32, tag = 3)]
    pub line: i32,
}

#[derive(Message)]
pub struct Frame {
    #[prost(int32, tag = 1)]
    pub location_id: i32,
    #[prost(int32, tag = 2)]
    pub parent_id: i32,
}

#[derive(Message)]
pub struct Assignment {
    #[prost(message, repeated, tag = 1)]
    pub buffers: Vec<Buffer>,
    #[prost(message, repeated, tag = 3)]
    pub allocations: Vec<Allocation>,
    #[prost(message, repeated, tag = 4)]
    pub traces: Vec<Trace>,
}

#[derive(Message)]
pub struct Buffer {
    #[prost(int64, tag = 1)]
    pub id: i64,
    #[prost(int64, tag = 2)]
    pub size: i64,
    #[prost(message, required, tag = 3)]
    pub origin: Origin,
}

#[derive(Message)]
pub struct Origin {
    #[prost(int64, repeated, tag = 3)]
    pub index: Vec<i64>,
    #[prost(int64, tag = 4)]
    pub instruction_id: i64,
}

#[derive(Message)]
pub struct Allocation {
    #[prost(int64, tag = 2)]
    pub size: i64,
    #[prost(bool, tag = 3)]
    pub is_thread_local: bool,
    #[prost(bool, tag = 5)]
    pub is_parameter: bool,
    #[prost(bool, tag = 7)]
    pub is_output: bool,
    #[prost(int64, tag = 8)]
    pub space: i64,
    #[prost(message, repeated, tag = 9)]
    pub members: Vec<Member>,
    #[prost(bool, tag = 12)]
    pub is_constant: bool,
}

#[derive(Message)]
pub struct Member {
    #[prost(int64, tag = 1)]
    pub buffer_id: i64,
}

#[derive(Message)]
pub struct Trace {
    #[prost(message, repeated, tag = 1)]
    pub events: Vec<HeapEvent>,
}

#[derive(Message)]
pub struct HeapEvent {
    #[prost(int64, tag = 1)]
    pub kind: i64,
    #[prost(int64, tag = 2)]
    pub buffer_id: i64,
    #[prost(int64, tag = 5)]
    pub shared_with: i64,
}
