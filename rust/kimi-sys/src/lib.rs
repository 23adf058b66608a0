//! Declarations of `kimi.h`, the C interface to libkimi. The crate `kimi` is the safe way to use
//! it.
//!
//! The build script links an installed library, or else builds the source; `docs/rust.md` says how.
//! Names are those of C. A struct with a `struct_size` gets it from [`Default`].
//!
//! ```
//! use kimi_sys::*;
//! use std::ptr;
//!
//! let options = kimi_model_options { context: 256, ..Default::default() };
//! let path = c"../../examples/demo/model";
//! let mut model = ptr::null_mut();
//! let mut info = kimi_model_info::default();
//! // SAFETY: every pointer is valid for its call, and the model is released once.
//! unsafe {
//!     assert!(kimi_model_open(path.as_ptr(), &options, &mut model).is_null());
//!     assert!(kimi_model_get_info(model, &mut info).is_null());
//!     kimi_model_release(model);
//! }
//! assert_eq!(info.context, 256);
//! ```
//!
//! # The header
//!
//! It states the contract of every item.
//!
#![doc = concat!("```c\n", include_str!("../../../capi/include/kimi.h"), "```")]
#![no_std]
#![allow(non_camel_case_types)]
#![allow(missing_docs, reason = "the header, shown above, documents each item")]

mod constants;
mod functions;
mod types;

pub use constants::*;
pub use functions::*;
pub use types::*;
