//! What a generation or a reply may hold.

use std::borrow::Borrow;

use crate::{Sampler, Session};

/// A `T` that nothing else can reach: either `T` itself or `&mut T`.
///
/// It lets a [`Generation`](crate::Generation) or a [`Reply`](crate::Reply) borrow its session for
/// a loop, or own it in order to be stored or sent to a thread. It cannot be implemented elsewhere.
pub trait Exclusive<T>: Borrow<T> + Sealed {}

/// Soundness rests on this: another type could lend one session at first, and later hand that out
/// while the library still changes it.
pub trait Sealed {}

macro_rules! exclusive {
    ($($type:ty),*) => {$(
        impl Sealed for $type {}
        impl Sealed for &mut $type {}
        impl Exclusive<$type> for $type {}
        impl Exclusive<$type> for &mut $type {}
    )*};
}

exclusive!(Session, Sampler);
