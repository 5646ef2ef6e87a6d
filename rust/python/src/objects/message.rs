//! A message, and the values of its fields.

use super::sequence::Sequence;
use super::{Class, Contents, Object, Pinned, Registry, Strong, Type, boxed};
use pyo3::exceptions::PyTypeError;
use pyo3::{ffi, prelude::*};
use std::cell::{Cell, OnceCell};
use std::ffi::c_void;
use std::{iter, ptr, slice};
use tfwire_core::message::schema::{Field, Kind, Label, MessageType};
use tfwire_core::message::view::{self, Slot};
use tfwire_core::message::wire::{Span, WireType};

/// The mark of a message class. Unlike its other slots, Python code cannot replace this one.
pub(super) static DEALLOC: ffi::destructor = Object::<MessageObject>::dealloc;

/// A `Slot` for each field follows this in memory, and means nothing until `is_indexed`.
pub struct MessageObject {
    pub bytes: Pinned,
    pub class: &'static Class,
    is_indexed: Cell<bool>,
    remembered: OnceCell<Box<[OnceCell<Strong>]>>,
}

/// A borrowed message. The raw pointer also covers the slots after the contents.
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    object: *mut ffi::PyObject,
    pub contents: &'a MessageObject,
}

impl Contents for MessageObject {
    #[inline(always)]
    fn own_type(&self) -> &'static Type {
        &self.class.own_type
    }
}

impl MessageObject {
    /// A view of bytes that were validated as this class.
    #[inline(always)]
    pub fn create(class: &'static Class, bytes: Pinned) -> Option<Strong> {
        Object::create(Self { bytes, class, is_indexed: false.into(), remembered: OnceCell::new() })
    }

    /// Checks that an object is a message.
    pub fn cast<'a>(object: &'a Bound<'_, PyAny>) -> PyResult<Handle<'a>> {
        // SAFETY: the object is live. Only message classes have `DEALLOC` in this slot, and they
        // cannot be subclassed.
        unsafe {
            let slot = ffi::PyType_GetSlot(object.get_type_ptr(), ffi::Py_tp_dealloc);
            let is_message = slot == DEALLOC as *mut c_void;
            is_message.then(|| Handle::new(object.as_ptr()))
        }
        .ok_or_else(|| PyTypeError::new_err("expected a tfwire message"))
    }
}

impl<'a> Handle<'a> {
    /// # Safety
    /// `object` is a message that outlives `'a`.
    #[inline(always)]
    unsafe fn new(object: *mut ffi::PyObject) -> Self {
        // SAFETY: by the caller's promise.
        Self { object, contents: unsafe { Object::contents(object) } }
    }

    #[inline(always)]
    fn first_slot(self) -> *mut Slot {
        self.object.cast::<Object<MessageObject>>().wrapping_add(1).cast()
    }

    #[inline(never)]
    fn index(self) {
        let MessageObject { class, bytes, is_indexed, .. } = self.contents;
        // SAFETY: the type has room for a slot per field after the contents. They are filled once,
        // before any shared reference exists and with no call into Python.
        let slots =
            unsafe { slice::from_raw_parts_mut(self.first_slot(), class.message.fields.len()) };
        is_indexed.set(true);
        view::index(class.message, &bytes.span(), slots);
    }

    #[inline(always)]
    pub fn slots(self) -> &'a [Slot] {
        if !self.contents.is_indexed.get() {
            self.index();
        }
        // SAFETY: as in `index`, after which they do not change.
        unsafe {
            slice::from_raw_parts(self.first_slot(), self.contents.class.message.fields.len())
        }
    }

    #[inline(always)]
    fn slot(self, field: &Field) -> Slot {
        self.slots().get(field.slot).copied().unwrap_or_default()
    }

    #[inline(never)]
    fn remembered(self, field: &'static Field, slot: Slot) -> Option<Strong> {
        let MessageObject { bytes, class, remembered, .. } = self.contents;
        let cells = match remembered.get() {
            Some(cells) => cells,
            None => {
                let cells = boxed(class.message.fields.len(), iter::repeat_with(OnceCell::new))?;
                remembered.get_or_init(|| cells)
            }
        };
        let cell = cells.get(field.slot)?;
        if let Some(value) = cell.get() {
            return Some(value.clone());
        }
        let registry = class.registry();
        let value = match field.kind {
            Kind::Message(entry) if field.label == Label::Map => {
                let class = &registry.classes.get(entry.id)?.own_type.object;
                call(&registry.mapping, &[class, &messages(registry, bytes, field, entry, slot)?])?
            }
            Kind::Message(child) => messages(registry, bytes, field, child, slot)?,
            _ => scalars(class, bytes, field, slot)?,
        };
        // A call into Python may have let another thread fill the cell; either value will do.
        Some(cell.get_or_init(|| value).clone())
    }
}

/// A sub-message, or a sequence of them.
#[inline(always)]
fn messages(
    registry: &'static Registry,
    parent: &Pinned,
    field: &Field,
    child: &MessageType,
    slot: Slot,
) -> Option<Strong> {
    let class = registry.classes.get(child.id)?;
    if field.is_repeated() {
        Sequence::create(class, parent.part(parent.span()), field.number, slot)
    } else if slot.count > 1 {
        merged(class, parent.span(), field.number, slot)
    } else {
        MessageObject::create(class, parent.part(slot.payload(parent.span())))
    }
}

/// A single message that occurs more than once. Joining the parts merges them.
#[cold]
fn merged(class: &'static Class, parent: Span<'_>, number: u32, slot: Slot) -> Option<Strong> {
    let size = slot.merged_size(parent, number);
    // SAFETY: the new `bytes` object has room for all the parts, and no one else has seen it.
    let (owner, data) = unsafe {
        let owner = Strong::take(ffi::PyBytes_FromStringAndSize(ptr::null(), size as isize))?;
        let data = ffi::PyBytes_AsString(owner.as_ptr()).cast::<u8>();
        slot.payloads(parent, number).map(Span::bytes).fold(data, |end, part| {
            end.copy_from_nonoverlapping(part.as_ptr(), part.len());
            end.add(part.len())
        });
        (owner, data)
    };
    let buffer = ptr::slice_from_raw_parts(data.cast_const(), size);
    MessageObject::create(class, Pinned { owner, buffer, start: 0, end: size as u32 })
}

/// A `str` or else `bytes`, or `None` with an exception set, where PyO3's would panic.
#[inline(always)]
pub fn text(kind: Kind, bytes: &[u8]) -> Option<Strong> {
    let (data, length) = (bytes.as_ptr().cast(), bytes.len() as isize);
    // SAFETY: both functions copy from a valid slice and give a new reference or null.
    unsafe {
        Strong::take(match kind {
            Kind::String => ffi::PyUnicode_DecodeUTF8(data, length, c"surrogateescape".as_ptr()),
            _ => ffi::PyBytes_FromStringAndSize(data, length),
        })
    }
}

/// CPython decodes a word at a time only from an aligned address, and its loop up to one costs
/// more than this copy.
#[inline(always)]
fn string(span: Span<'_>) -> Option<Strong> {
    #[repr(align(16))]
    struct Aligned([u8; 128]);
    let (bytes, rest) = (span.bytes(), span.buffer.get(span.start..).unwrap_or_default());
    match rest.first_chunk() {
        Some(chunk) if (8..=chunk.len()).contains(&bytes.len()) => {
            text(Kind::String, &Aligned(*chunk).0[..bytes.len()])
        }
        _ => text(Kind::String, bytes),
    }
}

#[inline(always)]
pub(super) fn number(kind: Kind, bits: u64) -> Option<Strong> {
    // SAFETY: each function takes a plain number and gives a new reference or null.
    unsafe {
        Strong::take(match kind {
            Kind::Int64 => ffi::PyLong_FromLongLong(bits as i64),
            Kind::Int32 | Kind::Enum(_) => ffi::PyLong_FromLongLong((bits as i32).into()),
            Kind::Uint32 => ffi::PyLong_FromLongLong((bits as u32).into()),
            Kind::Bool => ffi::PyBool_FromLong((bits != 0).into()),
            Kind::Double => ffi::PyFloat_FromDouble(f64::from_bits(bits)),
            Kind::Float => ffi::PyFloat_FromDouble(f32::from_bits(bits as u32).into()),
            _ => ffi::PyLong_FromUnsignedLongLong(bits),
        })
    }
}

fn scalars(class: &Class, parent: &Pinned, field: &Field, slot: Slot) -> Option<Strong> {
    let (registry, span) = (class.registry(), parent.span());
    let most = registry.most_scalars;
    let is_long = match field.is_packable() {
        true => span.bytes().len() > most && slot.numbers(span, field).nth(most).is_some(),
        false => slot.count as usize > most,
    };
    if is_long {
        let [field, start, end] = [field.number, parent.start, parent.end];
        let int = |value: u32| number(Kind::Uint32, value.into());
        let arguments =
            [&class.own_type.object, &int(field)?, &parent.owner, &int(start)?, &int(end)?];
        return call(&registry.long_scalars, &arguments);
    }
    let values = if field.is_packable() {
        list(slot.numbers(span, field).map(|bits| number(field.kind, bits)))
    } else {
        list(slot.payloads(span, field.number).map(|value| text(field.kind, value.bytes())))
    };
    call(&registry.scalars, &[&values?])
}

pub(super) fn list(items: impl Iterator<Item = Option<Strong>>) -> Option<Strong> {
    // SAFETY: the list and each item are live, and appending takes its own reference.
    unsafe {
        let list = Strong::take(ffi::PyList_New(0))?;
        for item in items {
            (ffi::PyList_Append(list.as_ptr(), item?.as_ptr()) == 0).then_some(())?;
        }
        Some(list)
    }
}

/// Calls a hook, with at most five arguments.
fn call(function: &Strong, arguments: &[&Strong]) -> Option<Strong> {
    let [a, b, c, d, e, end] =
        std::array::from_fn(|at| arguments.get(at).map_or(ptr::null_mut(), |each| each.as_ptr()));
    // SAFETY: the arguments are live, and their list ends with null.
    unsafe {
        Strong::take(ffi::PyObject_CallFunctionObjArgs(function.as_ptr(), a, b, c, d, e, end))
    }
}

/// Reads a field of a live message whose type has it.
pub(super) type Getter =
    unsafe extern "C" fn(*mut ffi::PyObject, &'static Field) -> *mut ffi::PyObject;

/// A small function for each common kind of field is much quicker than one that asks the kind.
pub(super) fn getter(field: &Field) -> Getter {
    macro_rules! getter {
        (|$message:ident, $field:ident, $slot:ident| $value:expr) => {{
            unsafe extern "C" fn get(
                object: *mut ffi::PyObject,
                $field: &'static Field,
            ) -> *mut ffi::PyObject {
                // SAFETY: by the promise of a `Getter`'s caller.
                let $message = unsafe { Handle::new(object) };
                let $slot = $message.slot($field);
                Strong::release($value)
            }
            get
        }};
    }
    match field.kind {
        Kind::Message(_) if field.label != Label::Map => getter!(|message, field, slot| {
            let MessageObject { class, bytes, .. } = message.contents;
            match field.kind {
                Kind::Message(child) if !bytes.is_large() => {
                    messages(class.registry(), bytes, field, child, slot)
                }
                _ => message.remembered(field, slot),
            }
        }),
        _ if field.is_repeated() => getter!(|message, field, slot| message.remembered(field, slot)),
        Kind::String => {
            getter!(|message, field, slot| string(slot.payload(message.contents.bytes.span())))
        }
        Kind::Bytes => getter!(|message, field, slot| {
            text(Kind::Bytes, slot.payload(message.contents.bytes.span()).bytes())
        }),
        Kind::Int64 => getter!(|message, field, slot| {
            number(Kind::Int64, slot.number(message.contents.bytes.span(), WireType::Varint))
        }),
        Kind::Int32 | Kind::Enum(_) => getter!(|message, field, slot| {
            number(Kind::Int32, slot.number(message.contents.bytes.span(), WireType::Varint))
        }),
        _ => getter!(|message, field, slot| {
            number(field.kind, slot.number(message.contents.bytes.span(), field.kind.wire_type()))
        }),
    }
}

/// `tp_getattro`: goes straight to a field, without the lookup of its descriptor.
pub(super) unsafe extern "C" fn getattr(
    object: *mut ffi::PyObject,
    name: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: the interpreter passes a live instance of the class that has this slot.
    unsafe {
        match Handle::new(object).contents.class.field(name) {
            Some((field, get)) => get(object, field),
            None => ffi::PyObject_GenericGetAttr(object, name),
        }
    }
}

/// A field's descriptor, which serves `dir` and names that are not interned.
pub(super) unsafe extern "C" fn get(
    object: *mut ffi::PyObject,
    field: *mut c_void,
) -> *mut ffi::PyObject {
    // SAFETY: the descriptor has checked the instance's class, and its closure is a static field.
    unsafe { getter(&*field.cast())(object, &*field.cast()) }
}
