//! Validated StepStats, and the walks that fill tables from them.

use crate::columns::Request;
use crate::messages::{span_of, view};
use crate::objects::Registry;
use crate::records::framing_named;
use crate::reduce::Rows;
use crate::{run_detached, to_bytes};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDict};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use tfwire_core::Bytes;
use tfwire_core::columns::{Selection, Table};
use tfwire_core::formats::stepstats::{self, Plan};
use tfwire_core::message::schema::types::STEP_STATS;
use tfwire_core::parallel;
use tfwire_core::records::envelope::{self, Envelope, Rigor, Stats};

#[derive(FromPyObject)]
pub struct Records<'py> {
    data: Bound<'py, PyBytes>,
    start: usize,
    end: usize,
    records: usize,
    framing: PyBackedStr,
    message: PyBackedStr,
    guess: bool,
}

#[derive(FromPyObject)]
pub struct Origin {
    source: String,
    run: String,
    record: i64,
    steps: Vec<i64>,
}

#[pyclass(frozen, get_all, module = "tfwire._native")]
pub struct Fault {
    flaw: u8,
    at: u32,
    after: usize,
}

#[pyclass(frozen, get_all, module = "tfwire._native")]
pub struct Label {
    step: i64,
    tag: Py<PyAny>,
    wall_time: f64,
    is_counted: bool,
}

#[pyclass(frozen, get_all, module = "tfwire._native")]
pub struct Times {
    rows: Vec<i64>,
    first_starts: Vec<i64>,
    last_starts: Vec<i64>,
    last_ends: Vec<i64>,
    shortest: Vec<i64>,
}

#[pyclass(frozen, module = "tfwire._native")]
pub struct Traces {
    data: Py<PyBytes>,
    found: envelope::Unpacked,
    /// Until a walk has validated all that was left to it.
    is_deferred: AtomicBool,
    plan: OnceLock<Plan>,
}

#[pyfunction]
#[pyo3(signature = (block, threads, defers=false))]
pub fn unpack(block: Records<'_>, threads: usize, defers: bool) -> PyResult<Traces> {
    let Records { data, start, end, records, framing, message, guess } = block;
    let (framing, span) = (framing_named(&framing)?, span_of(&data)?.part(start, end));
    let kind = match &*message {
        "Event" => Envelope::Event,
        _ => Envelope::Bare { run_metadata: message == "RunMetadata", guess },
    };
    let rigor = if defers { Rigor::Deferred } else { Rigor::Whole(threads) };
    let shared = Bytes::from_owner(PyBackedBytes::from(data.clone()));
    let unpack =
        |rigor| envelope::unpack(&shared, span.start..span.end, records, framing, kind, rigor);
    // Threads that share a huge step need its plan, and validating it begins on one thread too.
    let threads = if records == 1 { threads } else { 1 };
    let planned = || (threads > 1).then(|| Plan::new(&shared, &unpack(Rigor::Deferred).traces));
    let work = || parallel::both(threads, planned, || unpack(rigor));
    let (plan, found) = run_detached(data.py(), span.bytes().len(), work);
    let plan = plan.filter(|_| found.fault.is_none()).map_or_else(OnceLock::new, OnceLock::from);
    Ok(Traces { data: data.unbind(), found, is_deferred: defers.into(), plan })
}

#[pyclass(frozen, module = "tfwire._native")]
pub struct SeenSteps(Mutex<stepstats::Seen>);

#[pymethods]
impl SeenSteps {
    #[new]
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn add(&self, py: Python<'_>, traces: &Traces, file: u32) -> Vec<usize> {
        let buffer = traces.data.as_bytes(py);
        run_detached(py, buffer.len(), || {
            let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            seen.add(buffer, &traces.found.traces, file)
        })
    }
}

impl Traces {
    fn plan(&self, buffer: &[u8]) -> &Plan {
        self.plan.get_or_init(|| Plan::new(buffer, &self.found.traces))
    }
}

#[pymethods]
impl Traces {
    #[getter]
    fn end(&self) -> usize {
        self.found.end
    }

    #[getter]
    fn count(&self) -> usize {
        self.found.count
    }

    #[getter]
    fn untimed(&self) -> usize {
        self.found.untimed
    }

    #[getter]
    fn fault(&self) -> Option<Fault> {
        self.found.fault.map(|(fault, after)| Fault { flaw: fault.flaw as u8, at: fault.at, after })
    }

    fn __len__(&self) -> usize {
        self.found.traces.len()
    }

    fn records(&self, first: usize) -> Vec<usize> {
        self.found.traces.iter().map(|trace| first + trace.record).collect()
    }

    fn labels(&self, py: Python<'_>) -> Vec<Label> {
        let labels = self.found.traces.iter().map_while(|trace| trace.label.as_ref());
        let convert = |label: &envelope::Label| {
            let Ok(tag) = label.tag.as_str().into_pyobject(py);
            let envelope::Label { step, wall_time, is_counted, .. } = *label;
            Label { step, tag: tag.into_any().unbind(), wall_time, is_counted }
        };
        labels.map(convert).collect()
    }

    fn messages<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        if self.is_deferred.load(Relaxed) {
            return Err(PyValueError::new_err("these traces are not validated"));
        }
        let (class, data) = (Registry::get()?.class(STEP_STATS.id)?, self.data.bind(py));
        let views = self.found.traces.iter().map(|trace| match &trace.stats {
            Stats::Borrowed(range) if range.len() >= data.as_bytes().len() / 2 => {
                view(class, data, range.clone())
            }
            // A step that is kept must not pin the many other records that were read with it.
            stats => {
                let own = stats.span(data.as_bytes()).bytes();
                view(class, &to_bytes(py, own)?, 0..own.len())
            }
        });
        views.collect()
    }

    fn has_profile(&self, py: Python<'_>) -> bool {
        let buffer = self.data.as_bytes(py);
        run_detached(py, buffer.len(), || self.plan(buffer).has_profile)
    }

    fn parts(&self, py: Python<'_>) -> Vec<(usize, usize)> {
        let buffer = self.data.as_bytes(py);
        let parts = py.detach(|| self.plan(buffer).parts());
        parts.into_iter().map(|part| (part.start, part.end)).collect()
    }

    #[pyo3(signature = (request, origin, part=None, is_timed=false))]
    fn walk(
        this: Py<Self>,
        mut request: Request,
        origin: Origin,
        part: Option<(usize, usize)>,
        is_timed: bool,
    ) -> Walk {
        let Origin { source, run, record, steps } = origin;
        let origin = stepstats::Origin { source, run, record, steps };
        let part = part.map(|(start, end)| start..end);
        let is_reduced =
            |each: &mut Selection| each.table == Table::Nodes && request.catalog.is_some();
        let nodes = request.fields.extract_if(.., is_reduced).next();
        Walk { traces: this, request, nodes, origin, part, is_timed, inner: None }
    }
}

#[pyclass(module = "tfwire._native")]
pub struct Walk {
    traces: Py<Traces>,
    request: Request,
    /// The columns of `nodes`, if they are wanted as rows for a catalog.
    nodes: Option<Selection>,
    origin: stepstats::Origin,
    part: Option<Range<usize>>,
    is_timed: bool,
    /// Begun at the first batch, so that the plan is made without the GIL.
    inner: Option<stepstats::Walk>,
}

#[pymethods]
impl Walk {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        if self.inner.as_ref().is_some_and(stepstats::Walk::is_over) {
            return Ok(None);
        }
        let Self { traces, request, nodes, origin, part, is_timed, inner } = self;
        let (traces, buffer) = (traces.get(), traces.get().data.as_bytes(py));
        let mut labeller = request.catalog.as_ref().zip(nodes.as_ref()).map(|(own, selection)| {
            let (catalog, cache) = (&own.get().inner, &own.get().cache);
            stepstats::Labeller { catalog, cache, selection, rows: Default::default() }
        });
        let finished = run_detached(py, buffer.len(), || {
            let (found, plan) = (&traces.found.traces[..], traces.plan(buffer));
            let walk = inner.get_or_insert_with(|| {
                let timed = if *is_timed { found.len() } else { 0 };
                stepstats::Walk::new(
                    part.clone().unwrap_or(plan.whole()),
                    timed,
                    traces.is_deferred.load(Relaxed),
                )
            });
            let batches =
                walk.advance((buffer, found, plan), origin, &request.fields, labeller.as_mut())?;
            if walk.is_sound() && part.is_none() {
                traces.is_deferred.store(false, Relaxed);
            }
            walk.is_sound().then(|| request.finish(batches.into_filled()))
        });
        let Some(finished) = finished else { return Ok(None) };
        let batches = finished?.into_dict(py)?;
        if let Some((labeller, catalog)) = labeller.zip(request.catalog.as_ref()) {
            batches.set_item(
                Table::Nodes.name(),
                Rows { inner: labeller.rows, catalog: catalog.clone_ref(py) },
            )?;
        }
        Ok(Some(batches))
    }

    fn is_sound(&self) -> bool {
        self.inner.as_ref().is_some_and(stepstats::Walk::is_sound)
    }

    fn times(&self) -> Times {
        let times = self.inner.as_ref().map_or(&[][..], |walk| &walk.times);
        let column = |get: fn(&stepstats::Times) -> i64| times.iter().map(get).collect();
        Times {
            rows: column(|times| times.rows),
            first_starts: column(|times| times.first_start),
            last_starts: column(|times| times.last_start),
            last_ends: column(|times| times.last_end),
            shortest: column(|times| times.shortest),
        }
    }
}
