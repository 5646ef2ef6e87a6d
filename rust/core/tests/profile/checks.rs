//! What must hold for any bytes as a profile. The fuzz target and the seeded test share this.

use arrow_array::{cast::AsArray, types::Int64Type};
use tfwire_core::Bytes;
use tfwire_core::columns::{Batch, Column, Selection, Table, Type};
use tfwire_core::formats::xspace::{Causes, Cells, Labels, Outline, Roots, Rows, Vocabulary, hlo};
use tfwire_core::message::schema::types::X_SPACE;
use tfwire_core::message::validate::validate;
use tfwire_core::message::wire::{Span, WireType};

fn check_tables(outline: &Outline, rows: &Rows, events: usize) {
    let numbers = [Column::SelfNs, Column::DurationNs, Column::StartNs, Column::Row, Column::Bytes];
    let texts = [Column::NodeName, Column::Key, Column::TextValue];
    let columns = numbers.map(|column| (column, Type::Int64)).into_iter();
    let columns = Vec::from_iter(columns.chain(texts.map(|column| (column, Type::Text))));
    for table in [Table::Nodes, Table::Allocations, Table::Stats] {
        let mut batch = Batch::new(&Selection { table, columns: columns.clone() }, 0);
        assert_eq!(rows.fill(outline, &mut batch, 0..events), events);
        let batch = batch.into_arrow().unwrap();
        batch.columns().iter().for_each(|array| array.to_data().validate_full().unwrap());
        if table == Table::Nodes {
            assert_eq!(batch.num_rows(), events);
            let [own, whole] =
                [0, 1].map(|at| batch.column(at).as_primitive::<Int64Type>().values());
            assert!(own.iter().zip(whole).all(|(own, whole)| (0..=*whole).contains(own)));
        }
    }
}

/// Any bytes may be an HloProto.
fn program(proto: &Bytes) {
    hlo::assignment(proto.clone());
    for computation in hlo::module(proto.clone()).into_iter().flat_map(|own| own.computations) {
        computation
            .instructions
            .iter()
            .for_each(|own| _ = (hlo::instruction(own), hlo::attributes(own)));
    }
}

/// Its planes are read exactly when they are valid, and then give a row for each event, whatever
/// roles, causes and steps the caller chooses. Those are drawn from the bytes.
pub fn profile(data: &[u8]) {
    program(&Bytes::copy_from_slice(data));
    let fields = Span::new(data).fields(0).flatten();
    let planes = Vec::from_iter(
        fields.filter(|f| f.number == 1 && f.wire_type == WireType::LengthDelimited),
    );
    let is_valid =
        planes.iter().all(|f| validate(&X_SPACE, f.payload.part(f.tag_at, f.payload.end)).is_ok());
    let ranges = Vec::from_iter(planes.iter().map(|field| field.payload.start..field.payload.end));
    let Some(outline) = Outline::new(Bytes::copy_from_slice(data), &ranges, 1) else {
        return assert!(!is_valid);
    };
    let mut state =
        data.iter().fold(1_u64, |sum, byte| sum.wrapping_mul(31).wrapping_add((*byte).into()));
    let mut random = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 32) as u32
    };
    let kinds = Vec::from_iter(outline.lines.iter().map(|_| random() as u8 % 2));
    let (values, marks) = (vec!["hlo_op".into(), "tf_op".into()], vec!["_c".into()]);
    let vocabulary =
        Vocabulary { values, marks, op_lines: vec![0], owned: vec!["MemoryAllocation".into()] };
    let Some((events, shapes)) = outline.read(&kinds, &vocabulary, 1) else {
        return assert!(!is_valid);
    };
    assert!(is_valid);
    outline.planes.iter().flat_map(|plane| &plane.programs).for_each(|each| program(&each.1));

    let all = Vec::from_iter(0..shapes.len() as u32);
    let count = outline.lines.last().map_or(0, |line| line.events.end);
    let mut spans = events.select(&outline, &all, i64::MAX, 2).concat();
    spans.sort_unstable();
    let mut event = || random() % (count as u32 + 1);
    let runs = events.runs(&all).iter().map(|run| (run.0, Some(event()))).collect();
    let causes =
        Causes { runs, events: vec![(event(), Some(event())), (event(), None)], chips: vec![0, 0] };
    let roots = Roots {
        steps: 3,
        events: vec![(event(), 0), (event(), 2)],
        groups: vec![(0, 1)],
        windows: spans
            .iter()
            .step_by(3)
            .zip(0..3)
            .map(|(span, step)| (span[0], span[1], step))
            .collect(),
        ..Roots::default()
    };
    let roles = shapes.iter().map(|_| random() & random()).collect();
    let linked = events.link(&outline, roles, &causes, 1).unwrap();
    let names = linked.variants.iter().map(|v| Some(shapes[v.shape as usize].name.to_string()));
    let by_variant = vec![(Column::NodeName, Cells::Texts(names.collect()))];
    let divided = linked.divide(&outline, &roots, 2);
    assert_eq!(divided.extents.iter().map(|extent| extent.rows).sum::<usize>(), count);
    let (allocators, by_line, by_step) = Default::default();
    let labels =
        Labels { origin_ns: outline.base_ns.into(), allocators, by_variant, by_line, by_step };
    check_tables(&outline, &Rows::new(divided, labels, 2), count);
}
