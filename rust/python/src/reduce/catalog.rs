//! The catalog of labels and tracks.

use super::{column, numbers, packed};
use crate::columns::Names;
use crate::to_bytes;
use arrow_buffer::Buffer;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};
use tfwire_core::formats::stepstats::LabelCache;
use tfwire_core::generated::{label, track};
use tfwire_core::reduce;

#[pyclass(frozen, module = "tfwire._native")]
pub struct Catalog {
    pub inner: reduce::Catalog,
    pub cache: LabelCache,
    #[pyo3(get)]
    names: Py<Names>,
}

#[derive(FromPyObject)]
struct Sort {
    kind: u8,
    roles: [u8; 4],
    module: u32,
    depth: u32,
    is_selected: bool,
    is_kept: bool,
    is_first: bool,
}

/// The low 32 bits of some columns, a row at a time. Null has none set.
pub fn tuples<const N: usize>(
    batch: &Bound<'_, PyDict>,
    fields: [&str; N],
) -> PyResult<Vec<[u32; N]>> {
    let mut rows = Vec::new();
    for (field, name) in fields.into_iter().enumerate() {
        if let Some(bytes) = column(batch, name)? {
            rows.resize(bytes.len() / 8, [0; N]);
            rows.iter_mut().zip(numbers(&bytes)).for_each(|(row, id)| row[field] = id as u32);
        }
    }
    Ok(rows)
}

#[pymethods]
impl Catalog {
    #[new]
    fn new(names: Py<Names>) -> Self {
        let inner = reduce::Catalog::new(names.get().0.clone());
        Self { inner, cache: LabelCache::default(), names }
    }

    pub fn add_labels(&self, batch: &Bound<'_, PyDict>) -> PyResult<Vec<u32>> {
        let labels = tuples(batch, label::NAMES)?;
        Ok(batch.py().detach(|| self.inner.add_labels(labels.into_iter())))
    }

    pub fn add_tracks(&self, batch: &Bound<'_, PyDict>) -> PyResult<Vec<u32>> {
        let tracks = tuples(batch, track::NAMES)?;
        Ok(batch.py().detach(|| self.inner.add_tracks(tracks.into_iter())))
    }

    fn unexplained<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let (fields, tracks) = self.inner.unexplained();
        let all = fields.into_iter().chain([tracks.into_flattened()]);
        all.map(|flat| to_bytes(py, &Buffer::from_vec(flat))).collect()
    }

    fn classes<'py>(
        &self,
        py: Python<'py>,
        ids: &[u8],
        fields: Vec<usize>,
        amounts: Vec<PyBackedBytes>,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let found = py.detach(|| self.inner.classes(numbers(ids), &fields));
        let (firsts, classes) = found.ok_or_else(|| PyIndexError::new_err("no such label"))?;
        let sums = amounts.iter().map(|own| {
            let mut sums = vec![0_i64; firsts.len()];
            for (class, amount) in classes.iter().zip(numbers(own)) {
                sums[*class as usize] = sums[*class as usize].saturating_add(amount);
            }
            packed(py, sums.into_iter())
        });
        let classes = packed(py, classes.iter().map(|class| i64::from(*class)));
        [packed(py, firsts.iter().copied()), classes].into_iter().chain(sums).collect()
    }

    fn explain(&self, sorts: Vec<Sort>, places: Vec<usize>, chips: Vec<i32>) -> PyResult<()> {
        if places.iter().any(|place| *place >= sorts.len()) {
            return Err(PyIndexError::new_err("no such sort"));
        }
        let each = places.into_iter().map(|place| {
            let Sort { kind, roles, module, depth, is_selected, is_kept, is_first } = sorts[place];
            reduce::Sort { kind, roles, module, depth, is_selected, is_kept, is_first }
        });
        self.inner.explain(each, &chips);
        Ok(())
    }
}
