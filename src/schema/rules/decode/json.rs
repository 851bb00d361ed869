//! Decodes JSON payloads to values for rules.

use std::fmt;
use std::rc::Rc;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{
    CelValueDecoder, FieldProjection, RuleDecodeError, Value, ValueLocation, build_cel_list, scalar,
};
use crate::schema::rules::tags::DeclaredProperties;

pub(in crate::schema::rules) fn decode_json_payload(
    text: &str,
    properties: &DeclaredProperties,
    projection: &FieldProjection,
    decoder: &mut CelValueDecoder,
) -> Result<Value, RuleDecodeError> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    // The decoder has its own limit.
    deserializer.disable_recursion_limit();
    let mut state = JsonDecodeState {
        decoder,
        properties,
        error: RuleDecodeError::Malformed,
    };
    let location = &ValueLocation::default();
    let value = CelValueSeed {
        state: &mut state,
        projection,
        location,
    }
    .deserialize(&mut deserializer);
    value.map_err(|_| state.error)
}

struct JsonDecodeState<'a, 'd> {
    decoder: &'a mut CelValueDecoder<'d>,
    properties: &'a DeclaredProperties,
    /// The cause of the error that serde is propagating.
    error: RuleDecodeError,
}

impl JsonDecodeState<'_, '_> {
    fn convert_result<T, E: Error>(&mut self, result: Result<T, RuleDecodeError>) -> Result<T, E> {
        result.map_err(|error| {
            self.error = error;
            E::custom("stopped")
        })
    }

    fn locate_property(
        &self,
        location: &ValueLocation,
        name: &str,
    ) -> Result<ValueLocation, RuleDecodeError> {
        let find_declaration = || self.properties.get(name);
        let mut property_location = self.decoder.enter_field(location, name, || {
            let parent_name = location
                .field
                .as_ref()
                .map_or("$", |field| &field.full_name);
            let tags = find_declaration().map(|property| property.in_all_declarations.clone());
            (format!("{parent_name}.{name}"), tags.unwrap_or_default())
        })?;
        if let Some(field) = property_location.field.as_mut().and_then(Rc::get_mut) {
            match find_declaration() {
                Some(property) => {
                    field.is_transformed |= self
                        .decoder
                        .has_transformed_tag(&property.in_any_declaration)?
                }
                // A key that the schema does not declare is record content, so the path must not
                // show it.
                None => {
                    field.is_declared = false;
                    field.path = format!(
                        "{}{{}}",
                        location.field.as_ref().map_or("", |field| &field.path)
                    );
                }
            }
        }
        Ok(property_location)
    }
}

struct CelValueSeed<'s, 'a, 'd> {
    state: &'s mut JsonDecodeState<'a, 'd>,
    projection: &'s FieldProjection<'s>,
    location: &'s ValueLocation,
}

impl CelValueSeed<'_, '_, '_> {
    fn visit_primitive<E: Error>(
        self,
        type_name: &'static str,
        value: Result<Value, RuleDecodeError>,
    ) -> Result<Value, E> {
        let value = value.and_then(|value| {
            self.state
                .decoder
                .register_primitive(self.location, type_name, value)
        });
        self.state.convert_result(value)
    }
}

impl<'de> DeserializeSeed<'de> for CelValueSeed<'_, '_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for CelValueSeed<'_, '_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.state.convert_result(scalar::build_null())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        self.visit_primitive("BOOLEAN", scalar::build_boolean(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        self.visit_primitive("INT", scalar::build_int(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        let signed = i64::try_from(value);
        self.visit_primitive(
            "INT",
            signed.map_or_else(|_| scalar::build_uint(value), scalar::build_int),
        )
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        self.visit_primitive("DOUBLE", scalar::build_double(value))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.visit_primitive("STRING", scalar::build_string(text.as_bytes()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let CelValueSeed {
            state, location, ..
        } = self;
        let location = &state.convert_result(state.decoder.enter_collection(location, "[]"))?;
        let projection = &FieldProjection::All;
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(CelValueSeed {
            state,
            projection,
            location,
        })? {
            items.push(item);
        }
        state.convert_result(build_cel_list(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        let CelValueSeed {
            state,
            projection,
            location,
        } = self;
        let mut record = state.decoder.open_record();
        while let Some(name) = object.next_key::<String>()? {
            let Some(projection) = &projection.select_field(&name) else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            let location = &state.convert_result(state.locate_property(location, &name))?;
            let value = object.next_value_seed(CelValueSeed {
                state,
                projection,
                location,
            })?;
            state.convert_result(record.add_field(&name, location, value, true))?;
        }
        let value = state.decoder.close_record(record, None);
        state.convert_result(value)
    }
}
