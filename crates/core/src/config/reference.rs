//! `${Name}` in the name of a queue or a fleet: a parameter of a template, or else an environment variable.
//!
//! Until its value is known, a reference is replaced by a stand-in, which passes every check that a name must.

/// Around a stand-in. They have no letter or digit, so that logical ids leave them out.
const OPEN: &str = "_-__-_";
const CLOSE: &str = "-___-";

/// Gives a reference's value, if it has one.
pub type Values<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) const STAND_INS: Values = &|reference| Some(stand_in(reference));

pub fn stand_in(reference: &str) -> String {
    format!("{OPEN}{reference}{CLOSE}")
}

/// The references whose stand-ins are in the text.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split(OPEN).skip(1).filter_map(|rest| Some(rest.split_once(CLOSE)?.0))
}

/// With each stand-in written as `${...}`, around what `spell` makes of its reference.
pub fn spelled(text: &str, spell: impl Fn(&str) -> String) -> String {
    references(text).fold(text.to_owned(), |text, name| text.replace(&stand_in(name), &format!("${{{}}}", spell(name))))
}

pub fn as_typed(text: &str) -> String {
    spelled(text, str::to_owned)
}
