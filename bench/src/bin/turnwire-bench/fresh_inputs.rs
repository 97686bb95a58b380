//! Turns that do not repeat themselves, since repeated text would flatter a compressed journal.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::{
    ROOT,
    inputs::{chunk, image, lines, tool_output, update},
};

/// Each gives the frames of a turn from source files, and says whether opening it is timed.
pub type FreshInput = (&'static str, fn(&[String]) -> String, bool);

pub const FRESH: [FreshInput; 5] = [
    ("300,000 chunks of one word", words, true),
    ("a tool's growing output, sent 2,000 times", growing_output, true),
    ("600 diffs of whole files", diffs, false),
    ("500 chunks of 64 KiB of code", code, false),
    ("12 images of 4 MiB", images, false),
];

/// The Rust files of the benchmark's own dependencies, each once and in a seeded order.
pub fn sources() -> anyhow::Result<Vec<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--filter-platform=host-tuple"]);
    let metadata: Value =
        serde_json::from_slice(&cargo.current_dir(format!("{ROOT}/bench")).output()?.stdout)?;
    let (mut paths, mut names) = (Vec::new(), HashSet::new());
    for package in metadata["packages"].as_array().context("no packages")? {
        if package["source"].is_string() && names.insert(package["name"].as_str()) {
            let manifest = Path::new(package["manifest_path"].as_str().context("no manifest")?);
            find_rust_files(&manifest.with_file_name(""), &mut paths)?;
        }
    }
    paths.sort();
    fastrand::Rng::with_seed(1).shuffle(&mut paths);
    let mut texts: Vec<_> = paths.iter().flat_map(fs::read_to_string).collect();
    // Larger files are mostly generated tables.
    texts.retain(|text| text.len() < 256 << 10);
    ensure!(texts.iter().map(String::len).sum::<usize>() > 500 << 16, "there is too little source");
    Ok(texts)
}

fn find_rust_files(folder: &Path, paths: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_rust_files(&path, paths)?;
        } else if path.extension().is_some_and(|it| it == "rs") {
            paths.push(path);
        }
    }
    Ok(())
}

fn words(sources: &[String]) -> String {
    let mut words = sources.iter().flat_map(|text| text.split_whitespace());
    lines(300_000, |_| update(chunk(&format!("{} ", words.next().expect("there is enough")))))
}

fn growing_output(sources: &[String]) -> String {
    let text = sources.concat();
    lines(2000, |index| {
        update(tool_output(&text[..text.floor_char_boundary(210 * (index as usize + 1))]))
    })
}

fn diffs(sources: &[String]) -> String {
    let mut files = sources.iter().filter(|text| text.len() > 16 << 10);
    lines(600, |index| {
        let old = files.next().expect("there is enough");
        let new = old.replacen("fn ", "fn renamed_", 3);
        let diff = json!({ "type": "diff", "path": "/main.rs", "oldText": old, "newText": new });
        let id = format!("call_{index}");
        update(
            json!({ "sessionUpdate": "tool_call", "toolCallId": id, "title": "Edit", "content": [diff] }),
        )
    })
}

fn code(sources: &[String]) -> String {
    let text = sources.concat();
    let edge = |index: u64| text.floor_char_boundary((index as usize) << 16);
    lines(500, |index| update(chunk(&text[edge(index)..edge(index + 1)])))
}

fn images(_: &[String]) -> String {
    const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut random = fastrand::Rng::with_seed(1);
    lines(12, |_| {
        let data: String = (0..4 << 20).map(|_| char::from(BASE64[random.usize(..64)])).collect();
        update(image(&data))
    })
}
