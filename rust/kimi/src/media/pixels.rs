//! A picture in the caller's memory.

use std::fmt;

use kimi_sys as sys;

use crate::Result;
use crate::ffi::unset_is_zero;

/// Rows of 8-bit pixels, from the top, for [`Media::from_pixels`](crate::Media::from_pixels).
#[derive(Clone, Copy)]
#[must_use]
pub struct Pixels<'a> {
    data: &'a [u8],
    width: usize,
    height: usize,
    channels: u64,
    row_bytes: Option<usize>,
}

impl<'a> Pixels<'a> {
    /// Three bytes each: red, green and blue.
    pub fn rgb(data: &'a [u8], width: usize, height: usize) -> Self {
        Self { data, width, height, channels: 3, row_bytes: None }
    }

    /// The same with a fourth, alpha, by which the others are not premultiplied.
    pub fn rgba(data: &'a [u8], width: usize, height: usize) -> Self {
        Self { channels: 4, ..Self::rgb(data, width, height) }
    }

    /// How far it is from one row to the next. By default they have no gaps.
    pub fn row_bytes(self, bytes: usize) -> Self {
        Self { row_bytes: Some(bytes), ..self }
    }

    /// Its pointer is valid for `'a`.
    pub(super) fn to_c(self) -> Result<sys::kimi_pixels> {
        Ok(sys::kimi_pixels {
            data: self.data.as_ptr().cast(),
            size: self.data.len() as u64,
            width: self.width as u64,
            height: self.height as u64,
            channels: self.channels,
            row_bytes: unset_is_zero("row_bytes", self.row_bytes)?,
            ..Default::default()
        })
    }
}

impl fmt::Debug for Pixels<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pixels")
            .field("width", &self.width)
            .field("height", &self.height)
            .field("channels", &self.channels)
            .finish_non_exhaustive()
    }
}
