//! The kernels that reduce rows. `tfwire._backend.reduce_seam` documents each method.

mod canvas;
mod catalog;
mod rows;
mod tally;

pub use canvas::Canvas;
pub use catalog::{Catalog, tuples};
pub use rows::Rows;
pub use tally::Tally;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};
use tfwire_core::columns::Column;

/// The bytes of a column of 64-bit numbers, which is empty if the batch lacks it.
fn column(batch: &Bound<'_, PyDict>, name: &str) -> PyResult<Option<PyBackedBytes>> {
    batch.get_item(name)?.map(|bytes| Ok(bytes.extract()?)).transpose()
}

fn numbers(bytes: &[u8]) -> impl ExactSizeIterator<Item = i64> + '_ {
    bytes.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word))
}

fn listed(batch: &Bound<'_, PyDict>, wanted: Column) -> PyResult<Vec<i64>> {
    Ok(column(batch, wanted.name())?.map_or_else(Vec::new, |bytes| numbers(&bytes).collect()))
}

pub fn packed<'py>(
    py: Python<'py>,
    numbers: impl ExactSizeIterator<Item = i64>,
) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, 8 * numbers.len(), |bytes| {
        bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(numbers)
            .for_each(|(word, n)| *word = n.to_ne_bytes());
        Ok(())
    })
}

#[pyfunction]
pub fn sums<'py>(
    py: Python<'py>,
    places: &[u8],
    count: usize,
    pairs: Vec<[PyBackedBytes; 2]>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (places, mut sums) = (places.as_chunks().0, vec![0_i64; count]);
    for [keys, amounts] in pairs {
        for (key, amount) in numbers(&keys).zip(numbers(&amounts)) {
            let place = places.get(key as usize).map(|place| i64::from_ne_bytes(*place));
            if let Some(sum) = place.and_then(|place| sums.get_mut(place as usize)) {
                *sum = sum.saturating_add(amount);
            }
        }
    }
    packed(py, sums.into_iter())
}
