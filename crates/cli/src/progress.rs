//! A sign of life during long work, on a terminal only.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// Quick work shows nothing.
pub(crate) const PATIENCE: Duration = Duration::from_millis(400);

/// A line on standard error that says `activity`, and goes when it is dropped. Its message follows the time.
pub(crate) fn spinner(activity: &'static str) -> ProgressBar {
    if !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let line = move |state: &ProgressState, line: &mut dyn std::fmt::Write| {
        if state.elapsed() > PATIENCE {
            _ = write!(line, "{activity}: {:.1} s", state.elapsed().as_secs_f64());
        }
    };
    let style = ProgressStyle::with_template("{line} {msg}")
        .expect("the template is well formed")
        .with_key("line", line);
    let spinner = ProgressBar::new_spinner()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Does `work` behind a spinner.
pub(crate) fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    let _spinner = spinner(activity);
    work()
}
