//! The folders to watch so that we learn when a path comes to mean another file.

use std::fs;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

#[derive(Debug, Default, PartialEq)]
pub struct Route {
    /// Directory entries, by their real folders, whose coming or going changes the route: each
    /// symlink on the way, the first part that is missing, and the end.
    pub entries: Vec<PathBuf>,
    /// Where the path leads, if the folder there exists. The last part itself need not.
    pub end: Option<PathBuf>,
    pub is_folder: bool,
}

impl Route {
    /// Follows an absolute path as the kernel would, dangling links and all.
    pub fn of(path: &Path) -> Self {
        let parts = |path: &Path| {
            path.components()
                .rev()
                .map(|part| PathBuf::from(part.as_os_str()))
                .collect::<Vec<_>>()
        };
        let (mut route, mut here, mut rest) = (Self::default(), PathBuf::new(), parts(path));
        while let Some(part) = rest.pop() {
            if part.components().next() == Some(Component::ParentDir) {
                here.pop();
                continue;
            }
            let next = here.join(part);
            if let Ok(target) = fs::read_link(&next) {
                route.entries.push(next);
                if route.entries.len() > MAX_LINKS {
                    return route;
                }
                rest.extend(parts(&target));
            } else if rest.is_empty() || next.is_dir() {
                here = next;
            } else {
                route.entries.push(next);
                return route;
            }
        }
        route.entries.push(here.clone());
        (route.is_folder, route.end) = (here.is_dir(), Some(here));
        route
    }
}
