//! Whether Go can decode a single value of a manifest.
//!
//! MCM's CRDs leave much unchecked, and the controller lists a namespace's objects in one piece. So one value that it
//! cannot decode stops it for every pool there.

use std::sync::LazyLock;

use k8s_openapi::jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

use crate::model::values::bound::parse_replicas;
use crate::model::values::duration;
use crate::model::values::names::is_label_value;
use crate::model::values::text::check_storable;

/// The start of the year 0, in seconds since 1970. Go cannot read back an earlier time once it has written it.
const EARLIEST_SECOND: i64 = -62_167_219_200;

/// What is wrong with the value as one of this type, worded to follow the field's name.
pub fn complaint(type_name: &str, value: &Value) -> Option<String> {
    let is_text_that = |is_valid: fn(&str) -> bool| value.as_str().is_some_and(is_valid);
    let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let (fits, expected) = match type_name {
        "any" => return None,
        "string" | "label" | "duration" if !value.is_string() => {
            return Some(format!("must be a string, not {value}; put it in quotes"));
        }
        "string" => return value.as_str().map(check_storable)?.err().map(|cause| format!("cannot be stored: {cause}")),
        "label" => return (!is_text_that(is_label_value)).then(|| "is not a valid label value".to_owned()),
        "replicas" => return parse_replicas(&value.to_string()).err().map(|cause| format!("is {value}: {cause}")),
        "duration" => (
            is_text_that(|text| duration::parse_as_go(text).is_some()),
            "a duration such as 90s or 1h30m, from 0 to 2562047h",
        ),
        "time" => (is_text_that(is_time), "a time such as 2026-01-31T12:00:00Z"),
        "quantity" => (value.is_number() || is_text_that(is_quantity), "a quantity such as 4, 500m or 16Gi"),
        "boolean" => (value.is_boolean(), "true or false"),
        "mapping" => (value.is_object(), "a mapping"),
        "int64" => (value.is_i64(), "a whole number that fits 64 bits"),
        "int-or-string" => (is_int32 || value.is_string(), "a whole number up to 2147483647, or a percentage"),
        "count" => (is_int32 && value.is_u64(), "a whole number from 0 up to 2147483647"),
        _ => unreachable!("the schema names the unknown type {type_name}"),
    };
    (!fits).then(|| format!("must be {expected}, not {value}"))
}

/// RFC 3339 as Go reads it: a capital T and Z, always a zone, and no leap second.
fn is_time(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let form = r"(?-u)^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d([.,]\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$";
        Regex::new(form).expect("the pattern is valid")
    });
    FORM.is_match(text) && text.parse::<Timestamp>().is_ok_and(|time| time.as_second() >= EARLIEST_SECOND)
}

/// The CRD's pattern also lets through a fractional exponent, which Go refuses, and a huge one, on which it hangs.
fn is_quantity(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let form = r"(?-u)^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,3})?$";
        Regex::new(form).expect("the pattern is valid")
    });
    FORM.is_match(text)
}
