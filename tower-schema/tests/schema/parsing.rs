use serde_json::{Value, json};
use tower_schema::{Limits, Schema};

fn parse(text: &str) -> Result<Value, String> {
    Limits::new().parse(text).map_err(|error| error.to_string())
}

#[test]
fn cut_off_text_is_never_closed_up() {
    let text = r#"{"ids":[1,2],"note":"a \"é\" \\","more":{"x":null}}"#;
    assert!(parse(text).is_ok());
    for (end, _) in text.char_indices().skip(1) {
        assert!(
            parse(&text[..end]).unwrap_err().contains("cut off"),
            "{end}"
        );
    }
}

#[test]
fn blank_text_is_an_empty_object_and_is_checked_as_one() {
    assert_eq!(parse(" \r\n"), Ok(json!({})));
    assert_eq!(parse("\u{feff}{}\r\n"), Ok(json!({})));
    let schema = Schema::new(json!({ "required": ["id"] })).unwrap();
    assert_eq!(
        schema.parse("").unwrap_err().to_string(),
        "`id` is required."
    );
}

#[test]
fn text_after_the_value_is_an_error() {
    assert!(parse("{}{}").unwrap_err().contains("column 3"));
}

#[test]
fn a_key_given_twice_is_named_however_it_is_spelled() {
    for text in [
        r#"{"a":1,"a":1}"#,
        r#"[{"x":{"a":1,"b":{"c":0},"\u0061" : 2}}]"#,
    ] {
        assert!(parse(text).unwrap_err().contains(r#""a" twice"#), "{text}");
    }
    assert!(parse(r#"{"a":{"a":"\":"},"b":[{"a":1},{"a":1}]}"#).is_ok());
}

#[test]
fn integers_are_exact_or_refused() {
    for kept in [
        "9007199254740993",
        "18446744073709551615",
        "-9223372036854775808",
    ] {
        assert_eq!(parse(kept).unwrap().to_string(), kept);
    }
    for fine in ["6.02214076000e23", r#""99999999999999999999""#] {
        assert!(parse(fine).is_ok(), "{fine}");
    }
    for rounded in [
        "18446744073709551616",
        "-9223372036854775809",
        "9007199254740993.0",
        "9.007199254740993e15",
        "0.12345678901234567890",
    ] {
        let error = parse(&format!("[{rounded}]")).unwrap_err();
        assert!(error.contains(rounded), "{error}");
    }
}

#[test]
fn any_text_is_refused_or_parsed_as_serde_json_does() {
    let pieces = [
        "{", "}", "[", "]", ",", ":", "\"", "\\", "\"a\":", "\"é\"", "1", "-", "e", ".", " ",
        "null",
    ];
    let (mut rng, mut parsed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..30_000 {
        let length = rng.usize(1..8);
        let text: String = (0..length)
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect();
        if !text.trim().is_empty() {
            let expected = serde_json::from_str::<Value>(&text).ok();
            parsed += u32::from(expected.is_some());
            assert_eq!(parse(&text).ok(), expected, "{text}");
        }
    }
    assert!(parsed > 500, "{parsed}");
}
