//! Passes a child's standard error on to ours, at a rate that fills no disk and drowns no other log.

use std::{
    io::{self, PipeReader, PipeWriter, Read, Write},
    thread,
    time::{Duration, Instant},
};

use tower_classify::warning::WarningLimit;
use tracing::Span;

const BYTES_PER_PERIOD: usize = 1 << 20;
const PERIOD: Duration = Duration::from_secs(10);
/// The pause after each read that is thrown away, so that a flood takes next to none of our time.
const PAUSE: Duration = Duration::from_millis(10);

/// A pipe for the child. A thread reads it, since a write to our standard error may block.
pub(super) fn relayed(span: Span) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    let relaying = thread::Builder::new().name("server-stderr".into());
    relaying.spawn(move || span.in_scope(|| relay(reader)))?;
    Ok(writer)
}

fn relay(mut child: PipeReader) {
    let (mut buffer, warnings) = (vec![0; super::READ_SIZE], WarningLimit::per_minute(1));
    let (mut period_began, mut passed, mut is_within_line) = (Instant::now(), 0, false);
    loop {
        let bytes = match child.read(&mut buffer) {
            Ok(length @ 1..) => &buffer[..length],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            _ => return,
        };
        if period_began.elapsed() >= PERIOD {
            (period_began, passed) = (Instant::now(), 0);
        }
        if passed < BYTES_PER_PERIOD {
            passed += bytes.len();
            is_within_line = !bytes.ends_with(b"\n");
            let _ = io::stderr().write_all(bytes);
            continue;
        }
        if std::mem::take(&mut is_within_line) {
            let _ = io::stderr().write_all(b"\n");
        }
        if warnings.admit().is_some() {
            tracing::warn!("it writes over 1 MiB in 10 s to standard error, so some is left out");
        }
        thread::sleep(PAUSE);
    }
}
