//! A link's code, and signing out.

use futures_util::future::join_all;
use jiff::Timestamp;
use pasetors::{
    keys::AsymmetricSecretKey,
    version4::{PublicToken, V4},
};
use turnwire_host::tokens::{CODE_LIFETIME, Claims};

use crate::support::*;

fn new_code(tokens: &Tokens) -> (String, Claims) {
    let grant = Grant { scope: Scope::Drive, session: None, journal: None, lifetime: HOUR };
    tokens.issue_code(grant).unwrap()
}

async fn redeem(site: &Site, code: &str) -> Option<String> {
    let mut reply = site.raw().bearer(code).send("POST /sign-in", "").await;
    if reply.status == 401 {
        return None;
    }
    assert_eq!(reply.status, 200);
    Some(reply.text().await)
}

async fn is_let_in(site: &Site, token: &str) -> bool {
    site.raw().bearer(token).upgrade().await.status == 101
}

#[test]
fn a_code_is_no_token_and_gives_one_once() {
    run(async {
        let site = Site::start().await;
        let (code, claims) = new_code(&site.tokens);
        assert!(!is_let_in(&site, &code).await);
        let attempts = join_all((0..8).map(|_| redeem(&site, &code))).await;
        let [token] = &Vec::from_iter(attempts.into_iter().flatten())[..] else {
            panic!("the code did not work exactly once")
        };
        assert_eq!(site.tokens.check(token), Some(claims));
        assert!(is_let_in(&site, token).await);
        assert_eq!(redeem(&site, token).await, None);
        assert!(!is_let_in(&site, &code).await);
    });
}

#[test]
fn a_code_that_is_old_revoked_or_foreign_gives_nothing() {
    run(async {
        let (friend, state) = keys();
        let site = Site::with(|server| server.tokens.trust(&friend.public_key()).unwrap()).await;
        let key = std::fs::read_to_string(state.path().join("tokens/key")).unwrap();
        let key = AsymmetricSecretKey::<V4>::try_from(key.as_str()).unwrap();
        let code_of_age = |age| {
            let claims = Claims { issued: Timestamp::now() - age, ..new_code(&friend).1 };
            let claims = serde_json::to_vec(&claims).unwrap();
            PublicToken::sign(&key, &claims, None, Some(b"turnwire sign-in 1")).unwrap()
        };
        assert!(redeem(&site, &code_of_age(CODE_LIFETIME / 2)).await.is_some());
        assert_eq!(redeem(&site, &code_of_age(CODE_LIFETIME)).await, None);

        let (revoked, claims) = new_code(&site.tokens);
        site.tokens.revoke(&claims.id).unwrap();
        assert_eq!(redeem(&site, &revoked).await, None);
        assert_eq!(redeem(&site, &new_code(&keys().0).0).await, None);
    });
}

#[test]
fn the_token_for_a_trusted_hosts_code_ends_with_that_trust() {
    run(async {
        let (friend, _state) = keys();
        let site = Site::with(|server| server.tokens.trust(&friend.public_key()).unwrap()).await;
        let token = redeem(&site, &new_code(&friend).0).await.unwrap();
        assert!(is_let_in(&site, &token).await);
        // These are the server's own keys, without the trust.
        assert_eq!(site.tokens.check(&token), None);
    });
}

#[test]
fn signing_out_ends_a_token_that_may_drive_and_spares_a_view_token() {
    run(async {
        let site = Site::start().await;
        for (scope, survives) in [(Scope::Drive, false), (Scope::View, true)] {
            let token = token(&site.tokens, scope, None);
            assert_eq!(site.raw().bearer(&token).send("POST /sign-out", "").await.status, 204);
            assert_eq!(is_let_in(&site, &token).await, survives);
        }
        assert_eq!(site.raw().send("POST /sign-out", "").await.status, 401);
    });
}
