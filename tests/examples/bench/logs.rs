//! Made-up logs of any size, whose templates are known. The nth template of `messages.txt` is a nth as frequent as the first.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// So many different messages repeat, with ever later times.
const MESSAGES: usize = 100_003;
const LINES_IN_A_SECOND: usize = 200;
const NAMES: &str = "ada bo chen dara eli femi gus hana ivo jun kai lena mo nia omar pia quin ravi sol tove";
const QUEUES: &str = "mail images invoices refunds exports search audit shipping";

#[derive(Clone, Copy)]
pub enum Form {
    Text,
    Json,
    /// Not a log, but the samples of 200 series.
    Table,
}

fn value(kind: &str, random: &mut StdRng) -> String {
    let number = random.random::<u64>();
    let one_of = |words: &str| words.split(' ').cycle().nth(number as usize % 40).unwrap().to_owned();
    match kind {
        "n" => (number % 1_000_000).to_string(),
        "small" => (number % 20).to_string(),
        "ms" => (number % 900).to_string(),
        "ip" => format!("10.0.{}.{}", number as u8, (number >> 8) as u8),
        "hex" => format!("{number:016x}"),
        "uuid" => format!(
            "{:08x}-{:04x}-4{:03x}-9{:03x}-{:012x}",
            number as u32,
            (number >> 20) as u16,
            number >> 52,
            number % 4093,
            number >> 16
        ),
        "name" => one_of(NAMES),
        _ => one_of(QUEUES),
    }
}

/// Returns the number of each line's template.
pub fn write(path: &Path, form: Form, bytes: usize) -> Vec<u8> {
    let (templates, mut random) = (Vec::from_iter(include_str!("messages.txt").lines()), StdRng::seed_from_u64(1));
    let weights = WeightedIndex::new((1..=templates.len()).map(|place| 1.0 / place as f64)).unwrap();
    let mut message = |index| {
        let template = weights.sample(&mut random);
        let parts = templates[template].split(['{', '}']).enumerate();
        let line: String =
            parts.map(|(place, part)| if place % 2 == 0 { part.into() } else { value(part, &mut random) }).collect();
        let (level, text) = line.split_once(' ').unwrap();
        let after_time = match form {
            Form::Text => format!(" {line}\n"),
            Form::Json => format!("\",\"level\":\"{level}\",\"msg\":\"{text}\",\"pid\":41}}\n"),
            Form::Table => format!(",requests_in_flight,web-{},{}\n", index % LINES_IN_A_SECOND, 100 + index % 13),
        };
        (template as u8, after_time)
    };
    let count = if let Form::Table = form { 13 * LINES_IN_A_SECOND } else { MESSAGES };
    let messages = Vec::from_iter((0..count).map(&mut message));
    let fractions =
        Vec::from_iter((0..LINES_IN_A_SECOND).map(|line| format!(".{:03}Z", line * 1000 / LINES_IN_A_SECOND)));

    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let (mut file, mut truth, mut written) = (BufWriter::new(File::create(path).unwrap()), Vec::new(), 0);
    let mut lines = String::from(if let Form::Table = form { "time,metric,host,value\n" } else { "" });
    for second in 0.. {
        let start = if let Form::Json = form { "{\"time\":\"" } else { "" };
        let (day, hour) = (10 + second / 86_400, second / 3600 % 24);
        let time = format!("{start}2026-03-{day}T{hour:02}:{:02}:{:02}", second / 60 % 60, second % 60);
        for fraction in &fractions {
            let (template, rest) = &messages[truth.len() % count];
            truth.push(*template);
            lines = lines + &time + fraction + rest;
        }
        file.write_all(lines.as_bytes()).unwrap();
        written += std::mem::take(&mut lines).len();
        if written >= bytes {
            break;
        }
    }
    truth
}
