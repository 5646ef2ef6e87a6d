//! `tfwire._native`: the hot primitives of `tfwire-core`, for Python.
//!
//! `tfwire/_backend/pure` has the same functions in Python, and documents them.

#[cfg(target_os = "linux")]
mod allocator;
mod arrow;
mod columns;
mod compression;
mod hlo;
mod messages;
mod objects;
mod parquet;
mod profile;
mod records;
mod reduce;
mod request;
mod traces;

use pyo3::marker::Ungil;
use pyo3::prelude::*;

/// Below this much input, handing over the GIL costs more than the work.
const DETACH_BYTES: usize = 8192;

/// Runs `work` on `size` bytes of input, without the GIL if that is worth it.
fn run_detached<T: Ungil>(py: Python<'_>, size: usize, work: impl FnOnce() -> T + Ungil) -> T {
    if size < DETACH_BYTES { work() } else { py.detach(work) }
}

/// As `PyBytes::new`, which panics where this raises MemoryError.
fn to_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, pyo3::types::PyBytes>> {
    let object = objects::text(tfwire_core::message::schema::Kind::Bytes, bytes);
    Ok(objects::Strong::bind(py, object)?.cast_into()?)
}

#[pyfunction]
fn release_memory() {
    #[cfg(target_os = "linux")]
    allocator::release();
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        arrow::export_stream,
        columns::{Names, make_batch},
        compression::{Decompressor, ZstdCompressor},
        hlo::{hlo_assignment, hlo_module},
        messages::{canonical, encoded, equal, make_classes, parse, present},
        messages::{parse_json, parse_text, print_json, print_text},
        parquet::{ParquetEncoder, crc32, describe_batch},
        profile::open_profile,
        records::{blank_bytes, find_header, frame, masked_crc},
        reduce::{Canvas, Catalog, Rows, Tally, sums},
        release_memory,
        traces::{SeenSteps, unpack},
    };

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::objects::require_gil(module.py())?;
        #[cfg(target_os = "linux")]
        crate::allocator::configure();
        Ok(())
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
