//! `--attach`.

use serde_json::{Value, json};

use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

fn attached(content: impl AsRef<[u8]>, capabilities: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("a é#.txt", content);
    let start = format!(r#"capabilities='{{"promptCapabilities":{{{capabilities}}}}}'"#);
    let agent = Agent::new("end").on("start", &start);
    sandbox.run(&agent, &["--attach", "a é#.txt"]).finish().exits(0);
    let block = agent.calls("session/prompt")[0]["prompt"][1].to_string();
    serde_json::from_str(&block.replace(sandbox.cwd().to_str().unwrap(), "")).unwrap()
}

#[test]
fn the_block_goes_by_the_content_and_by_what_the_agent_takes() {
    let (uri, all) = ("file:///a%20%C3%A9%23.txt", r#""image":true,"embeddedContext":true"#);
    assert_eq!(
        attached(PNG, all),
        json!({"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo=", "uri": uri})
    );
    assert_eq!(
        attached("é\r\n", all),
        json!({"type": "resource", "resource": {"uri": uri, "text": "é\r\n"}})
    );
    let link = json!({"type": "resource_link", "name": "a é#.txt", "uri": uri});
    assert_eq!(attached("text", ""), link);
    assert_eq!(attached(b"\xff\xfe", all), link);
    assert_eq!(attached("x".repeat((1 << 20) + 1), all), link);
}

#[test]
fn several_files_reach_the_agent_in_order() {
    let sandbox = Sandbox::new();
    sandbox.write("a.png", PNG);
    sandbox.write("b.md", "# B\n");
    let finished = sandbox.demo("look", &["--attach", "b.md", "--attach", "a.png"]).exits(0);
    assert_eq!(finished.stdout, "b.md: 1 line, 4 bytes\n  B\nAn image: image/png, 8 bytes\n");
}

#[test]
fn a_file_that_cannot_be_sent_is_status_2_and_named() {
    let sandbox = Sandbox::new();
    for (name, mib) in [("small.png", 0), ("large.png", 9), ("huge.png", 10)] {
        sandbox.write(name, [PNG, &vec![0; mib << 20]].concat());
    }
    for (paths, cause) in [
        (&["gone"][..], "--attach gone: No such file"),
        (&["."], "--attach .: not a regular file"),
        (&["huge.png"], "huge.png: an image may have 10 MiB at most"),
        (&["large.png", "large.png"], "16 MiB in all"),
        (&["small.png"], "small.png: the agent does not take images"),
    ] {
        let options: Vec<_> = paths.iter().flat_map(|path| ["--attach", path]).collect();
        let agent = Agent::new("end");
        assert_has(&sandbox.run(&agent, &options).finish().exits(2).stderr, cause);
        assert!(agent.calls("session/new").is_empty());
    }
}
