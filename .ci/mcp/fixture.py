"""A server with the tools, prompts and resources that the conformance suite calls by name.

It serves stdio, or HTTP on loopback with `--http`.
"""

import asyncio
import socket
import sys
import warnings

import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)
from pydantic import TypeAdapter

warnings.simplefilter("ignore")  # Sampling, roots and logging are deprecated, and still tested.

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAAB9AAACABAAZGF0YQIAAAA="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
BUS = InMemorySubscriptionBus()


def text(value):
    return {"type": "text", "text": value}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def form(**fields):
    schema = {"type": "object", "properties": fields}
    return {"method": "elicitation/create", "params": {"message": "Fill this in", "requestedSchema": schema}}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


STRING = {"type": "string"}
CHOICE = {"type": "string", "enum": ["a", "b"]}
NAME = form(name=STRING)
ROOTS = {"method": "roots/list", "params": {}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Say hello")}], "maxTokens": 100},
}

CONTENT = {
    "test_simple_text": [text("This is a simple text response for testing.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": WAV, "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Multiple content types test:"), IMAGE, embedded("test://mixed")],
}

# For each tool that asks the client something, its rounds of questions.
ASKS = {
    "test_sampling": [{"sample": SAMPLE}],
    "test_elicitation": [{"user": form(username=STRING, email=STRING)}],
    "test_streaming_elicitation": [{"user": NAME}],
    "test_elicitation_sep1034_defaults": [
        {
            "user": form(
                name={**STRING, "default": "John Doe"},
                age={"type": "integer", "default": 30},
                score={"type": "number", "default": 95.5},
                status={**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
                verified={"type": "boolean", "default": True},
            )
        }
    ],
    "test_elicitation_sep1330_enums": [
        {
            "user": form(
                untitledSingle=CHOICE,
                titledSingle={**STRING, "oneOf": titled("a", "b")},
                legacyEnum={**CHOICE, "enumNames": ["A", "B"]},
                untitledMulti={"type": "array", "items": CHOICE},
                titledMulti={"type": "array", "items": {"anyOf": titled("a", "b")}},
            )
        }
    ],
    "test_input_required_result_elicitation": [{"user_name": NAME}],
    "test_input_required_result_sampling": [{"capital_question": SAMPLE}],
    "test_input_required_result_capabilities": [{"sample": SAMPLE}],
    "test_input_required_result_list_roots": [{"client_roots": ROOTS}],
    "test_input_required_result_request_state": [{"confirm": form(ok={"type": "boolean"})}],
    "test_input_required_result_tampered_state": [{"confirm": form(ok={"type": "boolean"})}],
    "test_input_required_result_multiple_inputs": [{"user_name": NAME, "greeting": SAMPLE, "client_roots": ROOTS}],
    "test_input_required_result_multi_round": [{"step1": NAME}, {"step2": form(color=STRING)}],
}

SCHEMAS = {
    "test_custom_headers": {"type": "object", "properties": {"region": {**STRING, "x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}},
        "properties": {"name": STRING, "address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["name"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}

OTHERS = """test_error_handling test_tool_with_logging test_logging_tool test_tool_with_progress
    test_missing_capability test_trigger_tool_change test_trigger_prompt_change""".split()
TOOLS = [*CONTENT, *ASKS, *SCHEMAS, *OTHERS]

PROMPTS = {
    "test_simple_prompt": lambda _: [text("This is a simple prompt for testing.")],
    "test_prompt_with_arguments": lambda given: [text("arg1='{arg1}', arg2='{arg2}'".format(**given))],
    "test_prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"]), text("Read it.")],
    "test_prompt_with_image": lambda _: [IMAGE, text("Look at it.")],
    "test_input_required_result_prompt": lambda _: [text("With your context.")],
}

RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "This is the static text resource."},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}
added = []


async def ask(context, params, rounds):
    """The result that asks for the next round, or None once all are answered."""
    if context.protocol_version < "2026-07-28":
        for question in (question for questions in rounds for question in questions.values()):
            request = TypeAdapter(types.ServerRequest).validate_python(question)
            answer = types.ElicitResult if "elicit" in question["method"] else types.CreateMessageResult
            await context.session.send_request(request, answer)
        return None
    states = [f"round-{number}" for number in range(len(rounds))]
    if params.request_state not in [None, *states]:
        raise MCPError(-32602, "the requestState was changed")
    number = states.index(params.request_state or states[0])
    number += rounds[number].keys() <= (params.input_responses or {}).keys()
    if number == len(rounds):
        return None
    asked = {"inputRequests": rounds[number], "requestState": states[number]}
    return types.InputRequiredResult.model_validate(asked)


async def call_tool(context, params):
    name = params.name
    if name in ASKS and (asked := await ask(context, params, ASKS[name])):
        return asked
    if name == "test_missing_capability":
        raise MCPError(-32021, "it needs sampling", {"requiredCapabilities": {"sampling": {}}})
    if name.startswith("test_trigger"):
        added.append(f"added_{len(added)}")
        await BUS.publish(ToolsListChanged() if "tool" in name else PromptsListChanged())
    for step in (0, 50, 100) if "logging" in name or "progress" in name else ():
        if "logging" in name:
            await context.session.send_log_message("info", f"at {step}", related_request_id=context.request_id)
        await context.session.report_progress(step, 100)
        await asyncio.sleep(0.05)
    result = {"content": CONTENT.get(name, [text("state-ok")]), "isError": name == "test_error_handling"}
    return types.CallToolResult.model_validate(result)


async def get_prompt(context, params):
    if "input_required" in params.name and (asked := await ask(context, params, [{"user_context": NAME}])):
        return asked
    messages = [{"role": "user", "content": block} for block in PROMPTS[params.name](params.arguments)]
    return types.GetPromptResult.model_validate({"messages": messages})


async def read_resource(_, params):
    uri = str(params.uri)
    if uri not in RESOURCES and not uri.startswith("test://template/"):
        raise MCPError(-32602, "Resource not found", {"uri": uri})
    content = RESOURCES.get(uri, {"mimeType": "text/plain", "text": f"Data for {uri}"})
    return types.ReadResourceResult.model_validate({"contents": [{"uri": uri, **content}]})


def answers(kind, make=dict):
    async def handler(*_):
        return kind.model_validate(make())

    return handler


def described(name, **fields):
    return {"name": name, "description": f"The suite's {name}.", **fields}


server = Server(
    "conformance-fixture",
    version="1",
    on_call_tool=call_tool,
    on_get_prompt=get_prompt,
    on_read_resource=read_resource,
    on_list_tools=answers(
        types.ListToolsResult,
        lambda: {"tools": [described(it, inputSchema=SCHEMAS.get(it, {"type": "object"})) for it in TOOLS + added]},
    ),
    on_list_prompts=answers(types.ListPromptsResult, lambda: {"prompts": [described(it) for it in PROMPTS]}),
    on_list_resources=answers(
        types.ListResourcesResult, lambda: {"resources": [described(it, uri=it) for it in RESOURCES]}
    ),
    on_list_resource_templates=answers(
        types.ListResourceTemplatesResult,
        lambda: {"resourceTemplates": [described("data", uriTemplate="test://template/{id}/data")]},
    ),
    on_completion=answers(types.CompleteResult, lambda: {"completion": {"values": ["paris"]}}),
    on_set_logging_level=answers(types.EmptyResult),
    on_subscribe_resource=answers(types.EmptyResult),
    on_unsubscribe_resource=answers(types.EmptyResult),
    on_subscriptions_listen=ListenHandler(BUS),
)


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options(NotificationOptions(True, True, True)))


if __name__ == "__main__" and "--http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="error", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
elif __name__ == "__main__":
    asyncio.run(serve_stdio())
