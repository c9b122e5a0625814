//! A scripted tool behind the guard: each request says how it will end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tower::{ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use tower_classify::{Code, Effect, Failure};
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer};

pub(crate) const RAN: Result<(), Code> = Ok(());
pub(crate) const WARNED: Result<(), Code> = Err(Code::LoopDetected);
pub(crate) const STOPPED: Result<(), Code> = Err(Code::RunStopped);
pub(crate) const SPENT: Result<(), Code> = Err(Code::BudgetExceeded);

#[derive(Clone, Debug, Default)]
pub(crate) struct Ask {
    pub(crate) caller: &'static str,
    pub(crate) run: Option<String>,
    pub(crate) tool: &'static str,
    pub(crate) argument: u32,
    pub(crate) effect: Effect,
    pub(crate) polled: bool,
    pub(crate) repeatable: bool,
    pub(crate) takes: Duration,
    pub(crate) result: u32,
    pub(crate) replayed: bool,
    pub(crate) interim: bool,
    pub(crate) tokens: u64,
    pub(crate) failure: Option<Failure>,
}

pub(crate) fn write(argument: u32) -> Ask {
    Ask {
        run: Some("run".into()),
        tool: "write",
        argument,
        ..Ask::default()
    }
}

pub(crate) fn read(argument: u32) -> Ask {
    write(argument).with(|ask| (ask.tool, ask.effect) = ("read", Effect::Read))
}

impl Ask {
    pub(crate) fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub(crate) fn gives(self, result: u32) -> Self {
        self.with(|ask| ask.result = result)
    }

    pub(crate) fn fails(self, code: Code, message: impl Into<String>) -> Self {
        self.with(|ask| ask.failure = Some(Failure::new(code, message.into())))
    }

    pub(crate) fn in_run(self, run: impl ToString) -> Self {
        self.with(|ask| ask.run = Some(run.to_string()))
    }
}

pub(crate) fn describe(ask: &Ask) -> Call<'_> {
    let call = Call::new(ask.tool, &ask.argument)
        .caller(ask.caller)
        .effect(ask.effect)
        .repeatable(ask.repeatable)
        .polled(ask.polled);
    ask.run.as_ref().map_or(call, |run| call.in_run(run))
}

#[derive(Clone)]
pub(crate) struct Agent {
    tool: BoxCloneSyncService<Ask, Ask, Failure>,
    reached: Arc<AtomicUsize>,
}

impl Agent {
    pub(crate) fn new(guard: &LoopGuard) -> Self {
        let reached = Arc::new(AtomicUsize::new(0));
        let count = reached.clone();
        let layer = LoopGuardLayer::new(guard.clone(), describe).replies(|ask: &Ask, reply| {
            let reply = reply.content(&ask.result).charge(ask.tokens, 0);
            reply.replayed(ask.replayed).interim(ask.interim)
        });
        let tool = ServiceBuilder::new()
            .layer(layer)
            .service_fn(move |ask: Ask| {
                count.fetch_add(1, Ordering::Relaxed);
                async move {
                    if !ask.takes.is_zero() {
                        tokio::time::sleep(ask.takes).await;
                    }
                    ask.failure.clone().map_or(Ok(ask), Err)
                }
            });
        let tool = BoxCloneSyncService::new(tool);
        Self { tool, reached }
    }

    pub(crate) fn fresh() -> Self {
        Self::new(&LoopGuard::new())
    }

    pub(crate) async fn call(&self, ask: Ask) -> Result<Ask, Failure> {
        self.tool.clone().oneshot(ask).await
    }

    pub(crate) async fn ask(&self, ask: Ask) -> Result<(), Code> {
        self.call(ask).await.map(drop).map_err(|f| f.code())
    }

    pub(crate) async fn play(&self, asks: impl IntoIterator<Item = Ask>) -> Vec<Result<(), Code>> {
        let mut verdicts = Vec::new();
        for ask in asks {
            verdicts.push(self.ask(ask).await);
        }
        verdicts
    }

    pub(crate) fn reached(&self) -> usize {
        self.reached.load(Ordering::Relaxed)
    }
}
