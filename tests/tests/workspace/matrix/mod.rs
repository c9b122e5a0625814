//! Each of our layers, above and below each of tower's and of tower-http's usual ones.
//!
//! Every layer is boxed, so that it is compiled once and not once for each pair. `types` checks what
//! the boxes hide.

mod balance;
mod layer;
mod ours;
mod pair;
mod probes;
mod redirects;
mod shop;
mod theirs;
mod types;
mod wire;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

macro_rules! probes {
    ($($probe:ident)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $probe() {
            pair::for_each(|pair| Box::pin(probes::$probe(pair))).await;
        }
    )*};
}

probes! {
    calls_at_once_each_have_one_effect_or_are_shed
    a_lost_answer_is_a_doubt_and_is_not_repeated
    a_busy_service_is_retried_or_said_to_be_unchanged
    rejections_stay_fatal_and_open_no_circuit
    a_hang_is_a_doubt_and_gives_its_capacity_back
    a_refused_call_holds_no_capacity
    a_service_that_is_not_ready_is_waited_for
    a_broken_service_has_done_nothing
    a_panic_harms_no_later_call
    the_callers_deadline_reaches_the_service
    a_redirected_write_is_not_repeated
    our_layer_does_its_job
}
