//! The servers' prompts and resources: merged lists, and which server has what.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rmcp::{
    ErrorData,
    model::{
        ClientRequest, ListPromptsRequest, ListResourceTemplatesRequest, ListResourcesRequest,
        PaginatedRequestParams, Prompt, Resource, ResourceTemplate, ServerCapabilities,
        ServerResult,
    },
};
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;
use tower_classify::warning::WarningLimit;
use tracing::Instrument;

use super::hub::Hub;
use crate::{
    Failure,
    mcp::{
        fault,
        pages::all_pages,
        upstream::{SharedList, Upstream},
    },
};

/// How long a list waits for one server before it goes without.
const LIST_TIME: Duration = Duration::from_secs(10);

static CLASHES: WarningLimit = WarningLimit::per_minute(10);

#[derive(Default)]
pub(super) struct Directory {
    prompts: Lists<Prompt>,
    resources: Lists<Resource>,
    resource_templates: Lists<ResourceTemplate>,
}

/// The lists of one kind, by the name of their server.
type Lists<T> = Mutex<HashMap<String, Arc<ServerList<T>>>>;

pub(super) struct ServerList<T> {
    /// `None` stands for a failure.
    shared: SharedList<Option<Arc<[T]>>>,
    /// The last that the server gave.
    known: Mutex<Arc<[T]>>,
}

impl<T: Listed> ServerList<T> {
    async fn get(&self, upstream: &Upstream) -> Option<Arc<[T]>> {
        let fetch = async {
            let items = timeout(LIST_TIME, all_items::<T>(upstream)).await;
            let items = Arc::<[T]>::from(items.ok()?.ok()?);
            *self.known.lock() = items.clone();
            Some(items)
        };
        let shared = self.shared.get(upstream.list_version(), fetch);
        timeout(LIST_TIME, shared).await.ok()?
    }
}

impl Directory {
    fn of<T: Listed>(&self, upstream: &Upstream) -> Arc<ServerList<T>> {
        let new = || {
            let (shared, known) = Default::default();
            Arc::new(ServerList { shared, known })
        };
        let mut lists = T::lists(self).lock();
        lists
            .entry(upstream.name.clone())
            .or_insert_with(new)
            .clone()
    }
}

pub(super) trait Listed: Clone + Serialize {
    const KIND: &str;
    fn lists(directory: &Directory) -> &Lists<Self>;
    fn is_offered(capabilities: &ServerCapabilities) -> bool;
    fn request(params: PaginatedRequestParams) -> ClientRequest;
    fn page(result: ServerResult, prefix: &str) -> Option<(Vec<Self>, Option<String>)>;
    fn key(&self) -> &str;
}

macro_rules! listed {
    ($item:ty, $capability:ident, $request:ident, $result:ident.$items:ident, $key:ident, $prefixed:literal) => {
        impl Listed for $item {
            const KIND: &str = stringify!($items);

            fn lists(directory: &Directory) -> &Lists<Self> {
                &directory.$items
            }

            fn is_offered(capabilities: &ServerCapabilities) -> bool {
                capabilities.$capability.is_some()
            }

            fn request(params: PaginatedRequestParams) -> ClientRequest {
                $request::with_param(params).into()
            }

            fn page(result: ServerResult, prefix: &str) -> Option<(Vec<Self>, Option<String>)> {
                let ServerResult::$result(mut page) = result else {
                    return None;
                };
                for item in page.$items.iter_mut().filter(|_| $prefixed) {
                    item.$key.insert_str(0, prefix);
                }
                Some((page.$items, page.next_cursor))
            }

            fn key(&self) -> &str {
                &self.$key
            }
        }
    };
}

listed!(
    Prompt,
    prompts,
    ListPromptsRequest,
    ListPromptsResult.prompts,
    name,
    true
);
listed!(
    Resource,
    resources,
    ListResourcesRequest,
    ListResourcesResult.resources,
    uri,
    false
);
listed!(
    ResourceTemplate,
    resources,
    ListResourceTemplatesRequest,
    ListResourceTemplatesResult.resource_templates,
    uri_template,
    false
);

impl Hub {
    fn offering<T: Listed>(&self) -> Vec<&Arc<Upstream>> {
        let offers = |upstream: &&Arc<Upstream>| {
            upstream
                .offer()
                .info
                .is_some_and(|info| T::is_offered(&info.capabilities))
        };
        self.upstreams.iter().filter(offers).collect()
    }

    /// The items of every server that answers. Of two with one key, the first server's is kept.
    pub(super) async fn list<T: Listed>(&self) -> Vec<T> {
        self.await_servers().await;
        let upstreams = self.offering::<T>();
        let lists: Vec<_> = upstreams
            .iter()
            .map(|it| self.directory.of::<T>(it))
            .collect();
        let mut pages = Vec::new();
        for (list, upstream) in lists.iter().zip(&upstreams) {
            pages.push(list.get(upstream));
        }
        let (mut merged, mut owners) = (Vec::new(), HashMap::new());
        for (upstream, listed) in upstreams.iter().zip(join_all(pages).await) {
            let server = upstream.name.as_str();
            let Some(items) = listed else {
                tracing::info!(server, "it did not list its {}", T::KIND);
                continue;
            };
            for item in items.iter() {
                let owner = *owners.entry(item.key().to_owned()).or_insert(server);
                if owner == server {
                    merged.push(item.clone());
                } else if T::KIND == Prompt::KIND
                    && let Some(suppressed) = CLASHES.admit()
                {
                    let prompt = item.key();
                    tracing::error!(
                        server,
                        prompt,
                        suppressed,
                        "{owner:?} has that name; set a `prefix`"
                    );
                }
            }
        }
        merged
    }

    /// The server that has a prompt, and the name that it has there.
    pub(super) async fn prompt_owner(
        &self,
        name: &str,
    ) -> Result<(Arc<Upstream>, String), ErrorData> {
        self.await_servers().await;
        let mut candidates = self.offering::<Prompt>();
        candidates.retain(|upstream| name.starts_with(&upstream.prefix));
        let lists =
            |upstream: &Upstream| self.best::<Prompt, _>(upstream, |key| key == name) == Some(true);
        if candidates.len() > 1 {
            if !candidates.iter().any(|upstream| lists(upstream)) {
                self.list::<Prompt>().await;
            }
            candidates.retain(|upstream| lists(upstream));
        }
        let owner = candidates.first().ok_or_else(|| {
            ErrorData::invalid_params(format!("there is no prompt {name:?}"), None)
        })?;
        Ok((Arc::clone(owner), name[owner.prefix.len()..].to_owned()))
    }

    /// The server that lists a resource or its template. A tool may link to one that is in no list,
    /// so the next best is the server whose URIs are most like it.
    pub(super) async fn resource_owner(&self, uri: &str) -> Result<Arc<Upstream>, ErrorData> {
        self.await_servers().await;
        let candidates = self.offering::<Resource>();
        if let [only] = candidates[..] {
            return Ok(only.clone());
        }
        let closest = || {
            let fits = candidates.iter().rev().filter_map(|&upstream| {
                let resource = self.best::<Resource, _>(upstream, |key| fit(key, uri));
                let template = self.best::<ResourceTemplate, _>(upstream, |key| fit(key, uri));
                Some((resource.max(template)??, upstream))
            });
            fits.max_by_key(|&(fit, _)| fit)
        };
        if !matches!(closest(), Some((Fit::Same | Fit::Template(_), _))) {
            tokio::join!(self.list::<Resource>(), self.list::<ResourceTemplate>());
        }
        let (_, owner) = closest().ok_or_else(|| {
            ErrorData::resource_not_found(
                "no server has this resource",
                Some(json!({ "uri": uri })),
            )
        })?;
        Ok(owner.clone())
    }

    fn best<T: Listed, S: Ord>(&self, upstream: &Upstream, score: impl Fn(&str) -> S) -> Option<S> {
        let items = self.directory.of::<T>(upstream).known.lock().clone();
        items.iter().map(|item| score(item.key())).max()
    }
}

/// How well a listed URI or template fits, with the length of the start that they share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Scheme(usize),
    Template(usize),
    Same,
}

fn fit(key: &str, uri: &str) -> Option<Fit> {
    let shared = key
        .bytes()
        .zip(uri.bytes())
        .take_while(|(a, b)| a == b)
        .count();
    match key.find('{') {
        _ if key == uri => Some(Fit::Same),
        Some(stem) if stem <= shared => Some(Fit::Template(stem)),
        _ => (shared > uri.find(':')?).then_some(Fit::Scheme(shared)),
    }
}

async fn all_items<T: Listed>(upstream: &Upstream) -> Result<Vec<T>, Failure> {
    let page = |params| async move {
        let result = upstream.request(T::request(params), None).await?;
        T::page(result, &upstream.prefix).ok_or_else(fault::not_a_result)
    };
    all_pages(page, T::key)
        .instrument(upstream.span.clone())
        .await
}
