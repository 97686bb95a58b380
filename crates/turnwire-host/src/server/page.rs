//! The web page, compiled in. It is one more client of `/acp`, so these files need no token.

use axum::{Router, http::header, routing::get};

/// No inline code, nothing from another host, no framing, and no text that can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        [$($((concat!("/", $name), $kind, include_str!(concat!("../../web/", $name))),)*)*]
    };
}

pub(super) fn router() -> Router {
    let files = files! {
        "text/html; charset=utf-8": "index.html";
        "text/css; charset=utf-8": "style.css" "transcript.css";
        "image/svg+xml": "icon.svg";
        "text/javascript; charset=utf-8": "main.js" "account.js" "dom.js" "feed.js" "link.js" "message.js"
            "methods.js" "place.js" "rich.js" "session.js" "sessions.js" "state.js" "timeline.js"
            "tool.js" "transcript.js";
    };
    let mut router = Router::new();
    for (path, kind, text) in files {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router =
            router.route(path.trim_end_matches("index.html"), get(async move || (headers, text)));
    }
    router
}
