//! The parameters of a binding, as a person would write them. Drivers send most types in binary.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Buf;
use data_encoding::HEXLOWER;

const MICROSECONDS_A_DAY: i64 = 86_400_000_000;
/// PostgreSQL counts time from the year 2000.
const EPOCH: i64 = 10_957 * MICROSECONDS_A_DAY;
/// Of `bool`, `int2`, `int4`, `int8`, `text`, `varchar`, `float4`, `float8`, `date`, `timestamptz`, `numeric` and `uuid`.
const ARRAY_TYPES: [u32; 12] = [1000, 1005, 1007, 1016, 1009, 1015, 1021, 1022, 1182, 1185, 1231, 2951];

/// `types` is a description of parameters, and `binding` what follows the names in a `Bind`. `None` if that is malformed.
pub fn as_sql(types: &[u8], mut binding: &[u8]) -> Option<Vec<String>> {
    let count = binding.try_get_u16().ok()?;
    let formats: Vec<u16> = (0..count).map(|_| binding.try_get_u16().ok()).collect::<Option<_>>()?;
    let mut types = types.get(2..)?;
    let count = usize::from(binding.try_get_u16().ok()?);
    let parameter = |index| {
        let is_binary = formats.get(index).or(formats.first()).is_some_and(|format| *format != 0);
        value(&mut binding, is_binary.then_some(types.try_get_u32().unwrap_or(0)))
    };
    (0..count).map(parameter).collect()
}

/// Takes a value with its length off the front. Without a type, it is text.
fn value(bytes: &mut &[u8], binary_type: Option<u32>) -> Option<String> {
    let Ok(length) = usize::try_from(bytes.try_get_i32().ok()?) else { return Some("NULL".into()) };
    let content = bytes.split_off(..length)?;
    let readable = binary_type.map_or_else(|| quoted(content), |type_id| binary(type_id, content));
    Some(readable.unwrap_or_else(|| format!("bytes {} of type {}", HEXLOWER.encode(content), binary_type.unwrap_or(0))))
}

fn quoted(text: &[u8]) -> Option<String> {
    Some(format!("'{}'", str::from_utf8(text).ok()?.replace('\'', "''")))
}

fn time(microseconds: i64) -> Option<String> {
    let since_1970 =
        u64::try_from(microseconds.checked_add(EPOCH)?).ok().filter(|time| *time < 253_402_300_800_000_000)?;
    Some(humantime::format_rfc3339(UNIX_EPOCH + Duration::from_micros(since_1970)).to_string())
}

/// The numbers are those of `pg_type`.
fn binary(type_id: u32, mut bytes: &[u8]) -> Option<String> {
    Some(match type_id {
        16 => (*bytes.first()? != 0).to_string(),
        20 => i64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        21 => i16::from_be_bytes(bytes.try_into().ok()?).to_string(),
        23 => i32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        700 => f32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        701 => f64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        19 | 25 | 114 | 705 | 1042 | 1043 => quoted(bytes)?,
        1082 => format!("'{:.10}'", time(i64::from(bytes.try_get_i32().ok()?).checked_mul(MICROSECONDS_A_DAY)?)?),
        1114 => format!("'{}'", time(bytes.try_get_i64().ok()?)?.trim_end_matches('Z')),
        1184 => format!("'{}'", time(bytes.try_get_i64().ok()?)?),
        1700 => numeric(bytes)?,
        2950 => {
            let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| Some(HEXLOWER.encode(bytes.get(range)?)));
            format!("'{}'", groups.into_iter().collect::<Option<Vec<_>>>()?.join("-"))
        }
        3802 => quoted(bytes.strip_prefix(&[1])?)?,
        _ if ARRAY_TYPES.contains(&type_id) => {
            let [1, _, element, length, _] = [(); 5].map(|()| bytes.try_get_u32().unwrap_or(0)) else { return None };
            let element = Some(element).filter(|element| !ARRAY_TYPES.contains(element))?;
            let elements: Option<Vec<_>> = (0..length).map(|_| value(&mut bytes, Some(element))).collect();
            format!("ARRAY[{}]", elements?.join(", "))
        }
        _ => return None,
    })
}

/// Its digits are in groups of four, and `weight` is the place of the first group.
fn numeric(mut bytes: &[u8]) -> Option<String> {
    let [_, weight, sign, scale] = [(); 4].map(|()| bytes.try_get_i16().map_or(i32::MIN, i32::from));
    if !matches!(sign, 0 | 0x4000) || !(-25..25).contains(&weight) || !(0..100).contains(&scale) {
        return None;
    }
    let group = |place: i32| {
        let group = usize::try_from(weight - place).ok().and_then(|index| bytes.as_chunks().0.get(index));
        format!("{:04}", group.map_or(0, |group| u16::from_be_bytes(*group)))
    };
    let whole: String = (0..=weight.max(0)).rev().map(group).collect();
    let fraction: String =
        (1..=25).flat_map(|place| group(-place).into_bytes()).take(scale as usize).map(char::from).collect();
    let sign = if sign == 0 { "" } else { "-" };
    let point = if scale == 0 { "" } else { "." };
    Some(format!("{sign}{:0>1}{point}{fraction}", whole.trim_start_matches('0')))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn shown(type_id: u32, content: &[u8]) -> String {
        let binding = [&[0, 1, 0, 1, 0, 1][..], &(content.len() as u32).to_be_bytes(), content].concat();
        as_sql(&[&[0, 1][..], &type_id.to_be_bytes()].concat(), &binding).unwrap().concat()
    }

    #[test]
    fn binary_values_are_shown_as_sql() {
        for (type_id, hex, expected) in [
            (16, "01", "true"),
            (20, "fffffffffffffffe", "-2"),
            (25, "69742773", "'it''s'"),
            (701, "3ff8000000000000", "1.5"),
            (1082, "00000001", "'2000-01-02'"),
            (1184, "00000000000f4240", "'2000-01-01T00:00:01Z'"),
            (1700, "0003000140000002000109291388", "-12345.50"),
            (1700, "0001ffff0000000224b8", "0.94"),
            (2950, "000102030405060708090a0b0c0d0e0f", "'00010203-0405-0607-0809-0a0b0c0d0e0f'"),
            (1007, "00000001000000010000001700000002000000010000000400000007ffffffff", "ARRAY[7, NULL]"),
            (17, "00ff", "bytes 00ff of type 17"),
        ] {
            assert_eq!(shown(type_id, &HEXLOWER.decode(hex.as_bytes()).unwrap()), expected);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_bytes_are_shown_in_bounded_space(
            type_id in prop::sample::select([&ARRAY_TYPES[..], &[16, 20, 1082, 1114, 1184, 1700, 2950, 3802]].concat()),
            content in prop::collection::vec(prop_oneof![Just(0), Just(1), any::<u8>()], 0..40),
        ) {
            prop_assert!((1..500).contains(&shown(type_id, &content).len()));
            prop_assert!(as_sql(&[0, 0], &content).is_none_or(|all| all.len() <= content.len() / 4));
        }
    }
}
