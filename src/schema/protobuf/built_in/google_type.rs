//! The files under `google/type/`.

use super::shorthand::{format_enum_declaration, format_import, format_message_declaration};

const DATE_TIME_PROTO: &str = r#"
    import "google/protobuf/duration.proto";
    message DateTime {
        int32 year = 1; int32 month = 2; int32 day = 3;
        int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
        oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
    }
    message TimeZone { string id = 1; string version = 2; }"#;

const PHONE_NUMBER_PROTO: &str = "
    message PhoneNumber {
        message ShortCode { string region_code = 1; string number = 2; }
        oneof kind { string e164_number = 1; ShortCode short_code = 2; }
        string extension = 3;
    }";

/// Returns the declarations of the file `name`, which are proto3.
pub(super) fn get_google_type_declarations(name: &str) -> Option<String> {
    Some(match name {
        "calendar_period" => format_enum_declaration(
            "CalendarPeriod",
            "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
        ),
        "color" => {
            let fields = "float red, float green, float blue, google.protobuf.FloatValue alpha";
            format_import("wrappers") + &format_message_declaration("Color", fields)
        }
        "date" => format_message_declaration("Date", "int32 year, int32 month, int32 day"),
        "datetime" => DATE_TIME_PROTO.into(),
        "dayofweek" => format_enum_declaration(
            "DayOfWeek",
            "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
        ),
        "decimal" => format_message_declaration("Decimal", "string value"),
        "expr" => format_message_declaration(
            "Expr",
            "string expression, string title, string description, string location",
        ),
        "fraction" => format_message_declaration("Fraction", "int64 numerator, int64 denominator"),
        "interval" => {
            let fields = "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time";
            format_import("timestamp") + &format_message_declaration("Interval", fields)
        }
        "latlng" => format_message_declaration("LatLng", "double latitude, double longitude"),
        "localized_text" => {
            format_message_declaration("LocalizedText", "string text, string language_code")
        }
        "money" => {
            format_message_declaration("Money", "string currency_code, int64 units, int32 nanos")
        }
        "month" => format_enum_declaration(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER \
             OCTOBER NOVEMBER DECEMBER",
        ),
        "phone_number" => PHONE_NUMBER_PROTO.into(),
        "postal_address" => format_message_declaration(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, \
             string sorting_code, string administrative_area, string locality, \
             string sublocality, repeated string address_lines, repeated string recipients, \
             string organization",
        ),
        "quaternion" => {
            format_message_declaration("Quaternion", "double x, double y, double z, double w")
        }
        "timeofday" => format_message_declaration(
            "TimeOfDay",
            "int32 hours, int32 minutes, int32 seconds, int32 nanos",
        ),
        _ => return None,
    })
}
