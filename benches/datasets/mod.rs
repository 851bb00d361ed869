//! Three Avro datasets for the benchmarks: small, nested and wide records.
//!
//! Each has thousands of distinct records with random lengths, counts and nulls, because a branch
//! predictor learns a short cycle, which makes the results too optimistic.

use std::hint::black_box;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use schemagate::schema::{PayloadSpan, Schema, SchemaFormat, SchemaSource, ValidationOptions};
use serde_json::{Value, json};

const RECORD_COUNT: usize = 8192;

pub struct Dataset {
    pub name: &'static str,
    pub schema: String,
    /// Unframed Avro payloads, the same in every run.
    pub records: Vec<Vec<u8>>,
}

pub fn compile_schema(format: SchemaFormat, text: &str) -> Schema {
    let source = SchemaSource {
        format,
        text: text.into(),
        references: Vec::new(),
    };
    Schema::compile(&source).expect("the shape compiles")
}

impl Dataset {
    pub fn compute_mean_bytes(&self) -> usize {
        self.records.iter().map(Vec::len).sum::<usize>() / self.records.len()
    }
}

/// A dataset's records in one buffer, for bulk validation as in a batch.
pub struct BulkInput {
    bytes: Vec<u8>,
    spans: Vec<PayloadSpan>,
}

impl BulkInput {
    const CHUNK_SIZE: usize = 64;

    pub fn new(dataset: &Dataset) -> Self {
        let bytes = dataset.records.concat();
        let mut rest = &bytes[..];
        let build_span =
            |record: &Vec<u8>| PayloadSpan::new(&bytes, rest.split_off(..record.len())?);
        let spans = dataset
            .records
            .iter()
            .map(build_span)
            .collect::<Option<_>>();
        let spans = spans.expect("each record lies in the buffer");
        Self { bytes, spans }
    }

    pub fn are_all_valid(&self, schema: &Schema) -> bool {
        let (options, mut span_buffer) = (
            black_box(ValidationOptions::default()),
            [PayloadSpan::default(); Self::CHUNK_SIZE],
        );
        self.spans.chunks(Self::CHUNK_SIZE).all(|chunk| {
            let spans = &mut span_buffer[..chunk.len()];
            spans.copy_from_slice(chunk);
            schema.are_all_valid(&self.bytes, spans, &options)
        })
    }
}

pub fn compute_geometric_mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values
        .iter()
        .product::<f64>()
        .powf(1.0 / values.len() as f64)
}

pub fn build_standard_datasets() -> Vec<Dataset> {
    vec![build_orders(), build_events(), build_wide_rows()]
}

/// Builds datasets that the validator is not optimized for.
pub fn build_atypical_datasets() -> Vec<Dataset> {
    let build_record = |types: Value| {
        let fields = types.as_array().into_iter().flatten().enumerate();
        let fields: Vec<_> = fields
            .map(|(index, ty)| json!({"name": format!("f{index}"), "type": ty}))
            .collect();
        json!({"type": "record", "name": "Row", "fields": fields})
    };
    let build_logical = |base, name| json!({"type": base, "logicalType": name});
    let strings = build_record(json!(["string", "string", "string", "string"]));
    let ascii = build_dataset("ascii", &strings, |writer| {
        (0..4).for_each(|_| writer.write_text(20..60))
    });
    let non_ascii = build_dataset("non-ascii", &strings, |writer| {
        (0..4).for_each(|_| writer.write_non_ascii_text())
    });
    let types = json!([
        build_logical("string", "uuid"),
        build_logical("bytes", "decimal"),
        build_logical("int", "time-millis"),
        build_logical("long", "time-micros"),
        build_logical("int", "date")
    ]);
    let logical_types = build_dataset("logical-types", &build_record(types), |writer| {
        writer.write_uuid();
        writer.write_decimal();
        writer.write_number(0..86_400_000);
        writer.write_number(0..86_400_000_000);
        writer.write_number(0..30_000);
    });
    let events = build_events();
    let arrays = events.records.as_chunks::<1150>().0.iter().map(|items| {
        let mut array = RandomAvroWriter::new();
        array.write_varint(items.len() as i64);
        [array.bytes, items.concat(), vec![0]].concat()
    });
    let large = Dataset {
        name: "megabyte",
        schema: format!(r#"{{"type":"array","items":{}}}"#, events.schema),
        records: arrays.collect(),
    };
    vec![ascii, non_ascii, logical_types, large]
}

/// Seven fields in about 39 bytes.
fn build_orders() -> Dataset {
    let schema = json!({"type": "record", "name": "Order", "namespace": "bench", "fields": [
        {"name": "id", "type": "long"},
        {"name": "customer", "type": "string"},
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "status", "type": {"type": "enum", "name": "Status", "symbols": ["NEW", "PAID", "SENT", "VOID"]}},
        {"name": "quantity", "type": "int"},
        {"name": "coupon", "type": ["null", "string"]},
    ]});
    build_dataset("order", &schema, |writer| {
        writer.write_number(1..10_000_000_000);
        writer.write_text(12..20);
        writer.write_decimal();
        writer.write_timestamp();
        writer.write_number(0..4);
        writer.write_number(1..100);
        writer.write_optional(0.3, |writer| writer.write_text(6..11));
    })
}

/// An array of records and a map in about 900 bytes.
fn build_events() -> Dataset {
    let schema = json!({"type": "record", "name": "Event", "namespace": "bench", "fields": [
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "user", "type": {"type": "record", "name": "User", "fields": [
            {"name": "id", "type": "long"},
            {"name": "email", "type": "string"},
            {"name": "agent", "type": "string"},
            {"name": "member", "type": "boolean"},
        ]}},
        {"name": "items", "type": {"type": "array", "items": {"type": "record", "name": "Item", "fields": [
            {"name": "sku", "type": "string"},
            {"name": "title", "type": "string"},
            {"name": "quantity", "type": "int"},
            {"name": "price", "type": "double"},
        ]}}},
        {"name": "attributes", "type": {"type": "map", "values": "string"}},
        {"name": "referrer", "type": ["null", "string"]},
    ]});
    build_dataset("event", &schema, |writer| {
        writer.write_uuid();
        writer.write_timestamp();
        writer.write_number(1..100_000_000);
        writer.write_text(15..31);
        writer.write_text(80..140);
        writer.write_boolean();
        writer.write_block(5..13, |writer| {
            writer.write_text(8..13);
            writer.write_text(12..45);
            writer.write_number(1..10);
            writer.write_double();
        });
        writer.write_block(5..11, |writer| {
            writer.write_text(5..15);
            writer.write_text(4..30);
        });
        writer.write_optional(0.7, |writer| writer.write_text(30..90));
    })
}

/// A hundred nullable columns, a quarter of them null, in about 500 bytes.
fn build_wide_rows() -> Dataset {
    const TYPES: [&str; 5] = ["string", "long", "int", "double", "boolean"];
    let mut rng = StdRng::seed_from_u64(1);
    let columns: Vec<_> = (0..100)
        .map(|_| TYPES[rng.random_range(0..TYPES.len())])
        .collect();
    let fields = columns.iter().enumerate();
    let fields =
        fields.map(|(index, ty)| json!({"name": format!("c{index}"), "type": ["null", ty]}));
    let fields: Vec<_> = fields.collect();
    let schema = json!({"type": "record", "name": "Row", "namespace": "bench", "fields": fields});
    build_dataset("wide", &schema, |writer| {
        for &column in &columns {
            writer.write_optional(0.75, |writer| match column {
                "string" => writer.write_text(3..17),
                "long" => writer.write_number(0..10_000_000_000),
                "int" => writer.write_number(-500..20_000),
                "double" => writer.write_double(),
                _ => writer.write_boolean(),
            });
        }
    })
}

fn build_dataset(
    name: &'static str,
    schema: &Value,
    write: impl Fn(&mut RandomAvroWriter),
) -> Dataset {
    let mut writer = RandomAvroWriter::new();
    let records = (0..RECORD_COUNT).map(|_| {
        writer.bytes.clear();
        write(&mut writer);
        writer.bytes.clone()
    });
    Dataset {
        name,
        schema: schema.to_string(),
        records: records.collect(),
    }
}

/// Writes random values in Avro's encoding.
struct RandomAvroWriter {
    rng: StdRng,
    bytes: Vec<u8>,
}

type Range = std::ops::Range<i64>;

impl RandomAvroWriter {
    fn new() -> Self {
        Self {
            rng: StdRng::seed_from_u64(2),
            bytes: Vec::new(),
        }
    }

    fn write_non_ascii_text(&mut self) {
        const WORDS: [&str; 6] = ["größe ", "заказ ", "注文", "طلب ", "café ", "📦"];
        let text: String = (0..self.rng.random_range(1..9))
            .map(|_| WORDS[self.rng.random_range(0..WORDS.len())])
            .collect();
        self.write_varint(text.len() as i64);
        self.bytes.extend(text.bytes());
    }

    fn write_varint(&mut self, value: i64) {
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        while zigzag >= 0x80 {
            self.bytes.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.bytes.push(zigzag as u8);
    }

    /// Writes a random count from `count`, then calls `write` that many times.
    fn write_count_and_items(&mut self, count: Range, mut write: impl FnMut(&mut Self)) {
        let count = self.rng.random_range(count);
        self.write_varint(count);
        (0..count).for_each(|_| write(self));
    }

    fn write_number(&mut self, range: Range) {
        let value = self.rng.random_range(range);
        self.write_varint(value);
    }

    fn write_timestamp(&mut self) {
        self.write_number(1_790_000_000_000..1_800_000_000_000);
    }

    fn write_boolean(&mut self) {
        self.bytes.push(self.rng.random_range(0..2));
    }

    fn write_double(&mut self) {
        let cents: u32 = self.rng.random_range(0..100_000);
        self.bytes.extend((f64::from(cents) / 100.0).to_le_bytes());
    }

    fn write_decimal(&mut self) {
        self.write_count_and_items(2..4, |writer| writer.bytes.push(writer.rng.random()));
    }

    /// Uses a small set of words, so that the text compresses like real text.
    fn write_text(&mut self, length: Range) {
        const WORDS: &str =
            "north blue steel order web mobile store gift large spring cotton 2027 eu-west";
        let words: Vec<_> = WORDS.split(' ').collect();
        let length = self.rng.random_range(length);
        self.write_varint(length);
        let end = self.bytes.len() + length as usize;
        while self.bytes.len() < end {
            self.bytes
                .extend(words[self.rng.random_range(0..words.len())].bytes());
            self.bytes.push(b' ');
        }
        self.bytes.truncate(end);
    }

    fn write_uuid(&mut self) {
        let hex = format!("{:032x}", self.rng.random::<u128>());
        let groups = [
            &hex[..8],
            &hex[8..12],
            &hex[12..16],
            &hex[16..20],
            &hex[20..],
        ];
        self.write_varint(36);
        self.bytes.extend(groups.join("-").bytes());
    }

    fn write_optional(&mut self, probability: f64, write: impl FnOnce(&mut Self)) {
        let is_present = self.rng.random_bool(probability);
        self.write_varint(is_present.into());
        if is_present {
            write(self);
        }
    }

    fn write_block(&mut self, item_count: Range, write: impl FnMut(&mut Self)) {
        self.write_count_and_items(item_count, write);
        self.write_varint(0);
    }
}
