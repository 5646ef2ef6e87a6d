//! Parquet's `FileMetaData`. The numbers are the fields and enums of `parquet.thrift`.

use super::column::{Column, PLAIN, RLE, RLE_DICTIONARY};
use super::thrift::{self, Fields};
use crate::columns::Type;

const OPTIONAL: i32 = 1;
const REPEATED: i32 = 2;
const ZSTD: i32 = 6;

/// Where one column of a row group is, and what it holds.
pub struct Chunk {
    pub start: usize,
    pub data_page: usize,
    pub stored_bytes: usize,
    pub plain_bytes: usize,
    pub encoding: i32,
    pub values: usize,
    pub nulls: usize,
    pub bounds: Option<[Vec<u8>; 2]>,
}

pub struct Group {
    pub rows: usize,
    pub chunks: Vec<Chunk>,
}

/// A node of the schema's tree, which is written depth first.
enum Element<'a> {
    Root(usize),
    List(&'a str),
    Items,
    Leaf(&'a str, Type),
}

fn physical_type(kind: Type) -> i32 {
    match kind {
        Type::Bool => 0,
        Type::Int32 | Type::UInt32 => 1,
        Type::Int64 | Type::Int64List => 2,
        Type::Float64 => 5,
        Type::Text => 6,
    }
}

fn element(fields: &mut Fields, element: &Element) {
    let (kind, repetition, name, children) = match *element {
        Element::Root(columns) => (None, 0, "schema", columns),
        Element::List(name) => (None, OPTIONAL, name, 1),
        Element::Items => (None, REPEATED, "list", 1),
        Element::Leaf(name, kind) => (Some(kind), OPTIONAL, name, 0),
    };
    kind.into_iter().for_each(|kind| fields.int(1, physical_type(kind)));
    fields.int(3, repetition);
    fields.bytes(4, name.as_bytes());
    if children > 0 {
        fields.int(5, children as i32);
    }
    // What the values mean is said twice: as a converted type, and as a logical one.
    let (converted, logical) = match element {
        Element::Leaf(_, Type::Text) => (0, 1),
        Element::List(_) => (3, 3),
        Element::Leaf(_, Type::UInt32) => (13, 10),
        _ => return,
    };
    fields.int(6, converted);
    fields.nested(10, |meaning| {
        meaning.nested(logical, |details| {
            if kind == Some(Type::UInt32) {
                details.byte(1, 32);
                details.flag(2, false);
            }
        });
    });
}

fn chunk(fields: &mut Fields, column: &Column, chunk: &Chunk) {
    let has_dictionary = chunk.encoding == RLE_DICTIONARY;
    let depth = if column.kind == Type::Int64List { 3 } else { 1 };
    fields.int(1, physical_type(column.kind));
    fields.ints(2, &[RLE, chunk.encoding, PLAIN][..2 + usize::from(has_dictionary)]);
    fields.texts(3, &[column.name, "list", "element"][..depth]);
    fields.int(4, ZSTD);
    fields.size(5, chunk.values);
    fields.size(6, chunk.plain_bytes);
    fields.size(7, chunk.stored_bytes);
    fields.size(9, chunk.data_page);
    if has_dictionary {
        fields.size(11, chunk.start);
    }
    fields.nested(12, |statistics| {
        statistics.size(3, chunk.nulls);
        if let Some([least, most]) = &chunk.bounds {
            statistics.bytes(5, most);
            statistics.bytes(6, least);
        }
    });
}

fn group(fields: &mut Fields, columns: &[Column], group: &Group) {
    let chunks: Vec<_> = columns.iter().zip(&group.chunks).collect();
    fields.structs(1, &chunks, |fields, (column, own)| {
        fields.size(2, 0);
        fields.nested(3, |fields| chunk(fields, column, own));
    });
    fields.size(2, group.chunks.iter().map(|chunk| chunk.plain_bytes).sum());
    fields.size(3, group.rows);
}

pub fn write(columns: &[Column], groups: &[Group], notes: &[(String, String)], out: &mut Vec<u8>) {
    let mut schema = vec![Element::Root(columns.len())];
    for &Column { name, kind, .. } in columns {
        if kind == Type::Int64List {
            schema.extend([Element::List(name), Element::Items, Element::Leaf("element", kind)]);
        } else {
            schema.push(Element::Leaf(name, kind));
        }
    }
    thrift::write(out, |fields| {
        fields.int(1, 2);
        fields.structs(2, &schema, element);
        fields.size(3, groups.iter().map(|group| group.rows).sum());
        fields.structs(4, groups, |fields, own| group(fields, columns, own));
        fields.structs(5, notes, |fields, (key, value)| {
            fields.bytes(1, key.as_bytes());
            fields.bytes(2, value.as_bytes());
        });
        fields.bytes(6, concat!("tfwire version ", env!("CARGO_PKG_VERSION")).as_bytes());
        // Readers trust the bounds only if each column says that it is ordered by its type.
        fields.structs(7, columns, |order, _| order.nested(1, |_| {}));
    });
}
