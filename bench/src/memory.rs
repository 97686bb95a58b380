//! A process's memory in MiB, as its proportional set size (PSS). That divides each page among the
//! processes that map it, so that sharing neither hides memory nor counts it twice.

use anyhow::Context;

pub fn pss(process: u32) -> anyhow::Result<f64> {
    figure(&read(process, "smaps_rollup")?, "Pss:")
}

/// The part of the PSS that no file backs, such as the heap and the stacks.
pub fn anonymous_pss(process: u32) -> anyhow::Result<f64> {
    figure(&read(process, "smaps_rollup")?, "Pss_Anon:")
}

/// The PSS now, plus what the process has given back since its resident size was at its peak.
///
/// Linux keeps no peak of the PSS, and sampling it would slow the run and miss short peaks. What a
/// process gives back is heap, which it did not share, so that counts in full.
pub fn peak_pss(process: u32) -> anyhow::Result<f64> {
    let status = read(process, "status")?;
    let given_back = figure(&status, "VmHWM:")? - figure(&status, "VmRSS:")?;
    Ok(pss(process)? + given_back)
}

fn read(process: u32, file: &str) -> anyhow::Result<String> {
    let path = format!("/proc/{process}/{file}");
    std::fs::read_to_string(&path).with_context(|| format!("could not read {path}"))
}

/// Reads a line such as `Pss:   1024 kB`.
fn figure(text: &str, name: &str) -> anyhow::Result<f64> {
    let line = text.lines().find_map(|line| line.strip_prefix(name));
    let line =
        line.with_context(|| format!("no line starts with {name} Has the process ended?"))?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
