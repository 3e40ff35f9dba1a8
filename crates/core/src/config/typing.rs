//! Serde types out of a [`Node`], with the line and key of whatever does not fit.

use std::str::FromStr;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::Problem;
use super::document::{Node, Value};
use super::problem::Under;

static NOTHING: Node = Node { line: 0, value: Value::Null };

impl Node {
    fn scalar<T: FromStr>(&self, expected: &str) -> Result<T, Problem> {
        let text = self.text().ok_or_else(|| Problem::new(format!("expected {expected}")))?;
        text.trim().parse().map_err(|_| Problem::new(format!("expected {expected}, not {text:?}")))
    }
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(entries) => visitor.visit_map(Entries(entries.iter().map(pair), None)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_bool(match self.text().map(str::to_lowercase).as_deref() {
            Some("true" | "yes" | "on") => true,
            Some("false" | "no" | "off") => false,
            _ => self.scalar("true or false")?,
        })
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let expected = "a whole number, 0 or more";
        // Programs that write JSON often spell 5 as 5.0.
        match self.scalar::<f64>(expected)? {
            number if f64::from(number as u32) == number => visitor.visit_u32(number as u32),
            number => Err(Problem::new(format!("expected {expected}, not {number}"))),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.scalar::<f64>("a number such as 12 or 2.5")? {
            number if (0.0..=1e12).contains(&number) => visitor.visit_f64(number),
            number => Err(Problem::new(format!("expected a number from 0 to 1e12, not {number}"))),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_seq(Items(self.items().iter().enumerate()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let Value::Map(entries) = &self.value else {
            return Err(Problem::new(format!("expected keys and values; the keys are {}", fields.join(", "))));
        };
        // A key left blank counts as left out.
        let is_blank = |key, node: &Node| matches!(node.value, Value::Null) && fields.contains(&key);
        visitor.visit_map(Entries(entries.iter().map(pair).filter(|(key, node)| !is_blank(*key, node)), None))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let fold = |word: &str| word.trim().to_lowercase().replace(['-', ' '], "_");
        let spelled = |word: &'de str| variants.iter().copied().find(|v| fold(v) == fold(word)).unwrap_or(word);
        let (word, settings) = match &self.value {
            Value::Text(word) => (word, &NOTHING),
            Value::Map(entries) if entries.len() == 1 => (&entries[0].0, &entries[0].1),
            _ => return Err(Problem::new(format!("expected exactly one of {}", variants.join(", ")))),
        };
        if word.contains("://") {
            // Not repeated as a key: a URL may hold a password.
            return Err(Problem::new(format!("expected one of {}, not a URL", variants.join(", "))));
        }
        let choice = std::iter::once((spelled(word), settings));
        visitor.visit_enum(MapAccessDeserializer::new(Entries(choice, None)))
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct map identifier ignored_any
    }
}

fn pair((key, node): &(String, Node)) -> (&str, &Node) {
    (key, node)
}

struct Items<I>(I);

impl<'de, I: Iterator<Item = (usize, &'de Node)>> SeqAccess<'de> for Items<I> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        let item = self.0.next();
        item.map(|(index, node)| seed.deserialize(node).under(index)).transpose()
    }
}

/// Those that are left, and the one whose key was last given out.
struct Entries<'de, I>(I, Option<(&'de str, &'de Node)>);

impl<'de, I: Iterator<Item = (&'de str, &'de Node)>> MapAccess<'de> for Entries<'de, I> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        self.1 = self.0.next();
        let typed = |(key, _)| seed.deserialize(StrDeserializer::<Problem>::new(key)).under(key);
        self.1.map(typed).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (key, node) = self.1.ok_or_else(|| Problem::new("a value without a key"))?;
        seed.deserialize(node).under(key)
    }
}
