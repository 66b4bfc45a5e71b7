//! Real source trees: those of the libraries that this project is built with.

use std::path::Path;
use std::process::Command;

use glovebox_tests::client::text;
use glovebox_tests::process::run;
use glovebox_tests::{Value, files_under};

/// Fills each folder with so many files, from the libraries in the order of their names. The first library is `0`.
pub fn copy_libraries(folders: &[(&Path, usize)]) {
    let listed = run(Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--format-version=1"])
        .arg("--filter-platform=host-tuple"));
    let listed: Value = serde_json::from_str(&listed).unwrap();
    let libraries = listed["packages"].as_array().unwrap().iter().filter(|package| !package["source"].is_null());
    let mut files = Vec::new();
    for (number, library) in libraries.enumerate() {
        let root = Path::new(text(&library["manifest_path"])).parent().unwrap();
        let mut own = files_under(root);
        own.sort();
        files.extend(
            own.into_iter().map(|file| (Path::new(&number.to_string()).join(file.strip_prefix(root).unwrap()), file)),
        );
    }
    for (folder, count) in folders {
        let copy = |(name, file): &(_, _)| {
            std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            std::fs::copy(file, folder.join(name)).unwrap()
        };
        println!("A tree of {count} files has {} MB", files[..*count].iter().map(copy).sum::<u64>() / 1_000_000);
    }
}
