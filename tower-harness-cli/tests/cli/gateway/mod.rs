mod http;
mod init;
mod lines;
mod rig;
mod shop;
#[cfg(unix)]
mod stalls;
mod stdio;
mod tools;
