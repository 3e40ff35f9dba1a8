//! A key that takes a value, or a list of them.

use schemars::JsonSchema;
use serde::Deserialize;

/// Never empty.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Vec<T>")]
#[schemars(inline, with = "Either<T>", description = "")]
pub struct OneOrMore<T>(pub Vec<T>);

// For the schema only: as a type to read, it would lose what was wrong with the value.
#[derive(JsonSchema)]
#[schemars(inline, untagged)]
#[allow(dead_code)]
enum Either<T> {
    One(T),
    More(#[schemars(length(min = 1))] Vec<T>),
}

impl<T> TryFrom<Vec<T>> for OneOrMore<T> {
    type Error = &'static str;

    fn try_from(list: Vec<T>) -> Result<Self, Self::Error> {
        if list.is_empty() { Err("the list is empty") } else { Ok(Self(list)) }
    }
}
