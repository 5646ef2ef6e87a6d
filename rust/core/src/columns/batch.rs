//! Gathers the selected columns of tables, a row at a time.

use super::names::Names;
use super::request::{Column, Request, Selection, Table, Type};
use super::values::{Values, null_array};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_schema::ArrowError;
use std::{array, cell::LazyCell, mem, ops::Range};

/// A batch is full with this many rows,
pub const MAX_ROWS: usize = 1 << 16;
/// or with this much text.
pub const MAX_TEXT_BYTES: usize = 32 << 20;
/// Keeps a column of text within Arrow's 32-bit offsets.
const MAX_VALUE_BYTES: usize = 1 << 30;
const MAX_COLUMN_BYTES: usize = MAX_VALUE_BYTES + MAX_TEXT_BYTES;

/// Values that a run of rows has in common.
pub struct Shared<'a> {
    /// UTF-8 texts, or nulls.
    pub texts: &'a [(Column, Option<&'a [u8]>)],
    /// Integers.
    pub numbers: &'a [(Column, i64)],
}

/// Some rows of one table. A row is offered a value for any column, once, and computes only those
/// that are selected. A column that it is not offered is null.
pub struct Batch {
    columns: [Values; Column::ALL.len()],
    selection: Selection,
    ready: Vec<(Column, ArrayRef)>,
    rows: usize,
    expected_rows: usize,
    text_bytes: usize,
    /// The first row of the present run, and the text that each of its rows will be given.
    run: (usize, usize),
    is_oversized: bool,
}

impl Batch {
    /// Room is set aside for `expected_rows`.
    pub fn new(selection: &Selection, expected_rows: usize) -> Self {
        let mut columns: [Values; _] = array::from_fn(|_| Values::default());
        selection.columns.iter().for_each(|&(column, _)| columns[column as usize].is_wanted = true);
        let (selection, expected_rows) = (selection.clone(), expected_rows.min(MAX_ROWS));
        Self {
            columns,
            selection,
            rows: 0,
            expected_rows,
            text_bytes: 0,
            run: (0, 0),
            ready: Vec::new(),
            is_oversized: false,
        }
    }

    /// Its table and columns.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// How many rows have been ended.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether it is time to hand this on and begin another.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.text_bytes >= MAX_TEXT_BYTES
    }

    /// Moves on to the next row.
    #[inline]
    pub fn end_row(&mut self) {
        self.end_rows(1);
    }

    /// Moves past rows that were offered a column at a time.
    #[inline]
    pub fn end_rows(&mut self, count: usize) {
        self.rows += count;
        self.text_bytes += count * self.run.1;
    }

    /// How many more rows of the present run fit, but for their own text.
    #[inline]
    pub fn room(&self) -> usize {
        let by_text = MAX_TEXT_BYTES.saturating_sub(self.text_bytes).div_ceil(self.run.1.max(1));
        MAX_ROWS.saturating_sub(self.rows).min(by_text)
    }

    /// Begins rows that share some values, which are quicker to write all at once.
    #[inline]
    pub fn begin_run(&mut self, shared: &Shared) {
        let wanted = shared.texts.iter().filter(|(column, _)| self.wants(*column));
        self.run = (self.rows, wanted.map(|(_, text)| text.map_or(0, <[u8]>::len)).sum());
    }

    /// Gives those values to the rows since [`Self::begin_run`].
    pub fn end_run(&mut self, shared: &Shared) {
        let ((first, _), end) = (mem::take(&mut self.run), self.rows);
        if first == end {
            return;
        }
        for &(column, text) in shared.texts {
            text.inspect(|text| self.repeat_text(column, text, first..end));
        }
        for &(column, number) in shared.numbers {
            if self.wants(column) {
                self.open(column, Type::Int64, first..end).numbers.resize(end, number);
            }
        }
    }

    /// Gives one text to some rows, at least one, that follow those which the column has.
    pub fn repeat_text(&mut self, column: Column, text: &[u8], rows: Range<usize>) {
        if self.wants(column) {
            let values = self.open(column, Type::Text, rows.clone());
            self.is_oversized |= values.repeat_text(text, rows.len(), MAX_COLUMN_BYTES).is_none();
        }
    }

    #[inline(always)]
    fn fits(&mut self, text: &[u8]) -> bool {
        if text.len() > MAX_VALUE_BYTES {
            self.is_oversized = true;
        }
        text.len() <= MAX_VALUE_BYTES
    }

    /// Whether a column is selected.
    #[inline(always)]
    pub fn wants(&self, column: Column) -> bool {
        self.columns[column as usize].is_wanted
    }

    /// Sets room aside for a column whose texts are known to be long.
    pub fn reserve_text(&mut self, column: Column, bytes: usize) {
        if self.wants(column) {
            self.columns[column as usize].bytes.reserve(bytes.min(MAX_TEXT_BYTES));
        }
    }

    /// A column that is about to take the values of these rows.
    #[inline(always)]
    fn open(&mut self, column: Column, kind: Type, rows: Range<usize>) -> &mut Values {
        let values = &mut self.columns[column as usize];
        if values.rows != Some(rows.start) {
            values.pad(rows.start, kind, self.expected_rows);
        }
        values.rows = Some(rows.end);
        values
    }

    #[inline(always)]
    fn open_row(&mut self, column: Column, kind: Type) -> &mut Values {
        self.open(column, kind, self.rows..self.rows + 1)
    }

    /// Offers UTF-8 text.
    #[inline(always)]
    pub fn text<'a>(&mut self, column: Column, value: impl FnOnce() -> Option<&'a [u8]>) {
        if self.wants(column)
            && let Some(text) = value()
            && self.fits(text)
        {
            self.text_bytes += text.len();
            let values = self.open_row(column, Type::Text);
            values.bytes.extend_from_slice(text);
            values.ends.push(values.bytes.len() as i32);
        }
    }

    /// Offers an integer.
    #[inline(always)]
    pub fn int(&mut self, column: Column, value: impl FnOnce() -> Option<i64>) {
        if self.wants(column)
            && let Some(number) = value()
        {
            self.open_row(column, Type::Int64).numbers.push(number);
        }
    }

    /// Offers a real number.
    #[inline(always)]
    pub fn float(&mut self, column: Column, value: impl FnOnce() -> Option<f64>) {
        self.int(column, || value().map(|real| real.to_bits() as i64));
    }

    /// Offers a truth value.
    #[inline(always)]
    pub fn flag(&mut self, column: Column, value: bool) {
        self.int(column, || Some(value.into()));
    }

    /// Offers a list of integers.
    #[inline(always)]
    pub fn ints(&mut self, column: Column, items: Option<impl Iterator<Item = i64>>) {
        if self.wants(column)
            && let Some(items) = items
        {
            let values = self.open_row(column, Type::Int64List);
            values.numbers.extend(items);
            values.ends.push(values.numbers.len() as i32);
        }
    }

    /// A column that is about to take `count` more values, however many rows have been ended.
    #[inline(always)]
    fn open_rows(&mut self, column: Column, kind: Type, count: usize) -> &mut Values {
        // A column that is given whole needs no guess at its size.
        let expected_rows = if count < self.expected_rows { self.expected_rows } else { 0 };
        let values = &mut self.columns[column as usize];
        if values.rows.is_none() {
            values.pad(0, kind, expected_rows);
        }
        values
    }

    /// Offers an integer for each of a column's next rows.
    #[inline(always)]
    pub fn all_ints(&mut self, column: Column, all: impl Iterator<Item = Option<i64>>) {
        if self.wants(column) {
            self.open_rows(column, Type::Int64, all.size_hint().0).extend_ints(all);
        }
    }

    /// Offers UTF-8 text for each of a column's next rows.
    #[inline(always)]
    pub fn all_texts<'a>(
        &mut self,
        column: Column,
        all: impl Iterator<Item = Option<&'a [u8]>> + Clone,
    ) {
        if self.wants(column) {
            let values = self.open_rows(column, Type::Text, all.size_hint().0);
            match values.extend_texts(all, MAX_COLUMN_BYTES) {
                Some(size) => self.text_bytes += size,
                None => self.is_oversized = true,
            }
        }
    }

    /// Gives [`Self::into_arrow`] a finished column. `None` stands for one that was too large to
    /// make.
    pub fn all_ready(&mut self, column: Column, array: Option<ArrayRef>) {
        self.is_oversized |= array.is_none();
        self.ready.extend(array.map(|array| (column, array)));
    }

    fn check(&self) -> Result<(), ArrowError> {
        match self.is_oversized {
            true => Err(ArrowError::MemoryError("a string is longer than 1 GiB".into())),
            false => Ok(()),
        }
    }

    /// The rows as Arrow.
    pub fn into_arrow(mut self) -> Result<RecordBatch, ArrowError> {
        self.check()?;
        let rows = self.rows;
        let zeros = LazyCell::new(|| Buffer::from_vec(vec![0_i64; rows + 1]));
        let arrays = self.selection.columns.iter().map(|&(column, kind)| {
            if let Some((_, array)) = self.ready.iter().find(|ready| ready.0 == column) {
                return Ok(array.clone());
            }
            let values = mem::take(&mut self.columns[column as usize]);
            match values.rows {
                Some(_) => values.into_array(kind, rows),
                None => Ok(null_array(kind, rows, &zeros)),
            }
        });
        let arrays = arrays.collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.selection.schema(), arrays, &options)
    }

    /// The rows as plain numbers: a text is its id in `names` or 0, and any other null is
    /// [`NULL`](super::NULL).
    pub fn into_numbers(mut self, names: &Names) -> Result<Vec<(Column, Vec<i64>)>, ArrowError> {
        self.check()?;
        let columns = self.selection.columns.iter().map(|&(column, kind)| {
            let values = mem::take(&mut self.columns[column as usize]);
            (column, values.into_numbers(kind, self.rows, names))
        });
        Ok(columns.collect())
    }
}

/// A batch for each table that is wanted.
pub struct Batches([Option<Box<Batch>>; Table::ALL.len()]);

impl Batches {
    /// Each has room for `expected_rows`.
    pub fn new(request: &Request, expected_rows: usize) -> Self {
        let mut batches = Self(Default::default());
        for selection in request {
            batches.0[selection.table as usize] = Some(Batch::new(selection, expected_rows).into());
        }
        batches
    }

    /// The batch of a table, if it is wanted.
    #[inline(always)]
    pub fn get(&mut self, table: Table) -> Option<&mut Batch> {
        self.0[table as usize].as_deref_mut()
    }

    /// Those that are wanted.
    #[inline]
    pub fn each(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.0.iter_mut().flatten().map(|batch| &mut **batch)
    }

    /// Those that have rows.
    pub fn into_filled(self) -> impl Iterator<Item = Batch> {
        self.0.into_iter().flatten().filter(|batch| batch.rows > 0).map(|batch| *batch)
    }
}
