//! A model's download: a bar on a terminal, and a line for each tenth in a log.

use std::sync::{Arc, Mutex};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use mm_runtime::{Progress, lock};

use super::screen::{harmless, to_stderr};

const TEMPLATE: &str = "{msg} {wide_bar} {bytes}/{total_bytes} {eta}";

pub fn progress() -> Progress {
    let shown: Mutex<Option<ProgressBar>> = Mutex::default();
    Arc::new(move |label, done, total| {
        let (mut shown, label) = (lock(&shown), harmless(label));
        shown.take_if(|bar| bar.message() != label);
        let bar = shown.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(total).with_style(style).with_message(label.clone())
        });
        let tenth = |bytes: u64| bytes.saturating_mul(10) / total.max(1);
        if bar.is_hidden() && tenth(done) != tenth(bar.position()) {
            to_stderr(&format!("{label}: {} of {}\n", HumanBytes(done), HumanBytes(total)));
        }
        bar.set_position(done);
        if let Some(bar) = shown.take_if(|_| done >= total) {
            bar.finish_and_clear();
        }
    })
}
