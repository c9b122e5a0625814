//! A [`Failure`] inside an error that must keep its type, as that of a retried closure must.

use std::{any::Any, error::Error, io};

use crate::{
    BoxError, Class, Failure,
    recognise::{self, AnyError},
};

/// The failure that `error` is or holds, if it is of a type that converts into one.
pub fn find(error: &dyn Any) -> Option<Failure> {
    let context = error.downcast_ref::<anyhow::Error>();
    if let Some(failure) = context.and_then(|report| report.downcast_ref::<Failure>()) {
        return Some(failure.clone());
    }
    recognise::chain(as_error(error)?).find_map(|link| {
        #[cfg(feature = "grpc")]
        if let Some(status) = link.downcast_ref::<tonic::Status>()
            && (status.metadata().as_ref()).contains_key(crate::http::FAILURE_CLASS)
        {
            return Some(crate::grpc::recognise(status));
        }
        Failure::behind(link)
    })
}

fn as_error(error: &dyn Any) -> Option<&AnyError> {
    fn of<E: Error + 'static>(error: &dyn Any) -> Option<&AnyError> {
        Some(error.downcast_ref::<E>()?)
    }
    let known = of::<Failure>(error)
        .or_else(|| Some(&**error.downcast_ref::<BoxError>()?))
        .or_else(|| Some(&**error.downcast_ref::<Box<dyn Error>>()?))
        .or_else(|| Some(error.downcast_ref::<anyhow::Error>()?.as_ref()))
        .or_else(|| of::<io::Error>(error));
    #[cfg(feature = "http")]
    let known = known
        .or_else(|| of::<hyper::Error>(error))
        .or_else(|| of::<hyper_util::client::legacy::Error>(error));
    #[cfg(feature = "reqwest")]
    let known = known.or_else(|| of::<reqwest::Error>(error));
    #[cfg(feature = "reqwest-middleware")]
    let known = known.or_else(|| of::<reqwest_middleware::Error>(error));
    #[cfg(feature = "grpc")]
    let known = known
        .or_else(|| of::<tonic::Status>(error))
        .or_else(|| of::<tonic::transport::Error>(error));
    known
}

/// Gives the error of a call's last attempt the doubt of the whole call, and its ban on retries.
pub fn amend<E: 'static>(mut error: E, whole: &Failure) -> E {
    if let Some(failure) = find_mut(&mut error) {
        *failure = failure.clone().with_caution_of(whole);
        return error;
    }
    // A wrapper hides the error's own type from a downcast. Only a doubt is worth that.
    let shows_doubt = || find(&error).is_some_and(|it| it.class() == Class::Ambiguous);
    if whole.class() != Class::Ambiguous || shows_doubt() {
        return error;
    }
    let amended = |failure: Failure| failure.with_caution_of(whole);
    let error = map(error, |it: BoxError| amended(it.into()).into());
    let error = map(error, |it: anyhow::Error| amended(it.into()).into());
    let error = map(error, |it: Box<dyn Error>| {
        // It cannot be a source, since it is not `Send`.
        whole.clone().with_source(it.to_string()).into()
    });
    #[cfg(feature = "reqwest-middleware")]
    let error = map(error, |it: reqwest_middleware::Error| {
        amended(it.into()).into()
    });
    #[cfg(feature = "grpc")]
    let error = map(error, |mut status: tonic::Status| {
        let failure = amended(status.clone().into());
        crate::http::stated::write(&failure, status.metadata_mut().as_mut());
        status.set_source(std::sync::Arc::new(failure));
        status
    });
    map(error, |it: io::Error| {
        io::Error::new(it.kind(), amended(it.into()))
    })
}

/// The failure, where the error lets it be changed in place.
fn find_mut(error: &mut dyn Any) -> Option<&mut Failure> {
    #[cfg(feature = "reqwest-middleware")]
    if error.is::<reqwest_middleware::Error>() {
        return match error.downcast_mut::<reqwest_middleware::Error>()? {
            reqwest_middleware::Error::Middleware(report) => find_mut(report),
            reqwest_middleware::Error::Reqwest(_) => None,
        };
    }
    if error.is::<BoxError>() {
        error.downcast_mut::<BoxError>()?.downcast_mut()
    } else if error.is::<Box<dyn Error>>() {
        error.downcast_mut::<Box<dyn Error>>()?.downcast_mut()
    } else if error.is::<anyhow::Error>() {
        error.downcast_mut::<anyhow::Error>()?.downcast_mut()
    } else if error.is::<io::Error>() {
        error.downcast_mut::<io::Error>()?.get_mut()?.downcast_mut()
    } else {
        error.downcast_mut()
    }
}

/// Changes `error` if it is a `T`.
fn map<E: 'static, T: 'static>(error: E, change: impl FnOnce(T) -> T) -> E {
    let mut slot = Some(error);
    if let Some(slot) = (&mut slot as &mut dyn Any).downcast_mut::<Option<T>>() {
        *slot = slot.take().map(change);
    }
    slot.expect("it was put back")
}
