//! Prompts the latest session of the host that you name, and prints the reply:
//! `cargo run --example host_client -- ssh://devbox "What is left to do?"`.
//! The link may break at any moment, and the reply still arrives once and in order.

use turnwire::{
    Json,
    durable::{
        Attach, Entry, Event, HostClient, Question, Start, new_prompt_key, wire::PromptParams,
    },
    proto::PermissionChoice,
    remote::Ssh,
    schema::ContentBlock,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, text] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a host's URL and a prompt".into());
    };
    let mut host = HostClient::new(Ssh::new(url)?);
    let session = host.list().await?.into_iter().next().ok_or("the host has no session")?;
    let (id, key) = (&session.session_id, new_prompt_key());
    host.attach(&session, &Attach::answering(Start::End));
    host.caught_up().await?;
    host.prompt(&PromptParams::new(
        id,
        key.clone(),
        Json::of(&[ContentBlock::from(text.as_str())]),
    ));

    loop {
        let entry = match host.next().await? {
            Event::Record { record, .. } => record.entry,
            Event::Response { result: Err(error), .. } | Event::Detached { error, .. } => {
                return Err(error.into());
            }
            _ => continue,
        };
        if let Some(ending) = entry.ending().filter(|ending| ending.key == key) {
            println!("\n[{}]", ending.outcome()?);
            return Ok(());
        }
        // Other clients' prompts may run before ours.
        let is_ours = host.state(id).is_some_and(|state| state.running_key() == Some(&key));
        match entry {
            Entry::Update(update) if is_ours => print!("{}", update.text().unwrap_or_default()),
            Entry::RequestOpened(question) if is_ours => {
                let options = question.options()?;
                let rejection = PermissionChoice::rejecting(&options).map(Question::selecting);
                host.answer(id, question.request, rejection);
            }
            _ => {}
        }
    }
}
