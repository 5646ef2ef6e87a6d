//! What writing a dataset needs: Parquet files, and the digest of their records.

use crate::arrow::Batch;
use crate::request::selection;
use crate::run_detached;
use arrow_array::{RecordBatch, cast::AsArray, types::Int64Type};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::collections::BTreeMap;
use std::io;
use tfwire_core::columns::parquet::Encoder;
use zstd::bulk::Compressor;

const ZSTD_LEVEL: i32 = 1;

#[pyfunction]
pub fn crc32(py: Python<'_>, data: &[u8], start: usize, end: usize, before: u32) -> PyResult<u32> {
    let bytes = data.get(start..end).ok_or_else(|| PyValueError::new_err("outside the data"))?;
    Ok(run_detached(py, bytes.len(), || tfwire_core::records::checksum::crc32(bytes, before)))
}

fn span(batch: &RecordBatch) -> Option<(i64, i64)> {
    let column = |name| batch.column_by_name(name)?.as_primitive_opt::<Int64Type>();
    let steps = column("wall_ns")?.iter().zip(column("start_ns")?);
    let timed = steps.filter_map(|(wall, start)| Some((start?, start?.saturating_add(wall?))));
    let (first, last) = timed.reduce(|all, own| (all.0.min(own.0), all.1.max(own.1)))?;
    Some((first.div_euclid(1000), last.div_euclid(1000)))
}

#[pyfunction]
pub fn describe_batch(batch: &Batch) -> (Option<&str>, usize, usize, Option<(i64, i64)>) {
    let sources = batch.0.column_by_name("source").and_then(|array| array.as_string_opt::<i32>());
    let source = sources.and_then(|sources| sources.iter().next().flatten());
    (source, batch.0.num_rows(), batch.0.get_array_memory_size(), span(&batch.0))
}

#[pyclass(module = "tfwire._native")]
pub struct ParquetEncoder(Option<Encoder>);

fn finished() -> PyErr {
    PyValueError::new_err("the file is finished, or has failed")
}

/// Most batches end no page, so the context is made at first use.
fn compressor() -> impl FnMut(&[u8]) -> io::Result<Vec<u8>> {
    let mut zstd = None;
    move |page| match &mut zstd {
        None => zstd.insert(Compressor::new(ZSTD_LEVEL)?).compress(page),
        Some(zstd) => zstd.compress(page),
    }
}

#[pymethods]
impl ParquetEncoder {
    #[new]
    fn new(table: &str, fields: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Some(Encoder::new(&selection(table, &fields)?))))
    }

    fn add(&mut self, py: Python<'_>, batches: Vec<Py<Batch>>) -> PyResult<()> {
        let mut encoder = self.0.take().ok_or_else(finished)?;
        py.detach(|| {
            let mut compress = compressor();
            batches.iter().try_for_each(|batch| encoder.add(&batch.get().0, &mut compress))
        })?;
        self.0 = Some(encoder);
        Ok(())
    }

    fn finish<'py>(
        &mut self,
        py: Python<'py>,
        notes: BTreeMap<String, String>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (encoder, notes) = (self.0.take().ok_or_else(finished)?, Vec::from_iter(notes));
        let file = py.detach(|| encoder.finish(&notes, &mut compressor()))?;
        Ok(PyBytes::new(py, &file))
    }
}
