//! The public interface against plain references. One program, so that it links once.

mod attention;
mod decoding;
mod dense;
mod exec;
mod floats;
mod sparse;
mod support;
mod views;
