//! What the conformance scenarios cannot reach, against the real `mm`. Every model is a scripted test double.

#![cfg(test)]

mod blocking;
mod callbacks;
mod examples;
mod lifetime;
mod numbers;
mod package;
mod prompts;
#[cfg(feature = "remote")]
mod remote;
mod support;
