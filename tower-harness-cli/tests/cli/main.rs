//! The program, run as a user runs it.

mod check;
mod folder;
mod gateway;
mod operating;
mod replay;
