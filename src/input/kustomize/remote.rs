//! The addresses that kustomize takes in place of a path.

use std::path::PathBuf;

use crate::input::RemoteSource;

pub fn is_remote(written: &str) -> bool {
    let host = written.split('/').next().unwrap_or_default();
    written.contains("://") || host.contains('@') || host.starts_with("git::") || host.starts_with("github.com")
}

/// What to fetch, and the folder in it.
pub fn parse(written: &str) -> Option<(RemoteSource, PathBuf)> {
    let (address, query) = written.trim_start_matches("git::").split_once('?').unwrap_or((written, ""));
    let address = address.trim_start_matches("git::");
    if address.starts_with("http") && [".yaml", ".yml", ".json"].iter().any(|ending| address.ends_with(ending)) {
        return Some((RemoteSource::Manifests { url: written.into() }, PathBuf::new()));
    }
    let parameter = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name));
    let revision = parameter("ref=").or_else(|| parameter("version=")).unwrap_or_default();
    let (scheme, rest) = match address.split_once("://") {
        Some((scheme, rest)) => (format!("{scheme}://"), rest),
        None if address.contains('@') => (String::new(), address),
        None => ("https://".into(), address),
    };
    // With no mark, the repo is the host and two more parts. An scp address has a colon in place of the first slash.
    let parts = if scheme.is_empty() { 2 } else { 3 };
    let after_azure_repo = || {
        let start = rest.find("_git/")? + 5;
        Some(rest[start..].find('/').map_or(rest.len(), |length| start + length))
    };
    let end = after_azure_repo().or_else(|| rest.find("//")).or_else(|| Some(rest.find(".git/")? + 4));
    let end = end.or_else(|| Some(rest.match_indices('/').nth(parts - 1)?.0)).unwrap_or(rest.len());
    let revision = percent_encoding::percent_decode_str(revision).decode_utf8().ok()?.into();
    Some((
        RemoteSource::Git { url: format!("{scheme}{}", &rest[..end]), revision },
        rest[end..].trim_matches('/').into(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_split_where_kustomize_splits_it() {
        for (written, url, revision, folder) in [
            ("github.com/a/b/c/d?ref=v1", "https://github.com/a/b", "v1", "c/d"),
            ("https://example.com/a/b/c//d?timeout=9&ref=x%2Fy", "https://example.com/a/b/c", "x/y", "d"),
            ("git@example.com:a/b/c", "git@example.com:a/b", "", "c"),
            ("git::ssh://git@example.com/a/b/c.git/d?version=2", "ssh://git@example.com/a/b/c.git", "2", "d"),
            ("https://example.com/a/b/_git/c/d", "https://example.com/a/b/_git/c", "", "d"),
        ] {
            let remote = RemoteSource::Git { url: url.into(), revision: revision.into() };
            assert_eq!(parse(written), Some((remote, folder.into())), "{written}");
        }
    }
}
