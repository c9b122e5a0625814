//! Tool calls and their results. A line with a field that is not named here is left to rmcp.

use rmcp::{
    RoleClient, RoleServer,
    model::{
        CallToolRequest, CallToolRequestMethod, CallToolRequestParams, CallToolResult,
        ClientRequest, ContentBlock, JsonRpcMessage, JsonRpcRequest, JsonRpcVersion2_0, MetaObject,
        RequestId, ResultType,
    },
    service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage},
};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub(in crate::mcp) trait Usual: ServiceRole {
    /// Reads the message that this side gets most, as rmcp would.
    fn read(line: &str) -> Option<RxJsonRpcMessage<Self>>;

    /// Writes any message, as rmcp would.
    fn write(message: TxJsonRpcMessage<Self>, line: &mut Vec<u8>) -> serde_json::Result<()> {
        serde_json::to_writer(line, &message)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Call {
    jsonrpc: JsonRpcVersion2_0,
    id: RequestId,
    method: CallToolRequestMethod,
    params: CallToolRequestParams,
}

impl Usual for RoleServer {
    fn read(line: &str) -> Option<RxJsonRpcMessage<Self>> {
        let Call { id, params, .. } = serde_json::from_str(line).ok()?;
        let mut request = CallToolRequest::new(params);
        if let Some(meta) = request.params.meta.take() {
            request.extensions.insert(meta);
        }
        Some(JsonRpcMessage::request(request.into(), id))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    id: RequestId,
    result: Fields,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    result_type: Option<ResultType>,
    content: Vec<ContentBlock>,
    #[serde(default, deserialize_with = "present")]
    structured_content: Option<Value>,
    is_error: Option<bool>,
    #[serde(rename = "_meta")]
    meta: Option<MetaObject>,
}

/// Keeps `null` apart from a missing field.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Usual for RoleClient {
    fn read(line: &str) -> Option<RxJsonRpcMessage<Self>> {
        let Answer {
            id, result: fields, ..
        } = serde_json::from_str(line).ok()?;
        let is_complete = fields
            .result_type
            .as_ref()
            .is_none_or(ResultType::is_complete);
        let mut result = CallToolResult::success(fields.content);
        result.result_type = fields.result_type;
        result.structured_content = fields.structured_content;
        result.is_error = fields.is_error;
        result.meta = fields.meta;
        is_complete.then(|| JsonRpcMessage::response(result.into(), id))
    }

    fn write(message: TxJsonRpcMessage<Self>, line: &mut Vec<u8>) -> serde_json::Result<()> {
        match message {
            JsonRpcMessage::Request(JsonRpcRequest {
                jsonrpc,
                id,
                request: ClientRequest::CallToolRequest(mut call),
            }) if call.params.meta.is_none() => {
                call.params.meta = call.extensions.remove();
                serde_json::to_writer(
                    line,
                    &Call {
                        jsonrpc,
                        id,
                        method: call.method,
                        params: call.params,
                    },
                )
            }
            other => serde_json::to_writer(line, &other),
        }
    }
}
