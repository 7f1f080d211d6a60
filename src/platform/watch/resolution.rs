//! The folders to watch so that we learn when a path comes to mean another file.

use std::fs;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

#[derive(Debug, Default, PartialEq)]
pub struct Resolution {
    /// Directory entries, by their real folders, whose coming or going changes the resolution: each
    /// symlink on the way, the first part that is missing, and the end.
    pub entries: Vec<PathBuf>,
    /// Where the path leads, if the folder there exists. The last part itself need not.
    pub end: Option<PathBuf>,
    pub is_folder: bool,
}

impl Resolution {
    /// Follows an absolute path as the kernel would, dangling links and all.
    pub fn of(path: &Path) -> Self {
        let parts = |path: &Path| {
            path.components()
                .rev()
                .map(|part| PathBuf::from(part.as_os_str()))
                .collect::<Vec<_>>()
        };
        let (mut resolution, mut here, mut rest) = (Self::default(), PathBuf::new(), parts(path));
        while let Some(part) = rest.pop() {
            if part.components().next() == Some(Component::ParentDir) {
                here.pop();
                continue;
            }
            let next = here.join(part);
            if let Ok(target) = fs::read_link(&next) {
                resolution.entries.push(next);
                if resolution.entries.len() > MAX_LINKS {
                    return resolution;
                }
                rest.extend(parts(&target));
            } else if rest.is_empty() || next.is_dir() {
                here = next;
            } else {
                resolution.entries.push(next);
                return resolution;
            }
        }
        resolution.entries.push(here.clone());
        (resolution.is_folder, resolution.end) = (here.is_dir(), Some(here));
        resolution
    }
}
