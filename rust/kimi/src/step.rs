//! Evaluating many sessions from one thread.

use std::ptr;

use kimi_sys as sys;

use crate::{Error, Exclusive, Generation, Model, Reply, Result, Session};

/// What [`Model::step`] takes: a [`Session`], or a [`Generation`] or [`Reply`] that holds one. Use
/// `&mut dyn Steppable` to mix them. It cannot be implemented elsewhere.
pub trait Steppable: Sealed {}

pub trait Sealed {
    /// A session that nothing can reach but through `self`.
    fn stepped_session(&self) -> &Session;
}

impl Steppable for Session {}
impl Sealed for Session {
    fn stepped_session(&self) -> &Session {
        self
    }
}

impl<S: Exclusive<Session>, P> Steppable for Generation<S, P> {}
impl<S: Exclusive<Session>, P> Sealed for Generation<S, P> {
    fn stepped_session(&self) -> &Session {
        self.session()
    }
}

impl<S: Exclusive<Session>> Steppable for Reply<S> {}
impl<S: Exclusive<Session>> Sealed for Reply<S> {
    fn stepped_session(&self) -> &Session {
        self.session()
    }
}

impl Model {
    /// Runs one step over the tokens that are pending in `sessions`, reading the weights once for
    /// all. It may take more steps for all to become [ready](Session::is_ready). Those with nothing
    /// pending are passed over, and they may differ from one step to the next.
    ///
    /// A session that fails, or is cancelled, keeps its pending tokens and does not disturb the
    /// rest. This returns the first such failure, and [`step_each`](Self::step_each) all of them.
    ///
    /// ```
    /// # let model = kimi::Model::open("../../examples/demo/model")?;
    /// let mut sessions = [model.session()?, model.session()?];
    /// sessions[0].enqueue(&[1, 2, 3])?;
    /// sessions[1].enqueue(&[4, 5])?;
    /// model.step(&mut sessions)?;
    /// assert!(sessions.iter().all(|session| session.is_ready()));
    /// assert_eq!(model.counters().steps, 1);
    /// # Ok::<(), kimi::Error>(())
    /// ```
    pub fn step<'a, T: Steppable + ?Sized + 'a>(
        &self,
        sessions: impl IntoIterator<Item = &'a mut T>,
    ) -> Result<()> {
        let sessions = handles(sessions);
        let count = sessions.len() as u64;
        // SAFETY: the sessions are ours alone for `'a`, which outlasts the call.
        unsafe {
            self.handle().call(|model| {
                sys::kimi_model_step(model, sessions.as_ptr(), count, ptr::null_mut())
            })
        }
    }

    /// The same, with an outcome for each session, in their order. The call as a whole fails if
    /// nothing could be run, as when a session belongs to another model.
    pub fn step_each<'a, T: Steppable + ?Sized + 'a>(
        &self,
        sessions: impl IntoIterator<Item = &'a mut T>,
    ) -> Result<Vec<Result<()>>> {
        let sessions = handles(sessions);
        let count = sessions.len() as u64;
        let mut errors = vec![ptr::null_mut(); sessions.len()];
        let mut outcomes = Vec::new();
        // SAFETY: as in `step`. There is room for an error for each session, and each is taken
        // once.
        unsafe {
            self.handle().call(|model| {
                let error =
                    sys::kimi_model_step(model, sessions.as_ptr(), count, errors.as_mut_ptr());
                outcomes.extend(errors.into_iter().map(|error| Error::take(error)));
                error
            })
        }?;
        Ok(outcomes)
    }
}

fn handles<'a, T: Steppable + ?Sized + 'a>(
    sessions: impl IntoIterator<Item = &'a mut T>,
) -> Vec<*mut sys::kimi_session> {
    sessions.into_iter().map(|holder| holder.stepped_session().handle().raw()).collect()
}
