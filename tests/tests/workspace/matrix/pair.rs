//! One of our layers and one of theirs, in one order, over a shop of their own.

use std::fmt;

use futures_util::future::BoxFuture;
use tokio::time::timeout;
use tower::{Service, ServiceExt};
use tower_classify::Failure;

use super::{
    SECOND,
    layer::{Boxed, Named},
    ours,
    shop::{Act, Job, Shop},
    theirs,
    wire::Wire,
};

#[derive(Clone)]
pub(super) struct Pair {
    pub(super) ours: &'static str,
    pub(super) theirs: &'static str,
    pub(super) ours_is_outside: bool,
    /// `None` for the generic layers.
    pub(super) wire: Option<Wire>,
    pub(super) shop: Shop,
    stack: Boxed<Job, u32>,
}

impl Pair {
    /// What our layer promises.
    pub(super) fn role(&self) -> &str {
        self.ours.split(' ').next().unwrap()
    }

    /// Calls this very instance, which keeps whatever it has reserved.
    pub(super) async fn call_here(&mut self, id: u32, act: Act) -> Result<u32, Failure> {
        let ready = timeout(60 * SECOND, self.stack.ready()).await;
        let ready = ready
            .expect("it never gets ready")
            .map_err(Failure::from_ready_error)?;
        let answer = timeout(60 * SECOND, ready.call(Job { id, act })).await;
        answer
            .expect("the call is stuck")
            .map_err(Failure::from_error)
    }

    pub(super) fn call(&self, id: u32, act: Act) -> BoxFuture<'static, Result<u32, Failure>> {
        let mut pair = self.clone();
        Box::pin(async move { pair.call_here(id, act).await })
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.ours_is_outside {
            "outside"
        } else {
            "inside"
        };
        write!(
            f,
            "our {} {place} {} on {:?}",
            self.ours, self.theirs, self.wire
        )
    }
}

type Probe = fn(Pair) -> BoxFuture<'static, ()>;

/// Runs `probe` on a new stack of every pair, and names all that fail.
pub(super) async fn for_each(probe: Probe) {
    let generic = (ours::GENERIC, &*theirs::tower());
    let mut faults = run(probe, generic, None, Boxed::new, |stack| stack).await;
    let theirs = [&*theirs::tower(), theirs::TOWER_HTTP].concat();
    for (grpc, ours) in [(false, ours::HTTP), (true, ours::GRPC)] {
        for streams in [false, true] {
            let wire = Wire { grpc, streams };
            let (server, client) = (|shop| wire.server(shop), |stack| wire.client(stack));
            faults.extend(run(probe, (ours, &theirs), Some(wire), server, client).await);
        }
    }
    assert!(
        faults.is_empty(),
        "{} pairs fail:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

type Layers<'a, Req, Res> = &'a [Named<Req, Res>];

async fn run<Req, Res>(
    probe: Probe,
    (all_ours, all_theirs): (Layers<'_, Req, Res>, Layers<'_, Req, Res>),
    wire: Option<Wire>,
    server: impl Fn(Shop) -> Boxed<Req, Res>,
    client: impl Fn(Boxed<Req, Res>) -> Boxed<Job, u32>,
) -> Vec<String> {
    let mut faults = Vec::new();
    for &(ours, our_layer) in all_ours {
        for &(theirs, their_layer) in all_theirs {
            for (ours_is_outside, outer, inner) in [
                (true, our_layer, their_layer),
                (false, their_layer, our_layer),
            ] {
                let shop = Shop::default();
                let stack = client(outer(inner(server(shop.clone()))));
                let pair = Pair {
                    ours,
                    theirs,
                    ours_is_outside,
                    wire,
                    shop,
                    stack,
                };
                let name = pair.to_string();
                if let Err(panic) = tokio::spawn(probe(pair)).await {
                    faults.push(format!("- {name}: {panic}"));
                }
            }
        }
    }
    faults
}
