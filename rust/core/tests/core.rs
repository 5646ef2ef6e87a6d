//! The core without Python, on the official wire cases and on seeded mutations of real traces.

mod checks;

use prost::Message;
use std::{fs, path::PathBuf};
use tfwire_core::message::schema::types;
use tfwire_core::message::{validate::validate, wire::Span};
use tfwire_core::records::checksum::{crc32, masked_crc};
use tfwire_core::records::envelope::{Envelope, Rigor, unpack};
use tfwire_core::records::framing::{Framing, Run, Stop};
use tfwire_core::text::{parse_json, parse_text};

fn data(name: &str) -> Vec<u8> {
    fs::read(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/data").join(name)).unwrap()
}

fn text(name: &str) -> String {
    String::from_utf8(data(name)).unwrap()
}

/// Each case's name, type, bytes and official verdict.
fn wire_cases() -> Vec<(String, String, Vec<u8>, bool)> {
    let parse = |line: &str| {
        // The expected values, which come last, nest deeper than serde_json goes.
        let head = line.split(r#", "json""#).next().unwrap();
        let head = head.strip_suffix('}').filter(|_| head == line).unwrap_or(head);
        let case: serde_json::Value = serde_json::from_str(&format!("{head}}}")).unwrap();
        let string = |key: &str| case[key].as_str().unwrap().replace("tensorflow.", "");
        let hex = string("hex");
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (
            string("name"),
            string("type"),
            (0..hex.len()).step_by(2).map(byte).collect(),
            case["ok"] == true,
        )
    };
    text("wire_cases.jsonl").lines().map(parse).collect()
}

#[test]
fn wire_cases_get_the_official_verdict() {
    for (name, type_name, bytes, is_valid) in wire_cases() {
        let message = types::ALL.iter().find(|message| message.name == type_name).unwrap();
        assert_eq!(validate(message, Span::new(&bytes)).is_ok(), is_valid, "{name}");
        checks::views(&bytes);
    }
}

#[test]
fn events_that_prost_alone_refuses_are_unpacked() {
    let valid_events = wire_cases().into_iter().filter(|case| case.1 == "Event" && case.3);
    let refused = valid_events.filter(|case| tfwire_schema::Event::decode(&case.2[..]).is_err());
    let unpacked = |bytes: &[u8]| {
        unpack(
            &bytes.to_vec().into(),
            0..bytes.len(),
            1,
            Framing::Whole,
            Envelope::Event,
            Rigor::Whole(1),
        )
    };
    assert_eq!(refused.map(|case| unpacked(&case.2).count).collect::<Vec<_>>(), [1; 3]);

    // A step with a bit past the 64th, and a tagged RunMetadata with an empty StepStats.
    let event = [&[0x10, 0x87][..], &[0x80; 8], &[0x02, 0x42, 4, 0x12, 2, 0x0a, 0]].concat();
    assert_eq!(unpacked(&event).traces[0].label.as_ref().unwrap().step, 7);
}

#[test]
fn checksums_give_the_standard_check_values() {
    assert_eq!(crc32(b"6789", crc32(b"12345", 0)), 0xcbf4_3926);
    let masked = 0xe306_9283_u32.rotate_right(15).wrapping_add(0xa282_ead8);
    assert_eq!(masked_crc(b"123456789"), masked);
}

#[test]
fn long_checksums_agree_with_the_bitwise_definition() {
    let bytes: Vec<u8> = (0..3000_u32).map(|at| (at.pow(2) >> 3) as u8).collect();
    let shift = |crc: u32, _| crc >> 1 ^ ((crc & 1) * 0x82f6_3b78);
    for start in [0, 1, 31] {
        let mut crc = u32::MAX;
        for end in start..bytes.len() {
            let masked = (!crc).rotate_right(15).wrapping_add(0xa282_ead8);
            assert_eq!(masked_crc(&bytes[start..end]), masked, "{start}..{end}");
            crc = (0..8).fold(crc ^ u32::from(bytes[end]), shift);
        }
    }
}

#[test]
fn tensorflows_records_are_framed() {
    let file = data("traces/small.steps.tfrecord");
    let (size, run) = (file.len() / 3, |bytes| Framing::TfRecord.run(bytes, 0, u64::MAX, 9, 1));
    assert_eq!(file, checks::record(&data("traces/small.step_stats.pb")).repeat(3));
    assert_eq!((run(&file).count, run(&file).end), (3, file.len()));
    let cut = Run { end: 2 * size, count: 2, stop: Stop::More, size: size as u64 };
    assert_eq!(run(&file[..file.len() - 1]), cut);
    assert_eq!(Framing::TfRecord.run(&file, 0, 100, 9, 1).stop, Stop::TooLarge);
}

#[test]
fn tensorflows_dumps_give_its_bytes() {
    let expected = data("traces/small.step_stats.pb");
    let from_text = parse_text(&types::STEP_STATS, &text("traces/small.step_stats.pbtxt"), &[]);
    let from_json = parse_json(&types::STEP_STATS, &text("traces/small.step_stats.json"), &[]);
    assert_eq!([from_text.unwrap().bytes, from_json.unwrap().bytes], [expected.clone(), expected]);
}

fn on_mutations(seed: &[u8], check: fn(&[u8])) {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    for _ in 0..500 {
        let mut bytes = seed.to_vec();
        for _ in 0..random(3) {
            bytes[random(seed.len())] ^= 1 << random(8);
        }
        check(&bytes);
    }
}

#[test]
fn mutated_messages() {
    let gpu = parse_text(&types::STEP_STATS, &text("dialects/context_lanes.pbtxt"), &[]).unwrap();
    for seed in [data("traces/small.step_stats.pb"), gpu.bytes] {
        on_mutations(&seed, checks::views);
        on_mutations(&seed, checks::columns);
        on_mutations(&[&[1], &seed[..]].concat(), checks::framing);
    }
}

#[test]
fn mutated_dumps() {
    for name in ["small.step_stats.json", "small.step_stats.pbtxt", "session.config.pbtxt"] {
        on_mutations(&data(&format!("traces/{name}")), checks::dumps);
    }
}
