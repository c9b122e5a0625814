//! Reads how a client signs in to a server.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};
use tower_harness::policy::OAuthPolicy;

use super::variables::Variables;

/// `settings` is Claude Code's or Gemini CLI's `oauth`, or Cursor's `auth`. The errors quote no value.
pub(super) fn read(settings: Map<String, Value>, variables: &mut Variables) -> Result<OAuthPolicy> {
    let mut policy = OAuthPolicy::default();
    for (key, value) in settings.iter().filter(|(_, value)| !value.is_null()) {
        let wrong = || format!("the `{key}` of its sign-in has a value of the wrong type");
        let mut text = || {
            value
                .as_str()
                .map(|it| variables.translate(it))
                .with_context(wrong)
        };
        match key.as_str() {
            "enabled" if *value == true => {}
            "clientId" | "client_id" | "CLIENT_ID" => policy.client_id = Some(text()?),
            "clientSecret" | "client_secret" | "CLIENT_SECRET" => {
                policy.client_secret = Some(text()?)
            }
            "redirectUri" => policy.redirect_uri = Some(text()?),
            "callbackPort" => {
                let port = value.as_u64().with_context(wrong)?;
                policy.redirect_uri = Some(format!("http://localhost:{port}/callback"));
            }
            "scopes" => {
                policy.scopes = match value.as_str() {
                    Some(list) => list.split_whitespace().map(Into::into).collect(),
                    None => serde_json::from_value(value.clone())
                        .ok()
                        .with_context(wrong)?,
                }
            }
            _ => bail!("the client signs in to it with `{key}`, which the gateway cannot do"),
        }
    }
    Ok(policy)
}
