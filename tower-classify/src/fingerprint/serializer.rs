//! Maps serde's data model onto the canonical encoding, as serde_json maps it onto JSON.

use serde::{Serialize, Serializer, ser};
use serde_json::Value;

use super::{
    FingerprintError,
    canonical::{Encoder, Member, OpenContainer, Shape},
    unordered,
};

type Result<T = ()> = std::result::Result<T, FingerprintError>;

/// serde_json hands these two over as a struct whose one field is JSON text. Any crate in a build
/// can switch the second on, and that must not change a stored fingerprint.
const RAW_VALUE: &str = "$serde_json::private::RawValue";
const PRECISE_NUMBER: &str = "$serde_json::private::Number";

pub(super) struct ValueSerializer<'a> {
    out: &'a mut Encoder,
    sequence: Shape,
}

impl<'a> ValueSerializer<'a> {
    #[inline]
    pub(super) fn new(out: &'a mut Encoder) -> Self {
        Self {
            out,
            sequence: Shape::Array,
        }
    }

    #[inline]
    fn container(self, shape: Shape) -> Result<Container<'a>> {
        let open = self.out.open(shape)?;
        Ok(Container {
            out: self.out,
            open,
            key: (0, 0),
            variant: None,
        })
    }

    /// Opens `{"name": …}` around a container.
    fn variant(self, name: &str, shape: Shape) -> Result<Container<'a>> {
        let variant = Some(self.out.open(Shape::Object)?);
        self.out.string(name);
        Ok(Container {
            variant,
            ..self.container(shape)?
        })
    }

    fn json_text(self, name: &str, field: &(impl Serialize + ?Sized)) -> Result {
        let field = serde_json::to_value(field).map_err(FingerprintError::new)?;
        let text = field.as_str().unwrap_or_default();
        if let Ok(number) = text.parse() {
            self.serialize_i128(number)
        } else if let Ok(number) = text.parse() {
            self.serialize_u128(number)
        } else if name == PRECISE_NUMBER {
            self.serialize_f64(text.parse().map_err(FingerprintError::new)?)
        } else {
            text.parse::<Value>()
                .map_err(FingerprintError::new)?
                .serialize(self)
        }
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $write:ident($($argument:expr),*);)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result {
            self.out.$write($($argument),*);
            Ok(())
        }
    )*};
}

impl<'a> Serializer for ValueSerializer<'a> {
    type Ok = ();
    type Error = FingerprintError;
    type SerializeSeq = Container<'a>;
    type SerializeTuple = Container<'a>;
    type SerializeTupleStruct = Container<'a>;
    type SerializeTupleVariant = Container<'a>;
    type SerializeMap = Container<'a>;
    type SerializeStruct = Struct<'a>;
    type SerializeStructVariant = Container<'a>;

    scalars! {
        serialize_bool(v: bool) => bool(v);
        serialize_i8(v: i8) => integer(v < 0, v.unsigned_abs().into());
        serialize_i16(v: i16) => integer(v < 0, v.unsigned_abs().into());
        serialize_i32(v: i32) => integer(v < 0, v.unsigned_abs().into());
        serialize_i64(v: i64) => integer(v < 0, v.unsigned_abs().into());
        serialize_i128(v: i128) => integer(v < 0, v.unsigned_abs());
        serialize_u8(v: u8) => integer(false, v.into());
        serialize_u16(v: u16) => integer(false, v.into());
        serialize_u32(v: u32) => integer(false, v.into());
        serialize_u64(v: u64) => integer(false, v.into());
        serialize_u128(v: u128) => integer(false, v);
        serialize_f32(v: f32) => float(v.into());
        serialize_f64(v: f64) => float(v);
        serialize_char(v: char) => string(v.encode_utf8(&mut [0; 4]));
        serialize_str(v: &str) => string(v);
        serialize_bytes(v: &[u8]) => byte_string(v);
        serialize_unit_struct(_name: &'static str) => null();
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.out.null();
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Result {
        if name == unordered::NAME {
            self.sequence = Shape::Set;
        }
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result {
        self.collect_map([(variant, value)])
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a>> {
        let shape = self.sequence;
        self.container(shape)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Container<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Container<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Container<'a>> {
        self.variant(name, Shape::Array)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Container<'a>> {
        self.container(Shape::Object)
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Struct<'a>> {
        match name {
            RAW_VALUE | PRECISE_NUMBER => Ok(Struct::JsonText(self)),
            _ => self.container(Shape::Object).map(Struct::Fields),
        }
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        _: usize,
    ) -> Result<Container<'a>> {
        self.variant(name, Shape::Object)
    }
}

pub(super) struct Container<'a> {
    out: &'a mut Encoder,
    open: OpenContainer,
    /// Where the key starts and ends whose value comes next.
    key: (usize, usize),
    variant: Option<OpenContainer>,
}

impl Container<'_> {
    fn write(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(usize, usize)> {
        let start = self.out.position();
        value.serialize(ValueSerializer::new(self.out))?;
        Ok((start, self.out.position()))
    }

    fn item(&mut self, item: &(impl Serialize + ?Sized)) -> Result {
        let (start, end) = self.write(item)?;
        if self.open.shape == Shape::Set {
            self.out.member(Member {
                start,
                key_end: end,
                end,
            });
        }
        Ok(())
    }

    #[inline]
    fn close(self) -> Result {
        self.out.close(self.open);
        if let Some(variant) = self.variant {
            self.out.close(variant);
        }
        Ok(())
    }
}

macro_rules! sequences {
    ($($trait:ident::$method:ident),*) => {$(
        impl ser::$trait for Container<'_> {
            type Ok = ();
            type Error = FingerprintError;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result {
                self.item(item)
            }

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

sequences!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

impl ser::SerializeMap for Container<'_> {
    type Ok = ();
    type Error = FingerprintError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        self.key = self.write(key)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        let ((start, key_end), (_, end)) = (self.key, self.write(value)?);
        self.out.member(Member {
            start,
            key_end,
            end,
        });
        Ok(())
    }

    #[inline]
    fn end(self) -> Result {
        self.close()
    }
}

impl ser::SerializeStructVariant for Container<'_> {
    type Ok = ();
    type Error = FingerprintError;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result {
        ser::SerializeMap::serialize_entry(self, name, value)
    }

    fn end(self) -> Result {
        self.close()
    }
}

pub(super) enum Struct<'a> {
    Fields(Container<'a>),
    JsonText(ValueSerializer<'a>),
}

impl ser::SerializeStruct for Struct<'_> {
    type Ok = ();
    type Error = FingerprintError;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result {
        match self {
            Self::Fields(fields) => ser::SerializeMap::serialize_entry(fields, name, value),
            Self::JsonText(ValueSerializer { out, sequence }) => ValueSerializer {
                out,
                sequence: *sequence,
            }
            .json_text(name, value),
        }
    }

    fn end(self) -> Result {
        match self {
            Self::Fields(fields) => fields.close(),
            Self::JsonText(_) => Ok(()),
        }
    }
}
