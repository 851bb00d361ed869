//! The value types that rules operate on, in addition to CEL's own scalars.
//!
//! The interpreter clones whatever it binds to a variable or puts in a list, so lists and maps
//! here share their contents.

use std::cell::Cell;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::traits::{self, Indexer, Iterable, Sizer};
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelString, CelUInt, Kind, LIST_TYPE, MAP_TYPE, Type,
};
use cel::common::value::{CowVal, Val};

use super::meter::{self, CostLimitExceeded};
use crate::schema::protobuf::types::{MessageField, ProtobufTypePool};

pub(in crate::schema) type Value = Box<dyn Val>;

/// Implements [`Val`] for a cloneable type, with any additional methods given. Equality is omitted
/// because `operators` implements it.
macro_rules! cel_value {
    ($name:ty, $ty:expr $(, $method:item)*) => {
        impl cel::common::value::StaticVal for $name {}
        impl cel::common::value::Val for $name {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }
            fn cel_type() -> &'static Type {
                static TYPE: Type = $ty;
                &TYPE
            }
            fn clone_as_boxed<'v>(&self) -> Box<dyn cel::common::value::Val + 'v> {
                Box::new(self.clone())
            }
            fn as_any(&self) -> Option<&dyn std::any::Any> {
                Some(self)
            }
            $($method)*
        }
    };
}

pub(super) use cel_value;

macro_rules! cel_collection {
    ($name:ty, $ty:expr) => {
        cel_value!(
            $name,
            $ty,
            fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
            where
                Self: 'v,
            {
                Some(self)
            },
            fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
            where
                Self: 'v,
            {
                Some(self)
            },
            fn as_sizer(&self) -> Option<&dyn Sizer> {
                Some(self)
            }
        );

        impl Indexer for $name {
            fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
            where
                Self: 'v,
            {
                let missing = || ExecutionError::no_such_key("");
                let value = self.find_value(key).ok_or_else(missing)?;
                charge_copy(value.as_ref())?;
                Ok(value)
            }

            fn steal<'v>(
                self: Box<Self>,
                key: &dyn Val,
            ) -> Result<Box<dyn Val + 'v>, ExecutionError>
            where
                Self: 'v,
            {
                Indexer::get(&*self, key).map(CowVal::into_owned)
            }
        }

        impl Iterable for $name {
            fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
            where
                Self: 'v,
            {
                Box::new(MeteredIter(self.iter_members()))
            }
        }

        impl Sizer for $name {
            fn size(&self) -> CelInt {
                CelInt::from(self.iter_members().len() as i64)
            }
        }
    };
}

/// A value with both a number and a logical value: a Protobuf enum's name, or an Avro time. If the
/// other operand is a number it acts as `number`, which is all that Confluent's clients expose to
/// their rules.
#[derive(Clone, Debug)]
pub(super) struct DualValue {
    pub(super) number: CelInt,
    pub(super) logical: Arc<dyn Val>,
}

#[derive(Clone, Debug)]
pub(super) struct SharedList(pub(super) Arc<[Value]>);

/// A record, a message, an object or a map.
#[derive(Clone, Debug)]
pub(super) struct SharedMap {
    /// Sorted by key, without duplicates.
    entries: Arc<[CelMapEntry]>,
    defaults: Option<FieldDefaults>,
}

/// Supplies defaults for the unset fields of a Protobuf message, lazily because they can be
/// recursive.
#[derive(Clone, Debug)]
pub(in crate::schema) struct FieldDefaults {
    pub(super) pool: Arc<ProtobufTypePool>,
    pub(super) message_id: usize,
    pub(super) build_value: fn(&Arc<ProtobufTypePool>, &MessageField) -> Option<Value>,
}

#[derive(Debug)]
pub(in crate::schema) struct CelMapEntry {
    pub(super) key: Value,
    pub(super) value: Value,
    /// The result of `has()`.
    pub(super) is_present: bool,
    /// Whether a producer's transform may have changed the value after the producer's conditions
    /// ran.
    pub(super) is_transformed: bool,
}

cel_value!(DualValue, Type::new_unspecified_type("dual"));
cel_collection!(SharedList, LIST_TYPE);
cel_collection!(SharedMap, MAP_TYPE);

thread_local! {
    static TRANSFORMED_FIELD_READ: Cell<bool> = const { Cell::new(false) };
}

/// Whether a transformed field has been read on this thread since the last call.
pub(super) fn take_transformed_read_flag() -> bool {
    TRANSFORMED_FIELD_READ.take()
}

impl DualValue {
    pub(super) fn new_boxed(number: i64, logical: impl Val + 'static) -> Value {
        Box::new(DualValue {
            number: number.into(),
            logical: Arc::new(logical),
        })
    }
}

impl SharedList {
    fn iter_members(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.0.iter()
    }

    fn find_value<'v>(&self, index: &dyn Val) -> Option<CowVal<'_, 'v>> {
        let MapKey::Number(index) = MapKey::from_value(index)? else {
            return None;
        };
        let item = self.0.get(usize::try_from(index).ok()?)?;
        Some(CowVal::Borrowed(item.as_ref()))
    }
}

impl SharedMap {
    /// Of entries with the same key, the last one wins, as in every decoder.
    pub(super) fn new(mut entries: Vec<CelMapEntry>, defaults: Option<FieldDefaults>) -> SharedMap {
        entries.reverse();
        entries.sort_by(|a, b| a.to_sort_key().cmp(&b.to_sort_key()));
        entries.dedup_by(|a, b| a.to_sort_key() == b.to_sort_key());
        SharedMap {
            entries: entries.into(),
            defaults,
        }
    }

    pub(super) fn find_entry(&self, key: &dyn Val) -> Option<&CelMapEntry> {
        let key = MapKey::from_value(key);
        let index = self
            .entries
            .binary_search_by(|entry| entry.to_sort_key().cmp(&key));
        let entry = &self.entries[index.ok()?];
        if entry.is_transformed {
            TRANSFORMED_FIELD_READ.set(true);
        }
        Some(entry)
    }

    fn iter_members(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.entries.iter().map(|entry| &entry.key)
    }

    fn find_value<'v>(&self, key: &dyn Val) -> Option<CowVal<'_, 'v>> {
        if let Some(entry) = self.find_entry(key) {
            return Some(CowVal::Borrowed(entry.value.as_ref()));
        }
        let defaults = self.defaults.as_ref()?;
        let field = defaults.pool.messages[defaults.message_id]
            .find_field_by_name(as_text(key)?)
            .filter(|field| !field.is_extension)?;
        Some(CowVal::Owned((defaults.build_value)(
            &defaults.pool,
            field,
        )?))
    }
}

impl CelMapEntry {
    pub(in crate::schema) fn new(key: Value, value: Value) -> CelMapEntry {
        CelMapEntry {
            key,
            value,
            is_present: true,
            is_transformed: false,
        }
    }

    fn to_sort_key(&self) -> Option<MapKey<'_>> {
        MapKey::from_value(self.key.as_ref())
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum MapKey<'a> {
    Bool(bool),
    Number(i128),
    Text(&'a str),
}

impl<'a> MapKey<'a> {
    fn from_value(value: &'a dyn Val) -> Option<Self> {
        let integral_double =
            || Some(as_double(value).filter(|value| value.fract() == 0.0)? as i128);
        (as_text(value).map(MapKey::Text))
            .or_else(|| {
                as_integer(value)
                    .or_else(integral_double)
                    .map(MapKey::Number)
            })
            .or_else(|| as_boolean(value).map(MapKey::Bool))
    }
}

/// Charges for each item. Ends early if the cost limit is exceeded, which fails the record whatever
/// the rule returns.
struct MeteredIter<I>(I);

impl<'b, 'v, I: Iterator<Item = &'b Value>> traits::Iterator<'b, 'v> for MeteredIter<I> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        let item = self.0.next()?.as_ref();
        charge_copy(item).ok()?;
        Some(item)
    }
}

/// Charges for copying a scalar, or one of the shared values above.
pub(super) fn charge_copy(value: &dyn Val) -> Result<(), CostLimitExceeded> {
    let content = as_text(value)
        .map(str::as_bytes)
        .or_else(|| as_bytes(value));
    meter::charge_bytes(content.map_or(0, <[u8]>::len))
}

pub(super) fn charge_clone(value: &dyn Val) -> Result<(), CostLimitExceeded> {
    charge_value_tree(value, 2, is_shared)
}

/// Charges `weight` times for `value` and its descendants, without descending where `is_leaf` is
/// true.
pub(super) fn charge_value_tree(
    value: &dyn Val,
    weight: usize,
    is_leaf: fn(&dyn Val) -> bool,
) -> Result<(), CostLimitExceeded> {
    (0..weight).try_for_each(|_| charge_copy(value))?;
    if is_leaf(value) {
        return Ok(());
    }
    let map = value
        .as_indexer()
        .filter(|_| value.get_type().kind() == Kind::Map);
    for member in iter_members(value) {
        charge_value_tree(member, weight, is_leaf)?;
        if let Some(Ok(entry)) = map.map(|map| map.get(member)) {
            charge_value_tree(entry.as_ref(), weight, is_leaf)?;
        }
    }
    Ok(())
}

fn is_shared(value: &dyn Val) -> bool {
    value.downcast_ref::<SharedList>().is_some() || value.downcast_ref::<SharedMap>().is_some()
}

/// The items of any list, or the keys of any map.
pub(super) fn iter_members<'b, 'v>(
    value: &'b (dyn Val + 'v),
) -> impl Iterator<Item = &'b (dyn Val + 'v)> {
    let mut members = value.as_iterable().map(|iterable| iterable.iter());
    std::iter::from_fn(move || members.as_mut()?.next())
}

pub(super) fn get_size(value: &dyn Val) -> usize {
    value
        .as_sizer()
        .map_or(0, |sizer| *sizer.size().inner() as usize)
}

pub(super) fn as_text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

pub(super) fn as_bytes(value: &dyn Val) -> Option<&[u8]> {
    value.downcast_ref::<CelBytes>().map(CelBytes::inner)
}

pub(super) fn as_boolean(value: &dyn Val) -> Option<bool> {
    value.downcast_ref::<CelBool>().map(|value| *value.inner())
}

pub(super) fn as_double(value: &dyn Val) -> Option<f64> {
    value
        .downcast_ref::<CelDouble>()
        .map(|value| *value.inner())
}

pub(super) fn as_integer(value: &dyn Val) -> Option<i128> {
    let signed = value
        .downcast_ref::<CelInt>()
        .map(|value| (*value.inner()).into());
    signed.or_else(|| Some((*value.downcast_ref::<CelUInt>()?.inner()).into()))
}
