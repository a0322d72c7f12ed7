//! The files that lie beside an LDBC Graphalytics `.e` file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::declared::{Count, Declared};
use super::error::{Printable, Result};
use super::lines::{Lines, Watch};

/// If `path` is `NAME.e` or `NAME.e.gz`, the file `NAME.to` or `NAME.to.gz`.
pub(super) fn sibling(path: &Path, to: &str) -> Option<PathBuf> {
    has_extension(path, "e").then_some(())?;
    let endings = [to.to_owned(), to.to_uppercase(), format!("{to}.gz")];
    endings.into_iter().map(|it| unzipped(path).with_extension(it)).find(|it| it.is_file())
}

/// In any case, and perhaps before `.gz`.
pub(super) fn has_extension(path: impl AsRef<Path>, extension: &str) -> bool {
    unzipped(path.as_ref()).extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

fn unzipped(path: &Path) -> PathBuf {
    let is_zipped = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz"));
    if is_zipped { path.with_extension("") } else { path.to_owned() }
}

/// What the `.properties` file says about the edges at `path`, if there is one.
pub(super) fn declared(path: &Path, watch: Watch) -> Result<Declared> {
    let mut declared = Declared::default();
    let Some(file) = sibling(path, "properties") else { return Ok(declared) };
    let (mut lines, mut all) = (Lines::open(&file, watch)?, HashMap::new());
    while let Some(line) = lines.peek()? {
        if let Some((key, value)) = String::from_utf8_lossy(line).split_once('=') {
            all.insert(key.trim().to_owned(), value.trim().to_owned());
        }
        lines.skip()?;
    }
    let stem = unzipped(path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let graphs: Vec<&str> =
        all.keys().filter_map(|it| it.strip_prefix("graph.")?.strip_suffix(".directed")).collect();
    // Files get renamed, and their properties do not.
    let graph = if let [only] = graphs[..] { only } else { &stem };
    let get = |key: &str| all.get(&format!("graph.{graph}.{key}"));
    let count = |key| {
        let place = format!("`{}`", Printable(lines.name.as_bytes()));
        Some(Count { value: get(key)?.parse().ok()?, place, line: None })
    };
    declared.is_directed = get("directed").and_then(|it| it.to_lowercase().parse().ok());
    declared.is_edge_list = declared.is_directed.is_some();
    (declared.vertices, declared.edges) = (count("meta.vertices"), count("meta.edges"));
    if let (Some(names), Some(weight)) = (get("edge-properties.names"), get("sssp.weight-property"))
    {
        declared.weight_column =
            names.split(',').position(|it| it.trim() == weight).map(|it| it + 2);
    }
    Ok(declared)
}
