use std::collections::{HashMap, HashSet};

use serde::{Serialize, Serializer, ser::SerializeStruct};
use serde_json::{Value, json, value::RawValue};
use tower_classify::{Code, Failure, Fingerprint, Fingerprinter, Unordered};

fn of(value: impl Serialize) -> Fingerprint {
    Fingerprint::of(&value).unwrap()
}

struct ByteString(&'static [u8]);

impl Serialize for ByteString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// Each hash was computed apart from this crate, from the documented encoding.
#[test]
fn stored_fingerprints_never_change() {
    assert_eq!(
        of(json!({ "ab": "é", "a": [null, true, false, 0, -1, 300, 1.5] })).to_string(),
        "79bd754bf6b611612d24e78311fc6acb425c836ff23521986d26d1a8028239dd",
    );
    assert_eq!(
        of(Unordered([2, 1])).to_string(),
        "00c4daaee41594fcb0aa2149d49249268687c78119e628e819b9691496e50bf5",
    );
    let mut parts = Fingerprinter::new();
    parts
        .add(&ByteString(&[0, 255]))
        .unwrap()
        .add(&u64::MAX)
        .unwrap();
    assert_eq!(
        parts.finish().to_string(),
        "5cabeab9288a73bc426344fe27a0ce969991b33bf7fe6e603db0b6b404298c87",
    );
    assert_eq!(parts.finish().to_u64(), 0x5cabeab9288a73bc);
    assert_eq!(parts.finish().to_u128(), 0x5cabeab9288a73bc426344fe27a0ce96);
}

#[test]
fn a_number_counts_by_its_value() {
    assert_eq!(of(1), of(1.0));
    assert_eq!(of(0), of(-0.0));
    assert_eq!(of(-7i8), of(-7.0f32));
    assert_eq!(of(1u128 << 100), of(2f64.powi(100)));
    assert_eq!(of(f64::NAN), of(-f64::NAN));
    assert_ne!(of(9_007_199_254_740_993u64), of(9_007_199_254_740_992u64));
    assert_ne!(of(u64::MAX), of(u64::MAX as f64));
    assert_ne!(of(u128::MAX), of(u128::MAX as f64));
    assert_ne!(of(1), of("1"));
}

#[test]
fn order_and_boundaries_count() {
    assert_ne!(of([1, 2]), of([2, 1]));
    assert_ne!(of(("ab", "c")), of(("a", "bc")));
    assert_ne!(of(json!([[1], 2])), of(json!([[1, 2]])));
    let parts = |a, b| {
        Fingerprinter::new()
            .add(a)
            .unwrap()
            .add(b)
            .unwrap()
            .finish()
    };
    assert_ne!(parts("ab", "c"), parts("a", "bc"));
}

#[test]
fn a_rust_value_has_the_fingerprint_of_its_json() {
    #[derive(Serialize)]
    enum Payment {
        Cash,
        Card(u32),
        Split(u8, char),
        Bank { iban: String, bic: Option<String> },
    }
    #[derive(Serialize)]
    struct Order {
        payments: Vec<Payment>,
        #[serde(flatten)]
        extra: HashMap<String, (i16, ())>,
        id: u64,
    }
    let bank = Payment::Bank {
        iban: "x".into(),
        bic: None,
    };
    let order = Order {
        payments: vec![
            Payment::Cash,
            Payment::Card(4),
            Payment::Split(1, 'é'),
            bank,
        ],
        extra: (0..20).map(|n| (format!("k{n}"), (-n, ()))).collect(),
        id: u64::MAX,
    };
    assert_eq!(of(&order), of(serde_json::to_value(&order).unwrap()));
}

#[test]
fn json_kept_as_text_counts_by_its_meaning() {
    /// A number as serde_json serializes it under its `arbitrary_precision` feature.
    struct Precise(&'static str);
    impl Serialize for Precise {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut number = serializer.serialize_struct("$serde_json::private::Number", 1)?;
            number.serialize_field("$serde_json::private::Number", self.0)?;
            number.end()
        }
    }
    assert_eq!(of([Precise("1.0"), Precise("-2.5")]), of([1.0, -2.5]));
    assert_eq!(of(Precise("18446744073709551615")), of(u64::MAX));

    let raw = RawValue::from_string(r#"{ "b": 1.0, "a": "\u0078" }"#.into()).unwrap();
    assert_eq!(of(raw), of(json!({ "a": "x", "b": 1 })));
}

#[test]
fn equal_sets_agree_when_marked_unordered() {
    let set = || (0..100).map(|n| vec![n, n + 1]).collect::<HashSet<_>>();
    assert_eq!(of(Unordered(set())), of(Unordered(Some(set()))));
    assert_ne!(
        of(Unordered([[1, 2]])),
        of(Unordered([[2, 1]])),
        "only the outer order is free"
    );
    assert_eq!(serde_json::to_string(&Unordered([2, 1])).unwrap(), "[2,1]");
}

#[test]
fn a_value_nested_too_deeply_is_refused_and_harms_no_later_one() {
    let before = of(json!({ "a": 1 }));
    let deep = (0..300).fold(json!(0), |inner, _| Value::Array(vec![inner]));
    let error = Fingerprint::of(&json!({ "a": 1, "b": deep })).unwrap_err();
    assert!(error.to_string().contains("256 levels"));
    assert_eq!(Failure::from(error).code(), Code::InvalidArguments);
    assert_eq!(of(json!({ "a": 1 })), before);
}

#[test]
fn a_null_part_is_reported() {
    let mut parts = Fingerprinter::new();
    assert!(parts.add(&None::<u8>).unwrap().last_was_null());
    assert!(!parts.add("n").unwrap().last_was_null());
}

#[test]
fn the_text_form_reads_back() {
    let fingerprint = of("x");
    let text = serde_json::to_string(&fingerprint).unwrap();
    assert_eq!(
        serde_json::from_str::<Fingerprint>(&text).unwrap(),
        fingerprint
    );
    assert!("abc".parse::<Fingerprint>().is_err());
}

/// Serializes a value with every object's keys in a random order.
struct Shuffled<'a>(&'a Value, u64);

impl Serialize for Shuffled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut rng = fastrand::Rng::with_seed(self.1);
        match self.0 {
            Value::Array(items) => {
                serializer.collect_seq(items.iter().map(|item| Shuffled(item, rng.u64(..))))
            }
            Value::Object(map) => {
                let mut entries: Vec<_> = map
                    .iter()
                    .map(|(key, value)| (key, Shuffled(value, rng.u64(..))))
                    .collect();
                rng.shuffle(&mut entries);
                serializer.collect_map(entries)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

fn random_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
    // The encoding's own tags are the likeliest characters to confuse it.
    let text = |rng: &mut fastrand::Rng| -> String {
        (0..rng.u8(..3))
            .map(|_| rng.choice(['s', 'n', ']', '}', 'ÿ']).unwrap())
            .collect()
    };
    match rng.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(-130..130).into(),
        3 => text(rng).into(),
        4 => (0..rng.u8(..4))
            .map(|_| random_value(rng, depth - 1))
            .collect(),
        _ => (0..rng.u8(..5))
            .map(|_| (text(rng), random_value(rng, depth - 1)))
            .collect(),
    }
}

#[test]
fn values_share_a_fingerprint_exactly_when_they_are_equal() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut seen = HashMap::new();
    for _ in 0..3000 {
        let value = random_value(&mut rng, 3);
        assert_eq!(of(Shuffled(&value, rng.u64(..))), of(&value));
        assert_eq!(
            *seen.entry(of(&value)).or_insert_with(|| value.clone()),
            value
        );
    }
}
