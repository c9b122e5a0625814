mod http;
mod init;
mod lines;
mod log;
mod rig;
mod shop;
#[cfg(unix)]
mod stalls;
mod stdio;
mod tools;
