//! Tests that each `format` accepts what Java's consumer or the format's RFC accepts.

use serde_json::json;

use super::{DRAFT_4, DRAFT_6, DRAFT_7, assert_verdicts};

#[track_caller]
fn assert_format_verdicts(draft: &str, format: &str, valid: &[&str], invalid: &[&str]) {
    let [valid, invalid] = [valid, invalid].map(|texts| {
        texts
            .iter()
            .map(|text| json!(text).to_string())
            .collect::<Vec<_>>()
    });
    let [valid, invalid] =
        [&valid, &invalid].map(|bodies| bodies.iter().map(String::as_str).collect::<Vec<_>>());
    assert_verdicts(
        json!({"$schema": draft, "format": format}),
        &valid,
        &invalid,
    );
}

#[test]
fn dates_and_times_follow_java_or_rfc_3339() {
    assert_format_verdicts(
        DRAFT_7,
        "date",
        &["2024-02-29", "+12024-01-01", "-0001-12-31"],
        &["2100-02-29", "2024-1-01", "12024-01-01", "é"],
    );
    assert_format_verdicts(
        DRAFT_7,
        "date-time",
        &[
            "2023-02-30T00:00:00Z",
            "2024-05-06T24:00:00.0+02:00",
            "1998-12-31t15:59:60.1234567891-08:00",
        ],
        &[
            "2024-05-06T00:00:00",
            "2024-05-06 00:00:00Z",
            "2024-05-32T00:00:00Z",
            "2024-05-06T00:00:00+0200",
        ],
    );
    assert_format_verdicts(
        DRAFT_7,
        "time",
        &["23:59:60z", "01:02:03.4-00:30"],
        &["12:00:60Z", "24:00:01Z", "01:02Z", "01:02:03.Z"],
    );
}

#[test]
fn addresses_follow_commons_validator_or_their_rfc() {
    assert_format_verdicts(
        DRAFT_7,
        "email",
        &[
            "o'ne+il@例え.jp",
            "\"a b\".c@example.com",
            "a\\@b@example.com",
            "a@[::1]",
            "a@[IPv6:::1]",
            "a@host.internal",
        ],
        &[
            "a",
            "a..b@example.com",
            "a b@example.com",
            "a@example.com.",
            "a@b_c.com",
            "@example.com",
        ],
    );
    assert_format_verdicts(
        DRAFT_7,
        "hostname",
        &["bücher.de", "xn--x.com", "localhost", "a.b."],
        &["", "a_b.com", "-a.com", "a..com", &"a".repeat(64)],
    );
    assert_format_verdicts(
        DRAFT_7,
        "ipv4",
        &["192.0.2.1"],
        &["192.0.2.01", "192.0.2", "192.0.2.1/24"],
    );
    assert_format_verdicts(
        DRAFT_7,
        "ipv6",
        &["::ffff:192.0.2.1", "fe80::1%eth0", "2001:db8::/32"],
        &["::1/129", "::1%", ":::1"],
    );
}

#[test]
fn uris_and_pointers_follow_java() {
    assert_format_verdicts(
        DRAFT_7,
        "uri",
        &[
            "https://example.com/größe?a[]=1#[b]",
            "http://a:b:c/",
            "http://[::1]:80",
            "urn:a[b]",
        ],
        &[
            "/a",
            "//a",
            "http://a/b c",
            "http://a/[b]",
            "http://a/%zz",
            "1a:b",
            "a:b#c#d",
        ],
    );
    assert_format_verdicts(DRAFT_6, "uri", &["//example.com"], &["/a"]);
    assert_format_verdicts(DRAFT_4, "uri", &["/a", "a", ""], &["a b"]);
    assert_format_verdicts(
        DRAFT_7,
        "uri-template",
        &["/a b/{+c,d*}"],
        &["{a", "a}", "{}", "{a b}", "{a:b}"],
    );
    assert_format_verdicts(
        DRAFT_7,
        "json-pointer",
        &["", "/a~0/~1"],
        &["a", "/~2", "#/a"],
    );
    assert_format_verdicts(
        DRAFT_7,
        "relative-json-pointer",
        &["0", "10#", "1/a"],
        &["", "01", "/a", "1a"],
    );
    assert_format_verdicts(DRAFT_7, "regex", &["(?i)\\p{Alnum}++(?<!a)"], &["(a", "[a"]);
}

#[test]
fn format_that_the_draft_does_not_define_is_ignored() {
    let cases: [(_, &[_]); 3] = [
        (
            DRAFT_4,
            &[
                "date",
                "time",
                "uri-reference",
                "json-pointer",
                "uri-template",
            ],
        ),
        (DRAFT_6, &["date", "time", "regex", "relative-json-pointer"]),
        (
            DRAFT_7,
            &[
                "uuid",
                "duration",
                "iri",
                "iri-reference",
                "idn-email",
                "idn-hostname",
            ],
        ),
    ];
    for (draft, formats) in cases {
        for format in formats {
            assert_format_verdicts(draft, format, &["( {"], &[]);
        }
    }
}
