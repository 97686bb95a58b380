//! What every store does.

use turnwire_host::journal::{Folder, JournalError, KeeperAddress, Memory, Store, Summary};

use crate::support::*;

macro_rules! on_both_stores {
    ($($test:ident),*) => {
        mod memory {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&super::Memory::default()).await;
            })*
        }
        mod folder {
            $(#[tokio::test]
            async fn $test() {
                let root = tempfile::tempdir().unwrap();
                super::$test(&super::Folder::new(&root)).await;
            })*
        }
    };
}

on_both_stores!(
    a_journal_has_one_writer,
    records_are_read_back_from_any_offset,
    names_belong_to_directories,
    a_deleted_journal_frees_its_id,
    any_id_names_its_own_session
);

async fn a_journal_has_one_writer(store: &dyn Store) {
    let keeper = Some(KeeperAddress::default());
    let journal = store.create(Summary { keeper, ..summary("s1") }).await.unwrap();
    assert_eq!(store.create(summary("s1")).await.err(), Some(JournalError::IdTaken));
    assert_eq!(store.claim("s1").await.err(), Some(JournalError::Held));
    assert_eq!(store.remove("s1").await, Err(JournalError::Held));
    assert!(store.list().await.unwrap()[0].is_held);
    drop(journal);
    assert!(store.list().await.unwrap()[0].is_orphaned());

    store.claim("s1").await.unwrap().journal.append(vec![], Some(summary("s1"))).await.unwrap();
    let _without_address = store.claim("s1").await.unwrap();
    assert!(store.get("s1").await.unwrap().unwrap().is_held);
}

async fn records_are_read_back_from_any_offset(store: &dyn Store) {
    let records = one_turn("s1", &["tab\tand\nline", "é", &"x".repeat(70_000), "last"]);
    plant(store, summary("s1"), &records).await;
    let (claimed, written) = (store.claim("s1").await.unwrap(), segments(0, &records));
    assert_eq!(claimed.state.title(), Some("hi"));
    assert_eq!(claimed.summary.records, 7);
    for from in 1..=8 {
        let rest: Vec<_> = lines(&written).into_iter().skip(from as usize - 1).collect();
        assert!(lines(&claimed.journal.read(from, usize::MAX).await.unwrap()).ends_with(&rest));
        let little = lines(&claimed.journal.read(from, 1).await.unwrap());
        assert!(rest.first().is_none_or(|first| little.contains(first)) && little.len() < 4);
    }
}

async fn names_belong_to_directories(store: &dyn Store) {
    let named =
        |id, cwd: &str| Summary { name: Some("work".into()), cwd: cwd.into(), ..summary(id) };
    store.create(named("s1", "/a")).await.unwrap();
    assert_eq!(store.create(named("s2", "/a")).await.err(), Some(JournalError::NameTaken));
    assert_eq!(store.create(named("s1", "/b")).await.err(), Some(JournalError::IdTaken));
    assert!(store.named("/b", "work").await.unwrap().is_none());
    store.create(named("s2", "/b")).await.unwrap();
    store.remove("s1").await.unwrap();
    store.create(named("s3", "/a")).await.unwrap();
    for (cwd, id) in [("/a", "s3"), ("/b", "s2")] {
        assert_eq!(store.named(cwd, "work").await.unwrap().unwrap().summary.id, id);
    }
}

async fn a_deleted_journal_frees_its_id(store: &dyn Store) {
    plant(store, summary("s1"), &one_turn("s1", &[])).await;
    store.claim("s1").await.unwrap().journal.delete().await.unwrap();
    assert!(store.list().await.unwrap().is_empty());
    assert_eq!(store.claim("s1").await.err(), Some(JournalError::Missing));
    assert_eq!(store.remove("s1").await, Err(JournalError::Missing));
    assert_eq!(store.create(summary("s1")).await.unwrap().read(1, 1).await, Ok(vec![]));
}

async fn any_id_names_its_own_session(store: &dyn Store) {
    let ids = ["", ".", "../up", "a/b", "A/B", "nul\0\n\"", &"é".repeat(3000)];
    for id in ids {
        plant(store, summary(id), &one_turn(id, &[])).await;
    }
    assert_eq!(store.list().await.unwrap().len(), ids.len());
    for id in ids {
        assert_eq!(store.claim(id).await.unwrap().state.id(), id);
        store.remove(id).await.unwrap();
    }
}
