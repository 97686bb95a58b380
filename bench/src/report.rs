//! Runs contenders in turn, and prints a Markdown table of their medians.

use crate::workload::Sample;

pub type Contender<'a> = (&'a str, Box<dyn Fn() -> anyhow::Result<Sample> + 'a>);

pub struct Report<'a> {
    pub only: &'a [String],
    pub runs: usize,
}

impl Report<'_> {
    pub fn heading(&self) {
        println!("| Workload | Through | Per second | Ratio | Peak MiB, client / agent |");
        println!("|---|---|--:|--:|--:|");
    }

    pub fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }

    pub fn fact(
        &self,
        name: &str,
        measure: impl FnOnce() -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        if self.wants(name) {
            println!("| {name} | {} |", measure()?);
        }
        Ok(())
    }

    /// The first contender is the one that ratios refer to.
    pub fn compare(&self, name: &str, items: u64, contenders: &[Contender]) -> anyhow::Result<()> {
        if !self.wants(name) {
            return Ok(());
        }
        let mut samples = vec![Vec::new(); contenders.len()];
        // In rotation, so that a drift in the machine's speed touches all alike.
        for _ in 0..self.runs {
            for ((_, run), samples) in contenders.iter().zip(&mut samples) {
                samples.push(run()?);
            }
        }
        let baseline = median(&samples[0], |it| it.seconds);
        for (index, ((through, _), samples)) in contenders.iter().zip(&samples).enumerate() {
            let seconds = median(samples, |it| it.seconds);
            let memory = match median(samples, |it| it.client_mebibytes) {
                0.0 => String::new(),
                client => format!("{client:.1} / {:.1}", median(samples, |it| it.agent_mebibytes)),
            };
            let (name, ratio) = match index {
                0 => (name, String::new()),
                _ => ("", format!("{:.1}x", baseline / seconds)),
            };
            println!(
                "| {name} | {through} | {} | {ratio} | {memory} |",
                rate(items as f64 / seconds)
            );
        }
        Ok(())
    }
}

fn median(samples: &[Sample], figure: impl Fn(&Sample) -> f64) -> f64 {
    let mut figures: Vec<_> = samples.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn rate(per_second: f64) -> String {
    match per_second {
        1e6.. => format!("{:.2}M", per_second / 1e6),
        1e3.. => format!("{:.1}k", per_second / 1e3),
        _ => format!("{per_second:.1}"),
    }
}
