//! Zstandard, with the interface of Python 3.14's `compression.zstd`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::io::{self, Write};
use std::mem;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};
use zstd::stream::write::Encoder;

fn to_python(error: io::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Decompresses one frame.
#[pyclass(module = "tfwire._native")]
pub struct ZstdDecompressor {
    decoder: Decoder<'static>,
    input: Vec<u8>,
    used: usize,
    #[pyo3(get)]
    eof: bool,
    #[pyo3(get)]
    needs_input: bool,
}

#[pymethods]
impl ZstdDecompressor {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self { decoder: Decoder::new()?, input: vec![], used: 0, eof: false, needs_input: true })
    }

    fn decompress<'py>(
        &mut self,
        py: Python<'py>,
        data: &[u8],
        max_length: usize,
    ) -> PyResult<Bound<'py, PyBytes>> {
        if !data.is_empty() {
            self.input.drain(..mem::take(&mut self.used));
            self.input.extend_from_slice(data);
        }
        let mut out = Vec::with_capacity(max_length);
        py.detach(|| {
            let (mut input, mut output) =
                (InBuffer::around(&self.input[self.used..]), OutBuffer::around(&mut out));
            self.eof = self.decoder.run(&mut input, &mut output)? == 0;
            self.used += input.pos();
            self.needs_input = self.used == self.input.len() && output.pos() < max_length;
            Ok(())
        })
        .map_err(to_python)?;
        Ok(PyBytes::new(py, &out))
    }

    #[getter]
    fn unused_data(&self) -> &[u8] {
        &self.input[self.used..]
    }
}

/// Compresses one frame, with a checksum.
#[pyclass(module = "tfwire._native")]
pub struct ZstdCompressor(Encoder<'static, Vec<u8>>);

#[pymethods]
impl ZstdCompressor {
    #[new]
    fn new() -> PyResult<Self> {
        let mut encoder = Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        Ok(Self(encoder))
    }

    fn compress(&mut self, py: Python<'_>, data: &[u8]) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.write_all(data))?;
        Ok(mem::take(self.0.get_mut()))
    }

    /// Mode 1 ends a block, and mode 2 the frame.
    fn flush(&mut self, mode: u8) -> PyResult<Vec<u8>> {
        if mode == 1 { self.0.flush() } else { self.0.do_finish() }?;
        Ok(mem::take(self.0.get_mut()))
    }
}
