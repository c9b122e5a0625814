//! Appends lines on a thread of its own, so that a slow or full disk never holds up a call.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use tokio::sync::oneshot;
use tower_classify::warning::WarningLimit;

use super::line::{LINE_START, Line};

const MAX_QUEUED_BYTES: usize = 64 << 20;

enum Job {
    Line(Vec<u8>),
    /// The line that the later ones cannot be read without.
    Offer(Box<Line>),
    Flush(oneshot::Sender<()>),
}

pub(super) struct Appender {
    jobs: mpsc::Sender<Job>,
    backlog: Arc<Backlog>,
}

struct Backlog {
    bytes: AtomicUsize,
    /// The lines that were dropped, and that the file does not yet tell of.
    lost: AtomicU64,
    warnings: WarningLimit,
}

impl Backlog {
    fn lose(&self, cause: &dyn std::fmt::Display) {
        self.lost.fetch_add(1, Relaxed);
        if let Some(suppressed) = self.warnings.admit() {
            tracing::warn!(%cause, suppressed, "the recording is losing lines, and calls go on");
        }
    }
}

impl Appender {
    pub(super) fn open(path: &Path, gateway: &str) -> io::Result<Self> {
        let backlog = Arc::new(Backlog {
            bytes: AtomicUsize::new(0),
            lost: AtomicU64::new(0),
            warnings: WarningLimit::per_minute(1),
        });
        let writer = Writer {
            file: open(path)?,
            gateway: gateway.to_owned(),
            backlog: backlog.clone(),
            offer: None,
            is_offered: false,
            end: 0,
        };
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("recording".into());
        thread.spawn(move || writer.run(queue))?;
        Ok(Self { jobs, backlog })
    }

    pub(super) fn append(&self, line: &Line) {
        if self.backlog.bytes.load(Relaxed) >= MAX_QUEUED_BYTES {
            return self.backlog.lose(&"the disk does not keep up");
        }
        let text = line.encode();
        self.backlog.bytes.fetch_add(text.len(), Relaxed);
        let _ = self.jobs.send(Job::Line(text));
    }

    /// Writes `line` before the next one, and again if the file is emptied.
    pub(super) fn offer(&self, line: Line) {
        let _ = self.jobs.send(Job::Offer(Box::new(line)));
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.jobs.send(Job::Flush(done));
        let _ = flushed.await;
    }
}

/// It holds arguments and results, so only its owner may read it.
fn open(path: &Path) -> io::Result<File> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.open(path)?;
    let mut start = Vec::new();
    (&file)
        .take(LINE_START.len() as u64)
        .read_to_end(&mut start)?;
    if !LINE_START.starts_with(&start) {
        let cause = "it holds something other than a recording; name a new file";
        return Err(io::Error::other(cause));
    }
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(file)
}

struct Writer {
    file: File,
    gateway: String,
    backlog: Arc<Backlog>,
    offer: Option<Line>,
    /// Whether the file has the offer.
    is_offered: bool,
    /// The file's length after our last write.
    end: u64,
}

impl Writer {
    fn run(mut self, queue: mpsc::Receiver<Job>) {
        for job in queue {
            match job {
                Job::Line(text) => {
                    // Other gateways may share the file. Without locks, one write is still atomic.
                    let _ = self.file.lock();
                    let written = self.write(&text);
                    let _ = self.file.unlock();
                    self.backlog.bytes.fetch_sub(text.len(), Relaxed);
                    if let Err(error) = written {
                        self.backlog.lose(&error);
                    }
                }
                Job::Offer(line) => (self.offer, self.is_offered) = (Some(*line), false),
                Job::Flush(done) => drop(done.send(())),
            }
        }
    }

    /// Writes all of `line` and what must precede it, or nothing.
    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        self.is_offered &= length >= self.end;
        let mut text = Vec::new();
        if length != self.end && self.is_torn(length)? {
            text.push(b'\n');
        }
        if let Some(offer) = self.offer.as_mut().filter(|_| !self.is_offered) {
            offer.at = Line::now("").at;
            text.extend(offer.encode());
        }
        let lost = self.backlog.lost.load(Relaxed);
        if lost > 0 {
            let mut notice = Line::now(&self.gateway);
            notice.lost = Some(lost);
            text.extend(notice.encode());
        }
        text.extend_from_slice(line);
        if let Err(error) = self.file.write_all(&text) {
            let _ = self.file.set_len(length);
            return Err(error);
        }
        self.backlog.lost.fetch_sub(lost, Relaxed);
        (self.end, self.is_offered) = (length + text.len() as u64, true);
        Ok(())
    }

    /// Whether a process died in the middle of the last line.
    fn is_torn(&mut self, length: u64) -> io::Result<bool> {
        let mut last = [b'\n'];
        if length > 0 {
            self.file.seek(SeekFrom::Start(length - 1))?;
            self.file.read_exact(&mut last)?;
        }
        Ok(last != [b'\n'])
    }
}
