//! What must hold of each parser for any input. `tests/corpus` runs the same checks.

use zeal_cpu::{native, spirv};

// The adapter is a C library only, so its parsers are compiled here again.
#[path = "../src/object/spirv.rs"]
mod adapter_spirv;
#[path = "../src/config/parse.rs"]
mod parse;
#[path = "../src/config/usm.rs"]
mod usm;

/// A check, and its name, which is also that of its corpus.
pub type Check = (&'static str, fn(&[u8]));

pub const CHECKS: [Check; 3] = [("spirv", modules), ("binaries", binaries), ("variables", variables)];

/// The adapter passes on what the CPU device can read, and neither finds more than the bytes can describe.
fn modules(bytes: &[u8]) {
    let flaw = adapter_spirv::flaw(bytes);
    let sizes = adapter_spirv::constant_sizes(bytes);
    assert!(sizes.len() <= bytes.len() / 12, "a constant takes three words or more");
    if let Ok(interface) = spirv::parse(bytes) {
        // Only the adapter looks at the version.
        assert!(adapter_spirv::is_spirv(bytes) && flaw.is_none_or(|flaw| flaw.contains("version")));
        assert!(interface.kernels.iter().all(|kernel| kernel.parameters.len() <= bytes.len()));
    }
}

fn binaries(bytes: &[u8]) {
    if let Ok(units) = native::decode(bytes) {
        assert_eq!(native::encode(&units), bytes);
    }
    // A fuzzer cannot guess a checksum, so the bytes also become the contents of a binary.
    let (code, flags) = bytes.split_at(bytes.len() / 2);
    let constants = code.chunks(9).map(|value| (value[0].into(), value[1..].to_vec())).collect();
    let units =
        vec![native::Unit { spirv: code.into(), flags: String::from_utf8_lossy(flags).into(), constants }];
    assert_eq!(native::decode(&native::encode(&units)), Ok(units));
}

/// Case and surrounding spaces never change what a value means.
fn variables(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let shouted = format!(" {} ", text.to_ascii_uppercase());
    assert_eq!(setting::bits(&text), setting::bits(&shouted));
    assert_eq!(setting::size(&text), setting::size(&shouted));
    assert_eq!(parse::submit(&text), parse::submit(&shouted));
    assert_eq!(parse::log(&text).map(|log| log.level), parse::log(&shouted).map(|log| log.level));
    let host = |text| usm::limits(text).map(|limits| (limits, *limits.of(level_zero::MemoryKind::Host)));
    assert_eq!(host(&text), host(&shouted));
    assert_eq!(text.parse::<ur_layout::Release>(), shouted.parse());
    assert!(!parse::legacy_flag(&text) || setting::flag(&text) == Ok(true));
}
