//! Matching responses to requests.

use proptest::{collection::vec, option, prelude::*, sample::Index};
use turnwire_proto::{Id, Json, internal::RequestTable};

use crate::support::cases;

proptest! {
    #![proptest_config(cases(128))]

    #[test]
    fn each_request_ends_exactly_once(steps in vec(option::of(any::<Index>()), 0..80)) {
        let mut table = RequestTable::default();
        let (mut ids, mut open) = (Vec::new(), Vec::new());
        for step in steps {
            if let Some(pick) = step.filter(|_| !ids.is_empty()) {
                let at = pick.index(ids.len());
                prop_assert_eq!(table.complete(&ids[at]), Option::take(&mut open[at]));
            } else {
                let id = table.open(ids.len());
                prop_assert!(!ids.contains(&id));
                open.push(Some(ids.len()));
                ids.push(id);
            }
            prop_assert_eq!(table.len(), open.iter().flatten().count());
        }
        for (number, &at) in table.iter() {
            prop_assert_eq!(&Id::from(number), &ids[at]);
        }
        prop_assert_eq!(table.drain(), open.into_iter().flatten().collect::<Vec<_>>());
        prop_assert!(table.is_empty());
        prop_assert!(!ids.contains(&table.open(0)));
    }
}

#[test]
fn an_id_that_only_looks_alike_ends_nothing() {
    let mut table = RequestTable::default();
    let id = table.open("prompt");
    for other in [format!("\"{id}\""), format!("{id}.5"), format!("-{id}"), "null".into()] {
        assert_eq!(table.complete(&Id::from_json(Json::parse(other).unwrap()).unwrap()), None);
    }
    assert_eq!(table.complete(&id), Some("prompt"));
}
