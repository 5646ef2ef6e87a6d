//! Totals by key.

use super::{Rows, packed};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDict};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tfwire_core::reduce::{self, Measure, Quantile};

#[pyclass(frozen, module = "tfwire._native")]
pub struct Tally(Measure, Mutex<reduce::Tally>);

#[derive(FromPyObject)]
enum Keys {
    Table(PyBackedBytes),
    Field(PyBackedStr),
}

#[derive(FromPyObject)]
struct Grouping {
    steps: Vec<i64>,
    labels: Option<Keys>,
    tracks: Option<Keys>,
    roles: i64,
    least_ns: i64,
    clipped: i64,
    is_of_work: bool,
}

fn keys(keys: &Option<Keys>) -> PyResult<reduce::Keys<'_>> {
    Ok(match keys {
        None => reduce::Keys::Same,
        Some(Keys::Table(bytes)) => reduce::Keys::Table(bytes.as_chunks().0),
        Some(Keys::Field(name)) => match &**name {
            "label" => reduce::Keys::Label,
            "kind" => reduce::Keys::Kind,
            "device" => reduce::Keys::Device,
            _ => return Err(PyValueError::new_err("no such key")),
        },
    })
}

impl Tally {
    fn inner(&self) -> MutexGuard<'_, reduce::Tally> {
        self.1.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Tally {
    #[new]
    fn new(measure: &str) -> PyResult<Self> {
        let measure = match measure {
            "own" => Measure::Own,
            "each" => Measure::Each,
            "start" => Measure::Start,
            "order" => Measure::Order,
            "busy" => Measure::Busy,
            _ => return Err(PyValueError::new_err("no such measure")),
        };
        Ok(Self(measure, Mutex::default()))
    }

    fn add(&self, py: Python<'_>, rows: &Rows, grouping: Grouping) -> PyResult<()> {
        let Grouping { ref steps, roles, least_ns, clipped, is_of_work, .. } = grouping;
        let (labels, tracks) = (keys(&grouping.labels)?, keys(&grouping.tracks)?);
        let grouping =
            reduce::Grouping { steps, labels, tracks, roles, least_ns, clipped, is_of_work };
        py.detach(|| self.inner().add(&rows.inner, &rows.catalog.get().inner, &grouping, self.0));
        Ok(())
    }

    fn totals<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let mut entries = std::mem::take(&mut *self.inner()).entries;
        py.detach(|| entries.sort_unstable_by_key(|entry| entry.0));
        let (each, columns) = (|| entries.iter(), PyDict::new(py));
        columns.set_item("step", packed(py, each().map(|entry| entry.0.0))?)?;
        columns.set_item("track", packed(py, each().map(|entry| entry.0.1.into()))?)?;
        columns.set_item("label", packed(py, each().map(|entry| entry.0.2.into()))?)?;
        columns.set_item("count", packed(py, each().map(|entry| entry.1))?)?;
        columns.set_item("time", packed(py, each().map(|entry| entry.2))?)?;
        Ok(columns)
    }

    fn spreads<'py>(
        &self,
        py: Python<'py>,
        quantiles: Vec<Quantile>,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<Bound<'py, PyBytes>>)> {
        let tally = std::mem::take(&mut *self.inner());
        let found = py.detach(|| tally.spreads(&quantiles));
        let (each, columns) = (|| found.iter(), PyDict::new(py));
        columns.set_item("track", packed(py, each().map(|spread| spread.keys.0.into()))?)?;
        columns.set_item("label", packed(py, each().map(|spread| spread.keys.1.into()))?)?;
        columns.set_item("count", packed(py, each().map(|spread| spread.count))?)?;
        columns.set_item("time", packed(py, each().map(|spread| spread.total))?)?;
        let reals = (0..quantiles.len())
            .map(|at| packed(py, each().map(|spread| spread.quantiles[at].to_bits() as i64)));
        Ok((columns, reals.collect::<PyResult<_>>()?))
    }
}
