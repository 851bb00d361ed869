//! Reads the current date.

/// Returns today's date in UTC, the time zone in which exemptions expire.
pub fn get_utc_date() -> jiff::civil::Date {
    jiff::tz::Offset::UTC
        .to_datetime(jiff::Timestamp::now())
        .date()
}
