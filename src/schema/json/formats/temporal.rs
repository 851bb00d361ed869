//! Dates and times, as Java's `DateTimeFormatter` or RFC 3339 accepts them.

const MINUTES_PER_DAY: u32 = 24 * 60;

pub(super) fn is_date(text: &str) -> bool {
    parse_date(text).is_some_and(|(year, month, day)| day <= get_days_in_month(year, month))
}

/// Java moves a day such as 30 February to the end of its month, but only in a `date-time`.
pub(super) fn is_date_time(text: &str) -> bool {
    text.split_once(['T', 't'])
        .is_some_and(|(date, time)| parse_date(date).is_some() && is_time(time))
}

pub(super) fn is_time(text: &str) -> bool {
    validate_time(text).unwrap_or(false)
}

/// Returns the year without its sign, the month, and a day of at most 31.
fn parse_date(text: &str) -> Option<(u32, u32, u32)> {
    let (year, month_and_day) = text.split_at_checked(text.len().checked_sub(6)?)?;
    let &[b'-', month_tens, month_ones, b'-', day_tens, day_ones] = month_and_day.as_bytes() else {
        return None;
    };
    let year = match year.as_bytes() {
        [b'+', digits @ ..] if (5..=10).contains(&digits.len()) => parse_digits(digits)?,
        [b'-', digits @ ..] if (4..=10).contains(&digits.len()) => parse_digits(digits)?,
        digits if digits.len() == 4 => parse_digits(digits)?,
        _ => return None,
    };
    let (month, day) = (
        parse_digits(&[month_tens, month_ones])?,
        parse_digits(&[day_tens, day_ones])?,
    );
    (year <= 999_999_999 && (1..=12).contains(&month) && (1..=31).contains(&day))
        .then_some((year, month, day))
}

fn get_days_in_month(year: u32, month: u32) -> u32 {
    let is_leap_year =
        year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    match month {
        2 => 28 + u32::from(is_leap_year),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

fn validate_time(text: &str) -> Option<bool> {
    let (hour_and_minute, rest) = text.as_bytes().split_at_checked(5)?;
    let (hour, minute) = parse_hour_and_minute(hour_and_minute)?;
    let (second, mut rest) = rest.strip_prefix(b":")?.split_at_checked(2)?;
    let mut fraction: &[u8] = b"0";
    if let [b'.', digits @ ..] = rest {
        (fraction, rest) = digits.split_at(digits.iter().position(|byte| !byte.is_ascii_digit())?);
    }
    let minutes_to_utc = parse_minutes_to_utc(rest)?;
    let is_valid = match (hour, minute, parse_digits(second)?) {
        (..24, _, ..60) => true,
        (24, 0, 0) => fraction.iter().all(|&digit| digit == b'0'),
        // A leap second is in the last minute of a day in UTC.
        (..24, _, 60) => (hour * 60 + minute + minutes_to_utc + 1).is_multiple_of(MINUTES_PER_DAY),
        _ => false,
    };
    Some(is_valid && !fraction.is_empty())
}

/// Returns the minutes to add to a local time with this `offset`, modulo one day.
fn parse_minutes_to_utc(offset: &[u8]) -> Option<u32> {
    let (sign, hour_and_minute) = match offset {
        b"Z" | b"z" => return Some(0),
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign, rest),
        _ => return None,
    };
    let (hour, minute) = parse_hour_and_minute(hour_and_minute).filter(|(hour, _)| *hour < 24)?;
    let minutes = hour * 60 + minute;
    Some(if sign == b'+' {
        MINUTES_PER_DAY - minutes
    } else {
        minutes
    })
}

fn parse_hour_and_minute(text: &[u8]) -> Option<(u32, u32)> {
    let &[
        hour_tens,
        hour_ones,
        b':',
        minute_tens @ b'0'..=b'5',
        minute_ones,
    ] = text
    else {
        return None;
    };
    parse_digits(&[hour_tens, hour_ones]).zip(parse_digits(&[minute_tens, minute_ones]))
}

fn parse_digits(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0_u32, |value, &byte| {
        value
            .checked_mul(10)?
            .checked_add(char::from(byte).to_digit(10)?)
    })
}
