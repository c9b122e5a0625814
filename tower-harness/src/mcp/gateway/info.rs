use rmcp::model::{ServerCapabilities, ServerConfig, TASKS_EXTENSION_ID};

use super::Gateway;
use crate::mcp::implementation;

impl Gateway {
    /// What the gateway tells clients of itself: all that any of its servers offers.
    pub(super) fn info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_completions()
            .build();
        capabilities.logging = Some(Default::default());
        let infos: Vec<_> = self
            .hub
            .upstreams
            .iter()
            .map(|it| it.offer().info)
            .collect();
        // A server that has yet to come up may turn out to offer anything.
        let any = |offers: fn(&ServerCapabilities) -> bool| {
            infos
                .iter()
                .any(|info| info.as_ref().is_none_or(|info| offers(&info.capabilities)))
        };
        capabilities
            .prompts
            .take_if(|_| !any(|it| it.prompts.is_some()));
        capabilities
            .resources
            .take_if(|_| !any(|it| it.resources.is_some()));
        capabilities
            .completions
            .take_if(|_| !any(|it| it.completions.is_some()));
        capabilities
            .logging
            .take_if(|_| !any(|it| it.logging.is_some()));
        if let Some(resources) = &mut capabilities.resources {
            let subscribes = any(|it| {
                it.resources
                    .as_ref()
                    .is_some_and(|it| it.subscribe == Some(true))
            });
            resources.subscribe = Some(subscribes);
        }

        let mut config = ServerConfig::new(capabilities).with_server_info(implementation());
        let instructions = infos
            .iter()
            .flatten()
            .filter_map(|info| info.instructions.as_deref());
        let instructions = instructions.collect::<Vec<_>>().join("\n\n");
        config.instructions = Some(instructions).filter(|text| !text.is_empty());
        if let Some(own) = self.wrapped().and_then(|server| server.offer().info) {
            config.server_info = own.server_info.clone().unwrap_or(config.server_info);
            config.capabilities.experimental = own.capabilities.experimental.clone();
            config.capabilities.extensions = own.capabilities.extensions.clone();
            if let Some(extensions) = &mut config.capabilities.extensions {
                extensions.remove(TASKS_EXTENSION_ID);
            }
        }
        config
    }
}
