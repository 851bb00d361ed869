//! Converts an Avro dataset to JSON Schema and Protobuf, so that all formats hold the same data.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::{
    DescriptorPool, DynamicMessage, Kind, MapKey, MessageDescriptor, Value as Proto,
};
use schemagate::schema::{RootType, Schema, SchemaFormat};
use serde_json::{Map, Value, json};

use crate::datasets::{Dataset, compile_schema};

/// Every field is required and no other is allowed, as in schemas generated from classes.
pub fn convert_to_json_dataset(dataset: &Dataset) -> Dataset {
    Dataset {
        name: dataset.name,
        schema: build_json_schema(&parse_avro_schema(dataset)).to_string(),
        records: reencode_records(dataset, |value| encode_json(value).into()),
    }
}

pub fn convert_to_protobuf_dataset(dataset: &Dataset) -> Dataset {
    let schema = format!(
        r#"syntax = "proto3"; {}"#,
        declare_proto_message(&parse_avro_schema(dataset))
    );
    let root = load_root_descriptor(&compile_schema(SchemaFormat::Protobuf, &schema));
    let root = root.expect("the shape has a message");
    Dataset {
        name: dataset.name,
        records: reencode_records(dataset, |value| build_message(&root, value).encode_to_vec()),
        schema,
    }
}

/// Returns prost-reflect's descriptor of the first message, if `schema` is Protobuf.
pub fn load_root_descriptor(schema: &Schema) -> Option<MessageDescriptor> {
    let pool = DescriptorPool::decode(&*schema.to_descriptor_set()?);
    let pool = pool.expect("prost-reflect reads the descriptors");
    pool.get_message_by_name(schema.get_root_message_name(RootType::default())?)
}

fn parse_avro_schema(dataset: &Dataset) -> Value {
    serde_json::from_str(&dataset.schema).expect("the shape is JSON")
}

fn reencode_records(dataset: &Dataset, encode: impl Fn(&Avro) -> Vec<u8>) -> Vec<Vec<u8>> {
    let schema = apache_avro::Schema::parse_str(&dataset.schema).expect("apache-avro parses it");
    let reader = GenericDatumReader::builder(&schema)
        .build()
        .expect("apache-avro resolves it");
    let decode_record =
        |record: &Vec<u8>| reader.read_value(&mut &record[..]).expect("a valid record");
    dataset
        .records
        .iter()
        .map(|record| encode(&decode_record(record)))
        .collect()
}

fn get_type_name(avro: &Value) -> &str {
    let name = avro.as_str().or(avro["type"].as_str());
    name.expect("not a union")
}

fn iter_fields(record: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let fields = record["fields"].as_array().expect("a record").iter();
    fields.map(|field| (field["name"].as_str().expect("a name"), &field["type"]))
}

fn build_json_schema(avro: &Value) -> Value {
    if avro.is_array() {
        return json!({"type": ["null", build_json_schema(&avro[1])["type"]]});
    }
    match get_type_name(avro) {
        "record" => {
            let properties =
                iter_fields(avro).map(|(name, ty)| (name.to_owned(), build_json_schema(ty)));
            let properties: Map<_, _> = properties.collect();
            let required: Vec<_> = properties.keys().collect();
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
        }
        "array" => json!({"type": "array", "items": build_json_schema(&avro["items"])}),
        "map" => {
            json!({"type": "object", "additionalProperties": build_json_schema(&avro["values"])})
        }
        "enum" => json!({"type": "string", "enum": avro["symbols"]}),
        "int" => json!({"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX}),
        "long" => json!({"type": "integer"}),
        "double" => json!({"type": "number"}),
        "boolean" => json!({"type": "boolean"}),
        _ => json!({"type": "string", "maxLength": 1000}),
    }
}

/// Keeps the fields in their declared order, as serializers do.
fn encode_json(value: &Avro) -> String {
    let encode_object = |members: Vec<(&String, &Avro)>| {
        let members = members
            .iter()
            .map(|(key, value)| format!("{}:{}", json!(key), encode_json(value)));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    };
    match value {
        Avro::Union(_, inner) => encode_json(inner),
        Avro::Record(fields) => {
            encode_object(fields.iter().map(|(key, value)| (key, value)).collect())
        }
        Avro::Map(entries) => encode_object(entries.iter().collect()),
        Avro::Array(items) => format!(
            "[{}]",
            items.iter().map(encode_json).collect::<Vec<_>>().join(",")
        ),
        Avro::Decimal(_) => json!(BASE64_STANDARD.encode(get_decimal_bytes(value))).to_string(),
        scalar => Value::try_from(scalar.clone())
            .expect("a JSON scalar")
            .to_string(),
    }
}

fn get_decimal_bytes(value: &Avro) -> Vec<u8> {
    match value {
        Avro::Decimal(decimal) => decimal.try_into().expect("a decimal as it was read"),
        unexpected => panic!("no shape has {unexpected:?}"),
    }
}

fn declare_proto_message(record: &Value) -> String {
    let mut body = String::new();
    for (number, (name, avro)) in (1..).zip(iter_fields(record)) {
        let ty = convert_to_proto_type(avro, &mut body);
        body += &format!("{ty} {name} = {number}; ");
    }
    format!(
        "message {} {{ {body}}} ",
        record["name"].as_str().expect("a name")
    )
}

/// Returns the Protobuf type for `avro`, and appends the types that it needs to `declarations`.
fn convert_to_proto_type(avro: &Value, declarations: &mut String) -> String {
    if avro.is_array() {
        return format!("optional {}", convert_to_proto_type(&avro[1], declarations));
    }
    let name = avro["name"].as_str().unwrap_or_default();
    match get_type_name(avro) {
        "record" => {
            *declarations += &declare_proto_message(avro);
            name.into()
        }
        "enum" => {
            let symbols = avro["symbols"]
                .as_array()
                .expect("symbols")
                .iter()
                .flat_map(Value::as_str);
            let values: Vec<_> = symbols
                .zip(0..)
                .map(|(symbol, number)| format!("{symbol} = {number};"))
                .collect();
            *declarations += &format!("enum {name} {{ {} }} ", values.concat());
            name.into()
        }
        "array" => format!(
            "repeated {}",
            convert_to_proto_type(&avro["items"], declarations)
        ),
        "map" => format!(
            "map<string, {}>",
            convert_to_proto_type(&avro["values"], declarations)
        ),
        "int" => "sint32".into(),
        "long" => "int64".into(),
        "boolean" => "bool".into(),
        same_name => same_name.into(),
    }
}

fn build_message(descriptor: &MessageDescriptor, record: &Avro) -> DynamicMessage {
    let Avro::Record(values) = record else {
        panic!("{record:?} is not a record");
    };
    let mut message = DynamicMessage::new(descriptor.clone());
    for (field, (_, value)) in descriptor.fields().zip(values) {
        if let Some(value) = convert_to_proto_value(&field.kind(), value) {
            message.set_field(&field, value);
        }
    }
    message
}

fn convert_to_proto_value(kind: &Kind, value: &Avro) -> Option<Proto> {
    Some(match value {
        Avro::Null => return None,
        Avro::Union(_, inner) => return convert_to_proto_value(kind, inner),
        Avro::Record(_) => Proto::Message(build_message(kind.as_message()?, value)),
        Avro::Array(items) => Proto::List(
            items
                .iter()
                .flat_map(|item| convert_to_proto_value(kind, item))
                .collect(),
        ),
        Avro::Map(entries) => {
            let kind = kind.as_message()?.map_entry_value_field().kind();
            let convert_entry = |(key, value): (&String, _)| {
                Some((
                    MapKey::String(key.clone()),
                    convert_to_proto_value(&kind, value)?,
                ))
            };
            Proto::Map(entries.iter().flat_map(convert_entry).collect())
        }
        Avro::Enum(index, _) => Proto::EnumNumber(*index as i32),
        Avro::Int(number) => Proto::I32(*number),
        Avro::Long(number) | Avro::TimestampMillis(number) => Proto::I64(*number),
        Avro::Double(number) => Proto::F64(*number),
        Avro::Boolean(flag) => Proto::Bool(*flag),
        Avro::String(text) => Proto::String(text.clone()),
        Avro::Uuid(uuid) => Proto::String(uuid.to_string()),
        decimal => Proto::Bytes(get_decimal_bytes(decimal).into()),
    })
}
