//! A diff that is shown leads from the old text to the new.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::json;

use crate::support::*;

/// Few enough that they repeat, and some that look like a line's end once they are escaped.
const LINES: [&str; 7] = ["}", "a\\n", "\\", "\"\\\\n\"", "é 🔧", "\\u000a", "n"];

fn some_lines(random: &mut Rng, most: usize) -> Vec<String> {
    let line = |random: &mut Rng| match random.choice(LINES) {
        Some(line) if random.bool() => line.into(),
        _ => format!("line {}", random.u16(..)),
    };
    (0..random.usize(..=most)).map(|_| line(random)).collect()
}

fn edited(random: &mut Rng, old: &[String]) -> Vec<String> {
    let mut new = old.to_vec();
    for _ in 0..random.usize(..4) {
        let most = if random.u8(..8) == 0 { 20 } else { 2 };
        let start = random.usize(..=new.len());
        let end = new.len().min(start + random.usize(..=most));
        new.splice(start..end, some_lines(random, most));
    }
    new
}

/// Applies hunks as `patch` does, and checks their line numbers and context.
fn apply(old: &[String], hunks: &[&str]) -> Vec<String> {
    let (mut new, mut read) = (Vec::<String>::new(), 0);
    for line in hunks.iter().filter(|line| !line.starts_with('\\')) {
        let (mark, text) = line.split_at(1);
        if mark == "@" {
            let [old_start, new_start] = [1, 2].map(|word| {
                let range = &line.split(' ').nth(word).unwrap()[1..];
                let (first, length) = range.split_once(',').unwrap_or((range, "1"));
                first.parse::<usize>().unwrap() - usize::from(length != "0")
            });
            new.extend_from_slice(&old[read..old_start]);
            read = old_start;
            assert_eq!(new.len(), new_start, "{hunks:#?}");
            continue;
        }
        if mark != "+" {
            assert_eq!(old[read], text, "{hunks:#?}");
            read += 1;
        }
        new.extend((mark != "-").then(|| text.into()));
    }
    [&new, &old[read..]].concat()
}

#[test]
fn seeded_edits_are_shown_so_that_they_can_be_applied() {
    let (mut random, mut turn, mut cases) = (Rng::with_seed(7), String::new(), Vec::new());
    for index in 0..300 {
        let old = some_lines(&mut random, 150);
        let new = edited(&mut random, &old);
        let [before, after] = [&old, &new].map(|it| it.join("\n") + ["", "\n"][index % 2]);
        let diff = json!({ "type": "diff", "path": "file", "oldText": before, "newText": after });
        let diff = match index % 3 {
            0 => diff.to_string().replace("\\nline", "\\u000Aline"),
            _ => diff.to_string(),
        };
        writeln!(turn, r#"tool {index} '"content":[{diff}]'"#).unwrap();
        cases.push((old, new));
    }
    let shown = Sandbox::new().run(&Agent::new(&(turn + "end")), &[]).finish().exits(0).stderr;
    let diffs: Vec<_> = shown.split("  file\n").skip(1).collect();
    assert_eq!(diffs.len(), cases.len());
    let is_whole = |(diff, (old, new)): &(&str, (Vec<_>, Vec<_>))| {
        !diff.contains("not shown") && !old.is_empty() && !new.is_empty()
    };
    let whole: Vec<_> = diffs.into_iter().zip(cases).filter(is_whole).collect();
    assert!(whole.len() > 280, "{}", whole.len());
    for (diff, (old, new)) in whole {
        let hunks: Vec<_> = diff.lines().map(|line| &line[2..]).collect();
        assert_eq!(apply(&old, &hunks), new, "{diff}");
    }
}

#[test]
fn boilerplate_does_not_put_the_texts_out_of_step() {
    let function = |number| format!("fn f{number}() {{\n{}}}\n", "    step();\n".repeat(6));
    let old: String = (0..200).map(function).collect();
    let new: String = (0..200).filter(|it| ![10, 11, 12, 150].contains(it)).map(function).collect();
    let diff = json!({ "type": "diff", "path": "file", "oldText": old, "newText": new });
    let agent = Agent::new(&format!(r#"tool t '"content":[{diff}]'; end"#));
    let shown = Sandbox::new().run(&agent, &[]).finish().exits(0).stderr;
    assert_eq!(
        ["\n  @@", "\n  -", "\n  +"].map(|it| shown.matches(it).count()),
        [2, 32, 0],
        "{shown}"
    );
}

#[test]
fn a_change_that_has_no_width_is_marked_and_a_long_line_is_cut() {
    let long = "x".repeat(1000);
    for (old, new, expected) in [
        ("a\n", "a", "-a\n  +a\n  \\ No newline at end of file"),
        ("a", "b", "-a\n  +b"),
        ("a\n", "a\r\n", "-a\n  +a␍"),
        ("a \t\n", "a\n", "-a··\n  +a"),
        ("a\n", "# note\rrun()\n", "-a\n  +# note␍run()"),
        ("a\n", &long, &format!("-a\n  +{}…", &long[..399])),
    ] {
        let diff = json!({ "type": "diff", "path": "file", "oldText": old, "newText": new });
        let agent = Agent::new(&format!(r#"tool t '"content":[{diff}]'; end"#));
        let shown = Sandbox::new().run(&agent, &[]).finish().exits(0).stderr;
        assert_eq!(shown, format!("  file\n  @@ -1 +1 @@\n  {expected}\n"));
    }
}
