use tokio::time::Instant;

use crate::{
    Circuit,
    machine::{Health, Ticket},
};

/// An admitted call. It reports to its circuit exactly once, if need be when it is dropped.
#[derive(Debug)]
pub struct Permit {
    /// `None` once the outcome is reported.
    circuit: Option<Circuit>,
    ticket: Ticket,
    started: Option<Instant>,
}

impl Permit {
    #[inline]
    pub(crate) fn new(circuit: Circuit, ticket: Ticket) -> Self {
        Self {
            started: circuit.options().slow_call_rate.map(|_| Instant::now()),
            circuit: Some(circuit),
            ticket,
        }
    }

    /// Without a slow-call rate only a hang needs timing, so the clock starts at the first wait.
    #[inline]
    pub(crate) fn on_pending(&mut self) {
        self.started.get_or_insert_with(Instant::now);
    }

    #[inline]
    pub(crate) fn finish(&mut self, health: Health) {
        if let Some(circuit) = self.circuit.take() {
            report(&circuit, self.ticket, health, self.counts_as_slow(&circuit));
        }
    }

    /// Leaves the report to whoever learns how the call went. If nobody does, it is not counted.
    ///
    /// A probe cannot wait, or a stream that is silent would keep all other calls out.
    #[cfg(feature = "grpc")]
    pub(crate) fn postpone(&mut self) -> Option<impl FnOnce(Health) + use<>> {
        let ticket = self.ticket;
        let circuit = self.circuit.take_if(|_| ticket.probe == 0)?;
        let slow = self.counts_as_slow(&circuit);
        Some(move |health| report(&circuit, ticket, health, slow))
    }

    #[inline]
    fn counts_as_slow(&self, circuit: &Circuit) -> bool {
        circuit.options().slow_call_rate.is_some() && self.is_slow(circuit)
    }

    fn is_slow(&self, circuit: &Circuit) -> bool {
        let limit = circuit.options().slow_call;
        self.started.is_some_and(|start| start.elapsed() >= limit)
    }

    fn abandon(&self, circuit: &Circuit) {
        if self.is_slow(circuit) {
            circuit.record(self.ticket, Health::Bad, true);
        } else {
            circuit.record(self.ticket, Health::Unknown, false);
        }
    }
}

#[inline]
fn report(circuit: &Circuit, ticket: Ticket, health: Health, slow: bool) {
    let changes_nothing = match health {
        Health::Good => !slow && circuit.is_all_healthy(),
        Health::Unknown => ticket.probe == 0,
        Health::Bad => false,
    };
    if !changes_nothing {
        circuit.record(ticket, health, slow);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(circuit) = &self.circuit {
            self.abandon(circuit);
        }
    }
}
