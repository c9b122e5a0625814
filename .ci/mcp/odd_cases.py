"""Makes odd tools from a seed: each a definition, arguments that it takes, and the text of its answer."""

import json
import random

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
DRAFTS = [
    "http://json-schema.org/draft-04/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft-07/schema",
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
    "https://spec.openapis.org/oas/3.1/dialect/base",
]

# Each schema with a value that its author means it to take.
LEAVES = [
    ({**STRING, "format": "date-time"}, "2026-03-04T05:06:07.123456"),
    ({**STRING, "format": "date-time"}, "2026-03-04 05:06:07+0100"),
    ({**STRING, "format": "uri"}, "https://example.com/Köln a"),
    ({**STRING, "format": "uuid"}, "123e4567e89b12d3a456426614174000"),
    ({**STRING, "format": "binary", "contentEncoding": "base64", "contentMediaType": "application/json"}, "a"),
    ({**STRING, "pattern": r"^[\w-.]+$"}, "a-b.c"),
    ({**STRING, "pattern": r"^\w+$"}, "Jörg"),
    ({**STRING, "pattern": r"^(?P<word>[a-z]+)\Z"}, "abc"),
    ({**STRING, "pattern": r"^(?!-)[a-z\-\_]+(?<!-)$"}, "a_b"),
    ({**STRING, "maxLength": 1}, "😀"),
    ({**STRING, "nullable": True}, None),
    ({**STRING, "enum": ["a", "a"], "default": None, "description": None}, "a"),
    ({**STRING, "required": True}, "a"),
    ({**STRING, "examples": "a", "x-order": 1, "deprecated": "soon"}, "line\u2028\0\ufeff"),
    ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5),
    ({"type": "number", "multipleOf": 0.01}, 19.99),
    ({"type": "number", "maximum": 1.7976931348623157e308}, 6.02e23),
    ({**INTEGER, "format": "int32", "minimum": -(2**63), "maximum": 2**64}, 2**53 - 1),
    ({**INTEGER, "default": "none"}, 7.0),
    ({"type": "int"}, 7),
    ({"type": ["string", "null"], "minLength": 1.0}, None),
    ({"const": None}, None),
    ({"$ref": "#/components/schemas/Missing"}, {"a": 1}),
    ({"oneOf": [{**STRING, "format": "date"}, {**STRING, "format": "email"}]}, "2026-03-04"),
    ({"not": {**STRING, "format": "email"}}, "a"),
    ({"type": "object", "properties": []}, {}),
    ({"type": "array"}, json.loads("[" * 40 + "]" * 40)),
    ({}, {"": None, "__proto__x": [], "$ref": "#"}),
    (True, "anything"),
]


def part(rng, definitions, depth):
    if depth == 0:
        return rng.choice(LEAVES)
    schema, value = part(rng, definitions, depth - 1)
    name = f"part {len(definitions)}"
    definitions[name] = schema
    return rng.choice(
        [
            ({"$ref": "#/definitions/" + name.replace(" ", "%20"), "title": "Part"}, value),
            ({"anyOf": [schema, {"type": "null"}], "default": None}, value),
            ({"allOf": [schema], "nullable": True}, value),
            ({"type": "array", "items": schema, "uniqueItems": True}, [value]),
            ({"type": "array", "items": [schema, INTEGER], "additionalItems": False}, [value, 1]),
            ({"type": "array", "prefixItems": [schema]}, [value, 1]),
            ({"type": "object", "additionalProperties": schema}, {"a/b~c": value}),
            ({"type": "object", "properties": {"type": schema, "next": {"$ref": "#"}}}, {"type": value}),
        ]
    )


def whole(rng):
    definitions = {}
    schema, value = part(rng, definitions, rng.randrange(3))
    root = {"type": "object", "properties": {"it": schema}, "required": ["it"], "definitions": definitions}
    odd = [{"$schema": rng.choice(DRAFTS)}, {"additionalProperties": False}, {"required": []}, {"required": None}]
    return {**root, **rng.choices([{}, *odd], [4, 4, 2, 1, 0.3])[0]}, {"it": value}


def block(**more):
    return {"type": "text", "text": "done", **more}


TOOL_FIELDS = [
    {},
    {"description": None, "annotations": None, "title": None},
    {"annotations": {"title": None, "readOnlyHint": None, "costHint": 3}},
    {"annotations": {"readOnlyHint": "false"}},
    {"icons": [{"src": "data:,", "sizes": ["any"]}], "execution": {"taskSupport": "forbidden"}},
    {"description": "cut \ud83d"},
    {"inputSchema": {"type": "object", "properties": None}},
    {"inputSchema": {}},
    {"inputSchema": None},
]
RESULT_FIELDS = [
    {},
    {"isError": None, "_meta": None},
    {"isError": False, "resultType": "complete", "took": 3},
    {"content": []},
    {"content": [block(annotations=None, _meta=None)]},
    {"content": [block(annotations={"audience": [], "priority": 1, "lastModified": "2026-03-04T05:06:07Z"})]},
    {"content": [block(text="cut \ud83d")]},
    {"content": [block(text="")], "_meta": {"a/b": None}},
    {"content": [block(), {"type": "resource_link", "uri": "a b", "name": "", "size": 12.0}]},
    {"content": [block(), {"type": "resource", "resource": {"uri": "a:b", "blob": "", "mimeType": None}}]},
    {"content": [block(), {"type": "resource", "resource": {"uri": "a:b", "blob": "", "text": None}}]},
    {"action": "accept", "resources": [], "tools": []},
]
ENVELOPES = [
    '{"jsonrpc":"2.0","id":ID,"result":RESULT}',
    '{ "result" : RESULT , "id" : ID , "jsonrpc" : "2.0" }\r',
    '{"jsonrpc":"2.0","id":ID,"result":RESULT,"error":null}',
    '{"jsonrpc":"2.0","id":"ID","result":RESULT}',
    'ready\n{"level":30,"id":ID}\n{"jsonrpc":"2.0","id":ID,"result":RESULT}',
]


def case(rng, name):
    schema, arguments = whole(rng)
    tool = {"name": name, "inputSchema": schema, **rng.choices(TOOL_FIELDS, [40] + [1] * 8)[0]}
    result = {"content": [block()], **rng.choices(RESULT_FIELDS, [6] + [1] * 11)[0]}
    if rng.random() < 0.5:
        tool["outputSchema"], result["structuredContent"] = whole(rng)
    else:
        result = rng.choices([result, {**result, "structuredContent": None}, {}, {"_meta": {"a/b": 1}}], [10, 2, 1, 1])[
            0
        ]
    answer = rng.choices(ENVELOPES, [16, 2, 1, 1, 2])[0].replace("RESULT", json.dumps(result))
    # As text, since the scripts that pass it on would respell it.
    return {"name": name, "tool": json.dumps(tool), "arguments": arguments, "answer": answer}


def cases(seed, count):
    rng = random.Random(seed)
    return [case(rng, f"tool_{number}") for number in range(count)]
