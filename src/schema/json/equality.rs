//! Equality of JSON values, for `enum`, `const` and `uniqueItems`. Numbers are equal if their exact
//! values are, and the order of an object's members does not count.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashSet;
use foldhash::quality::RandomState;
use smallvec::SmallVec;

use super::meter::{ExceededLimit, StepMeter};
use super::number::{DecimalView, SchemaNumber};
use super::tape::{MAX_TOKENS, TapeTokenKind};
use super::tape_view::JsonValueView;
use crate::schema::heap_size::{HeapSize, impl_heap_size};
use crate::schema::json_text::Json;

/// The values of an `enum` or a `const`.
#[derive(Debug, Default)]
pub(super) struct ConstantSet {
    strings: HashSet<Box<str>>,
    /// Sorted.
    numbers: Vec<SchemaNumber>,
    others: Vec<JsonConstant>,
}

#[derive(Debug)]
enum JsonConstant {
    /// `null`, `false` or `true`.
    Literal(TapeTokenKind),
    Number(Box<SchemaNumber>),
    String(Box<str>),
    Array(Box<[JsonConstant]>),
    /// Sorted by key.
    Object(Box<[(Box<str>, JsonConstant)]>),
}

impl ConstantSet {
    pub(super) fn new(values: &[Json]) -> ConstantSet {
        let mut set = ConstantSet::default();
        for value in values {
            match JsonConstant::new(value) {
                JsonConstant::String(text) => set.strings.extend([text]),
                JsonConstant::Number(number) => set.numbers.push(*number),
                constant => set.others.push(constant),
            }
        }
        set.numbers
            .sort_unstable_by(|a, b| a.as_decimal().cmp(&b.as_decimal()));
        set
    }

    pub(super) fn len(&self) -> usize {
        self.strings.len() + self.numbers.len() + self.others.len()
    }

    pub(super) fn contains_value(
        &self,
        value: JsonValueView,
        meter: &mut StepMeter,
    ) -> Result<bool, ExceededLimit> {
        match value.get_kind() {
            TapeTokenKind::String | TapeTokenKind::DecodedString => {
                meter.charge_text(value.get_text())?;
                Ok(self.strings.contains(value.get_text()))
            }
            TapeTokenKind::Integer | TapeTokenKind::Float => {
                let decimal = read_decimal(value, meter)?;
                let compare = |number: &SchemaNumber| number.as_decimal().cmp(&decimal);
                Ok(self.numbers.binary_search_by(compare).is_ok())
            }
            _ => {
                for constant in &self.others {
                    if constant.equals_value(value, meter)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}

impl JsonConstant {
    fn new(json: &Json) -> JsonConstant {
        match json {
            Json::Null => JsonConstant::Literal(TapeTokenKind::Null),
            Json::Bool(false) => JsonConstant::Literal(TapeTokenKind::False),
            Json::Bool(true) => JsonConstant::Literal(TapeTokenKind::True),
            Json::Number(literal) => {
                JsonConstant::Number(SchemaNumber::from_literal(literal).into())
            }
            Json::String(text) => JsonConstant::String(text.as_ref().into()),
            Json::Array(items) => {
                JsonConstant::Array(items.iter().map(JsonConstant::new).collect())
            }
            Json::Object(members) => {
                let members = members
                    .iter()
                    .map(|(key, member)| (key.as_ref().into(), JsonConstant::new(member)));
                JsonConstant::Object(members.collect())
            }
        }
    }

    fn equals_value(
        &self,
        value: JsonValueView,
        meter: &mut StepMeter,
    ) -> Result<bool, ExceededLimit> {
        meter.charge_call()?;
        match (self, value.get_kind()) {
            (JsonConstant::Literal(expected), kind) => Ok(*expected == kind),
            (JsonConstant::Number(number), TapeTokenKind::Integer | TapeTokenKind::Float) => {
                Ok(read_decimal(value, meter)? == number.as_decimal())
            }
            (JsonConstant::String(text), TapeTokenKind::String | TapeTokenKind::DecodedString) => {
                meter.charge_text(text)?;
                Ok(**text == *value.get_text())
            }
            (JsonConstant::Array(items), TapeTokenKind::Array)
                if items.len() == value.get_child_count() =>
            {
                for (expected, item) in items.iter().zip(value.iter_items()) {
                    if !expected.equals_value(item, meter)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            (JsonConstant::Object(members), TapeTokenKind::Object)
                if members.len() == value.get_child_count() =>
            {
                for (key, member) in value.iter_members() {
                    meter.charge_text(key.get_text())?;
                    match members.binary_search_by_key(&key.get_text(), |(name, _)| name) {
                        Ok(index) if members[index].1.equals_value(member, meter)? => {}
                        _ => return Ok(false),
                    }
                }
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}

/// Takes near-linear time for any input, since the hash function is seeded at random.
pub(super) fn are_items_unique(
    array: JsonValueView,
    meter: &mut StepMeter,
) -> Result<bool, ExceededLimit> {
    let state = RandomState::default();
    // Each entry has an item's token index in its low bits, and a hash of the item above them.
    const INDEX_MASK: u64 = 2 * MAX_TOKENS as u64 - 1;
    let mut entries: SmallVec<u64, 32> = SmallVec::with_capacity(array.get_child_count());
    for item in array.iter_items() {
        entries.push(hash_value(item, &state, meter)? & !INDEX_MASK | item.token_index as u64);
    }
    entries.sort_unstable();
    let get_item = |entry: u64| array.document.get_value((entry & INDEX_MASK) as usize);
    for same_hash_entries in entries.chunk_by(|a, b| a ^ b <= INDEX_MASK) {
        for (index, &entry) in same_hash_entries.iter().enumerate() {
            for &earlier_entry in &same_hash_entries[..index] {
                if are_values_equal(get_item(earlier_entry), get_item(entry), meter)? {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}

fn hash_value(
    value: JsonValueView,
    state: &RandomState,
    meter: &mut StepMeter,
) -> Result<u64, ExceededLimit> {
    meter.charge_call()?;
    let mut hasher = state.build_hasher();
    match value.get_kind() {
        TapeTokenKind::Integer | TapeTokenKind::Float => {
            read_decimal(value, meter)?.hash(&mut hasher)
        }
        TapeTokenKind::String | TapeTokenKind::DecodedString => {
            meter.charge_text(value.get_text())?;
            value.get_text().hash(&mut hasher);
        }
        TapeTokenKind::Array => {
            hasher.write_u8(TapeTokenKind::Array as u8);
            for item in value.iter_items() {
                hasher.write_u64(hash_value(item, state, meter)?);
            }
        }
        TapeTokenKind::Object => {
            // A sum does not depend on the order of the members.
            let mut sum = 0_u64;
            for (key, member) in value.iter_members() {
                let hashes = (
                    hash_value(key, state, meter)?,
                    hash_value(member, state, meter)?,
                );
                sum = sum.wrapping_add(state.hash_one(hashes));
            }
            (TapeTokenKind::Object as u8, sum).hash(&mut hasher);
        }
        kind => hasher.write_u8(kind as u8),
    }
    Ok(hasher.finish())
}

fn are_values_equal(
    left: JsonValueView,
    right: JsonValueView,
    meter: &mut StepMeter,
) -> Result<bool, ExceededLimit> {
    use TapeTokenKind::{DecodedString, Float, Integer, String};
    meter.charge_call()?;
    match (left.get_kind(), right.get_kind()) {
        (Integer | Float, Integer | Float) => {
            Ok(read_decimal(left, meter)? == read_decimal(right, meter)?)
        }
        (String | DecodedString, String | DecodedString) => {
            meter.charge_text(left.get_text())?;
            Ok(left.get_text() == right.get_text())
        }
        (left_kind, right_kind) if left_kind != right_kind => Ok(false),
        _ if !left.is_container() => Ok(true),
        _ if left.get_child_count() != right.get_child_count() => Ok(false),
        _ => {
            for (left, right) in list_children(left).into_iter().zip(list_children(right)) {
                if !are_values_equal(left, right, meter)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
    }
}

/// Lists the items of an array, or the keys and values of an object in the order of the keys.
fn list_children(container: JsonValueView) -> Vec<JsonValueView> {
    if container.get_kind() == TapeTokenKind::Array {
        return container.iter_items().collect();
    }
    let mut members: Vec<[_; 2]> = container.iter_members().map(Into::into).collect();
    members.sort_unstable_by_key(|[key, _]| key.get_text());
    members.into_flattened()
}

fn read_decimal<'a>(
    value: JsonValueView<'a>,
    meter: &mut StepMeter,
) -> Result<DecimalView<'a>, ExceededLimit> {
    meter.charge_text(value.get_text())?;
    Ok(DecimalView::from_literal(value.get_text()))
}

impl_heap_size! {
    ConstantSet { strings, numbers, others }
}

impl HeapSize for JsonConstant {
    fn estimate_heap_bytes(&self) -> usize {
        match self {
            JsonConstant::Literal(_) => 0,
            JsonConstant::Number(number) => number.estimate_heap_bytes(),
            JsonConstant::String(text) => text.estimate_heap_bytes(),
            JsonConstant::Array(items) => items.estimate_heap_bytes(),
            JsonConstant::Object(members) => members.estimate_heap_bytes(),
        }
    }
}
