//! Has the values of flags read as those of variables are.

use std::ffi::OsStr;
use std::marker::PhantomData;

use clap::builder::{OsStringValueParser, PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, Command, ValueEnum};
use setting::{Parsed, Place};

/// A flag's parser, from a reader that says what it expected.
pub fn read<T: Clone + Send + Sync + 'static>(
    reader: fn(&str) -> Parsed<T>,
) -> impl TypedValueParser<Value = T> {
    StringValueParser::new().try_map(move |text| reader(&text).map_err(|what| format!("expected {what}")))
}

pub fn place() -> impl TypedValueParser<Value = Place> {
    OsStringValueParser::new().map(|value| Place::new(&value))
}

/// What a value is called on the command line.
pub fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

/// The value of that name.
pub fn choice<E: ValueEnum>(text: &str) -> Parsed<E> {
    let names: Vec<_> = E::value_variants().iter().map(name).collect();
    setting::choice(text, names.iter().map(String::as_str).zip(E::value_variants().iter().cloned()))
}

/// A flag's parser for a [`choice`], whose names help and completions list.
pub fn named<E: ValueEnum + Send + Sync + 'static>() -> impl TypedValueParser<Value = E> {
    Named(PhantomData)
}

#[derive(Clone)]
struct Named<E>(PhantomData<E>);

impl<E: ValueEnum + Send + Sync + 'static> TypedValueParser for Named<E> {
    type Value = E;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, value: &OsStr) -> Result<E, clap::Error> {
        read(choice).parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(E::value_variants().iter().filter_map(E::to_possible_value)))
    }
}
