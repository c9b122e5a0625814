use serde_json::json;
use tower_harness::format::{Codec, Format, definitions};

use super::{FORMATS, answer, body, codec, tool};

#[test]
fn each_provider_gets_its_own_shape() {
    let (name, description, schema) = ("find", "Finds things.", tool("find").parameters);
    let shapes = [
        json!([{"type": "function", "function": {"name": name, "description": description, "parameters": schema}}]),
        json!([{"type": "function", "name": name, "description": description, "parameters": schema, "strict": false}]),
        json!([{"name": name, "description": description, "input_schema": schema}]),
        json!([{"functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]}]),
    ];
    for (format, shape) in FORMATS.into_iter().zip(shapes) {
        assert_eq!(codec(format).tools(), &shape);
        assert_eq!(definitions(&shape).unwrap(), [tool("find")]);
        assert_eq!(Codec::new(format, &[]).unwrap().tools(), &json!([]));
    }
}

#[test]
fn an_mcp_list_is_read_bare_or_wrapped() {
    let result = json!({"type": "object", "required": ["hits"]});
    let list = json!([{
        "name": "find",
        "description": "Finds things.",
        "inputSchema": tool("find").parameters,
        "outputSchema": result,
    }]);
    let response = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": list}});
    let mut expected = [tool("find").with_result(result)];
    expected[0].is_foreign = true;
    for shape in [&list, &response["result"], &response] {
        assert_eq!(definitions(shape).unwrap(), expected);
    }
}

#[test]
fn a_providers_own_tool_is_left_out_and_parameters_are_optional() {
    let list = json!([{"type": "web_search"}, {"type": "function", "function": {"name": "now"}}]);
    let [now] = &definitions(&list).unwrap()[..] else {
        panic!("not one tool")
    };
    assert_eq!(
        (&*now.name, &now.parameters),
        ("now", &json!({"type": "object"}))
    );
}

#[test]
fn geminis_openapi_parameters_become_json_schema() {
    let list = json!([{"function_declarations": [{"name": "find", "parameters": {
        "type": "OBJECT",
        "properties": {
            "type": {"type": "STRING", "enum": ["A"], "nullable": true},
            "tags": {"type": "ARRAY", "minItems": "1", "items": {"type": "INTEGER"}},
        },
    }}]}]);
    let expected = json!({"type": "object", "properties": {
        "type": {"type": ["string", "null"], "enum": ["A", null]},
        "tags": {"type": "array", "minItems": 1, "items": {"type": "integer"}},
    }});
    assert_eq!(definitions(&list).unwrap()[0].parameters, expected);
}

#[test]
fn a_bad_list_is_an_error_that_says_where() {
    for (list, error) in [
        (json!({"name": "find"}), "the value must be a list of tools"),
        (json!([{"name": "a"}, 7]), "/1 must be an object"),
        (
            json!([{"type": "function", "function": {}}]),
            "/0/function/name is missing; it must be a string",
        ),
        (
            json!({"tools": [{"name": "a", "inputSchema": "{}"}]}),
            "/tools/0/inputSchema must be an object",
        ),
    ] {
        assert_eq!(definitions(&list).unwrap_err().to_string(), error);
    }
}

#[test]
fn a_forbidden_name_gets_a_stand_in_and_its_calls_find_the_tool() {
    let tools = [tool("shop.find"), tool("shop_find"), tool("shop/find")];
    let codec = Codec::new(Format::Anthropic, &tools).unwrap();
    let alias = codec.wire_name("shop.find");
    assert!(alias.starts_with("shop_find_"), "{alias}");
    assert_eq!(codec.tools()[0]["name"], alias);
    assert_eq!(codec.wire_name("shop_find"), "shop_find");

    let reply = codec.read_reply(&body(Format::Anthropic, &[(json!("a"), alias, json!({}))]));
    assert_eq!(reply.unwrap().calls()[0].name(), "shop.find");

    let alone = Codec::new(Format::Anthropic, &tools[..1]).unwrap();
    assert_eq!(alone.wire_name("shop.find"), alias);
}

#[test]
fn gemini_takes_dots_but_no_leading_digit_and_results_use_its_name() {
    let codec = Codec::new(Format::Gemini, &[tool("shop.find"), tool("3d")]).unwrap();
    assert_eq!(codec.wire_name("shop.find"), "shop.find");
    let alias = codec.wire_name("3d");
    assert!(alias.starts_with("_3d_"), "{alias}");

    let reply = codec.read_reply(&body(Format::Gemini, &[(json!(null), alias, json!({}))]));
    let written = codec.write_results(&[answer(&reply.unwrap().calls()[0], json!(1))]);
    assert_eq!(written[0]["parts"][0]["functionResponse"]["name"], alias);
}

#[test]
fn a_tool_cannot_take_the_stand_in_of_another() {
    let dotted = Codec::new(Format::Responses, &[tool("a.b")]).unwrap();
    let both = [tool("a.b"), tool(dotted.wire_name("a.b"))];
    let error = Codec::new(Format::Responses, &both).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("has the name of an earlier tool"),
        "{error}"
    );
}
