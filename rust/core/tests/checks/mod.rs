//! What must hold for any bytes. The fuzz targets and the seeded tests share these.

use arrow_array::Array;
use prost::Message;
use tfwire_core::columns::{Column, Selection, Table, Type};
use tfwire_core::formats::stepstats::{Origin, Plan, Walk};
use tfwire_core::message::schema::types::{
    self, device_step_stats, node_exec_stats as node, step_stats,
};
use tfwire_core::message::schema::{Kind, MessageType};
use tfwire_core::message::validate::validate;
use tfwire_core::message::view::{Slot, View, index};
use tfwire_core::message::wire::{Flaw, Span};
use tfwire_core::records::checksum::masked_crc;
use tfwire_core::records::envelope::{Envelope, Rigor, Stats, Trace, unpack};
use tfwire_core::records::framing::{Framing, find_header};
use tfwire_core::text::{self, JsonStyle, parse_json, parse_text};

static ROOTS: [&MessageType; 4] =
    [&types::STEP_STATS, &types::RUN_METADATA, &types::EVENT, &types::CONFIG_PROTO];

/// Reads every field, and gives a sum of all that it read.
fn read_all(message: &MessageType, span: Span<'_>) -> u64 {
    let mut slots = vec![Slot::default(); message.fields.len()];
    index(message, &span, &mut slots);
    let values = message.fields.iter().zip(slots).flat_map(|(field, slot)| match field.kind {
        Kind::Message(child) if field.is_repeated() => {
            slot.payloads(span, field.number).map(|part| read_all(child, part)).collect()
        }
        Kind::Message(child) if slot.count > 0 => {
            vec![read_all(child, Span::new(&slot.merged(span, field.number)))]
        }
        Kind::Message(_) => vec![],
        Kind::String | Kind::Bytes => (slot.payloads(span, field.number).map(Span::bytes))
            .inspect(|bytes| {
                let is_text = matches!(field.kind, Kind::String) && field.checks_utf8;
                assert!(!is_text || str::from_utf8(bytes).is_ok());
            })
            .map(|bytes| masked_crc(bytes).into())
            .collect(),
        _ if field.is_repeated() => slot.numbers(span, field).collect(),
        kind => vec![slot.number(span, kind.wire_type())],
    });
    values.fold(1, |sum, value| sum.wrapping_mul(31).wrapping_add(value))
}

/// The canonical bytes are valid, are their own canonical bytes, and equal and print as the message.
fn writes(message: &'static MessageType, span: Span<'_>) {
    let bytes = text::canonical(message, span).unwrap();
    let canonical = Span::new(&bytes);
    assert_eq!(validate(message, canonical), Ok(()));
    assert_eq!(text::canonical(message, canonical).unwrap(), bytes);
    assert_eq!(text::equal(message, span, canonical), Ok(true));
    let style = JsonStyle { indent: None, proto_names: false, enum_numbers: false };
    let print =
        |span| (text::print_text(message, span, true), text::print_json(message, span, style));
    assert_eq!(print(span), print(canonical));
}

fn nodes(stats: Span<'_>) -> impl Iterator<Item = View<'_, { node::SLOTS }>> {
    let devices = View::<{ step_stats::SLOTS }>::new(&types::STEP_STATS, stats);
    devices.each(step_stats::DEV_STATS).flat_map(|span| {
        let device = View::<{ device_step_stats::SLOTS }>::new(&types::DEVICE_STEP_STATS, span);
        let rows = device.each(device_step_stats::NODE_STATS);
        rows.map(|span| View::new(&types::NODE_EXEC_STATS, span))
    })
}

/// What validates can be read in full, whatever follows it in its buffer, and as prost reads it.
pub fn views(data: &[u8]) {
    // The fast paths run only where bytes follow, and these look like more fields.
    let padded = [data, &b"\x10\x01\x0a\x01".repeat(5)].concat();
    let (alone, followed) = (Span::new(data), Span::new(&padded).part(0, data.len()));
    for message in ROOTS.into_iter().chain([&types::NODE_EXEC_STATS]) {
        let verdict = validate(message, alone);
        assert_eq!(verdict, validate(message, followed));
        if verdict.is_ok() {
            assert_eq!(read_all(message, alone), read_all(message, followed));
            writes(message, followed);
        }
    }
    let Ok(owned) = tfwire_schema::StepStats::decode(data) else { return };
    // prost takes tags and lengths of more than five bytes, and Google's runtime does not.
    if let Err(fault) = validate(&types::STEP_STATS, followed) {
        return assert!([Flaw::LongVarint, Flaw::TooDeep].contains(&fault.flaw), "{fault:?}");
    }
    let expected = owned.dev_stats.iter().flat_map(|device| &device.node_stats);
    let expected = expected.map(|n| (n.node_name.as_bytes(), n.all_start_nanos, n.output.len()));
    assert!(expected.eq(nodes(followed).map(|n| {
        (n.bytes(node::NODE_NAME), n.int(node::ALL_START_NANOS), n.each(node::OUTPUT).count())
    })));
}

/// A TFRecord of one payload.
pub fn record(payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &masked_crc(&length).to_le_bytes(), payload, &masked_crc(payload).to_le_bytes()]
        .concat()
}

/// Any bytes can be framed and unpacked, and a record among rubbish is found again.
pub fn framing(data: &[u8]) {
    let (rubbish, payload) = data.split_at(data.first().map_or(0, |&n| data.len().min(n.into())));
    let stream = [rubbish, &record(payload), rubbish].concat();
    let is_header = |h: &[u8]| h[4..8] == [0; 4] && masked_crc(&h[..8]).to_le_bytes() == h[8..];
    assert_eq!(find_header(&stream, 0), stream.windows(12).position(is_header));
    assert!(Framing::TfRecord.run(&stream, rubbish.len(), u64::MAX, 9, 1).count > 0);

    let bare = |run_metadata| Envelope::Bare { run_metadata, guess: true };
    let starts = [(Framing::TfRecord, &stream[..], rubbish.len()), (Framing::Delimited, data, 0)];
    for (framing, buffer, start) in starts {
        let run = framing.run(buffer, start, 1 << 20, 99, 1);
        for kind in [Envelope::Event, bare(false), bare(true)] {
            let found = unpack(
                &buffer.to_vec().into(),
                start..run.end,
                run.count,
                framing,
                kind,
                Rigor::Whole(1),
            );
            assert_eq!(found.fault.is_none(), (found.count, found.end) == (run.count, run.end));
            for trace in found.traces {
                assert_eq!(validate(&types::STEP_STATS, trace.stats.span(buffer)), Ok(()));
            }
        }
    }
}

/// Every table of a valid step is valid Arrow, with a row for each thing in the step.
pub fn columns(data: &[u8]) {
    let stats = Span::new(data);
    // A walk that validates as it goes agrees with the validator, or leaves a deep message to it.
    let (verdict, bare) =
        (validate(&types::STEP_STATS, stats), Envelope::Bare { run_metadata: false, guess: false });
    let found =
        unpack(&data.to_vec().into(), 0..data.len(), 1, Framing::Whole, bare, Rigor::Deferred);
    let plan = Plan::new(data, &found.traces);
    let mut walk = Walk::new(plan.whole(), 0, true);
    walk.advance((data, &found.traces, &plan), &Origin::default(), &[], None);
    let is_sound = found.fault.is_none() && walk.is_sound();
    assert!(
        is_sound == verdict.is_ok()
            || !is_sound && data.iter().filter(|byte| *byte & 7 == 3).count() > 90
    );
    if verdict.is_err() {
        return;
    }
    let traces = [Trace { record: 0, stats: Stats::Borrowed(0..data.len()), label: None }];
    let count = |slot| nodes(stats).map(|n| n.slot(slot).count as usize).sum();
    let text = [Column::NodeName, Column::Name, Column::Op, Column::Inputs, Column::Allocator];
    let others = [(Column::Shape, Type::Int64List), (Column::StartNs, Type::Int64)];
    let columns: Vec<_> =
        text.map(|column| (column, Type::Text)).into_iter().chain(others).collect();
    let tables = [Table::Nodes, Table::Outputs, Table::Memory, Table::Allocations];
    let request = tables.map(|table| Selection { table, columns: columns.clone() });
    let (plan, origin, mut rows) = (Plan::new(data, &traces), Origin::default(), [0; 4]);
    let mut walk = Walk::new(plan.whole(), 1, false);
    while let Some(batches) = walk.advance((data, &traces, &plan), &origin, &request, None) {
        for batch in batches.into_filled() {
            let (table, batch) = (batch.selection().table, batch.into_arrow().unwrap());
            batch.columns().iter().for_each(|array| array.to_data().validate_full().unwrap());
            rows[table as usize] += batch.num_rows();
        }
    }
    assert_eq!(rows[..3], [nodes(stats).count(), count(node::OUTPUT), count(node::MEMORY)]);
    assert_eq!(walk.times[0].rows as usize, rows[0]);
}

/// What the text and JSON parsers give is valid.
pub fn dumps(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    for message in ROOTS {
        for parsed in
            [parse_text(message, text, &[]), parse_json(message, text, &[])].into_iter().flatten()
        {
            assert_eq!(validate(message, Span::new(&parsed.bytes)), Ok(()));
        }
    }
}
