//! Gives the HLO of a profile to Python, as the tuples of `tfwire._schema.profile`.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
use std::collections::HashMap;
use tfwire_core::Bytes;
use tfwire_core::formats::xspace::hlo;

pub fn text<'py>(py: Python<'py>, bytes: &[u8]) -> Bound<'py, PyString> {
    PyString::new(py, &String::from_utf8_lossy(bytes))
}

fn instruction<'py>(
    py: Python<'py>,
    own: hlo::Instruction,
    whole: &[u8],
) -> PyResult<Bound<'py, PyTuple>> {
    let (about, text) = (own.metadata, |bytes: Bytes| text(py, &bytes).into_any());
    let ids = |ids: Vec<i64>| PyTuple::new(py, ids).map(Bound::into_any);
    let fields = [
        text(own.name),
        text(own.opcode),
        text(about.op_type),
        text(about.op_name),
        text(about.source_file),
        about.source_line.into_bound_py_any(py)?,
        about.frame_id.into_bound_py_any(py)?,
        text(about.deduplicated_name),
        own.id.into_bound_py_any(py)?,
        ids(own.called_computation_ids)?,
        text(own.custom_call_target),
        ids(own.operand_ids)?,
        PyBytes::new(py, &own.shape).into_any(),
        PyBytes::new(py, &hlo::attributes(whole)).into_any(),
    ];
    PyTuple::new(py, fields)
}

#[pyfunction]
pub fn hlo_module(py: Python<'_>, proto: PyBackedBytes) -> PyResult<Option<Bound<'_, PyAny>>> {
    let Some(module) = py.detach(|| hlo::module(Bytes::from_owner(proto))) else {
        return Ok(None);
    };
    let computations = PyDict::new(py);
    for computation in &module.computations {
        let rows = PyList::empty(py);
        for whole in &computation.instructions {
            let Some(own) = hlo::instruction(whole) else { return Ok(None) };
            rows.append(instruction(py, own, whole)?)?;
        }
        computations
            .set_item(computation.id, (text(py, &computation.name), computation.root_id, rows))?;
    }
    let schedule = module.schedule.sequences.into_iter();
    let schedule: HashMap<_, _> =
        schedule.map(|entry| (entry.computation_id, entry.sequence.instruction_ids)).collect();
    let index = module.frame_index;
    let [files, functions] = [&index.files, &index.functions]
        .map(|all| Vec::from_iter(all.iter().map(|own| text(py, own))));
    let locations =
        Vec::from_iter(index.locations.iter().map(|at| (at.file_id, at.line, at.function_id)));
    let frames =
        Vec::from_iter(index.frames.iter().map(|frame| (frame.location_id, frame.parent_id)));
    let shardings = Vec::from_iter(module.parameter_shardings.iter().map(|each| each.kind));
    let facts = (module.signature, module.entry_id, shardings, module.payloads);
    (computations, schedule, (files, locations, frames, functions), facts)
        .into_bound_py_any(py)
        .map(Some)
}

type AssignmentRow = (
    Vec<(i64, i64, i64, Vec<i64>)>,
    Vec<(i64, i64, [bool; 4], Vec<i64>)>,
    Vec<Vec<(i64, i64, i64)>>,
);

#[pyfunction]
pub fn hlo_assignment(
    py: Python<'_>,
    proto: PyBackedBytes,
    least_bytes: i64,
) -> Option<AssignmentRow> {
    let found = py.detach(|| hlo::assignment(Bytes::from_owner(proto)))?;
    (least_bytes == 0 || found.buffers.iter().any(|own| own.size >= least_bytes)).then_some(())?;
    let buffers = found.buffers.into_iter();
    let buffers =
        buffers.map(|own| (own.id, own.size, own.origin.instruction_id, own.origin.index));
    let allocations = found.allocations.into_iter().map(|own| {
        let flags = [own.is_thread_local, own.is_parameter, own.is_output, own.is_constant];
        (own.size, own.space, flags, own.members.iter().map(|each| each.buffer_id).collect())
    });
    let traces = found.traces.iter().map(|trace| {
        trace.events.iter().map(|own| (own.kind, own.buffer_id, own.shared_with)).collect()
    });
    Some((buffers.collect(), allocations.collect(), traces.collect()))
}
