//! Letting a later call ask again under the key of one that was given up.

use std::{sync::Arc, time::Duration};

use http::HeaderValue;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use tower_classify::{Fingerprint, http::HttpRequest};

use super::IDEMPOTENCY_KEY;
use crate::{DownstreamKey, Recovery};

/// A request as the ledger handles it. A body need not be `Clone`, so copies share the one request,
/// which can be sent once.
pub(super) struct Outgoing<Req> {
    request: Arc<Mutex<Option<Req>>>,
    address: Address,
}

/// All that is stored of a request: where it went, and under which key if it brought its own.
#[derive(Clone, Serialize, Deserialize)]
struct Address {
    target: Option<u64>,
    key: Option<Vec<u8>>,
}

impl<Req: HttpRequest> Outgoing<Req> {
    pub(super) fn new(request: Req) -> Self {
        let head = request.head();
        let target = Fingerprint::of(&(head.method.as_str(), head.host, head.port, head.path));
        let address = Address {
            target: target.ok().map(|it| it.to_u64()),
            key: (head.headers.get(IDEMPOTENCY_KEY)).map(|key| key.as_bytes().to_vec()),
        };
        let request = Arc::new(Mutex::new(Some(request)));
        Self { request, address }
    }

    pub(super) fn put_key(&mut self, key: DownstreamKey) {
        (self.address.key).get_or_insert_with(|| key.to_string().into_bytes());
    }

    /// The request with its key, unless it has been taken before.
    pub(super) fn take(self) -> Option<Req> {
        let mut request = self.request.lock().take()?;
        let key = HeaderValue::try_from(self.address.key?).ok()?;
        request.headers_mut().insert(IDEMPOTENCY_KEY, key);
        Some(request)
    }

    /// Sends a later call's request under the key of the one in doubt.
    pub(super) fn recovery<Res>(key_lifetime: Duration) -> Recovery<Self, Res> {
        let save = Arc::new(|sent: &Self| to_raw_value(&sent.address));
        let restore = Arc::new(|later: &Self, sent: &crate::body::Json| {
            let address: Address = serde_json::from_str(sent.get()).ok()?;
            let request = later.request.clone();
            // A server need not know a key at another endpoint.
            (address.target == later.address.target).then_some(Self { request, address })
        });
        Recovery::with_codec(save, restore)
            .resend_within(key_lifetime)
            .one_send_a_call()
    }
}

impl<Req> Clone for Outgoing<Req> {
    fn clone(&self) -> Self {
        let (request, address) = (self.request.clone(), self.address.clone());
        Self { request, address }
    }
}
