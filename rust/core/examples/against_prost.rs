//! Times validation against prost's derived structs, for the benchmark suite.
//!
//! Takes an uncompressed TFRecord of StepStats, and prints the best seconds of each as JSON.

use prost::Message;
use std::{env, error::Error, fs, hint::black_box, time::Instant};
use tfwire_core::message::schema::types::STEP_STATS;
use tfwire_core::message::{validate::validate, wire::Span};
use tfwire_core::records::framing::Framing;

const ROUNDS: usize = 9;

fn main() -> Result<(), Box<dyn Error>> {
    let file = fs::read(env::args().nth(1).ok_or("usage: against_prost FILE")?)?;
    let mut rest =
        Span::new(&file).part(0, Framing::TfRecord.run(&file, 0, u64::MAX, usize::MAX, 1).end);
    let mut records = Vec::new();
    while let Some((payload, next)) = Framing::TfRecord.payload(rest) {
        records.push(&file[payload]);
        rest.start = next;
    }
    let parsers: [fn(&[u8]) -> bool; 2] = [
        |bytes| validate(&STEP_STATS, Span::new(bytes)).is_ok(),
        |bytes| black_box(tfwire_schema::StepStats::decode(bytes)).is_ok(),
    ];
    let mut best = [f64::INFINITY; 2];
    for _ in 0..ROUNDS {
        for (parse, best) in parsers.iter().zip(&mut best) {
            let start = Instant::now();
            if !records.iter().all(|bytes| parse(black_box(bytes))) {
                return Err("a record is not a StepStats".into());
            }
            *best = best.min(start.elapsed().as_secs_f64());
        }
    }
    println!(r#"{{"tfwire-core": {}, "prost": {}}}"#, best[0], best[1]);
    Ok(())
}
