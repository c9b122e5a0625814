"""A server behind the Python SDK's own authorisation server. Its tokens last four seconds, and rotate."""

import secrets
import socket
import time

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken

LIFETIME = 4


class Records(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Only keeps what is issued. The SDK checks each request."""

    def __init__(self) -> None:
        self.clients: dict[str | None, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        asked = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=str(client.client_id), expires_at=time.time() + 60, **asked
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client: Client, authorization_code: str) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client: Client, authorization_code: AuthorizationCode) -> OAuthToken:
        return self.issue(authorization_code)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> RefreshToken | None:
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(
        self, client: Client, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return self.issue(refresh_token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access.pop(token.token, None)

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        access, refresh = secrets.token_hex(), secrets.token_hex()
        granted = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + LIFETIME, **granted)
        self.refresh[refresh] = RefreshToken(token=refresh, **granted)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=LIFETIME)


listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
settings = {
    "issuer_url": origin,
    "resource_server_url": f"{origin}/mcp",
    "validate_token_resource": True,
    "required_scopes": ["bank"],
    "client_registration_options": ClientRegistrationOptions(enabled=True, valid_scopes=["bank"]),
}
records = Records()
server = MCPServer(
    "bank", log_level="CRITICAL", auth_server_provider=records, auth=AuthSettings.model_validate(settings)
)
paid: list[int] = []


@server.tool()
def pay(order: int) -> str:
    paid.append(order)
    return f"paid {paid.count(order)} time"


@server.tool()
def count_tokens() -> int:
    return len(records.access)


@server.tool()
def sign_out() -> str:
    records.access.clear()
    records.refresh.clear()
    return "signed out"


print(f"{origin}/mcp", flush=True)
config = uvicorn.Config(server.streamable_http_app(), log_level="error", timeout_graceful_shutdown=1)
uvicorn.Server(config).run([listener])
