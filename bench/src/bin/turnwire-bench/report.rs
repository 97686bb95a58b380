//! Runs contenders in turn, and gives Markdown tables of their medians.

use std::cell::RefCell;

use anyhow::Context;
use turnwire_bench::workload::Sample;

use crate::{ROOT, chart, streams::HEADLINE};

pub type Run<'a> = Box<dyn Fn() -> anyhow::Result<Sample> + 'a>;
pub type Contender<'a> = (&'a str, Run<'a>);

/// In `docs/speed.md`, the tables stand between two of these.
const MARKER: &str = "<!-- The benchmark writes this part. -->\n";

pub struct Report {
    only: Vec<String>,
    runs: usize,
    text: RefCell<String>,
    /// Printed with the next row, so that a table without rows leaves no trace.
    heading: RefCell<String>,
    bars: RefCell<Vec<(String, f64)>>,
}

impl Report {
    pub fn new(only: Vec<String>, runs: usize) -> Self {
        let (text, heading, bars) = Default::default();
        Self { only, runs: runs.max(1), text, heading, bars }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }

    pub fn heading(&self, title: &str, columns: &[&str]) {
        let rule = "---|".repeat(columns.len());
        self.heading.replace(format!("\n## {title}\n\n| {} |\n|{rule}\n", columns.join(" | ")));
    }

    pub fn row(&self, cells: &[String]) {
        let text = format!("{}| {} |\n", self.heading.take(), cells.join(" | "));
        print!("{text}");
        self.text.borrow_mut().push_str(&text);
    }

    pub fn fact(
        &self,
        name: &str,
        measure: impl FnOnce() -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        if self.wants(name) {
            self.row(&[name.into(), measure()?]);
        }
        Ok(())
    }

    /// In rotation, so that a drift in the machine's speed touches all alike.
    pub fn medians<'a, 'b: 'a>(
        &self,
        runs: impl Iterator<Item = &'a Run<'b>> + Clone,
    ) -> anyhow::Result<Vec<Sample>> {
        let mut samples = vec![Vec::new(); runs.clone().count()];
        for _ in 0..self.runs {
            for (run, samples) in runs.clone().zip(&mut samples) {
                samples.push(run()?);
            }
        }
        let medians = samples.iter().map(|samples| Sample {
            seconds: median(samples, |it| it.seconds),
            client_mebibytes: median(samples, |it| it.client_mebibytes),
            agent_mebibytes: median(samples, |it| it.agent_mebibytes),
        });
        Ok(medians.collect())
    }

    /// The first contender is the one that ratios refer to.
    pub fn compare(&self, name: &str, items: u64, contenders: &[Contender]) -> anyhow::Result<()> {
        if !self.wants(name) {
            return Ok(());
        }
        let medians = self.medians(contenders.iter().map(|(_, run)| run))?;
        for (index, ((through, _), sample)) in contenders.iter().zip(&medians).enumerate() {
            let memory = match sample.client_mebibytes {
                0.0 => String::new(),
                client => format!("{client:.1} / {:.1}", sample.agent_mebibytes),
            };
            let (label, ratio) = match index {
                0 => (name, String::new()),
                _ => ("", format!("{:.1}x", medians[0].seconds / sample.seconds)),
            };
            let per_second = items as f64 / sample.seconds;
            self.row(&[label.into(), through.to_string(), rate(per_second), ratio, memory]);
            self.bars
                .borrow_mut()
                .extend((name == HEADLINE).then(|| (through.to_string(), per_second)));
        }
        Ok(())
    }

    pub fn write(&self) -> anyhow::Result<()> {
        let path = format!("{ROOT}/docs/speed.md");
        let page = std::fs::read_to_string(&path)?;
        let (before, rest) = page.split_once(MARKER).context("docs/speed.md has no marker")?;
        let (_, after) = rest.split_once(MARKER).context("docs/speed.md has one marker only")?;
        std::fs::write(path, [before, MARKER, &self.text.borrow(), "\n", MARKER, after].concat())?;
        Ok(std::fs::write(
            format!("{ROOT}/docs/speed.svg"),
            chart::draw(HEADLINE, &self.bars.borrow()),
        )?)
    }
}

fn median(samples: &[Sample], figure: impl Fn(&Sample) -> f64) -> f64 {
    let mut figures: Vec<_> = samples.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn rate(per_second: f64) -> String {
    match per_second {
        1e6.. => format!("{:.2}M", per_second / 1e6),
        1e3.. => format!("{:.1}k", per_second / 1e3),
        _ => format!("{per_second:.1}"),
    }
}
