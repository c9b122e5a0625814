//! The processes' background work. It runs in stretches, since it wakes each second and a story may
//! last for weeks.

use std::time::Duration;

use futures_util::future::join;
use tokio::time::sleep;

use super::Actor;
use crate::world::Process;

/// Outlasts the longest pause between two questions about a doubt.
const LONGEST_PAUSE: Duration = Duration::from_mins(9);

/// Runs it now and then, in one process or two at once, until the faults stop.
pub(crate) async fn work(mut actor: Actor) {
    let (world, mut writes) = (actor.world.clone(), 0);
    for _ in 0..8 {
        writes = world.writes_after(writes).await;
        sleep(actor.dice.seconds(&[0, 0, 2, 25, 310])).await;
        if world.state().is_calm {
            return;
        }
        let time = actor.dice.seconds(&[2, 6, 25]);
        let (one, other) = (actor.process().await, actor.process().await);
        world.tell(|| format!("{} and {} work for {time:?}", one.life, other.life));
        join(stretch(&one, time), stretch(&other, time)).await;
    }
}

/// Gives it two turns at every doubt, in the calm. At the first, the check's circuit may still be open.
pub(crate) async fn finish(actor: &mut Actor) {
    for _ in 0..2 {
        sleep(LONGEST_PAUSE).await;
        stretch(&actor.process().await, Duration::from_secs(30)).await;
    }
    actor.world.state().history.background_has_finished = true;
}

async fn stretch(process: &Process, time: Duration) {
    let _background = process.harness.start_background();
    process.life.run(sleep(time)).await;
}
