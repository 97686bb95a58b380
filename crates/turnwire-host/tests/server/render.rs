//! `_turnwire/render`, which any token may call.

use turnwire::durable::wire;

use crate::support::*;

#[test]
fn a_job_past_a_limit_gives_null_and_too_many_are_refused() {
    run(async {
        let site = Site::start().await;
        let mut client =
            site.connect("ws", &token(&site.tokens, Scope::View, None), Speaks::Extension).await;
        let small = json!({ "markdown": "a" });
        for past in [
            json!({ "markdown": "a".repeat((2 << 20) + 1) }),
            json!({ "markdown": ">".repeat(20_000) }),
            json!({ "oldText": "", "newText": "a\n".repeat(10_001) }),
        ] {
            let rendered = client.call(wire::RENDER, json!({ "jobs": [past, small] })).await;
            assert_eq!(rendered["results"], json!([null, [{ "tag": "p" }, "a", null]]));
        }
        let error = client.fail(wire::RENDER, json!({ "jobs": vec![small; 257] })).await;
        assert_eq!(error["code"], -32602);
    });
}
