mod http;
mod init;
mod rig;
mod shop;
mod stdio;
mod tools;
