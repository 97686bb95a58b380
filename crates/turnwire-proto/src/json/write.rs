//! Serialises as `serde_json` does, but with our own quoting, which is many times as fast on the
//! long strings of files and images.

use serde::{
    Serialize, Serializer,
    ser::{Error as _, Impossible, SerializeMap, SerializeSeq, SerializeStruct},
};
use serde_json::Error;

use super::string::quote;

/// Marks a raw value, so that it goes to `serde_json` at the first try.
pub(super) const RAW: &str = "Json";

/// Appends `value`, or nothing if that fails. Shapes that ACP's types do not have are left to
/// `serde_json`, and so is the wording of an error.
///
/// The output is always UTF-8, but is JSON only if `value` keeps serde's rules: a type can leave a
/// key without a value, or pose as a raw value. The caller must scan what an unknown type wrote.
pub(crate) fn write(value: &(impl Serialize + ?Sized), json: &mut Vec<u8>) -> Result<(), Error> {
    let start = json.len();
    value.serialize(Writer(json)).or_else(|_| {
        json.truncate(start);
        serde_json::to_writer(&mut *json, value).inspect_err(|_| json.truncate(start))
    })
}

struct Writer<'a>(&'a mut Vec<u8>);

/// An open array or object. Each of its parts is followed by a comma.
struct Parts<'a>(&'a mut Vec<u8>);

fn unusual<T>() -> Result<T, Error> {
    Err(Error::custom(""))
}

macro_rules! as_serde_json {
    ($($method:ident($kind:ty),)*) => {$(
        fn $method(self, value: $kind) -> Result<(), Error> {
            serde_json::Serializer::new(self.0).$method(value)
        }
    )*};
}

macro_rules! leave {
    ($($method:ident($($kind:ty),*),)*) => {$(
        fn $method(self, $(_: $kind),*) -> Result<Impossible<(), Error>, Error> {
            unusual()
        }
    )*};
}

impl<'a> Serializer for Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeTuple = Impossible<(), Error>;
    type SerializeTupleStruct = Impossible<(), Error>;
    type SerializeTupleVariant = Impossible<(), Error>;
    type SerializeStructVariant = Impossible<(), Error>;

    as_serde_json! {
        serialize_bool(bool), serialize_char(char), serialize_f32(f32), serialize_f64(f64),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_bytes(&[u8]), serialize_unit_struct(&'static str),
    }

    leave! {
        serialize_tuple(usize),
        serialize_tuple_struct(&str, usize),
        serialize_tuple_variant(&str, u32, &str, usize),
        serialize_struct_variant(&str, u32, &str, usize),
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<(), Error> {
        quote(text, self.0);
        Ok(())
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.serialize_unit_struct("")
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        if name == RAW { serde_json::to_writer(self.0, value) } else { value.serialize(self) }
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: &T,
    ) -> Result<(), Error> {
        unusual()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>, Error> {
        self.0.push(b'[');
        Ok(Parts(self.0))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a>, Error> {
        self.0.push(b'{');
        Ok(Parts(self.0))
    }

    /// `serde_json` passes raw values and exact numbers off as structs, with names like `$serde_json`.
    fn serialize_struct(self, name: &str, _: usize) -> Result<Parts<'a>, Error> {
        if name.starts_with('$') { unusual() } else { self.serialize_map(None) }
    }
}

impl Parts<'_> {
    fn add(&mut self, part: &(impl Serialize + ?Sized), after: u8) -> Result<(), Error> {
        write(part, self.0).map(|()| self.0.push(after))
    }

    fn close(self, bracket: u8) -> Result<(), Error> {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
        Ok(())
    }
}

impl SerializeSeq for Parts<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, element: &T) -> Result<(), Error> {
        self.add(element, b',')
    }

    fn end(self) -> Result<(), Error> {
        self.close(b']')
    }
}

impl SerializeMap for Parts<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        let start = self.0.len();
        self.add(key, b':').and_then(|()| if self.0[start] == b'"' { Ok(()) } else { unusual() })
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.add(value, b',')
    }

    fn end(self) -> Result<(), Error> {
        self.close(b'}')
    }
}

impl SerializeStruct for Parts<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        self.serialize_entry(key, value)
    }

    fn end(self) -> Result<(), Error> {
        self.close(b'}')
    }
}
