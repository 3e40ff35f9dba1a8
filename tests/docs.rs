//! The manual and the examples say only what works.

use std::fs::{read_dir, read_to_string};
use std::path::PathBuf;

use crate::support::*;

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn pages() -> Vec<PathBuf> {
    [vec!["README.md".into()], files("docs", "md"), files("examples/playground", "md")].concat()
}

#[test]
fn every_configuration_shown_is_valid() {
    let mut shown: Vec<_> = files("examples", "yaml").iter().map(|path| read_to_string(path).unwrap()).collect();
    for page in pages() {
        let page = read_to_string(page).unwrap();
        shown.extend(page.split("```yaml\n").skip(1).map(|block| block.split("```").next().unwrap().to_owned()));
    }
    assert!(shown.len() > 10);
    let aws = Aws::start();
    for text in shown {
        let output = aws.cli("doctor --offline", &json!(text));
        assert_eq!(output.code, 0, "{text}{output:?}");
    }
}

#[test]
fn every_link_between_files_leads_somewhere() {
    for page in pages() {
        let text = read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            assert!(page.with_file_name(link).exists() || link.is_empty(), "{}: {link}", page.display());
        }
    }
}
