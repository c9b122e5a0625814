use std::{io::ErrorKind, net::TcpListener};

use serde_json::json;
use tower_schema::Schema;

#[test]
fn references_to_other_documents_are_never_fetched() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    for url in [
        format!("http://{}/schema.json", server.local_addr().unwrap()),
        format!("file://{}", file.path().display()),
    ] {
        for keyword in ["$ref", "$schema"] {
            let error = Schema::new(json!({ keyword: url })).unwrap_err();
            assert!(error.to_string().contains(&url), "{error}");
        }
    }
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_broken_schema_says_where() {
    let error = Schema::new(json!({ "properties": { "n": { "type": "int" } } })).unwrap_err();
    assert!(error.to_string().contains("/properties/n/type"), "{error}");
}

#[test]
fn the_draft_is_2020_12_unless_another_is_named() {
    let mut schema = json!({ "prefixItems": [{ "type": "string" }] });
    let check =
        |schema: &serde_json::Value| Schema::new(schema.clone()).unwrap().check(&json!([1]));
    assert!(check(&schema).is_err());
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    assert!(check(&schema).is_ok());
}

#[test]
fn a_type_is_read_and_written_under_different_schemas() {
    #[derive(schemars::JsonSchema, serde::Serialize)]
    struct Page {
        #[serde(default)]
        number: u32,
    }
    assert!(Schema::of::<Page>().unwrap().check(&json!({})).is_ok());
    assert!(
        Schema::of_serialized::<Page>()
            .unwrap()
            .check(&json!({}))
            .is_err()
    );
}
