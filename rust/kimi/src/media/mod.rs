//! Pictures and videos.

pub mod pixels;
mod reader;

use std::path::Path;
use std::sync::Arc;
use std::{error, fmt};

use kimi_sys as sys;

use crate::ffi::{c_enum, c_path};
use crate::handle::Handle;
use crate::{Pixels, Result};

c_enum! {
    /// What a [`Media`] is.
    pub enum MediaKind: i64 {
        /// A picture.
        Image = KIMI_MEDIA_IMAGE,
        /// A video.
        Video = KIMI_MEDIA_VIDEO,
    }
}

/// A picture or a video, to put in a [`Message`](crate::Message) or a [`Session`](crate::Session).
///
/// It never changes and belongs to no model. Clones share it, and only they are equal to it.
///
/// ```
/// use kimi::{Media, MediaKind, Pixels};
///
/// let grey = Media::from_pixels(Pixels::rgb(&[128; 64 * 48 * 3], 64, 48))?;
/// let video = Media::from_frames(vec![grey; 60], 30.0)?;
/// assert_eq!((video.kind(), video.width(), video.frames()), (MediaKind::Video, 64, 60));
/// # Ok::<(), kimi::Error>(())
/// ```
#[derive(Clone)]
pub struct Media(Arc<Handle<sys::kimi_media>>);

/// What is known of a video before its frames are read.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct VideoInfo {
    /// Of each frame, in pixels.
    pub width: usize,
    /// Likewise.
    pub height: usize,
    /// How many frames it has.
    pub frames: usize,
    /// Frames for each second, on average.
    pub fps: f64,
}

impl VideoInfo {
    /// A video of `frames` frames, each `width` by `height`.
    pub const fn new(width: usize, height: usize, frames: usize, fps: f64) -> Self {
        Self { width, height, frames, fps }
    }
}

impl Media {
    /// The most pixels in a picture, or in a frame of a video.
    pub const MAX_PIXELS: usize = sys::KIMI_MAX_IMAGE_PIXELS as usize;

    /// Copies the pixels.
    pub fn from_pixels(pixels: Pixels<'_>) -> Result<Self> {
        let pixels = pixels.to_c()?;
        // SAFETY: the call makes a handle, and checks the rows against the size of the slice.
        unsafe { Self::create(|out| sys::kimi_media_from_pixels(&pixels, out)) }
    }

    /// Copies a PNG, JPEG or WebP file, which is known by its content, and reads its header. It is
    /// decoded, and turned upright as its EXIF data says, by each call that uses it. So damage
    /// after the header is that call's error.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let (data, size) = (file.as_ptr().cast(), file.len() as u64);
        // SAFETY: the call makes a handle, and the file is a slice.
        unsafe { Self::create(|out| sys::kimi_media_from_bytes(data, size, out)) }
    }

    /// The same from a path.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = c_path(path.as_ref())?;
        // SAFETY: the call makes a handle, and the path ends with NUL.
        unsafe { Self::create(|out| sys::kimi_media_from_file(path.as_ptr(), out)) }
    }

    /// A video of all these pictures, which are of one size. A model looks at a few for each
    /// second.
    pub fn from_frames(frames: impl IntoIterator<Item = Self>, fps: f64) -> Result<Self> {
        let frames: Vec<_> = frames.into_iter().collect();
        // SAFETY: the call makes a handle, and the frames are lent.
        Self::lend(&frames, |frames, count| unsafe {
            Self::create(|out| sys::kimi_media_from_frames(frames, count, fps, out))
        })
    }

    /// The same for a video that is too long to hold: `read` gives a frame, counted from 0, and is
    /// asked only for those that are looked at.
    ///
    /// It runs within each call that uses the video, on that call's thread, and each such call asks
    /// in rising order. Its error fails that call, as [`Io`](crate::ErrorKind::Io) unless it is
    /// this crate's, and its panic unwinds out of it. It is dropped with the video's last user.
    ///
    /// ```
    /// use kimi::{Media, VideoInfo};
    ///
    /// let info = VideoInfo::new(1280, 720, 9000, 25.0);
    /// let video = Media::from_video(info, |frame| Media::from_file(format!("{frame:05}.jpg")))?;
    /// assert_eq!(video.frames(), 9000);
    /// # Ok::<(), kimi::Error>(())
    /// ```
    pub fn from_video<E: Into<Box<dyn error::Error + Send + Sync>>>(
        info: VideoInfo,
        mut read: impl FnMut(usize) -> Result<Self, E> + Send + 'static,
    ) -> Result<Self> {
        reader::video(info, Box::new(move |frame| read(frame).map_err(Into::into)))
    }

    /// Whether it is a picture or a video.
    pub fn kind(&self) -> MediaKind {
        MediaKind::from_c(self.info().kind)
    }

    /// In pixels, once upright.
    pub fn width(&self) -> usize {
        self.info().width as usize
    }

    /// In pixels, once upright.
    pub fn height(&self) -> usize {
        self.info().height as usize
    }

    /// 1 for a picture.
    pub fn frames(&self) -> usize {
        self.info().frames as usize
    }

    /// Lends an array of handles and its size to `body`, which makes one call with them. If a
    /// video's reader fails in that call, so does this, and in the same way.
    pub(crate) fn lend<T>(
        media: &[Self],
        body: impl FnOnce(*const *mut sys::kimi_media, u64) -> Result<T>,
    ) -> Result<T> {
        let handles: Vec<_> = media.iter().map(|each| each.0.raw()).collect();
        reader::watch(|| body(handles.as_ptr(), handles.len() as u64))
    }

    /// # Safety
    ///
    /// As for `Handle::create`.
    unsafe fn create(
        make: impl FnOnce(*mut *mut sys::kimi_media) -> *mut sys::kimi_error,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Handle::create(None, make) }.map(Arc::new).map(Self)
    }

    fn info(&self) -> sys::kimi_media_info {
        // SAFETY: the call is allowed at any time.
        unsafe { self.0.get(sys::kimi_media_get_info) }
    }
}

impl PartialEq for Media {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Media {}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Media")
            .field("kind", &self.kind())
            .field("width", &self.width())
            .field("height", &self.height())
            .field("frames", &self.frames())
            .finish()
    }
}
