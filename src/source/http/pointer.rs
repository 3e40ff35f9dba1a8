//! One number out of JSON text. The rest is skipped, since a whole tree can take a hundred times its text in memory.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// What stands at a JSON Pointer: `None` for nothing or null, and NaN for what is not a number, bare or in a string.
/// A key on the way that is there twice is an error of data.
pub fn number(json: &[u8], pointer: &str) -> serde_json::Result<Option<f64>> {
    let steps: Vec<_> = pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    let mut input = serde_json::Deserializer::from_slice(json);
    let found = Steps(&steps).deserialize(&mut input)?;
    input.end().map(|()| found)
}

/// Those still to take.
struct Steps<'a>(&'a [String]);

impl Steps<'_> {
    fn if_arrived(&self, number: f64) -> Option<f64> {
        self.0.is_empty().then_some(number)
    }

    fn after(&self, name: &str) -> Option<Self> {
        self.0.split_first().filter(|(step, _)| *step == name).map(|(_, rest)| Self(rest))
    }
}

impl<'de> DeserializeSeed<'de> for Steps<'_> {
    type Value = Option<f64>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Option<f64>, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Steps<'_> {
    type Value = Option<f64>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Option<f64>, E> {
        Ok(None)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Option<f64>, E> {
        Ok(self.if_arrived(f64::NAN))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Option<f64>, E> {
        Ok(self.if_arrived(number as f64))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Option<f64>, E> {
        Ok(self.if_arrived(number as f64))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Option<f64>, E> {
        Ok(self.if_arrived(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Option<f64>, E> {
        Ok(self.if_arrived(text.trim().parse().unwrap_or(f64::NAN)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Option<f64>, A::Error> {
        let mut found = self.if_arrived(f64::NAN);
        for index in 0_usize.. {
            let item = match self.after(&index.to_string()) {
                Some(rest) => items.next_element_seed(rest)?.map(|within| found = within),
                None => items.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(found)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Option<f64>, A::Error> {
        let mut found = None;
        while let Some(key) = entries.next_key::<String>()? {
            match self.after(&key) {
                Some(_) if found.is_some() => return Err(Error::custom("a key is there twice")),
                Some(rest) => found = Some(entries.next_value_seed(rest)?),
                None => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found.unwrap_or(self.if_arrived(f64::NAN)))
    }
}
