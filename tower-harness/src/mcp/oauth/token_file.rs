//! The file that keeps a sign-in, for one user and any number of processes.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::Url;
use rmcp::transport::auth::StoredCredentials;
use serde::{Deserialize, Serialize};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

/// Longer than rmcp gives a refresh.
const LOCK_TIME: Duration = Duration::from_secs(40);
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct TokenFile {
    pub(super) path: PathBuf,
    url: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SignIn {
    /// One that the authorisation server made up when the client registered.
    pub(super) client_secret: Option<String>,
    pub(super) credentials: StoredCredentials,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    /// Keeps the tokens from going to another server, if the policy's URL changes.
    url: String,
    sign_in: SignIn,
}

/// The right to replace the file. A refresh token may be good for one use, and a second use may end
/// the whole sign-in, so a refresh holds this from its read to its write.
pub(super) struct Locked<'a> {
    file: &'a TokenFile,
    _lock: File,
}

impl TokenFile {
    pub(super) fn new(path: PathBuf, url: &Url) -> Self {
        let url = url.to_string();
        Self { path, url }
    }

    /// `None` if nobody has signed in to this URL.
    pub(super) async fn read(&self) -> io::Result<Option<SignIn>> {
        let path = self.path.clone();
        // A home that cannot be entered, as in many containers, must not cost a server with no OAuth.
        let read = move || path.exists().then(|| read_privately(&path)).transpose();
        let Some(bytes) = spawn_blocking(read).await?? else {
            return Ok(None);
        };
        // The parser's error may quote a token.
        let contents: Contents =
            serde_json::from_slice(&bytes).map_err(|_| io::Error::other("it is damaged"))?;
        Ok((contents.url == self.url).then_some(contents.sign_in))
    }

    /// The lock is on a file of its own, since the other is replaced at each write.
    pub(super) async fn lock(&self) -> io::Result<Locked<'_>> {
        let path = self.path.with_added_extension("lock");
        let lock = spawn_blocking(move || {
            let mut folders = DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
            folders.recursive(true).create(path.with_file_name(""))?;
            private().create(true).open(path)
        });
        let (lock, give_up) = (lock.await??, Instant::now() + LOCK_TIME);
        loop {
            match lock.try_lock() {
                Ok(()) => {
                    return Ok(Locked {
                        file: self,
                        _lock: lock,
                    });
                }
                Err(TryLockError::WouldBlock) if Instant::now() < give_up => {
                    sleep(LOCK_PAUSE).await
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

impl Locked<'_> {
    /// A reader, and a crash, find the old file or the new one, whole.
    pub(super) async fn write(&self, sign_in: SignIn) -> io::Result<()> {
        let (path, url) = (self.file.path.clone(), self.file.url.clone());
        let bytes = serde_json::to_vec_pretty(&Contents { url, sign_in })?;
        let write = move || {
            let draft = path.with_added_extension("new");
            let _ = fs::remove_file(&draft);
            let mut file = private().create_new(true).open(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(draft, path)
        };
        spawn_blocking(write).await?
    }
}

fn private() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// A file that was copied here may have come with wider permissions.
fn read_privately(path: &Path) -> io::Result<Vec<u8>> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let found = fs::metadata(path)?;
        if found.is_file()
            && found.permissions().mode() & 0o077 != 0
            && let Err(error) = fs::set_permissions(path, fs::Permissions::from_mode(0o600))
        {
            let cause = format!("other users may read it, and that cannot be changed: {error}");
            return Err(io::Error::other(cause));
        }
    }
    fs::read(path)
}
