//! Framing and checksums.

use crate::run_detached;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tfwire_core::records::checksum;
use tfwire_core::records::framing::{self, Framing};

pub fn framing_named(name: &str) -> PyResult<Framing> {
    match name {
        "tfrecord" => Ok(Framing::TfRecord),
        "delimited" => Ok(Framing::Delimited),
        "whole" => Ok(Framing::Whole),
        _ => Err(PyValueError::new_err(format!("no framing is named {name:?}"))),
    }
}

#[pyfunction]
pub fn masked_crc(py: Python<'_>, data: &[u8]) -> u32 {
    run_detached(py, data.len(), || checksum::masked_crc(data))
}

#[pyclass(frozen, get_all, module = "tfwire._native")]
pub struct Framed {
    end: usize,
    records: usize,
    stop: u8,
    size: u64,
}

#[pyfunction]
#[pyo3(signature = (data, start, framing, limit, most, threads=1))]
pub fn frame(
    py: Python<'_>,
    data: &[u8],
    start: usize,
    framing: &str,
    limit: u64,
    most: usize,
    threads: usize,
) -> PyResult<Framed> {
    let (framing, size) = (framing_named(framing)?, data.len().saturating_sub(start));
    let run = run_detached(py, size, || framing.run(data, start, limit, most, threads));
    Ok(Framed { end: run.end, records: run.count, stop: run.stop as u8, size: run.size })
}

#[pyfunction]
pub fn find_header(py: Python<'_>, data: &[u8], start: usize) -> Option<usize> {
    run_detached(py, data.len().saturating_sub(start), || framing::find_header(data, start))
}

#[pyfunction]
pub fn blank_bytes(py: Python<'_>, size: usize) -> PyResult<Bound<'_, PyBytes>> {
    // Unlike `PyBytes::new_with`, this leaves the pages untouched.
    let bytes = py.get_type::<PyBytes>().call1((size,))?.cast_into::<PyBytes>()?;
    #[cfg(target_os = "linux")]
    crate::allocator::prefer_huge_pages(bytes.as_bytes());
    Ok(bytes)
}
