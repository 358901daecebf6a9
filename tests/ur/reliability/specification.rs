//! Reads each function's parameters, and the errors that they can cause, from the release's `ur_api.h`.

use std::fs;

use test_support::{Release, toolchain};
use ur_sys::*;

pub struct Parameter {
    pub name: String,
    /// Without `const` or spaces, such as `void*`.
    pub kind: String,
}

/// A way to get one parameter wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mistake {
    Null,
    UnknownValue,
}

pub struct Function {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The parameter, and the error.
    pub mistakes: Vec<(String, Mistake, ur_result_t)>,
}

pub fn functions(release: Release) -> Vec<Function> {
    let header = toolchain::runtime(release).join("include/unified-runtime/ur_api.h");
    fs::read_to_string(header).unwrap().split("\n////////").filter_map(function).collect()
}

fn function(section: &str) -> Option<Function> {
    let (comment, declaration) = section.split_once("\nUR_APIEXPORT ur_result_t UR_APICALL")?;
    let code: String = declaration.lines().filter(|line| !line.trim_start().starts_with("///")).collect();
    let (name, list) = code.split_once(')')?.0.split_once('(')?;
    let parameter = |text: &str| {
        let (kind, name) = text.split_at(text.rfind([' ', '*'])? + 1);
        Some(Parameter { name: name.into(), kind: kind.replace("const", "").replace(' ', "") })
    };
    let parameters: Vec<_> = list.split(',').filter_map(parameter).collect();

    let (mut mistakes, mut error) = (Vec::new(), "");
    for line in comment.lines().map(|line| line.trim_start_matches(['/', ' '])) {
        error = line.strip_prefix("- ::UR_RESULT_ERROR_").unwrap_or(error);
        let condition = line.strip_prefix("+ `").and_then(|rest| rest.strip_suffix('`')).unwrap_or_default();
        let (name, mistake, result) = match (error, &condition.split(' ').collect::<Vec<_>>()[..]) {
            ("INVALID_NULL_HANDLE", &["NULL", "==", name]) => {
                (name, Mistake::Null, UR_RESULT_ERROR_INVALID_NULL_HANDLE)
            }
            ("INVALID_NULL_POINTER", &["NULL", "==", name]) => {
                (name, Mistake::Null, UR_RESULT_ERROR_INVALID_NULL_POINTER)
            }
            ("INVALID_ENUMERATION", &[_, "<" | "&", name]) => {
                (name, Mistake::UnknownValue, UR_RESULT_ERROR_INVALID_ENUMERATION)
            }
            _ => continue,
        };
        if parameters.iter().any(|parameter| parameter.name == name) {
            mistakes.push((name.into(), mistake, result));
        }
    }
    Some(Function { name: name.trim().into(), parameters, mistakes })
}
