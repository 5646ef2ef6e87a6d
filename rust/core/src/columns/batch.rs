//! Gathers the selected columns of a table into one Arrow batch.

use arrow_array::builder::{
    BinaryBuilder, BooleanBuilder, Int32Builder, Int64Builder, ListBuilder, UInt32Builder,
};
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow_schema::{ArrowError, DataType, Field, SchemaRef};
use std::sync::Arc;

const MAX_ROWS: usize = 1 << 16;
const MAX_TEXT_BYTES: usize = 32 << 20;
/// Keeps a column of text within Arrow's 32-bit offsets.
const MAX_VALUE_BYTES: usize = 1 << 30;

/// The Arrow type of a column.
#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Int64,
    Int32,
    UInt32,
    Bool,
    Int64List,
}

impl Type {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Int64 => DataType::Int64,
            Self::Int32 => DataType::Int32,
            Self::UInt32 => DataType::UInt32,
            Self::Bool => DataType::Boolean,
            Self::Int64List => DataType::List(Field::new_list_field(DataType::Int64, true).into()),
        }
    }
}

enum Builder {
    Skipped,
    Text(BinaryBuilder),
    Int64(Int64Builder),
    Int32(Int32Builder),
    UInt32(UInt32Builder),
    Bool(BooleanBuilder),
    Int64List(ListBuilder<Int64Builder>),
}

/// Takes a value for every column of a row, and computes only those that are selected.
pub struct Batch {
    builders: Vec<Builder>,
    rows: usize,
    text_bytes: usize,
    is_oversized: bool,
}

impl Batch {
    /// Room is set aside for `expected_rows`.
    pub fn new(columns: &[(&str, Type)], selection: &[usize], expected_rows: usize) -> Self {
        let rows = expected_rows.min(MAX_ROWS);
        let builder = |(index, (name, kind)): (usize, &(&str, Type))| match kind {
            _ if !selection.contains(&index) => Builder::Skipped,
            Type::Text => {
                let typical_bytes = if *name == "timeline_label" { 192 } else { 64 };
                Builder::Text(BinaryBuilder::with_capacity(rows, rows * typical_bytes))
            }
            Type::Int64 => Builder::Int64(Int64Builder::with_capacity(rows)),
            Type::Int32 => Builder::Int32(Int32Builder::with_capacity(rows)),
            Type::UInt32 => Builder::UInt32(UInt32Builder::with_capacity(rows)),
            Type::Bool => Builder::Bool(BooleanBuilder::with_capacity(rows)),
            Type::Int64List => Builder::Int64List(ListBuilder::new(Int64Builder::new())),
        };
        let builders = columns.iter().enumerate().map(builder).collect();
        Self { builders, rows: 0, text_bytes: 0, is_oversized: false }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.text_bytes >= MAX_TEXT_BYTES
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.rows += 1;
    }

    #[inline]
    pub fn wants(&self, column: usize) -> bool {
        !matches!(self.builders[column], Builder::Skipped)
    }

    #[inline(always)]
    pub fn text<'a>(&mut self, column: usize, value: impl FnOnce() -> Option<&'a [u8]>) {
        if let Builder::Text(builder) = &mut self.builders[column] {
            match value() {
                Some(text) if text.len() <= MAX_VALUE_BYTES => {
                    self.text_bytes += text.len();
                    builder.append_value(text);
                }
                other => {
                    self.is_oversized |= other.is_some();
                    builder.append_null();
                }
            }
        }
    }

    /// Values for 32-bit columns lose their high bits, as they do on the wire.
    #[inline(always)]
    pub fn int(&mut self, column: usize, value: impl FnOnce() -> Option<i64>) {
        match &mut self.builders[column] {
            Builder::Int64(builder) => builder.append_option(value()),
            Builder::Int32(builder) => builder.append_option(value().map(|v| v as i32)),
            Builder::UInt32(builder) => builder.append_option(value().map(|v| v as u32)),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn flag(&mut self, column: usize, value: bool) {
        if let Builder::Bool(builder) = &mut self.builders[column] {
            builder.append_value(value);
        }
    }

    #[inline(always)]
    pub fn ints(&mut self, column: usize, values: Option<impl Iterator<Item = i64>>) {
        if let Builder::Int64List(builder) = &mut self.builders[column] {
            builder.append_option(values.map(|values| values.map(Some)));
        }
    }

    pub fn finish(
        mut self,
        schema: SchemaRef,
        selection: &[usize],
    ) -> Result<RecordBatch, ArrowError> {
        if self.is_oversized {
            return Err(ArrowError::MemoryError("a string is longer than 1 GiB".into()));
        }
        let mut arrays: Vec<ArrayRef> = Vec::new();
        for &column in selection {
            arrays.push(match &mut self.builders[column] {
                Builder::Skipped => continue,
                Builder::Text(builder) => Arc::new(StringArray::try_from_binary(builder.finish())?),
                Builder::Int64(builder) => Arc::new(builder.finish()),
                Builder::Int32(builder) => Arc::new(builder.finish()),
                Builder::UInt32(builder) => Arc::new(builder.finish()),
                Builder::Bool(builder) => Arc::new(builder.finish()),
                Builder::Int64List(builder) => Arc::new(builder.finish()),
            });
        }
        for array in &mut arrays {
            // The room that was set aside is a guess. Giving it back may copy, so it must be much.
            if array.get_buffer_memory_size() > 3 * array.to_data().get_slice_memory_size()? {
                array.shrink_to_fit();
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        RecordBatch::try_new_with_options(schema, arrays, &options)
    }
}
