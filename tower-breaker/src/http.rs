//! Breakers for HTTP and gRPC, on clients and servers.
//!
//! Start at [`BreakerLayer::http`].

use tower_classify::{
    ClassifyLayer, Failure,
    http::{HttpClassify, HttpClassifyLayer, HttpRequest, HttpResponse},
};
use tower_layer::Layer;

use crate::{Breaker, BreakerLayer, Circuit, Judge, PerKey, options::Guards};

/// The judge of [`BreakerLayer::http`] and its gRPC twin.
#[derive(Clone, Debug)]
pub struct Http {
    classify: HttpClassifyLayer,
}

/// A circuit for each host, route or method, by its name.
pub type PerName<Request> = PerKey<String, fn(&Request) -> String>;

impl BreakerLayer {
    /// Counts the failures of an HTTP client or handler, as [`ClassifyLayer::http`] reads them.
    ///
    /// Responses are handed on as they came. Only a refusal and a transport error are an `Err`.
    ///
    /// ```
    /// # use tower_breaker::BreakerLayer;
    /// let breaker = BreakerLayer::http().consecutive_failures(3);
    /// ```
    pub fn http() -> BreakerLayer<Circuit, Http> {
        Self::preset(ClassifyLayer::http())
    }

    /// Like [`http`](Self::http), for a tonic `Channel` or server.
    ///
    /// A call counts when its reader gets the first message or the status, and no reply is held back
    /// for that. A probe counts as soon as its reply begins.
    #[cfg(feature = "grpc")]
    pub fn grpc() -> BreakerLayer<Circuit, Http> {
        Self::preset(ClassifyLayer::grpc())
    }

    fn preset(classify: HttpClassifyLayer) -> BreakerLayer<Circuit, Http> {
        let classify = classify.pass_responses();
        Self::new().with_judge(Http { classify })
    }
}

impl BreakerLayer<Circuit, Http> {
    /// Keeps a circuit for each host that a client calls, named like `example.com` or
    /// `example.com:8080`.
    #[track_caller]
    pub fn per_host<Request: HttpRequest>(self) -> BreakerLayer<PerName<Request>, Http> {
        self.per_name(|request| {
            let head = request.head();
            let host = head.host.unwrap_or_default();
            let mut name = String::with_capacity(host.len() + ":65535".len());
            name.push_str(host);
            name.make_ascii_lowercase();
            if let Some(port) = head.port {
                name.push(':');
                name.push_str(itoa::Buffer::new().format(port));
            }
            name
        })
    }

    /// Keeps a circuit for each route of an axum router, named like `GET /orders/{id}`.
    ///
    /// Add it with `Router::layer` or `Router::route_layer`: outside the router, no route is known.
    #[cfg(feature = "axum")]
    #[track_caller]
    pub fn per_route<B>(self) -> BreakerLayer<PerName<axum::extract::Request<B>>, Http> {
        self.per_name(|request: &axum::extract::Request<B>| {
            let route = request.extensions().get::<axum::extract::MatchedPath>();
            let route = route.map(|route| route.as_str()).unwrap_or_default();
            format!("{} {route}", request.method())
        })
    }

    /// Keeps a circuit for each gRPC method, named like `/shop.Shop/Refund`.
    #[cfg(feature = "grpc")]
    #[track_caller]
    pub fn per_method<Request: HttpRequest>(self) -> BreakerLayer<PerName<Request>, Http> {
        self.per_name(|request| request.head().path.to_owned())
    }

    #[track_caller]
    fn per_name<Request>(
        self,
        name: fn(&Request) -> String,
    ) -> BreakerLayer<PerName<Request>, Http> {
        self.per_key(name)
    }
}

impl<S, C: Guards<S>> Layer<S> for BreakerLayer<C, Http> {
    type Service = Breaker<HttpClassify<S>, C, Http>;

    fn layer(&self, inner: S) -> Self::Service {
        self.wrap(self.judge.classify.layer(inner), self.judge.clone())
    }
}

impl<Response: HttpResponse> Judge<Response> for Http {
    fn failure_of(&self, response: &Response) -> Option<Failure> {
        response.extensions().get().cloned()
    }

    #[cfg(feature = "grpc")]
    fn postpone(&self, response: &mut Response, permit: &mut crate::permit::Permit) {
        if let Some(reply) = tower_classify::grpc::SilentReply::take(response.extensions_mut())
            && let Some(report) = permit.postpone()
        {
            reply.on_outcome(|failure| report(crate::machine::Health::of(failure.as_ref())));
        }
    }
}
