use std::{fs::OpenOptions, io, path::Path};

use parking_lot::Mutex;

/// Creates the file for its owner alone, unless it exists. SQLite gives its side files the same mode.
pub(super) fn create(path: &Path) -> io::Result<()> {
    // Closing a file drops every lock that the process has on it. So a file that exists is never
    // opened here, and no other thread gets as far as locking a new one before it is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = CREATING.lock();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Closes a file that was made some other way, such as from a backup, to all but its owner and group.
#[cfg(unix)]
pub(super) fn restrict(path: &Path) -> io::Result<()> {
    use std::{fs, os::unix::fs::PermissionsExt};

    let path = path.canonicalize()?;
    for suffix in ["", "-wal", "-shm"] {
        let mut file = path.clone().into_os_string();
        file.push(suffix);
        let mode = fs::metadata(&file)?.permissions().mode();
        if mode & 0o007 != 0 {
            fs::set_permissions(&file, fs::Permissions::from_mode(mode & !0o007))?;
        }
    }
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn restrict(_: &Path) -> io::Result<()> {
    Ok(())
}
