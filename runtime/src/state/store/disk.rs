//! Local files. They have no names, so nothing is left of them however the process ends.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::{Error, Result};

/// Past the page cache, offsets, lengths and addresses must be multiples of this.
pub(super) const SECTOR_BYTES: usize = 4096;

/// What is much larger than the page cache would only push useful pages out, at a high cost in CPU time.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum PageCache {
    #[default]
    Use,
    /// If the file system can.
    Bypass,
}

pub(super) type CreateFile = fn(&Path) -> io::Result<File>;

pub(super) fn create_unnamed(folder: &Path) -> io::Result<File> {
    std::fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder)
}

/// The folders of `io.tmp.dirs`, which take turns.
pub(super) struct Disk {
    folders: Vec<PathBuf>,
    turn: AtomicUsize,
    create: CreateFile,
}

impl Disk {
    pub fn new(mut folders: Vec<PathBuf>, create: CreateFile) -> Self {
        if folders.is_empty() {
            folders.push(std::env::temp_dir());
        }
        Self { folders, turn: AtomicUsize::new(0), create }
    }

    pub fn create_file(&self) -> Result<LocalFile> {
        let folder = &self.folders[self.turn.fetch_add(1, Relaxed) % self.folders.len()];
        let file = (self.create)(folder).map_err(|cause| failure("write", folder, cause))?;
        // Reading ahead would only push useful pages out. Merges ask for large ranges themselves.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random);
        Ok(LocalFile { file: Arc::new(file), direct: Arc::default(), folder: folder.clone() })
    }
}

#[derive(Clone)]
pub(super) struct LocalFile {
    pub file: Arc<File>,
    /// The same file, opened past the page cache.
    direct: Arc<OnceLock<Option<File>>>,
    pub folder: PathBuf,
}

impl LocalFile {
    pub fn read(&self, range: Range<u64>, page_cache: PageCache) -> Result<Bytes> {
        self.try_read(range, page_cache).map_err(|cause| failure("read", &self.folder, cause))
    }

    pub fn try_read(&self, range: Range<u64>, page_cache: PageCache) -> io::Result<Bytes> {
        if let Some(content) = self.direct(page_cache).and_then(|direct| read_sectors(direct, range.clone()))
        {
            return Ok(content);
        }
        let mut content = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut content, range.start).map(|()| content.into())
    }

    #[cfg(target_os = "linux")]
    fn direct(&self, page_cache: PageCache) -> Option<&File> {
        use rustix::fs::{Mode, OFlags};
        use std::os::fd::AsRawFd;
        let reopen = || {
            let (path, flags) =
                (format!("/proc/self/fd/{}", self.file.as_raw_fd()), OFlags::RDWR | OFlags::CLOEXEC);
            rustix::fs::open(path, flags | OFlags::DIRECT, Mode::empty()).ok().map(File::from)
        };
        (page_cache == PageCache::Bypass).then(|| self.direct.get_or_init(reopen))?.as_ref()
    }

    #[cfg(not(target_os = "linux"))]
    fn direct(&self, _: PageCache) -> Option<&File> {
        self.direct.get()?.as_ref()
    }

    /// Lets the kernel start on a read, so that the disk works on many at once.
    #[cfg(target_os = "linux")]
    pub fn announce_read(&self, range: Range<u64>) {
        if let length @ Some(_) = std::num::NonZero::new(range.end - range.start) {
            let _ = rustix::fs::fadvise(&*self.file, range.start, length, rustix::fs::Advice::WillNeed);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn announce_read(&self, _: Range<u64>) {}

    pub fn write(&self, offset: u64, content: &[u8], page_cache: PageCache) -> Result<()> {
        if self.direct(page_cache).is_some_and(|direct| write_sectors(direct, offset, content)) {
            return Ok(());
        }
        self.file.write_all_at(content, offset).map_err(|cause| failure("write", &self.folder, cause))
    }

    /// Dirty pages count against a container's memory, and cannot be reclaimed until they are written.
    pub fn write_back(&self) -> Result<()> {
        self.file.sync_data().map_err(|cause| failure("write", &self.folder, cause))
    }
}

/// `None` if that fails in any way. The page cache then either does better, or tells why.
fn read_sectors(direct: &File, range: Range<u64>) -> Option<Bytes> {
    let before = range.start as usize % SECTOR_BYTES;
    let needed = before + (range.end - range.start) as usize;
    let length = needed.next_multiple_of(SECTOR_BYTES);
    let mut buffer = vec![0; length + SECTOR_BYTES];
    let start = buffer.as_ptr().align_offset(SECTOR_BYTES);
    let read = direct.read_at(&mut buffer[start..start + length], range.start - before as u64).ok()?;
    (read >= needed).then(|| Bytes::from(buffer).slice(start + before..start + needed))
}

/// Says whether it could, which it cannot if `content` begins or ends within a sector.
fn write_sectors(direct: &File, offset: u64, content: &[u8]) -> bool {
    let mut buffer = Vec::<u8>::with_capacity(content.len() + SECTOR_BYTES);
    let start = buffer.as_ptr().align_offset(SECTOR_BYTES);
    buffer.resize(start, 0);
    buffer.extend_from_slice(content);
    direct.write_all_at(&buffer[start..], offset).is_ok()
}

fn failure(operation: &str, folder: &Path, cause: io::Error) -> Error {
    Error::msg(format_args!(
        "cannot {operation} state in the local folder {}: {cause}; \
         set `io.tmp.dirs` to a folder on a working disk with enough room",
        folder.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_is_the_same_through_the_page_cache_and_past_it() {
        // The temporary folder may be in memory, where nothing can be bypassed.
        let folder = std::env::current_exe().unwrap().with_file_name("");
        let file = Disk::new(vec![folder], create_unnamed).create_file().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let content = Vec::from_iter((0..10 * SECTOR_BYTES + 77).map(|_| random.u8(..)));
        for (index, piece) in content.chunks(2 * SECTOR_BYTES).enumerate() {
            let page_cache = if index % 3 == 0 { PageCache::Use } else { PageCache::Bypass };
            file.write((index * 2 * SECTOR_BYTES) as u64, piece, page_cache).unwrap();
        }
        for page_cache in [PageCache::Bypass, PageCache::Use] {
            for start in [0, 1, SECTOR_BYTES - 1, SECTOR_BYTES, 10 * SECTOR_BYTES + 5] {
                for end in [start + 1, random.usize(start..content.len()), content.len()] {
                    assert!(file.read(start as u64..end as u64, page_cache).unwrap() == content[start..end]);
                }
            }
            assert!(file.read(0..content.len() as u64 + 1, page_cache).is_err());
        }
    }
}
