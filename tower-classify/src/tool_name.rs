use std::{fmt, sync::Arc};

use metrics::SharedString;

/// The `tool` label of a layer's metrics and log lines. Cloning it never allocates.
///
/// It is `unnamed` by default.
#[derive(Clone)]
pub struct ToolName(Text);

#[derive(Clone)]
enum Text {
    Static(&'static str),
    Shared(Arc<str>),
}

impl ToolName {
    /// The name as the value of a metric label.
    #[doc(hidden)]
    pub fn label(&self) -> SharedString {
        match &self.0 {
            Text::Static(name) => SharedString::const_str(name),
            Text::Shared(name) => SharedString::from_shared(name.clone()),
        }
    }
}

impl Default for ToolName {
    fn default() -> Self {
        "unnamed".into()
    }
}

impl From<&'static str> for ToolName {
    fn from(name: &'static str) -> Self {
        Self(Text::Static(name))
    }
}

impl From<Arc<str>> for ToolName {
    fn from(name: Arc<str>) -> Self {
        Self(Text::Shared(name))
    }
}

impl From<String> for ToolName {
    fn from(name: String) -> Self {
        Arc::<str>::from(name).into()
    }
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.label())
    }
}

impl fmt::Debug for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&*self.label(), f)
    }
}
