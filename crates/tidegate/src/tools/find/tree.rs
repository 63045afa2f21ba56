//! The files that a walk found, as a tree in which each name is held once.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

/// A file or folder in [`Files`].
pub(crate) type Id = u32;
/// The folder that all paths start from. It has no name.
pub(crate) const TOP: Id = 0;

#[derive(Default)]
struct Node {
    parent: Id,
    /// The files in it or, for a file, 1.
    files: u32,
    /// Its name starts where that of the node before it ends. A folder's ends in a slash.
    name_end: u32,
    /// How many of its rows can be shown.
    held: u32,
    /// The rows that it stands for.
    rows: u64,
}

/// A parent always comes before its children.
pub(crate) struct Files {
    nodes: Vec<Node>,
    names: String,
    folders: HashTable<Id>,
    hasher: RandomState,
    /// The folder of the last file, which is mostly that of the next.
    last: (String, Id),
}

impl Default for Files {
    fn default() -> Self {
        let (names, folders, hasher, last) = Default::default();
        Self { nodes: vec![Node::default()], names, folders, hasher, last }
    }
}

impl Files {
    /// Adds a file that stands for `rows` rows, all of which can be shown.
    pub fn add(&mut self, path: &str, rows: u32) -> Id {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if self.last.0 != folder {
            self.last.1 = folder.split_inclusive('/').fold(TOP, |parent, name| self.folder(parent, name));
            folder.clone_into(&mut self.last.0);
        }
        self.push(self.last.1, name, 1, rows)
    }

    pub fn set_rows(&mut self, file: Id, rows: u64) {
        self.nodes[file as usize].rows = rows;
    }

    pub fn add_held(&mut self, file: Id, rows: u32) {
        self.nodes[file as usize].held += rows;
    }

    fn folder(&mut self, parent: Id, name: &str) -> Id {
        let hash = self.hasher.hash_one((parent, name));
        if let Some(&known) = self.folders.find(hash, |&id| self.key(id) == (parent, name)) {
            return known;
        }
        let (id, mut folders) = (self.push(parent, name, 0, 0), std::mem::take(&mut self.folders));
        folders.insert_unique(hash, id, |&id| self.hasher.hash_one(self.key(id)));
        self.folders = folders;
        id
    }

    fn push(&mut self, parent: Id, name: &str, files: u32, rows: u32) -> Id {
        self.names.push_str(name);
        let name_end = u32::try_from(self.names.len()).expect("the names take less than 4 GiB");
        self.nodes.push(Node { parent, files, name_end, held: rows, rows: rows.into() });
        (self.nodes.len() - 1) as Id
    }

    fn key(&self, id: Id) -> (Id, &str) {
        let (before, node) = (&self.nodes[id as usize - 1], &self.nodes[id as usize]);
        (node.parent, &self.names[before.name_end as usize..node.name_end as usize])
    }

    pub fn sort(mut self) -> Sorted {
        self.folders = HashTable::new();
        for at in (1..self.nodes.len()).rev() {
            let Node { parent, files, held, rows, .. } = self.nodes[at];
            self.nodes[parent as usize].held += held;
            self.nodes[parent as usize].files += files;
            self.nodes[parent as usize].rows += rows;
        }
        let mut order: Vec<_> = (1..self.nodes.len() as Id).collect();
        order.sort_unstable_by_key(|&id| self.key(id));
        Sorted { files: self, order }
    }
}

/// All the files, in the order of their paths, with the totals of each folder.
pub(crate) struct Sorted {
    files: Files,
    /// By parent, and then by name.
    order: Vec<Id>,
}

impl Sorted {
    fn node(&self, id: Id) -> &Node {
        &self.files.nodes[id as usize]
    }

    pub fn name(&self, id: Id) -> &str {
        self.files.key(id).1
    }

    pub fn files(&self, id: Id) -> u64 {
        self.node(id).files.into()
    }

    pub fn rows(&self, id: Id) -> u64 {
        self.node(id).rows
    }

    pub fn held(&self, id: Id) -> u64 {
        self.node(id).held.into()
    }

    pub fn is_file(&self, id: Id) -> bool {
        id != TOP && !self.name(id).ends_with('/')
    }

    pub fn children(&self, folder: Id) -> &[Id] {
        let rest = &self.order[self.order.partition_point(|&id| self.node(id).parent < folder)..];
        &rest[..rest.partition_point(|&id| self.node(id).parent == folder)]
    }

    /// Calls `visit` with each file and its path.
    pub fn each(&self, mut visit: impl FnMut(Id, &str)) {
        let (mut path, mut open) = (String::new(), vec![(self.children(TOP).iter(), 0)]);
        while let Some((children, folder_len)) = open.last_mut() {
            let Some(&child) = children.next() else {
                open.pop();
                continue;
            };
            path.replace_range(*folder_len.., self.name(child));
            if self.is_file(child) {
                visit(child, &path);
            } else {
                open.push((self.children(child).iter(), path.len()));
            }
        }
    }
}
