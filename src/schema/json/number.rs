//! Exact arithmetic on JSON numbers, with the results of Java's `BigDecimal`.
//!
//! Numbers are compared by their digits, so nothing is allocated and an exponent costs nothing.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use crate::schema::heap_size::impl_heap_size;
use bigdecimal::num_bigint::BigUint;

/// Jackson's limit on the digits of one number, including those of its exponent.
pub(super) const MAX_NUMBER_DIGITS: usize = 1000;

/// The value `0.DIGITS × 10^magnitude`, borrowed from its literal.
#[derive(Clone, Copy)]
pub(super) struct DecimalView<'a> {
    /// -1, 0 or 1.
    sign: i8,
    /// Has no leading or trailing zero, but may contain the literal's decimal point.
    digits: &'a str,
    magnitude: i64,
}

/// A number in a schema.
#[derive(Debug)]
pub(super) struct SchemaNumber {
    sign: i8,
    digits: Box<str>,
    magnitude: i64,
    small_integer: Option<i64>,
    pub(super) literal: Box<str>,
}

/// The value of `multipleOf`.
#[derive(Debug)]
pub(super) struct Divisor {
    pub(super) number: SchemaNumber,
    significand: Significand,
}

#[derive(Debug)]
enum Significand {
    Small(u64),
    Large(BigUint),
}

impl<'a> DecimalView<'a> {
    /// `literal` must match JSON's grammar for numbers.
    pub(super) fn from_literal(literal: &'a str) -> DecimalView<'a> {
        let (mantissa, exponent) = split_exponent(literal);
        let sign = if mantissa.starts_with('-') { -1 } else { 1 };
        let is_significant = |byte: u8| byte > b'0';
        let (Some(start), Some(last)) = (
            mantissa.bytes().position(is_significant),
            mantissa.bytes().rposition(is_significant),
        ) else {
            return DecimalView {
                sign: 0,
                digits: "",
                magnitude: 0,
            };
        };
        let point = mantissa
            .bytes()
            .position(|byte| byte == b'.')
            .unwrap_or(mantissa.len());
        DecimalView {
            sign,
            digits: &mantissa[start..=last],
            magnitude: exponent + point as i64 - start as i64 + i64::from(start > point),
        }
    }

    fn iter_digits(self) -> impl Iterator<Item = u8> {
        self.digits
            .bytes()
            .filter_map(|byte| byte.checked_sub(b'0'))
    }

    /// Returns the power of ten of the last significant digit.
    fn get_exponent(self) -> i64 {
        self.magnitude - self.iter_digits().count() as i64
    }

    pub(super) fn is_integer(self) -> bool {
        self.get_exponent() >= 0
    }

    pub(super) fn is_multiple_of(self, divisor: &Divisor) -> bool {
        let shift = self.get_exponent() - divisor.number.as_decimal().get_exponent();
        // The last digit is not zero, so a negative shift always leaves a fraction.
        let Ok(shift) = usize::try_from(shift) else {
            return self.sign == 0;
        };
        let zeros = std::iter::repeat_n(0, shift.min(divisor.get_max_shift()));
        let digits = self.iter_digits().chain(zeros);
        match &divisor.significand {
            Significand::Small(modulus) => {
                let append = |remainder: u64, digit| (remainder * 10 + u64::from(digit)) % modulus;
                digits.fold(0, append) == 0
            }
            Significand::Large(modulus) => {
                let dividend = BigUint::from_radix_be(&digits.collect::<Vec<_>>(), 10);
                dividend.unwrap_or_default() % modulus == BigUint::ZERO
            }
        }
    }
}

impl Ord for DecimalView<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sign.cmp(&other.sign).then_with(|| {
            let compare_digits = || self.iter_digits().cmp(other.iter_digits());
            let ordering = self
                .magnitude
                .cmp(&other.magnitude)
                .then_with(compare_digits);
            if self.sign < 0 {
                ordering.reverse()
            } else {
                ordering
            }
        })
    }
}

impl PartialOrd for DecimalView<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for DecimalView<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for DecimalView<'_> {}

impl Hash for DecimalView<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.sign, self.magnitude).hash(hasher);
        self.iter_digits().for_each(|digit| hasher.write_u8(digit));
    }
}

impl SchemaNumber {
    pub(super) fn from_literal(literal: &str) -> SchemaNumber {
        let DecimalView {
            sign,
            digits,
            magnitude,
        } = DecimalView::from_literal(literal);
        SchemaNumber {
            sign,
            digits: digits.into(),
            magnitude,
            small_integer: literal.parse().ok(),
            literal: literal.into(),
        }
    }

    pub(super) fn as_decimal(&self) -> DecimalView<'_> {
        DecimalView {
            sign: self.sign,
            digits: &self.digits,
            magnitude: self.magnitude,
        }
    }

    /// Returns how the number written as `literal` compares to this one.
    #[inline]
    pub(super) fn compare_literal(&self, literal: &str) -> Ordering {
        if let Some(bound) = self.small_integer
            && let Ok(value) = literal.parse::<i64>()
        {
            return value.cmp(&bound);
        }
        DecimalView::from_literal(literal).cmp(&self.as_decimal())
    }
}

impl Divisor {
    /// Returns `None` for zero, and for more than [`MAX_NUMBER_DIGITS`] significant digits.
    pub(super) fn from_literal(literal: &str) -> Option<Divisor> {
        let digits: Vec<_> = DecimalView::from_literal(literal).iter_digits().collect();
        if !(1..=MAX_NUMBER_DIGITS).contains(&digits.len()) {
            return None;
        }
        let significand = BigUint::from_radix_be(&digits, 10)?;
        let significand = match u64::try_from(&significand) {
            Ok(small) if small < u64::MAX / 16 => Significand::Small(small),
            _ => Significand::Large(significand),
        };
        Some(Divisor {
            number: SchemaNumber::from_literal(literal),
            significand,
        })
    }

    /// Appending more zeros than this to a dividend cannot make it a multiple. Each zero only adds
    /// the factors 2 and 5, and the significand has fewer than four of either for each digit.
    pub(super) fn get_max_shift(&self) -> usize {
        4 * self.number.digits.len()
    }
}

/// Whether Java's `BigDecimal` can represent `literal`: its scale fits in 32 bits.
pub(super) fn has_valid_scale(literal: &str) -> bool {
    let (mantissa, exponent) = split_exponent(literal);
    let fraction_length = mantissa
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len());
    i32::try_from(fraction_length as i64 - exponent).is_ok()
}

/// An exponent is clamped far beyond any that a payload may have.
fn split_exponent(literal: &str) -> (&str, i64) {
    const MAX_EXPONENT: i64 = 1 << 48;
    let Some(index) = literal.bytes().position(|byte| byte > b'9') else {
        return (literal, 0);
    };
    let exponent = &literal[index + 1..];
    let overflow_value = if exponent.starts_with('-') {
        i64::MIN
    } else {
        i64::MAX
    };
    let exponent = exponent.parse().unwrap_or(overflow_value);
    (
        &literal[..index],
        exponent.clamp(-MAX_EXPONENT, MAX_EXPONENT),
    )
}

impl_heap_size! {
    SchemaNumber { digits, literal }
    Divisor { number }
}
