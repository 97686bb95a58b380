//! Building and changing objects, without serialising their members again.

use serde::{Serialize, de::DeserializeOwned};

use super::{Json, JsonError, scan::Scanner};
use crate::Frame;

/// Builds a [`Json`] object. Members that are `None` are left out, and those that are [`Json`] keep
/// their bytes.
///
/// ```
/// let object = turnwire_proto::object! { "offset": 3, "name": None::<&str> };
/// assert_eq!(object.as_str(), r#"{"offset":3}"#);
/// ```
#[macro_export]
macro_rules! object {
    ($($key:literal : $value:expr),* $(,)?) => {{
        let members: &[(&str, $crate::Json)] = &[$(($key, $crate::Json::of(&$value))),*];
        $crate::Json::object(members.iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (*key, it)))
    }};
}

impl Json {
    /// Serialises a value that is known to be JSON.
    ///
    /// # Panics
    ///
    /// If it is not, as with a path that is not UTF-8. [`encode`](Self::encode) gives an error.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::encode(value).expect("the value can be JSON")
    }

    /// Decodes one member of an object. An absent one reads as `null`.
    pub fn field<T: DeserializeOwned>(&self, key: &str) -> Result<T, JsonError> {
        let member = self.get(key).unwrap_or_else(Self::null);
        member.decode().map_err(|error| JsonError(format!("`{key}`: {error}")))
    }

    /// A member that is present and not `null`, copied out of its frame.
    pub fn given(&self, key: &str) -> Option<Self> {
        self.get(key).filter(|member| !member.is_null()).map(|member| member.compact())
    }

    /// The elements of an array; none for any other value.
    pub fn elements(&self) -> Vec<Self> {
        let mut elements = Vec::new();
        let element = |it: &mut Scanner| it.value().map(|span| elements.push(self.slice(span)));
        Scanner::whole(&self.text, |scanner| scanner.array(element)).expect("the text was checked");
        elements
    }

    /// This object with one member set, or removed if `value` is `null`. Any other kind of value
    /// counts as an empty object.
    pub fn with(&self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        let value = Self::of(value);
        let (mut object, mut previous_end) = (String::with_capacity(self.as_str().len() + 2), 0);
        self.for_each_member(|name, span| {
            let written = std::mem::replace(&mut previous_end, span.range().end)..previous_end;
            if name != key.as_bytes() {
                object.push(if object.is_empty() { '{' } else { ',' });
                object += self.as_str()[written].trim_start_matches(|it| it != '"');
            }
        });
        if !value.is_null() {
            object.push(if object.is_empty() { '{' } else { ',' });
            object.extend([Self::from(key).as_str(), ":", value.as_str()]);
        }
        object += if object.is_empty() { "{}" } else { "}" };
        Self::checked(Frame::from_line(object.into()), self.max_depth)
    }
}
