use foldhash::HashMap;

use crate::Id;

/// The requests that await a response, each with what to do about it.
///
/// Completing a request removes it, so none ends twice, and ids are never reused, so a late or
/// repeated response cannot end another.
///
/// ```
/// use turnwire_proto::internal::RequestTable;
///
/// let mut requests = RequestTable::default();
/// let id = requests.open("the first prompt");
/// assert_eq!(requests.complete(&id), Some("the first prompt"));
/// assert_eq!(requests.complete(&id), None);
/// ```
#[derive(Debug)]
pub struct RequestTable<T> {
    last_id: u64,
    open: HashMap<u64, T>,
}

impl<T> Default for RequestTable<T> {
    fn default() -> Self {
        Self { last_id: 0, open: HashMap::default() }
    }
}

impl<T> RequestTable<T> {
    /// Records a request and mints its id.
    pub fn open(&mut self, purpose: T) -> Id {
        self.last_id += 1;
        self.open.insert(self.last_id, purpose);
        self.last_id.into()
    }

    /// Ends the request that a response names, if it is still open.
    pub fn complete(&mut self, id: &Id) -> Option<T> {
        self.open.remove(&id.number()?)
    }

    /// What the open request with this number is for.
    pub fn get(&self, number: u64) -> Option<&T> {
        self.open.get(&number)
    }

    /// Whether this table minted `id`, be the request open or not.
    pub fn has_minted(&self, id: &Id) -> bool {
        id.number().is_some_and(|number| (1..=self.last_id).contains(&number))
    }

    /// Ends every request, oldest first, as when the connection closes.
    pub fn drain(&mut self) -> Vec<T> {
        let mut open: Vec<_> = self.open.drain().collect();
        open.sort_unstable_by_key(|(id, _)| *id);
        open.into_iter().map(|(_, purpose)| purpose).collect()
    }

    /// The open requests with their ids, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.open.iter().map(|(id, purpose)| (*id, purpose))
    }

    /// How many are open.
    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// Whether none is open.
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}
