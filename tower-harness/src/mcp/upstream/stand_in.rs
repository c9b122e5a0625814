//! A server that is never started, whose tools are those of a recording.

use std::sync::Arc;

use rmcp::{ServerHandler, model::Tool};

use super::{Announcements, Upstream};

struct Nobody;

impl ServerHandler for Nobody {}

impl Upstream {
    pub(in crate::mcp) fn stand_in() -> Self {
        Self::local(Nobody, &Announcements::default())
    }

    pub(in crate::mcp) fn offer_instead(&self, tools: Arc<[Tool]>) {
        self.offer.write().tools = tools;
    }
}
