use serde_json::json;
use tower_schema::{Limits, Schema, numbers};

fn passes(literal: &str) -> bool {
    Limits::new().parse(literal).is_ok()
}

#[test]
fn a_number_passes_only_if_it_arrives_as_written() {
    for kept in [
        "6.02e23",
        "7.0",
        "0.1",
        "-0",
        "0e-999",
        "0.10000000000000001",
        "0.5000000000000000000000",
        "9.9999999999999992e+22",
        "4.9406564584124654e-324",
        "100000000000000000000",
    ] {
        assert!(passes(kept), "{kept}");
    }
    for changed in [
        "98765432109876543210",
        "98765432109876543210.0",
        // It is printed with these digits, but the float is another integer.
        "98765432109876540000",
        "0.30000000000000001",
        "1.000000000000000001",
        "1e-999",
        "3e-324",
    ] {
        assert!(!passes(changed), "{changed}");
    }
}

#[test]
fn any_float_passes_however_it_is_printed() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        for float in [f64::from_bits(rng.u64(..)), rng.f64() * 1e6] {
            let rounded = (0..17).map(|decimals| format!("{float:.decimals$e}"));
            for text in rounded.chain([format!("{float:?}"), json!(float).to_string()]) {
                let is_finite = text.parse().is_ok_and(f64::is_finite);
                assert!(!is_finite || passes(&text), "{text}");
            }
        }
    }
}

#[test]
fn a_refusal_names_the_place_and_a_way_out() {
    let text = r#"{"a":[1,{}],"legs":["x,y",[2,3],{"n":1,"i\u0064":98765432109876543210}]}"#;
    let of_text = Limits::new().parse(text).unwrap_err();
    let of_value = numbers::check_parsed(&serde_json::from_str(text).unwrap()).unwrap_err();
    for refusal in [of_text, of_value] {
        assert_eq!(refusal.faults()[0].path, "legs[2].id");
        assert!(refusal.to_string().contains("as a string"), "{refusal}");
    }
}

#[test]
fn a_parsed_float_is_doubted_from_where_integers_become_floats() {
    assert!(numbers::check_parsed(&json!([u64::MAX, i64::MIN, 9.2e18, 0.1])).is_ok());
    let just_past = serde_json::from_str("-9223372036854775809").unwrap();
    assert!(numbers::check_parsed(&just_past).is_err());
}

#[test]
fn coercion_rounds_nothing() {
    let schema = Schema::new(json!({ "type": ["number", "array"] })).unwrap();
    for text in ["98765432109876543210", "[0.12345678901234567890]"] {
        assert!(schema.coerce(&json!(text)).is_err(), "{text}");
    }
}
