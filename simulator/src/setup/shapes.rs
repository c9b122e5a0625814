//! The ways to name an item. These tables, and no rule, say which spellings mean the same thing.

/// One type of the `item` argument, as JSON text.
pub(crate) struct Shape {
    pub(crate) schema: &'static str,
    /// Three different items. Each has forms that are alike, and each form has texts that are the same.
    pub(crate) items: [&'static [&'static [&'static str]]; ITEMS],
}

pub(crate) const ITEMS: usize = 3;

/// Shapes whose forms differ as text, so that `exact` tells them apart.
pub(crate) const TEXTS: &[Shape] = &[
    Shape {
        schema: r#"{"type":["string","integer"]}"#,
        items: [
            &[&["7", "7.0"], &[r#""7""#], &[r##""#7""##]],
            &[&["-7"], &[r#""-7""#]],
            &[&["8"], &[r##""#8""##]],
        ],
    },
    Shape {
        schema: r#"{"type":"string"}"#,
        items: [
            &[
                &[r#""Zo\u00eb""#],
                &[r#""Zoe\u0308""#],
                &[r#"" zo\u00eb ""#],
            ],
            &[&[r#""Ann Lee""#], &[r#""ANN LEE""#]],
            &[&[r#""Annlee""#]],
        ],
    },
    Shape {
        schema: r#"{"type":"string","format":"email"}"#,
        items: [
            &[&[r#""sam@example.com""#], &[r#""Sam@Example.com""#]],
            &[&[r#""sam@example.org""#]],
            &[&[r#""pam@example.com""#]],
        ],
    },
];

pub(crate) const OTHERS: &[Shape] = &[
    Shape {
        schema: r#"{"type":"integer"}"#,
        items: [&[&["7", "7.0"]], &[&["-7"]], &[&["8", "8.0"]]],
    },
    // One float stands for all three.
    Shape {
        schema: r#"{"type":"integer"}"#,
        items: [
            &[&["18446744073709551612"]],
            &[&["18446744073709551613"]],
            &[&["18446744073709551614"]],
        ],
    },
    Shape {
        schema: r#"{"type":"string","format":"date-time"}"#,
        items: [
            &[
                &[r#""2030-01-02T10:00:00Z""#],
                &[r#""2030-01-02T11:00:00+01:00""#],
                &[r#""2030-01-02T10:00:00.000Z""#],
            ],
            &[&[r#""2030-01-02T10:00:00+01:00""#]],
            &[&[r#""2030-01-02T10:00:01Z""#]],
        ],
    },
    Shape {
        schema: r#"{"type":"array","uniqueItems":true}"#,
        items: [
            &[&["[1,2]", "[1.0,2]"], &["[2,1]"]],
            &[&["[1,3]"], &["[3,1]"]],
            &[&["[1]"]],
        ],
    },
    Shape {
        schema: r#"{"type":"array"}"#,
        items: [&[&["[1,2]", "[1,2.0]"]], &[&["[2,1]"]], &[&["[1,2,2]"]]],
    },
    Shape {
        schema: r#"{"type":"object","additionalProperties":{"type":"integer"}}"#,
        items: [
            &[&[r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#]],
            &[&[r#"{"a":1,"c":2}"#]],
            &[&[r#"{"a":1}"#]],
        ],
    },
    Shape {
        schema: r#"{"type":"object","properties":{"id":{},"kind":{"default":"plain"}}}"#,
        items: [
            &[
                &[r#"{"id":7}"#, r#"{"kind":"plain","id":7}"#],
                &[r#"{"id":7,"colour":"red"}"#],
            ],
            &[&[r#"{"id":7,"kind":"rush"}"#]],
            &[&[r#"{"id":8}"#, r#"{"id":8,"kind":"plain"}"#]],
        ],
    },
];

/// These must reach the tool digit for digit, or be refused.
pub(crate) const HUGE: Shape = Shape {
    schema: r#"{"type":"number"}"#,
    items: [
        &[&["98765432109876543210"]],
        &[&["98765432109876543211"]],
        &[&["98765432109876543212"]],
    ],
};

/// Arguments that make a call alike to one without them: each one's name, and its equal values.
pub(crate) const EXTRAS: &[(&str, &[&str])] = &[
    ("options", &["{}", r#"{"seat":"any"}"#]),
    ("phone", &["null"]),
    ("email", &["null"]),
    ("unnamed", &["true"]),
];
