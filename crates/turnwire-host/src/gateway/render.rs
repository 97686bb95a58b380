//! `_turnwire/render`: Markdown and diffs as plain data, for clients that have no library for them.

use std::time::{Duration, Instant};

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};
use serde::Deserialize;
use serde_json::{Value, json};
use turnwire::{Json, RpcError, proto::object};

use crate::diff::{self, Comparison};

const MAX_JOBS: usize = 256;
/// For all jobs of a request. Those past it get `null`.
const MAX_BYTES: usize = 2 << 20;
/// A step takes hundreds of times the memory of the byte that can cause it.
const MAX_STEPS: usize = 20_000;
const MAX_DIFF_LINES: usize = 10_000;
/// After this, diffs are still right, but may be longer than they need be.
const DIFF_PATIENCE: Duration = Duration::from_millis(200);
const SAFE_SCHEMES: [&str; 3] = ["http://", "https://", "mailto:"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Job {
    markdown: Option<String>,
    old_text: Option<Json>,
    new_text: Option<Json>,
}

pub(super) fn render(params: &Json) -> Result<Json, RpcError> {
    let jobs: Vec<Job> = params.field("jobs")?;
    if jobs.len() > MAX_JOBS {
        return Err(RpcError::invalid_params("A request has 256 jobs at most"));
    }
    let (deadline, mut room) = (Instant::now() + DIFF_PATIENCE, MAX_BYTES);
    let results = jobs.iter().map(|Job { markdown, old_text, new_text }| {
        let texts = [old_text, new_text].into_iter().flatten();
        let bytes = texts.map(|text| text.as_str().len()).sum();
        room = room.checked_sub(markdown.as_ref().map_or(bytes, String::len))?;
        let result = match markdown {
            Some(text) => steps(text),
            None => {
                let lines =
                    diff::lines(old_text.as_ref(), new_text.as_ref(), Comparison::Whole, deadline);
                let lines: Vec<_> = lines.take(MAX_DIFF_LINES + 1).map(Value::from).collect();
                (lines.len() <= MAX_DIFF_LINES).then_some(lines)
            }
        };
        room = room.saturating_sub(result.as_ref().map_or(0, Vec::len));
        result.map(|result| Json::of(&result))
    });
    Ok(object! { "results": results.collect::<Vec<_>>() })
}

/// A string is text, an object opens an element, and `null` closes one.
fn steps(markdown: &str) -> Option<Vec<Value>> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut steps, mut is_head) = (Vec::new(), false);
    let open = |tag: &str| json!({ "tag": tag });
    for event in Parser::new_ext(markdown, options) {
        if steps.len() >= MAX_STEPS {
            return None;
        }
        match event {
            Event::Start(Tag::TableHead) => {
                is_head = true;
                steps.push(open("tr"));
            }
            Event::Start(tag) => steps.push(opening(&tag, is_head)),
            Event::End(tag) => {
                is_head &= tag != TagEnd::TableHead;
                steps.push(Value::Null);
            }
            // Raw HTML is shown as it was written.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                steps.push(json!(&*text))
            }
            Event::Code(code) => steps.extend([open("code"), json!(&*code), Value::Null]),
            // Agents break lines to have them broken.
            Event::SoftBreak | Event::HardBreak => steps.extend([open("br"), Value::Null]),
            Event::Rule => steps.extend([open("hr"), Value::Null]),
            Event::TaskListMarker(is_done) => {
                steps.push(json!(if is_done { "☑ " } else { "☐ " }))
            }
            _ => {}
        }
    }
    Some(steps)
}

fn opening(tag: &Tag, is_head: bool) -> Value {
    let name = match tag {
        Tag::Heading { level, .. } => return json!({ "tag": level.to_string() }),
        Tag::List(Some(start)) => return json!({ "tag": "ol", "start": start }),
        Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
            return json!({ "tag": "a", "href": format!("mailto:{dest_url}") });
        }
        // An image becomes a link, so that nothing is fetched.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if SAFE_SCHEMES
                .iter()
                .any(|scheme| dest_url.to_ascii_lowercase().starts_with(scheme)) =>
        {
            return json!({ "tag": "a", "href": &**dest_url });
        }
        Tag::Paragraph => "p",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableRow => "tr",
        Tag::TableCell if is_head => "th",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    json!({ "tag": name })
}
