//! Renders the schema as Rust source.

use heck::ToShoutySnakeCase;
use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor, Syntax};

/// A view reports the fields on its wire as the bits of a `u64`.
const MAX_FIELDS: usize = 64;
/// Field numbers below this have a tag of one or two bytes.
const MAX_ORDERED_NUMBER: u32 = 2048;

fn short_name(full_name: &str) -> &str {
    full_name.trim_start_matches("tensorflow.").trim_start_matches("profiler.")
}

fn constant(full_name: &str) -> String {
    let parts = short_name(full_name).split('.');
    let parts: Vec<_> = parts.map(|part| part.to_shouty_snake_case()).collect();
    parts.join("_")
}

/// Messages by name and fields by number: the Python tables use the same two orders.
fn sorted_messages(pool: &DescriptorPool) -> Vec<MessageDescriptor> {
    let mut messages: Vec<_> = pool.all_messages().collect();
    messages.sort_by(|a, b| short_name(a.full_name()).cmp(short_name(b.full_name())));
    messages
}

/// The messages that make up a StepStats. None of them is recursive.
fn row_messages(pool: &DescriptorPool) -> Vec<MessageDescriptor> {
    let mut found = Vec::from_iter(pool.get_message_by_name("tensorflow.StepStats"));
    let mut next = 0;
    while let Some(message) = found.get(next).cloned() {
        for field in message.fields() {
            match field.kind() {
                Kind::Message(child) if !found.contains(&child) => found.push(child),
                _ => {}
            }
        }
        next += 1;
    }
    found
}

fn field_entry(message: &MessageDescriptor, slot: usize, field: &FieldDescriptor) -> String {
    let kind = match field.kind() {
        Kind::Message(child) => format!("Message(&{})", constant(child.full_name())),
        Kind::Enum(values) => {
            let values = values.values().map(|v| (v.name().to_owned(), v.number()));
            format!("Enum(&{:?})", Vec::from_iter(values))
        }
        scalar => heck::ToUpperCamelCase::to_upper_camel_case(format!("{scalar:?}").as_str()),
    };
    let label = match () {
        () if field.is_map() => "Map",
        () if field.is_list() => "Repeated",
        () if field.supports_presence() || message.is_map_entry() => "Explicit",
        () => "Implicit",
    };
    let oneof = field.containing_oneof();
    let rivals: u64 = (message.fields().enumerate())
        .filter(|(_, other)| other != field && oneof.is_some() && other.containing_oneof() == oneof)
        .map(|(index, _)| 1 << index)
        .sum();
    format!(
        "Field {{ name: {:?}, json_name: {:?}, number: {}, slot: {slot}, kind: Kind::{kind}, \
         label: Label::{label}, rivals: {rivals}, checks_utf8: {} }},\n",
        field.name(),
        field.json_name(),
        field.number(),
        field.parent_file().syntax() != Syntax::Proto2,
    )
}

/// One `static` per message, a module of slot numbers for each, and the list of all.
pub fn schema(pool: &DescriptorPool) -> String {
    let (messages, rows) = (sorted_messages(pool), row_messages(pool));
    let mut out = String::new();
    let mut all = String::new();
    for (id, message) in messages.iter().enumerate() {
        let name = constant(message.full_name());
        assert!(message.fields().len() <= MAX_FIELDS, "{name} has too many fields");
        let highest = message.fields().map(|f| f.number()).max().unwrap_or(0);
        let mut slots = vec![u8::MAX; highest as usize + 1];
        let (mut fields, mut slot_names) = (String::new(), String::new());
        for (slot, field) in message.fields().enumerate() {
            slots[field.number() as usize] = slot as u8;
            fields += &field_entry(message, slot, &field);
            slot_names += &format!("pub const {}: usize = {slot};\n", field.name().to_uppercase());
        }
        let ordered = match rows.contains(message) {
            true => format!("Some(Ordered::of::<layouts::{name}>())"),
            false => "None".to_owned(),
        };
        out += &format!(
            "pub static {name}: MessageType = MessageType {{ name: {:?}, id: {id}, \
             fields: &[{fields}], slots: &{slots:?}, ordered: {ordered} }};\n\
             pub mod {} {{ {slot_names} pub const SLOTS: usize = {}; }}\n",
            short_name(message.full_name()),
            name.to_lowercase(),
            message.fields().len(),
        );
        all += &format!("&{name},");
    }
    out + &format!("pub static ALL: [&MessageType; {}] = [{all}];", messages.len())
}

/// The call that visits `field`, or `None` to leave it and all later ones to the general loop.
fn visit(slot: usize, field: &FieldDescriptor) -> Option<String> {
    if field.containing_oneof().is_some() || field.number() >= MAX_ORDERED_NUMBER {
        return None;
    }
    let tag = |wire_type: u32| match field.number() << 3 | wire_type {
        short @ ..0x80 => short,
        long => long & 0x7f | 0x80 | (long >> 7) << 8,
    };
    Some(match field.kind() {
        Kind::Message(child) => {
            let repeated = field.is_list() || field.is_map();
            let child = constant(child.full_name());
            format!("v.message::<{}, {repeated}, {child}>({slot})?;", tag(2))
        }
        _ if field.is_list() => return None,
        Kind::String => format!("v.string::<{}>({slot});", tag(2)),
        Kind::Int32 | Kind::Uint32 | Kind::Int64 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => {
            // Epoch times and addresses always take many bytes; most other numbers take few.
            let name = field.name();
            let epoch = name.ends_with("_micros") || name.ends_with("_nanos");
            let long = name == "ptr" || epoch && !name.contains("_rel_");
            format!("v.varint::<{}, {long}>({slot});", tag(0))
        }
        _ => return None,
    })
}

/// One `Layout` per message of a StepStats.
pub fn layouts(pool: &DescriptorPool) -> String {
    let mut out = String::new();
    for message in row_messages(pool) {
        let name = constant(message.full_name());
        let fields = message.fields().enumerate();
        let visits: String = fields.map_while(|(slot, field)| visit(slot, &field)).collect();
        out += &format!(
            "pub struct {name};\nimpl Layout for {name} {{\n\
             #[inline(always)] fn message_type() -> &'static MessageType {{ &types::{name} }}\n\
             #[inline(always)] fn walk<V: Visitor>(v: &mut V) -> Result<(), V::Error> \
             {{ {visits} Ok(()) }}\n}}\n"
        );
    }
    out
}
